/* Count, prefix-sum, scatter. Each part of the input has counters of its own, so the parts run in
 * parallel and the result does not depend on how many there are.
 *
 * Borrowed indices may change between the two passes. Every write is therefore bounded, and the
 * counters are checked at the end: if each stopped where the next began, every slot was filled. */
#include "formats/regroup.h"

#include "base/interrupt.h"
#include "base/pool.h"
#include "formats/validate.h"

enum {
    LOOK_AHEAD = 16,        /* entries that are placed in about the time of one cache miss */
    POLL_ENTRIES = 1 << 20, /* a few milliseconds between looks for Ctrl-C */
    CACHED_BYTES = 1 << 19, /* a result up to this size stays in the second-level cache */
    SAMPLE = 1024,          /* entries that are looked at to judge how scattered the keys are */
    NEARBY_ENTRIES = 32,    /* short lines that hold this many together are written as one */
    MOST_NEARBY_KEYS = SAMPLE / 3, /* of its buckets; random keys fill about two thirds */
};

typedef struct {
    ct_sparse *out;
    const ct_sparse *a;
    ct_array keys, others; /* `others` is empty where the lines of `a` supply them */
    int64_t step, lines, parts;
    ct_array cursors; /* parts x lines */
    bool in_place;    /* the cursors are the result's line pointers, which they end up as */
    ct_array starts;  /* the cursors as they were before the scatter, for all parts but the first */
    int64_t first_line[CT_MAX_THREADS + 1], first_entry[CT_MAX_THREADS + 1];
} regrouping;

CT_INLINE bool count(const regrouping *job, void *counts, int64_t start, int64_t end, ct_dtype from,
                     ct_dtype to) {
    const void *keys = job->keys.data;
    int64_t step = job->step, lines = job->lines;
    for (int64_t p = start; p < end; p++) {
        int64_t key = ct_index_once_as(from, keys, p * step);
        if (CT_UNLIKELY(!ct_in_range(key, lines))) return false;
        ct_set_index_as(to, counts, key, ct_index_as(to, counts, key) + 1);
    }
    return true;
}

static ct_status count_part(void *context, int64_t part, int worker, ct_error *error) {
    (void)worker;
    const regrouping *job = context;
    void *counts = ct_array_item(&job->cursors, part * job->lines);
    ct_dtype from = job->keys.dtype, to = job->cursors.dtype;
    int64_t last = job->first_entry[part + 1];
    for (int64_t start = job->first_entry[part], end; start < last; start = end) {
        end = ct_min(last, start + POLL_ENTRIES);
        if (!(from == CT_I32 && to == CT_I32 ? count(job, counts, start, end, CT_I32, CT_I32)
                                             : count(job, counts, start, end, from, to)))
            return ct_indices_changed(job->a, error);
        if (end < last) CT_TRY(ct_poll_interrupt(error));
    }
    return CT_OK;
}

CT_INLINE void counts_to_cursors(const regrouping *job, ct_dtype width, int64_t parts) {
    void *cursors = job->cursors.data, *outer = job->out->outer.data;
    bool in_place = job->in_place;
    for (int64_t line = 0, lines = job->lines, total = 0; line < lines; line++) {
        for (int64_t part = 0; part < parts; part++) {
            int64_t count = ct_index_as(width, cursors, part * lines + line);
            ct_set_index_as(width, cursors, part * lines + line, total);
            total += count;
        }
        if (!in_place) ct_set_index_as(width, outer, line + 1, total);
    }
}

/* What the scatter's loop needs, as a local that no write of the loop can alias. */
typedef struct {
    const void *keys, *others, *values;
    char *cursors, *new_inner, *new_values;
    int64_t nnz, step, lines, length, size;
    ct_dtype from, to;
    bool look_ahead;
} scatterer;

/* Places entry p, whose other coordinate is `other`. */
CT_INLINE bool place(scatterer s, int64_t p, int64_t other) {
    int64_t key = ct_index_once_as(s.from, s.keys, p * s.step);
    if (CT_UNLIKELY(!ct_in_range(key, s.lines))) return false;
    int64_t slot = ct_index_as(s.to, s.cursors, key);
    if (CT_UNLIKELY(slot >= s.nnz)) return false;
    ct_set_index_as(s.to, s.cursors, key, slot + 1);
    ct_set_index_as(s.to, s.new_inner, slot, other);
    ct_move_item(s.new_values, slot, s.values, p, s.size);
    if (!s.look_ahead || p + LOOK_AHEAD >= s.nnz) return true;
    int64_t coming = ct_index_once_as(s.from, s.keys, (p + LOOK_AHEAD) * s.step);
    if (!ct_in_range(coming, s.lines)) return true;
    slot = ct_index_as(s.to, s.cursors, coming);
    __builtin_prefetch(s.new_inner + slot * (s.to == CT_I32 ? 4 : 8), 1);
    __builtin_prefetch(s.new_values + slot * s.size, 1);
    return true;
}

