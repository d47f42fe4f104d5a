/* Putting entries in order. The sorts are stable, so duplicates add up in their stored order.
 * CT_OVERFLOW where the total of duplicate integers does not fit their dtype. */
#pragma once

#include "formats/sparse.h"

typedef struct {
    int64_t key, position;
} ct_keyed;

/* Sorts n items whose keys lie in 0 to bound - 1, using `spare`, which has room for as many.
 * Returns whichever of the two holds the result. */
ct_keyed *ct_sort_keyed(ct_keyed *items, ct_keyed *spare, int64_t n, int64_t bound);

/* Makes a valid compressed tensor canonical in place. Its arrays must be new and unshared. */
ct_status ct_sort_lines(ct_sparse *a, ct_error *error);

/* The canonical form of a CT_COO tensor with private indices, at any rank and shape. */
ct_status ct_sort_coords(ct_sparse *out, const ct_sparse *a, ct_error *error);
