#include "onnx/tree_walk.h"

enum {
    CROWD = 256, /* walkers under way: enough that few rounds end with a mispredicted loop */
    ABREAST = 4, /* whose steps are interleaved, so that the loads of one hide those of another */
    STEPS = 2,   /* between looks at who has arrived */
};

typedef struct {
    uint32_t node, row_start, place;
} walker;

/* Takes each walker a few steps on, and keeps those that are still under way. `crowd` has room to
 * round `count` up to ABREAST. */
static int64_t advance(walker *crowd, int64_t count, ct_tree_place *places,
                       const ct_tree_node *nodes, const int64_t *keys) {
    int64_t kept = 0;
    for (int64_t i = count; i % ABREAST; i++)
        crowd[i] = crowd[count - 1];
    for (int64_t first = 0; first < count; first += ABREAST) {
        const ct_tree_node *at[ABREAST];
        const int64_t *rows[ABREAST];
        for (int i = 0; i < ABREAST; i++) {
            at[i] = nodes + crowd[first + i].node;
            rows[i] = keys + crowd[first + i].row_start;
        }
        CT_UNROLL
        for (int step = 0; step < STEPS; step++)
            for (int i = 0; i < ABREAST; i++)
                at[i] = nodes + (at[i]->children + (rows[i][at[i]->slot] > at[i]->cut));
        for (int i = 0; i < ABREAST; i++) {
            walker w = crowd[first + i];
            w.node = (uint32_t)(at[i] - nodes);
            places[w.place] = ~(ct_tree_place)at[i]->cut; /* overwritten unless this is a leaf */
            crowd[kept] = w;
            kept += (at[i]->slot != 0) & (first + i < count);
        }
    }
    return kept;
}

void ct_tree_walk(ct_tree_place *places, const ct_tree_nodes *nodes, const int64_t *keys,
                  int64_t rows, int64_t trees) {
    walker crowd[CROWD + ABREAST];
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
