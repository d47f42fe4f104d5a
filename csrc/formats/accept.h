/* From a caller's arrays, which nothing has checked yet, to a valid tensor. */
#pragma once

#include "formats/sparse.h"

/* Validates `a` in place. Unless `shares_indices`, it gets private indices, int32 where that fits.
 * With `copy`, it gets values and indices of its own. */
ct_status ct_sparse_accept(ct_sparse *a, bool shares_indices, bool copy, ct_error *error);

/* CT_BSR from `listed`, which has the shape, block and values of the result, and as its CT_COO
 * coordinates the position of each block, counted in blocks. */
ct_status ct_group_blocks(ct_sparse *out, const ct_sparse *listed, ct_error *error);
