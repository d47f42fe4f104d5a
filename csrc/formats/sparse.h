/* The sparse tensor. Its structure never changes once it is built; operations make new ones.
 *
 * Conventions for every function on it:
 * - `out` comes in zeroed and is never an input. The caller releases it, after a failure too.
 * - Indices that are not private can change at any moment. There are three ways to be safe:
 *   1. Read each with ct_index_once and check it, as the product kernels do.
 *   2. Call ct_sparse_guard (ops/line_tasks.h), which copies only the line pointers, and treat the
 *      inner indices as in 1.
 *   3. Call ct_sparse_secure or convert the tensor, and trust the validated copy. Code that counts
 *      in one pass and fills in another must do this.
 * - A result shares borrowed indices only together with their values. An owner that sorts its
 *   arrays in place, as scipy does unasked, then cannot put the two out of step. */
#pragma once

#include "formats/dense.h"
#include "formats/indices.h"

typedef enum { CT_COO, CT_CSR, CT_CSC, CT_BSR, CT_FORMAT_COUNT } ct_format;

extern const char *const ct_format_names[CT_FORMAT_COUNT];

typedef struct {
    ct_format format;
    int ndim; /* 2 unless the format is CT_COO */
    /* Entries are in order (row-major; column-major for CT_CSC) and none is repeated. Zeros may be
     * stored. Borrowed indices were canonical when last checked, and may have changed since. */
    bool canonical;
    int64_t shape[CT_MAX_RANK];
    int64_t block[2]; /* 1 x 1 unless the format is CT_BSR, whose blocks are row-major */
    ct_array values;
    /* The compressed formats. A line is a row of CT_CSR, a column of CT_CSC or a row of blocks of
     * CT_BSR. Line i holds entries (or blocks) outer[i] to outer[i + 1] - 1. */
    ct_array outer, inner;
    /* CT_COO. Entry p lies at coords[axis][p * coord_step]; private ones have a step of 1. */
    int64_t coord_step;
    ct_array coords[CT_MAX_RANK];
} ct_sparse;

static inline int64_t ct_block_size(const ct_sparse *a) {
    return a->block[0] * a->block[1];
}

/* Whether both index arrays of a compressed matrix are int32. */
static inline bool ct_is_narrow(const ct_sparse *a) {
    return a->outer.dtype == CT_I32 && a->inner.dtype == CT_I32;
}

/* How many lines a compressed tensor has, and the bound on its inner indices. */
static inline int64_t ct_line_count(const ct_sparse *a) {
    return a->format == CT_CSC ? a->shape[1] : a->shape[0] / a->block[0];
}

static inline int64_t ct_line_length(const ct_sparse *a) {
    return a->format == CT_CSC ? a->shape[0] : a->shape[1] / a->block[1];
}

/* A CT_CSR or CT_CSC matrix with room for `nnz` entries. Only outer[0] is filled in. Both index
 * arrays have the same dtype: CT_I32 where that holds `nnz` and the length of a line. */
ct_status ct_compressed_new(ct_sparse *out, ct_format format, ct_dtype dtype, int64_t rows,
                            int64_t cols, int64_t nnz, ct_error *error);

/* The same for any compressed format, with room for `blocks` blocks. */
ct_status ct_blocked_new(ct_sparse *out, ct_format format, ct_dtype dtype, const int64_t *shape,
                         const int64_t *block, int64_t blocks, ct_error *error);

/* Cuts a matrix fresh from ct_compressed_new down to the `nnz` entries that were filled in. */
ct_status ct_compressed_trim(ct_sparse *a, int64_t nnz, ct_error *error);

/* A CT_COO tensor with room for `nnz` entries, its coordinates axis after axis in one buffer. */
ct_status ct_coo_new(ct_sparse *out, ct_dtype dtype, int ndim, const int64_t *shape, int64_t nnz,
                     ct_error *error);

/* The same with no values, for a caller that has them already. */
ct_status ct_coo_new_indices(ct_sparse *out, int ndim, const int64_t *shape, int64_t nnz,
                             ct_error *error);

/* Another reference to the same arrays. */
void ct_sparse_share(ct_sparse *out, const ct_sparse *a);

/* The indices of `a`, shared, with other values of the same length. Takes over `*values`. */
void ct_sparse_with_values(ct_sparse *out, const ct_sparse *a, ct_array *values);

/* Hands over the arrays of `a` and leaves it empty. */
void ct_sparse_move(ct_sparse *out, ct_sparse *a);
void ct_sparse_release(ct_sparse *a);

bool ct_sparse_is_private(const ct_sparse *a);
int64_t ct_sparse_bytes(const ct_sparse *a);

/* Reads where line `line` starts and ends. False if those are not positions in order. */
CT_INLINE bool ct_line_bounds(const ct_sparse *a, int64_t line, int64_t *start, int64_t *end) {
    *start = ct_index_once(a->outer, line);
    *end = ct_index_once(a->outer, line + 1);
    return (uint64_t)*start <= (uint64_t)*end && (uint64_t)*end <= (uint64_t)a->inner.length;
}

/* What a pass over `a` costs, in the units of base/threads.h. */
static inline int64_t ct_sparse_work(const ct_sparse *a) {
    return a->values.length + a->outer.length;
}

/* The first line of piece `piece` when the lines that `outer` points to are cut into `pieces` runs
 * with even shares of entries plus lines. At most their number, whatever `outer` holds. */
int64_t ct_split_pointers(const ct_array *outer, int64_t entries, int64_t pieces, int64_t piece);

static inline int64_t ct_split_lines(const ct_sparse *a, int64_t pieces, int64_t piece) {
    return ct_split_pointers(&a->outer, a->inner.length, pieces, piece);
}
