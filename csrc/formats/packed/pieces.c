#include "formats/packed/pieces.h"

/* Sorting more rows than SORTED_ROWS together saves no padding, and scatters reads and writes. */
enum { LANES = CT_SLICE_LANES, SAMPLED_ROWS = 32, SORTED_ROWS = 1024 };

static int64_t row_start(const ct_band_view *view, int64_t row) {
    return ct_index(view->outer, row) - view->first_entry;
}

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

/* Columns rise, so the two ends of a run tell. */
CT_INLINE bool starts_quad(ct_array inner, int64_t p, int64_t end) {
    return p + CT_QUAD <= end && ct_index(inner, p + CT_QUAD - 1) - ct_index(inner, p) < CT_QUAD;
}

static bool is_all_quads(ct_array inner, const ct_piece *lanes) {
    for (int lane = 0; lane < LANES; lane++)
        for (int64_t p = lanes[lane].start, end = p + lanes[lane].length; p < end; p += CT_QUAD)
            if (!starts_quad(inner, p, end)) return false;
    return true;
}

ct_slice ct_describe_slice(ct_array inner, const ct_piece *lanes) {
    ct_slice slice = {0};
    int64_t lowest = UINT32_MAX, highest = 0, steps = 0;
    for (int lane = 0; lane < LANES; lane++) {
        int64_t start = lanes[lane].start, length = lanes[lane].length;
        slice.lengths[lane] = (uint8_t)length;
        slice.ragged |= length != lanes[0].length;
        slice.adding |= (uint8_t)(lanes[lane].adding << lane);
        steps = ct_max(steps, length);
        if (!length) continue;
        lowest = ct_min(lowest, ct_index(inner, start));
        highest = ct_max(highest, ct_index(inner, start + length - 1));
    }
    slice.steps = (uint8_t)steps;
    slice.base = steps ? (uint32_t)lowest : 0;
    slice.kind = !slice.ragged && is_diagonal(inner, lanes) ? CT_COLUMNS_DIAGONAL
                 : is_all_quads(inner, lanes)               ? CT_COLUMNS_QUADS
                 : highest - lowest <= UINT16_MAX           ? CT_COLUMNS_NARROW
                                                            : CT_COLUMNS_WIDE;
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

/* ---- Whole rows, in order ---- */

/* Sorting saves padding, but each lane must then be stored on its own. */
static bool rows_are_alike(const ct_band_view *view) {
    int64_t padded = 0;
    for (int64_t top = 0; top < view->rows; top += LANES) {
        int64_t longest = 0, end = ct_min(top + LANES, view->rows);
        for (int64_t row = top; row < end; row++)
            longest = ct_max(longest, row_start(view, row + 1) - row_start(view, row));
        if (longest > CT_PIECE_LIMIT) return false;
        padded += longest * (end - top);
    }
    return padded <= view->values.length * 21 / 20 + view->rows;
}

static ct_status list_rows(ct_cut_band *cut, ct_error *error) {
    ct_piece *lanes;
    CT_TRY(add_lanes(&lanes, cut, cut->view.rows, error));
    for (int64_t row = 0; row < cut->view.rows; row++) {
        int64_t start = row_start(&cut->view, row), end = row_start(&cut->view, row + 1);
        lanes[row] = (ct_piece){(uint32_t)start, (uint16_t)row, (uint8_t)(end - start), false};
    }
    return CT_OK;
}

static bool is_mostly_loaded_whole(const ct_cut_band *cut) {
    int64_t lead = 0;
    for (int64_t lane = 0; lane < cut->lanes; lane += LANES) {
        int kind = ct_describe_slice(cut->view.inner, (ct_piece *)cut->pieces.data + lane).kind;
        lead += kind == CT_COLUMNS_DIAGONAL || kind == CT_COLUMNS_QUADS ? 1 : -1;
    }
    return lead > 0;
}

/* ---- Pieces, sorted ---- */

/* The entries from starts[row] to ends[row], for each row of a window. */
typedef struct {
    int64_t *starts, *ends;
    int64_t first_row, end_row;
} spans;

/* Lists spans as pieces, longest first. The sort is stable and only a span's last piece is short,
 * so a row's pieces stay in order. The last spans to be listed give each empty row a piece. */
static ct_status list_spans(ct_cut_band *cut, spans of, bool last, ct_error *error) {
    const ct_band_view view = cut->view;
    int64_t next[CT_PIECE_LIMIT + 1] = {0}, count = 0;
    for (int64_t row = of.first_row; row < of.end_row; row++) {
        uint32_t length = (uint32_t)(of.ends[row] - of.starts[row]), rest = length % CT_PIECE_LIMIT;
        next[CT_PIECE_LIMIT] += length / CT_PIECE_LIMIT;
        next[rest] += rest || (last && of.ends[row] == row_start(&view, row));
    }
    for (int length = CT_PIECE_LIMIT; length >= 0; length--) {
        count += next[length];
        next[length] = count - next[length];
    }
    ct_piece *lanes;
    CT_TRY(add_lanes(&lanes, cut, count, error));
    for (int64_t row = of.first_row; row < of.end_row; row++) {
        int64_t first = row_start(&view, row), end = of.ends[row];
        for (int64_t p = of.starts[row]; p < end || (last && p == first); p += CT_PIECE_LIMIT) {
            uint8_t length = (uint8_t)ct_min(end - p, CT_PIECE_LIMIT);
            lanes[next[length]++] = (ct_piece){(uint32_t)p, (uint16_t)row, length, p > first};
        }
    }
    return CT_OK;
}

/* Lists what is left of each row after `of`. */
static ct_status list_rest(ct_cut_band *cut, spans of, ct_error *error) {
    for (int64_t row = of.first_row; row < of.end_row; row++) {
        of.starts[row] = of.ends[row];
        of.ends[row] = row_start(&cut->view, row + 1);
    }
    return list_spans(cut, of, true, error);
}

/* Lists every panel but the last. */
static ct_status list_panels(ct_cut_band *cut, spans of, int64_t columns, int64_t width,
                             ct_error *error) {
    const ct_band_view view = cut->view;
    for (int64_t edge = width; edge < columns; edge += width) {
        for (int64_t row = of.first_row; row < of.end_row; row++) {
            int64_t p = of.starts[row] = of.ends[row], last = row_start(&view, row + 1);
            while (p < last && ct_index(view.inner, p) < edge)
                p++;
            of.ends[row] = p;
        }
        CT_TRY(list_spans(cut, of, false, error));
    }
    return CT_OK;
}

/* Whether a sample of rows has enough entries in quads to repay a second piece for each row. */
static bool is_rich_in_quads(const ct_band_view *view) {
    int64_t in_quads = 0, entries = 0, rows = 0, stride = view->rows / SAMPLED_ROWS | 1;
    for (int64_t row = 0; row < view->rows; row += stride, rows++) {
        int64_t p = row_start(view, row), end = row_start(view, row + 1);
        for (entries += end - p; p < end;) {
            bool quad = starts_quad(view->inner, p, end);
            in_quads += quad ? CT_QUAD : 0;
            p += quad ? CT_QUAD : 1;
        }
    }
    return 3 * in_quads >= entries && in_quads >= 12 * rows;
}

/* Copies the band with each row's quads first, and makes those the spans. */
static ct_status lead_with_quads(ct_cut_band *cut, spans of, ct_error *error) {
    ct_band_view *view = &cut->view;
    CT_SCOPED(ct_array) inner = ct_array_move(&view->inner);
    CT_SCOPED(ct_array) values = ct_array_move(&view->values);
    CT_TRY(ct_array_new(&view->inner, inner.dtype, inner.length, error));
    CT_TRY(ct_array_new(&view->values, values.dtype, values.length, error));
    const ct_band_view to = *view;
    int64_t size = ct_item_size(values.dtype);
    for (int64_t row = 0, next = 0; row < to.rows; row++) {
        int64_t start = of.starts[row] = next, end = row_start(&to, row + 1);
        for (int wanted = CT_QUAD; wanted; wanted = wanted == CT_QUAD) {
            of.ends[row] = next;
            for (int64_t p = start, n; p < end; p += n) {
                n = starts_quad(inner, p, end) ? CT_QUAD : 1;
                for (int64_t i = p; n == wanted && i < p + n; i++, next++) {
                    ct_set_index(to.inner, next, ct_index(inner, i));
                    ct_move_item(to.values.data, next, values.data, i, size);
                }
            }
        }
    }
    return CT_OK;
}

static ct_band_view view_of(const ct_sparse *a, const ct_band *band) {
    int64_t first = ct_index(a->outer, band->first_row);
    int64_t end = ct_index(a->outer, band->first_row + band->rows);
    ct_band_view view = {a->outer, ct_array_slice(&a->inner, first, end),
                         ct_array_slice(&a->values, first, end), first, band->rows};
    view.outer.data = ct_array_item(&a->outer, band->first_row);
    return view;
}

ct_status ct_cut_into_pieces(ct_cut_band *out, const ct_sparse *a, const ct_band *band,
                             int64_t panel_width, ct_error *error) {
    out->view = view_of(a, band);
    bool has_quads = is_rich_in_quads(&out->view);
    if (!panel_width && rows_are_alike(&out->view)) {
        CT_TRY(list_rows(out, error));
        if (!has_quads || is_mostly_loaded_whole(out)) return CT_OK;
        out->lanes = 0;
    }
    out->sorted = true;
    CT_SCOPED(ct_array) cursors = {0};
    CT_TRY(ct_array_new(&cursors, CT_I64, 2 * band->rows, error));
    spans listed = {cursors.data, (int64_t *)cursors.data + band->rows, 0, 0};
    for (int64_t row = 0; row < band->rows; row++)
        listed.ends[row] = row_start(&out->view, row);
    if (has_quads) CT_TRY(lead_with_quads(out, listed, error));
    int64_t window = panel_width ? band->rows : SORTED_ROWS;
    for (; listed.end_row < band->rows; listed.first_row = listed.end_row) {
        listed.end_row = ct_min(listed.first_row + window, band->rows);
        if (has_quads) CT_TRY(list_spans(out, listed, false, error));
        if (panel_width) CT_TRY(list_panels(out, listed, a->shape[1], panel_width, error));
        CT_TRY(list_rest(out, listed, error));
    }
    return CT_OK;
}

void ct_cut_band_release(ct_cut_band *cut) {
    ct_array_release(&cut->view.inner);
    ct_array_release(&cut->view.values);
    ct_array_release(&cut->pieces);
}
