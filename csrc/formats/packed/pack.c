/* Packing takes two parallel passes over the bands: one lays out the slices and so learns their
 * sizes, and one fills a single allocation. */
#include "formats/packed/packed.h"

#include "base/pool.h"
#include "formats/packed/pieces.h"
#include "formats/packed/survey.h"

enum { LANES = CT_SLICE_LANES, PACK_WORK_PER_ENTRY = 6 };

typedef struct {
    ct_cut_band cut;
    ct_array slices;
    int64_t column_bytes, steps;
} band_draft;

typedef struct {
    ct_packed *out;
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
        ct_cut_band_release(&draft_at(job, i)->cut);
        ct_array_release(&draft_at(job, i)->slices);
    }
    ct_array_release(&job->drafts);
}

static ct_status draft_band(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const packer *job = context;
    ct_band *band = band_at(job, task);
    band_draft *draft = draft_at(job, task);
    CT_TRY(ct_cut_into_pieces(&draft->cut, job->a, band, job->out->panel_width, error));
    band->slice_count = draft->cut.lanes / LANES;
    CT_TRY(
        ct_array_new(&draft->slices, CT_U8, band->slice_count * (int64_t)sizeof(ct_slice), error));
    ct_slice *slices = draft->slices.data;
    for (int64_t s = 0; s < band->slice_count; s++) {
        slices[s] = ct_describe_slice(draft->cut.view.inner,
                                      (const ct_piece *)draft->cut.pieces.data + s * LANES);
        draft->steps += slices[s].steps;
        draft->column_bytes += slices[s].steps * ct_step_bytes(slices[s].kind);
    }
    return CT_OK;
}

/* ---- Filling ---- */

/* Padding repeats the slice's lowest column, which is about to be read anyway. */
static void fill_columns(const ct_slice_cursor *at, ct_array inner, const ct_piece *lanes) {
    uint16_t *narrow = (uint16_t *)at->columns;
    uint32_t *wide = (uint32_t *)at->columns, base = at->slice->base;
    int64_t steps = at->slice->steps, kind = at->slice->kind;
    int64_t stride = kind == CT_COLUMNS_QUADS ? CT_QUAD : 1;
    for (int64_t step = 0; kind == CT_COLUMNS_DIAGONAL && step < steps; step++)
        wide[step] = (uint32_t)ct_index(inner, lanes[0].start + step);
    for (int lane = 0; kind != CT_COLUMNS_DIAGONAL && lane < LANES; lane++) {
        int64_t start = lanes[lane].start, length = lanes[lane].length;
        for (int64_t step = 0, i = lane; step < steps; step += stride, i += LANES) {
            uint32_t column = step < length ? (uint32_t)ct_index(inner, start + step) : base;
            if (kind == CT_COLUMNS_NARROW)
                narrow[i] = (uint16_t)(column - base);
            else
                wide[i] = column;
        }
    }
}

CT_INLINE void fill_values_as(const ct_slice_cursor *at, const void *values, const ct_piece *lanes,
                              int64_t size) {
    char *to = (char *)at->values;
    if (at->slice->ragged) memset(to, 0, (size_t)((int64_t)at->slice->steps * LANES * size));
    for (int lane = 0; lane < LANES; lane++)
        for (int64_t step = 0, start = lanes[lane].start, n = lanes[lane].length; step < n; step++)
            ct_move_item(to, step * LANES + lane, values, start + step, size);
}

static void fill_values(const ct_slice_cursor *at, const void *values, const ct_piece *lanes,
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
    const ct_packed *out = job->out;
    const ct_band *band = band_at(job, task);
    const band_draft *draft = draft_at(job, task);
    const ct_piece *pieces = draft->cut.pieces.data;
    ct_band_view view = draft->cut.view;
    CT_SCOPED(ct_array) narrowed = {0};
    if (out->value_size && out->stored != out->dtype) {
        CT_TRY(ct_array_copy(&narrowed, &view.values, out->stored, error));
        view.values = narrowed;
    }
    memcpy((ct_slice *)band->slices, draft->slices.data, (size_t)draft->slices.length);
    for (int64_t lane = 0; draft->cut.sorted && lane < draft->cut.lanes; lane++)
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
                                     draft->cut.sorted ? draft->cut.lanes * 2 : 0};
            if (array == 0) band->values = (const char *)next;
            if (array == 1) band->columns = (const char *)next;
            if (array == 2) band->slices = (const ct_slice *)next;
            if (array == 3 && draft->cut.sorted) band->lane_rows = (const uint16_t *)next;
            next += (uintptr_t)bytes[array];
        }
    }
    return (int64_t)(next - storage);
}

static ct_status cut_bands(ct_packed *out, const ct_sparse *a, ct_error *error) {
    out->bands.dtype = CT_U8;
    for (int64_t row = 0, end; row < a->shape[0]; row = end) {
        end = ct_band_end(out, a, row);
        CT_TRY(
            ct_array_reserve(&out->bands, (out->band_count + 1) * (int64_t)sizeof(ct_band), error));
        ((ct_band *)out->bands.data)[out->band_count++] =
            (ct_band){.first_row = row,
                      .rows = end - row,
                      .entries = ct_index(a->outer, end) - ct_index(a->outer, row)};
    }
    return ct_array_resize(&out->bands, out->band_count * (int64_t)sizeof(ct_band), error);
}

ct_status ct_packed_pack(ct_packed *out, const ct_sparse *a, ct_error *error) {
    if (!ct_packed_survey(out, a)) return CT_OK;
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
