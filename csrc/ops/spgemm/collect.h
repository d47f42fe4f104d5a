/* Building a CT_CSR matrix on threads, in one pass, from rows whose lengths are not known ahead. */
#pragma once

#include "formats/sparse.h"

/* Where rows are written. The arrays' lengths are the room, and `count` entries are in use. */
typedef struct {
    ct_array columns, values; /* the columns are CT_I32 */
    int64_t count;
} ct_sink;

ct_status ct_sink_grow(ct_sink *sink, int64_t more, ct_error *error);

/* Makes room for `more` entries after those in use. */
static inline ct_status ct_sink_reserve(ct_sink *sink, int64_t more, ct_error *error) {
    return sink->count + more <= sink->values.length ? CT_OK : ct_sink_grow(sink, more, error);
}

/* Appends a row's entries. It may be asked for a row twice, and must give the same. */
typedef ct_status (*ct_row_fn)(const void *context, int64_t row, int worker, ct_sink *sink,
                               ct_error *error);

typedef struct {
    /* CT_I64: the work that comes before each row. A row has no more entries than it has work. */
    const ct_array *work;
    int64_t cols, longest_row;
    ct_dtype dtype;
    int threads;
    ct_row_fn write_row;
    const void *context;
} ct_row_source;

/* All the rows, as they were written. A sample of them tells how much to allocate, so a result that
 * is too large for memory is refused before the work is done. */
ct_status ct_collect_rows(ct_sparse *out, const ct_row_source *source, ct_error *error);
