/* The first step of packing a band: cutting its rows into pieces, and dealing those to lanes. */
#pragma once

#include "formats/packed/packed.h"

/* A band's own view of the matrix: rows and entries count from its first. */
typedef struct {
    ct_array outer, inner, values;
    int64_t first_entry, rows;
} ct_band_view;

typedef struct {
    uint32_t start; /* counted from the band's first entry */
    uint16_t row;
    uint8_t length;
    bool adding; /* whether an earlier piece has the same row */
} ct_piece;

typedef struct {
    ct_band_view view; /* owns `inner` and `values` */
    ct_array pieces;   /* one for each lane of each slice */
    int64_t lanes;
    bool sorted;
} ct_cut_band;

ct_status ct_cut_into_pieces(ct_cut_band *out, const ct_sparse *a, const ct_band *band,
                             int64_t panel_width, ct_error *error);
void ct_cut_band_release(ct_cut_band *cut);

/* The slice that holds CT_SLICE_LANES pieces in the fewest bytes. */
ct_slice ct_describe_slice(ct_array inner, const ct_piece *lanes);
