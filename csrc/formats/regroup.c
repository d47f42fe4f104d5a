/* Count, prefix-sum, scatter. Each part of the input has counters of its own, so the parts run in
 * parallel and the result does not depend on how many there are.
 *
 * Borrowed indices may change between the two passes. Every write is therefore bounded, and the
 * counters are checked at the end: if each stopped where the next began, every slot was filled. */
#include "formats/regroup.h"

#include "base/interrupt.h"
#include "base/pool.h"
#include "formats/validate.h"

enum { WORK_PER_ENTRY = 3, LOOK_AHEAD = 16, POLL_ENTRIES = 1 << 20, CACHED_BYTES = 1 << 19 };

typedef struct {
    ct_sparse *out;
    const ct_sparse *a;
    ct_array keys, others; /* `others` is empty where the lines of `a` supply them */
    int64_t step, lines, parts;
    ct_array cursors; /* parts x lines */
    ct_array starts;  /* the cursors as they were before the scatter, for all parts but the first */
    int64_t first_line[CT_MAX_THREADS + 1], first_entry[CT_MAX_THREADS + 1];
} regrouping;

static ct_status count_part(void *context, int64_t part, int worker, ct_error *error) {
    (void)worker;
    const regrouping *job = context;
    ct_array keys = job->keys, counts = job->cursors;
    counts.data = ct_array_item(&counts, part * job->lines);
    int64_t step = job->step, lines = job->lines, last = job->first_entry[part + 1];
    for (int64_t p = job->first_entry[part]; p < last;) {
        for (int64_t end = ct_min(last, p + POLL_ENTRIES); p < end; p++) {
            int64_t key = ct_index_once(keys, p * step);
            if (!ct_in_range(key, lines)) return ct_indices_changed(job->a, error);
            ct_set_index(counts, key, ct_index(counts, key) + 1);
        }
        if (p < last) CT_TRY(ct_poll_interrupt(error));
    }
    return CT_OK;
}

static void counts_to_cursors(const regrouping *job) {
    ct_array cursors = job->cursors, outer = job->out->outer;
    int64_t total = 0;
    for (int64_t line = 0; line < job->lines; line++) {
        for (int64_t i = line; i < cursors.length; i += job->lines) {
            int64_t count = ct_index(cursors, i);
            ct_set_index(cursors, i, total);
            total += count;
        }
        ct_set_index(outer, line + 1, total);
    }
}

/* Places entries `start` to `end` - 1 of one part. `line` is their other coordinate, if known. */
CT_INLINE bool scatter(const regrouping *job, void *cursors, int64_t start, int64_t end,
                       int64_t line, ct_dtype from, ct_dtype to, int64_t size, bool look_ahead) {
    const void *keys = job->keys.data, *others = job->others.data, *values = job->a->values.data;
    char *new_inner = job->out->inner.data, *new_values = job->out->values.data;
    int64_t nnz = job->keys.length, step = line < 0 ? job->step : 1, lines = job->lines;
    int64_t length = line < 0 ? ct_line_length(job->out) : 0;
    for (int64_t p = start; p < end; p++) {
        int64_t key = ct_index_once_as(from, keys, p * step);
        int64_t other = line < 0 ? ct_index_once_as(from, others, p * step) : line;
        if (!ct_in_range(key, lines) || (line < 0 && !ct_in_range(other, length))) return false;
        int64_t slot = ct_index_as(to, cursors, key);
        if (slot >= nnz) return false;
        ct_set_index_as(to, cursors, key, slot + 1);
        ct_set_index_as(to, new_inner, slot, other);
        ct_move_item(new_values, slot, values, p, size);
        if (!look_ahead || p + LOOK_AHEAD >= nnz) continue;
        int64_t coming = ct_index_once_as(from, keys, (p + LOOK_AHEAD) * step);
        if (!ct_in_range(coming, lines)) continue;
        slot = ct_index_as(to, cursors, coming);
        __builtin_prefetch(new_inner + slot * (to == CT_I32 ? 4 : 8), 1);
        __builtin_prefetch(new_values + slot * size, 1);
    }
    return true;
}

