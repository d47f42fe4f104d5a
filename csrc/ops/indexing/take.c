#include "ops/indexing/take.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/filter.h"
#include "ops/line_tasks.h"

#define OUT_OF_BOUNDS " is out of bounds for axis %d with size %" PRId64

ct_status ct_check_index(int64_t *index, int axis, int64_t length, ct_error *error) {
    if (*index < -length || *index >= length)
        return ct_fail(error, CT_OUT_OF_RANGE, "index %" PRId64 OUT_OF_BOUNDS, *index, axis,
                       length);
    if (*index < 0) *index += length;
    return CT_OK;
}

ct_status ct_check_indices(ct_array *out, const ct_array *indices, int axis, int64_t length,
                           ct_error *error) {
    CT_TRY(ct_array_copy(out, indices, CT_I64, error));
    int64_t *ids = out->data;
    for (int64_t i = 0, count = out->length; i < count; i++) {
        if (ct_in_range(ids[i], length)) continue;
        if (indices->dtype == CT_U64)
            return ct_fail(error, CT_OUT_OF_RANGE, "index %" PRIu64 OUT_OF_BOUNDS, (uint64_t)ids[i],
                           axis, length);
        CT_TRY(ct_check_index(&ids[i], axis, length, error));
    }
    return CT_OK;
}

static int64_t chosen_at(const ct_selection *chosen, int64_t i) {
    return chosen->ids ? chosen->ids[i] : chosen->start + i * chosen->step;
}

static bool is_run(const ct_selection *chosen) {
    return !chosen->ids && chosen->step == 1;
}

/* A tensor like `a` but for the length of one axis, with room for `nnz` entries. */
static ct_status new_like(ct_sparse *out, const ct_sparse *a, int axis, int64_t length, int64_t nnz,
                          ct_error *error) {
    int64_t shape[CT_MAX_RANK];
    memcpy(shape, a->shape, sizeof shape);
    shape[axis] = length;
    if (a->format == CT_COO) return ct_coo_new(out, a->values.dtype, a->ndim, shape, nnz, error);
    return ct_compressed_new(out, a->format, a->values.dtype, shape[0], shape[1], nnz, error);
}

/* ---- Whole lines: of a compressed matrix, or along the first axis of sorted coordinates ---- */

typedef struct {
    const ct_sparse *a;
    ct_sparse *out;
    const int64_t *starts; /* where each chosen line is in `a` */
    const int64_t *outer;  /* and where it goes */
    int64_t shift;         /* for its inner indices */
} gathering;

static bool find_line(const ct_sparse *a, int64_t line, int64_t *start, int64_t *stop) {
    if (a->format != CT_COO) return ct_line_bounds(a, line, start, stop);
    *start = ct_lower_bound(a->coords[0], a->coord_step, 0, a->values.length, line);
    *stop = ct_lower_bound(a->coords[0], a->coord_step, *start, a->values.length, line + 1);
    return true;
}

enum {
    SHORT_COPY = 64,         /* bytes: one cache line, which a few vector moves copy */
    LOOK_AHEAD = 8,          /* lines that are copied in about the time of one cache miss */
    LONG_LINE = 40,          /* from this many entries, two searches of a line beat a scan */
    ENTRIES_PER_SEARCH = 32, /* that a scan passes while a row of coordinates is searched for */
};

/* Copies `count` items. A short run takes a copy of fixed size, which needs neither a call nor a
 * branch on the count, where `slack` items may be read and written. */
CT_INLINE void copy_run(const ct_array *to, int64_t at, const ct_array *from, int64_t start,
                        int64_t count, int64_t slack, int64_t size) {
    char *target = (char *)to->data + at * size;
    const char *source = (const char *)from->data + start * size;
    if (count * size <= SHORT_COPY && slack * size >= SHORT_COPY)
        memcpy(target, source, SHORT_COPY);
    else if (count)
        memcpy(target, source, (size_t)(count * size));
}

