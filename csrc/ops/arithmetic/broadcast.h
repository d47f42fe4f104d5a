/* Lining a sparse tensor up with an operand that may have another shape, by numpy's rules.
 *
 * `shape` is the one that both broadcast to. `out` gets the places of the result, private and
 * without duplicates, with the values of `a` there, and `others` gets those of the other operand.
 */
#pragma once

#include "formats/sparse.h"

/* The places are those where `a` is not zero. */
ct_status ct_broadcast_with_dense(ct_sparse *out, ct_array *others, const ct_sparse *a,
                                  const ct_dense *dense, int ndim, const int64_t *shape,
                                  ct_error *error);

/* The places are those of ct_sparse_align. A product costs only what its entries do. */
ct_status ct_broadcast_with_sparse(ct_sparse *out, ct_array *others, const ct_sparse *a,
                                   const ct_sparse *b, bool for_product, int ndim,
                                   const int64_t *shape, ct_error *error);
