#include "ops/arithmetic/align.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/interrupt.h"
#include "formats/validate.h"
#include "ops/duplicates.h"
#include "ops/filter.h"
#include "ops/line_tasks.h"
#include "ops/scan.h"

typedef enum {
    UNION,        /* both values, wherever either has an entry */
    INTERSECTION, /* both values, where both have one */
    SUM,          /* for float32 or float64: their sum, wherever that is not zero */
} merge_kind;

typedef struct {
    const ct_sparse *a, *b;
    ct_sparse *out;
    ct_array *b_values;
    merge_kind kind;
    int b_sign; /* in a sum */
} merging;

static const uint64_t zero[2];

/* One operand of a merge: its entries from `p` to `stop`, and where its values go. */
typedef struct {
    ct_array inner;
    const void *values;
    void *new_values;
    int64_t size, p, stop;
} operand;

typedef struct {
    operand x, y;
    ct_array new_inner;
    int64_t at;
    double y_sign;
} merger;

#define DEFINE_ADD(name, type)                                                                     \
    CT_INLINE bool name(const merger *m, bool in_x, bool in_y) {                                   \
        type x = in_x ? ((const type *)m->x.values)[m->x.p] : 0;                                   \
        type y = in_y ? ((const type *)m->y.values)[m->y.p] * (type)m->y_sign : 0;                 \
        type sum = in_x && in_y ? x + y : in_x ? x : y;                                            \
        ((type *)m->x.new_values)[m->at] = sum;                                                    \
        return sum != 0;                                                                           \
    }

DEFINE_ADD(add_f32, float)
DEFINE_ADD(add_f64, double)

/* Writes an entry from the next one of either operand or both, and moves past those. */
CT_INLINE void emit(merge_kind kind, merger *m, int64_t index, bool in_x, bool in_y) {
    operand *x = &m->x, *y = &m->y;
    if (kind != SUM) {
        ct_move_item(x->new_values, m->at, in_x ? x->values : zero, in_x ? x->p : 0, x->size);
        ct_move_item(y->new_values, m->at, in_y ? y->values : zero, in_y ? y->p : 0, y->size);
    }
    if (kind != SUM || (x->size == 4 ? add_f32(m, in_x, in_y) : add_f64(m, in_x, in_y)))
        ct_set_index(m->new_inner, m->at++, index);
    x->p += in_x;
    y->p += in_y;
}

#ifdef __SSE2__
/* A bit for each of four int32 indices that is among four others. */
CT_INLINE unsigned found_among(__m128i these, __m128i those) {
    __m128i near = _mm_or_si128(_mm_cmpeq_epi32(these, those),
                                _mm_cmpeq_epi32(these, _mm_shuffle_epi32(those, 0x39)));
    __m128i far = _mm_or_si128(_mm_cmpeq_epi32(these, _mm_shuffle_epi32(those, 0x4e)),
                               _mm_cmpeq_epi32(these, _mm_shuffle_epi32(those, 0x93)));
    return (unsigned)_mm_movemask_ps(_mm_castsi128_ps(_mm_or_si128(near, far)));
}

/* Each step of a merge waits for the one before, so take four entries a step while there are so
 * many. A step writes no more than it moves past, whatever borrowed indices hold. */
CT_INLINE void intersect_by_fours(merger *m) {
    operand *x = &m->x, *y = &m->y;
    const int32_t *xs = x->inner.data, *ys = y->inner.data;
    while (x->p + 4 <= x->stop && y->p + 4 <= y->stop) {
        __m128i i = _mm_loadu_si128((const void *)(xs + x->p));
        __m128i j = _mm_loadu_si128((const void *)(ys + y->p));
        for (unsigned in_x = found_among(i, j), in_y = found_among(j, i); in_x && in_y;
             in_x &= in_x - 1, in_y &= in_y - 1) {
            int64_t p = x->p + __builtin_ctz(in_x), q = y->p + __builtin_ctz(in_y);
            ct_move_item(x->new_values, m->at, x->values, p, x->size);
            ct_move_item(y->new_values, m->at, y->values, q, y->size);
            ct_set_index(m->new_inner, m->at++, xs[p]);
        }
        int64_t x_last = ct_index_once(x->inner, x->p + 3),
                y_last = ct_index_once(y->inner, y->p + 3);
        x->p += (int64_t)(x_last <= y_last) * 4;
        y->p += (int64_t)(y_last <= x_last) * 4;
    }
}
#endif