static void gather_compressed(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const gathering *job = context;
    ct_array values = job->a->values, inner = job->a->inner;
    ct_array new_values = job->out->values, new_inner = job->out->inner;
    int64_t size = ct_item_size(values.dtype), width = ct_item_size(inner.dtype);
    for (int64_t line = first; line < last; line++) {
        int64_t ahead = job->starts[ct_min(line + LOOK_AHEAD, last - 1)];
        __builtin_prefetch((const char *)values.data + ahead * size);
        __builtin_prefetch((const char *)inner.data + ahead * width);
        int64_t start = job->starts[line], at = job->outer[line], count = job->outer[line + 1] - at;
        int64_t slack = ct_min(values.length - start, job->outer[last] - at);
        copy_run(&new_values, at, &values, start, count, slack, size);
        if (new_inner.dtype == inner.dtype && !job->shift)
            copy_run(&new_inner, at, &inner, start, count, slack, width);
        else
            ct_copy_indices(new_inner, at, inner, start, count, job->shift);
        ct_set_index(job->out->outer, line + 1, at + count);
    }
}

static void gather_coo(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const gathering *job = context;
    const ct_sparse *a = job->a, *out = job->out;
    for (int64_t line = first; line < last; line++) {
        int64_t start = job->starts[line], at = job->outer[line], count = job->outer[line + 1] - at;
        copy_run(&out->values, at, &a->values, start, count, 0, ct_item_size(a->values.dtype));
        for (int axis = 0; axis < a->ndim; axis++)
            for (int64_t i = 0; i < count; i++)
                ct_set_index(out->coords[axis], at + i,
                             axis ? ct_index(a->coords[axis], (start + i) * a->coord_step) : line);
    }
}

/* Cuts the entries `*start` to `*stop` - 1 of a sorted line down to those in a run of indices.
 * Searches defeat the hardware's prefetcher, so this asks for the lines to come. */
CT_INLINE void narrow_line(ct_array inner, const ct_selection *run, int64_t *start, int64_t *stop) {
    enum { AHEAD = 512, MOST = 256, PER_CACHE_LINE = CT_CACHE_LINE / 4 };
    int64_t end = ct_min(inner.length - AHEAD, ct_min(*stop, *start + MOST));
    for (int64_t p = *start; p < end; p += PER_CACHE_LINE)
        __builtin_prefetch(ct_array_item(&inner, p + AHEAD));
    int64_t first = ct_lower_bound(inner, 1, *start, *stop, run->start);
    *stop = ct_max(first, ct_lower_bound(inner, 1, *start, *stop, run->start + run->count));
    *start = first;
}

/* `window` is NULL, or the run of inner indices to keep, if those are sorted and int32. */
static ct_status take_lines(ct_sparse *out, const ct_sparse *a, const ct_selection *chosen,
                            const ct_selection *window, ct_error *error) {
    int64_t count = chosen->count;
    CT_SCOPED(ct_array) scratch = {0};
    CT_TRY(ct_array_new(&scratch, CT_I64, ct_add_sat(ct_mul_sat(count, 2), 1), error));
    int64_t *outer = scratch.data, *starts = outer + count + 1, stop;
    outer[0] = 0;
    for (int64_t i = 0; i < count; i++) {
        CT_TRY(ct_poll_every(i, error));
        if (!find_line(a, chosen_at(chosen, i), &starts[i], &stop))
            return ct_indices_changed(a, error);
        if (window) narrow_line(ct_with_width(a->inner, CT_I32), window, &starts[i], &stop);
        outer[i + 1] = ct_add_sat(outer[i], stop - starts[i]);
    }
    CT_TRY(new_like(out, a, ct_line_axis(a), count, outer[count], error));
    if (window) out->shape[!ct_line_axis(a)] = window->count;
    ct_array work = {.data = outer, .length = count + 1, .dtype = CT_I64};
    CT_TRY(ct_for_lines(&work, ct_threads_for_lines(&work),
                        a->format == CT_COO ? gather_coo : gather_compressed,
                        &(gathering){a, out, starts, outer, window ? -window->start : 0}, error));
    out->canonical = a->canonical;
    return ct_sparse_recheck(out, a, error);
}

/* ---- Any other axis: look at every entry ---- */

