/* Changing the axes of a sparse tensor. Results may share the values, and are CT_COO unless the
 * axes stay as they are. */
#pragma once

#include "formats/sparse.h"

/* CT_OVERFLOW, naming `purpose`, if int64 cannot count the elements of a shape. */
ct_status ct_check_size(int ndim, const int64_t *shape, const char *purpose, ct_error *error);

/* The row-major position of each entry of `a`, which is private and CT_COO, among the axes whose
 * bits are set in `axes`. Their sizes must multiply without overflow. */
ct_status ct_coo_ravel(ct_array *out, const ct_sparse *a, uint64_t axes, ct_error *error);

/* The same elements in row-major order under another shape, where one side may be -1. */
ct_status ct_sparse_reshape(ct_sparse *out, const ct_sparse *a, int ndim, const int64_t *shape,
                            ct_error *error);

/* Axis i of the result is axis order[i] of `a`. A matrix keeps a compressed format. */
ct_status ct_sparse_permute(ct_sparse *out, const ct_sparse *a, const int *order, ct_error *error);

static inline bool ct_has_shape(const ct_sparse *a, int ndim, const int64_t *shape) {
    bool same = a->ndim == ndim;
    for (int axis = 0; same && axis < ndim; axis++)
        same = a->shape[axis] == shape[axis];
    return same;
}
