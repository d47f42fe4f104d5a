/* The scans here only say whether something is wrong, so that they vectorise. Finding out what is
 * wrong takes a second, slow look. */
#include "formats/validate.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/pool.h"

/* So many indices stay in the cache between being copied and being checked. */
enum { SCAN_CHUNK = 8192 };

ct_status ct_check_block_shape(const int64_t *shape, const int64_t *block, ct_error *error) {
    if (block[0] > 0 && block[1] > 0 && shape[0] % block[0] == 0 && shape[1] % block[1] == 0)
        return CT_OK;
    return ct_fail(error, CT_INVALID,
                   "blocks of shape %s do not tile a matrix of shape %s: each side of the matrix "
                   "must be a multiple of the block's",
                   ct_format_shape(2, block).text, ct_format_shape(2, shape).text);
}

static const char *line_noun(const ct_sparse *a) {
    return a->format == CT_CSR ? "row" : a->format == CT_CSC ? "column" : "block row";
}

static const char *inner_noun(const ct_sparse *a) {
    return a->format == CT_CSR ? "column" : a->format == CT_CSC ? "row" : "block column";
}

/* ---- One array of indices ---- */

typedef struct {
    ct_array indices;
    int64_t step, bound;
    const ct_array *source; /* if set, `indices` is filled from it, `source_step` items apart */
    int64_t source_step;
    int64_t tasks;
    atomic_bool out_of_range;
    _Atomic int64_t descents; /* places where an index is not above the one before it */
} index_scan;

/* Compares in the array's own type, or the compiler would widen every lane to 64 bits. */
#define DEFINE_SCAN(name, type, natural, largest)                                                  \
    static CT_WIDE_LOOP void name(index_scan *scan, int64_t first, int64_t count) {                \
        const type *at = (const type *)scan->indices.data + first * scan->step;                    \
        natural last = (natural)ct_min(scan->bound - 1, largest);                                  \
        natural outside = (natural)at[0] > last, descents = 0;                                     \
        for (int64_t i = 1, step = scan->step; i < count; i++) {                                   \
            outside |= (natural)at[i * step] > last;                                               \
            descents += at[i * step] <= at[(i - 1) * step];                                        \
        }                                                                                          \
        if (outside || scan->bound == 0) scan->out_of_range = true;                                \
        scan->descents += (int64_t)descents;                                                       \
    }

DEFINE_SCAN(scan_u16, uint16_t, uint16_t, UINT16_MAX)
DEFINE_SCAN(scan_i32, int32_t, uint32_t, INT32_MAX)
DEFINE_SCAN(scan_i64, int64_t, uint64_t, INT64_MAX)

static ct_status scan_chunks(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    index_scan *scan = context;
    ct_array indices = scan->indices;
    int64_t chunks = ct_ceil_div(indices.length, SCAN_CHUNK);
    int64_t end = ct_split_point(chunks, scan->tasks, task + 1);
    for (int64_t chunk = ct_split_point(chunks, scan->tasks, task); chunk < end; chunk++) {
        int64_t first = chunk * SCAN_CHUNK, count = ct_min(SCAN_CHUNK, indices.length - first);
        if (scan->source)
            ct_cast(indices.dtype, ct_array_item(&indices, first), scan->source->dtype,
                    ct_array_item(scan->source, first * scan->source_step),
                    scan->source_step * ct_item_size(scan->source->dtype), count);
        (indices.dtype == CT_I32   ? scan_i32
         : indices.dtype == CT_I64 ? scan_i64
                                   : scan_u16)(scan, first, count);
    }
    return CT_OK;
}

static ct_status report_out_of_range(const index_scan *scan, const char *what, ct_error *error) {
    int64_t position = -1, value = 0, lowest = INT64_MAX, highest = 0;
    for (int64_t p = 0; p < scan->indices.length; p++) {
        int64_t index = ct_index_once(scan->indices, p * scan->step);
        lowest = ct_min(lowest, index);
        highest = ct_max(highest, index);
        if (position < 0 && !ct_in_range(index, scan->bound)) position = p, value = index;
    }
    if (position < 0) return ct_fail(error, CT_INVALID, "a %s changed while being read", what);
    bool one_based = lowest >= 1 && highest == scan->bound;
    return ct_fail(error, CT_INVALID,
                   "%s %" PRId64 " at position %" PRId64 " is out of range: it must be at least 0 "
                   "and below %" PRId64 "%s",
                   what, value, position, scan->bound,
                   one_based ? "; if the ids are 1-based, subtract 1" : "");
}

static ct_status scan_indices(index_scan *scan, const char *what, ct_error *error) {
    int64_t length = scan->indices.length, work = length / 2;
    int threads = ct_threads_for(work);
    scan->tasks = ct_tasks_for(work, threads);
    CT_TRY(ct_parallel_for(threads, scan->tasks, scan_chunks, scan, error));
    if (scan->out_of_range) return report_out_of_range(scan, what, error);
    for (int64_t p = SCAN_CHUNK; p < length; p += SCAN_CHUNK)
        scan->descents += ct_index(scan->indices, p * scan->step) <=
                          ct_index(scan->indices, (p - 1) * scan->step);
    return CT_OK;
}

/* ---- Compressed formats ---- */

static ct_status check_lengths(const ct_sparse *a, ct_error *error) {
    if (a->outer.length - 1 != ct_line_count(a))
        return ct_fail(error, CT_INVALID,
                       "outer_indices has %" PRId64 " items, but must have one more than the "
                       "%" PRId64 " %ss of shape %s",
                       a->outer.length, ct_line_count(a), line_noun(a),
                       ct_format_shape(2, a->shape).text);
    int64_t entries = a->values.length / ct_block_size(a);
    if (entries != a->inner.length)
        return ct_fail(error, CT_INVALID,
                       "values has %" PRId64 " %s but inner_indices has %" PRId64 " items", entries,
                       a->format == CT_BSR ? "blocks" : "items", a->inner.length);
    return CT_OK;
}

