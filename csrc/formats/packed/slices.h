/* Slices: sliced ELLPACK (SELL-C-sigma) over pieces of rows. They can hold any entries of a band.
 *
 * Each row is cut into pieces: at the edges of column panels, so that a panel of x stays in the
 * cache, and after CT_PIECE_LIMIT entries, so that long rows pad no others. Eight pieces make a
 * slice, stored step by step: the first entry of each, then the second of each, and so on, one
 * piece in each vector lane. Shorter pieces are padded with a valid column and a value of zero.
 *
 * A band whose rows are alike keeps them whole and in order. Any other sorts its pieces by length
 * and lists the row of each. Twins are consecutive rows with the same columns, such as the unknowns
 * of one node in a finite-element matrix. Up to CT_MOST_TWINS share a lane, and so its columns and
 * its loads of x. */
#pragma once

#include "formats/packed/values.h"

#define CT_SLICE_LANES 8
#define CT_MOST_TWINS 3
#define CT_PIECE_LIMIT 252 /* entries of all its twins; a length fits a byte */
#define CT_SLICE_ROOM ((int64_t)CT_SLICE_LANES * CT_PIECE_LIMIT)

/* How a slice stores the columns of one step. */
typedef enum {
    CT_COLUMNS_NARROW,   /* a uint16 for each lane, counted from the slice's base */
    CT_COLUMNS_WIDE,     /* a uint32 for each lane */
    CT_COLUMNS_DIAGONAL, /* one uint32: the lanes take consecutive columns, as on a diagonal */
    CT_COLUMNS_KINDS,
} ct_columns_kind;

typedef struct {
    uint8_t lengths[CT_SLICE_LANES];
    union {
        uint32_t base; /* of CT_COLUMNS_NARROW */
        /* Long diagonals: the slice is followed by `repeats` more that are not stored, each with
         * the next eight rows and columns. As on a stencil, they may repeat its values too. */
        struct {
            uint16_t repeats;
            bool repeats_values;
        };
    };
    uint8_t steps;
    uint8_t kind;   /* a ct_columns_kind */
    uint8_t height; /* rows in each lane; a step has the values of all lanes for each in turn */
    uint8_t adding; /* a bit for each lane that adds to its row; a row's first piece overwrites */
} ct_slice;

typedef struct {
    int64_t count;
    bool has_twins;
    const ct_slice *headers;
    const uint16_t *lane_rows; /* within the band; NULL where the lanes are its rows in order */
    const char *columns, *values;
} ct_slices;

typedef struct {
    const ct_slice *slice, *end;
    const uint16_t *lane_rows;
    const char *columns, *values;
    int64_t value_size;
    int64_t row; /* of the first lane, where the lanes are in order */
    uint32_t repeat;
} ct_slice_cursor;

CT_INLINE int64_t ct_step_bytes(ct_columns_kind kind) {
    return kind == CT_COLUMNS_DIAGONAL ? 4 : (kind == CT_COLUMNS_WIDE ? 4 : 2) * CT_SLICE_LANES;
}

/* Whether any lane is shorter than the slice. */
CT_INLINE bool ct_is_ragged(const ct_slice *slice) {
    uint64_t lengths;
    memcpy(&lengths, slice->lengths, sizeof lengths);
    return lengths != slice->steps * (UINT64_MAX / UINT8_MAX);
}

CT_INLINE int64_t ct_slice_values(const ct_slice *slice) {
    return (int64_t)slice->steps * slice->height * CT_SLICE_LANES;
}

CT_INLINE ct_slice_cursor ct_first_slice(const ct_slices *slices, int64_t value_size) {
    return (ct_slice_cursor){slices->headers,   slices->headers + slices->count,
                             slices->lane_rows, slices->columns,
                             slices->values,    .value_size = value_size};
}

/* Moves past a slice of this size that has no repeats left. */
CT_INLINE void ct_leave_slice(ct_slice_cursor *at, int64_t column_bytes, int64_t values) {
    at->columns += column_bytes;
    at->values += values * at->value_size;
    at->row += CT_SLICE_LANES;
    at->repeat = 0;
    at->slice++;
}

CT_INLINE void ct_next_slice(ct_slice_cursor *at) {
    if (at->slice->kind != CT_COLUMNS_DIAGONAL || at->repeat == at->slice->repeats) {
        ct_leave_slice(at, at->slice->steps * ct_step_bytes(at->slice->kind),
                       ct_slice_values(at->slice));
        return;
    }
    if (!at->slice->repeats_values) at->values += ct_slice_values(at->slice) * at->value_size;
    at->row += CT_SLICE_LANES;
    at->repeat++;
}

/* The first row of a lane within its band. Only meaningful for a lane that has entries. */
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
    const uint32_t shift = at->repeat * CT_SLICE_LANES;
    wide_step *to = (wide_step *)columns;
    for (uint32_t step = 0; kind == CT_COLUMNS_NARROW && step < steps; step++)
        to[step] = __builtin_convertvector(narrow[step], wide_step) + base;
    for (uint32_t step = 0; kind == CT_COLUMNS_WIDE && step < steps; step++)
        to[step] = wide[step];
    for (uint32_t step = 0; kind == CT_COLUMNS_DIAGONAL && step < steps; step++)
        to[step] = (wide_step){0, 1, 2, 3, 4, 5, 6, 7} + (firsts[step] + shift);
}