/* Each entry of `a` stands at the first place where its index was chosen, and is to be repeated at
 * the others. */
typedef struct {
    const ct_sparse *a;
    ct_sparse *out;
    const int64_t *next;  /* for each place, the following one with its index, or -1 */
    const int64_t *outer; /* where each line goes */
} repeating;

CT_INLINE bool repeat_in_lines_as(ct_dtype width, int64_t size, repeating job, int64_t first,
                                  int64_t last) {
    ct_array places = ct_with_width(job.a->inner, width);
    ct_array new_places = ct_with_width(job.out->inner, width);
    const void *values = job.a->values.data;
    void *new_values = job.out->values.data;
    if (!size) size = ct_item_size(job.a->values.dtype);
    int64_t stop = ct_index(job.a->outer, last), at = job.outer[first];
    for (int64_t p = ct_index(job.a->outer, first); p < stop; p++) {
        for (int64_t place = ct_index(places, p); place >= 0; place = job.next[place], at++) {
            ct_set_index(new_places, at, place);
            ct_move_item(new_values, at, values, p, size);
        }
    }
    return true;
}

static void repeat_in_lines(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const repeating *job = context;
    (void)CT_SPECIALISE(job->a->inner.dtype == CT_I32 && job->out->inner.dtype == CT_I32,
                        ct_item_size(job->a->values.dtype), repeat_in_lines_as, *job, first, last);
}

static ct_status repeat_in_coo(const repeating *job, int axis, ct_error *error) {
    const ct_sparse *a = job->a, *out = job->out;
    int64_t size = ct_item_size(a->values.dtype);
    for (int64_t p = 0, at = 0; p < a->values.length; p++) {
        for (int64_t place = ct_index(a->coords[axis], p); place >= 0; place = job->next[place]) {
            CT_TRY(ct_poll_every(at, error));
            for (int other = 0; other < a->ndim; other++)
                ct_set_index(out->coords[other], at,
                             other == axis ? place : ct_index(a->coords[other], p));
            ct_move_item(out->values.data, at++, a->values.data, p, size);
        }
    }
    return CT_OK;
}

/* `next` has as much room again for scratch. COO counts as one line. */
static ct_status repeat_entries(ct_sparse *out, const ct_sparse *a, int axis, int64_t *next,
                                ct_error *error) {
    bool coo = a->format == CT_COO;
    ct_array places = coo ? a->coords[axis] : a->inner;
    int64_t length = a->shape[axis], lines = coo ? 1 : ct_line_count(a), *copies = next + length;
    for (int64_t place = length - 1; place >= 0; place--)
        copies[place] = 1 + (next[place] < 0 ? 0 : copies[next[place]]);
    CT_SCOPED(ct_array) work = {0};
    CT_TRY(ct_array_new(&work, CT_I64, lines + 1, error));
    int64_t *outer = work.data, total = outer[0] = 0;
    for (int64_t line = 0, p = 0; line < lines; outer[++line] = total)
        for (int64_t stop = coo ? places.length : ct_index(a->outer, line + 1); p < stop; p++)
            total = ct_add_sat(total, copies[ct_index(places, p)]);
    CT_TRY(new_like(out, a, axis, length, total, error));
    repeating job = {a, out, next, outer};
    if (coo) return repeat_in_coo(&job, axis, error);
    ct_copy_indices(out->outer, 0, work, 0, lines + 1, 0);
    return ct_for_lines(&work, ct_threads_for_lines(&work), repeat_in_lines, &job, error);
}

