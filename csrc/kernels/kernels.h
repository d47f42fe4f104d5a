/* What a kernel is given. Kernels never allocate, start threads or write messages.
 *
 * All arithmetic is in one accumulator type (see ct_accumulator_dtype), which values, x and y have.
 * The order in which a row of y is summed depends on the matrix alone, never on the range that a
 * call is given: that is what makes results independent of the number of threads. */
#pragma once

#include "formats/indices.h"
#include "formats/packed/packed.h"
#include "kernels/select/select.h"

/* From this mean length on, SpMV takes one row at a time. */
#define CT_LONG_ROW 32

/* Bytes that no core can keep in a cache of its own. */
#define CT_PRIVATE_CACHE (2 << 20)

/* Bytes that come from memory, or from the far side of a shared cache. */
#define CT_SHARED_CACHE (8 << 20)

/* The most bytes in a row of x that the kernels of a packed matrix take. */
#define CT_NARROW_ROW 32

/* The dense side of a product: rows of `width` contiguous items, strides in items. */
typedef struct {
    const void *x;
    void *y;
    int64_t x_rows, y_rows, width, x_stride, y_stride;
    bool x_is_padded; /* the indices are uint16, and x is a vector with room for any of them */
} ct_operands;

CT_INLINE bool ct_x_is_large(const ct_operands *dense, int64_t item_size) {
    return dense->x_rows * dense->width * item_size > CT_SHARED_CACHE;
}

/* Part of a sparse matrix. Its indices may change at any time, so kernels read each once and check
 * it. They return false on meeting a bad one. */
typedef struct {
    ct_array outer, inner; /* for coordinates: the rows and the columns, `step` items apart */
    int64_t step;          /* 0 for the compressed formats */
    int64_t block[2];
    int64_t mean_line; /* entries in the average line of the whole matrix */
    bool streams;      /* whether the matrix is so large that reading ahead pays */
    bool lines_repeat; /* whether a branch predictor can learn the lengths of the lines */
    /* The entries that may be read; `values` starts with the first of them. */
    int64_t first_entry, end_entry;
    const void *values;
} ct_entries;

typedef bool (*ct_kernel)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                          int64_t end_line);

typedef struct {
    /* Lines are rows, or rows of blocks. Overwrites their rows of y, which starts at first_line. */
    ct_kernel gather;
    /* Lines are columns, or are not used for coordinates. Adds to all of y. */
    ct_kernel scatter;
    /* For one band of a packed matrix, and a product that passes ct_packed_suits. Either may be
     * NULL. y starts at the band's first row. `windows` sets every row, and `slices` then adds to
     * them, or sets them if the band has no windows. `copy` is aligned to a cache line, and has
     * room for ct_copy_length items of a vector x, or as many rows of CT_NARROW_ROW bytes. */
    void (*windows)(const ct_band *band, const ct_operands *dense, void *copy);
    void (*slices)(const ct_band *band, const ct_operands *dense);
    /* Converts n contiguous values to the accumulator type. */
    void (*widen)(void *to, ct_dtype from_dtype, const void *from, int64_t n);
    /* y = alpha * y + beta * x on n contiguous items. A NULL factor is 1, and a NULL x is 0. */
    void (*combine)(void *y, const void *alpha, const void *x, const void *beta, int64_t n);
    ct_sift_kernel sift;
    ct_sample_kernel sample;
} ct_kernels;

/* Calls `body(..., dtype)` with the dtype of an index array as a constant. */
#define CT_WITH_INDEX(dtype, body, ...)                                                            \
    ((dtype) == CT_I32   ? body(__VA_ARGS__, CT_I32)                                               \
     : (dtype) == CT_I64 ? body(__VA_ARGS__, CT_I64)                                               \
                         : body(__VA_ARGS__, CT_U16))

/* Asks for the `bytes` that a sequential reader now at `at` will want a little later. Hardware
 * prefetchers stop at each page's edge, and fall behind when scattered reads of x mix in. */
CT_INLINE void ct_read_ahead(const void *at, int64_t bytes) {
    enum { DISTANCE = 3072 };
    CT_UNROLL
    for (int64_t i = 0; i < bytes; i += CT_CACHE_LINE)
        __builtin_prefetch((const char *)((uintptr_t)at + (uintptr_t)(DISTANCE + i)));
}

/* Reads where `line` ends, given where it starts. False unless that is among the entries. */
CT_INLINE bool ct_read_line_end(const ct_entries *a, int64_t line, int64_t start, int64_t *end) {
    *end = ct_index_once(a->outer, line + 1);
    return (uint64_t)*end - (uint64_t)start <= (uint64_t)(a->end_entry - start);
}
