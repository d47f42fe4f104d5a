/* Products of a packed matrix: each task is a band. */
#include "base/pool.h"
#include "kernels/isa.h"
#include "ops/product/product_io.h"

typedef struct {
    const ct_packed *a;
    const ct_product_io *io;
    char *copies; /* of x for windows, one for each thread */
    int64_t copy_bytes;
} packed_job;

bool ct_packed_suits(const ct_packed *a, const ct_product *product) {
    const ct_dtype dtype = ct_sum_dtype(product, a->dtype, a->shape[1]);
    const ct_kernels kernels = ct_kernels_for(dtype);
    const int64_t size = ct_item_size(dtype);
    if (!kernels.slices || (a->longest_copy && !kernels.windows)) return false;
    if (a->widest_values > (ct_is_integer(dtype) ? CT_I16 : dtype)) return false;
    return product->y.cols == 1 ||
           (a->suits_matrices && !ct_is_integer(dtype) && size >= ct_usual_item_size(a->dtype) &&
            product->y.cols * size <= CT_NARROW_ROW);
}

static ct_status band_task(void *context, int64_t task, int worker, ct_error *error) {
    const packed_job *job = context;
    const ct_product_io *io = job->io;
    const ct_band *band = ct_packed_band(job->a, task);
    CT_SCOPED(ct_array) sums = {0};
    ct_operands dense;
    CT_TRY(ct_aim_at_rows(&dense, io, band->first_row, band->rows, &sums, error));
    if (band->windows.lanes)
        io->kernels.windows(band, &dense, job->copies + worker * job->copy_bytes);
    if (band->slices.count) io->kernels.slices(band, &dense);
    if (io->dense.y) return CT_OK;
    return ct_deliver_rows(io, band->first_row, band->rows, dense.y, error);
}

ct_status ct_multiply_packed(const ct_packed *a, const ct_product *product, ct_error *error) {
    if (product->y.cols == 0) return CT_OK;
    CT_SCOPED(ct_product_io) io = {0};
    ct_dtype dtype = ct_sum_dtype(product, a->dtype, a->shape[1]);
    CT_TRY(ct_product_io_open(&io, product, dtype, a->nnz, false, error));
    int threads = ct_lean_threads_for(ct_product_work(a->nnz, a->shape[0], &product->y));
    int64_t row_bytes = product->y.cols == 1 ? ct_item_size(dtype) : CT_NARROW_ROW;
    packed_job job = {a, &io, .copy_bytes = a->longest_copy * row_bytes};
    CT_SCOPED(ct_array) copies = {0};
    if (job.copy_bytes) CT_TRY(ct_array_new(&copies, CT_U8, threads * job.copy_bytes, error));
    job.copies = copies.data;
    return ct_parallel_for(threads, a->band_count, band_task, &job, error);
}
