#include "ops/filter.h"

#include "base/interrupt.h"
#include "formats/convert.h"
#include "ops/line_tasks.h"
#include "ops/scan.h"

typedef enum { BY_FLAG, BY_RANGE, BY_STEP, BY_TABLE, BY_HASH } criterion;

typedef struct {
    const ct_sparse *a;
    ct_sparse *out;
    criterion by;
    const uint8_t *flags;
    ct_relabelling how;
    ct_id_map map;
} filtering;

/* Whether entry p stays. Replaces its index with the one that it then has. */
CT_INLINE bool stays(criterion by, const filtering *job, int64_t p, int64_t *index) {
    if (by == BY_FLAG) return job->flags[p];
    if (by == BY_TABLE || by == BY_HASH) {
        *index = ct_id_label(job->map, *index);
        return *index >= 0;
    }
    int64_t offset = (int64_t)((uint64_t)*index - (uint64_t)job->how.start);
    if (by == BY_STEP && (*index < 0 || offset % job->how.step)) return false;
    *index = by == BY_STEP ? offset / job->how.step : offset;
    return ct_in_range(*index, job->how.count);
}

enum { WORD = 64 };

/* A bit for each of the entries `start` to `stop` - 1, at most WORD of them, that stays. */
CT_INLINE uint64_t verdicts(criterion by, const filtering *job, ct_array inner, int64_t start,
                            int64_t stop) {
    static const uint8_t clear[WORD];
    if (by == BY_FLAG && stop - start == WORD && !memcmp(job->flags + start, clear, WORD)) return 0;
    uint64_t bits = 0;
    _Pragma("GCC unroll 4") for (int64_t p = stop - 1; p >= start; p--) {
        int64_t index = by == BY_FLAG ? 0 : ct_index_once(inner, p);
        bits = 2 * bits + stays(by, job, p, &index);
    }
    return bits;
}

/* Judges a word of entries, cuts the lines that end there by counting its bits, and moves the
 * entries that stay. No branch depends on a single verdict, and the others cost no store. */
CT_INLINE int64_t filter_lines_by(criterion by, ct_dtype width, int64_t size, filtering job,
                                  int64_t line, int64_t last, int64_t at) {
    ct_array outer = job.a->outer, inner = ct_with_width(job.a->inner, width);
    ct_array new_outer = ct_with_width(job.out->outer, width);
    ct_array new_inner = ct_with_width(job.out->inner, width);
    const void *values = job.a->values.data;
    void *new_values = job.out->values.data;
    if (!size) size = ct_item_size(job.a->values.dtype);
    if (by == BY_TABLE) job.map.shift = 0;
    job.map.slots = ct_with_width(job.map.slots, width);
    int64_t end = ct_index(outer, last);
    for (int64_t start = ct_index(outer, line); line < last; start += WORD) {
        uint64_t kept = verdicts(by, &job, inner, start, ct_min(start + WORD, end));
        for (int64_t ends; line < last && (ends = ct_index(outer, line + 1) - start) < WORD; line++)
            ct_set_index(new_outer, line + 1, at + __builtin_popcountll(kept & ~(~0ULL << ends)));
        for (; kept; kept &= kept - 1) {
            int64_t p = start + __builtin_ctzll(kept), index = ct_index_once(inner, p);
            stays(by, &job, p, &index); /* only to relabel; `run` rechecks borrowed indices */
            ct_set_index(new_inner, at, index);
            ct_move_item(new_values, at++, values, p, size);
        }
    }
    return at;
}

CT_INLINE int64_t filter_lines_as(ct_dtype width, int64_t size, const filtering *job, int64_t first,
                                  int64_t last, int64_t at) {
    switch (job->by) {
    case BY_FLAG: return filter_lines_by(BY_FLAG, width, size, *job, first, last, at);
    case BY_RANGE: return filter_lines_by(BY_RANGE, width, size, *job, first, last, at);
    case BY_TABLE: return filter_lines_by(BY_TABLE, width, size, *job, first, last, at);
    case BY_HASH: return filter_lines_by(BY_HASH, width, size, *job, first, last, at);
    default: return filter_lines_by(BY_STEP, width, size, *job, first, last, at);
    }
}

static CT_WIDE_LOOP int64_t filter_lines(const void *context, int64_t first, int64_t last,
                                         int64_t at) {
    const filtering *job = context;
    bool narrow = job->a->inner.dtype == CT_I32 && job->out->inner.dtype == CT_I32;
    return CT_SPECIALISE(narrow, ct_item_size(job->a->values.dtype), filter_lines_as, job, first,
                         last, at);
}

