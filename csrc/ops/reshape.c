#include "ops/reshape.h"

#include "base/pool.h"
#include "formats/convert.h"
#include "ops/line_tasks.h"

ct_status ct_check_size(int ndim, const int64_t *shape, const char *purpose, ct_error *error) {
    if (ct_shape_size(ndim, shape) < INT64_MAX) return CT_OK;
    return ct_fail(error, CT_OVERFLOW,
                   "%s needs the number of elements of shape %s, which overflows int64", purpose,
                   ct_format_shape(ndim, shape).text);
}

static void ravel_run(int64_t *positions, const ct_sparse *a, uint64_t axes, int64_t start,
                      int64_t count) {
    memset(positions, 0, (size_t)count * sizeof *positions);
    for (int axis = 0; axis < a->ndim; axis++) {
        if (!(axes >> axis & 1)) continue;
        ct_array coords = a->coords[axis];
        for (int64_t i = 0, side = a->shape[axis]; i < count; i++)
            positions[i] = positions[i] * side + ct_index(coords, start + i);
    }
}

ct_status ct_coo_ravel(ct_array *out, const ct_sparse *a, uint64_t axes, ct_error *error) {
    if (__builtin_popcountll(axes) == 1) {
        *out = ct_array_share(&a->coords[__builtin_ctzll(axes)]);
        return CT_OK;
    }
    CT_TRY(ct_array_new(out, CT_I64, a->values.length, error));
    ravel_run(out->data, a, axes, 0, out->length);
    return CT_OK;
}

/* Divides each position by `side`, and writes the remainders to `coords` from `start` on. Where
 * they are small, a product with 2^64 / side, rounded up, gives the exact quotient much sooner. */
static void split_off_axis(int64_t *positions, int64_t count, int64_t side, int64_t size,
                           ct_array coords, int64_t start) {
    bool multiplies = side > 1 && ct_mul_sat(side, size) < INT64_MAX;
    uint64_t reciprocal = UINT64_MAX / (uint64_t)side + 1;
    for (int64_t i = 0; i < count; i++) {
        int64_t quotient = multiplies
                               ? (int64_t)((__uint128_t)(uint64_t)positions[i] * reciprocal >> 64)
                               : positions[i] / side;
        ct_set_index(coords, start + i, positions[i] - quotient * side);
        positions[i] = quotient;
    }
}

/* Positions are worked out a block at a time, which stays in the first-level cache. */
enum { BLOCK = 1024, WORK_PER_ENTRY = 2 };

typedef struct {
    const ct_sparse *a, *out;
    int64_t tasks;
} reshaping;

static ct_status reshape_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const reshaping *job = context;
    const ct_sparse *a = job->a, *out = job->out;
    int64_t positions[BLOCK], size = ct_shape_size(a->ndim, a->shape);
    int64_t stop = ct_split_point(a->values.length, job->tasks, task + 1);
    for (int64_t p = ct_split_point(a->values.length, job->tasks, task); p < stop; p += BLOCK) {
        int64_t count = ct_min(BLOCK, stop - p);
        ravel_run(positions, a, UINT64_MAX, p, count);
        for (int axis = out->ndim - 1; axis > 0; axis--)
            split_off_axis(positions, count, out->shape[axis], size, out->coords[axis], p);
        ct_copy_indices(out->coords[0], p, (ct_array){positions, NULL, count, CT_I64}, 0, count, 0);
    }
    return CT_OK;
}

/* `a` as private coordinates. Values stay shared only if no owner would sort them. */
static ct_status as_coordinates(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    if (a->format == CT_CSR) return ct_sparse_list_entries(out, a, true, error);
    CT_TRY(ct_sparse_guard(out, a, CT_COO, false, error));
    return a->canonical || ct_sparse_is_private(a) ? CT_OK : ct_sparse_own_values(out, a, error);
}

/* A CT_COO tensor with the values of `a`, and coordinates yet to be filled in. */
static ct_status new_coordinates(ct_sparse *out, const ct_sparse *a, int ndim, const int64_t *shape,
                                 ct_error *error) {
    CT_TRY(ct_coo_new_indices(out, ndim, shape, a->values.length, error));
    out->values = ct_array_share(&a->values);
    return CT_OK;
}

