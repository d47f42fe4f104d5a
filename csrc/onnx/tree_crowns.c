#include "onnx/tree_crowns.h"

#include <stdlib.h>

#include "base/sizes.h"

enum {
    EXITS = 64,
    /* A landing costs as much as one rung for every so many trees. This also bounds the landings'
     * memory, at 8 bytes a rung for each. */
    TREES_PER_RUNG = 6,
    /* Rough costs in cycles, by which a row chooses between crowns and walking. */
    STEP_COST = 3,
    RUNG_COST = 2,
    LADDER_COST = 20,
};

/* The share of rows that are taken to go an absent entry's way. It shapes crowns, not results. */
static const double absent_share = 0.75;

/* A node of a crown. An entry whose height is at least `least` leaves only `mask` open. */
typedef struct {
    int64_t least;
    uint64_t mask;
    uint32_t tree, ladder;
} rung;

/* All the rungs before `next_rung` in one: a mask for each tree. */
typedef struct {
    int64_t least, next_rung;
} landing;

/* The rungs that keys on one side of a slot's absent key can reach, the nearest first, and then
 * one that none can. Ladder 2 * slot rises. The next one falls, and its heights are ~key. */
typedef struct {
    uint32_t first_rung, first_landing, landings;
} ladder;

typedef struct {
    int64_t absent;
    ladder ladders[2];
    int64_t cost;
} slot_ladders;

/* ---- Choosing the crown of a tree ---- */

typedef struct {
    uint32_t node;
    int children; /* the place of the absent side's twig, with the other next to it; 0 at an exit */
    double share; /* of the rows that come here */
} twig;

typedef struct {
    const ct_tree_node *nodes;
    const int64_t *empty_row;
    twig twigs[2 * EXITS - 1];
    uint32_t tree;
    ct_tree_place *exits;
    rung *rungs;
    int64_t rung_count;
    double steps; /* that a row is expected to take in all crowns so far */
    bool whole;
} grower;

/* Moves the likeliest exit one step down, until there are enough or all are leaves. */
static void grow(grower *g) {
    g->twigs[0] = (twig){g->tree, 0, 1};
    for (int count = 1; count < 2 * EXITS - 1; count += 2) {
        twig *best = NULL;
        for (twig *t = g->twigs; t < g->twigs + count; t++)
            if (!t->children && g->nodes[t->node].slot && (!best || t->share > best->share))
                best = t;
        if (!best) return;
        ct_tree_node node = g->nodes[best->node];
        bool above = g->empty_row[node.slot] > node.cut;
        g->twigs[count] = (twig){node.children + above, 0, best->share * absent_share};
        g->twigs[count + 1] = (twig){node.children + !above, 0, best->share * (1 - absent_share)};
        best->children = count;
        g->steps += best->share;
    }
}

/* Numbers the exits under a twig from `first` on, adds its rungs, and returns the next number. */
// NOLINTNEXTLINE(misc-no-recursion): at most EXITS deep
static int number_exits(grower *g, const twig *t, int first) {
    ct_tree_node node = g->nodes[t->node];
    if (!t->children) {
        g->exits[(int64_t)g->tree * EXITS + first] = ct_tree_place_of(g->nodes, t->node);
        g->whole &= !node.slot;
        return first + 1;
    }
    int middle = number_exits(g, &g->twigs[t->children], first);
    uint64_t absent_side = ((uint64_t)1 << middle) - ((uint64_t)1 << first);
    bool falls = g->empty_row[node.slot] > node.cut;
    g->rungs[g->rung_count++] =
        (rung){falls ? ~node.cut : node.cut + 1, ~absent_side, g->tree, 2 * node.slot + falls};
    return number_exits(g, &g->twigs[t->children + 1], middle);
}

/* ---- Sorting the nodes of all crowns into ladders ---- */

static int compare_rungs(const void *a, const void *b) {
    const rung *left = a, *right = b;
    if (left->ladder != right->ladder) return left->ladder > right->ladder ? 1 : -1;
    return (left->least > right->least) - (left->least < right->least);
}

static int64_t rungs_per_landing(int64_t trees) {
    return trees / TREES_PER_RUNG + 4;
}

/* Adds a landing above rungs `from` to `to` - 1, and above the ladder's last landing. */
static void add_landing(ct_tree_crowns *c, ladder *l, int64_t from, int64_t to) {
    const rung *rungs = c->rungs.data;
    int64_t number = l->first_landing + l->landings, trees = c->trees;
    uint64_t *masks = (uint64_t *)c->landing_masks.data + number * trees;
    for (int64_t tree = 0; tree < trees; tree++)
        masks[tree] = l->landings ? masks[tree - trees] : UINT64_MAX;
    for (int64_t i = from; i < to; i++)
        masks[rungs[i].tree] &= rungs[i].mask;
    ((landing *)c->landings.data)[number] = (landing){rungs[to - 1].least, to};
    l->landings++;
}

/* Fills in the ladder whose rungs start at l->first_rung. Returns what climbing it may cost. */
static int64_t add_landings(ct_tree_crowns *c, ladder *l) {
    const rung *rungs = c->rungs.data;
    int64_t spacing = rungs_per_landing(c->trees), from = l->first_rung, to = from;
    while (rungs[to].least < INT64_MAX) {
        to++;
        if (to - from < spacing || rungs[to].least == rungs[to - 1].least) continue;
        add_landing(c, l, from, to);
        from = to;
    }
    return RUNG_COST * (l->landings ? spacing + (to - from) / 2 : (to - from + 1) / 2);
}

