/* Rows of named numbers, as DictVectorizer and FeatureHasher take them. The host spells out the
 * names as it walks its objects; they become keys a batch at a time. */
#pragma once

#include "features/alphabet.h"
#include "features/keys.h"
#include "features/writer.h"

#define CT_PENDING_NAMES 256

typedef struct {
    const ct_key_map *map;
    ct_array keys, weights; /* by field; the keys of the last `pending` are yet to be found */
    ct_array ends;          /* by row: how many fields it and the earlier rows have */
    int64_t fields, rows, pending; /* so far */
    ct_draft names;
    ct_span spans[CT_PENDING_NAMES];
} ct_records;

/* At most `rows` rows may follow. */
ct_status ct_records_begin(ct_records *records, const ct_key_map *map, int64_t rows,
                           ct_error *error);
void ct_records_release(ct_records *records);

/* Appends to the next field's name. Most pieces are too short to repay a call of memcpy. */
CT_INLINE ct_status ct_records_spell(ct_records *records, ct_text piece, ct_error *error) {
    int64_t start = records->names.length, length = piece.length;
    CT_TRY(ct_reserve_text(&records->names.buffer, start + length, error));
    uint8_t *to = (uint8_t *)records->names.buffer.data + start;
    records->names.length = start + length;
    if (length == 1) {
        *to = *piece.bytes;
    } else if (length >= 4 && length <= 16) {
        int64_t step = length >= 8 ? 4 : 0; /* four words that overlap as needed */
        int64_t starts[] = {0, step, length - 4 - step, length - 4};
        for (int i = 0; i < 4; i++)
            memcpy(to + starts[i], piece.bytes + starts[i], 4);
    } else {
        memcpy(to, piece.bytes, (size_t)length);
    }
    return CT_OK;
}

/* Adds a field with the name spelled since the last one. */
ct_status ct_records_add(ct_records *records, double weight, ct_error *error);
ct_status ct_records_end_row(ct_records *records, ct_error *error);

static inline int64_t ct_records_work(const ct_records *records) {
    return 8 * (records->fields + records->rows);
}

ct_status ct_records_finish(ct_sparse *out, ct_records *records, const ct_row_format *format,
                            ct_error *error);
