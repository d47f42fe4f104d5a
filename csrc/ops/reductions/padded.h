/* The rows of a sparse matrix as two dense arrays of one width. */
#pragma once

#include "formats/sparse.h"

typedef struct {
    int64_t rows, width;
    ct_array ids;    /* CT_I64 columns, padded with -1 */
    ct_array values; /* padded with 0 */
} ct_padded;

static inline void ct_padded_release(ct_padded *padded) {
    ct_array_release(&padded->ids);
    ct_array_release(&padded->values);
}

/* The stored entries of a matrix, or of a vector as one row, with duplicates summed. A negative
 * `width` stands for the longest row. Entries go by column, and a longer row is CT_INVALID; or if
 * `ranked`, they go from the largest down, and a longer row is cut short. */
ct_status ct_sparse_to_padded(ct_padded *out, const ct_sparse *a, int64_t width, bool ranked,
                              ct_error *error);
