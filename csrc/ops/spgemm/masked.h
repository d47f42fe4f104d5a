/* Products at the non-zero places of a mask, which has the product's shape. A result is canonical
 * CT_CSR in the dtype of ct_product_dtype. */
#pragma once

#include "formats/sparse.h"

/* As from ct_sparse_multiply, the result stores no zeros, and may be CT_COO. */
ct_status ct_multiply_masked(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                             const ct_sparse *mask, ct_error *error);

/* Stores every place, zeros too: a score of zero is still an edge of the graph. */
ct_status ct_multiply_dense_masked(ct_sparse *out, const ct_matrix *a, const ct_matrix *b,
                                   const ct_sparse *mask, ct_error *error);
