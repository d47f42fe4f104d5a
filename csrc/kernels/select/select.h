/* The kernels that compute or keep only a part of a product. Their indices are private. */
#pragma once

#include "formats/indices.h"

enum {
    CT_SIFT_STEP = 16,  /* columns; a whole number of vectors in any instruction set */
    CT_SIFT_ROOM = 256, /* the most entries that one call of a sift kernel writes */
};

/* What to add to a row of sums, and which of them to keep. Only floats have a bar or rows to add.
 */
typedef struct {
    const void *bar; /* a sum that is not above it may be dropped, unless it is NaN; or NULL */
    /* Dense rows, and a finite weight for each. They add at most reach * norms[column]. */
    const void *const *rows;
    const void *weights, *norms;
    int64_t row_count;
    double reach;
} ct_sieve;

/* Takes the `sums` of the columns from `*first` on, and leaves zeros. Writes those that are kept
 * and not zero, and returns how many. It moves `*first` on to where it stopped: at `stop`, or
 * sooner once it has something to write. Both are multiples of CT_SIFT_STEP. */
typedef int64_t (*ct_sift_kernel)(const ct_sieve *sieve, void *sums, int64_t *first, int64_t stop,
                                  int32_t *columns, void *values);

/* Dot products at the places of a compressed matrix. Entry p of row i gets that of row i of `left`
 * and row columns[p] of `right`. Those have `depth` contiguous items, and strides in items. */
typedef struct {
    ct_array outer;
    const int32_t *columns;
    const void *left, *right;
    int64_t depth, left_stride, right_stride;
    void *sums;
} ct_sampling;

typedef void (*ct_sample_kernel)(const ct_sampling *job, int64_t first_row, int64_t end_row);
