/* Products of a matrix that was packed with its rows in another order. */
#include "base/pool.h"
#include "ops/product/product.h"

/* Item i of the vector `to` is item ids[i] of `from`. Each task writes items that lie together. */
typedef struct {
    ct_matrix to, from;
    const int32_t *ids;
    int64_t tasks;
} picking;

CT_INLINE void pick_items(const picking job, int64_t first, int64_t end, int64_t size) {
    for (int64_t row = first; row < end; row++)
        ct_move_item(ct_matrix_item(&job.to, row, 0), 0, ct_matrix_item(&job.from, job.ids[row], 0),
                     0, size);
}

static ct_status pick_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const picking *job = context;
    const int64_t first = ct_split_point(job->to.rows, job->tasks, task);
    const int64_t end = ct_split_point(job->to.rows, job->tasks, task + 1);
    const int64_t size = ct_item_size(job->to.dtype);
    if (size == 4)
        pick_items(*job, first, end, 4);
    else if (size == 8)
        pick_items(*job, first, end, 8);
    else
        pick_items(*job, first, end, size);
    return CT_OK;
}

static ct_status pick_rows(ct_matrix to, ct_matrix from, const ct_array *ids, ct_error *error) {
    int threads = ct_lean_threads_for(to.rows);
    picking job = {to, from, ids->data, ct_tasks_for(to.rows, threads)};
    return ct_parallel_for(threads, job.tasks, pick_task, &job, error);
}

/* Points `m` to a fresh vector in `room`, of the same length and dtype. */
static ct_status relocate(ct_matrix *m, ct_array *room, ct_error *error) {
    CT_TRY(ct_array_new(room, m->dtype, m->rows, error));
    m->data = room->data;
    m->row_stride = m->col_stride = ct_item_size(m->dtype);
    return CT_OK;
}

ct_status ct_multiply_reordered(const ct_packed *a, const ct_row_order *order,
                                const ct_product *product, ct_error *error) {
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
