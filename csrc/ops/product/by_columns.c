/* Products of a matrix stored by columns or coordinates. Any entry may add to any row of y, so the
 * matrix is cut into a number of parts that it alone decides, and each part has a y of its own. */
#include "base/interrupt.h"
#include "base/pool.h"
#include "ops/product/job.h"

enum {
    MAX_PARTS = 16,
    CACHED_Y_BYTES = 8 << 20,
    /* A row of each part's y is cleared and added, at the cost of about this many entries. */
    ENTRIES_TO_REPAY_CACHED = 3,
    ENTRIES_TO_REPAY_UNCACHED = 6,
    WORK_FOR_TWO_PARTS = 24000, /* less is not given a second thread */
    ITEMS_BETWEEN_POLLS = 1 << 24,
};

typedef struct {
    const ct_product_job *job;
    int64_t parts, reduce_tasks;
    char *partial_sums; /* one y for each part that does not use the caller's */
} scatter;

static ct_operands operands_of_part(const scatter *s, int64_t part) {
    const ct_product_io *io = s->job->io;
    ct_operands dense = io->dense;
    if (dense.y && part-- == 0) return dense;
    dense.y = s->partial_sums + part * dense.y_rows * dense.width * ct_item_size(io->dtype);
    dense.y_stride = dense.width;
    return dense;
}

static ct_status scatter_task(void *context, int64_t part, int worker, ct_error *error) {
    (void)worker;
    const scatter *s = context;
    const ct_product_job *job = s->job;
    ct_operands dense = operands_of_part(s, part);
    int64_t size = ct_item_size(job->io->dtype), last = ct_job_split(job, s->parts, part + 1);
    int64_t runs = dense.y_stride == dense.width ? 1 : dense.y_rows;
    for (int64_t run = 0; run < runs; run++)
        memset((char *)dense.y + run * dense.y_stride * size, 0,
               (size_t)(dense.y_rows / runs * dense.width * size));

    int64_t max_entries = ct_job_widens(job) ? CT_STRIP_ITEMS : ITEMS_BETWEEN_POLLS / dense.width;
    CT_SCOPED(ct_array) values = {0};
    for (int64_t first = ct_job_split(job, s->parts, part), end; first < last; first = end) {
        end = ct_job_strip_end(job, first, last, INT64_MAX, max_entries);
        CT_TRY(ct_job_run(job, job->io->kernels.scatter, &dense, first, end, &values, error));
        if (end < last) CT_TRY(ct_poll_interrupt(error));
    }
    return CT_OK;
}

static ct_status reduce_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const scatter *s = context;
    const ct_product_io *io = s->job->io;
    ct_operands total = operands_of_part(s, 0);
    int64_t size = ct_item_size(io->dtype), width = total.width;
    int64_t strip = total.y_stride == width ? ct_max(CT_STRIP_ITEMS / width, 64) : 1;
    int64_t last = ct_split_point(total.y_rows, s->reduce_tasks, task + 1);
    for (int64_t row = ct_split_point(total.y_rows, s->reduce_tasks, task); row < last;
         row += strip) {
        int64_t rows = ct_min(strip, last - row);
        char *sums = (char *)total.y + row * total.y_stride * size;
        for (int64_t part = 1; part < s->parts; part++) {
            const char *partial = operands_of_part(s, part).y;
            io->kernels.combine(sums, NULL, partial + row * width * size, NULL, rows * width);
        }
        if (!io->dense.y) CT_TRY(ct_deliver_rows(io, row, rows, sums, error));
    }
    return CT_OK;
}

/* One thread pays for the parts too, so there are only as many as clearing and adding them repays,
 * and as fit in about the matrix's own memory. */
static int64_t count_parts(const ct_product_job *job, int64_t work) {
    const ct_operands *dense = &job->io->dense;
    int64_t per_row = job->a->values.length / dense->y_rows, parts = 1;
    bool y_is_cached = dense->y_rows * dense->width * ct_item_size(job->io->dtype) < CACHED_Y_BYTES;
    int64_t entries_to_repay = y_is_cached ? ENTRIES_TO_REPAY_CACHED : ENTRIES_TO_REPAY_UNCACHED;
    while (parts < MAX_PARTS && per_row >= entries_to_repay * parts * parts &&
           work >= WORK_FOR_TWO_PARTS * parts * parts && parts * dense->width <= 4 * per_row)
        parts *= 2;
    return parts;
}

ct_status ct_multiply_by_columns(const ct_product_job *job, ct_error *error) {
    const ct_product_io *io = job->io;
    int64_t work = ct_product_work(2 * job->a->values.length, 0, &io->product->y);
    scatter s = {job, .parts = count_parts(job, work)};
    int64_t copies = s.parts - (io->dense.y != NULL);
    int64_t items = ct_mul_sat(copies, io->dense.y_rows * io->dense.width);
    CT_SCOPED(ct_array) partial_sums = {0};
    if (copies) CT_TRY(ct_array_new(&partial_sums, io->dtype, items, error));
    s.partial_sums = partial_sums.data;
    CT_TRY(ct_parallel_for(ct_threads_for(work), s.parts, scatter_task, &s, error));
    if (!copies) return CT_OK;
    int threads = ct_threads_for(items / 4);
    s.reduce_tasks = ct_tasks_for(items / 4, threads);
    return ct_parallel_for(threads, s.reduce_tasks, reduce_task, &s, error);
}