CT_INLINE void merge_line(merge_kind kind, merger *m) {
    operand *x = &m->x, *y = &m->y;
#ifdef __SSE2__
    if (kind == INTERSECTION && x->inner.dtype == CT_I32 && y->inner.dtype == CT_I32)
        intersect_by_fours(m);
#endif
    while (x->p < x->stop && y->p < y->stop) {
        int64_t i = ct_index_once(x->inner, x->p), j = ct_index_once(y->inner, y->p);
        if (i == j) {
            emit(kind, m, i, true, true);
        } else if (kind == INTERSECTION) {
            x->p += i < j;
            y->p += j < i;
        } else if (i < j) {
            emit(kind, m, i, true, false);
        } else {
            emit(kind, m, j, false, true);
        }
    }
    while (kind != INTERSECTION && x->p < x->stop)
        emit(kind, m, ct_index_once(x->inner, x->p), true, false);
    while (kind != INTERSECTION && y->p < y->stop)
        emit(kind, m, ct_index_once(y->inner, y->p), false, true);
}

CT_INLINE operand operand_of(const ct_sparse *a, const ct_array *to, ct_dtype width, int64_t size) {
    return (operand){ct_with_width(a->inner, width),
                     a->values.data,
                     to ? to->data : NULL,
                     size ? size : ct_item_size(a->values.dtype),
                     0,
                     0};
}

CT_INLINE int64_t merge_lines_as(ct_dtype width, int64_t size, merge_kind kind, const merging *job,
                                 int64_t first, int64_t last, int64_t at) {
    merger m = {operand_of(job->a, &job->out->values, width, size),
                operand_of(job->b, job->b_values, width, size),
                ct_with_width(job->out->inner, width), at, job->b_sign};
    ct_array a_outer = ct_with_width(job->a->outer, width),
             b_outer = ct_with_width(job->b->outer, width);
    ct_array new_outer = ct_with_width(job->out->outer, width);
    for (int64_t line = first; line < last; line++) {
        m.x.p = ct_index(a_outer, line);
        m.y.p = ct_index(b_outer, line);
        m.x.stop = ct_index(a_outer, line + 1);
        m.y.stop = ct_index(b_outer, line + 1);
        merge_line(kind, &m);
        ct_set_index(new_outer, line + 1, m.at);
    }
    return m.at;
}

static bool is_usual(const merging *job) {
    return ct_is_narrow(job->a) && ct_is_narrow(job->b) && ct_is_narrow(job->out) &&
           ct_item_size(job->a->values.dtype) == ct_item_size(job->b->values.dtype);
}

/* Each is a function of its own, so that its loop has the registers to itself. */
#define DEFINE_MERGE(name, kind)                                                                   \
    static int64_t name(const void *context, int64_t first, int64_t last, int64_t at) {            \
        const merging *job = context;                                                              \
        return CT_SPECIALISE(is_usual(job), ct_item_size(job->a->values.dtype), merge_lines_as,    \
                             kind, job, first, last, at);                                          \
    }

DEFINE_MERGE(unite_lines, UNION)
DEFINE_MERGE(intersect_lines, INTERSECTION)
DEFINE_MERGE(add_lines, SUM)

static ct_status merge_compressed(const merging *job, int64_t room, ct_error *error) {
    const ct_sparse *a = job->a, *b = job->b;
    ct_sparse *out = job->out;
    CT_TRY(
        ct_compressed_new(out, a->format, a->values.dtype, a->shape[0], a->shape[1], room, error));
    ct_fill_fn fill = job->kind == SUM     ? add_lines
                      : job->kind == UNION ? unite_lines
                                           : intersect_lines;
    CT_TRY(ct_fill_lines(&(ct_line_filler){a, b, out, job->b_values, fill, job}, error));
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
    for (int64_t p = 0, q = 0, turn = 0; p + q < room; turn++) {
        CT_TRY(ct_poll_every(turn, error));
        int order = compare_entries(a, p, b, q);
        bool in_a = order <= 0, in_b = order >= 0;
        for (int axis = 0; axis < a->ndim; axis++)
            ct_set_index(out->coords[axis], at,
                         ct_index((in_a ? a : b)->coords[axis], in_a ? p : q));
        ct_move_item(out->values.data, at, in_a ? a->values.data : zero, in_a ? p : 0, a_size);
        ct_move_item(job->b_values->data, at, in_b ? b->values.data : zero, in_b ? q : 0, b_size);
        at += job->kind == UNION || order == 0;
        p += in_a;
        q += in_b;
    }
    ct_coo_shorten(out, at);
    job->b_values->length = at;
    out->canonical = true;
    return CT_OK;
}

