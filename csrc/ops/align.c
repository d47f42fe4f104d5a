#include "ops/align.h"

#include "base/interrupt.h"
#include "formats/validate.h"
#include "ops/lines.h"
#include "ops/scan.h"

typedef struct {
    const ct_sparse *a, *b;
    ct_sparse *out;
    ct_array *b_values;
    bool intersects;
} merging;

/* to[i] = present ? from[j] : 0, with no branch for the usual sizes. from[j] must exist. */
CT_INLINE void move_or_clear(void *to, int64_t i, const void *from, int64_t j, int64_t size,
                             bool present) {
    uint64_t words[2] = {0}, mask = -(uint64_t)present;
    ct_move_item(words, 0, from, j, size);
    words[0] &= mask;
    words[1] &= mask;
    ct_move_item(to, i, words, 0, size);
}

/* One operand of a merge: its entries from `p` to `stop`, and where its values go. */
typedef struct {
    ct_array inner;
    const void *values;
    void *new_values;
    int64_t size, p, stop;
} operand;

CT_INLINE operand operand_of(const ct_sparse *a, const ct_array *to, ct_dtype width, int64_t size) {
    return (operand){ct_with_width(a->inner, width), a->values.data, to->data,
                     size ? size : ct_item_size(to->dtype), 0, 0};
}

/* Copies what is left of `x` once `y` has run out. */
CT_INLINE int64_t finish(operand x, operand y, ct_array new_inner, int64_t at) {
    static const uint64_t zero[2];
    for (; x.p < x.stop; x.p++, at++) {
        ct_set_index(new_inner, at, ct_index_once(x.inner, x.p));
        ct_move_item(x.new_values, at, x.values, x.p, x.size);
        ct_move_item(y.new_values, at, zero, 0, y.size);
    }
    return at;
}

CT_INLINE int64_t merge_line(bool intersects, operand x, operand y, ct_array new_inner, int64_t at) {
    while (x.p < x.stop && y.p < y.stop) {
        int64_t i = ct_index_once(x.inner, x.p), j = ct_index_once(y.inner, y.p);
        ct_set_index(new_inner, at, intersects ? i : ct_min(i, j));
        move_or_clear(x.new_values, at, x.values, x.p, x.size, intersects || i <= j);
        move_or_clear(y.new_values, at, y.values, y.p, y.size, intersects || j <= i);
        at += !intersects || i == j;
        x.p += i <= j;
        y.p += j <= i;
    }
    return intersects ? at : finish(y, x, new_inner, finish(x, y, new_inner, at));
}

CT_INLINE int64_t merge_lines_as(ct_dtype width, int64_t size, const merging *job, int64_t first,
                                 int64_t last, int64_t at) {
    operand x = operand_of(job->a, &job->out->values, width, size);
    operand y = operand_of(job->b, job->b_values, width, size);
    ct_array new_inner = ct_with_width(job->out->inner, width);
    x.stop = ct_index(job->a->outer, first);
    y.stop = ct_index(job->b->outer, first);
    for (int64_t line = first; line < last; line++) {
        x.p = x.stop;
        y.p = y.stop;
        x.stop = ct_index(job->a->outer, line + 1);
        y.stop = ct_index(job->b->outer, line + 1);
        at = job->intersects ? merge_line(true, x, y, new_inner, at)
                             : merge_line(false, x, y, new_inner, at);
        ct_set_index(ct_with_width(job->out->outer, width), line + 1, at);
    }
    return at;
}

static int64_t merge_lines(const void *context, int64_t first, int64_t last, int64_t at) {
    const merging *job = context;
    int size = ct_item_size(job->a->values.dtype);
    bool usual = job->a->inner.dtype == CT_I32 && job->b->inner.dtype == CT_I32 &&
                 job->out->inner.dtype == CT_I32 && ct_item_size(job->b->values.dtype) == size;
    return CT_SPECIALISE(usual, size, merge_lines_as, job, first, last, at);
}

