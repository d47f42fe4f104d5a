#include "ops/reductions/reduce.h"

#include <math.h>

#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/duplicates.h"
#include "ops/filter.h"
#include "ops/line_tasks.h"
#include "ops/reductions/order.h"
#include "ops/reshape.h"
#include "ops/scan.h"

const char *const ct_reduction_names[CT_REDUCTION_COUNT] = {
    "sum",    "mean",   "var",           "std", "max", "min",
    "argmax", "argmin", "count_nonzero", "any", "all", "norm"};

static bool is_spread(ct_reduction_kind kind) {
    return kind == CT_VAR || kind == CT_STD;
}

static bool is_extreme(ct_reduction_kind kind) {
    return kind == CT_MAX || kind == CT_MIN;
}

static bool is_logical(ct_reduction_kind kind) {
    return kind == CT_ANY || kind == CT_ALL;
}

/* Whether the result depends on how many elements there are, or on their positions. */
static bool counts_elements(ct_reduction_kind kind) {
    return kind == CT_MEAN || is_spread(kind) || ct_finds_position(kind);
}

ct_dtype ct_reduction_dtype(ct_reduction_kind kind, ct_dtype dtype) {
    if (is_logical(kind)) return CT_BOOL;
    if (ct_finds_position(kind) || kind == CT_COUNT_NONZERO) return CT_I64;
    if (is_extreme(kind)) return dtype;
    if (kind == CT_SUM_OF_SQUARES || (ct_is_exact(dtype) && kind != CT_SUM)) return CT_F64;
    if (ct_is_exact(dtype)) return ct_is_unsigned(dtype) ? CT_U64 : CT_I64;
    if (!is_spread(kind) || !ct_is_complex(dtype)) return dtype;
    return dtype == CT_C64 ? CT_F32 : CT_F64;
}

/* ---- Sums and moments ---- */

static ct_status sum_integers(ct_array *out, const ct_groups *groups, const ct_array *values,
                              ct_dtype result, ct_error *error) {
    CT_SCOPED(ct_array) whole = {0}, terms = {0};
    bool converts = result == CT_BOOL || !ct_is_exact(values->dtype);
    CT_TRY(ct_values_as(&whole, values, converts ? result : values->dtype, error));
    ct_dtype dtype = ct_promote(whole.dtype, CT_I32) == CT_I32 ? CT_I32 : CT_I64;
    CT_TRY(ct_values_as(&terms, &whole, dtype, error));
    return ct_group_totals(out, groups, &terms, CT_VALUE, NULL, error);
}

CT_INLINE void copy_every_other(void *to, const void *from, int first, int64_t n, int64_t size) {
    for (int64_t i = 0; i < n; i++)
        ct_move_item(to, i, from, 2 * i + first, size);
}

/* The real (0) or imaginary (1) parts of `values`, as floats that hold them. */
static ct_status part_of(ct_array *out, const ct_array *values, int part, ct_error *error) {
    ct_dtype dtype = values->dtype;
    if (!ct_is_complex(dtype)) return ct_values_as(out, values, ct_promote(dtype, CT_F32), error);
    CT_TRY(ct_array_new(out, dtype == CT_C64 ? CT_F32 : CT_F64, values->length, error));
    if (dtype == CT_C64)
        copy_every_other(out->data, values->data, part, out->length, sizeof(float));
    else
        copy_every_other(out->data, values->data, part, out->length, sizeof(double));
    return CT_OK;
}

static void divide(const ct_array *totals, double divisor) {
    double *items = totals->data;
    for (int64_t g = 0; g < totals->length; g++)
        items[g] /= divisor;
}

/* Squares distances from the mean, which keeps the digits that mean(x^2) - mean(x)^2 loses. */
static ct_status variances(ct_array *out, const ct_groups *groups, const ct_array *reals,
                           const double *means, double ddof, ct_error *error) {
    CT_SCOPED(ct_array) sizes = {0};
    CT_TRY(ct_group_sizes(&sizes, groups, error));
    CT_TRY(ct_group_totals(out, groups, reals, CT_SQUARE, means, error));
    double *squares = out->data;
    for (int64_t g = 0; g < groups->count; g++) {
        int64_t absent = groups->length - ((const int64_t *)sizes.data)[g];
        if (absent > 0) squares[g] += (double)absent * means[g] * means[g];
    }
    divide(out, fmax((double)groups->length - ddof, 0));
    return CT_OK;
}

/* The sum, sum of squares, mean or variance of one part of the values, as CT_F64. */
static ct_status moment(ct_array *out, const ct_groups *groups, int part, const ct_reduction *how,
                        ct_error *error) {
    CT_SCOPED(ct_array) reals = {0};
    CT_TRY(part_of(&reals, &groups->source->values, part, error));
    ct_term term = how->kind == CT_SUM_OF_SQUARES ? CT_SQUARE : CT_VALUE;
    CT_TRY(ct_group_totals(out, groups, &reals, term, NULL, error));
    if (counts_elements(how->kind)) divide(out, (double)groups->length);
    if (!is_spread(how->kind)) return CT_OK;
    CT_SCOPED(ct_array) means = ct_array_move(out);
    return variances(out, groups, &reals, means.data, how->ddof, error);
}

