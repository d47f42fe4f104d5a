#include "ops/stack.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "ops/id_map.h"
#include "ops/line_tasks.h"
#include "ops/reshape.h"

/* The arrays of a guarded part, in the result's format and dtype, and where it starts. */
typedef struct {
    ct_array outer, inner, values;
    int64_t offset;
} piece;

typedef struct {
    ct_sparse *out;
    ct_array pieces; /* of `piece` */
    int64_t count;
} joining;

static void joining_release(joining *job) {
    for (piece *part = job->pieces.data; job->count > 0; job->count--, part++) {
        ct_array_release(&part->outer);
        ct_array_release(&part->inner);
        ct_array_release(&part->values);
    }
    ct_array_release(&job->pieces);
}

/* The shape of a part among tensors of rank `ndim`; false if its own rank will not do. */
static bool shape_of(int64_t *shape, const ct_sparse *part, int ndim, int axis) {
    memcpy(shape, part->shape, (size_t)ndim * sizeof *shape);
    if (ndim != 2 || part->ndim != 1) return part->ndim == ndim;
    shape[axis] = 1;
    shape[!axis] = part->shape[0];
    return true;
}

static ct_status mismatch(const ct_sparse *const *parts, int64_t i, int axis, ct_error *error) {
    return ct_fail(error, CT_INVALID,
                   "parts[%" PRId64 "] has shape %s and parts[0] has shape %s, but they may differ "
                   "only in the length of axis %d",
                   i, ct_format_shape(parts[i]->ndim, parts[i]->shape).text,
                   ct_format_shape(parts[0]->ndim, parts[0]->shape).text, axis);
}

/* What the result will be. */
typedef struct {
    ct_format format;
    ct_dtype dtype;
    int ndim;
    int64_t shape[CT_MAX_RANK];
} layout;

static ct_status plan(layout *whole, const ct_sparse *const *parts, int64_t count, int axis,
                      ct_error *error) {
    int ndim = whole->ndim;
    int64_t shape[CT_MAX_RANK], length = 0, work = 0;
    unsigned formats = 0;
    whole->dtype = parts[0]->values.dtype;
    if (!shape_of(whole->shape, parts[0], ndim, axis))
        return ct_fail(error, CT_INVALID, "parts[0] has shape %s, but it must have %d axes",
                       ct_format_shape(parts[0]->ndim, parts[0]->shape).text, ndim);
    for (int64_t i = 0; i < count; i++) {
        if (!shape_of(shape, parts[i], ndim, axis)) return mismatch(parts, i, axis, error);
        for (int other = 0; other < ndim; other++)
            if (other != axis && shape[other] != whole->shape[other])
                return mismatch(parts, i, axis, error);
        if (__builtin_add_overflow(length, shape[axis], &length))
            return ct_fail(error, CT_OVERFLOW, "the joined length of axis %d overflows int64",
                           axis);
        whole->dtype = ct_promote(whole->dtype, parts[i]->values.dtype);
        work = ct_add_sat(work, ct_sparse_work(parts[i]));
        if (parts[i]->ndim == ndim) formats |= 1U << parts[i]->format;
    }
    whole->shape[axis] = length;
    whole->format = formats == 1U << CT_COO ? CT_COO : formats == 1U << CT_CSC ? CT_CSC : CT_CSR;
    if (whole->format == CT_CSR && ct_too_many_lines(whole->shape[0], work)) whole->format = CT_COO;
    return CT_OK;
}

/* Duplicates add up in the part's own dtype, so they are summed before any cast. */
static ct_status prepare(ct_sparse *out, const ct_sparse *part, const layout *whole, int axis,
                         ct_error *error) {
    bool casts = part->values.dtype != whole->dtype;
    if (part->ndim == whole->ndim) {
        CT_TRY(ct_sparse_guard(out, part, whole->format, casts, error));
    } else {
        int64_t shape[2];
        CT_SCOPED(ct_sparse) matrix = {0};
        shape_of(shape, part, 2, axis);
        CT_TRY(ct_sparse_reshape(&matrix, part, 2, shape, error));
        CT_TRY(ct_sparse_guard(out, &matrix, whole->format, casts, error));
    }
    if (!casts) return CT_OK;
    CT_SCOPED(ct_array) original = ct_array_move(&out->values);
    return ct_array_copy(&out->values, &original, whole->dtype, error);
}

