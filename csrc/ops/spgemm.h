/* Sparse times sparse. */
#pragma once

#include "formats/sparse.h"

/* a @ b for two matrices whose inner sides agree, in the dtype of ct_product_dtype. */
ct_status ct_sparse_multiply(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                             ct_error *error);