static ct_status merge_compressed(const merging *job, int64_t room, ct_error *error) {
    const ct_sparse *a = job->a, *b = job->b;
    ct_sparse *out = job->out;
    CT_TRY(ct_compressed_new(out, a->format, a->values.dtype, a->shape[0], a->shape[1], room, error));
    CT_TRY(ct_fill_lines(&(ct_line_filler){a, b, out, job->b_values, merge_lines, job}, error));
    out->canonical = true;
    return ct_sparse_recheck(out, ct_sparse_is_private(a) ? b : a, error);
}

/* Below, at or above zero as entry p of `a` comes before, with or after entry q of `b`. */
static int compare_entries(const ct_sparse *a, int64_t p, const ct_sparse *b, int64_t q) {
    if (p == a->values.length) return 1;
    if (q == b->values.length) return -1;
    for (int axis = 0; axis < a->ndim; axis++) {
        int64_t i = ct_index(a->coords[axis], p), j = ct_index(b->coords[axis], q);
        if (i != j) return i < j ? -1 : 1;
    }
    return 0;
}

static ct_status merge_coordinates(const merging *job, int64_t room, ct_error *error) {
    const ct_sparse *a = job->a, *b = job->b;
    ct_sparse *out = job->out;
    CT_TRY(ct_coo_new(out, a->values.dtype, a->ndim, a->shape, room, error));
    int64_t a_size = ct_item_size(a->values.dtype), b_size = ct_item_size(b->values.dtype), at = 0;
    static const uint64_t zero[2];
    for (int64_t p = 0, q = 0, step = 0; p + q < room; step++) {
        CT_TRY(ct_poll_every(step, error));
        int order = compare_entries(a, p, b, q);
        bool in_a = order <= 0, in_b = order >= 0;
        for (int axis = 0; axis < a->ndim; axis++)
            ct_set_index(out->coords[axis], at, ct_index((in_a ? a : b)->coords[axis], in_a ? p : q));
        ct_move_item(out->values.data, at, in_a ? a->values.data : zero, in_a ? p : 0, a_size);
        ct_move_item(job->b_values->data, at, in_b ? b->values.data : zero, in_b ? q : 0, b_size);
        at += !job->intersects || order == 0;
        p += in_a;
        q += in_b;
    }
    ct_coo_shorten(out, at);
    job->b_values->length = at;
    out->canonical = true;
    return CT_OK;
}

static bool same_indices(const ct_array *a, const ct_array *b) {
    return a->dtype == b->dtype && a->length == b->length &&
           (a->data == b->data || !a->length || !memcmp(a->data, b->data, (size_t)ct_array_bytes(a)));
}

static bool same_structure(const ct_sparse *a, const ct_sparse *b) {
    if (a->format != CT_COO)
        return same_indices(&a->outer, &b->outer) && same_indices(&a->inner, &b->inner);
    bool same = a->values.length == b->values.length;
    for (int axis = 0; same && axis < a->ndim; axis++)
        same = same_indices(&a->coords[axis], &b->coords[axis]);
    return same;
}

ct_status ct_sparse_align(ct_sparse *out, ct_array *b_values, const ct_sparse *a,
                          const ct_sparse *b, bool for_product, ct_error *error) {
    ct_format format = ct_working_format(a->format == CT_COO ? b : a);
    CT_SCOPED(ct_sparse) x = {0};
    CT_SCOPED(ct_sparse) y = {0};
    CT_TRY(ct_sparse_guard(&x, a, format, true, error));
    CT_TRY(ct_sparse_guard(&y, b, format, true, error));
    if (same_structure(&x, &y)) {
        *b_values = ct_array_share(&y.values);
        return ct_sparse_secure(out, &x, error);
    }
    int64_t room = x.values.length + y.values.length;
    CT_TRY(ct_array_new(b_values, y.values.dtype, room, error));
    bool intersects = for_product && ct_all_finite(&x.values) && ct_all_finite(&y.values);
    merging job = {&x, &y, out, b_values, intersects};
    return (format == CT_COO ? merge_coordinates : merge_compressed)(&job, room, error);
}
