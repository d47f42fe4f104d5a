#include "onnx/tree_walk.h"

enum {
    CROWD = 256, /* walkers under way: enough that few rounds end with a mispredicted loop */
    STEPS = 4,   /* between looks at who has arrived */
};

typedef struct {
    uint32_t node, row_start, place;
} walker;

/* Takes each walker a few steps on, and keeps those that are still under way. They take each step
 * in turns, so that the loads of one hide those of another. */
static int64_t advance(walker *restrict crowd, int64_t count, ct_tree_place *places,
                       const ct_tree_node *nodes, const int64_t *keys) {
    for (int step = 0; step < STEPS; step++) {
        CT_UNROLL
        for (int64_t i = 0; i < count; i++) {
            const ct_tree_node *at = nodes + crowd[i].node;
            crowd[i].node = at->children + (keys[crowd[i].row_start + at->slot] > at->cut);
            __builtin_prefetch(nodes + crowd[i].node);
        }
    }
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        walker w = crowd[i];
        places[w.place] = ~(ct_tree_place)nodes[w.node].cut; /* overwritten unless this is a leaf */
        crowd[kept] = w;
        kept += nodes[w.node].slot != 0;
    }
    return kept;
}

void ct_tree_walk(ct_tree_place *places, const ct_tree_nodes *nodes, const int64_t *keys,
                  int64_t rows, int64_t trees) {
    walker crowd[CROWD];
    int64_t count = 0, slots = nodes->empty_row.length;
    /* Tree by tree, so that a tree is fetched once for all the rows. */
    for (int64_t tree = 0; tree < trees; tree++)
        for (int64_t row = 0; row < rows; row++) {
            int64_t place = row * trees + tree;
            crowd[count] =
                (walker){(uint32_t)places[place], (uint32_t)(row * slots), (uint32_t)place};
            count += places[place] >= 0;
            if (count < CROWD) continue;
            while (count > CROWD / 2)
                count = advance(crowd, count, places, nodes->nodes.data, keys);
        }
    while (count)
        count = advance(crowd, count, places, nodes->nodes.data, keys);
}
