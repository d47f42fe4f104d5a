/* Products at the non-zero places of a mask, which has the product's shape. A result is canonical
 * CT_CSR in the dtype of ct_product_dtype, and stores no zeros. */
#pragma once

#include "formats/sparse.h"

/* For sparse matrices. The result is CT_COO where that of ct_sparse_multiply is. */
ct_status ct_multiply_masked(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                             const ct_sparse *mask, ct_error *error);

ct_status ct_multiply_dense_masked(ct_sparse *out, const ct_matrix *a, const ct_matrix *b,
                                   const ct_sparse *mask, ct_error *error);
