/* From dense memory to a sparse tensor. */
#pragma once

#include "formats/sparse.h"

/* The non-zero elements of `dense`: canonical CT_CSR for a matrix, else canonical CT_COO. */
ct_status ct_sparse_from_dense(ct_sparse *out, const ct_dense *dense, ct_error *error);
