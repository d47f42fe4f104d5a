#include "features/writer.h"

#include "base/interrupt.h"
#include "base/pool.h"

enum { ENTRIES_BETWEEN_POLLS = 1 << 16, NEGLIGIBLE_ITEMS = 256 };

/* Each task writes a run of rows into arrays of its own. */
struct ct_row_writer {
    const ct_row_format *format;
    int64_t *lengths; /* of all the matrix's rows */
    int64_t first, next, stop, nnz, unpolled;
    ct_array columns, values, unrounded;
};

typedef struct {
    const ct_row_format *format;
    ct_row_source source;
    const void *context;
    int64_t tasks;
    ct_array lengths, writers;
} job;

static ct_row_writer *writer_of(const job *j, int64_t task) {
    return (ct_row_writer *)j->writers.data + task;
}

static void writer_release(ct_row_writer *writer) {
    ct_array_release(&writer->columns);
    ct_array_release(&writer->values);
    ct_array_release(&writer->unrounded);
}

static void job_release(job *j) {
    for (int64_t task = 0; j->writers.data && task < j->tasks; task++)
        writer_release(writer_of(j, task));
    ct_array_release(&j->lengths);
    ct_array_release(&j->writers);
}

bool ct_rows_are_single(const ct_row_writer *writer) {
    return writer->format->steps.single;
}

ct_status ct_begin_row(ct_row_writer *writer, int64_t capacity, ct_row *row, ct_error *error) {
    capacity = ct_min(capacity, writer->format->width) + 1;
    int64_t done = writer->next - writer->first + 1, total = writer->stop - writer->first;
    CT_TRY(ct_reserve_for_rows(&writer->columns, writer->nnz + capacity, done, total, error));
    CT_TRY(ct_reserve_for_rows(&writer->values, writer->nnz + capacity, done, total, error));
    CT_TRY(ct_array_reserve(&writer->unrounded, capacity, error));
    *row = (ct_row){(int32_t *)writer->columns.data + writer->nnz, writer->unrounded.data, 0};
    return CT_OK;
}

ct_status ct_end_row(ct_row_writer *writer, ct_row *row, ct_error *error) {
    writer->unpolled += row->count + 1;
    CT_TRY(ct_apply_steps(&writer->format->steps, row, writer->next, error));
    if (writer->values.dtype == CT_F32) {
        float *values = (float *)writer->values.data + writer->nnz;
        for (int64_t i = 0; i < row->count; i++)
            values[i] = (float)row->values[i];
    } else {
        memcpy((double *)writer->values.data + writer->nnz, row->values,
               (size_t)row->count * sizeof(double));
    }
    writer->nnz += row->count;
    writer->lengths[writer->next++] = row->count;
    if (writer->unpolled < ENTRIES_BETWEEN_POLLS) return CT_OK;
    writer->unpolled = 0;
    return ct_poll_interrupt(error);
}

static ct_status run_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const job *j = context;
    int64_t first = ct_split_point(j->lengths.length, j->tasks, task);
    int64_t stop = ct_split_point(j->lengths.length, j->tasks, task + 1);
    /* On the stack while it is busy, so that neighbouring tasks share no cache line. */
    ct_row_writer writer = {.format = j->format,
                            .lengths = j->lengths.data,
                            .first = first,
                            .next = first,
                            .stop = stop,
                            .columns.dtype = CT_I32,
                            .values.dtype = j->format->dtype,
                            .unrounded.dtype = CT_F64};
    ct_status status = j->source(j->context, &writer, first, stop, error);
    ct_array_release(&writer.unrounded);
    *writer_of(j, task) = writer;
    return status;
}

/* Giving back a few spare items would take a good part of the time for one document. */
static ct_status trim(ct_array *array, int64_t length, ct_error *error) {
    if (!array->buffer || array->length - length > NEGLIGIBLE_ITEMS)
        return ct_array_resize(array, length, error);
    array->length = length;
    return CT_OK;
}

static ct_status take_arrays(ct_sparse *out, ct_row_writer *writer, ct_error *error) {
    CT_TRY(trim(&writer->columns, writer->nnz, error));
    CT_TRY(trim(&writer->values, writer->nnz, error));
    out->inner = ct_array_move(&writer->columns);
    out->values = ct_array_move(&writer->values);
    return CT_OK;
}

static ct_status join_arrays(ct_sparse *out, const job *j, int64_t nnz, ct_error *error) {
    CT_TRY(ct_array_new(&out->inner, out->outer.dtype, nnz, error));
    CT_TRY(ct_array_new(&out->values, j->format->dtype, nnz, error));
    for (int64_t task = 0, at = 0; task < j->tasks; task++) {
        ct_row_writer *writer = writer_of(j, task);
        if (!writer->nnz) continue;
        CT_TRY(ct_poll_interrupt(error));
        ct_cast(out->inner.dtype, ct_array_item(&out->inner, at), CT_I32, writer->columns.data,
                sizeof(int32_t), writer->nnz);
        memcpy(ct_array_item(&out->values, at), writer->values.data,
               (size_t)(writer->nnz * ct_item_size(out->values.dtype)));
        at += writer->nnz;
        writer_release(writer);
    }
    return CT_OK;
}

static ct_status assemble(ct_sparse *out, const job *j, ct_error *error) {
    int64_t rows = j->lengths.length, nnz = 0;
    for (int64_t task = 0; task < j->tasks; task++)
        nnz += writer_of(j, task)->nnz;
    *out = (ct_sparse){.format = CT_CSR,
                       .ndim = 2,
                       .canonical = true,
                       .shape = {rows, j->format->width},
                       .block = {1, 1}};
    CT_TRY(ct_array_new(&out->outer, ct_index_dtype(nnz), rows + 1, error));
    const int64_t *lengths = j->lengths.data;
    ct_set_index(out->outer, 0, 0);
    for (int64_t row = 0, end = 0; row < rows; row++)
        ct_set_index(out->outer, row + 1, end += lengths[row]);
    if (j->tasks == 1 && out->outer.dtype == CT_I32)
        return take_arrays(out, writer_of(j, 0), error);
    return join_arrays(out, j, nnz, error);
}

ct_status ct_write_rows(ct_sparse *out, const ct_row_format *format, int64_t rows, int64_t work,
                        ct_row_source source, const void *context, ct_error *error) {
    int threads = rows > 1 ? ct_threads_for(work) : 1;
    int64_t tasks = threads > 1 ? ct_min(ct_tasks_for(work, threads), rows) : 1;
    CT_SCOPED(job) j = {format, source, context, .tasks = tasks};
    CT_TRY(ct_array_new(&j.lengths, CT_I64, rows, error));
    CT_TRY(ct_array_zeros(&j.writers, CT_U8, tasks * (int64_t)sizeof(ct_row_writer), error));
    CT_TRY(ct_parallel_for(threads, tasks, run_task, &j, error));
    return assemble(out, &j, error);
}
