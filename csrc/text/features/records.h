/* Rows of named numbers, as DictVectorizer and FeatureHasher take them. The host spells out the
 * names as it walks its objects; they become keys a batch at a time. */
#pragma once

#include "text/features/alphabet.h"
#include "text/features/keys.h"
#include "text/features/writer.h"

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

/* Adds a field whose name is the `count` pieces joined. */
ct_status ct_records_add(ct_records *records, const ct_text *pieces, int count, double weight,
                         ct_error *error);
ct_status ct_records_end_row(ct_records *records, ct_error *error);

static inline int64_t ct_records_work(const ct_records *records) {
    return 8 * (records->fields + records->rows);
}

ct_status ct_records_finish(ct_sparse *out, ct_records *records, const ct_row_format *format,
                            ct_error *error);
