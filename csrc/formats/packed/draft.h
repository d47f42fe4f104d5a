/* A band while it is being packed. */
#pragma once

#include "formats/packed/packed.h"

/* The entries of a band that are still to be placed. Rows and entries count from its first. */
typedef struct {
    ct_array outer, inner, values; /* the values are as the band stores them, if it does */
    int64_t first_entry, rows, columns;
    int value_size;
} ct_band_view;

static inline int64_t ct_row_start(const ct_band_view *view, int64_t row) {
    return ct_index(view->outer, row) - view->first_entry;
}

static inline void ct_band_view_release(ct_band_view *view) {
    ct_array_release(&view->outer);
    ct_array_release(&view->inner);
    ct_array_release(&view->values);
}

/* The arrays that a band points to, those with the largest items first. */
typedef enum {
    CT_SLICE_VALUES,
    CT_WINDOW_STEPS,
    CT_WINDOW_VALUES,
    CT_STRETCHES,
    CT_SLICE_HEADERS,
    CT_SLICE_COLUMNS,
    CT_GROUP_STEPS,
    CT_SLICE_ROWS,
    CT_WINDOW_ROWS,
    CT_BAND_ARRAYS,
} ct_band_array;

typedef struct {
    ct_array arrays[CT_BAND_ARRAYS]; /* of CT_U8, and perhaps longer than `bytes` */
    int64_t bytes[CT_BAND_ARRAYS];
} ct_draft;

/* Makes room for `more` bytes after those that an array has. */
static inline ct_status ct_draft_reserve(ct_draft *draft, ct_band_array which, int64_t more,
                                         ct_error *error) {
    draft->arrays[which].dtype = CT_U8;
    return ct_array_reserve(&draft->arrays[which], draft->bytes[which] + ct_max(more, 1), error);
}

/* Takes `bytes` of that room into use, and returns their place. */
static inline void *ct_draft_take(ct_draft *draft, ct_band_array which, int64_t bytes) {
    draft->bytes[which] += bytes;
    return (char *)draft->arrays[which].data + (draft->bytes[which] - bytes);
}

/* Moves entries from `view` to windows of `lanes` lanes, if that pays (pack_windows.c). `counts`
 * has a zero for each column of the matrix, and is left so. */
ct_status ct_pack_windows(ct_draft *draft, ct_band *band, ct_band_view *view, int lanes,
                          uint16_t *counts, ct_error *error);

/* Packs all that is left in `view` as slices (pack_slices.c). */
ct_status ct_pack_slices(ct_draft *draft, ct_band *band, ct_band_view *view, ct_error *error);