static bool same_indices(const ct_array *a, const ct_array *b) {
    if (a->length != b->length) return false;
    if (a->dtype == b->dtype && a->length)
        return a->data == b->data || !memcmp(a->data, b->data, (size_t)ct_array_bytes(a));
    int64_t p = 0;
    while (p < a->length && ct_index(*a, p) == ct_index(*b, p))
        p++;
    return p == a->length;
}

static bool same_structure(const ct_sparse *a, const ct_sparse *b) {
    if (a->format != CT_COO)
        return same_indices(&a->outer, &b->outer) && same_indices(&a->inner, &b->inner);
    bool same = a->values.length == b->values.length;
    for (int axis = 0; same && axis < a->ndim; axis++)
        same = same_indices(&a->coords[axis], &b->coords[axis]);
    return same;
}

/* Whether two tensors list the same places in the same order, as C and C * 2 do. */
static bool list_same_places(const ct_sparse *a, const ct_sparse *b) {
    return a->format == b->format && a->format != CT_BSR && ct_sparse_is_private(a) &&
           ct_sparse_is_private(b) && same_structure(a, b);
}

static ct_status guard_both(ct_sparse *x, ct_sparse *y, const ct_sparse *a, const ct_sparse *b,
                            ct_error *error) {
    ct_format format = ct_working_format(a->format == CT_COO ? b : a);
    CT_TRY(ct_sparse_guard(x, a, format, true, error));
    return ct_sparse_guard(y, b, format, true, error);
}

ct_status ct_sparse_align(ct_sparse *out, ct_array *b_values, const ct_sparse *a,
                          const ct_sparse *b, bool for_product, ct_error *error) {
    CT_SCOPED(ct_sparse) x = {0}, y = {0};
    if (!a->canonical && list_same_places(a, b)) {
        CT_TRY(ct_sparse_distinct(out, a, a->format, error));
        if (out->values.buffer == a->values.buffer) { /* nothing had to be summed or moved */
            *b_values = ct_array_share(&b->values);
            return CT_OK;
        }
        ct_sparse_release(out);
    }
    CT_TRY(guard_both(&x, &y, a, b, error));
    if (same_structure(&x, &y)) {
        *b_values = ct_array_share(&y.values);
        return ct_sparse_secure(out, &x, error);
    }
    int64_t room = x.values.length + y.values.length;
    CT_TRY(ct_array_new(b_values, y.values.dtype, room, error));
    bool intersects = for_product && ct_all_finite(&x.values) && ct_all_finite(&y.values);
    merging job = {&x, &y, out, b_values, intersects ? INTERSECTION : UNION, 0};
    return (x.format == CT_COO ? merge_coordinates : merge_compressed)(&job, room, error);
}

bool ct_sparse_can_add(const ct_sparse *a, const ct_sparse *b) {
    ct_dtype dtype = a->values.dtype;
    if (dtype != b->values.dtype || (dtype != CT_F32 && dtype != CT_F64)) return false;
    if (a->format == CT_COO && b->format == CT_COO) return false;
    return a->format != b->format || !same_structure(a, b);
}

ct_status ct_sparse_add(ct_sparse *out, const ct_sparse *a, const ct_sparse *b, bool subtract,
                        ct_error *error) {
    CT_SCOPED(ct_sparse) x = {0}, y = {0};
    CT_TRY(guard_both(&x, &y, a, b, error));
    merging job = {&x, &y, out, NULL, SUM, subtract ? -1 : 1};
    return merge_compressed(&job, x.values.length + y.values.length, error);
}

ct_status ct_sparse_match(bool *same, ct_array *a_values, ct_array *b_values, const ct_sparse *a,
                          const ct_sparse *b, ct_error *error) {
    CT_SCOPED(ct_sparse) x = {0}, y = {0}, x_nonzero = {0}, y_nonzero = {0};
    CT_TRY(guard_both(&x, &y, a, b, error));
    const ct_sparse *left = &x, *right = &y;
    *same = same_structure(left, right);
    if (!*same) {
        CT_TRY(ct_sparse_drop_zeros(&x_nonzero, left, error));
        CT_TRY(ct_sparse_drop_zeros(&y_nonzero, right, error));
        left = &x_nonzero;
        right = &y_nonzero;
        *same = same_structure(left, right);
    }
    *a_values = ct_array_share(&left->values);
    *b_values = ct_array_share(&right->values);
    return CT_OK;
}
