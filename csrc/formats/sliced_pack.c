/* Packing takes two parallel passes over the bands: one lays out the slices and so learns their
 * sizes, and one fills a single allocation. */
#include "formats/sliced.h"

#include "base/pool.h"
#include "formats/sliced_survey.h"

enum { LANES = CT_SLICE_LANES, PACK_WORK_PER_ENTRY = 6 };

typedef struct {
    uint32_t start; /* counted from the band's first entry */
    uint16_t row;
    uint16_t length;
} piece;

typedef struct {
    ct_array pieces; /* one for each lane of each slice */
    ct_array slices;
    int64_t lanes, column_bytes, steps;
    bool sorted;
} band_draft;

typedef struct {
    ct_sliced *out;
    const ct_sparse *a;
    ct_array drafts; /* of band_draft */
} packer;

static ct_band *band_at(const packer *job, int64_t i) {
    return (ct_band *)job->out->bands.data + i;
}
static band_draft *draft_at(const packer *job, int64_t i) {
    return (band_draft *)job->drafts.data + i;
}

static void packer_release(packer *job) {
    for (int64_t i = 0; i < job->drafts.length / (int64_t)sizeof(band_draft); i++) {
        ct_array_release(&draft_at(job, i)->pieces);
        ct_array_release(&draft_at(job, i)->slices);
    }
    ct_array_release(&job->drafts);
}

/* A band's own view of the matrix: rows and entries count from its first. */
typedef struct {
    ct_array outer, inner, values;
    int64_t first_entry, rows;
} band_view;

static band_view view_of(const ct_sparse *a, const ct_band *band) {
    int64_t first = ct_index(a->outer, band->first_row);
    band_view view = {a->outer, a->inner, a->values, first, band->rows};
    view.outer.data = ct_array_item(&a->outer, band->first_row);
    view.inner.data = ct_array_item(&a->inner, first);
    view.values.data = ct_array_item(&a->values, first);
    view.values.length = ct_index(view.outer, band->rows) - first;
    return view;
}

static int64_t row_start(const band_view *view, int64_t row) {
    return ct_index(view->outer, row) - view->first_entry;
}

/* ---- Pieces ---- */

/* Room for `count` more pieces, padded with empty ones to whole slices. */
static ct_status add_lanes(piece **lanes, band_draft *draft, int64_t count, ct_error *error) {
    int64_t padded = ct_round_up(count, LANES);
    draft->pieces.dtype = CT_U64;
    CT_TRY(ct_array_reserve(&draft->pieces, draft->lanes + padded + 1, error));
    *lanes = (piece *)draft->pieces.data + draft->lanes;
    memset(*lanes + count, 0, (size_t)(padded - count) * sizeof(piece));
    draft->lanes += padded;
    return CT_OK;
}

/* Sorting saves padding, but each lane must then be stored on its own. */
static bool stays_in_order(const band_view *view) {
    int64_t padded = 0;
    for (int64_t top = 0; top < view->rows; top += LANES) {
        int64_t longest = 0, end = ct_min(top + LANES, view->rows);
        for (int64_t row = top; row < end; row++)
            longest = ct_max(longest, row_start(view, row + 1) - row_start(view, row));
        if (longest > CT_PIECE_LIMIT) return false;
        padded += longest * (end - top);
    }
    return padded <= view->values.length * 21 / 20 + view->rows * ct_tune[5] / 100;
}

static ct_status list_rows(band_draft *draft, const band_view *view, ct_error *error) {
    piece *lanes;
    CT_TRY(add_lanes(&lanes, draft, view->rows, error));
    for (int64_t row = 0; row < view->rows; row++) {
        int64_t start = row_start(view, row), length = row_start(view, row + 1) - start;
        lanes[row] = (piece){(uint32_t)start, (uint16_t)row, (uint16_t)length};
    }
    return CT_OK;
}

/* Lists each row's entries from starts[row] to ends[row] as pieces, longest first. The sort is
 * stable and only a row's last piece is short, so a row's pieces stay in order. */
static ct_status list_pieces(band_draft *draft, int64_t rows, const int64_t *starts,
                             const int64_t *ends, ct_error *error) {
    int64_t next[CT_PIECE_LIMIT + 1] = {0}, count = 0;
    for (int64_t row = 0; row < rows; row++) {
        next[CT_PIECE_LIMIT] += (ends[row] - starts[row]) / CT_PIECE_LIMIT;
        next[(ends[row] - starts[row]) % CT_PIECE_LIMIT]++;
    }
    for (int length = CT_PIECE_LIMIT; length > 0; length--) {
        count += next[length];
        next[length] = count - next[length];
    }
    piece *lanes;
    CT_TRY(add_lanes(&lanes, draft, count, error));
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t p = starts[row]; p < ends[row]; p += CT_PIECE_LIMIT) {
            int64_t length = ct_min(ends[row] - p, CT_PIECE_LIMIT);
            lanes[next[length]++] = (piece){(uint32_t)p, (uint16_t)row, (uint16_t)length};
        }
    }
    return CT_OK;
}

