#include "formats/packed/packed.h"

#include "base/interrupt.h"

CT_INLINE void copy_lane(const ct_sparse *out, int64_t to, const uint32_t *columns,
                         const char *values, int64_t length, int64_t height, ct_dtype index,
                         int64_t size) {
    ct_array inner = {out->inner.data, .dtype = index};
    void *to_values = out->values.data;
    for (int64_t i = 0; i < length * CT_SLICE_LANES; i += CT_SLICE_LANES, to++) {
        ct_set_index(inner, to, columns[i]);
        ct_move_item(to_values, to, values, i * height, size);
    }
}

/* A band's rows of the result. While they are counted, slots[row] is the length of a row; while
 * they are filled, it is the place for the row's next entry. */
typedef struct {
    const ct_sparse *out;
    ct_array slots;
    const ct_band *band;
} unpacking;

static int64_t advance(const unpacking *job, int64_t row, int64_t entries) {
    int64_t before = ct_index(job->slots, row);
    ct_set_index(job->slots, row, before + entries);
    return before;
}

static void count_slices(const unpacking *job) {
    ct_slice_cursor at = ct_first_slice(&job->band->slices, 0);
    for (; at.slice < at.end; ct_next_slice(&at))
        for (int lane = 0; lane < CT_SLICE_LANES; lane++)
            for (int twin = 0; at.slice->lengths[lane] && twin < at.slice->height; twin++)
                advance(job, ct_lane_row(&at, lane) + twin, at.slice->lengths[lane]);
}

static void place_slices(const unpacking *job) {
    uint32_t columns[CT_SLICE_ROOM] = {0};
    double values[CT_SLICE_ROOM * CT_MAX_ITEM_SIZE / sizeof(double)];
    const ct_sparse *out = job->out;
    int64_t size = ct_item_size(out->values.dtype);
    ct_dtype index = out->inner.dtype;
    ct_slice_cursor at = ct_first_slice(&job->band->slices, job->band->packing.size);
    for (; at.slice < at.end; ct_next_slice(&at)) {
        ct_decode_columns(&at, columns);
        ct_unpack_values(out->values.dtype, values, &job->band->packing, at.values,
                         ct_slice_values(at.slice));
        for (int i = 0, height = at.slice->height; i < height * CT_SLICE_LANES; i++) {
            int lane = i % CT_SLICE_LANES, length = at.slice->lengths[lane];
            if (!length) continue;
            int64_t to = advance(job, ct_lane_row(&at, lane) + i / CT_SLICE_LANES, length);
            const char *first = (const char *)values + i * size;
            if (index == CT_I32 && size == 4)
                copy_lane(out, to, columns + lane, first, length, height, CT_I32, 4);
            else if (index == CT_I32 && size == 8)
                copy_lane(out, to, columns + lane, first, length, height, CT_I32, 8);
            else
                copy_lane(out, to, columns + lane, first, length, height, index, size);
        }
    }
}

/* Counts the entries of the windows; or, given their hot columns and values, places them. */
CT_INLINE void walk_windows(const unpacking *job, const uint32_t *hot, const void *values) {
    const ct_windows *w = &job->band->windows;
    const ct_array inner = job->out->inner, to = job->out->values;
    const int64_t size = ct_item_size(to.dtype);
    const bool padded = ct_pads_values(job->band->packing.size);
    const char *step = w->steps;
    for (int64_t top = 0, next = 0; w->lanes && top < job->band->rows; top += w->lanes) {
        for (uint32_t left = w->group_steps[top / w->lanes]; left; left--, step += w->lanes) {
            unsigned busy = ct_step_field(step, ct_busy_offset(w->lanes));
            for (; busy; busy &= busy - 1) {
                int lane = __builtin_ctz(busy);
                int64_t p = advance(job, w->lane_rows ? w->lane_rows[top + lane] : top + lane, 1);
                if (!hot) continue;
                ct_set_index(inner, p, hot[ct_step_place(step, w->lanes, lane)]);
                ct_move_item(to.data, p, values, padded ? next + lane : next++, size);
            }
            next += padded ? w->lanes : 0;
        }
    }
}

static ct_status place_windows(const unpacking *job, ct_error *error) {
    const ct_windows *w = &job->band->windows;
    CT_SCOPED(ct_array) hot = {0};
    CT_SCOPED(ct_array) values = {0};
    CT_TRY(ct_array_new(&hot, CT_U32, w->hot_columns, error));
    CT_TRY(ct_array_new(&values, job->out->values.dtype, w->value_count, error));
    uint32_t *column = hot.data;
    for (const ct_stretch *s = w->stretches; s < w->stretches + w->stretch_count; s++)
        for (uint32_t bits = s->hot; bits; bits &= bits - 1)
            *column++ = s->first + (uint32_t)__builtin_ctz(bits);
    ct_unpack_values(values.dtype, values.data, &job->band->packing, w->values, values.length);
    walk_windows(job, hot.data, values.data);
    return CT_OK;
}

/* Fills the band's rows of `out`. The rows before are complete. */
static ct_status unpack_band(ct_sparse *out, const ct_band *band, ct_error *error) {
    const int64_t top = band->first_row;
    unpacking job = {out, {ct_array_item(&out->outer, top + 1), .dtype = out->outer.dtype}, band};
    memset(job.slots.data, 0, (size_t)(band->rows * ct_item_size(job.slots.dtype)));
    walk_windows(&job, NULL, NULL);
    count_slices(&job);
    for (int64_t row = 0, total = ct_index(out->outer, top); row < band->rows; row++) {
        int64_t length = ct_index(job.slots, row);
        ct_set_index(job.slots, row, total);
        total += length;
    }
    if (band->windows.lanes) CT_TRY(place_windows(&job, error));
    place_slices(&job);
    return CT_OK;
}

ct_status ct_unpack(ct_sparse *out, const ct_packed *a, ct_error *error) {
    CT_TRY(ct_compressed_new(out, CT_CSR, a->dtype, a->shape[0], a->shape[1], a->nnz, error));
    ct_set_index(out->outer, 0, 0);
    for (int64_t i = 0; i < a->band_count; i++) {
        CT_TRY(ct_poll_interrupt(error));
        CT_TRY(unpack_band(out, ct_packed_band(a, i), error));
    }
    out->canonical = false;
    return CT_OK;
}
