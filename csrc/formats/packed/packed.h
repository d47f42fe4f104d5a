/* The packed layout behind a plan: sliced ELLPACK (SELL-C-sigma) over pieces of rows.
 *
 * Rows are grouped in bands, which are the units of parallel work. Within a band each row is cut
 * into pieces: at the edges of column panels, so that a panel of x stays in the cache, and after
 * CT_PIECE_LIMIT entries, so that long rows pad no others. Eight pieces make a slice, stored step
 * by step: the first entry of each, then the second of each, and so on, one piece in each vector
 * lane. Shorter pieces are padded with a valid column, and kernels mask the padding by length.
 *
 * A band whose rows are alike keeps them whole and in order. Any other sorts its pieces by length
 * and lists the row of each. Where many entries lie in runs of four consecutive columns, as in the
 * dense blocks of a finite-element matrix, those get pieces of their own and are loaded whole. */
#pragma once

#include "formats/sparse.h"

#define CT_SLICE_LANES 8
#define CT_QUAD 4
#define CT_PIECE_LIMIT 252 /* whole quads, and a length fits a byte */
#define CT_SLICE_ROOM ((int64_t)CT_SLICE_LANES * CT_PIECE_LIMIT)

/* How a slice stores the columns of one step. */
typedef enum {
    CT_COLUMNS_NARROW,   /* a uint16 for each lane, counted from the slice's base */
    CT_COLUMNS_WIDE,     /* a uint32 for each lane */
    CT_COLUMNS_DIAGONAL, /* one uint32: the lanes take consecutive columns, as on a diagonal */
    CT_COLUMNS_QUADS,    /* a uint32 for each lane and CT_QUAD steps of consecutive columns */
    CT_COLUMNS_KINDS,
} ct_columns_kind;

typedef struct {
    uint8_t lengths[CT_SLICE_LANES];
    uint32_t base;
    uint8_t steps;
    uint8_t kind;   /* a ct_columns_kind */
    uint8_t ragged; /* whether any lane is shorter than `steps` */
    uint8_t adding; /* a bit for each lane that adds to its row; a row's first piece overwrites */
} ct_slice;

typedef struct {
    int64_t first_row, rows, entries;
    int64_t slice_count;
    const ct_slice *slices;
    const uint16_t *lane_rows; /* within the band; NULL where the lanes are its rows in order */
    const char *columns, *values;
} ct_band;

typedef struct {
    int64_t shape[2], nnz;
    ct_dtype dtype;
    /* The narrowest of CT_I8, CT_I16, CT_F16, CT_F32 and CT_F64 that holds every value exactly; or
     * CT_BOOL where all equal `constant` and none is stored. */
    ct_dtype stored;
    int value_size;
    double constant;
    int64_t panel_width; /* 0 without panels */
    int64_t band_count;
    ct_array bands;   /* of ct_band */
    ct_array storage; /* what the bands point into */
} ct_packed;

typedef struct {
    const ct_slice *slice, *end;
    const uint16_t *lane_rows;
    const char *columns, *values;
    int64_t row; /* of the first lane, where the lanes are in order */
} ct_slice_cursor;

static inline const ct_band *ct_packed_band(const ct_packed *a, int64_t index) {
    return (const ct_band *)a->bands.data + index;
}

CT_INLINE int64_t ct_step_bytes(ct_columns_kind kind) {
    if (kind == CT_COLUMNS_DIAGONAL) return 4;
    int64_t per_lane = kind == CT_COLUMNS_WIDE ? 4 : kind == CT_COLUMNS_NARROW ? 2 : 1;
    return per_lane * CT_SLICE_LANES;
}

CT_INLINE ct_slice_cursor ct_first_slice(const ct_band *band) {
    return (ct_slice_cursor){band->slices,    band->slices + band->slice_count,
                             band->lane_rows, band->columns,
                             band->values,    0};
}

CT_INLINE void ct_next_slice(const ct_packed *a, ct_slice_cursor *at) {
    at->columns += at->slice->steps * ct_step_bytes(at->slice->kind);
    at->values += (int64_t)at->slice->steps * CT_SLICE_LANES * a->value_size;
    at->row += CT_SLICE_LANES;
    at->slice++;
}

/* The row of a lane within its band. Only meaningful for a lane that has entries. */
CT_INLINE int64_t ct_lane_row(const ct_slice_cursor *at, int lane) {
    return at->lane_rows ? at->lane_rows[at->row + lane] : at->row + lane;
}

/* Writes out the columns of a slice, step by step. */
CT_INLINE void ct_decode_columns(const ct_slice_cursor *at, uint32_t *columns) {
    typedef uint16_t narrow_step __attribute__((vector_size(2 * CT_SLICE_LANES), aligned(2)));
    typedef uint32_t wide_step __attribute__((vector_size(4 * CT_SLICE_LANES), aligned(4)));
    const narrow_step *narrow = (const narrow_step *)at->columns;
    const wide_step *wide = (const wide_step *)at->columns;
    const uint32_t *firsts = (const uint32_t *)at->columns, base = at->slice->base;
    const uint32_t steps = at->slice->steps, kind = at->slice->kind;
    wide_step *to = (wide_step *)columns;
    for (uint32_t step = 0; kind == CT_COLUMNS_NARROW && step < steps; step++)
        to[step] = __builtin_convertvector(narrow[step], wide_step) + base;
    for (uint32_t step = 0; kind == CT_COLUMNS_WIDE && step < steps; step++)
        to[step] = wide[step];
    for (uint32_t step = 0; kind == CT_COLUMNS_DIAGONAL && step < steps; step++)
        to[step] = (wide_step){0, 1, 2, 3, 4, 5, 6, 7} + firsts[step];
    for (uint32_t step = 0; kind == CT_COLUMNS_QUADS && step < steps; step++)
        to[step] = wide[step / CT_QUAD] + step % CT_QUAD;
}

/* The same with the values, as `dtype`. Both arrays have room for CT_SLICE_ROOM items. */
static inline void ct_decode_slice(const ct_packed *a, const ct_slice_cursor *at, uint32_t *columns,
                                   ct_dtype dtype, void *values) {
    int64_t n = (int64_t)at->slice->steps * CT_SLICE_LANES;
    ct_decode_columns(at, columns);
    if (a->value_size)
        ct_cast(dtype, values, a->stored, at->values, a->value_size, n);
    else
        ct_cast(dtype, values, CT_F64, &a->constant, 0, n);
}

/* Packs a canonical CT_CSR matrix with private indices. Leaves `out` without bands where the
 * layout does not suit: complex or huge values, more than 2^32 columns, hardly any entries. */
ct_status ct_packed_pack(ct_packed *out, const ct_sparse *a, ct_error *error);

/* Some bands as a CT_CSR matrix of a real `dtype`. The entries of a row may be out of order. */
ct_status ct_packed_unpack(ct_sparse *out, const ct_packed *a, int64_t first_band, int64_t end_band,
                           ct_dtype dtype, ct_error *error);

int64_t ct_packed_bytes(const ct_packed *a);
void ct_packed_release(ct_packed *a);
