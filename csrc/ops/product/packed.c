/* Products of a packed matrix: each task is a band. */
#include "base/pool.h"
#include "ops/product/job.h"

enum { WIDE_ROW_BYTES = 256 };

typedef struct {
    const ct_packed *a;
    const ct_product_io *io;
    char *copies; /* of x for windows, one for each thread */
    int64_t copy_bytes;
} packed_job;

/* Where rows of x are wide and out of the cache, a row's neighbours have just fetched many that it
 * needs. Undoing the sorting then pays, unless panels or twins do as much. */
static bool is_better_unpacked(const ct_product_io *io, const ct_band *band) {
    const int64_t size = ct_item_size(io->dtype);
    return !band->windows.lanes && band->slices.lane_rows && band->slices.headers->height == 1 &&
           !band->panel_width && io->dense.width * size > WIDE_ROW_BYTES &&
           ct_x_is_large(&io->dense, size);
}

static ct_status multiply_unpacked(const packed_job *job, int64_t band, const ct_operands *dense,
                                   ct_error *error) {
    CT_SCOPED(ct_sparse) rows = {0};
    CT_TRY(ct_unpack(&rows, job->a, band, band + 1, job->io->dtype, error));
    ct_entries entries = ct_job_for(&rows, job->io).entries;
    entries.end_entry = rows.values.length;
    entries.values = rows.values.data;
    job->io->kernels.gather(&entries, dense, 0, rows.shape[0]); /* the indices are our own */
    return CT_OK;
}

static ct_status band_task(void *context, int64_t task, int worker, ct_error *error) {
    const packed_job *job = context;
    const ct_product_io *io = job->io;
    const ct_band *band = ct_packed_band(job->a, task);
    CT_SCOPED(ct_array) sums = {0};
    ct_operands dense;
    CT_TRY(ct_aim_at_rows(&dense, io, band->first_row, band->rows, &sums, error));
    bool as_packed = !is_better_unpacked(io, band);
    if (as_packed && band->windows.lanes)
        as_packed = io->kernels.windows &&
                    io->kernels.windows(band, &dense, job->copies + worker * job->copy_bytes);
    if (!as_packed)
        CT_TRY(multiply_unpacked(job, task, &dense, error));
    else if (band->slices.count)
        io->kernels.slices(band, &dense);
    if (io->dense.y) return CT_OK;
    return ct_deliver_rows(io, band->first_row, band->rows, dense.y, error);
}

ct_status ct_multiply_packed(const ct_packed *a, const ct_product *product, ct_error *error) {
    if (product->y.cols == 0) return CT_OK;
    CT_SCOPED(ct_product_io) io = {0};
    ct_dtype dtype = ct_sum_dtype(product, a->dtype, a->shape[1]);
    CT_TRY(ct_product_io_open(&io, product, dtype, a->nnz, false, error));
    int threads = ct_lean_threads_for(ct_product_work(a->nnz, a->shape[0], &product->y));
    int64_t columns = product->y.cols == 1 ? 1 : CT_WINDOW_STRIP;
    packed_job job = {a, &io, .copy_bytes = a->longest_copy * columns * ct_item_size(dtype)};
    CT_SCOPED(ct_array) copies = {0};
    if (job.copy_bytes) CT_TRY(ct_array_new(&copies, CT_U8, threads * job.copy_bytes, error));
    job.copies = copies.data;
    return ct_parallel_for(threads, a->band_count, band_task, &job, error);
}
