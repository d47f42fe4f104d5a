#include "ops/spgemm/full_rows.h"

#include <float.h>
#include <math.h>

#include "base/pool.h"
#include "kernels/select/select.h"

enum {
    /* A row is held if it has one column in this many. With sparser rows the bound, which grows
     * with every row, lets most columns of a text collection through. */
    SPARSEST = 8,
    SPARE_ITEMS = 1 << 20, /* the copies have at most as many items as `b`, and these more */
    TASK_COLUMNS = 2048,   /* whose sums of squares fit on the stack */
};

void ct_full_rows_release(ct_full_rows *full) {
    ct_array_release(&full->ids);
    ct_array_release(&full->values);
    ct_array_release(&full->norms);
}

double ct_norm_bound(double squares, int64_t count) {
    return sqrt(squares) * (1 + (double)(count + 2) * FLT_EPSILON) + 0x1p-40;
}

/* Counts the rows of `shortest` entries or more, and lists them unless `ids` is NULL. */
static int64_t find_rows(int64_t *ids, const ct_sparse *b, int64_t shortest) {
    ct_array outer = b->outer;
    int64_t count = 0;
    for (int64_t row = 0; row < b->shape[0]; row++) {
        if (ct_index(outer, row + 1) - ct_index(outer, row) < shortest) continue;
        if (ids) ids[count] = row;
        count++;
    }
    return count;
}

typedef struct {
    const ct_full_rows *full;
    const ct_sparse *b;
} copying;

static ct_status copy_row(void *context, int64_t i, int worker, ct_error *error) {
    (void)worker, (void)error;
    const copying *job = context;
    const ct_sparse *b = job->b;
    const int32_t *columns = b->inner.data;
    int64_t row = ct_index(job->full->ids, i), size = ct_item_size(b->values.dtype);
    void *copy = ct_array_item(&job->full->values, i * job->full->stride);
    memset(copy, 0, (size_t)(job->full->stride * size));
    for (int64_t p = ct_index(b->outer, row), end = ct_index(b->outer, row + 1); p < end; p++)
        ct_move_item(copy, columns[p], b->values.data, p, size);
    return CT_OK;
}

static ct_status bound_columns(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const ct_full_rows *full = ((const copying *)context)->full;
    int64_t first = task * TASK_COLUMNS, count = ct_min(TASK_COLUMNS, full->stride - first);
    bool is_single = full->values.dtype == CT_F32;
    double squares[TASK_COLUMNS] = {0};
    for (int64_t i = 0; i < full->ids.length; i++) {
        const void *items = ct_array_item(&full->values, i * full->stride + first);
        for (int64_t col = 0; col < count; col++) {
            double x = is_single ? ((const float *)items)[col] : ((const double *)items)[col];
            squares[col] += x * x;
        }
    }
    for (int64_t col = 0; col < count; col++)
        squares[col] = ct_norm_bound(squares[col], full->ids.length);
    ct_cast(full->norms.dtype, ct_array_item(&full->norms, first), CT_F64, squares, sizeof(double),
            count);
    return CT_OK;
}

ct_status ct_full_rows_new(ct_full_rows *out, const ct_sparse *b, ct_error *error) {
    ct_dtype dtype = b->values.dtype;
    if ((dtype != CT_F32 && dtype != CT_F64) || !b->canonical || !b->values.length) return CT_OK;
    out->stride = ct_round_up(b->shape[1], CT_SIFT_STEP);
    out->shortest = out->stride / SPARSEST;
    int64_t count, most = (b->values.length + SPARE_ITEMS) / out->stride;
    while ((count = find_rows(NULL, b, out->shortest)) > most)
        out->shortest += out->shortest / 4 + 1;
    if (!count) return CT_OK;
    CT_TRY(ct_array_new(&out->ids, CT_I64, count, error));
    CT_TRY(ct_array_new(&out->values, dtype, count * out->stride, error));
    CT_TRY(ct_array_new(&out->norms, dtype, out->stride, error));
    find_rows(out->ids.data, b, out->shortest);
    copying job = {out, b};
    int threads = ct_threads_for(out->values.length);
    CT_TRY(ct_parallel_for(threads, count, copy_row, &job, error));
    return ct_parallel_for(threads, ct_ceil_div(out->stride, TASK_COLUMNS), bound_columns, &job,
                           error);
}
