#include "formats/packed/pieces.h"

enum { LANES = CT_SLICE_LANES };

/* Padding repeats the slice's lowest column, which is about to be read anyway. */
static void fill_columns(const ct_slice_cursor *at, ct_array inner, const ct_piece *lanes) {
    uint16_t *narrow = (uint16_t *)at->columns;
    uint32_t *wide = (uint32_t *)at->columns, base = at->slice->base;
    int64_t steps = at->slice->steps, kind = at->slice->kind;
    for (int64_t step = 0; kind == CT_COLUMNS_DIAGONAL && step < steps; step++)
        wide[step] = (uint32_t)ct_index(inner, lanes[0].start + step);
    for (int lane = 0; kind != CT_COLUMNS_DIAGONAL && lane < LANES; lane++) {
        int64_t start = lanes[lane].start, length = lanes[lane].length;
        for (int64_t step = 0, i = lane; step < steps; step++, i += LANES) {
            uint32_t column = step < length ? (uint32_t)ct_index(inner, start + step) : base;
            if (kind == CT_COLUMNS_NARROW)
                narrow[i] = (uint16_t)(column - base);
            else
                wide[i] = column;
        }
    }
}

CT_INLINE void fill_values_as(const ct_slice_cursor *at, const ct_band_view *view,
                              const ct_piece *lanes, int64_t size) {
    char *to = (char *)at->values;
    const void *values = view->values.data;
    const int64_t height = at->slice->height;
    if (ct_is_ragged(at->slice)) memset(to, 0, (size_t)(ct_slice_values(at->slice) * size));
    for (int lane = 0; lane < LANES; lane++) {
        const ct_piece piece = lanes[lane];
        for (int64_t twin = 0, start = piece.start; twin < height; twin++) {
            if (twin) start += ct_row_start(view, piece.row + 1) - ct_row_start(view, piece.row);
            for (int64_t step = 0; step < piece.length; step++)
                ct_move_item(to, (step * height + twin) * LANES + lane, values, start + step, size);
        }
    }
}

static void fill_values(const ct_slice_cursor *at, const ct_band_view *view,
                        const ct_piece *lanes) {
    switch (view->value_size) {
    case 1: fill_values_as(at, view, lanes, 1); break;
    case 2: fill_values_as(at, view, lanes, 2); break;
    case 4: fill_values_as(at, view, lanes, 4); break;
    case 8: fill_values_as(at, view, lanes, 8); break;
    default: break;
    }
}

/* Whether a slice of diagonals goes on with those of the slice before it. */
static bool continues(const ct_slice_cursor *before, const ct_slice_cursor *at) {
    const ct_slice *a = before->slice, *b = at->slice;
    if (a->kind != CT_COLUMNS_DIAGONAL || b->kind != a->kind || b->steps != a->steps) return false;
    const uint32_t *old = (const uint32_t *)before->columns, *new = (const uint32_t *)at->columns;
    bool follows = true;
    for (int step = 0; step < a->steps; step++)
        follows &= new[step] == old[step] + (a->repeats + 1U) * LANES;
    return follows;
}

/* Makes the last slice of a draft a repeat of the one before it, if it can be. */
static bool fold_into(const ct_slice_cursor *before, const ct_slice_cursor *at, ct_draft *draft) {
    if (!continues(before, at)) return false;
    ct_slice *first = (ct_slice *)before->slice;
    int64_t bytes = (int64_t)first->steps * LANES * at->value_size;
    bool same = memcmp(at->values - bytes, at->values, (size_t)bytes) == 0;
    if (first->repeats && first->repeats_values != same) return false;
    first->repeats++;
    first->repeats_values = same;
    draft->bytes[CT_SLICE_HEADERS] -= sizeof(ct_slice);
    draft->bytes[CT_SLICE_COLUMNS] -= first->steps * ct_step_bytes(CT_COLUMNS_DIAGONAL);
    draft->bytes[CT_SLICE_VALUES] -= same ? bytes : 0;
    return true;
}

static ct_status reserve_slices(ct_draft *draft, const ct_cut_band *cut, ct_error *error) {
    const ct_piece *pieces = cut->pieces.data;
    int64_t steps = 0, values = 0;
    for (int64_t top = 0; top < cut->lanes; top += LANES) {
        int64_t longest = 0;
        for (int lane = 0; lane < LANES; lane++)
            longest = ct_max(longest, pieces[top + lane].length);
        steps += longest;
        values += longest * LANES * pieces[top].height;
    }
    int64_t header_bytes = cut->lanes / LANES * (int64_t)sizeof(ct_slice);
    CT_TRY(ct_draft_reserve(draft, CT_SLICE_HEADERS, header_bytes, error));
    CT_TRY(
        ct_draft_reserve(draft, CT_SLICE_COLUMNS, steps * ct_step_bytes(CT_COLUMNS_WIDE), error));
    CT_TRY(ct_draft_reserve(draft, CT_SLICE_VALUES, values * cut->view->value_size, error));
    return ct_draft_reserve(draft, CT_SLICE_ROWS, cut->sorted ? 2 * cut->lanes : 0, error);
}

static ct_slice_cursor add_slice(ct_draft *draft, const ct_band_view *view, const ct_piece *lanes) {
    ct_slice *slice = ct_draft_take(draft, CT_SLICE_HEADERS, sizeof *slice);
    *slice = ct_describe_slice(view->inner, lanes);
    int64_t steps = slice->steps;
    ct_slice_cursor at = {
        slice,
        .columns = ct_draft_take(draft, CT_SLICE_COLUMNS, steps * ct_step_bytes(slice->kind)),
        .values = ct_draft_take(draft, CT_SLICE_VALUES, ct_slice_values(slice) * view->value_size),
        .value_size = view->value_size};
    fill_columns(&at, view->inner, lanes);
    fill_values(&at, view, lanes);
    return at;
}

ct_status ct_pack_slices(ct_draft *draft, ct_band *band, ct_band_view *view, ct_error *error) {
    CT_SCOPED(ct_cut_band) cut = {view, .follows_windows = band->windows.lanes > 0};
    CT_TRY(ct_cut_into_pieces(&cut, band->panel_width, error));
    CT_TRY(reserve_slices(draft, &cut, error));
    const ct_piece *pieces = cut.pieces.data;
    ct_slice_cursor before = {0};
    for (int64_t top = 0; top < cut.lanes; top += LANES) {
        ct_slice_cursor at = add_slice(draft, view, pieces + top);
        band->slices.has_twins |= at.slice->height > 1;
        bool is_whole_rows = !cut.sorted && top + LANES <= view->rows;
        if (!top || !is_whole_rows || !fold_into(&before, &at, draft)) before = at;
    }
    for (int64_t lane = 0; cut.sorted && lane < cut.lanes; lane++)
        *(uint16_t *)ct_draft_take(draft, CT_SLICE_ROWS, 2) = pieces[lane].row;
    band->slices.count = draft->bytes[CT_SLICE_HEADERS] / (int64_t)sizeof(ct_slice);
    return CT_OK;
}
