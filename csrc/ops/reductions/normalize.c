#include "ops/reductions/normalize.h"

#include <float.h>
#include <math.h>

#include "ops/duplicates.h"
#include "ops/filter.h"
#include "ops/line_tasks.h"
#include "ops/reductions/groups.h"
#include "ops/reshape.h"

/* Floats, `parts` to an entry, each to be divided by its group's norm. */
typedef struct {
    const ct_groups *groups;
    const ct_array *from, *to;
    const double *norms;
    int64_t parts;
} scaling;

/* In double precision, the reciprocal is as good as a division for float32, and far cheaper. */
CT_INLINE void scale_run(const scaling *job, int64_t start, int64_t stop, double norm) {
    if (norm == 0) norm = 1;
    start *= job->parts;
    stop *= job->parts;
    if (job->to->dtype == CT_F32 || job->to->dtype == CT_C64) {
        const float *restrict from = job->from->data;
        float *restrict to = job->to->data;
        double factor = 1 / norm;
        for (int64_t p = start; p < stop; p++)
            to[p] = (float)(from[p] * factor);
    } else {
        const double *restrict from = job->from->data;
        double *restrict to = job->to->data;
        for (int64_t p = start; p < stop; p++)
            to[p] = from[p] / norm;
    }
}

static void scale_runs(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const scaling *job = context;
    ct_array outer = job->groups->outer;
    for (int64_t g = first; g < last; g++)
        scale_run(job, ct_index(outer, g), ct_index(outer, g + 1), job->norms[g]);
}

static ct_status scale(ct_array *out, const ct_groups *groups, const ct_array *values,
                       const double *norms, ct_error *error) {
    CT_TRY(ct_array_new(out, values->dtype, values->length, error));
    scaling job = {groups, values, out, norms, ct_is_complex(values->dtype) ? 2 : 1};
    if (groups->layout == CT_IN_RUNS)
        return ct_for_lines(&groups->outer, ct_threads_for_lines(&groups->outer), scale_runs, &job,
                            error);
    if (groups->layout == CT_ONE_GROUP) scale_run(&job, 0, values->length, norms[0]);
    for (int64_t p = 0; groups->layout == CT_SCATTERED && p < values->length; p++)
        scale_run(&job, p, p + 1, norms[ct_index(groups->ids, p)]);
    return CT_OK;
}

static ct_status total(ct_array *out, const ct_groups *groups, const ct_array *values, ct_term term,
                       ct_error *error) {
    if (!ct_is_complex(values->dtype))
        return ct_group_totals(out, groups, values, term, NULL, error);
    CT_SCOPED(ct_array) pairs = {0}, magnitudes = {0};
    CT_TRY(ct_values_as(&pairs, values, CT_C128, error));
    CT_TRY(ct_array_new(&magnitudes, CT_F64, values->length, error));
    const double *parts = pairs.data;
    for (int64_t p = 0; p < values->length; p++)
        ((double *)magnitudes.data)[p] = hypot(parts[2 * p], parts[2 * p + 1]);
    return ct_group_totals(out, groups, &magnitudes, term, NULL, error);
}

/* Whether a total may have overflowed, or lost digits to underflow. */
static bool is_extreme(double total) {
    return total < DBL_MIN / DBL_EPSILON || total > DBL_MAX;
}

static bool any_extreme(const ct_array *totals, const ct_groups *groups) {
    ct_array outer = groups->outer;
    for (int64_t g = 0; g < totals->length; g++)
        if (is_extreme(((const double *)totals->data)[g]) &&
            (groups->layout != CT_IN_RUNS || ct_index(outer, g) < ct_index(outer, g + 1)))
            return true;
    return false;
}

/* Divides the groups with extreme totals by their largest elements, and totals them again. */
static ct_status rescue(ct_array *totals, ct_array *values, const ct_groups *groups, ct_term term,
                        ct_error *error) {
    CT_SCOPED(ct_array) peaks = {0}, original = ct_array_move(values), old = ct_array_move(totals);
    CT_TRY(total(&peaks, groups, &original, CT_PEAK, error));
    double *divisors = peaks.data;
    bool needed = false;
    for (int64_t g = 0; g < peaks.length; g++) {
        if (!is_extreme(((const double *)old.data)[g]) || isinf(divisors[g])) divisors[g] = 0;
        needed |= divisors[g] != 0;
    }
    if (!needed) {
        *values = ct_array_move(&original);
        *totals = ct_array_move(&old);
        return CT_OK;
    }
    CT_TRY(scale(values, groups, &original, divisors, error));
    return total(totals, groups, values, term, error);
}

ct_status ct_sparse_normalize(ct_sparse *out, const ct_sparse *a, ct_norm norm, int axis,
                              ct_error *error) {
    static const ct_term terms[] = {CT_MAGNITUDE, CT_SQUARE, CT_PEAK};
    uint64_t axes = (uint64_t)1 << axis;
    if (ct_axes_size(a, ~axes) == INT64_MAX)
        CT_TRY(ct_check_size(a->ndim, a->shape, "normalize", error));
    ct_dtype result = ct_is_exact(a->values.dtype) ? CT_F64 : a->values.dtype;
    CT_SCOPED(ct_sparse) summed = {0};
    CT_SCOPED(ct_groups) groups = {0};
    CT_SCOPED(ct_array) values = {0}, totals = {0}, scaled = {0}, rounded = {0};
    CT_TRY(ct_sparse_distinct(&summed, a, ct_working_format(a), error));
    CT_TRY(ct_groups_new(&groups, &summed, axes, error));
    CT_TRY(ct_values_as(&values, &summed.values, result == CT_F16 ? CT_F64 : result, error));
    CT_TRY(total(&totals, &groups, &values, terms[norm], error));
    bool doubles = a->values.dtype == CT_F64 || a->values.dtype == CT_C128;
    if (doubles && norm != CT_NORM_MAX && any_extreme(&totals, &groups))
        CT_TRY(rescue(&totals, &values, &groups, terms[norm], error));
    double *norms = totals.data;
    for (int64_t g = 0; norm == CT_NORM_L2 && g < totals.length; g++)
        norms[g] = sqrt(norms[g]);
    CT_TRY(scale(&scaled, &groups, &values, norms, error));
    CT_TRY(ct_values_as(&rounded, &scaled, result, error));
    CT_SCOPED(ct_sparse) whole = {0};
    ct_sparse_with_values(&whole, &summed, &rounded);
    return ct_sparse_drop_zeros(out, &whole, error);
}
