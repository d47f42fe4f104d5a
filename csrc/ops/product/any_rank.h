/* Sparse vectors in products. They stand in as a row on the left and a column on the right. */
#pragma once

#include "formats/sparse.h"

/* A CT_CSR matrix of one row that shares the arrays of a 1-D tensor. */
ct_status ct_vector_as_row(ct_sparse *out, const ct_sparse *vector, ct_error *error);

/* a @ b for sparse vectors and matrices. The product of two vectors is a vector of length 1. */
ct_status ct_multiply_any_rank(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                               ct_error *error);