/* Axis i of the result is axis sources[i] of `a`, or a new one of length 1 where that is -1. */
static ct_status rearrange(ct_sparse *out, const ct_sparse *a, int ndim, const int *sources,
                           ct_error *error) {
    int64_t shape[CT_MAX_RANK] = {0}, nnz = a->values.length;
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] = sources[axis] < 0 ? 1 : a->shape[sources[axis]];
    CT_TRY(new_coordinates(out, a, ndim, shape, error));
    for (int axis = 0; axis < ndim; axis++) {
        if (sources[axis] >= 0)
            ct_copy_indices(out->coords[axis], 0, a->coords[sources[axis]], 0, nnz, 0);
        else
            memset(out->coords[axis].data, 0, (size_t)ct_array_bytes(&out->coords[axis]));
    }
    return CT_OK;
}

/* Whether `shape` only adds or drops axes of length 1; if so, fills in `sources` for rearrange. */
static bool match_axes(int *sources, const ct_sparse *a, int ndim, const int64_t *shape) {
    for (int axis = 0, source = 0;; axis++, source++) {
        while (axis < ndim && shape[axis] == 1)
            sources[axis++] = -1;
        while (source < a->ndim && a->shape[source] == 1)
            source++;
        if (axis == ndim || source == a->ndim) return axis == ndim && source == a->ndim;
        if (shape[axis] != a->shape[source]) return false;
        sources[axis] = source;
    }
}

/* Checks that `shape` has as many elements as `a`, and works out a side of -1. */
static ct_status complete_shape(int64_t *shape, int ndim, const ct_sparse *a, ct_error *error) {
    CT_TRY(ct_check_size(a->ndim, a->shape, "reshape", error));
    int64_t size = ct_shape_size(a->ndim, a->shape), known = 1;
    int unknown = -1;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] >= 0)
            known = ct_mul_sat(known, shape[axis]);
        else if (shape[axis] == -1 && unknown < 0)
            unknown = axis;
        else
            return ct_fail(error, CT_INVALID,
                           "shape %s may have one side of -1, and none that is otherwise negative",
                           ct_format_shape(ndim, shape).text);
    }
    if (unknown < 0 ? known != size : known == 0 || size % known)
        return ct_fail(error, CT_INVALID, "cannot reshape a tensor of shape %s into shape %s",
                       ct_format_shape(a->ndim, a->shape).text, ct_format_shape(ndim, shape).text);
    if (unknown >= 0) shape[unknown] = size / known;
    return CT_OK;
}

ct_status ct_sparse_reshape(ct_sparse *out, const ct_sparse *a, int ndim, const int64_t *shape,
                            ct_error *error) {
    if (!ndim)
        return ct_fail(error, CT_INVALID, "a sparse tensor needs 1 axis or more, not shape ()");
    int64_t sides[CT_MAX_RANK];
    int sources[CT_MAX_RANK];
    memcpy(sides, shape, (size_t)ndim * sizeof *sides);
    if (!match_axes(sources, a, ndim, sides)) CT_TRY(complete_shape(sides, ndim, a, error));
    if (ct_has_shape(a, ndim, sides)) {
        ct_sparse_share(out, a);
        return CT_OK;
    }
    CT_SCOPED(ct_sparse) coo = {0};
    CT_TRY(as_coordinates(&coo, a, error));
    if (match_axes(sources, a, ndim, sides)) {
        CT_TRY(rearrange(out, &coo, ndim, sources, error));
    } else {
        CT_TRY(new_coordinates(out, &coo, ndim, sides, error));
        int64_t work = WORK_PER_ENTRY * coo.values.length;
        int threads = ct_threads_for(work);
        reshaping job = {&coo, out, ct_tasks_for(work, threads)};
        CT_TRY(ct_parallel_for(threads, job.tasks, reshape_task, &job, error));
    }
    out->canonical = coo.canonical;
    return CT_OK;
}

ct_status ct_sparse_permute(ct_sparse *out, const ct_sparse *a, const int *order, ct_error *error) {
    bool same = true, reversed = true;
    for (int axis = 0; axis < a->ndim; axis++) {
        same &= order[axis] == axis;
        reversed &= order[axis] == a->ndim - 1 - axis;
    }
    if (same) {
        ct_sparse_share(out, a);
        return CT_OK;
    }
    if (reversed) return ct_sparse_transpose(out, a, error);
    CT_SCOPED(ct_sparse) coo = {0};
    CT_TRY(as_coordinates(&coo, a, error));
    CT_TRY(rearrange(out, &coo, a->ndim, order, error));
    out->canonical = false;
    return CT_OK;
}
