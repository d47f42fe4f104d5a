/* The scans here only say whether something is wrong, so that they vectorise. Finding out what is
 * wrong takes a second, slow look. */
#include "formats/validate.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/pool.h"
#include "formats/search.h"

/* This many indices stay in the first-level cache between being copied and being checked. */
enum { SCAN_CHUNK = 4096 };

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
    ct_array outer; /* unchecked pointers to the lines within which indices should rise, if any */
    int64_t tasks;
    atomic_bool out_of_range, out_of_order;
} index_scan;

/* Checks the range of a chunk, and that each index is above the one before unless `starts` flags
 * it. Compares in the array's own type, or the compiler would widen every lane to 64 bits. */
#define DEFINE_SCAN(name, type, natural, largest)                                                  \
    static CT_WIDE_LOOP void name(index_scan *scan, const uint32_t *starts, int64_t first,         \
                                  int64_t count) {                                                 \
        const type *at = (const type *)scan->indices.data + first * scan->step;                    \
        natural last = (natural)ct_min(scan->bound - 1, largest), highest = (natural)at[0];        \
        uint32_t in_order = 1;                                                                     \
        for (int64_t i = 1, step = scan->step; i < count; i++) {                                   \
            natural index = (natural)at[i * step];                                                 \
            highest = index > highest ? index : highest;                                           \
            in_order &= -(uint32_t)(at[i * step] > at[(i - 1) * step]) | starts[i];                \
        }                                                                                          \
        if (highest > last || scan->bound == 0) scan->out_of_range = true;                         \
        if (!in_order) scan->out_of_order = true;                                                  \
    }

DEFINE_SCAN(scan_u16, uint16_t, uint16_t, UINT16_MAX)
DEFINE_SCAN(scan_i32, int32_t, uint32_t, INT32_MAX)
DEFINE_SCAN(scan_i64, int64_t, uint64_t, INT64_MAX)

/* Flags the entries of a chunk at which `line` and those after it start, and returns the first line
 * that starts later. Safe whatever `outer` holds. */
CT_INLINE int64_t flag_starts(uint32_t *starts, ct_array outer, int64_t line, int64_t first,
                              int64_t count) {
    _Pragma("GCC unroll 4") for (; line < outer.length; line++) {
        uint64_t place = (uint64_t)ct_index_once(outer, line) - (uint64_t)first;
        if (place >= (uint64_t)count) break;
        starts[place] = 1;
    }
    return line;
}

static ct_status scan_chunks(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    index_scan *scan = context;
    ct_array indices = scan->indices, outer = scan->outer;
    int64_t chunks = ct_ceil_div(indices.length, SCAN_CHUNK);
    int64_t end = ct_split_point(chunks, scan->tasks, task + 1);
    int64_t chunk = ct_split_point(chunks, scan->tasks, task);
    int64_t line = ct_lower_bound(outer, 1, 0, outer.length, chunk * SCAN_CHUNK);
    for (; chunk < end; chunk++) {
        int64_t first = chunk * SCAN_CHUNK, count = ct_min(SCAN_CHUNK, indices.length - first);
        if (scan->source)
            ct_cast(indices.dtype, ct_array_item(&indices, first), scan->source->dtype,
                    ct_array_item(scan->source, first * scan->source_step),
                    scan->source_step * ct_item_size(scan->source->dtype), count);
        uint32_t starts[SCAN_CHUNK]; /* as wide as the usual index, to share its vector lanes */
        memset(starts, 0, (size_t)count * sizeof *starts);
        line = outer.dtype == CT_I32
                   ? flag_starts(starts, ct_with_width(outer, CT_I32), line, first, count)
                   : flag_starts(starts, outer, line, first, count);
        (indices.dtype == CT_I32   ? scan_i32
         : indices.dtype == CT_I64 ? scan_i64
                                   : scan_u16)(scan, starts, first, count);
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
    int64_t work = scan->indices.length / 2 + scan->outer.length;
    int threads = ct_threads_for(work);
    scan->tasks = ct_tasks_for(work, threads);
    CT_TRY(ct_parallel_for(threads, scan->tasks, scan_chunks, scan, error));
    return scan->out_of_range ? report_out_of_range(scan, what, error) : CT_OK;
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

CT_INLINE bool ascends(ct_array outer) {
    int descents = 0;
    for (int64_t i = 1; i < outer.length; i++)
        descents |= ct_index(outer, i) < ct_index(outer, i - 1);
    return !descents;
}

static CT_WIDE_LOOP bool pointers_ascend(ct_array outer) {
    return outer.dtype == CT_I32 ? ascends(ct_with_width(outer, CT_I32)) : ascends(outer);
}

ct_status ct_check_pointers(const ct_sparse *a, ct_error *error) {
    ct_array outer = a->outer;
    int64_t start = ct_index_once(outer, 0), last = ct_index_once(outer, outer.length - 1);
    if (start != 0)
        return ct_fail(error, CT_INVALID, "outer_indices must start at 0, not %" PRId64 "%s", start,
                       start == 1 ? "; if they are 1-based, subtract 1" : "");
    for (int64_t line = 0, lines = pointers_ascend(outer) ? 0 : outer.length - 1; line < lines;
         line++) {
        int64_t end = ct_index_once(outer, line + 1);
        if (end < start)
            return ct_fail(error, CT_INVALID,
                           "outer_indices must not decrease, but %s %" PRId64 " runs from %" PRId64
                           " to %" PRId64,
                           line_noun(a), line, start, end);
        start = end;
    }
    if (last == a->inner.length) return CT_OK;
    return ct_fail(error, CT_INVALID,
                   "outer_indices ends at %" PRId64 ", but there are %" PRId64 " entries", last,
                   a->inner.length);
}

/* The scan sees no pair of indices that lie in different chunks. */
static bool rises_between_chunks(const ct_sparse *a) {
    for (int64_t p = SCAN_CHUNK; p < a->inner.length; p += SCAN_CHUNK) {
        if (ct_index(a->inner, p) > ct_index(a->inner, p - 1)) continue;
        if (ct_index(a->outer, ct_lower_bound(a->outer, 1, 0, a->outer.length - 1, p)) != p)
            return false;
    }
    return true;
}

static ct_status validate_compressed(ct_sparse *a, const ct_sparse *source, ct_error *error) {
    CT_TRY(ct_check_block_shape(a->shape, a->block, error));
    CT_TRY(check_lengths(a, error));
    index_scan scan = {.indices = a->inner,
                       .step = 1,
                       .bound = ct_line_length(a),
                       .source = source ? &source->inner : NULL,
                       .source_step = 1,
                       .outer = a->outer};
    CT_TRY(scan_indices(&scan, inner_noun(a), error));
    CT_TRY(ct_check_pointers(a, error));
    a->canonical = !scan.out_of_order && rises_between_chunks(a);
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
