#include "formats/packed/pieces.h"

/* Sorting more rows than SORTED_ROWS together saves no padding, and scatters reads and writes. */
enum { LANES = CT_SLICE_LANES, SAMPLED_ROWS = 32, SORTED_ROWS = 1024 };

/* Twins must be sorted and stored one by one. That is repaid from this length on, and where they
 * save this share of a band's loads. With the larger share they beat windows too. */
enum { SHORTEST_TWIN = 6 };
static const double SHARE_WORTH_TWINS = 0.25, SHARE_BEATING_WINDOWS = 0.55;

/* ---- Slices ---- */

static bool is_diagonal(ct_array inner, const ct_piece *lanes) {
    for (int64_t step = 0; step < lanes[0].length; step++) {
        int64_t first = ct_index(inner, lanes[0].start + step);
        bool consecutive = true;
        for (int lane = 1; lane < LANES; lane++)
            consecutive &= ct_index(inner, lanes[lane].start + step) == first + lane;
        if (!consecutive) return false;
    }
    return true;
}

ct_slice ct_describe_slice(ct_array inner, const ct_piece *lanes) {
    ct_slice slice = {.height = lanes[0].height};
    int64_t lowest = UINT32_MAX, highest = 0, steps = 0;
    for (int lane = 0; lane < LANES; lane++) {
        int64_t start = lanes[lane].start, length = lanes[lane].length;
        slice.lengths[lane] = (uint8_t)length;
        slice.adding |= (uint8_t)(lanes[lane].adding << lane);
        steps = ct_max(steps, length);
        if (!length) continue;
        lowest = ct_min(lowest, ct_index(inner, start));
        highest = ct_max(highest, ct_index(inner, start + length - 1));
    }
    slice.steps = (uint8_t)steps;
    bool may_be_diagonal = slice.height == 1 && !ct_is_ragged(&slice);
    slice.kind = may_be_diagonal && is_diagonal(inner, lanes) ? CT_COLUMNS_DIAGONAL
                 : highest - lowest <= UINT16_MAX             ? CT_COLUMNS_NARROW
                                                              : CT_COLUMNS_WIDE;
    if (steps && slice.kind != CT_COLUMNS_DIAGONAL) slice.base = (uint32_t)lowest;
    return slice;
}

/* Room for `count` more pieces, padded to whole slices with pieces that add nothing. */
static ct_status add_lanes(ct_piece **lanes, ct_cut_band *cut, int64_t count, ct_error *error) {
    int64_t padded = ct_round_up(count, LANES);
    cut->pieces.dtype = CT_U64;
    CT_TRY(ct_array_reserve(&cut->pieces, cut->lanes + padded + 1, error));
    *lanes = (ct_piece *)cut->pieces.data + cut->lanes;
    for (int64_t lane = count; lane < padded; lane++)
        (*lanes)[lane] = (ct_piece){.adding = true};
    cut->lanes += padded;
    return CT_OK;
}

/* ---- Twins ---- */

/* How many rows from `row` on have its columns, up to `most`. */
static int64_t count_twins(const ct_band_view *view, int64_t row, int64_t most) {
    int64_t start = ct_row_start(view, row), length = ct_row_start(view, row + 1) - start, n = 1;
    size_t bytes = (size_t)(length * ct_item_size(view->inner.dtype));
    for (; length >= SHORTEST_TWIN && n < ct_min(most, view->rows - row); n++)
        if (ct_row_start(view, row + n + 1) != start + (n + 1) * length ||
            memcmp(ct_array_item(&view->inner, start),
                   ct_array_item(&view->inner, start + n * length), bytes) != 0)
            break;
    return n;
}

/* The height of the lane that `row` leads. Four twins make two pairs, to leave no row by itself. */
static int64_t lane_height(const ct_band_view *view, int64_t row) {
    int64_t n = count_twins(view, row, CT_MOST_TWINS + 2);
    return n == CT_MOST_TWINS + 1 ? 2 : ct_min(n, CT_MOST_TWINS);
}

/* The share of the loads of x that twins would save. */
static double share_saved_by_twins(const ct_band_view *view) {
    int64_t saved = 0;
    for (int64_t row = 0, n; row < view->rows; row += n) {
        n = lane_height(view, row);
        saved += ct_row_start(view, row + n) - ct_row_start(view, row + 1);
    }
    return (double)saved / (double)ct_max(view->inner.length, 1);
}

/* ---- Whole rows, in order ---- */

/* Sorting saves padding, but each lane must then be stored on its own. */
bool ct_rows_are_alike(const ct_band_view *view) {
    int64_t padded = 0;
    for (int64_t top = 0; top < view->rows; top += LANES) {
        int64_t longest = 0, end = ct_min(top + LANES, view->rows);
        for (int64_t row = top; row < end; row++)
            longest = ct_max(longest, ct_row_start(view, row + 1) - ct_row_start(view, row));
        if (longest > CT_PIECE_LIMIT) return false;
        padded += longest * (end - top);
    }
    return padded <= view->values.length * 21 / 20 + view->rows;
}

static ct_status list_rows(ct_cut_band *cut, ct_error *error) {
    ct_piece *lanes;
    CT_TRY(add_lanes(&lanes, cut, cut->view->rows, error));
    for (int64_t row = 0; row < cut->view->rows; row++) {
        int64_t start = ct_row_start(cut->view, row), end = ct_row_start(cut->view, row + 1);
        lanes[row] =
            (ct_piece){(uint32_t)start, (uint16_t)row, (uint8_t)(end - start), .height = 1};
    }
    return CT_OK;
}

