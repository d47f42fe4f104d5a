/* Putting the rows of a square matrix in an order in which neighbours follow one another, and so
 * read the same items of x. Meshes and neighbour graphs often come in no order, and each item that
 * a product reads is then a cache miss. */
#pragma once

#include "formats/sparse.h"

/* Both are CT_I32. Row `rows[i]` comes at place i, and `places` is the inverse. */
typedef struct {
    ct_array rows, places;
} ct_row_order;

static inline void ct_row_order_release(ct_row_order *order) {
    ct_array_release(&order->rows);
    ct_array_release(&order->places);
}

/* For a CT_CSR matrix with private indices. Leaves `out` empty unless the misses that it saves
 * repay moving each product's result back. */
ct_status ct_find_row_order(ct_row_order *out, const ct_sparse *a, ct_error *error);
