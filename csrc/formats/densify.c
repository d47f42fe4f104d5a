#include "formats/densify.h"

#include "base/interrupt.h"
#include "base/pool.h"
#include "formats/convert.h"
#include "formats/validate.h"

/* In a fresh array, the first write to each page costs far more than the entries do. */
enum { ITEMS_PER_PAGE = 1024, WORK_PER_PAGE = 200, WORK_PER_ENTRY = 2 };

typedef struct {
    const ct_dense *dense;
    const ct_sparse *a;
    int64_t tasks;
    atomic_bool wrapped; /* whether an integer did, on the way to its total */
} densify_job;

CT_INLINE void add_value(densify_job *job, bool distinct, ct_dtype dtype, void *sum,
                         const void *values, int64_t p) {
    if (distinct) /* reading first would make a fresh page fault twice */
        ct_move_item(sum, 0, values, p,
                     dtype == CT_F32   ? 4
                     : dtype == CT_F64 ? 8
                                       : ct_item_size(dtype));
    else if (dtype == CT_F32)
        *(float *)sum += ((const float *)values)[p];
    else if (dtype == CT_F64)
        *(double *)sum += ((const double *)values)[p];
    else if (ct_dtypes[dtype].add(sum, (const char *)values + p * ct_item_size(dtype)))
        atomic_store_explicit(&job->wrapped, true, memory_order_relaxed);
}

static ct_status add_coords(densify_job *job, ct_error *error) {
    const ct_dense *dense = job->dense;
    const ct_sparse *a = job->a;
    for (int64_t p = 0; p < a->values.length; p++) {
        char *cell = dense->data;
        for (int axis = 0; axis < a->ndim; axis++) {
            int64_t index = ct_index_once(a->coords[axis], p * a->coord_step);
            if (!ct_in_range(index, a->shape[axis])) return ct_indices_changed(a, error);
            cell += index * dense->strides[axis];
        }
        add_value(job, a->canonical, dense->dtype, cell, a->values.data, p);
        CT_TRY(ct_poll_every(p, error));
    }
    return CT_OK;
}

CT_INLINE bool add_lines_as(densify_job *job, int64_t task, ct_dtype dtype, int64_t height,
                            int64_t width) {
    const ct_sparse *a = job->a;
    const bool distinct = a->canonical;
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
                    add_value(job, distinct, dtype, first + r * down + (index * width + c) * across,
                              values, (p * height + r) * width + c);
        }
    }
    return true;
}

static ct_status add_lines(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    densify_job *job = context;
    const ct_sparse *a = job->a;
    ct_dtype dtype = a->values.dtype;
    bool valid = a->format == CT_BSR ? add_lines_as(job, task, dtype, a->block[0], a->block[1])
                 : dtype == CT_F32   ? add_lines_as(job, task, CT_F32, 1, 1)
                 : dtype == CT_F64   ? add_lines_as(job, task, CT_F64, 1, 1)
                                     : add_lines_as(job, task, dtype, 1, 1);
    return valid ? CT_OK : ct_indices_changed(a, error);
}

static ct_status add_entries(densify_job *job, ct_error *error) {
    const ct_sparse *a = job->a;
    if (a->format == CT_COO) return add_coords(job, error);
    int64_t pages = ct_min(a->values.length, ct_shape_size(2, a->shape) / ITEMS_PER_PAGE);
    int64_t work = WORK_PER_ENTRY * ct_sparse_work(a) + WORK_PER_PAGE * pages;
    int threads = ct_threads_for(work);
    job->tasks = ct_tasks_for(work, threads);
    return ct_parallel_for(threads, job->tasks, add_lines, job, error);
}

ct_status ct_sparse_add_to_dense(const ct_dense *dense, const ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_sparse) summed = {0};
    if (a->values.dtype == CT_F16 && !a->canonical) { /* so that each total is rounded once */
        CT_TRY(ct_sparse_canonical(&summed, a, a->format, error));
        return add_entries(&(densify_job){.dense = dense, .a = &summed}, error);
    }
    densify_job job = {.dense = dense, .a = a};
    CT_TRY(add_entries(&job, error));
    /* An integer that wrapped may have wrapped back. Summing the duplicates finds out. */
    return job.wrapped && !a->canonical ? ct_sparse_canonical(&summed, a, a->format, error) : CT_OK;
}