static ct_status take_listed(ct_sparse *out, const ct_sparse *a, int axis,
                             const ct_selection *chosen, ct_error *error) {
    const int64_t *ids = chosen->ids;
    int64_t count = chosen->count;
    CT_SCOPED(ct_id_map) map = {0};
    CT_SCOPED(ct_array) links = {0};
    CT_TRY(ct_id_map_new(&map, ids, count, a->shape[axis], a->values.length, error));
    CT_TRY(ct_array_new(&links, CT_I64, 2 * count, error));
    int64_t *next = links.data;
    bool repeats = false, ascending = true;
    for (int64_t place = count - 1; place >= 0; place--) {
        int64_t slot = ct_id_slot(map, ids[place]);
        next[place] = ct_index(map.slots, slot) - 1;
        ct_set_index(map.slots, slot, place + 1);
        repeats |= next[place] >= 0;
        ascending &= place == 0 || ids[place - 1] < ids[place];
    }
    ct_relabelling how = {.count = count, .map = &map, .ascending = ascending};
    if (!repeats) return ct_sparse_relabel(out, a, axis, &how, error);
    CT_SCOPED(ct_sparse) once = {0};
    CT_TRY(ct_sparse_relabel(&once, a, axis, &how, error));
    return repeat_entries(out, &once, axis, next, error);
}

/* Whether two searches of each line find a run of indices sooner than a look at every entry. */
static bool has_long_sorted_lines(const ct_sparse *a) {
    return a->format != CT_COO && a->canonical && a->inner.dtype == CT_I32 &&
           a->inner.length / LONG_LINE > ct_line_count(a);
}

static ct_status take_across(ct_sparse *out, const ct_sparse *a, int axis,
                             const ct_selection *chosen, ct_error *error) {
    if (is_run(chosen) && has_long_sorted_lines(a))
        return take_lines(out, a, &(ct_selection){0, 1, ct_line_count(a), NULL}, chosen, error);
    CT_SCOPED(ct_sparse) guarded = {0};
    CT_TRY(ct_sparse_guard(&guarded, a, a->format, false, error));
    if (chosen->ids) return take_listed(out, &guarded, axis, chosen, error);
    ct_relabelling how = {chosen->start, chosen->step, chosen->count, NULL, chosen->step > 0};
    return ct_sparse_relabel(out, &guarded, axis, &how, error);
}

/* For a run of rows, unpacks only the blocks that hold them. */
static ct_status take_from_blocks(ct_sparse *out, const ct_sparse *a, int axis,
                                  const ct_selection *chosen, ct_error *error) {
    CT_SCOPED(ct_sparse) held = {0};
    CT_SCOPED(ct_sparse) rows = {0};
    ct_selection within = *chosen;
    if (axis == 0 && is_run(chosen)) {
        int64_t height = a->block[0], first = chosen->start / height;
        int64_t stop = ct_ceil_div(chosen->start + chosen->count, height);
        CT_TRY(ct_sparse_slice_lines(&held, a, first, stop, error));
        within.start -= first * height;
        a = &held;
    }
    CT_TRY(ct_sparse_convert(&rows, a, CT_CSR, NULL, error));
    return ct_sparse_take(out, &rows, axis, &within, error);
}

ct_status ct_sparse_take(ct_sparse *out, const ct_sparse *a, int axis, const ct_selection *chosen,
                         ct_error *error) {
    if (a->format == CT_BSR) return take_from_blocks(out, a, axis, chosen, error);
    if (is_run(chosen) && chosen->count == a->shape[axis]) {
        ct_sparse_share(out, a);
        return CT_OK;
    }
    if (axis != ct_line_axis(a)) return take_across(out, a, axis, chosen, error);
    if (a->format == CT_COO) {
        bool worth_searching =
            a->canonical && chosen->count <= a->values.length / ENTRIES_PER_SEARCH + 1;
        if (!worth_searching) return take_across(out, a, axis, chosen, error);
    } else if (is_run(chosen)) {
        return ct_sparse_slice_lines(out, a, chosen->start, chosen->start + chosen->count, error);
    }
    return take_lines(out, a, chosen, NULL, error);
}

ct_status ct_sparse_line(ct_sparse *out, const ct_sparse *a, int64_t line, ct_error *error) {
    int64_t start, stop;
    if (!ct_line_bounds(a, line, &start, &stop)) return ct_indices_changed(a, error);
    out->format = CT_COO;
    out->ndim = 1;
    out->canonical = a->canonical;
    out->shape[0] = ct_line_length(a);
    out->block[0] = out->block[1] = out->coord_step = 1;
    out->values = ct_array_slice(&a->values, start, stop);
    out->coords[0] = ct_array_slice(&a->inner, start, stop);
    return CT_OK;
}
