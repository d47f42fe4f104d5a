#include "ops/spgemm/masked.h"

#include "base/pool.h"
#include "formats/convert.h"
#include "kernels/isa.h"
#include "ops/filter.h"
#include "ops/id_map.h"
#include "ops/line_tasks.h"
#include "ops/reductions/groups.h"
#include "ops/spgemm/factors.h"

/* Rows that are copied together. Those of a transposed matrix share their cache lines. */
enum { TILE_ROWS = 16, TILE_DEPTH = 64 };

/* A dense operand as contiguous rows in the dtype of the sums. */
typedef struct {
    const void *data;
    int64_t stride; /* in items */
    ct_array copy;
} dense_rows;

static void dense_rows_release(dense_rows *rows) {
    ct_array_release(&rows->copy);
}

typedef struct {
    const ct_matrix *from;
    const int64_t *ids; /* the rows to copy, or NULL for all */
    int64_t rows, tasks;
    const ct_array *to;
} copying;

static ct_status copy_rows(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const copying *job = context;
    const ct_matrix *from = job->from;
    int64_t end = ct_split_point(job->rows, job->tasks, task + 1);
    for (int64_t tile = ct_split_point(job->rows, job->tasks, task); tile < end; tile += TILE_ROWS)
        for (int64_t k = 0; k < from->cols; k += TILE_DEPTH)
            for (int64_t i = tile; i < ct_min(tile + TILE_ROWS, end); i++)
                ct_cast(job->to->dtype, ct_array_item(job->to, i * from->cols + k), from->dtype,
                        ct_matrix_item(from, job->ids ? job->ids[i] : i, k), from->col_stride,
                        ct_min(TILE_DEPTH, from->cols - k));
    return CT_OK;
}

static bool is_usable(const ct_matrix *m, ct_dtype sums) {
    int64_t size = ct_item_size(sums);
    return ct_same_bits(m->dtype, sums) && (m->col_stride == size || m->cols <= 1) &&
           m->row_stride % size == 0;
}

/* The rows `ids` of `m`, if those were allocated, or else all. They are copied only if need be. */
static ct_status open_rows(dense_rows *out, const ct_matrix *m, const ct_array *ids, ct_dtype sums,
                           ct_error *error) {
    if (!ids->buffer && is_usable(m, sums)) {
        out->data = m->data, out->stride = m->row_stride / ct_item_size(sums);
        return CT_OK;
    }
    int64_t rows = ids->buffer ? ids->length : m->rows;
    CT_TRY(ct_array_new(&out->copy, sums, ct_mul_sat(rows, m->cols), error));
    out->data = out->copy.data, out->stride = m->cols;
    int threads = ct_threads_for(out->copy.length);
    copying job = {m, ids->data, rows, ct_tasks_for(out->copy.length, threads), &out->copy};
    return ct_parallel_for(threads, job.tasks, copy_rows, &job, error);
}

/* Bytes multiply to under 2^16, so this many of their products fit 31 bits. */
enum { SAFE_BYTE_DEPTH = 1 << 15 };

static ct_dtype dtype_of_sums(const ct_matrix *a, const ct_matrix *b) {
    bool are_bytes = ct_item_size(a->dtype) == 1 && ct_item_size(b->dtype) == 1;
    if (ct_is_widened(a->dtype, b->dtype) && !(are_bytes && a->cols <= SAFE_BYTE_DEPTH))
        return CT_I64;
    return ct_sums_dtype(ct_product_dtype(a->dtype, b->dtype));
}

typedef struct {
    ct_sampling sampling;
    ct_sample_kernel kernel;
    const ct_sparse *places;
    int64_t tasks;
} sampler;

static ct_status sample_rows(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const sampler *job = context;
    job->kernel(&job->sampling, ct_split_lines(job->places, job->tasks, task),
                ct_split_lines(job->places, job->tasks, task + 1));
    return CT_OK;
}

/* What a place costs beyond its depth, and how many items of depth make a unit of work. */
enum { PLACE_WORK = 2, ITEMS_PER_WORK = 8 };

static ct_status sample(ct_array *sums, const ct_matrix *a, const ct_matrix *b_columns,
                        const ct_sparse *places, ct_error *error) {
    CT_SCOPED(ct_array) labels = {0}, used = {0}, columns = {0};
    CT_SCOPED(dense_rows) left = {0}, right = {0};
    int64_t nnz = places->inner.length, cols = places->shape[1];
    if (cols > INT32_MAX || (nnz < cols && !is_usable(b_columns, sums->dtype)))
        CT_TRY(ct_label_indices(&labels, &used, &places->inner, cols, error));
    if (used.length > INT32_MAX)
        return ct_fail(error, CT_OVERFLOW, "mask has entries in more than 2**31 - 1 columns");
    CT_TRY(ct_values_as(&columns, used.buffer ? &labels : &places->inner, CT_I32, error));
    CT_TRY(open_rows(&left, a, &(ct_array){0}, sums->dtype, error));
    CT_TRY(open_rows(&right, b_columns, &used, sums->dtype, error));

    int64_t work = ct_mul_sat(nnz, PLACE_WORK + a->cols / ITEMS_PER_WORK);
    int threads = ct_lean_threads_for(work);
    sampler job = {{places->outer, columns.data, left.data, right.data, a->cols, left.stride,
                    right.stride, sums->data},
                   ct_kernels_for(ct_accumulator_dtype(sums->dtype)).sample,
                   places,
                   ct_tasks_for(work, threads)};
    return ct_parallel_for(threads, job.tasks, sample_rows, &job, error);
}

ct_status ct_multiply_dense_masked(ct_sparse *out, const ct_matrix *a, const ct_matrix *b,
                                   const ct_sparse *mask, ct_error *error) {
    CT_SCOPED(ct_sparse) stored = {0}, places = {0};
    CT_SCOPED(ct_array) sums = {0};
    CT_TRY(ct_sparse_canonical(&stored, mask, CT_CSR, error));
    CT_TRY(ct_sparse_drop_zeros(&places, &stored, error));
    CT_TRY(ct_array_new(&sums, dtype_of_sums(a, b), places.values.length, error));
    ct_matrix b_columns = ct_matrix_transposed(*b);
    CT_TRY(sample(&sums, a, &b_columns, &places, error));
    ct_sparse_with_values(out, &places, &sums);
    return ct_round_sums(out, ct_product_dtype(a->dtype, b->dtype), error);
}