static ct_status complex_moment(ct_array *out, const ct_groups *groups, const ct_reduction *how,
                                ct_error *error) {
    CT_SCOPED(ct_array) real = {0}, imaginary = {0};
    CT_TRY(moment(&real, groups, 0, how, error));
    CT_TRY(moment(&imaginary, groups, 1, how, error));
    bool stays_complex = how->kind == CT_SUM || how->kind == CT_MEAN;
    CT_TRY(ct_array_new(out, stays_complex ? CT_C128 : CT_F64, groups->count, error));
    double *items = out->data;
    const double *x = real.data, *y = imaginary.data;
    for (int64_t g = 0; g < groups->count; g++) {
        if (out->dtype == CT_F64) {
            items[g] = x[g] + y[g];
        } else {
            items[2 * g] = x[g];
            items[2 * g + 1] = y[g];
        }
    }
    return CT_OK;
}

/* ---- One number for each group, in whichever wide dtype it was worked out ---- */

static ct_status reduce_groups(ct_array *out, const ct_groups *groups, const ct_reduction *how,
                               ct_error *error) {
    const ct_array *values = &groups->source->values;
    ct_reduction_kind kind = how->kind;
    if (kind == CT_COUNT_NONZERO) return ct_group_sizes(out, groups, error);
    if (ct_finds_position(kind))
        return ct_group_arg_extremes(out, groups, kind == CT_ARGMAX, error);
    if (is_extreme(kind)) return ct_group_extremes(out, groups, values, kind == CT_MAX, error);
    if (kind == CT_SUM && ct_is_exact(how->dtype))
        return sum_integers(out, groups, values, how->dtype, error);
    CT_TRY(ct_is_complex(values->dtype) ? complex_moment(out, groups, how, error)
                                        : moment(out, groups, 0, how, error));
    for (int64_t g = 0; kind == CT_STD && g < out->length; g++)
        ((double *)out->data)[g] = sqrt(((double *)out->data)[g]);
    return CT_OK;
}

/* Puts the results of the groups that have entries among those of the rest. */
static ct_status spread(ct_array *out, const ct_array *results, const ct_groups *groups,
                        const ct_reduction *how, ct_error *error) {
    int64_t count = ct_axes_size(groups->source, ~how->axes), size = ct_item_size(how->dtype);
    CT_TRY(ct_array_zeros(out, how->dtype, count, error));
    double divisor = (double)groups->length - (how->kind == CT_MEAN ? 0 : how->ddof);
    if ((how->kind == CT_MEAN || is_spread(how->kind)) && divisor <= 0)
        ct_cast(how->dtype, out->data, CT_F64, &(double){NAN}, 0, count);
    const int64_t *places = groups->places.data;
    for (int64_t g = 0; g < results->length; g++)
        ct_move_item(out->data, places[g], results->data, g, size);
    return CT_OK;
}

static ct_status reduce_guarded(ct_array *out, const ct_sparse *a, const ct_reduction *how,
                                ct_error *error) {
    CT_SCOPED(ct_groups) groups = {0};
    CT_SCOPED(ct_array) wide = {0}, results = {0};
    CT_TRY(ct_groups_new(&groups, a, how->axes, error));
    CT_TRY(reduce_groups(&wide, &groups, how, error));
    if (!groups.places.buffer) return ct_values_as(out, &wide, how->dtype, error);
    CT_TRY(ct_values_as(&results, &wide, how->dtype, error));
    return spread(out, &results, &groups, how, error);
}

static ct_status count_nonzero(ct_array *out, const ct_sparse *a, const ct_reduction *how,
                               ct_error *error) {
    if (how->axes == ct_all_axes(a)) {
        CT_TRY(ct_array_new(out, CT_I64, 1, error));
        ct_set_index(*out, 0, ct_count_nonzero(&a->values));
        return CT_OK;
    }
    CT_SCOPED(ct_sparse) nonzero = {0};
    CT_TRY(ct_sparse_drop_zeros(&nonzero, a, error));
    return reduce_guarded(out, &nonzero, how, error);
}

static ct_status any_or_all(ct_array *out, const ct_sparse *a, const ct_reduction *how,
                            ct_error *error) {
    CT_SCOPED(ct_array) counts = {0};
    ct_reduction counting = {CT_COUNT_NONZERO, how->axes, .dtype = CT_I64};
    CT_TRY(ct_sparse_reduce(&counts, a, &counting, error));
    CT_TRY(ct_array_new(out, CT_BOOL, counts.length, error));
    int64_t enough = how->kind == CT_ANY ? 1 : ct_axes_size(a, how->axes);
    for (int64_t g = 0; g < counts.length; g++)
        ((uint8_t *)out->data)[g] = ((const int64_t *)counts.data)[g] >= enough;
    return CT_OK;
}

