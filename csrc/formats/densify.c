/* Between sparse tensors and dense memory. */
#include "formats/convert.h"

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

CT_INLINE bool add_line(const densify_job *job, int64_t line, int64_t height, int64_t width) {
    const ct_sparse *a = job->a;
    int64_t down = job->dense->strides[a->format == CT_CSC];
    int64_t across = job->dense->strides[a->format != CT_CSC];
    int64_t length = ct_line_length(a), start, end;
    if (!ct_line_bounds(a, line, &start, &end)) return false;
    for (int64_t p = start; p < end; p++) {
        int64_t index = ct_index_once(a->inner, p);
        if (!ct_in_range(index, length)) return false;
        char *corner = (char *)job->dense->data + line * height * down + index * width * across;
        for (int64_t r = 0; r < height; r++)
            for (int64_t c = 0; c < width; c++)
                add_value(a->values.dtype, corner + r * down + c * across, a->values.data,
                          (p * height + r) * width + c);
    }
    return true;
}

static ct_status add_lines(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const densify_job *job = context;
    const ct_sparse *a = job->a;
    int64_t end = ct_split_lines(a, job->tasks, task + 1);
    for (int64_t line = ct_split_lines(a, job->tasks, task); line < end; line++)
        if (!(a->format == CT_BSR ? add_line(job, line, a->block[0], a->block[1])
                                  : add_line(job, line, 1, 1)))
            return ct_indices_changed(a, error);
    return CT_OK;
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

/* ---- From dense, in one pass, since its owner could change it between two ---- */

enum { CHUNK = 1024 };

typedef struct {
    ct_array positions, values;
    int64_t count;
} found_entries;

static void found_entries_release(found_entries *found) {
    ct_array_release(&found->positions);
    ct_array_release(&found->values);
}

/* Appends the non-zeros among n <= CHUNK elements, numbering them from `first`. */
static ct_status find_nonzeros(found_entries *found, const char *elements, int64_t stride,
                               int64_t n, int64_t first, ct_error *error) {
    uint8_t flags[CHUNK];
    ct_dtype dtype = found->values.dtype;
    int64_t to = found->count, end = to + ct_dtypes[dtype].flag_nonzero(flags, elements, stride, n);
    CT_TRY(ct_array_reserve(&found->positions, end, error));
    CT_TRY(ct_array_reserve(&found->values, end, error));
    for (int64_t i = 0, size = ct_item_size(dtype); to < end; to += flags[i++]) {
        ct_set_index(found->positions, to, first + i);
        ct_move_item(found->values.data, to, elements + i * stride, 0, size);
    }
    found->count = end;
    return CT_OK;
}

/* Where a row starts, counting rows across all the axes but the last. */
static const char *row_start(const ct_dense *dense, int64_t row) {
    const char *start = dense->data;
    for (int axis = dense->ndim - 2; axis >= 0; row /= dense->shape[axis--])
        start += row % dense->shape[axis] * dense->strides[axis];
    return start;
}

/* With `outer`, positions count from each row's start and the rows' ends are recorded there. */
static ct_status scan_rows(found_entries *found, const ct_dense *dense, const ct_array *outer,
                           ct_error *error) {
    int64_t width = dense->shape[dense->ndim - 1], stride = dense->strides[dense->ndim - 1];
    int64_t rows = width ? ct_shape_size(dense->ndim - 1, dense->shape) : 0, chunks = 0;
    for (int64_t row = 0; row < rows; row++) {
        const char *start = row_start(dense, row);
        for (int64_t col = 0; col < width; col += CHUNK) {
            CT_TRY(find_nonzeros(found, start + col * stride, stride, ct_min(CHUNK, width - col),
                                 outer ? col : row * width + col, error));
            if (++chunks % 1024 == 0) CT_TRY(ct_poll_interrupt(error));
        }
        if (outer) ct_set_index(*outer, row + 1, found->count);
    }
    CT_TRY(ct_array_resize(&found->positions, found->count, error));
    return ct_array_resize(&found->values, found->count, error);
}

ct_status ct_sparse_from_dense(ct_sparse *out, const ct_dense *dense, ct_error *error) {
    CT_SCOPED(found_entries) found = {.positions.dtype = CT_I64, .values.dtype = dense->dtype};
    if (dense->ndim != 2) {
        CT_TRY(scan_rows(&found, dense, NULL, error));
        CT_TRY(ct_coo_new_indices(out, dense->ndim, dense->shape, found.count, error));
        out->values = ct_array_move(&found.values);
        return ct_coo_unravel(out, &found.positions, error);
    }
    CT_SCOPED(ct_array) outer = {0};
    found.positions.dtype = ct_index_dtype(dense->shape[1]);
    CT_TRY(ct_array_zeros(&outer, CT_I64, dense->shape[0] + 1, error));
    CT_TRY(scan_rows(&found, dense, &outer, error));
    *out = (ct_sparse){CT_CSR, 2, true, {dense->shape[0], dense->shape[1]}, .block = {1, 1}};
    out->values = ct_array_move(&found.values);
    out->inner = ct_array_move(&found.positions);
    ct_dtype index = ct_index_dtype(ct_max(found.count, dense->shape[1]));
    return ct_array_copy(&out->outer, &outer, index, error);
}