static void copy_values(const ct_array *to, int64_t at, const ct_array *from, int64_t start,
                        int64_t count) {
    if (count)
        memcpy(ct_array_item(to, at), ct_array_item(from, start),
               (size_t)(count * ct_item_size(to->dtype)));
}

/* ---- Coordinates: one part after another ---- */

static ct_status join_coordinates(ct_sparse *out, const ct_sparse *const *parts, int64_t count,
                                  const layout *whole, int axis, ct_error *error) {
    int64_t room = 0, at = 0, offset = 0;
    for (int64_t i = 0; i < count; i++)
        room = ct_add_sat(room, parts[i]->values.length);
    CT_TRY(ct_coo_new(out, whole->dtype, whole->ndim, whole->shape, room, error));
    out->canonical = axis == 0;
    for (int64_t i = 0; i < count; i++) {
        CT_SCOPED(ct_sparse) part = {0};
        CT_TRY(ct_poll_interrupt(error));
        CT_TRY(prepare(&part, parts[i], whole, axis, error));
        int64_t nnz = part.values.length;
        for (int other = 0; other < whole->ndim; other++)
            ct_copy_indices(out->coords[other], at, part.coords[other], 0, nnz,
                            other == axis ? offset : 0);
        copy_values(&out->values, at, &part.values, 0, nnz);
        out->canonical &= part.canonical;
        offset += part.shape[axis];
        at += nnz;
    }
    ct_coo_shorten(out, at); /* less than `room` if duplicates were summed */
    return CT_OK;
}

/* ---- Compressed lines: the result's line pointers first, then its entries in parallel ---- */

static void append_lines(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const joining *job = context;
    const piece *part = job->pieces.data, *end = part + job->count;
    for (; part < end && part->offset < last; part++) {
        int64_t from = ct_max(first - part->offset, 0);
        int64_t to = ct_min(last - part->offset, part->outer.length - 1);
        if (from >= to) continue;
        int64_t start = ct_index(part->outer, from), count = ct_index(part->outer, to) - start;
        int64_t at = ct_index(job->out->outer, part->offset + from);
        ct_copy_indices(job->out->inner, at, part->inner, start, count, 0);
        copy_values(&job->out->values, at, &part->values, start, count);
    }
}

/* This many lines of the result stay in the cache while each part adds its entries to them. */
enum { BAND = 256 };

/* Copies lines first to last - 1 of a part to `cursors`, and moves those on. */
CT_INLINE bool extend_band(ct_dtype width, int64_t size, const ct_sparse *out, const piece *part,
                           int64_t first, int64_t last, int64_t *restrict cursors) {
    ct_array outer = part->outer, inner = ct_with_width(part->inner, width);
    ct_array new_inner = ct_with_width(out->inner, width);
    const void *values = part->values.data;
    void *new_values = out->values.data;
    uint64_t offset = (uint64_t)part->offset;
    if (!size) size = ct_item_size(out->values.dtype);
    for (int64_t line = first, p = ct_index(outer, first); line < last; line++) {
        int64_t at = cursors[line - first];
        for (int64_t stop = ct_index(outer, line + 1); p < stop; p++, at++) {
            ct_set_index(new_inner, at, (int64_t)((uint64_t)ct_index(inner, p) + offset));
            ct_move_item(new_values, at, values, p, size);
        }
        cursors[line - first] = at;
    }
    return true;
}

static void extend_lines(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const joining *job = context;
    const ct_sparse *out = job->out;
    const piece *parts = job->pieces.data;
    int64_t cursors[BAND];
    for (; first < last; first += BAND) {
        int64_t stop = ct_min(first + BAND, last);
        for (int64_t line = first; line < stop; line++)
            cursors[line - first] = ct_index(out->outer, line);
        for (const piece *part = parts; part < parts + job->count; part++)
            (void)CT_SPECIALISE(part->inner.dtype == CT_I32 && out->inner.dtype == CT_I32,
                                ct_item_size(out->values.dtype), extend_band, out, part, first,
                                stop, cursors);
    }
}

