#include "ops/reductions/order.h"

#include <math.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/filter.h"
#include "ops/id_map.h"
#include "ops/line_tasks.h"

typedef struct ordering ordering;

typedef struct {
    ct_lines_fn extreme_runs;
    bool (*extreme_scattered)(const ordering *job, const int64_t *sizes);
    int64_t (*find)(const ordering *job, int64_t g, int64_t start, int64_t stop, bool *is_zero);
    ct_lines_fn flag_top, list_top;
    int64_t candidate_size;
} kernels;

struct ordering {
    const ct_groups *groups;
    const kernels *use;
    const void *values;
    bool largest;
    int64_t length; /* of a group; 0 to leave absent elements out */
    ct_array outer;
    void *results;
    const void *extremes; /* for positions */
    void *heaps;          /* for the top k: one for each worker */
    int64_t k, heap_stride;
    int64_t width; /* of a row of listed positions */
};

#define VAL float
#define SSE(name) _mm_##name##_ps
#define TYPED(name) name##_f32
#define LOWEST (-INFINITY)
#define HIGHEST INFINITY
#include "ops/reductions/order.inc"

#define VAL double
#define SSE(name) _mm_##name##_pd
#define TYPED(name) name##_f64
#define LOWEST (-(double)INFINITY)
#define HIGHEST ((double)INFINITY)
#include "ops/reductions/order.inc"

#define VAL int32_t
#define TYPED(name) name##_i32
#define LOWEST INT32_MIN
#define HIGHEST INT32_MAX
#include "ops/reductions/order.inc"

#define VAL int64_t
#define TYPED(name) name##_i64
#define LOWEST INT64_MIN
#define HIGHEST INT64_MAX
#include "ops/reductions/order.inc"

#define VAL uint64_t
#define TYPED(name) name##_u64
#define LOWEST 0
#define HIGHEST UINT64_MAX
#include "ops/reductions/order.inc"

#define VAL double _Complex
#define TYPED(name) name##_c128
#define LOWEST __builtin_complex(-(double)INFINITY, -(double)INFINITY)
#define HIGHEST __builtin_complex((double)INFINITY, (double)INFINITY)
#include "ops/reductions/order.inc"

static const kernels *const kernels_for[CT_DTYPE_COUNT] = {
    [CT_F32] = &kernels_f32, [CT_F64] = &kernels_f64, [CT_I32] = &kernels_i32,
    [CT_I64] = &kernels_i64, [CT_U64] = &kernels_u64, [CT_C128] = &kernels_c128};

/* `values` in a dtype that has kernels and holds them exactly. */
static ct_status comparable(ct_array *out, const ct_array *values, ct_error *error) {
    ct_dtype dtype = values->dtype;
    if (!kernels_for[dtype])
        dtype = dtype == CT_C64 ? CT_C128 : dtype == CT_F16 ? CT_F32 : ct_promote(dtype, CT_I32);
    return ct_values_as(out, values, dtype, error);
}

static ct_status run_on_runs(ordering job, ct_lines_fn run, ct_error *error) {
    int64_t ends[2] = {0, job.groups->nnz};
    job.outer =
        job.groups->layout == CT_IN_RUNS ? job.groups->outer : (ct_array){ends, NULL, 2, CT_I64};
    return ct_for_lines(&job.outer, ct_threads_for_lines(&job.outer), run, &job, error);
}

static ct_status find_extremes(ct_array *out, const ct_groups *groups, const ct_array *values,
                               int64_t length, bool largest, ct_error *error) {
    CT_TRY(ct_array_new(out, values->dtype, groups->count, error));
    ordering job = {groups, kernels_for[values->dtype], values->data, largest,
                    length, .results = out->data};
    if (groups->layout != CT_SCATTERED) return run_on_runs(job, job.use->extreme_runs, error);
    CT_SCOPED(ct_array) sizes = {0};
    if (groups->nnz >= length) CT_TRY(ct_group_sizes(&sizes, groups, error));
    if (job.use->extreme_scattered(&job, sizes.data)) return CT_OK;
    return ct_indices_changed(groups->source, error);
}

ct_status ct_group_extremes(ct_array *out, const ct_groups *groups, const ct_array *values,
                            bool largest, ct_error *error) {
    CT_SCOPED(ct_array) keys = {0};
    CT_TRY(comparable(&keys, values, error));
    if (groups->layout != CT_ONE_GROUP || groups->nnz <= CT_BLOCK_LENGTH)
        return find_extremes(out, groups, &keys, groups->length, largest, error);
    CT_SCOPED(ct_groups) blocks = {0};
    CT_SCOPED(ct_array) partial = {0};
    CT_TRY(ct_groups_in_blocks(&blocks, groups, error));
    CT_TRY(find_extremes(&partial, &blocks, &keys, 0, largest, error));
    ct_groups rest = {groups->source, 1, .nnz = partial.length};
    bool has_absent = groups->nnz < groups->length;
    return find_extremes(out, &rest, &partial, has_absent ? INT64_MAX : 0, largest, error);
}

/* Where entry p lies within its group. Unsigned, since a borrowed index may be anything. */
static int64_t position_of(const ct_groups *groups, int64_t p) {
    const ct_sparse *a = groups->source;
    uint64_t position = 0;
    if (a->format == CT_COO) {
        for (int axis = 0; axis < a->ndim; axis++)
            position = position * (uint64_t)a->shape[axis] + (uint64_t)ct_index(a->coords[axis], p);
        return (int64_t)position;
    }
    if (groups->layout == CT_ONE_GROUP)
        position = (uint64_t)(ct_lower_bound(a->outer, 1, 0, a->outer.length, p + 1) - 1);
    return (int64_t)(position * (uint64_t)ct_line_length(a) + (uint64_t)ct_index_once(a->inner, p));
}

