/* Operations that compare values. As in numpy, NaN beats every number, whether the largest or the
 * smallest is sought; the first of equals wins; and complex numbers go by their real parts first.
 */
#pragma once

#include "ops/reductions/groups.h"

/* The largest or smallest element of each group, absent ones included, in a dtype that holds every
 * one of `values`. The groups' source is canonical. */
ct_status ct_group_extremes(ct_array *out, const ct_groups *groups, const ct_array *values,
                            bool largest, ct_error *error);

/* The position of that element within each group, as CT_I64. The groups are not scattered, and are
 * either the lines of a compressed matrix or all of a CT_CSR or CT_COO tensor. */
ct_status ct_group_arg_extremes(ct_array *out, const ct_groups *groups, bool largest,
                                ct_error *error);

/* Keeps the k largest non-zero entries along `axis` of a vector or matrix. */
ct_status ct_sparse_top_k(ct_sparse *out, const ct_sparse *a, int64_t k, int axis, ct_error *error);

/* For each run of `values` that the private `outer` points to, starts a row of `positions`, which
 * is `width` long, with those of its largest entries in order. The rest of the row is untouched. */
ct_status ct_rank_entries(int64_t *positions, const ct_array *outer, const ct_array *values,
                          int64_t width, ct_error *error);