static bool is_mostly_diagonals(const ct_band_view *view) {
    int64_t sampled = 0, diagonal = 0, stride = (view->rows / LANES / SAMPLED_ROWS | 1) * LANES;
    for (int64_t top = 0; top + LANES <= view->rows; top += stride, sampled++) {
        int64_t start = ct_row_start(view, top), length = ct_row_start(view, top + 1) - start;
        ct_piece lanes[LANES];
        bool even = length <= CT_PIECE_LIMIT;
        for (int lane = 0; lane < LANES; lane++, start += length) {
            lanes[lane] = (ct_piece){(uint32_t)start, .length = (uint8_t)length};
            even &= ct_row_start(view, top + lane + 1) == start + length;
        }
        diagonal += even && is_diagonal(view->inner, lanes);
    }
    return 3 * diagonal > 2 * sampled;
}

bool ct_suits_slices(const ct_band_view *view) {
    return is_mostly_diagonals(view) || share_saved_by_twins(view) >= SHARE_BEATING_WINDOWS;
}

/* ---- Pieces, sorted ---- */

/* The entries from starts[row] to ends[row], for each row that is sorted with the others. */
typedef struct {
    int64_t *starts, *ends;
    uint8_t *heights; /* of the lane that each row leads, or 0 */
    int tallest;
    int64_t first_row, end_row;
} spans;

/* Lists the spans of one height as pieces, longest first. The sort is stable and only a span's last
 * piece is short, so a row's pieces stay in order. `last` gives each empty row a piece too. */
static ct_status list_height(ct_cut_band *cut, spans of, int height, bool last, ct_error *error) {
    const ct_band_view view = *cut->view;
    const uint32_t limit = CT_PIECE_LIMIT / height;
    int64_t next[CT_PIECE_LIMIT + 1] = {0}, count = 0;
    for (int64_t row = of.first_row; row < of.end_row; row++) {
        if (of.heights[row] != height) continue;
        uint32_t rest = (uint32_t)(of.ends[row] - of.starts[row]);
        for (; rest >= limit; rest -= limit)
            next[limit]++;
        next[rest] += rest || (last && of.ends[row] == ct_row_start(&view, row));
    }
    for (int length = CT_PIECE_LIMIT; length >= 0; length--) {
        count += next[length];
        next[length] = count - next[length];
    }
    ct_piece *lanes;
    CT_TRY(add_lanes(&lanes, cut, count, error));
    for (int64_t row = of.first_row; row < of.end_row; row++) {
        if (of.heights[row] != height) continue;
        int64_t first = ct_row_start(&view, row), end = of.ends[row];
        for (int64_t p = of.starts[row]; p < end || (last && p == first); p += limit) {
            uint8_t length = (uint8_t)ct_min(end - p, limit);
            lanes[next[length]++] = (ct_piece){(uint32_t)p, (uint16_t)row, length,
                                               p > first || cut->follows_windows, height};
        }
    }
    return CT_OK;
}

static ct_status list_spans(ct_cut_band *cut, spans of, bool last, ct_error *error) {
    for (int height = of.tallest; height; height--)
        CT_TRY(list_height(cut, of, height, last, error));
    return CT_OK;
}

/* Lists what is left of each row after `of`. */
static ct_status list_rest(ct_cut_band *cut, spans of, ct_error *error) {
    for (int64_t row = of.first_row; row < of.end_row; row++) {
        of.starts[row] = of.ends[row];
        of.ends[row] = ct_row_start(cut->view, row + 1);
    }
    return list_spans(cut, of, !cut->follows_windows, error);
}

/* Lists every panel but the last. */
static ct_status list_panels(ct_cut_band *cut, spans of, int64_t width, ct_error *error) {
    const ct_band_view view = *cut->view;
    for (int64_t edge = width; edge < view.columns; edge += width) {
        for (int64_t row = of.first_row; row < of.end_row; row++) {
            int64_t p = of.starts[row] = of.ends[row], last = ct_row_start(&view, row + 1);
            while (p < last && ct_index(view.inner, p) < edge)
                p++;
            of.ends[row] = p;
        }
        CT_TRY(list_spans(cut, of, false, error));
    }
    return CT_OK;
}

ct_status ct_cut_into_pieces(ct_cut_band *cut, int64_t panel_width, ct_error *error) {
    const int64_t rows = cut->view->rows;
    const bool has_twins = share_saved_by_twins(cut->view) >= SHARE_WORTH_TWINS;
    if (!has_twins && !panel_width && !cut->follows_windows && ct_rows_are_alike(cut->view))
        return list_rows(cut, error);
    cut->sorted = true;
    CT_SCOPED(ct_array) heights = {0};
    CT_SCOPED(ct_array) cursors = {0};
    CT_TRY(ct_array_zeros(&heights, CT_U8, rows, error));
    CT_TRY(ct_array_new(&cursors, CT_I64, 2 * rows, error));
    spans listed = {cursors.data, (int64_t *)cursors.data + rows, heights.data,
                    .tallest = has_twins ? CT_MOST_TWINS : 1};
    for (int64_t row = 0; row < rows; row++)
        listed.ends[row] = ct_row_start(cut->view, row);
    for (int64_t row = 0; row < rows; row += listed.heights[row])
        listed.heights[row] = has_twins ? (uint8_t)lane_height(cut->view, row) : 1;
    int64_t together = panel_width ? rows : SORTED_ROWS;
    for (; listed.end_row < rows; listed.first_row = listed.end_row) {
        listed.end_row = ct_min(listed.first_row + together, rows);
        if (panel_width) CT_TRY(list_panels(cut, listed, panel_width, error));
        CT_TRY(list_rest(cut, listed, error));
    }
    return CT_OK;
}
