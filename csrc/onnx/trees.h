/* Tree ensembles, evaluated straight from CSR rows.
 *
 * Opening a model turns every kind of test into one: "is the key in this slot above this cut?". A
 * row is then answered in two steps. Its stored entries pick the way through the crown of every
 * tree at once (tree_crowns.h), and what hangs below the crowns is walked. */
#pragma once

#include "formats/sparse.h"
#include "onnx/tree_crowns.h"
#include "onnx/tree_leaves.h"
#include "ops/id_map.h"

typedef struct {
    ct_array columns; /* CT_I64: those of the input that are read */
    ct_id_map labels; /* finds a column's place among them */
    ct_tree_nodes nodes;
    ct_array groves; /* of ct_tree_crowns, each for a run of trees that fits the cache */
    int64_t grove_count;
    bool all_crown; /* no tree has anything below its crown */
    ct_tree_leaves leaves;
} ct_trees;

/* Checks a model in full and copies it. `columns` are CT_I64 and rise. CT_INVALID if it is
 * malformed. Release `out` after a failure too. */
ct_status ct_trees_open(ct_trees *out, const ct_array *columns, const ct_tree_branches *branches,
                        const ct_tree_leaves *leaves, ct_error *error);
void ct_trees_release(ct_trees *trees);

/* In the units of base/threads.h. */
int64_t ct_trees_work(const ct_trees *trees, const ct_sparse *a);

/* Writes the row-major `scores` of the rows of `a`, and the place of each row's winning score. `a`
 * is CT_CSR in any order, with duplicates or not. It and the scores have the weights' dtype. Trees
 * are added up in their order, so the sums have the bits of ONNX Runtime's on one thread. */
ct_status ct_trees_predict(void *scores, int64_t *winners, const ct_trees *trees,
                           const ct_sparse *a, ct_error *error);
