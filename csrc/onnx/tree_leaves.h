/* From the leaves that rows reach to their scores. */
#pragma once

#include "onnx/tree_nodes.h"

/* Numbered as ONNX's TreeEnsemble numbers them. */
typedef enum { CT_TREES_AVERAGE, CT_TREES_SUM, CT_TREES_MIN, CT_TREES_MAX } ct_trees_aggregate;

/* What becomes of a row's scores. */
typedef enum {
    CT_TREES_VALUES,      /* nothing */
    CT_TREES_CLASSES,     /* the first of the largest wins; one that got no weight never does */
    CT_TREES_MARGIN,      /* the one score s gives -s and s, and the second wins above 0 */
    CT_TREES_PROBABILITY, /* the one score s gives 1 - s and s, and the second wins above 1/2 */
} ct_trees_outcome;

/* The commonest post-transforms, numbered as ONNX's TreeEnsemble numbers them. */
typedef enum { CT_TREES_RAW, CT_TREES_SOFTMAX, CT_TREES_LOGISTIC } ct_trees_transform;

/* Leaf i has weights for `span` targets in a row, from first_targets[i] on. */
typedef struct {
    ct_array weights;       /* CT_F32 or CT_F64, which sums are rounded to. NaN stands for none */
    ct_array first_targets; /* CT_I64 as given, CT_I32 once built */
    ct_array base;          /* what is added to each target at the end; like the weights */
    int64_t span;
    ct_trees_aggregate aggregate;
    ct_trees_outcome outcome;
    ct_trees_transform transform; /* comes after the winner is found */
} ct_tree_leaves;

/* Checks a model's leaves, and copies them into the form that the functions below take. */
ct_status ct_tree_leaves_build(ct_tree_leaves *out, const ct_tree_leaves *given, ct_error *error);
void ct_tree_leaves_release(ct_tree_leaves *leaves);

/* How many scores each row gets. */
static inline int64_t ct_tree_leaves_width(const ct_tree_leaves *leaves) {
    bool pair = leaves->outcome == CT_TREES_MARGIN || leaves->outcome == CT_TREES_PROBABILITY;
    return pair ? 2 : leaves->base.length;
}

/* The scores of `rows` rows take three steps: clear them, add the trees in any number of runs, and
 * finish, which also finds each row's winner. `places` is `rows` by `trees`, and all leaves. */
void ct_tree_scores_clear(void *scores, const ct_tree_leaves *leaves, int64_t rows);
void ct_tree_scores_add(void *scores, const ct_tree_leaves *leaves, const ct_tree_place *places,
                        int64_t rows, int64_t trees);
void ct_tree_scores_finish(void *scores, int64_t *winners, const ct_tree_leaves *leaves,
                           int64_t rows, int64_t all_trees);
