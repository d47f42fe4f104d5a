/* Products of a packed matrix: each task is a band. */
#include "base/pool.h"
#include "ops/product/job.h"

enum { WIDE_ROW_BYTES = 256 };

typedef struct {
    const ct_packed *a;
    const ct_product_io *io;
} sliced_job;

/* Wide rows of x and y fill the cache, so the order in which rows come matters more than the
 * matrix's bytes: sorting must be undone, unless it is panels that keep x in the cache. */
static bool is_better_unpacked(const sliced_job *job) {
    return !ct_is_complex(job->io->dtype) && !job->a->panel_width &&
           job->io->dense.width * ct_item_size(job->io->dtype) > WIDE_ROW_BYTES;
}

static ct_status multiply_unpacked(const sliced_job *job, int64_t band, const ct_operands *dense,
                                   ct_error *error) {
    CT_SCOPED(ct_sparse) rows = {0};
    CT_TRY(ct_packed_unpack(&rows, job->a, band, band + 1, job->io->dtype, error));
    ct_entries entries = ct_job_for(&rows, job->io).entries;
    entries.end_entry = rows.values.length;
    entries.values = rows.values.data;
    job->io->kernels.gather(&entries, dense, 0, rows.shape[0]); /* the indices are our own */
    return CT_OK;
}

static ct_status band_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const sliced_job *job = context;
    const ct_band *band = ct_packed_band(job->a, task);
    CT_SCOPED(ct_array) sums = {0};
    ct_operands dense;
    CT_TRY(ct_aim_at_rows(&dense, job->io, band->first_row, band->rows, &sums, error));
    if (is_better_unpacked(job))
        CT_TRY(multiply_unpacked(job, task, &dense, error));
    else
        job->io->kernels.sliced(job->a, band, &dense);
    if (job->io->dense.y) return CT_OK;
    return ct_deliver_rows(job->io, band->first_row, band->rows, dense.y, error);
}

ct_status ct_multiply_packed(const ct_packed *a, const ct_product *product, ct_error *error) {
    if (product->y.cols == 0) return CT_OK;
    CT_SCOPED(ct_product_io) io = {0};
    CT_TRY(ct_product_io_open(&io, product, ct_sum_dtype(product, a->dtype, a->shape[1]), a->nnz,
                              false, error));
    int threads = ct_lean_threads_for(ct_product_work(a->nnz, a->shape[0], &product->y));
    return ct_parallel_for(threads, a->band_count, band_task, &(sliced_job){a, &io}, error);
}