CT_INLINE ct_status scatter_as(const regrouping *job, int64_t part, ct_dtype from, ct_dtype to,
                               int64_t size, bool look_ahead, ct_error *error) {
    void *cursors = ct_array_item(&job->cursors, part * job->lines);
    int64_t start = job->first_entry[part], last = job->first_entry[part + 1];
    int64_t line = job->first_line[part], next_poll = start + POLL_ENTRIES;
    for (int64_t end; start < last; start = end) {
        bool placed;
        if (job->a->format == CT_COO) {
            end = ct_min(last, start + POLL_ENTRIES);
            placed = scatter(job, cursors, start, end, -1, from, to, size, look_ahead);
        } else {
            end = line < job->first_line[part + 1] ? ct_index_once(job->a->outer, ++line) : -1;
            if (line < 1) __builtin_unreachable();
            placed = end >= start && end <= last &&
                     scatter(job, cursors, start, end, line - 1, from, to, size, look_ahead);
        }
        if (!placed) return ct_indices_changed(job->a, error);
        if (end < next_poll) continue;
        next_poll = end + POLL_ENTRIES;
        CT_TRY(ct_poll_interrupt(error));
    }
    return CT_OK;
}

/* Whether neighbouring lines of the input write far apart, so that the writes miss the cache. */
static bool is_scattered(const regrouping *job) {
    return ct_sparse_bytes(job->out) > CACHED_BYTES && job->keys.length > 8 * job->a->outer.length;
}

static ct_status scatter_part(void *context, int64_t part, int worker, ct_error *error) {
    (void)worker;
    const regrouping *job = context;
    ct_dtype from = job->keys.dtype, to = job->cursors.dtype;
    int64_t size = ct_block_size(job->a) * ct_item_size(job->a->values.dtype);
    bool narrow = from == CT_I32 && to == CT_I32, ahead = is_scattered(job);
    if (narrow && size == 4) return scatter_as(job, part, CT_I32, CT_I32, 4, ahead, error);
    if (narrow && size == 8) return scatter_as(job, part, CT_I32, CT_I32, 8, ahead, error);
    return scatter_as(job, part, from, to, size, ahead, error);
}

static bool cut_into_parts(regrouping *job) {
    const ct_sparse *a = job->a;
    int64_t nnz = job->keys.length;
    for (int64_t part = 0; part <= job->parts; part++) {
        if (a->format == CT_COO) {
            job->first_line[part] = 0;
            job->first_entry[part] = ct_split_point(nnz, job->parts, part);
        } else {
            job->first_line[part] = ct_split_lines(a, job->parts, part);
            job->first_entry[part] = ct_index_once(a->outer, job->first_line[part]);
        }
        if (part && (job->first_entry[part] < job->first_entry[part - 1] ||
                     job->first_line[part] < job->first_line[part - 1]))
            return false;
    }
    return job->first_entry[0] == 0 && job->first_entry[job->parts] == nnz;
}

static bool every_slot_filled(const regrouping *job) {
    size_t all_but_last = (size_t)ct_array_bytes(&job->starts);
    const char *last_part = (const char *)job->cursors.data + all_but_last;
    return memcmp(job->cursors.data, job->starts.data, all_but_last) == 0 &&
           memcmp(last_part, ct_array_item(&job->out->outer, 1),
                  (size_t)ct_array_bytes(&job->cursors) - all_but_last) == 0;
}

ct_status ct_regroup(ct_sparse *out, const ct_sparse *a, int axis, ct_error *error) {
    regrouping job = {.out = out, .a = a, .keys = a->inner, .step = 1, .lines = ct_line_count(out)};
    if (a->format == CT_COO) {
        job.keys = a->coords[axis];
        job.others = a->coords[1 - axis];
        job.step = a->coord_step;
    }
    /* More parts would need more scratch than the size of the result. */
    int64_t affordable = 1 + job.keys.length / ct_max(2 * job.lines, 1);
    job.parts = ct_min(ct_threads_for(WORK_PER_ENTRY * job.keys.length), affordable);
    if (!cut_into_parts(&job)) return ct_indices_changed(a, error);

    CT_SCOPED(ct_array) cursors = {0};
    CT_SCOPED(ct_array) starts = {0};
    CT_TRY(ct_array_zeros(&cursors, out->outer.dtype, job.parts * job.lines, error));
    job.cursors = cursors;
    CT_TRY(ct_parallel_for((int)job.parts, job.parts, count_part, &job, error));
    counts_to_cursors(&job);
    ct_array later = {ct_array_item(&cursors, job.lines), NULL, cursors.length - job.lines,
                      cursors.dtype};
    CT_TRY(ct_array_copy(&starts, &later, later.dtype, error));
    job.starts = starts;
    CT_TRY(ct_parallel_for((int)job.parts, job.parts, scatter_part, &job, error));
    return ct_sparse_is_private(a) || every_slot_filled(&job) ? CT_OK
                                                              : ct_indices_changed(a, error);
}
