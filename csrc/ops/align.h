/* Putting two sparse tensors on one structure, so that element-wise work is work on two arrays. */
#pragma once

#include "formats/sparse.h"

/* Gives `out` every place where `a` or `b`, which have one shape, has an entry, with the values of
 * `a` there, and `b_values` those of `b`. The indices are private and canonical; the values may be
 * shared. For a product, places where zero meets a finite number may be left out. */
ct_status ct_sparse_align(ct_sparse *out, ct_array *b_values, const ct_sparse *a,
                          const ct_sparse *b, bool for_product, ct_error *error);
