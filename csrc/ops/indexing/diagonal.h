/* The diagonal [i, i + offset] of a matrix. */
#pragma once

#include "formats/sparse.h"

/* Its first element is at [row, col]. The length is 0 for one that lies outside the matrix. */
typedef struct {
    int64_t row, col, length;
} ct_diagonal;

static inline ct_diagonal ct_diagonal_of(const ct_sparse *a, int64_t offset) {
    offset = ct_max(offset, -a->shape[0]);
    int64_t row = ct_max(0, -offset), col = ct_max(0, offset);
    return (ct_diagonal){row, col, ct_max(0, ct_min(a->shape[0] - row, a->shape[1] - col))};
}

ct_status ct_sparse_diagonal(ct_array *out, const ct_sparse *a, ct_diagonal diagonal,
                             ct_error *error);

/* Its sum, as one item in the dtype of ct_sparse_reduce. Costs no more than the entries do. */
ct_status ct_sparse_trace(ct_array *out, const ct_sparse *a, ct_diagonal diagonal, ct_error *error);

/* A canonical copy of `a` in its working format, with `values` on the diagonal. They have the dtype
 * of `a`, and are one for each element or one for all. Those that are zero are not stored. */
ct_status ct_sparse_with_diagonal(ct_sparse *out, const ct_sparse *a, ct_diagonal diagonal,
                                  const ct_array *values, ct_error *error);
