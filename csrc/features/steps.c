#include "features/steps.h"

#include <inttypes.h>
#include <math.h>
#include <stddef.h>

#include "base/compiler.h"

const char *const ct_step_names[CT_STEP_KINDS] = {
    [CT_STEP_REFUSE_NAN] = "refuse_nan",
    [CT_STEP_REFUSE_INFINITY] = "refuse_infinity",
    [CT_STEP_ONES] = "ones",
    [CT_STEP_SUBLINEAR] = "sublinear",
    [CT_STEP_SCALE_COLUMNS] = "scale_columns",
    [CT_STEP_SCALE] = "scale",
    [CT_STEP_CLIP] = "clip",
    [CT_STEP_BINARIZE] = "binarize",
    [CT_STEP_NORMALIZE_L1] = "l1",
    [CT_STEP_NORMALIZE_L2] = "l2",
    [CT_STEP_NORMALIZE_MAX] = "max",
};

/* 1 + log(count) for the counts that nearly all terms have. A stored zero stays zero. */
static double damped_counts[64];

__attribute__((constructor)) static void fill_damped_counts(void) {
    for (size_t count = 1; count < CT_COUNT_OF(damped_counts); count++)
        damped_counts[count] = 1 + log((double)count);
}

static ct_status refuse(ct_row row, int64_t i, int64_t position, const char *expected,
                        ct_error *error) {
    double value = isnan(row.values[i]) ? NAN : row.values[i];
    return ct_fail(error, CT_INVALID, "row %" PRId64 " has %g in column %" PRId32 ", expected %s",
                   position, value, row.columns[i], expected);
}

static ct_status refuse_non_finite(ct_row row, bool allow_nan, int64_t position, ct_error *error) {
    for (int64_t i = 0; i < row.count; i++)
        if (CT_UNLIKELY(!isfinite(row.values[i])) && !(allow_nan && isnan(row.values[i])))
            return refuse(row, i, position, "a finite number", error);
    return CT_OK;
}

static ct_status damp(ct_row row, int64_t position, ct_error *error) {
    const int64_t known = CT_COUNT_OF(damped_counts);
    for (int64_t i = 0; i < row.count; i++) {
        double value = row.values[i];
        if (value < 0) return refuse(row, i, position, "no negative value for sublinear_tf", error);
        bool is_known = value < (double)known && value == (int)value;
        row.values[i] = is_known ? damped_counts[(int)value] : 1 + log(value);
    }
    return CT_OK;
}

static int64_t binarize(ct_row row, double threshold, bool single) {
    int64_t kept = 0;
    for (int64_t i = 0; i < row.count; i++) {
        bool above = single ? (float)row.values[i] > (float)threshold : row.values[i] > threshold;
        row.columns[kept] = row.columns[i];
        row.values[kept] = 1;
        kept += above;
    }
    return kept;
}

/* Sums in order and divides, as scikit-learn does: a later threshold then sees the same bits. */
static void normalize(ct_row row, ct_step_kind kind) {
    double norm = 0;
    for (int64_t i = 0; i < row.count; i++) {
        double size = fabs(row.values[i]);
        if (kind == CT_STEP_NORMALIZE_MAX)
            norm = size > norm ? size : norm;
        else
            norm += kind == CT_STEP_NORMALIZE_L2 ? size * size : size;
    }
    if (norm == 0) return;
    if (kind == CT_STEP_NORMALIZE_L2) norm = sqrt(norm);
    for (int64_t i = 0; i < row.count; i++)
        row.values[i] /= norm;
}

static void map_values(ct_step step, ct_row row) {
    for (int64_t i = 0; i < row.count; i++) {
        double value = row.values[i];
        if (step.kind == CT_STEP_SCALE_COLUMNS)
            row.values[i] = value * step.factors[row.columns[i]];
        else if (step.kind == CT_STEP_SCALE)
            row.values[i] = value * step.number;
        else if (step.kind == CT_STEP_CLIP)
            row.values[i] = fabs(value) > 1 ? copysign(1, value) : value;
        else
            row.values[i] = 1;
    }
}

ct_status ct_apply_steps(const ct_steps *steps, ct_row *row, int64_t position, ct_error *error) {
    for (int64_t i = 0; i < steps->count; i++) {
        ct_step step = steps->items[i];
        switch (step.kind) {
        case CT_STEP_REFUSE_NAN:
        case CT_STEP_REFUSE_INFINITY:
            CT_TRY(refuse_non_finite(*row, step.kind != CT_STEP_REFUSE_NAN, position, error));
            break;
        case CT_STEP_SUBLINEAR: CT_TRY(damp(*row, position, error)); break;
        case CT_STEP_BINARIZE: row->count = binarize(*row, step.number, steps->single); break;
        case CT_STEP_NORMALIZE_L1:
        case CT_STEP_NORMALIZE_L2:
        case CT_STEP_NORMALIZE_MAX: normalize(*row, step.kind); break;
        default: map_values(step, *row);
        }
    }
    return CT_OK;
}
