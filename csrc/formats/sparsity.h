/* The structure of on-device weights: compressed rows, or rows of blocks, with uint16 indices. */
#pragma once

#include "formats/sparse.h"

typedef struct {
    ct_array segments, indices; /* CT_U16: the outer and the inner indices */
    bool blocked;
    int64_t block[2]; /* 1 x 1 unless blocked */
} ct_sparsity;

void ct_sparsity_release(ct_sparsity *s);

/* Checks that the segments rise from 0 to the number of indices. */
ct_status ct_sparsity_check(const ct_sparsity *s, ct_error *error);

bool ct_sparsity_equal(const ct_sparsity *a, const ct_sparsity *b);

/* The valid matrix of this structure, shape and values. It shares all three arrays. */
ct_status ct_sparsity_fill(ct_sparse *out, const ct_sparsity *s, const int64_t *shape,
                           const ct_array *values, ct_error *error);

/* The structure of a CT_CSR or CT_BSR matrix; CT_OVERFLOW where uint16 cannot hold it. */
ct_status ct_sparsity_of(ct_sparsity *out, const ct_sparse *a, ct_error *error);
