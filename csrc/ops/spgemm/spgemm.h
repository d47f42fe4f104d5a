/* Sparse times sparse. */
#pragma once

#include "formats/sparse.h"

/* a @ b for two matrices whose inner sides agree, in the dtype of ct_product_dtype. The result may
 * be unsorted and stores no zeros. It is CT_CSC if both are, and otherwise CT_CSR; but CT_COO where
 * line pointers would dwarf the entries and the operand had none. */
ct_status ct_sparse_multiply(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                             ct_error *error);
