#include "formats/densify.h"

#include "base/interrupt.h"
#include "base/pool.h"
#include "formats/validate.h"

CT_INLINE void add_value(ct_dtype dtype, void *sum, const void *values, int64_t p) {
    if (dtype == CT_F32)
        *(float *)sum += ((const float *)values)[p];
    else if (dtype == CT_F64)
        *(double *)sum += ((const double *)values)[p];
    else
        ct_dtypes[dtype].add(sum, (const char *)values + p * ct_item_size(dtype));
}

static ct_status add_coords(const ct_dense *dense, const ct_sparse *a, ct_error *error) {
    for (int64_t p = 0; p < a->values.length; p++) {
        char *cell = dense->data;
        for (int axis = 0; axis < a->ndim; axis++) {
            int64_t index = ct_index_once(a->coords[axis], p * a->coord_step);
            if (!ct_in_range(index, a->shape[axis])) return ct_indices_changed(a, error);
            cell += index * dense->strides[axis];
        }
        add_value(dense->dtype, cell, a->values.data, p);
        CT_TRY(ct_poll_every(p, error));
    }
    return CT_OK;
}

typedef struct {
    const ct_dense *dense;
    const ct_sparse *a;
    int64_t tasks;
} densify_job;

CT_INLINE bool add_lines_as(const densify_job *job, int64_t task, ct_dtype dtype, int64_t height,
                            int64_t width) {
    const ct_sparse *a = job->a;
    const void *values = a->values.data;
    ct_array inner = a->inner;
    int64_t down = job->dense->strides[a->format == CT_CSC];
    int64_t across = job->dense->strides[a->format != CT_CSC];
    int64_t length = ct_line_length(a), last = ct_split_lines(a, job->tasks, task + 1);
    for (int64_t line = ct_split_lines(a, job->tasks, task), start, end; line < last; line++) {
        if (!ct_line_bounds(a, line, &start, &end)) return false;
        char *first = (char *)job->dense->data + line * height * down;
        for (int64_t p = start, stop = end; p < stop; p++) {
            int64_t index = ct_index_once(inner, p);
            if (!ct_in_range(index, length)) return false;
            for (int64_t r = 0; r < height; r++)
                for (int64_t c = 0; c < width; c++)
                    add_value(dtype, first + r * down + (index * width + c) * across, values,
                              (p * height + r) * width + c);
        }
    }
    return true;
}

static ct_status add_lines(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const densify_job *job = context;
    const ct_sparse *a = job->a;
    ct_dtype dtype = a->values.dtype;
    bool valid = a->format == CT_BSR ? add_lines_as(job, task, dtype, a->block[0], a->block[1])
                 : dtype == CT_F32   ? add_lines_as(job, task, CT_F32, 1, 1)
                 : dtype == CT_F64   ? add_lines_as(job, task, CT_F64, 1, 1)
                                     : add_lines_as(job, task, dtype, 1, 1);
    return valid ? CT_OK : ct_indices_changed(a, error);
}

ct_status ct_sparse_add_to_dense(const ct_dense *dense, const ct_sparse *a, ct_error *error) {
    if (a->format == CT_COO) return add_coords(dense, a, error);
    /* In a fresh array, the first write to each page costs far more than the entries do. */
    int64_t pages = ct_min(a->values.length, ct_shape_size(2, a->shape) / 1024);
    int64_t work = 2 * ct_sparse_work(a) + 200 * pages;
    int threads = ct_threads_for(work);
    densify_job job = {dense, a, ct_tasks_for(work, threads)};
    return ct_parallel_for(threads, job.tasks, add_lines, &job, error);
}