CT_INLINE bool place_coords(scatterer s, int64_t start, int64_t end) {
    for (int64_t p = start; p < end; p++) {
        int64_t other = ct_index_once_as(s.from, s.others, p * s.step);
        if (CT_UNLIKELY(!ct_in_range(other, s.length) || !place(s, p, other))) return false;
    }
    return true;
}

/* Places entries start to end - 1. `*line` is no later than the first one's, and is moved on. */
CT_INLINE bool place_lines_as(scatterer s, ct_array outer, int64_t *line, int64_t start,
                              int64_t end) {
    for (int64_t p = start, other = *line; other < s.length; other++) {
        for (int64_t stop = ct_min(end, ct_index_once(outer, other + 1)); p < stop; p++)
            if (!place(s, p, other)) return false;
        if (p == end) return *line = other, true;
    }
    return false;
}

CT_INLINE bool place_lines(scatterer s, ct_array outer, int64_t *line, int64_t start, int64_t end) {
    s.step = 1;
    if (outer.dtype == CT_I32)
        return place_lines_as(s, ct_with_width(outer, CT_I32), line, start, end);
    return place_lines_as(s, outer, line, start, end);
}

CT_INLINE ct_status scatter_as(const regrouping *job, int64_t part, ct_dtype from, ct_dtype to,
                               int64_t size, bool look_ahead, ct_error *error) {
    const ct_sparse *a = job->a, *out = job->out;
    scatterer s = {.keys = job->keys.data,
                   .others = job->others.data,
                   .values = a->values.data,
                   .cursors = ct_array_item(&job->cursors, part * job->lines),
                   .new_inner = out->inner.data,
                   .new_values = out->values.data,
                   .nnz = job->keys.length,
                   .step = job->step,
                   .lines = job->lines,
                   .length = ct_line_length(out),
                   .size = size,
                   .from = from,
                   .to = to,
                   .look_ahead = look_ahead};
    int64_t line = job->first_line[part], last = job->first_entry[part + 1];
    for (int64_t start = job->first_entry[part], end; start < last; start = end) {
        end = ct_min(last, start + POLL_ENTRIES);
        if (!(a->format == CT_COO ? place_coords(s, start, end)
                                  : place_lines(s, a->outer, &line, start, end)))
            return ct_indices_changed(a, error);
        if (end < last) CT_TRY(ct_poll_interrupt(error));
    }
    return CT_OK;
}

/* Whether the writes will miss the cache. They do not if nearby entries have nearby keys. */
static bool is_scattered(const regrouping *job) {
    if (ct_sparse_bytes(job->out) <= CACHED_BYTES || job->keys.length / 2 <= SAMPLE) return false;
    uint8_t seen[SAMPLE] = {0};
    int64_t distinct = 0, neighbours = 1 + NEARBY_ENTRIES * job->lines / job->keys.length;
    for (int64_t p = job->keys.length / 2, end = p + SAMPLE; p < end; p++) {
        uint64_t bucket = (uint64_t)(ct_index_once(job->keys, p * job->step) / neighbours) % SAMPLE;
        distinct += !seen[bucket];
        seen[bucket] = 1;
    }
    return distinct > MOST_NEARBY_KEYS;
}

