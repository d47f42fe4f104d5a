/* Checking a sparse tensor, and making sure that it stays as checked. */
#pragma once

#include "formats/sparse.h"

/* Checks the shape, the arrays' lengths and every index, and sets `a->canonical`. */
ct_status ct_sparse_validate(ct_sparse *a, ct_error *error);

/* Checks only that the line pointers rise from 0 to the number of entries. */
ct_status ct_check_pointers(const ct_sparse *a, ct_error *error);

/* Checks that the borrowed indices of `a` are still valid, without copying them. */
ct_status ct_sparse_check(const ct_sparse *a, ct_error *error);

/* `a` with private, valid indices: its own where they are private, else a validated copy.
 * The values are shared. */
ct_status ct_sparse_secure(ct_sparse *out, const ct_sparse *a, ct_error *error);

void ct_describe_changed_indices(const ct_sparse *a, ct_error *error);

/* The error for code that met a bad index in a tensor that was once valid. */
static inline ct_status ct_indices_changed(const ct_sparse *a, ct_error *error) {
    ct_describe_changed_indices(a, error);
    return CT_INVALID;
}

/* Checks that `block` is a block shape whose blocks tile a matrix of `shape`. */
ct_status ct_check_block_shape(const int64_t *shape, const int64_t *block, ct_error *error);
