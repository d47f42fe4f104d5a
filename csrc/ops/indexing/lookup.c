#include "ops/indexing/lookup.h"

#include "base/pool.h"
#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/indexing/take.h"
#include "ops/line_tasks.h"

/* Point i is points[axis][i] or, with no list, origin[axis] + i. */
typedef struct {
    void *to;
    const ct_sparse *a;
    const int64_t *const *points;
    int64_t origin[2];
    int64_t count, tasks;
    atomic_bool *inexact; /* set where duplicates wrapped or were rounded as they were added */
} search;

CT_INLINE int64_t point_at(const search *job, int axis, int64_t i) {
    return job->points ? job->points[axis][i] : job->origin[axis] + i;
}

enum {
    SHORT_LINE = 12,  /* up to here a scan, whose reads do not wait for each other, beats halving */
    SEARCH_WORK = 16, /* for each point, in the units of base/threads.h */
    FEW_POINTS = 8,   /* sorting costs about as much as this many scans of the entries */
};

static const _Alignas(CT_MAX_ITEM_SIZE) char zero[CT_MAX_ITEM_SIZE];

static void add_entry(const search *job, int64_t i, int64_t p) {
    const ct_dtype_info *type = &ct_dtypes[job->a->values.dtype];
    if (type->add((char *)job->to + i * type->size, ct_array_item(&job->a->values, p)))
        atomic_store_explicit(job->inexact, true, memory_order_relaxed);
}

/* The position of `index` among the sorted entries p to stop - 1, or a negative number. */
CT_INLINE int64_t find_sorted(ct_array inner, int64_t p, int64_t stop, int64_t index) {
    if (stop - p > SHORT_LINE) {
        if (ct_index_once(inner, p) < index) p = ct_lower_bound(inner, 1, p, stop - 1, index);
        stop = p + 1;
    }
    int64_t match = -1;
    for (; p < stop; p++)
        match = ct_index_once(inner, p) == index ? p : match;
    return match;
}

CT_INLINE bool search_lines_as(ct_dtype width, int64_t size, bool listed, const search *job,
                               int64_t first, int64_t last) {
    const ct_sparse *a = job->a;
    ct_array outer = ct_with_width(a->outer, width), inner = ct_with_width(a->inner, width);
    int axis = ct_line_axis(a);
    const int64_t *lines = listed ? job->points[axis] : NULL;
    const int64_t *indices = listed ? job->points[!axis] : NULL;
    int64_t first_line = job->origin[axis], first_index = job->origin[!axis];
    const void *values = a->values.data;
    void *to = job->to;
    bool sorted = a->canonical;
    if (!size) size = ct_item_size(a->values.dtype);
    for (int64_t i = first; i < last; i++) {
        int64_t line = listed ? lines[i] : first_line + i;
        int64_t index = listed ? indices[i] : first_index + i;
        int64_t p = ct_index_once(outer, line), stop = ct_index_once(outer, line + 1);
        if ((uint64_t)p > (uint64_t)stop || (uint64_t)stop > (uint64_t)inner.length) return false;
        int64_t match = sorted ? find_sorted(inner, p, stop, index) : -1;
        ct_move_item(to, i, match < 0 ? zero : values, ct_max(match, 0), size);
        for (; CT_UNLIKELY(!sorted) && p < stop; p++)
            if (ct_index_once(inner, p) == index) add_entry(job, i, p);
    }
    return true;
}

CT_INLINE bool search_lines(ct_dtype width, int64_t size, const search *job, int64_t first,
                            int64_t last) {
    return job->points ? search_lines_as(width, size, true, job, first, last)
                       : search_lines_as(width, size, false, job, first, last);
}

static void search_coordinates(const search *job, int64_t i) {
    const ct_sparse *a = job->a;
    int64_t start = 0, stop = a->values.length, step = a->coord_step;
    for (int axis = 0; a->canonical && axis < a->ndim; axis++) {
        start = ct_lower_bound(a->coords[axis], step, start, stop, point_at(job, axis, i));
        stop = ct_lower_bound(a->coords[axis], step, start, stop, point_at(job, axis, i) + 1);
    }
    ct_move_item(job->to, i, zero, 0, ct_item_size(a->values.dtype));
    for (int64_t p = start; p < stop; p++) {
        int axis = 0;
        while (axis < a->ndim && ct_index_once(a->coords[axis], p * step) == point_at(job, axis, i))
            axis++;
        if (axis == a->ndim) add_entry(job, i, p);
    }
}

static ct_status search_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const search *job = context;
    const ct_sparse *a = job->a;
    int64_t first = ct_split_point(job->count, job->tasks, task);
    int64_t last = ct_split_point(job->count, job->tasks, task + 1);
    if (a->format == CT_COO) {
        for (int64_t i = first; i < last; i++)
            search_coordinates(job, i);
        return CT_OK;
    }
    bool valid = CT_SPECIALISE(ct_is_narrow(a), ct_item_size(a->values.dtype), search_lines, job,
                               first, last);
    return valid ? CT_OK : ct_indices_changed(a, error);
}