static ct_status list_panels(band_draft *draft, const band_view *view, const ct_sliced *layout,
                             ct_error *error) {
    CT_SCOPED(ct_array) cursors = {0};
    CT_TRY(ct_array_new(&cursors, CT_I64, 2 * view->rows, error));
    int64_t *starts = cursors.data, *ends = starts + view->rows;
    int64_t columns = layout->shape[1], width = layout->panel_width ? layout->panel_width : columns;
    for (int64_t row = 0; row < view->rows; row++)
        ends[row] = row_start(view, row);
    for (int64_t edge = width; edge - width < columns; edge += width) {
        for (int64_t row = 0; row < view->rows; row++) {
            int64_t last = row_start(view, row + 1), p = edge < columns ? ends[row] : last;
            while (p < last && ct_index(view->inner, p) < edge)
                p++;
            starts[row] = ends[row];
            ends[row] = p;
        }
        CT_TRY(list_pieces(draft, view->rows, starts, ends, error));
    }
    return CT_OK;
}

/* ---- Slices ---- */

static bool is_run(ct_array inner, const piece *lanes) {
    for (int64_t step = 0; step < lanes[0].length; step++) {
        int64_t first = ct_index(inner, lanes[0].start + step);
        bool consecutive = true;
        for (int lane = 1; lane < LANES; lane++)
            consecutive &= ct_index(inner, lanes[lane].start + step) == first + lane;
        if (!consecutive) return false;
    }
    return true;
}

static ct_slice describe_slice(ct_array inner, const piece *lanes) {
    ct_slice slice = {0};
    int64_t lowest = UINT32_MAX, highest = 0, steps = 0;
    for (int lane = 0; lane < LANES; lane++) {
        int64_t start = lanes[lane].start, length = lanes[lane].length;
        slice.lengths[lane] = (uint8_t)length;
        slice.ragged |= length != lanes[0].length;
        steps = ct_max(steps, length);
        if (!length) continue;
        lowest = ct_min(lowest, ct_index(inner, start));
        highest = ct_max(highest, ct_index(inner, start + length - 1));
    }
    slice.steps = (uint8_t)steps;
    slice.base = steps ? (uint32_t)lowest : 0;
    slice.kind = !slice.ragged && is_run(inner, lanes) ? CT_COLUMNS_RUN
                 : highest - lowest <= UINT16_MAX      ? CT_COLUMNS_NARROW
                                                       : CT_COLUMNS_WIDE;
    return slice;
}

static ct_status draft_band(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const packer *job = context;
    ct_band *band = band_at(job, task);
    band_draft *draft = draft_at(job, task);
    band_view view = view_of(job->a, band);
    draft->sorted = job->out->panel_width || !stays_in_order(&view);
    CT_TRY(draft->sorted ? list_panels(draft, &view, job->out, error)
                         : list_rows(draft, &view, error));
    band->slice_count = draft->lanes / LANES;
    CT_TRY(
        ct_array_new(&draft->slices, CT_U8, band->slice_count * (int64_t)sizeof(ct_slice), error));
    ct_slice *slices = draft->slices.data;
    for (int64_t s = 0; s < band->slice_count; s++) {
        slices[s] = describe_slice(view.inner, (const piece *)draft->pieces.data + s * LANES);
        draft->steps += slices[s].steps;
        draft->column_bytes += slices[s].steps * ct_step_bytes(slices[s].kind);
    }
    return CT_OK;
}

/* ---- Filling ---- */

/* Padding repeats the slice's lowest column, which is about to be read anyway. */
static void fill_columns(const ct_slice_cursor *at, ct_array inner, const piece *lanes) {
    uint16_t *narrow = (uint16_t *)at->columns;
    uint32_t *wide = (uint32_t *)at->columns, base = at->slice->base;
    int64_t steps = at->slice->steps, kind = at->slice->kind;
    for (int64_t step = 0; kind == CT_COLUMNS_RUN && step < steps; step++)
        wide[step] = (uint32_t)ct_index(inner, lanes[0].start + step);
    for (int lane = 0; kind != CT_COLUMNS_RUN && lane < LANES; lane++) {
        int64_t start = lanes[lane].start, length = lanes[lane].length;
        for (int64_t step = 0; step < steps; step++) {
            uint32_t column = step < length ? (uint32_t)ct_index(inner, start + step) : base;
            if (kind == CT_COLUMNS_NARROW)
                narrow[step * LANES + lane] = (uint16_t)(column - base);
            else
                wide[step * LANES + lane] = column;
        }
    }
}

