#include "ops/builders/diagonals.h"

#include <inttypes.h>

#include "base/pool.h"
#include "formats/convert.h"

/* Rows are filled one diagonal at a time, in strips of about this many entries: they stay in L1. */
enum { STRIP_ENTRIES = 2048 };

typedef struct {
    ct_sparse *out;
    const ct_diagonal_values *diagonals;
    int64_t count, tasks;
} filling;

static int64_t first_row(const ct_diagonal_values *diagonal) {
    return ct_max(-diagonal->offset, 0);
}

static int64_t end_row(const ct_diagonal_values *diagonal, const int64_t *shape) {
    return first_row(diagonal) +
           ct_min(shape[0] - first_row(diagonal), shape[1] - ct_max(diagonal->offset, 0));
}

/* Rows that are all crossed by the same diagonals, which are `low` to `high` - 1. */
typedef struct {
    int64_t row, rows, low, high, first_entry;
} strip;

CT_INLINE void fill_strip(ct_dtype width, int64_t size, const filling *job, strip s) {
    ct_array outer = ct_with_width(job->out->outer, width);
    ct_array inner = ct_with_width(job->out->inner, width), values = job->out->values;
    int64_t across = s.high - s.low;
    size = size ? size : ct_item_size(values.dtype);
    for (int64_t i = 0; i < s.rows; i++)
        ct_set_index(outer, s.row + i + 1, s.first_entry + (i + 1) * across);
    for (int64_t d = s.low; d < s.high; d++) {
        const ct_diagonal_values from = job->diagonals[d];
        int64_t at = s.first_entry + d - s.low, skipped = s.row - first_row(&from);
        for (int64_t i = 0; i < s.rows; i++)
            ct_set_index(inner, at + i * across, s.row + i + from.offset);
        int64_t step = from.values.length > 1;
        for (int64_t i = 0; i < s.rows; i++)
            ct_move_item(values.data, at + i * across, from.values.data, (skipped + i) * step,
                         size);
    }
}

static ct_status fill_rows(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const filling *job = context;
    const ct_diagonal_values *diagonals = job->diagonals;
    const int64_t *shape = job->out->shape;
    int64_t last = ct_split_point(shape[0], job->tasks, task + 1);
    strip s = {ct_split_point(shape[0], job->tasks, task), .low = job->count, .high = job->count};
    for (const ct_diagonal_values *d = diagonals; d < diagonals + job->count; d++)
        s.first_entry += ct_max(ct_min(s.row, end_row(d, shape)) - first_row(d), 0);
    while (s.row < last) {
        while (s.low > 0 && first_row(&diagonals[s.low - 1]) <= s.row)
            s.low--;
        while (s.high > s.low && end_row(&diagonals[s.high - 1], shape) <= s.row)
            s.high--;
        s.rows = ct_min(last - s.row, 1 + STRIP_ENTRIES / ct_max(s.high - s.low, 1));
        if (s.low > 0) s.rows = ct_min(s.rows, first_row(&diagonals[s.low - 1]) - s.row);
        if (s.high > s.low) s.rows = ct_min(s.rows, end_row(&diagonals[s.high - 1], shape) - s.row);
        CT_SPECIALISE(ct_is_narrow(job->out), ct_item_size(job->out->values.dtype), fill_strip, job,
                      s);
        s.first_entry += s.rows * (s.high - s.low);
        s.row += s.rows;
    }
    return CT_OK;
}

static ct_status count_entries(int64_t *entries, const int64_t *shape,
                               const ct_diagonal_values *diagonals, int64_t count,
                               ct_error *error) {
    for (const ct_diagonal_values *d = diagonals; d < diagonals + count; d++) {
        if (d->offset < -shape[0] || d->offset > shape[1])
            return ct_fail(error, CT_INVALID, "offset %" PRId64 " lies outside shape %s", d->offset,
                           ct_format_shape(2, shape).text);
        if (d > diagonals && d->offset <= d[-1].offset)
            return ct_fail(error, CT_INVALID, "offset %" PRId64 " is given twice", d->offset);
        int64_t length = end_row(d, shape) - first_row(d);
        if (d->values.length != length && d->values.length != 1)
            return ct_fail(error, CT_INVALID,
                           "the diagonal at offset %" PRId64 " of shape %s takes %" PRId64
                           " values, or one for all, not %" PRId64,
                           d->offset, ct_format_shape(2, shape).text, length, d->values.length);
        *entries = ct_add_sat(*entries, length);
    }
    return CT_OK;
}

static ct_status build_rows(ct_sparse *out, const int64_t *shape, ct_dtype dtype, int64_t entries,
                            const ct_diagonal_values *diagonals, int64_t count, ct_error *error) {
    CT_TRY(ct_compressed_new(out, CT_CSR, dtype, shape[0], shape[1], entries, error));
    out->canonical = true;
    int threads = ct_threads_for(ct_sparse_work(out));
    filling job = {out, diagonals, count, ct_tasks_for(ct_sparse_work(out), threads)};
    return ct_parallel_for(threads, job.tasks, fill_rows, &job, error);
}

ct_status ct_sparse_from_diagonals(ct_sparse *out, ct_format format, const int64_t *shape,
                                   ct_dtype dtype, const ct_diagonal_values *diagonals,
                                   int64_t count, ct_error *error) {
    int64_t entries = 0;
    CT_TRY(count_entries(&entries, shape, diagonals, count, error));
    if (format != CT_CSC) return build_rows(out, shape, dtype, entries, diagonals, count, error);
    CT_SCOPED(ct_array) room = {0};
    CT_SCOPED(ct_sparse) turned = {0};
    CT_TRY(ct_array_new(&room, CT_U8, count * (int64_t)sizeof(ct_diagonal_values), error));
    ct_diagonal_values *mirrored = room.data;
    for (int64_t d = 0; d < count; d++)
        mirrored[count - 1 - d] = (ct_diagonal_values){-diagonals[d].offset, diagonals[d].values};
    const int64_t sides[] = {shape[1], shape[0]};
    CT_TRY(build_rows(&turned, sides, dtype, entries, mirrored, count, error));
    return ct_sparse_transpose(out, &turned, error);
}
