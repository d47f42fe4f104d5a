/* The branches of a tree ensemble: as a model gives them, and in the one form that is evaluated. */
#pragma once

#include "base/array.h"

/* Numbered as ONNX's TreeEnsemble numbers them. */
typedef enum {
    CT_BRANCH_LEQ,
    CT_BRANCH_LT,
    CT_BRANCH_GTE,
    CT_BRANCH_GT,
    CT_BRANCH_EQ,
    CT_BRANCH_NEQ,
    CT_BRANCH_MEMBER,
} ct_branch_mode;

/* A link is the number of a branch, or ~number of a leaf. Branches may share a child. */
typedef struct {
    ct_array roots;  /* CT_I64: a link for each tree */
    ct_array absent; /* CT_F64: each feature's value where a row stores none */
    /* One item for each branch. */
    ct_array features, modes;   /* CT_I64 */
    ct_array thresholds;        /* CT_F64 */
    ct_array missing_is_true;   /* CT_I64: whether NaN passes the test */
    ct_array if_true, if_false; /* CT_I64 links */
    ct_array members; /* CT_F64: the sets of CT_BRANCH_MEMBER in turn, each ended by NaN */
} ct_tree_branches;

/* Below the key of any number, and far enough from INT64_MIN to be negated or complemented. */
#define CT_MISSING_KEY (INT64_MIN + 2)

/* An integer that is ordered as the numbers are. */
CT_INLINE int64_t ct_tree_key(double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t key = bits < 0 ? -(bits & INT64_MAX) : bits;
    return value == value ? key : CT_MISSING_KEY;
}

/* A row is an array of keys, in slots. A feature has a slot for its value if some test sends NaN
 * the way of small values, and one for its negative if some test sends NaN the other way. */
typedef struct {
    uint32_t of_value, of_negative; /* 0 for none */
} ct_tree_slots;

/* From a node, a row goes to node children + (row[slot] > cut). A leaf leads to itself, so steps
 * need no test for the end: its cut is its number, and its slot is 0, which is always missing. */
typedef struct {
    int64_t cut;
    uint32_t slot, children;
} ct_tree_node;

typedef struct {
    ct_array nodes;     /* of ct_tree_node. Tree i starts at node i */
    ct_array slots;     /* of ct_tree_slots, for each feature */
    ct_array empty_row; /* CT_I64: the keys of a row that stores nothing */
    int64_t trees;
} ct_tree_nodes;

/* CT_INVALID for a cycle, too deep a tree, or a link, feature or mode out of range. */
ct_status ct_tree_nodes_build(ct_tree_nodes *out, const ct_tree_branches *branches, int64_t leaves,
                              ct_error *error);
void ct_tree_nodes_release(ct_tree_nodes *nodes);

/* Where a row stands in a tree: at a node, or at ~number of a leaf. */
typedef int32_t ct_tree_place;

CT_INLINE ct_tree_place ct_tree_place_of(const ct_tree_node *nodes, uint32_t node) {
    return nodes[node].slot ? (ct_tree_place)node : ~(ct_tree_place)nodes[node].cut;
}

/* A stored entry of a row. */
typedef struct {
    int64_t key;
    uint32_t slot;
} ct_tree_entry;
