/* Random sparse tensors. A seed gives the same tensor on every machine: no draw depends on libm. */
#pragma once

#include "formats/sparse.h"

typedef struct {
    ct_format format;
    ct_dtype dtype;
    int ndim; /* at least 1 */
    const int64_t *shape;
    int64_t block[2]; /* 1 x 1 unless the format is CT_BSR, whose blocks are drawn whole */
    double density;   /* from 0 to 1 */
    uint64_t seed;
} ct_random_spec;

/* A canonical tensor whose entries are a uniform choice among the positions, as many as comes
 * nearest to the density. No value is zero. */
ct_status ct_sparse_random(ct_sparse *out, const ct_random_spec *spec, ct_error *error);