/* Checks the pointers, and counts the line starts at which the inner indices do not rise. */
static ct_status check_outer(const ct_sparse *a, int64_t *descents, ct_error *error) {
    ct_array outer = a->outer, inner = a->inner;
    int64_t start = ct_index_once(outer, 0), count = 0;
    if (start != 0)
        return ct_fail(error, CT_INVALID, "outer_indices must start at 0, not %" PRId64 "%s", start,
                       start == 1 ? "; if they are 1-based, subtract 1" : "");
    for (int64_t line = 0; line < outer.length - 1; line++) {
        int64_t end = ct_index_once(outer, line + 1);
        if (end < start)
            return ct_fail(error, CT_INVALID,
                           "outer_indices must not decrease, but %s %" PRId64 " runs from %" PRId64
                           " to %" PRId64,
                           line_noun(a), line, start, end);
        if (end > start && end < inner.length)
            count += ct_index(inner, end) <= ct_index(inner, end - 1);
        start = end;
    }
    if (start != inner.length)
        return ct_fail(error, CT_INVALID,
                       "outer_indices ends at %" PRId64 ", but there are %" PRId64 " entries",
                       start, inner.length);
    *descents = count;
    return CT_OK;
}

static ct_status validate_compressed(ct_sparse *a, const ct_sparse *source, ct_error *error) {
    CT_TRY(ct_check_block_shape(a->shape, a->block, error));
    CT_TRY(check_lengths(a, error));
    index_scan scan = {.indices = a->inner,
                       .step = 1,
                       .bound = ct_line_length(a),
                       .source = source ? &source->inner : NULL,
                       .source_step = 1};
    CT_TRY(scan_indices(&scan, inner_noun(a), error));
    int64_t descents_between_lines = 0;
    CT_TRY(check_outer(a, &descents_between_lines, error));
    a->canonical = scan.descents == descents_between_lines;
    return CT_OK;
}

/* ---- Coordinates ---- */

/* Whether entries first + 1 to first + count each come after the one before, in row-major order. */
static bool coords_rise(const ct_sparse *a, int64_t first, int64_t count) {
    uint8_t after[SCAN_CHUNK], all = 1;
    memset(after, 0, (size_t)count);
    for (int axis = a->ndim - 1; axis >= 0; axis--) {
        ct_array coords = a->coords[axis];
        for (int64_t i = 0, step = a->coord_step; i < count; i++) {
            int64_t before = ct_index(coords, (first + i) * step);
            int64_t here = ct_index(coords, (first + i + 1) * step);
            after[i] = (here > before) | ((here == before) & after[i]);
        }
    }
    for (int64_t i = 0; i < count; i++)
        all &= after[i];
    return all;
}

static ct_status validate_coo(ct_sparse *a, const ct_sparse *source, ct_error *error) {
    int64_t nnz = a->values.length;
    for (int axis = 0; axis < a->ndim; axis++) {
        if (a->coords[axis].length != nnz)
            return ct_fail(error, CT_INVALID,
                           "values has %" PRId64 " items but there are indices for %" PRId64, nnz,
                           a->coords[axis].length);
        char what[32];
        snprintf(what, sizeof what, "axis %d index", axis);
        index_scan scan = {.indices = a->coords[axis],
                           .step = a->coord_step,
                           .bound = a->shape[axis],
                           .source = source ? &source->coords[axis] : NULL,
                           .source_step = source ? source->coord_step : 1};
        CT_TRY(scan_indices(&scan, what, error));
    }
    a->canonical = true;
    for (int64_t first = 0; a->canonical && first < nnz - 1; first += SCAN_CHUNK)
        a->canonical = coords_rise(a, first, ct_min(SCAN_CHUNK, nnz - 1 - first));
    return CT_OK;
}

ct_status ct_sparse_validate(ct_sparse *a, ct_error *error) {
    return (a->format == CT_COO ? validate_coo : validate_compressed)(a, NULL, error);
}

/* Each chunk is checked right after it is copied, while it is still in the cache. */
static ct_status copy_and_validate(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    if (a->format == CT_COO) {
        CT_TRY(ct_coo_new_indices(out, a->ndim, a->shape, a->values.length, error));
        out->values = ct_array_share(&a->values);
        return validate_coo(out, a, error);
    }
    *out = *a;
    out->values = ct_array_share(&a->values);
    out->outer = out->inner = (ct_array){0};
    CT_TRY(ct_array_copy(&out->outer, &a->outer, a->outer.dtype, error));
    CT_TRY(ct_array_new(&out->inner, a->inner.dtype, a->inner.length, error));
    return validate_compressed(out, a, error);
}

ct_status ct_sparse_check(const ct_sparse *a, ct_error *error) {
    if (ct_sparse_is_private(a)) return CT_OK;
    ct_sparse now = *a;
    ct_status status = ct_sparse_validate(&now, error);
    return status == CT_INVALID ? ct_indices_changed(a, error) : status;
}

ct_status ct_sparse_secure(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    if (ct_sparse_is_private(a)) {
        ct_sparse_share(out, a);
        return CT_OK;
    }
    ct_status status = copy_and_validate(out, a, error);
    return status == CT_INVALID ? ct_indices_changed(a, error) : status;
}

void ct_describe_changed_indices(const ct_sparse *a, ct_error *error) {
    ct_sparse now = *a;
    ct_error fault = {"they changed during this call"};
    ct_sparse_validate(&now, &fault);
    ct_describe(error, "the index arrays were overwritten after this tensor was made: %.400s",
                fault.message);
}
