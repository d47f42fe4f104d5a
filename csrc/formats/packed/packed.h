/* The packed layout behind a plan. Rows are grouped in bands, which are the units of parallel work.
 * A band keeps what it can in windows, where the instruction set has kernels for them, and the
 * rest in slices. A product sets each row from the windows, and then adds the slices. */
#pragma once

#include "formats/packed/slices.h"
#include "formats/packed/windows.h"
#include "formats/sparse.h"

typedef struct {
    int64_t first_row, rows, entries;
    ct_value_packing packing;
    ct_windows windows;
    ct_slices slices;
    int64_t windowed;     /* how many of the entries are in windows */
    int64_t panel_width;  /* of the slices; 0 without panels */
    int64_t matrix_bytes; /* of all the bands, which says whether they stay in a cache */
} ct_band;

typedef struct {
    int64_t shape[2], nnz;
    ct_dtype dtype, widest_values; /* the matrix's, and the widest that a band stores */
    bool suits_matrices;           /* whether a narrow matrix x goes faster than it would on CSR */
    int64_t band_count, longest_copy; /* see ct_copy_length */
    ct_array bands;                   /* of ct_band */
    ct_array storage; /* what the bands point into; a vector may be loaded from any place in it */
} ct_packed;

/* The size of an item of x in the products that a matrix of `dtype` is likeliest to meet. */
static inline int ct_usual_item_size(ct_dtype dtype) {
    return ct_item_size(ct_accumulator_dtype(ct_product_dtype(dtype, CT_F32)));
}

static inline const ct_band *ct_packed_band(const ct_packed *a, int64_t index) {
    return (const ct_band *)a->bands.data + index;
}

/* Packs a canonical CT_CSR matrix with private indices, whose values pass ct_values_can_be_packed.
 * Leaves `out` without bands where the layout does not suit: more than 2^32 columns, a giant row,
 * hardly any entries. */
ct_status ct_pack(ct_packed *out, const ct_sparse *a, bool with_windows, ct_error *error);

/* The matrix as CT_CSR. The entries of a row may be out of order. */
ct_status ct_unpack(ct_sparse *out, const ct_packed *a, ct_error *error);

static inline int64_t ct_packed_bytes(const ct_packed *a) {
    return a->bands.length + a->storage.length;
}

static inline void ct_packed_release(ct_packed *a) {
    ct_array_release(&a->bands);
    ct_array_release(&a->storage);
    a->band_count = 0;
}

typedef struct {
    char text[256];
} ct_layout_text;

/* The layout of most of the entries, in words. */
ct_layout_text ct_describe_packed(const ct_packed *a);
