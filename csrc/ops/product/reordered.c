/* Products of a matrix that was packed with its rows in another order. */
#include "base/pool.h"
#include "ops/product/product.h"

/* Row i of `to` is row ids[i] of `from`. Each task writes rows that lie together. */
typedef struct {
    ct_matrix to, from;
    const int32_t *ids;
    int64_t tasks;
} picking;

CT_INLINE void pick_items(const picking job, int64_t first, int64_t end, int64_t cols,
                          int64_t size) {
    for (int64_t row = first; row < end; row++)
        for (int64_t col = 0; col < cols; col++)
            ct_move_item(ct_matrix_item(&job.to, row, col), 0,
                         ct_matrix_item(&job.from, job.ids[row], col), 0, size);
}

static ct_status pick_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const picking *job = context;
    const int64_t first = ct_split_point(job->to.rows, job->tasks, task);
    const int64_t end = ct_split_point(job->to.rows, job->tasks, task + 1);
    const int64_t size = ct_item_size(job->to.dtype), cols = job->to.cols;
    if (cols == 1 && size == 4)
        pick_items(*job, first, end, 1, 4);
    else if (cols == 1 && size == 8)
        pick_items(*job, first, end, 1, 8);
    else if (job->to.col_stride == size && job->from.col_stride == size)
        pick_items(*job, first, end, 1, cols * size);
    else
        pick_items(*job, first, end, cols, size);
    return CT_OK;
}

static ct_status pick_rows(ct_matrix to, ct_matrix from, const ct_array *ids, ct_error *error) {
    int64_t work = to.rows * ct_ceil_div(to.cols * ct_item_size(to.dtype), 8);
    int threads = ct_lean_threads_for(work);
    picking job = {to, from, ids->data, ct_tasks_for(work, threads)};
    return ct_parallel_for(threads, job.tasks, pick_task, &job, error);
}

/* Points `m` to fresh rows in `room`, of the same shape and dtype. */
static ct_status relocate(ct_matrix *m, ct_array *room, ct_error *error) {
    CT_TRY(ct_array_new(room, m->dtype, ct_mul_sat(m->rows, m->cols), error));
    m->data = room->data;
    m->col_stride = ct_item_size(m->dtype);
    m->row_stride = m->cols * m->col_stride;
    return CT_OK;
}

ct_status ct_multiply_reordered(const ct_packed *a, const ct_row_order *order,
                                const ct_product *product, ct_error *error) {
    if (product->y.cols == 0) return CT_OK;
    ct_product moved = *product;
    CT_SCOPED(ct_array) y = {0};
    CT_SCOPED(ct_array) addend = {0};
    CT_TRY(relocate(&moved.y, &y, error));
    if (product->addend.data) {
        CT_TRY(relocate(&moved.addend, &addend, error));
        CT_TRY(pick_rows(moved.addend, product->addend, &order->rows, error));
    }
    CT_TRY(ct_multiply_packed(a, &moved, error));
    return pick_rows(product->y, moved.y, &order->places, error);
}
