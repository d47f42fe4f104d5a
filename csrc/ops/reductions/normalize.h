/* Scaling rows or columns to unit length. */
#pragma once

#include "formats/sparse.h"

typedef enum { CT_NORM_L1, CT_NORM_L2, CT_NORM_MAX } ct_norm;

/* Divides each element by the norm along `axis`, unless that is zero. Norms are taken in float64.
 * Integers and bools give CT_F64. The result keeps the format, or is CT_CSR for CT_BSR. */
ct_status ct_sparse_normalize(ct_sparse *out, const ct_sparse *a, ct_norm norm, int axis,
                              ct_error *error);
