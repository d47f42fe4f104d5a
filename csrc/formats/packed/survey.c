#include "formats/packed/survey.h"

enum {
    SAMPLED_ROWS = 256,
    FEWEST_ENTRIES = 64,
    LONGEST_SERIAL_ROW = 1 << 18,
    SMALLEST_PANEL_BYTES = 1 << 15, /* a first-level cache */
    WIDEST_PANEL = 1 << 16,         /* its columns fit in 16 bits */
    SHORTEST_PANEL_PIECE = 6,
    SHORTEST_ROW_IN_PANELS = 48,
    MOST_BAND_ROWS = 4096,
    MOST_BAND_ENTRIES = INT32_MAX / 4, /* with their padding, they are counted in an int32 */
    MOST_COLUMNS_PER_ENTRY = 4, /* for windows, whose packing keeps a count for each column */
    FEWEST_ROWS = 64,           /* that repay a band's copy of x, or its pass over the panels */
};

/* ---- Panels ---- */

/* The mean length of the pieces that panels of 2^shift columns would cut a sample of rows into. */
static double piece_length(const ct_sparse *a, int shift) {
    int64_t entries = 0, pieces = 0, stride = ct_max(a->shape[0] / SAMPLED_ROWS, 1) | 1;
    for (int64_t row = 0; row < a->shape[0]; row += stride) {
        int64_t start = ct_index(a->outer, row), end = ct_index(a->outer, row + 1);
        end = ct_min(end, start + 1024);
        for (int64_t p = start; p < end; p++)
            pieces +=
                p == start || ct_index(a->inner, p) >> shift != ct_index(a->inner, p - 1) >> shift;
        entries += end - start;
    }
    return pieces ? (double)entries / (double)pieces : 0;
}

/* The narrowest panels that leave pieces long enough to repay their bookkeeping. They are of no use
 * where rows are short or stay within a panel or two, since neighbouring rows then share much of x.
 */
static int64_t choose_panel_width(const ct_sparse *a) {
    int shift = __builtin_ctzll(SMALLEST_PANEL_BYTES / ct_usual_item_size(a->values.dtype));
    double whole_rows = a->shape[1] > 2LL << shift ? piece_length(a, 62) : 0;
    if (whole_rows < SHORTEST_ROW_IN_PANELS) return 0;
    for (; 1 << shift <= WIDEST_PANEL && a->shape[1] > 2LL << shift; shift++) {
        if (a->shape[0] * (a->shape[1] >> shift) > a->values.length) continue;
        double length = piece_length(a, shift);
        if (length >= SHORTEST_PANEL_PIECE) return 3 * length < whole_rows ? 1LL << shift : 0;
    }
    return 0;
}

int64_t ct_panel_width_for(const ct_survey *survey, const ct_band *band, int64_t columns) {
    if (!band->windowed) return survey->panel_width;
    int64_t most_panels = (band->entries - band->windowed) / band->rows / SHORTEST_PANEL_PIECE;
    for (int64_t width = survey->panel_width; width && width <= WIDEST_PANEL; width *= 2)
        if (columns / width <= most_panels) return columns > 2 * width ? width : 0;
    return 0;
}

/* ---- Bands ---- */

/* One band is one task, so a row with a large share of the entries is left to the plain kernels,
 * which spread it over the threads. */
static bool has_giant_row(const ct_sparse *a) {
    int64_t limit = ct_min(ct_max(a->values.length / 16, LONGEST_SERIAL_ROW), MOST_BAND_ENTRIES);
    bool giant = false;
    for (int64_t row = 0; a->values.length > limit && row < a->shape[0]; row++)
        giant |= ct_index(a->outer, row + 1) - ct_index(a->outer, row) > limit;
    return giant;
}

bool ct_survey_matrix(ct_survey *out, const ct_sparse *a, bool with_windows) {
    if (a->values.length < FEWEST_ENTRIES || a->shape[1] > UINT32_MAX || has_giant_row(a))
        return false;
    with_windows &= a->shape[1] / MOST_COLUMNS_PER_ENTRY <= a->values.length;
    out->lanes = with_windows ? CT_MOST_LANES * 4 / ct_usual_item_size(a->values.dtype) : 0;
    out->panel_width = choose_panel_width(a);
    return true;
}

/* An even number of bands, and enough of them, balances threads; larger ones have less padding.
 * With panels each band fetches all of x again, so it has as many entries as x has items. */
int64_t ct_band_end(const ct_survey *survey, const ct_sparse *a, int64_t first_row) {
    int64_t nnz = a->values.length, entries = ct_min(ct_max(nnz / 16, 1 << 14), 1 << 17);
    if (survey->panel_width)
        entries = ct_max(entries, ct_min(ct_max(nnz / 16, ct_min(a->shape[1], nnz / 4)), 1 << 21));
    entries = ct_ceil_div(nnz, ct_round_up(ct_ceil_div(nnz, entries), 2));
    int64_t stride = ct_max(survey->lanes, CT_SLICE_LANES);
    int64_t fewest_rows =
        survey->lanes || survey->panel_width ? ct_min(FEWEST_ROWS, a->shape[0] / 8) : 0;
    int64_t last = ct_min(a->shape[0], first_row + MOST_BAND_ROWS), row = first_row;
    int64_t start = ct_index(a->outer, first_row);
    while (row < last &&
           (ct_index(a->outer, row) - start < entries || row < first_row + fewest_rows)) {
        if (ct_index(a->outer, ct_min(row + stride, last)) - start > MOST_BAND_ENTRIES)
            return ct_max(row, first_row + 1);
        row += stride;
    }
    return ct_min(row, last);
}

/* ---- Products with matrices ---- */

/* CSR is at its best on long rows over a small x, and on a mesh, whose neighbouring rows share
 * their rows of x. Twins, and windows over rows in order, are the signs of a mesh. */
bool ct_suits_matrices(const ct_packed *a) {
    enum { LONG_ROW = 128, FEW_COLUMNS = 8192 };
    int64_t in_mesh = 0;
    for (int64_t i = 0; i < a->band_count; i++) {
        const ct_band *band = ct_packed_band(a, i);
        if (band->slices.has_twins) return false;
        in_mesh += band->windows.lane_rows ? 0 : band->windowed;
    }
    return in_mesh < a->nnz / 16 && (a->nnz < LONG_ROW * a->shape[0] || a->shape[1] > FEW_COLUMNS);
}
