/* Each band is packed by itself, on threads. Their arrays then move into one allocation. */
#include "base/interrupt.h"
#include "base/pool.h"
#include "formats/packed/pieces.h"
#include "formats/packed/survey.h"

enum { PACK_WORK_PER_ENTRY = 8, WIDEST_VECTOR = 64 };

typedef struct {
    ct_packed *out;
    const ct_sparse *a;
    ct_survey survey;
    ct_array drafts; /* of ct_draft */
    ct_array counts; /* for each thread, a uint16 for each column */
} packer;

static ct_band *band_at(const packer *job, int64_t i) {
    return (ct_band *)job->out->bands.data + i;
}

static ct_draft *draft_at(const packer *job, int64_t i) {
    return (ct_draft *)job->drafts.data + i;
}

static void packer_release(packer *job) {
    for (int64_t i = 0; i < job->drafts.length / (int64_t)sizeof(ct_draft); i++)
        for (int which = 0; which < CT_BAND_ARRAYS; which++)
            ct_array_release(&draft_at(job, i)->arrays[which]);
    ct_array_release(&job->drafts);
    ct_array_release(&job->counts);
}

/* Opens a view of all the band's entries, and chooses how their values are stored. */
static ct_status open_view(ct_band_view *view, ct_band *band, const ct_sparse *a, ct_error *error) {
    int64_t first = ct_index(a->outer, band->first_row), end = first + band->entries;
    *view =
        (ct_band_view){ct_array_slice(&a->outer, band->first_row, band->first_row + band->rows + 1),
                       ct_array_slice(&a->inner, first, end),
                       ct_array_slice(&a->values, first, end),
                       first,
                       band->rows,
                       .columns = a->shape[1]};
    CT_TRY(ct_pack_values(&band->packing, &view->values, error));
    view->value_size = band->packing.size;
    return CT_OK;
}

static ct_status draft_band(void *context, int64_t task, int worker, ct_error *error) {
    const packer *job = context;
    const int64_t columns = job->a->shape[1];
    ct_band *band = band_at(job, task);
    CT_SCOPED(ct_band_view) view = {0};
    CT_TRY(open_view(&view, band, job->a, error));
    if (job->survey.lanes && !ct_suits_slices(&view))
        CT_TRY(ct_pack_windows(draft_at(job, task), band, &view, job->survey.lanes,
                               ct_array_item(&job->counts, worker * columns), error));
    band->panel_width = ct_panel_width_for(&job->survey, band, columns);
    return ct_pack_slices(draft_at(job, task), band, &view, error);
}

static void point_to(ct_band *band, ct_band_array which, const void *place) {
    switch (which) {
    case CT_SLICE_VALUES: band->slices.values = place; break;
    case CT_SLICE_HEADERS: band->slices.headers = place; break;
    case CT_SLICE_COLUMNS: band->slices.columns = place; break;
    case CT_SLICE_ROWS: band->slices.lane_rows = place; break;
    case CT_WINDOW_STEPS: band->windows.steps = place; break;
    case CT_WINDOW_VALUES: band->windows.values = place; break;
    case CT_STRETCHES: band->windows.stretches = place; break;
    case CT_GROUP_STEPS: band->windows.group_steps = place; break;
    default: band->windows.lane_rows = place; break;
    }
}

/* A band's part of an array keeps the next band's aligned, whatever their items. */
static int64_t room_for(const ct_draft *draft, int which) {
    return ct_round_up(draft->bytes[which], which <= CT_WINDOW_VALUES ? 32 : 4);
}

/* Each array runs on from band to band, which suits the hardware's prefetchers. */
static ct_status join_drafts(const packer *job, ct_error *error) {
    ct_packed *out = job->out;
    int64_t total = WIDEST_VECTOR;
    for (int64_t i = 0; i < out->band_count * CT_BAND_ARRAYS; i++)
        total += room_for(draft_at(job, i / CT_BAND_ARRAYS), (int)(i % CT_BAND_ARRAYS));
    CT_TRY(ct_array_new(&out->storage, CT_U8, total, error));
    char *next = out->storage.data;
    for (int which = 0; which < CT_BAND_ARRAYS; which++) {
        for (int64_t i = 0; i < out->band_count; i++) {
            ct_draft *draft = draft_at(job, i);
            if (draft->bytes[which] || which < CT_SLICE_ROWS)
                point_to(band_at(job, i), which, next);
            if (draft->bytes[which])
                memcpy(next, draft->arrays[which].data, (size_t)draft->bytes[which]);
            next += room_for(draft, which);
            ct_array_release(&draft->arrays[which]);
            CT_TRY(ct_poll_interrupt(error));
        }
    }
    return CT_OK;
}

static void sum_up_bands(const packer *job) {
    ct_packed *out = job->out;
    for (int64_t i = 0; i < out->band_count; i++) {
        ct_band *band = band_at(job, i);
        band->matrix_bytes = out->storage.length;
        if (band->packing.stored > out->widest_values) out->widest_values = band->packing.stored;
        if (band->windows.lanes)
            out->longest_copy = ct_max(out->longest_copy, ct_copy_length(&band->windows));
    }
    out->suits_matrices = ct_suits_matrices(out);
}

static ct_status cut_bands(const packer *job, ct_error *error) {
    ct_packed *out = job->out;
    const ct_sparse *a = job->a;
    out->bands.dtype = CT_U8;
    for (int64_t row = 0, end; row < a->shape[0]; row = end) {
        end = ct_band_end(&job->survey, a, row);
        CT_TRY(
            ct_array_reserve(&out->bands, (out->band_count + 1) * (int64_t)sizeof(ct_band), error));
        *band_at(job, out->band_count++) =
            (ct_band){.first_row = row,
                      .rows = end - row,
                      .entries = ct_index(a->outer, end) - ct_index(a->outer, row)};
    }
    return ct_array_resize(&out->bands, out->band_count * (int64_t)sizeof(ct_band), error);
}

ct_status ct_pack(ct_packed *out, const ct_sparse *a, bool with_windows, ct_error *error) {
    *out = (ct_packed){{a->shape[0], a->shape[1]}, a->values.length, .dtype = a->values.dtype};
    CT_SCOPED(packer) job = {.out = out, .a = a};
    if (!ct_survey_matrix(&job.survey, a, with_windows)) return CT_OK;
    CT_TRY(cut_bands(&job, error));
    CT_TRY(ct_array_zeros(&job.drafts, CT_U8, out->band_count * (int64_t)sizeof(ct_draft), error));
    int threads = ct_threads_for(PACK_WORK_PER_ENTRY * out->nnz);
    if (job.survey.lanes) CT_TRY(ct_array_zeros(&job.counts, CT_U16, threads * a->shape[1], error));
    CT_TRY(ct_parallel_for(threads, out->band_count, draft_band, &job, error));
    CT_TRY(join_drafts(&job, error));
    sum_up_bands(&job);
    return CT_OK;
}