static ct_status scatter_part(void *context, int64_t part, int worker, ct_error *error) {
    (void)worker;
    const regrouping *job = context;
    ct_dtype from = job->keys.dtype, to = job->cursors.dtype;
    int64_t size = ct_block_size(job->a) * ct_item_size(job->a->values.dtype);
    bool narrow = from == CT_I32 && to == CT_I32, ahead = is_scattered(job);
    if (narrow && size == 4 && !ahead)
        return scatter_as(job, part, CT_I32, CT_I32, 4, false, error);
    if (narrow && size == 8 && !ahead)
        return scatter_as(job, part, CT_I32, CT_I32, 8, false, error);
    if (narrow && size == 4) return scatter_as(job, part, CT_I32, CT_I32, 4, true, error);
    if (narrow && size == 8) return scatter_as(job, part, CT_I32, CT_I32, 8, true, error);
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

/* ---- Coordinates that are grouped already, which need only their line pointers ---- */

/* Notes where each line that has entries ends. False at the first key out of order or range. */
CT_INLINE bool find_line_ends(const regrouping *job, ct_dtype from, ct_dtype to) {
    const void *keys = job->keys.data;
    void *outer = job->out->outer.data;
    int64_t nnz = job->keys.length, step = job->step, lines = job->lines;
    memset(outer, 0, (size_t)ct_array_bytes(&job->out->outer));
    for (int64_t p = 0, previous = 0; p < nnz; p++) {
        int64_t key = ct_index_once_as(from, keys, p * step);
        if (CT_UNLIKELY(key < previous || key >= lines)) return false;
        ct_set_index_as(to, outer, key + 1, p + 1);
        previous = key;
    }
    for (int64_t line = 1, end = 0; line <= lines; line++) {
        end = ct_max(end, ct_index_as(to, outer, line));
        ct_set_index_as(to, outer, line, end);
    }
    return true;
}

/* Whether keys at even distances are in order, which spares most tensors a pass that would fail. */
static bool looks_grouped(const regrouping *job) {
    enum { PROBES = 16 };
    int64_t nnz = job->keys.length;
    for (int64_t p = 0, previous = 0; p < nnz; p += nnz / PROBES + 1) {
        int64_t key = ct_index_once(job->keys, p * job->step);
        if (key < previous) return false;
        previous = key;
    }
    return nnz > 0;
}

static bool copy_if_grouped(const regrouping *job) {
    const ct_sparse *out = job->out;
    ct_dtype from = job->keys.dtype, to = out->outer.dtype;
    if (!looks_grouped(job) ||
        !(from == CT_I32 && to == CT_I32 ? find_line_ends(job, CT_I32, CT_I32)
                                         : find_line_ends(job, from, to)))
        return false;
    ct_cast(to, out->inner.data, job->others.dtype, job->others.data,
            job->step * ct_item_size(job->others.dtype), out->inner.length);
    memcpy(out->values.data, job->a->values.data, (size_t)ct_array_bytes(&out->values));
    return true;
}

ct_status ct_regroup(ct_sparse *out, const ct_sparse *a, int axis, ct_error *error) {
    regrouping job = {.out = out, .a = a, .keys = a->inner, .step = 1, .lines = ct_line_count(out)};
    if (a->format == CT_COO) {
        job.keys = a->coords[axis];
        job.others = a->coords[1 - axis];
        job.step = a->coord_step;
        if (copy_if_grouped(&job)) return CT_OK;
    }
    /* More parts would need more scratch than the size of the result. */
    int64_t affordable = 1 + job.keys.length / ct_max(2 * job.lines, 1);
    job.parts = ct_min(ct_threads_for(job.keys.length), affordable);
    if (!cut_into_parts(&job)) return ct_indices_changed(a, error);

    CT_SCOPED(ct_array) cursors = {0};
    CT_SCOPED(ct_array) starts = {0};
    bool is_private = ct_sparse_is_private(a);
    job.in_place = job.parts == 1 && is_private;
    if (job.in_place) {
        cursors = ct_array_slice(&out->outer, 1, job.lines + 1);
        memset(cursors.data, 0, (size_t)ct_array_bytes(&cursors));
    } else {
        CT_TRY(ct_array_zeros(&cursors, out->outer.dtype, job.parts * job.lines, error));
    }
    job.cursors = cursors;
    CT_TRY(ct_parallel_for((int)job.parts, job.parts, count_part, &job, error));
    if (cursors.dtype == CT_I32 && job.parts == 1)
        counts_to_cursors(&job, CT_I32, 1);
    else if (cursors.dtype == CT_I32)
        counts_to_cursors(&job, CT_I32, job.parts);
    else
        counts_to_cursors(&job, cursors.dtype, job.parts);
    ct_array later = {ct_array_item(&cursors, job.lines), NULL, cursors.length - job.lines,
                      cursors.dtype};
    if (!is_private) CT_TRY(ct_array_copy(&starts, &later, later.dtype, error));
    job.starts = starts;
    CT_TRY(ct_parallel_for((int)job.parts, job.parts, scatter_part, &job, error));
    return is_private || every_slot_filled(&job) ? CT_OK : ct_indices_changed(a, error);
}
