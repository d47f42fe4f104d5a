/* The tops of a run of trees, evaluated from a row's stored entries alone.
 *
 * A crown is the part of a tree nearest its root, with up to 64 exits; for most boosted trees it is
 * the whole. Each exit has a bit, and at each node the exits on the side that an absent entry takes
 * come first. A stored entry that goes the other way at a node closes that side's exits, whether or
 * not the row comes by there. The first exit left open is the one that the row reaches.
 *
 * This is QuickScorer (Lucchese et al., SIGIR 2015), turned so that absent entries cost nothing. */
#pragma once

#include "onnx/tree_nodes.h"

typedef struct {
    ct_array exits; /* of ct_tree_place: exit 0 of each tree, then exit 1, ... */
    ct_array ladders, rungs, landings, landing_masks; /* see tree_crowns.c */
    int64_t first_tree, trees;
    int64_t saving; /* the cost of the walking that the crowns spare one row, roughly */
    bool whole;     /* every exit is a leaf */
} ct_tree_crowns;

ct_status ct_tree_crowns_build(ct_tree_crowns *out, const ct_tree_nodes *nodes, int64_t first_tree,
                               int64_t trees, ct_error *error);
void ct_tree_crowns_release(ct_tree_crowns *crowns);

/* Whether a row passes the crowns sooner by ct_tree_crowns_pass than by walking. */
bool ct_tree_crowns_pay(const ct_tree_crowns *crowns, const ct_tree_entry *entries, int64_t count);

/* Finds where a row leaves each crown. No slot may have two entries. `open` is scratch, with an
 * item for each tree. */
void ct_tree_crowns_pass(ct_tree_place *places, const ct_tree_crowns *crowns,
                         const ct_tree_entry *entries, int64_t count, uint64_t *open);
