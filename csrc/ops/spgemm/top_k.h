/* The largest entries of each row of a sparse product, found without holding the product. */
#pragma once

#include "ops/spgemm/full_rows.h"

/* A right operand that is ready for any number of searches, however small. */
typedef struct {
    ct_sparse matrix;
    ct_full_rows full;
} ct_searchable;

/* Shares the values of `b`, which must never change afterwards. */
ct_status ct_searchable_new(ct_searchable *out, const ct_sparse *b, ct_error *error);
void ct_searchable_release(ct_searchable *searchable);

typedef struct {
    int64_t k;
    /* If `has_threshold`, only entries above it count, and so no NaN. A product of floats compares
     * with `real`, rounded to its dtype, and a product of integers or bools with `whole`. */
    bool has_threshold;
    double real;
    __int128 whole;
    const ct_sparse *exclude; /* of the product's shape: its stored places do not count. Or NULL */
} ct_top_rule;

/* ct_sparse_top_k of a @ b along rows, as canonical CT_CSR; or CT_COO where ct_sparse_multiply
 * gives that. `b` may be just a matrix, with nothing else filled in. */
ct_status ct_multiply_top_k(ct_sparse *out, const ct_sparse *a, const ct_searchable *b,
                            const ct_top_rule *rule, ct_error *error);