CT_INLINE void fill_values_as(const ct_slice_cursor *at, const void *values, const piece *lanes,
                              int64_t size) {
    char *to = (char *)at->values;
    if (at->slice->ragged) memset(to, 0, (size_t)((int64_t)at->slice->steps * LANES * size));
    for (int lane = 0; lane < LANES; lane++)
        for (int64_t step = 0, start = lanes[lane].start, n = lanes[lane].length; step < n; step++)
            ct_move_item(to, step * LANES + lane, values, start + step, size);
}

static void fill_values(const ct_slice_cursor *at, const void *values, const piece *lanes,
                        int size) {
    switch (size) {
    case 1: fill_values_as(at, values, lanes, 1); break;
    case 2: fill_values_as(at, values, lanes, 2); break;
    case 4: fill_values_as(at, values, lanes, 4); break;
    case 8: fill_values_as(at, values, lanes, 8); break;
    default: break;
    }
}

static ct_status fill_band(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const packer *job = context;
    const ct_sliced *out = job->out;
    const ct_band *band = band_at(job, task);
    const band_draft *draft = draft_at(job, task);
    const piece *pieces = draft->pieces.data;
    band_view view = view_of(job->a, band);
    CT_SCOPED(ct_array) narrowed = {0};
    if (out->value_size && out->stored != out->dtype) {
        CT_TRY(ct_array_copy(&narrowed, &view.values, out->stored, error));
        view.values = narrowed;
    }
    memcpy((ct_slice *)band->slices, draft->slices.data, (size_t)draft->slices.length);
    for (int64_t lane = 0; draft->sorted && lane < draft->lanes; lane++)
        ((uint16_t *)band->lane_rows)[lane] = pieces[lane].row;
    for (ct_slice_cursor at = ct_first_slice(band); at.slice < at.end; ct_next_slice(out, &at)) {
        fill_columns(&at, view.inner, pieces + at.row);
        fill_values(&at, view.values.data, pieces + at.row, out->value_size);
    }
    return CT_OK;
}

/* Gives every band its place in `storage`, and returns the bytes in all. Each of the four arrays
 * runs on from band to band, which suits the hardware's prefetchers. */
static int64_t place_bands(const packer *job, uintptr_t storage) {
    uintptr_t next = storage;
    for (int array = 0; array < 4; array++) {
        for (int64_t i = 0; i < job->out->band_count; i++) {
            ct_band *band = band_at(job, i);
            const band_draft *draft = draft_at(job, i);
            const int64_t bytes[] = {draft->steps * LANES * job->out->value_size,
                                     draft->column_bytes, draft->slices.length,
                                     draft->sorted ? draft->lanes * 2 : 0};
            if (array == 0) band->values = (const char *)next;
            if (array == 1) band->columns = (const char *)next;
            if (array == 2) band->slices = (const ct_slice *)next;
            if (array == 3 && draft->sorted) band->lane_rows = (const uint16_t *)next;
            next += (uintptr_t)bytes[array];
        }
    }
    return (int64_t)(next - storage);
}

static ct_status cut_bands(ct_sliced *out, const ct_sparse *a, ct_error *error) {
    out->bands.dtype = CT_U8;
    for (int64_t row = 0, end; row < a->shape[0]; row = end) {
        end = ct_band_end(out, a, row);
        CT_TRY(
            ct_array_reserve(&out->bands, (out->band_count + 1) * (int64_t)sizeof(ct_band), error));
        ((ct_band *)out->bands.data)[out->band_count++] =
            (ct_band){.first_row = row, .rows = end - row};
    }
    return ct_array_resize(&out->bands, out->band_count * (int64_t)sizeof(ct_band), error);
}

ct_status ct_sliced_pack(ct_sliced *out, const ct_sparse *a, ct_error *error) {
    if (!ct_sliced_survey(out, a)) return CT_OK;
    CT_TRY(cut_bands(out, a, error));
    CT_SCOPED(packer) job = {.out = out, .a = a};
    CT_TRY(
        ct_array_zeros(&job.drafts, CT_U8, out->band_count * (int64_t)sizeof(band_draft), error));
    int threads = ct_threads_for(PACK_WORK_PER_ENTRY * out->nnz);
    CT_TRY(ct_parallel_for(threads, out->band_count, draft_band, &job, error));
    CT_TRY(ct_array_new(&out->storage, CT_U8, place_bands(&job, 0), error));
    place_bands(&job, (uintptr_t)out->storage.data);
    return ct_parallel_for(threads, out->band_count, fill_band, &job, error);
}
