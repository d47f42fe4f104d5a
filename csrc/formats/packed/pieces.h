/* The first step of packing slices: cutting a band's rows into pieces, and dealing those to lanes.
 */
#pragma once

#include "formats/packed/draft.h"

typedef struct {
    uint32_t start; /* counted from the band's first entry */
    uint16_t row;
    uint8_t length;
    uint8_t adding : 1; /* whether the row has a sum already */
    uint8_t height : 7; /* how many twins, from `row` on, it stands for */
} ct_piece;

typedef struct {
    const ct_band_view *view;
    bool follows_windows; /* which have given every row a sum */
    ct_array pieces;      /* one for each lane of each slice */
    int64_t lanes;
    bool sorted;
} ct_cut_band;

/* `cut` comes with its first two fields. */
ct_status ct_cut_into_pieces(ct_cut_band *cut, int64_t panel_width, ct_error *error);

static inline void ct_cut_band_release(ct_cut_band *cut) {
    ct_array_release(&cut->pieces);
}

/* Whether slices can keep the rows whole and in order, with little padding. */
bool ct_rows_are_alike(const ct_band_view *view);

/* Whether slices need few loads of x, since most rows run along diagonals or come in threes. */
bool ct_suits_slices(const ct_band_view *view);

/* The slice that holds CT_SLICE_LANES pieces in the fewest bytes. */
ct_slice ct_describe_slice(ct_array inner, const ct_piece *lanes);
