#include "reference.h"

#include <math.h>

#include "check.h"

static double magnitude(number z) {
    return fabs(creal(z)) + fabs(cimag(z));
}

static void add_entry(reference *out, const ct_matrix *x, int64_t row, int64_t col, number value) {
    number items[x->cols + 1], *sums = ct_array_item(&out->sums, row * x->cols);
    double *weights = ct_array_item(&out->weights, row * x->cols);
    ct_cast(CT_C128, items, x->dtype, ct_matrix_item(x, col, 0), x->col_stride, x->cols);
    for (int64_t k = 0; k < x->cols; k++) {
        sums[k] += value * items[k];
        weights[k] += magnitude(value) * magnitude(items[k]);
    }
    ((int64_t *)out->counts.data)[row]++;
}

static void add_entries(reference *out, const ct_sparse *a, const ct_matrix *x) {
    for (int64_t i = 0, line = 0; i < a->values.length; i++) {
        number value = load_number(a->values.dtype, ct_array_item(&a->values, i));
        if (a->format == CT_COO) {
            int64_t p = i * a->coord_step;
            add_entry(out, x, ct_index(a->coords[0], p), ct_index(a->coords[1], p), value);
            continue;
        }
        int64_t p = i / ct_block_size(a), within = i % ct_block_size(a);
        while (ct_index(a->outer, line + 1) <= p)
            line++;
        int64_t major = line * a->block[0] + within / a->block[1];
        int64_t minor = ct_index(a->inner, p) * a->block[1] + within % a->block[1];
        add_entry(out, x, a->format == CT_CSC ? minor : major, a->format == CT_CSC ? major : minor,
                  value);
    }
}

static number activate(number sum, ct_activation activation) {
    if (isnan(creal(sum))) return sum;
    switch (activation) {
    case CT_ACTIVATION_RELU: return fmax(creal(sum), 0);
    case CT_ACTIVATION_RELU6: return fmin(fmax(creal(sum), 0), 6);
    case CT_ACTIVATION_RELU_N1_TO_1: return fmin(fmax(creal(sum), -1), 1);
    case CT_ACTIVATION_TANH: return tanh(creal(sum));
    default: return sum;
    }
}

static void finish(reference *out, const ct_product *product) {
    const ct_matrix *addend = &product->addend;
    ct_dtype dtype = ct_accumulator_dtype(product->y.dtype);
    number alpha = product->alpha ? load_number(dtype, product->alpha) : 1;
    number beta = product->beta ? load_number(dtype, product->beta) : 1;
    number *sums = out->sums.data;
    double *weights = out->weights.data;
    for (int64_t i = 0, width = product->y.cols; i < out->sums.length; i++) {
        const void *item = addend->data ? ct_matrix_item(addend, i / width, i % width) : NULL;
        number added = item ? beta * load_number(addend->dtype, item) : 0;
        sums[i] = activate(alpha * sums[i] + added, product->activation);
        if (product->y.dtype == CT_BOOL) sums[i] = sums[i] != 0;
        weights[i] = magnitude(alpha) * weights[i] + magnitude(added);
    }
}

void reference_new(reference *out, const sparse_sample *sample, const ct_product *product) {
    const ct_matrix *y = &product->y;
    CHECK_OK(ct_array_zeros(&out->sums, CT_C128, y->rows * y->cols, &error));
    CHECK_OK(ct_array_zeros(&out->weights, CT_F64, y->rows * y->cols, &error));
    CHECK_OK(ct_array_zeros(&out->counts, CT_I64, y->rows, &error));
    out->whole = sample->values <= HUNDREDS && product->activation != CT_ACTIVATION_TANH;
    add_entries(out, &sample->a, &product->x);
    finish(out, product);
}

void reference_release(reference *expected) {
    ct_array_release(&expected->sums);
    ct_array_release(&expected->weights);
    ct_array_release(&expected->counts);
}

static double tolerance(const reference *expected, ct_dtype dtype, int64_t row, int64_t i) {
    double weight = ((double *)expected->weights.data)[i];
    double epsilon = dtype == CT_F64 || dtype == CT_C128 ? 0x1p-52 : 0x1p-23;
    double stored = dtype == CT_F16 ? weight * 0x1p-11 : 0;
    if (dtype < CT_F16 || (expected->whole && weight * epsilon < 1)) return stored;
    return stored + weight * epsilon * (double)(ct_index(expected->counts, row) + 4);
}

void reference_check(const reference *expected, const ct_product *product) {
    const ct_matrix *y = &product->y;
    number found[y->cols + 1];
    for (int64_t row = 0, i = 0; row < y->rows && y->cols; row++) {
        ct_cast(CT_C128, found, y->dtype, ct_matrix_item(y, row, 0), y->col_stride, y->cols);
        for (int64_t col = 0; col < y->cols; col++, i++) {
            number wanted = ((number *)expected->sums.data)[i], got = found[col];
            if (got == wanted || (y->dtype == CT_F16 && magnitude(wanted) > 65000)) continue;
            CHECK(isnan(magnitude(wanted))
                      ? isnan(magnitude(got))
                      : magnitude(got - wanted) <= tolerance(expected, y->dtype, row, i),
                  "y[%" PRId64 ", %" PRId64 "] is %.17g%+gi, not %.17g%+gi", row, col, creal(got),
                  cimag(got), creal(wanted), cimag(wanted));
        }
    }
}