static ct_status run_search(search job, ct_error *error) {
    int64_t work = ct_mul_sat(job.count, SEARCH_WORK);
    int threads = ct_threads_for(work);
    job.tasks = ct_max(1, ct_tasks_for(work, threads));
    return ct_parallel_for(threads, job.tasks, search_task, &job, error);
}

/* Whether scanning unsorted entries for each point would cost more than sorting them once. */
static bool is_worth_sorting(const search *job) {
    const ct_sparse *a = job->a;
    if (a->canonical || job->count <= FEW_POINTS) return false;
    if (a->format == CT_COO) return true;
    int64_t scanned = 0, start, stop;
    for (int64_t i = 0; job->points && i < job->count; i++)
        if (ct_line_bounds(a, job->points[ct_line_axis(a)][i], &start, &stop))
            scanned = ct_add_sat(scanned, stop - start);
    return scanned / FEW_POINTS > ct_sparse_work(a);
}

static ct_status find_points(search job, ct_error *error) {
    atomic_bool inexact = false;
    job.inexact = &inexact;
    if (job.a->format != CT_BSR && !is_worth_sorting(&job)) {
        CT_TRY(run_search(job, error));
        if (!inexact || job.a->canonical) return CT_OK;
    }
    CT_SCOPED(ct_sparse) sorted = {0};
    CT_TRY(ct_sparse_canonical(&sorted, job.a, ct_working_format(job.a), error));
    job.a = &sorted;
    return run_search(job, error);
}

ct_status ct_sparse_lookup(void *to, const ct_sparse *a, const int64_t *const *points,
                           int64_t count, ct_error *error) {
    if (a->format != CT_BSR || count != 1)
        return find_points((search){to, a, points, .count = count}, error);
    CT_SCOPED(ct_sparse) row = {0};
    CT_TRY(ct_sparse_take(&row, a, 0, &(ct_selection){points[0][0], 1, 1, NULL}, error));
    return find_points((search){to, &row, .origin = {0, points[1][0]}, .count = 1}, error);
}

ct_status ct_sparse_lookup_diagonal(void *to, const ct_sparse *a, int64_t row, int64_t col,
                                    int64_t count, ct_error *error) {
    return find_points((search){to, a, NULL, {row, col}, .count = count}, error);
}

typedef struct {
    void *to;
    const char *from;
    const ct_sparse *a;
    int64_t size;
    int64_t strides[CT_MAX_RANK]; /* of the dense operand along each axis of `a`, in bytes */
} sampling;

CT_INLINE bool sample_lines_as(ct_dtype width, int64_t size, const sampling *job, int64_t first,
                               int64_t last) {
    ct_array outer = job->a->outer, inner = ct_with_width(job->a->inner, width);
    int line_axis = ct_line_axis(job->a);
    int64_t line_stride = job->strides[line_axis], stride = job->strides[!line_axis];
    void *to = job->to;
    if (!size) size = job->size;
    int64_t lines_at_once = line_stride ? 1 : last - first;
    for (int64_t line = first, p = ct_index(outer, first); line < last; line += lines_at_once) {
        const char *from = job->from + line * line_stride;
        int64_t stop = ct_index(outer, line + lines_at_once);
        if (stride) {
            for (; p < stop; p++)
                ct_move_item(to, p, from + ct_index(inner, p) * stride, 0, size);
        } else if (p < stop) {
            char item[CT_MAX_ITEM_SIZE] = {0};
            ct_move_item(item, 0, from, 0, size);
            for (; p < stop; p++)
                ct_move_item(to, p, item, 0, size);
        }
    }
    return true;
}

static void sample_lines(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const sampling *job = context;
    (void)CT_SPECIALISE(job->a->inner.dtype == CT_I32, job->size, sample_lines_as, job, first,
                        last);
}

ct_status ct_sample_dense(ct_array *out, const ct_dense *dense, const ct_sparse *a,
                          ct_error *error) {
    CT_TRY(ct_array_new(out, dense->dtype, a->values.length, error));
    if (!out->length) return CT_OK;
    sampling job = {out->data, dense->data, a, ct_item_size(dense->dtype), {0}};
    for (int axis = 0; axis < dense->ndim; axis++)
        if (dense->shape[axis] > 1)
            job.strides[a->ndim - dense->ndim + axis] = dense->strides[axis];
    if (a->format != CT_COO)
        return ct_for_lines(&a->outer, ct_threads_for_lines(&a->outer), sample_lines, &job, error);
    for (int64_t p = 0; p < out->length; p++) {
        const char *from = job.from;
        for (int axis = 0; axis < a->ndim; axis++)
            from += ct_index(a->coords[axis], p) * job.strides[axis];
        ct_move_item(job.to, p, from, 0, job.size);
    }
    return CT_OK;
}