/* `rungs` are sorted, and hold the end of each ladder. */
static ct_status build_ladders(ct_tree_crowns *c, const ct_array *empty_row, int64_t rung_count,
                               ct_error *error) {
    int64_t most = (rung_count - 2 * empty_row->length) / rungs_per_landing(c->trees);
    CT_TRY(ct_array_new(&c->landings, CT_U8, most * (int64_t)sizeof(landing), error));
    CT_TRY(ct_array_new(&c->landing_masks, CT_U64, most * c->trees, error));
    CT_TRY(ct_array_zeros(&c->ladders, CT_U8, empty_row->length * (int64_t)sizeof(slot_ladders),
                          error));
    const rung *rungs = c->rungs.data;
    uint32_t next_rung = 0, next_landing = 0;
    for (int64_t slot = 0; slot < empty_row->length; slot++) {
        slot_ladders *both = (slot_ladders *)c->ladders.data + slot;
        both->absent = ((const int64_t *)empty_row->data)[slot];
        for (ladder *l = both->ladders; l < both->ladders + 2; l++) {
            *l = (ladder){next_rung, next_landing, 0};
            both->cost = ct_max(both->cost, LADDER_COST + add_landings(c, l));
            next_landing += l->landings;
            while (rungs[next_rung++].least < INT64_MAX) {
            }
        }
    }
    return CT_OK;
}

ct_status ct_tree_crowns_build(ct_tree_crowns *out, const ct_tree_nodes *nodes, ct_error *error) {
    int64_t trees = out->trees = nodes->trees, ladders = 2 * nodes->empty_row.length;
    int64_t most_rungs = trees * (EXITS - 1) + ladders;
    if (most_rungs > INT32_MAX) return ct_fail(error, CT_INVALID, "it has too many trees");
    CT_TRY(ct_array_new(&out->exits, CT_I32, trees * EXITS, error));
    CT_TRY(ct_array_new(&out->rungs, CT_U8, most_rungs * (int64_t)sizeof(rung), error));
    grower g = {.nodes = nodes->nodes.data,
                .empty_row = nodes->empty_row.data,
                .exits = out->exits.data,
                .rungs = out->rungs.data,
                .whole = true};
    for (; g.tree < trees; g.tree++) {
        grow(&g);
        number_exits(&g, g.twigs, 0);
    }
    out->whole = g.whole;
    out->saving = (int64_t)(STEP_COST * g.steps);
    for (uint32_t number = 0; number < ladders; number++)
        g.rungs[g.rung_count++] = (rung){INT64_MAX, 0, 0, number};
    qsort(g.rungs, (size_t)g.rung_count, sizeof(rung), compare_rungs);
    return build_ladders(out, &nodes->empty_row, g.rung_count, error);
}

void ct_tree_crowns_release(ct_tree_crowns *crowns) {
    ct_array_release(&crowns->exits);
    ct_array_release(&crowns->ladders);
    ct_array_release(&crowns->rungs);
    ct_array_release(&crowns->landings);
    ct_array_release(&crowns->landing_masks);
}

/* ---- Rows ---- */

bool ct_tree_crowns_pay(const ct_tree_crowns *crowns, const ct_tree_entry *entries, int64_t count) {
    const slot_ladders *slots = crowns->ladders.data;
    int64_t cost = 0;
    for (int64_t i = 0; i < count; i++)
        cost += slots[entries[i].slot].cost;
    return cost <= crowns->saving;
}

/* Closes the exits of all the rungs of `l` that `height` reaches. */
CT_INLINE void climb(uint64_t *restrict open, const ct_tree_crowns *c, ladder l, int64_t height) {
    const landing *landings = c->landings.data;
    const rung *rungs = c->rungs.data, *next = rungs + l.first_rung;
    if (l.landings && landings[l.first_landing].least <= height) {
        int64_t top = l.first_landing, trees = c->trees;
        for (int64_t count = l.landings; count > 1; count -= count / 2)
            top += landings[top + count / 2].least <= height ? count / 2 : 0;
        const uint64_t *masks = (const uint64_t *)c->landing_masks.data + top * trees;
        for (int64_t tree = 0; tree < trees; tree++)
            open[tree] &= masks[tree];
        next = rungs + landings[top].next_rung;
    }
    for (; next->least <= height; next++)
        open[next->tree] &= next->mask;
}

CT_WIDE_LOOP static void pass(ct_tree_place *restrict places, const ct_tree_crowns *crowns,
                              const ct_tree_entry *entries, int64_t count,
                              uint64_t *restrict open) {
    const slot_ladders *slots = crowns->ladders.data;
    const ct_tree_place *exits = crowns->exits.data;
    int64_t trees = crowns->trees;
    memset(open, 0xff, (size_t)trees * sizeof *open);
    for (const ct_tree_entry *entry = entries; entry < entries + count; entry++) {
        const slot_ladders *both = &slots[entry->slot];
        bool falls = entry->key < both->absent;
        climb(open, crowns, both->ladders[falls], falls ? ~entry->key : entry->key);
    }
    CT_UNROLL
    for (int64_t tree = 0; tree < trees; tree++) /* no rung closes a crown's last exit */
        places[tree] = exits[tree * EXITS + __builtin_ctzll(open[tree])];
}

void ct_tree_crowns_pass(ct_tree_place *places, const ct_tree_crowns *crowns,
                         const ct_tree_entry *entries, int64_t count, uint64_t *open) {
    pass(places, crowns, entries, count, open);
}
