/* Joining sparse tensors. */
#pragma once

#include "formats/sparse.h"

/* Joins one or more tensors of rank `ndim` along `axis`, in the dtype that they promote to.
 * Matrices that are all CT_CSC or all CT_COO stay so; other matrices give CT_CSR, or CT_COO if
 * ct_too_many_lines. Among matrices, a
 * vector counts as one slice along `axis`: a row for 0 and a column for 1. */
ct_status ct_sparse_concatenate(ct_sparse *out, const ct_sparse *const *parts, int64_t count,
                                int ndim, int axis, ct_error *error);
