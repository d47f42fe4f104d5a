/* What the operations on compressed lines share: safe single passes, and their threading. */
#pragma once

#include "formats/search.h"
#include "formats/sparse.h"

/* The format that an operation on `a` works in, and gives its result in. */
static inline ct_format ct_working_format(const ct_sparse *a) {
    return a->format == CT_BSR ? CT_CSR : a->format;
}

/* The axis that numbers the lines of a compressed matrix. */
static inline int ct_line_axis(const ct_sparse *a) {
    return a->format == CT_CSC;
}

/* `a` in `format` (not CT_BSR), and canonical if that is asked for, ready for a single pass.
 * Everything is private except that `inner` may still be borrowed, which saves copying it: read
 * it with ct_index_once, and check what is used as an address. */
ct_status ct_sparse_guard(ct_sparse *out, const ct_sparse *a, ct_format format, bool canonical,
                          ct_error *error);

/* Validates `out`, whose inner indices came unchecked from `source`, if those were borrowed. */
ct_status ct_sparse_recheck(ct_sparse *out, const ct_sparse *source, ct_error *error);

/* to[at + i] = from[start + i] + shift, for i below `count`. */
void ct_copy_indices(ct_array to, int64_t at, ct_array from, int64_t start, int64_t count,
                     int64_t shift);

/* Cuts a tensor fresh from ct_coo_new down to the `nnz` entries that were filled in. */
static inline void ct_coo_shorten(ct_sparse *a, int64_t nnz) {
    a->values.length = nnz;
    for (int axis = 0; axis < a->ndim; axis++)
        a->coords[axis].length = nnz;
}

/* Handles lines first to last - 1. `worker` picks per-thread scratch. */
typedef void (*ct_lines_fn)(const void *context, int64_t first, int64_t last, int worker);

/* How many threads ct_for_lines may use. */
int ct_threads_for_lines(const ct_array *outer);

/* Runs `run` over all lines on up to `threads` threads. `outer` is private, and holds the work
 * that comes before each line. */
ct_status ct_for_lines(const ct_array *outer, int threads, ct_lines_fn run, const void *context,
                       ct_error *error);

/* Writes lines first to last - 1 of a result from entry `at` on, with their outer[line + 1], and
 * returns where it stopped. It may write past that position, up to the number of entries that the
 * inputs have in these lines. */
typedef int64_t (*ct_fill_fn)(const void *context, int64_t first, int64_t last, int64_t at);

/* Builds, in one pass, a matrix whose lines are no longer than those of `a` and `b` together. */
typedef struct {
    const ct_sparse *a, *b; /* guarded; `b` may be NULL */
    ct_sparse *out;         /* from ct_compressed_new, with room for all their entries */
    ct_array *more_values;  /* a second array of values for `out`, or NULL */
    ct_fill_fn fill;
    const void *context;
} ct_line_filler;

/* Fills in and trims `out` and `more_values`. */
ct_status ct_fill_lines(const ct_line_filler *filler, ct_error *error);
