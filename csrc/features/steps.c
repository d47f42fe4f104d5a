#include "features/steps.h"

#include <inttypes.h>
#include <math.h>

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
    [CT_STEP_DROP_ZEROS] = "drop_zeros",
    [CT_STEP_MARK_MISSING] = "mark_missing",
    [CT_STEP_NORMALIZE_L1] = "l1",
    [CT_STEP_NORMALIZE_L2] = "l2",
    [CT_STEP_NORMALIZE_MAX] = "max",
};

enum { LOGS_AT_ONCE = 256 };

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

static void round_to_single(ct_row row) {
    for (int64_t i = 0; i < row.count; i++)
        row.values[i] = (float)row.values[i];
}

/* NOLINTBEGIN(clang-analyzer-core.uninitialized.*): it cannot follow a count without a branch. */
static void take_logs(ct_step step, double *values, intptr_t count, bool single) {
    float narrow[LOGS_AT_ONCE];
    for (intptr_t i = 0; single && i < count; i++)
        narrow[i] = (float)values[i];
    char *array = single ? (char *)narrow : (char *)values;
    intptr_t stride = single ? sizeof(float) : sizeof(double);
    step.log((char *[]){array, array}, &count, (intptr_t[]){stride, stride}, step.log_data);
    for (intptr_t i = 0; single && i < count; i++)
        values[i] = narrow[i];
}

/* A stored 0 stays 0, and 1, which most counts are, stays 1. */
static ct_status damp(ct_step step, ct_row row, bool single, int64_t position, ct_error *error) {
    for (int64_t i = 0; i < row.count;) {
        double values[LOGS_AT_ONCE];
        int64_t places[LOGS_AT_ONCE];
        intptr_t count = 0;
        for (; i < row.count && count < LOGS_AT_ONCE; i++) {
            double value = row.values[i];
            if (value < 0)
                return refuse(row, i, position, "no negative value for sublinear_tf", error);
            values[count] = value;
            places[count] = i;
            count += (value != 0) & (value != 1);
        }
        if (count) take_logs(step, values, count, single);
        for (intptr_t k = 0; k < count; k++)
            row.values[places[k]] = single ? (float)values[k] + 1.0F : values[k] + 1;
    }
    return CT_OK;
}
/* NOLINTEND(clang-analyzer-core.uninitialized.*) */

static int64_t binarize(ct_row row, double threshold) {
    int64_t kept = 0;
    for (int64_t i = 0; i < row.count; i++) {
        bool above = row.values[i] > threshold;
        row.columns[kept] = row.columns[i];
        row.values[kept] = 1;
        kept += above;
    }
    return kept;
}

static int64_t drop_zeros(ct_row row) {
    int64_t kept = 0;
    for (int64_t i = 0; i < row.count; i++) {
        row.columns[kept] = row.columns[i];
        row.values[kept] = row.values[i];
        kept += row.values[kept] != 0;
    }
    return kept;
}

/* scikit-learn squares in the values' own precision, sums in order as doubles, and divides. */
CT_INLINE void normalize(ct_row row, ct_step_kind kind, bool single) {
    double norm = 0;
    for (int64_t i = 0; i < row.count; i++) {
        double size = fabs(row.values[i]);
        if (kind == CT_STEP_NORMALIZE_MAX)
            norm = size > norm ? size : norm;
        else if (kind == CT_STEP_NORMALIZE_L1)
            norm += size;
        else
            norm += single ? (float)size * (float)size : size * size;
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
        else if (step.kind == CT_STEP_MARK_MISSING)
            row.values[i] = value == step.number ? NAN : value;
        else
            row.values[i] = 1;
    }
}

ct_status ct_apply_steps(const ct_steps *steps, ct_row *row, int64_t position, ct_error *error) {
    for (int64_t i = 0; i < steps->count; i++) {
        ct_step step = steps->items[i];
        if (steps->single) round_to_single(*row);
        switch (step.kind) {
        case CT_STEP_REFUSE_NAN:
        case CT_STEP_REFUSE_INFINITY:
            CT_TRY(refuse_non_finite(*row, step.kind != CT_STEP_REFUSE_NAN, position, error));
            break;
        case CT_STEP_SUBLINEAR: CT_TRY(damp(step, *row, steps->single, position, error)); break;
        case CT_STEP_BINARIZE: row->count = binarize(*row, step.number); break;
        case CT_STEP_DROP_ZEROS: row->count = drop_zeros(*row); break;
        case CT_STEP_NORMALIZE_L1: normalize(*row, CT_STEP_NORMALIZE_L1, false); break;
        case CT_STEP_NORMALIZE_L2: normalize(*row, CT_STEP_NORMALIZE_L2, steps->single); break;
        case CT_STEP_NORMALIZE_MAX: normalize(*row, CT_STEP_NORMALIZE_MAX, false); break;
        default: map_values(step, *row);
        }
    }
    if (steps->single) round_to_single(*row);
    return CT_OK;
}
