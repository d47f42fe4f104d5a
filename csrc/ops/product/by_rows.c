/* Products of a matrix stored by rows: each task owns its rows of y. */
#include "base/pool.h"
#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/product/job.h"

enum { GIANT_ROW = 1 << 17 }; /* longer rows are summed in parts of this many entries, on threads */

static ct_status gather_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const ct_product_job *job = context;
    const ct_product_io *io = job->io;
    int64_t height = job->a->block[0], last = ct_job_split(job, job->tasks, task + 1);
    int64_t max_lines =
        io->dense.y ? INT64_MAX : ct_max(CT_STRIP_ITEMS / io->dense.width, 64) / height;
    int64_t max_entries = ct_job_widens(job) ? CT_STRIP_ITEMS / ct_block_size(job->a) : INT64_MAX;
    CT_SCOPED(ct_array) values = {0};
    CT_SCOPED(ct_array) sums = {0};
    for (int64_t first = ct_job_split(job, job->tasks, task), end; first < last; first = end) {
        end = ct_job_strip_end(job, first, last, max_lines, max_entries);
        ct_operands dense;
        CT_TRY(ct_aim_at_rows(&dense, io, first * height, (end - first) * height, &sums, error));
        CT_TRY(ct_job_run(job, io->kernels.gather, &dense, first, end, &values, error));
        if (!io->dense.y)
            CT_TRY(ct_deliver_rows(io, first * height, (end - first) * height, dense.y, error));
    }
    return CT_OK;
}

static ct_status gather_lines(ct_product_job job, int64_t first, int64_t end, ct_error *error) {
    if (first >= end) return CT_OK;
    const ct_matrix *y = &job.io->product->y;
    int64_t work = ct_product_work(job.a->values.length, y->rows, y);
    int threads = ct_lean_threads_for(work);
    job.first_line = first;
    job.end_line = end;
    job.tasks = ct_tasks_for(work, threads);
    return ct_parallel_for(threads, job.tasks, gather_task, &job, error);
}

/* Multiplies the parts of one row as the rows of a matrix of their own, and adds them up. */
static ct_status gather_giant(const ct_product_job *job, int64_t row, int64_t start, int64_t end,
                              ct_error *error) {
    const ct_product_io *io = job->io;
    int64_t parts = ct_ceil_div(end - start, GIANT_ROW), width = io->dense.width;
    CT_SCOPED(ct_sparse) cut = {0};
    CT_SCOPED(ct_array) sums = {0};
    CT_TRY(ct_sparse_slice_lines(&cut, job->a, row, row + 1, error));
    if (cut.inner.length != end - start) return ct_indices_changed(job->a, error);
    ct_array_release(&cut.outer);
    CT_TRY(ct_array_new(&cut.outer, CT_I64, parts + 1, error));
    CT_TRY(ct_array_new(&sums, io->dtype, ct_mul_sat(parts, width), error));
    cut.shape[0] = parts;
    for (int64_t part = 0; part <= parts; part++)
        ct_set_index(cut.outer, part, ct_min(part * GIANT_ROW, end - start));

    int64_t size = ct_item_size(io->dtype);
    ct_product of_parts = {.y = {sums.data, io->dtype, parts, width, width * size, size}};
    ct_product_io into_sums = {&of_parts, io->kernels, io->dtype, .dense = io->dense};
    into_sums.dense.y = sums.data;
    into_sums.dense.y_stride = width;
    CT_TRY(gather_lines(ct_job_for(&cut, &into_sums), 0, parts, error));
    for (int64_t part = 1; part < parts; part++)
        io->kernels.combine(sums.data, NULL, ct_array_item(&sums, part * width), NULL, width);
    return ct_deliver_rows(io, row, 1, sums.data, error);
}

/* A giant row covers a multiple of its threshold, so probing those entries finds them all. */
ct_status ct_multiply_by_rows(const ct_product_job *job, ct_error *error) {
    const ct_sparse *a = job->a;
    int64_t done = 0, lines = job->end_line;
    for (int64_t p = GIANT_ROW; a->format == CT_CSR && p < a->inner.length && done < lines;
         p += GIANT_ROW) {
        int64_t row = ct_job_line_at(job, done, lines - 1, p), start, end;
        if (!ct_line_bounds(a, row, &start, &end)) return ct_indices_changed(a, error);
        if (end - start <= GIANT_ROW) continue;
        CT_TRY(gather_lines(*job, done, row, error));
        CT_TRY(gather_giant(job, row, start, end, error));
        done = row + 1;
    }
    return gather_lines(*job, done, lines, error);
}
