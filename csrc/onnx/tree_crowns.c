/* The nodes of all crowns that test one slot are sorted by their cuts into a ladder, and each is a
 * rung. An entry climbs it as far as its key reaches, and each rung that it passes closes exits of
 * one tree. A landing holds the effect of all the rungs below it, so a long climb starts there. */
#include "onnx/tree_crowns.h"

#include <stdlib.h>

#include "base/sizes.h"

enum {
    EXITS = 64,
    /* A landing costs as much as one rung for every so many trees. That keeps the landings' memory
     * below 8 times this many bytes for each rung. */
    TREES_PER_RUNG = 6,
    CLIMBERS = 256,    /* entries that climb together */
    FEW_CLIMBERS = 12, /* for these, a round costs more than mispredicting where each one stops */
};

/* Rough relative costs, by which a row chooses between the crowns and walking. */
enum { WALKER_COST = 20, STEP_COST = 10, LADDER_COST = 6, RUNG_COST = 3, LANDING_COST = 20 };

/* The share of rows that are taken to go an absent entry's way. It shapes crowns, not results. */
static const double absent_share = 0.9;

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
    int64_t least_landing; /* the height of the first; INT64_MAX if there is none */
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
    uint32_t tree, trees;
    ct_tree_place *exits;
    rung *rungs;
    int64_t rung_count;
    double steps; /* that a row is expected to take in all crowns so far */
    bool whole;
} grower;

/* Moves the likeliest exit one step down, until there are enough or all are leaves. */
static void grow(grower *g, uint32_t root) {
    g->twigs[0] = (twig){root, 0, 1};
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
        g->exits[(int64_t)first * g->trees + g->tree] = ct_tree_place_of(g->nodes, t->node);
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
    l->least_landing = ct_min(l->least_landing, rungs[to - 1].least);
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
    int64_t landing_cost = l->landings ? LANDING_COST + RUNG_COST * spacing : 0;
    return LADDER_COST + landing_cost + RUNG_COST * (to - from) / 2;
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
            *l = (ladder){INT64_MAX, next_rung, next_landing, 0};
            both->cost = ct_max(both->cost, add_landings(c, l));
            next_landing += l->landings;
            while (rungs[next_rung++].least < INT64_MAX) {
            }
        }
    }
    return CT_OK;
}

ct_status ct_tree_crowns_build(ct_tree_crowns *out, const ct_tree_nodes *nodes, int64_t first_tree,
                               int64_t trees, ct_error *error) {
    out->first_tree = first_tree;
    out->trees = trees;
    int64_t ladders = 2 * nodes->empty_row.length;
    int64_t most_rungs = trees * (EXITS - 1) + ladders;
    if (most_rungs > INT32_MAX) return ct_fail(error, CT_INVALID, "it has too many trees");
    CT_TRY(ct_array_new(&out->exits, CT_I32, trees * EXITS, error));
    CT_TRY(ct_array_new(&out->rungs, CT_U8, most_rungs * (int64_t)sizeof(rung), error));
    grower g = {.nodes = nodes->nodes.data,
                .empty_row = nodes->empty_row.data,
                .trees = (uint32_t)trees,
                .exits = out->exits.data,
                .rungs = out->rungs.data,
                .whole = true};
    for (; g.tree < trees; g.tree++) {
        grow(&g, (uint32_t)first_tree + g.tree);
        number_exits(&g, g.twigs, 0);
    }
    out->whole = g.whole;
    out->saving = (int64_t)(STEP_COST * g.steps) + (g.whole ? WALKER_COST * trees : 0);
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

/* An entry on its ladder. */
typedef struct {
    int64_t height;
    union {
        const ladder *ladder; /* at the foot */
        const rung *next;
    };
} climber;

/* Takes a climber to the highest landing that it reaches, and returns the rung above. */
CT_INLINE const rung *land(uint64_t *restrict open, const ct_tree_crowns *c, climber from) {
    const landing *landings = c->landings.data;
    int64_t top = from.ladder->first_landing, trees = c->trees;
    for (int64_t count = from.ladder->landings; count > 1; count -= count / 2)
        top += landings[top + count / 2].least <= from.height ? count / 2 : 0;
    const uint64_t *masks = (const uint64_t *)c->landing_masks.data + top * trees;
    for (int64_t tree = 0; tree < trees; tree++)
        open[tree] &= masks[tree];
    return (const rung *)c->rungs.data + landings[top].next_rung;
}

/* Lists those of up to CLIMBERS entries that have a rung to climb, once they are past landings. */
CT_INLINE int64_t find_climbers(climber *climbers, uint64_t *restrict open, const ct_tree_crowns *c,
                                const ct_tree_entry *entries, int64_t count) {
    const slot_ladders *slots = c->ladders.data;
    const rung *rungs = c->rungs.data;
    climber landers[CLIMBERS];
    int64_t found = 0, lander_count = 0;
    for (const ct_tree_entry *entry = entries; entry < entries + count; entry++) {
        bool falls = entry->key < slots[entry->slot].absent;
        const ladder *l = &slots[entry->slot].ladders[falls];
        int64_t height = entry->key ^ -(int64_t)falls;
        bool lands = height >= l->least_landing;
        landers[lander_count] = (climber){height, .ladder = l};
        lander_count += lands;
        climbers[found] = (climber){height, .next = rungs + l->first_rung};
        found += (height >= rungs[l->first_rung].least) - lands;
    }
    for (int64_t i = 0; i < lander_count; i++) {
        const rung *next = land(open, c, landers[i]);
        climbers[found] = (climber){landers[i].height, .next = next};
        found += landers[i].height >= next->least;
    }
    return found;
}

/* How far each one gets is unpredictable, so while there are many they take a rung a round. */
CT_INLINE void climb(uint64_t *restrict open, climber *climbers, int64_t count) {
    while (count > FEW_CLIMBERS) {
        int64_t kept = 0;
        for (int64_t i = 0; i < count; i++) {
            climber one = climbers[i];
            open[one.next->tree] &= one.next->mask;
            one.next++;
            climbers[kept] = one;
            kept += one.height >= one.next->least;
        }
        count = kept;
    }
    for (int64_t i = 0; i < count; i++) {
        const rung *next = climbers[i].next;
        do
            open[next->tree] &= next->mask;
        while ((++next)->least <= climbers[i].height);
    }
}

CT_WIDE_LOOP static void pass(ct_tree_place *restrict places, const ct_tree_crowns *crowns,
                              const ct_tree_entry *entries, int64_t count,
                              uint64_t *restrict open) {
    const ct_tree_place *exits = crowns->exits.data;
    int64_t trees = crowns->trees;
    memset(open, 0xff, (size_t)trees * sizeof *open);
    for (int64_t first = 0; first < count; first += CLIMBERS) {
        climber climbers[CLIMBERS];
        int64_t length = ct_min(count - first, CLIMBERS);
        climb(open, climbers, find_climbers(climbers, open, crowns, entries + first, length));
    }
    CT_UNROLL
    for (int64_t tree = 0; tree < trees; tree++) /* no rung closes a crown's last exit */
        places[tree] = exits[__builtin_ctzll(open[tree]) * trees + tree];
}

void ct_tree_crowns_pass(ct_tree_place *places, const ct_tree_crowns *crowns,
                         const ct_tree_entry *entries, int64_t count, uint64_t *open) {
    pass(places, crowns, entries, count, open);
}