/* Positions are found within runs, so the axis is first made the inner one of a matrix. */
static ct_status find_positions(ct_array *out, const ct_sparse *a, ct_reduction how,
                                ct_error *error) {
    CT_SCOPED(ct_sparse) runs = {0};
    if (how.axes == ct_all_axes(a)) {
        CT_TRY(ct_sparse_guard(&runs, a, a->format == CT_CSR ? CT_CSR : CT_COO, true, error));
    } else if (a->ndim == 2) {
        CT_TRY(ct_sparse_guard(&runs, a, how.axes == 1 ? CT_CSC : CT_CSR, true, error));
    } else {
        int order[CT_MAX_RANK], last = __builtin_ctzll(how.axes);
        for (int axis = 0; axis < a->ndim; axis++)
            order[axis] = axis == a->ndim - 1 ? last : axis + (axis >= last);
        int64_t shape[2] = {ct_axes_size(a, ~how.axes), a->shape[last]};
        CT_SCOPED(ct_sparse) permuted = {0}, matrix = {0};
        CT_TRY(ct_sparse_permute(&permuted, a, order, error));
        CT_TRY(ct_sparse_reshape(&matrix, &permuted, 2, shape, error));
        CT_TRY(ct_sparse_guard(&runs, &matrix, CT_CSR, true, error));
        how.axes = 2;
    }
    return reduce_guarded(out, &runs, &how, error);
}

static ct_status check_sizes(const ct_sparse *a, const ct_reduction *how, ct_error *error) {
    const char *name = ct_reduction_names[how->kind];
    int64_t length = ct_axes_size(a, how->axes);
    bool picks = is_extreme(how->kind) || ct_finds_position(how->kind);
    if (picks && length == 0)
        return ct_fail(error, CT_INVALID, "%s over an empty axis of shape %s has no value", name,
                       ct_format_shape(a->ndim, a->shape).text);
    if ((counts_elements(how->kind) && length == INT64_MAX) ||
        ct_axes_size(a, ~how->axes) == INT64_MAX)
        return ct_check_size(a->ndim, a->shape, name, error);
    return CT_OK;
}

/* Whether duplicates can go into the result one by one, since it would add them up the same way. */
static bool takes_duplicates(const ct_reduction *how, ct_dtype dtype) {
    if (how->kind != CT_SUM && how->kind != CT_MEAN) return false;
    if (dtype == CT_BOOL || dtype == CT_F16 || how->dtype == CT_BOOL) return false;
    if (ct_is_integer(dtype)) return ct_item_size(dtype) < 8; /* whose totals are then exact */
    return !ct_is_exact(how->dtype);
}

/* Whether the result can be had from the values and inner indices alone. */
static bool ignores_lines(const ct_sparse *a, const ct_reduction *how) {
    bool compressed = a->format == CT_CSR || a->format == CT_CSC;
    return how->axes == ct_all_axes(a) ||
           (compressed && how->kind != CT_COUNT_NONZERO && how->axes == 1U << ct_line_axis(a));
}

/* An owner that drops entries in place, as scipy's eliminate_zeros does, leaves stale ones at the
 * end of the arrays, and only the line pointers show that. */
static ct_status check_ends(const ct_sparse *a, ct_error *error) {
    if (a->format == CT_COO || (ct_index_once(a->outer, 0) == 0 &&
                                ct_index_once(a->outer, a->outer.length - 1) == a->inner.length))
        return CT_OK;
    return ct_indices_changed(a, error);
}

ct_status ct_sparse_reduce(ct_array *out, const ct_sparse *a, const ct_reduction *how,
                           ct_error *error) {
    if (is_logical(how->kind)) return any_or_all(out, a, how, error);
    CT_TRY(check_sizes(a, how, error));
    if (ct_finds_position(how->kind)) return find_positions(out, a, *how, error);
    ct_status (*reduce)(ct_array *, const ct_sparse *, const ct_reduction *, ct_error *) =
        how->kind == CT_COUNT_NONZERO ? count_nonzero : reduce_guarded;
    bool as_stored = a->canonical || takes_duplicates(how, a->values.dtype);
    if (as_stored && ignores_lines(a, how)) {
        CT_TRY(check_ends(a, error));
        return reduce(out, a, how, error);
    }
    CT_SCOPED(ct_sparse) guarded = {0};
    ct_format format = how->axes ? ct_working_format(a) : CT_COO;
    CT_TRY(as_stored ? ct_sparse_guard(&guarded, a, format, false, error)
                     : ct_sparse_distinct(&guarded, a, format, error));
    return reduce(out, &guarded, how, error);
}
