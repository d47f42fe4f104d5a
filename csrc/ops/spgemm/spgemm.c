#include "ops/spgemm/spgemm.h"

#include "formats/convert.h"
#include "ops/filter.h"
#include "ops/spgemm/accumulator.h"
#include "ops/spgemm/collect.h"

static ct_status write_row(const void *context, int64_t row, int worker, ct_sink *sink,
                           ct_error *error) {
    ct_accumulator *acc = ct_accumulator_of(context, worker);
    for (ct_accumulator_start(acc, row); ct_accumulator_has_more(acc);) {
        CT_TRY(ct_sink_reserve(sink, acc->room, error));
        sink->count += ct_accumulator_next(acc, (int32_t *)sink->columns.data + sink->count,
                                           ct_array_item(&sink->values, sink->count));
    }
    return CT_OK;
}

static ct_status sum_rows(ct_sparse *out, const ct_factors *factors, ct_error *error) {
    CT_SCOPED(ct_accumulators) all = {0};
    CT_TRY(ct_accumulators_measure(&all, factors, error));
    CT_TRY(ct_accumulators_open(&all, factors, CT_ALL_SUMS, NULL, error));
    int64_t cols = factors->b.shape[1];
    ct_row_source rows = {&all.work,   cols,      cols, factors->b.values.dtype,
                          all.threads, write_row, &all};
    CT_TRY(ct_collect_rows(out, &rows, error));
    out->canonical = true;
    for (int worker = 0; worker < all.threads; worker++)
        out->canonical &= !ct_accumulator_of(&all, worker)->has_listed;
    return CT_OK;
}

static ct_status multiply_by_rows(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                                  ct_error *error) {
    CT_SCOPED(ct_factors) factors = {0};
    CT_SCOPED(ct_sparse) sums = {0}, rounded = {0};
    CT_TRY(ct_factors_new(&factors, a, b, false, error));
    CT_TRY(sum_rows(&sums, &factors, error));
    if (factors.dtype != CT_F16) return ct_factors_finish(out, &factors, &sums, error);
    CT_TRY(ct_factors_finish(&rounded, &factors, &sums, error));
    return ct_sparse_drop_zeros(out, &rounded, error); /* tiny sums round to zero */
}

ct_status ct_sparse_multiply(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                             ct_error *error) {
    if (a->format != CT_CSC || b->format != CT_CSC) return multiply_by_rows(out, a, b, error);
    CT_SCOPED(ct_sparse) a_turned = {0}, b_turned = {0}, turned = {0};
    CT_TRY(ct_sparse_transpose(&a_turned, a, error));
    CT_TRY(ct_sparse_transpose(&b_turned, b, error));
    CT_TRY(multiply_by_rows(&turned, &b_turned, &a_turned, error));
    return ct_sparse_transpose(out, &turned, error);
}
