/* Each task takes a run of the elements, in row-major order: once to count and once to store.
 * Their owner may change them in between, so the second pass checks the count. */
#include "formats/sparsify.h"

#include "base/pool.h"

enum {
    CHUNK = 1024,             /* elements whose flags and places stay in the first-level cache */
    GROUP = sizeof(uint64_t), /* flags that one comparison skips */
    ELEMENTS_PER_WORK = 4,    /* in the units of base/threads.h */
};

typedef struct {
    const ct_dense *dense;
    ct_sparse *out; /* NULL while counting */
    int64_t size, tasks;
    int64_t *starts; /* of each task's entries, and then their number */
} sparsify_job;

/* Lists which of n flags are set. `flags` has room to be padded to whole groups. */
static void list_flags(uint16_t *places, uint8_t *flags, int64_t n) {
    memset(flags + n, 0, GROUP);
    for (int64_t group = 0; group < n; group += GROUP) {
        uint64_t any;
        memcpy(&any, flags + group, GROUP);
        if (!any) continue;
        for (int64_t i = group; i < group + GROUP; i++) {
            *places = (uint16_t)i;
            places += flags[i];
        }
    }
}

/* Stores, as entries from `at` on, the `count` elements that lie `places` after `elements`, which
 * is at `index`. */
static void store(const sparsify_job *job, int64_t at, const int64_t *index, const char *elements,
                  const uint16_t *places, int64_t count) {
    const ct_sparse *out = job->out;
    int last = out->ndim - 1;
    ct_array along = out->format == CT_COO ? out->coords[last] : out->inner;
    void *values = out->values.data;
    int64_t size = ct_item_size(out->values.dtype), stride = job->dense->strides[last];
    for (int64_t i = 0, first = index[last]; i < count; i++)
        ct_set_index(along, at + i, first + places[i]);
    for (int64_t i = 0; i < count; i++)
        ct_move_item(values, at + i, elements + places[i] * stride, 0, size);
    for (int axis = 0; out->format == CT_COO && axis < last; axis++)
        for (int64_t i = 0; i < count; i++)
            ct_set_index(out->coords[axis], at + i, index[axis]);
}

/* Finds the element at a row-major position: its index, and its address. */
static const char *locate(int64_t *index, const ct_dense *dense, int64_t position) {
    const char *element = dense->data;
    for (int axis = dense->ndim - 1; axis >= 0; position /= dense->shape[axis--]) {
        index[axis] = position % dense->shape[axis];
        element += index[axis] * dense->strides[axis];
    }
    return element;
}

static ct_status changed(ct_error *error) {
    return ct_fail(error, CT_INVALID, "the dense array was changed while it was being read");
}

static ct_status scan(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const sparsify_job *job = context;
    const ct_dense *dense = job->dense;
    int last = dense->ndim - 1;
    int64_t stop = ct_split_point(job->size, job->tasks, task + 1);
    int64_t at = job->out ? job->starts[task] : 0, index[CT_MAX_RANK] = {0};
    uint8_t flags[CHUNK + GROUP];
    uint16_t places[CHUNK + 1];
    for (int64_t position = ct_split_point(job->size, job->tasks, task); position < stop;) {
        const char *elements = locate(index, dense, position);
        int64_t n = ct_min(CHUNK, ct_min(stop - position, dense->shape[last] - index[last]));
        int64_t count =
            ct_dtypes[dense->dtype].flag_nonzero(flags, elements, dense->strides[last], n);
        if (job->out && count) {
            if (at + count > job->starts[task + 1]) return changed(error);
            list_flags(places, flags, n);
            store(job, at, index, elements, places, count);
        }
        at += count;
        position += n;
        if (job->out && dense->ndim == 2 && index[1] + n == dense->shape[1])
            ct_set_index(job->out->outer, index[0] + 1, at);
    }
    if (!job->out) job->starts[task + 1] = at;
    return at == job->starts[task + 1] ? CT_OK : changed(error);
}

ct_status ct_sparse_from_dense(ct_sparse *out, const ct_dense *dense, ct_error *error) {
    int64_t size = ct_shape_size(dense->ndim, dense->shape);
    int threads = ct_threads_for(size / ELEMENTS_PER_WORK);
    sparsify_job job = {dense, .size = size,
                        .tasks = ct_tasks_for(size / ELEMENTS_PER_WORK, threads)};
    CT_SCOPED(ct_array) starts = {0};
    CT_TRY(ct_array_zeros(&starts, CT_I64, job.tasks + 1, error));
    job.starts = starts.data;
    CT_TRY(ct_parallel_for(threads, job.tasks, scan, &job, error));
    for (int64_t task = 0; task < job.tasks; task++)
        job.starts[task + 1] += job.starts[task];

    int64_t nnz = job.starts[job.tasks];
    const int64_t *shape = dense->shape;
    CT_TRY(dense->ndim == 2
               ? ct_compressed_new(out, CT_CSR, dense->dtype, shape[0], shape[1], nnz, error)
               : ct_coo_new(out, dense->dtype, dense->ndim, shape, nnz, error));
    out->canonical = true;
    job.out = out;
    if (nnz) return ct_parallel_for(threads, job.tasks, scan, &job, error);
    if (dense->ndim == 2) memset(out->outer.data, 0, (size_t)ct_array_bytes(&out->outer));
    return CT_OK;
}
