#include "features/records.h"

#include "base/interrupt.h"
#include "features/tally.h"

enum { PENDING_BYTES = 1 << 16 };

static ct_status make_room(ct_records *records, ct_error *error) {
    int64_t fields = records->fields + CT_PENDING_NAMES, done = records->rows + 1;
    int64_t total = records->fields ? records->ends.length : 1;
    CT_TRY(ct_reserve_for_rows(&records->keys, fields, done, total, error));
    return ct_reserve_for_rows(&records->weights, fields, done, total, error);
}

ct_status ct_records_begin(ct_records *records, const ct_key_map *map, int64_t rows,
                           ct_error *error) {
    records->map = map;
    records->keys.dtype = CT_U32;
    records->weights.dtype = CT_F64;
    records->names.buffer.dtype = CT_U8;
    CT_TRY(ct_array_new(&records->ends, CT_I64, rows, error));
    CT_TRY(ct_reserve_text(&records->names.buffer, 512, error));
    return make_room(records, error);
}

void ct_records_release(ct_records *records) {
    ct_array_release(&records->keys);
    ct_array_release(&records->weights);
    ct_array_release(&records->ends);
    ct_array_release(&records->names.buffer);
}

static void find_pending_keys(ct_records *records) {
    ct_pad_text(&records->names.buffer, records->names.length);
    ct_terms names = {records->names.buffer.data, records->spans, records->pending, 1};
    ct_find_keys(records->map, &names,
                 (uint32_t *)records->keys.data + records->fields - records->pending);
    records->pending = records->names.length = 0;
}

ct_status ct_records_add(ct_records *records, double weight, ct_error *error) {
    int64_t end = records->names.length;
    uint32_t start = records->pending ? records->spans[records->pending - 1].end : 0;
    records->spans[records->pending++] = (ct_span){start, (uint32_t)end};
    ((double *)records->weights.data)[records->fields++] = weight;
    if (records->pending < CT_PENDING_NAMES && end < PENDING_BYTES) return CT_OK;
    find_pending_keys(records);
    CT_TRY(ct_poll_interrupt(error));
    return make_room(records, error);
}

ct_status ct_records_end_row(ct_records *records, ct_error *error) {
    CT_TRY(ct_poll_every(records->rows, error));
    ((int64_t *)records->ends.data)[records->rows++] = records->fields;
    return CT_OK;
}

static int64_t drop_unknown_names(uint32_t *keys, double *weights, int64_t count) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t key = keys[i];
        keys[kept] = key;
        weights[kept] = weights[i];
        kept += key != CT_ABSENT;
    }
    return kept;
}

static ct_status write_records(const void *context, ct_row_writer *writer, int64_t first,
                               int64_t stop, ct_error *error) {
    const ct_records *records = context;
    const int64_t *ends = records->ends.data;
    CT_SCOPED(ct_array) sorting = {.dtype = CT_U32};
    for (int64_t row = first; row < stop; row++) {
        int64_t start = row ? ends[row - 1] : 0, count = ends[row] - start;
        uint32_t *keys = (uint32_t *)records->keys.data + start;
        double *weights = (double *)records->weights.data + start;
        if (records->map->vocabulary) count = drop_unknown_names(keys, weights, count);
        CT_TRY(ct_tally_row(writer, keys, weights, count, records->map->width, &sorting, error));
    }
    return CT_OK;
}

ct_status ct_records_finish(ct_sparse *out, ct_records *records, const ct_row_format *format,
                            ct_error *error) {
    find_pending_keys(records);
    return ct_write_rows(out, format, records->rows, ct_records_work(records), write_records,
                         records, error);
}
