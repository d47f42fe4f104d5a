/* A matrix from its diagonals. */
#pragma once

#include "formats/sparse.h"

typedef struct {
    int64_t offset;  /* column minus row */
    ct_array values; /* one for each place on the diagonal, or one for all */
} ct_diagonal_values;

/* The canonical matrix that stores every place of `count` diagonals, zeros too: CT_CSC if that is
 * the `format`, and otherwise CT_CSR. Their values have `dtype`. Offsets must rise and lie within
 * the shape, and lengths must fit: both are checked. */
ct_status ct_sparse_from_diagonals(ct_sparse *out, ct_format format, const int64_t *shape,
                                   ct_dtype dtype, const ct_diagonal_values *diagonals,
                                   int64_t count, ct_error *error);