static ct_status filter_coo(const filtering *job, int axis, const int64_t *shape, ct_error *error) {
    const ct_sparse *a = job->a;
    ct_sparse *out = job->out;
    int64_t nnz = a->values.length, count = 0, at = 0, size = ct_item_size(a->values.dtype);
    for (int64_t p = 0; p < nnz; p++) {
        int64_t index = ct_index(a->coords[axis], p);
        count += stays(job->by, job, p, &index);
    }
    CT_TRY(ct_coo_new(out, a->values.dtype, a->ndim, shape, count, error));
    for (int64_t p = 0; p < nnz && at < count; p++) {
        CT_TRY(ct_poll_every(p, error));
        int64_t index = ct_index(a->coords[axis], p);
        if (!stays(job->by, job, p, &index)) continue;
        for (int other = 0; other < a->ndim; other++)
            ct_set_index(out->coords[other], at,
                         other == axis ? index : ct_index(a->coords[other], p));
        ct_move_item(out->values.data, at++, a->values.data, p, size);
    }
    ct_coo_shorten(out, at); /* flags that are borrowed values may have changed since the count */
    return CT_OK;
}

static ct_status run(const filtering *job, int axis, const int64_t *shape, ct_error *error) {
    const ct_sparse *a = job->a;
    ct_sparse *out = job->out;
    if (a->format == CT_COO) {
        CT_TRY(filter_coo(job, axis, shape, error));
    } else {
        CT_TRY(ct_compressed_new(out, a->format, a->values.dtype, shape[0], shape[1],
                                 a->values.length, error));
        CT_TRY(ct_fill_lines(&(ct_line_filler){a, NULL, out, NULL, filter_lines, job}, error));
    }
    out->canonical = a->canonical && job->how.ascending;
    return ct_sparse_recheck(out, a, error);
}

ct_status ct_sparse_relabel(ct_sparse *out, const ct_sparse *a, int axis, const ct_relabelling *how,
                            ct_error *error) {
    filtering job = {a, out, how->step == 1 ? BY_RANGE : BY_STEP, .how = *how};
    if (how->map) {
        job.map = *how->map;
        job.by = job.map.shift ? BY_HASH : BY_TABLE;
    }
    int64_t shape[CT_MAX_RANK];
    memcpy(shape, a->shape, sizeof shape);
    shape[axis] = how->count;
    return run(&job, axis, shape, error);
}

ct_status ct_sparse_filter(ct_sparse *out, const ct_sparse *a, const uint8_t *flags,
                           ct_error *error) {
    filtering job = {a, out, BY_FLAG, flags, .how.ascending = true};
    return run(&job, 0, a->shape, error);
}

/* `flags` has one for each value. */
static ct_status keep_flagged_blocks(ct_sparse *out, const ct_sparse *a, const uint8_t *flags,
                                     ct_error *error) {
    int64_t items = ct_block_size(a), size = items * ct_item_size(a->values.dtype), at = 0;
    CT_TRY(
        ct_blocked_new(out, CT_BSR, a->values.dtype, a->shape, a->block, a->inner.length, error));
    for (int64_t line = 0, p = 0; line < ct_line_count(a); line++) {
        for (int64_t stop = ct_index(a->outer, line + 1); p < stop; p++) {
            if (!memchr(flags + p * items, 1, (size_t)items)) continue;
            ct_set_index(out->inner, at, ct_index(a->inner, p));
            ct_move_item(out->values.data, at++, a->values.data, p, size);
        }
        ct_set_index(out->outer, line + 1, at);
    }
    out->canonical = a->canonical;
    return ct_compressed_trim(out, at, error);
}

ct_status ct_sparse_drop_zeros(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    const ct_array *values = &a->values;
    if (ct_count_nonzero(values) == values->length) {
        ct_sparse_share(out, a);
        return CT_OK;
    }
    if (ct_item_size(values->dtype) == 1 && a->format != CT_BSR)
        return ct_sparse_filter(out, a, values->data, error);
    CT_SCOPED(ct_array) flags = {0};
    CT_TRY(ct_array_new(&flags, CT_U8, values->length, error));
    const ct_dtype_info *type = &ct_dtypes[values->dtype];
    type->flag_nonzero(flags.data, values->data, type->size, values->length);
    return (a->format == CT_BSR ? keep_flagged_blocks : ct_sparse_filter)(out, a, flags.data,
                                                                          error);
}

ct_status ct_sparse_nonzero(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_sparse) summed = {0};
    CT_TRY(ct_sparse_canonical(&summed, a, CT_COO, error));
    return ct_sparse_drop_zeros(out, &summed, error);
}

ct_status ct_sparse_pruned(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_sparse) summed = {0};
    CT_TRY(ct_sparse_canonical(&summed, a, ct_working_format(a), error));
    CT_TRY(ct_sparse_drop_zeros(out, &summed, error));
    return ct_sparse_own_values(out, a, error);
}