/* How many of the entries from `start` to `stop` fill the group's first places with no gap. */
static int64_t count_leading(const ct_groups *groups, int64_t start, int64_t stop) {
    int64_t low = 0, high = stop - start;
    while (low < high) {
        int64_t middle = low ? low + (high - low) / 2 : 0; /* the gap is most often at once */
        if (position_of(groups, start + middle) == middle)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void find_positions(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const ordering *job = context;
    for (int64_t g = first; g < last; g++) {
        int64_t start = ct_index(job->outer, g), stop = ct_index(job->outer, g + 1);
        bool is_zero;
        int64_t p = job->use->find(job, g, start, stop, &is_zero);
        ((int64_t *)job->results)[g] = is_zero || p == stop ? count_leading(job->groups, start, p)
                                                            : position_of(job->groups, p);
    }
}

ct_status ct_group_arg_extremes(ct_array *out, const ct_groups *groups, bool largest,
                                ct_error *error) {
    CT_SCOPED(ct_array) keys = {0};
    CT_SCOPED(ct_array) extremes = {0};
    CT_TRY(comparable(&keys, &groups->source->values, error));
    CT_TRY(ct_group_extremes(&extremes, groups, &keys, largest, error));
    CT_TRY(ct_array_new(out, CT_I64, groups->count, error));
    ordering job = {groups, kernels_for[keys.dtype], keys.data, .results = out->data,
                    .extremes = extremes.data};
    return run_on_runs(job, find_positions, error);
}

/* Pointers to the rows of a canonical CT_COO vector or matrix that have entries. */
static ct_status find_runs(ct_array *outer, const ct_sparse *a, ct_error *error) {
    int64_t nnz = a->values.length, runs = 0;
    CT_TRY(ct_array_new(outer, CT_I64, nnz + 1, error));
    for (int64_t p = 0; p < nnz; p++)
        if (p == 0 || (a->ndim == 2 && ct_index(a->coords[0], p) != ct_index(a->coords[0], p - 1)))
            ct_set_index(*outer, runs++, p);
    ct_set_index(*outer, runs, nnz);
    outer->length = runs + 1;
    return CT_OK;
}

/* Ranks the `values` of each run of job.outer, and flags or lists the best job.k. */
static ct_status rank_runs(ordering job, const ct_array *values, bool lists, ct_error *error) {
    CT_SCOPED(ct_array) keys = {0}, heaps = {0};
    job.k = ct_min(job.k, values->length);
    if (!job.k) return CT_OK;
    CT_TRY(comparable(&keys, values, error));
    const kernels *use = kernels_for[keys.dtype];
    int threads = ct_threads_for_lines(&job.outer);
    job.heap_stride = job.k + CT_CACHE_LINE;
    CT_TRY(ct_array_new(&heaps, CT_U8, threads * job.heap_stride * use->candidate_size, error));
    job.values = keys.data;
    job.heaps = heaps.data;
    return ct_for_lines(&job.outer, threads, lists ? use->list_top : use->flag_top, &job, error);
}

ct_status ct_rank_entries(int64_t *positions, const ct_array *outer, const ct_array *values,
                          int64_t width, ct_error *error) {
    ordering job = {.outer = *outer, .results = positions, .k = width, .width = width};
    return rank_runs(job, values, true, error);
}

static ct_status top_k_of_rows(ct_sparse *out, const ct_sparse *a, int64_t k, ct_error *error) {
    CT_SCOPED(ct_sparse) rows = {0};
    CT_SCOPED(ct_array) runs = {0}, flags = {0};
    bool few = a->format == CT_COO || ct_is_vast(a->shape[0], ct_sparse_work(a));
    CT_TRY(ct_sparse_guard(&rows, a, few && a->format != CT_CSR ? CT_COO : CT_CSR, true, error));
    if (rows.format == CT_COO) CT_TRY(find_runs(&runs, &rows, error));
    CT_TRY(ct_array_zeros(&flags, CT_U8, rows.values.length, error));
    ordering job = {
        .outer = rows.format == CT_COO ? runs : rows.outer, .results = flags.data, .k = k};
    CT_TRY(rank_runs(job, &rows.values, false, error));
    if (rows.format == ct_working_format(a)) return ct_sparse_filter(out, &rows, flags.data, error);
    CT_SCOPED(ct_sparse) kept = {0};
    CT_TRY(ct_sparse_filter(&kept, &rows, flags.data, error));
    return ct_sparse_convert(out, &kept, a->format, NULL, error);
}

ct_status ct_sparse_top_k(ct_sparse *out, const ct_sparse *a, int64_t k, int axis,
                          ct_error *error) {
    if (axis == a->ndim - 1) return top_k_of_rows(out, a, k, error);
    CT_SCOPED(ct_sparse) unpacked = {0}, turned = {0}, kept = {0};
    CT_TRY(ct_sparse_guard(&unpacked, a, ct_working_format(a), false, error));
    CT_TRY(ct_sparse_transpose(&turned, &unpacked, error));
    CT_TRY(top_k_of_rows(&kept, &turned, k, error));
    return ct_sparse_transpose(out, &kept, error);
}
