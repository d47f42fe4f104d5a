/* Reading single elements: of a sparse tensor at given places, or of a dense one at its entries. */
#pragma once

#include "formats/sparse.h"

/* Writes `count` elements of `a` to `to`. Element i is at the valid index points[axis][i] of each
 * axis. A few points cost only their own lines. */
ct_status ct_sparse_lookup(void *to, const ct_sparse *a, const int64_t *const *points,
                           int64_t count, ct_error *error);

/* The same for the elements [row + i, col + i] of a matrix. */
ct_status ct_sparse_lookup_diagonal(void *to, const ct_sparse *a, int64_t row, int64_t col,
                                    int64_t count, ct_error *error);

/* For each entry of `a`, which is private and not CT_BSR, the element of `dense` at its place.
 * The shape of `dense` broadcasts to that of `a`. */
ct_status ct_sample_dense(ct_array *out, const ct_dense *dense, const ct_sparse *a,
                          ct_error *error);