static void join_line_pointers(const joining *job, bool appends) {
    ct_array outer = job->out->outer;
    const piece *parts = job->pieces.data;
    int64_t at = 0;
    for (const piece *part = parts; part < parts + job->count; part++) {
        ct_array from = part->outer;
        if (appends || part == parts)
            ct_copy_indices(outer, part->offset + 1, from, 1, from.length - 1, at);
        else
            for (int64_t line = 1; line < from.length; line++)
                ct_set_index(outer, line, ct_index(outer, line) + ct_index(from, line));
        at += part->inner.length;
    }
}

/* How many parts in a row, from the first, would need more line pointers than they have entries. */
static int64_t count_thin(const ct_sparse *const *parts, int64_t count, const layout *whole,
                          int axis) {
    bool lengthens_lines = axis != (whole->format == CT_CSC);
    int64_t thin = 0;
    while (lengthens_lines && thin < count && ct_sparse_work(parts[thin]) < whole->shape[!axis])
        thin++;
    return thin;
}

/* Joins thin parts as coordinates first, so that they share one set of line pointers. */
static ct_status prepare_together(ct_sparse *out, const ct_sparse *const *parts, int64_t count,
                                  const layout *whole, int axis, ct_error *error) {
    layout strip = *whole;
    strip.format = CT_COO;
    strip.shape[axis] = 0;
    for (int64_t i = 0; i < count; i++)
        strip.shape[axis] += parts[i]->ndim == 1 ? 1 : parts[i]->shape[axis];
    CT_SCOPED(ct_sparse) listed = {0};
    CT_TRY(join_coordinates(&listed, parts, count, &strip, axis, error));
    return ct_sparse_guard(out, &listed, whole->format, false, error);
}

static ct_status join_compressed(ct_sparse *out, const ct_sparse *const *parts, int64_t count,
                                 const layout *whole, int axis, ct_error *error) {
    CT_SCOPED(joining) job = {.out = out};
    CT_TRY(ct_array_new(&job.pieces, CT_U8, ct_mul_sat(count, sizeof(piece)), error));
    const ct_sparse *borrowed = NULL;
    int64_t nnz = 0, offset = 0;
    bool canonical = true;
    for (int64_t i = 0, taken; i < count; i += taken) {
        CT_SCOPED(ct_sparse) part = {0};
        if (i > 1) CT_TRY(ct_poll_interrupt(error));
        taken = ct_max(1, count_thin(parts + i, count - i, whole, axis));
        CT_TRY(taken > 1 ? prepare_together(&part, parts + i, taken, whole, axis, error)
                         : prepare(&part, parts[i], whole, axis, error));
        if (!ct_array_is_private(&part.inner)) borrowed = parts[i];
        nnz = ct_add_sat(nnz, part.values.length);
        canonical &= part.canonical;
        ((piece *)job.pieces.data)[job.count++] =
            (piece){ct_array_move(&part.outer), ct_array_move(&part.inner),
                    ct_array_move(&part.values), offset};
        offset += part.shape[axis];
    }
    CT_TRY(ct_compressed_new(out, whole->format, whole->dtype, whole->shape[0], whole->shape[1],
                             nnz, error));
    bool appends = axis == ct_line_axis(out);
    join_line_pointers(&job, appends);
    CT_TRY(ct_for_lines(&out->outer, ct_threads_for_lines(&out->outer),
                        appends ? append_lines : extend_lines, &job, error));
    out->canonical = canonical;
    return borrowed ? ct_sparse_recheck(out, borrowed, error) : CT_OK;
}

ct_status ct_sparse_concatenate(ct_sparse *out, const ct_sparse *const *parts, int64_t count,
                                int ndim, int axis, ct_error *error) {
    layout whole = {.ndim = ndim};
    CT_TRY(plan(&whole, parts, count, axis, error));
    if (whole.format == CT_COO) return join_coordinates(out, parts, count, &whole, axis, error);
    return join_compressed(out, parts, count, &whole, axis, error);
}
