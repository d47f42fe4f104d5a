#include "ops/product/plan.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/convert.h"

static bool is_sliced(const ct_plan *plan) {
    return plan->sliced.band_count > 0;
}

ct_status ct_plan_new(ct_plan *out, const ct_sparse *a, ct_error *error) {
    if (a->ndim != 2)
        return ct_fail(error, CT_INVALID, "only a matrix can be optimized, not shape %s",
                       ct_format_shape(a->ndim, a->shape).text);
    /* Dense blocks already need next to no indices, and are loaded whole. */
    bool keep_blocks = ct_block_size(a) >= 8;
    CT_SCOPED(ct_sparse) tidy = {0};
    CT_TRY(ct_sparse_canonical(&tidy, a, keep_blocks ? CT_BSR : CT_CSR, error));
    *out = (ct_plan){{a->shape[0], a->shape[1]}, tidy.values.length, .dtype = a->values.dtype};
    if (!keep_blocks) CT_TRY(ct_packed_pack(&out->sliced, &tidy, error));
    if (is_sliced(out) && ct_packed_bytes(&out->sliced) <= ct_sparse_bytes(&tidy) * 11 / 10)
        return CT_OK;
    ct_packed_release(&out->sliced);
    return ct_sparse_copy(&out->fallback, &tidy, error);
}

void ct_plan_release(ct_plan *plan) {
    ct_packed_release(&plan->sliced);
    ct_sparse_release(&plan->fallback);
}

ct_status ct_plan_multiply(const ct_plan *plan, const ct_product *product, ct_error *error) {
    return is_sliced(plan) ? ct_multiply_packed(&plan->sliced, product, error)
                           : ct_multiply(&plan->fallback, product, error);
}

ct_status ct_plan_to_sparse(ct_sparse *out, const ct_plan *plan, ct_error *error) {
    if (!is_sliced(plan)) return ct_sparse_copy(out, &plan->fallback, error);
    CT_SCOPED(ct_sparse) rows = {0};
    CT_TRY(ct_packed_unpack(&rows, &plan->sliced, 0, plan->sliced.band_count, plan->dtype, error));
    return ct_sparse_canonical(out, &rows, CT_CSR, error);
}

ct_status ct_plan_transpose(ct_plan *out, const ct_plan *plan, ct_error *error) {
    CT_SCOPED(ct_sparse) matrix = {0};
    CT_SCOPED(ct_sparse) transposed = {0};
    CT_TRY(ct_plan_to_sparse(&matrix, plan, error));
    CT_TRY(ct_sparse_transpose(&transposed, &matrix, error));
    return ct_plan_new(out, &transposed, error);
}

int64_t ct_plan_bytes(const ct_plan *plan) {
    return is_sliced(plan) ? ct_packed_bytes(&plan->sliced) : ct_sparse_bytes(&plan->fallback);
}

static const char *commonest_columns(const ct_packed *a) {
    static const char *const names[CT_COLUMNS_KINDS] = {"16-bit columns", "32-bit columns",
                                                        "diagonals", "runs of columns"};
    int64_t steps[CT_COLUMNS_KINDS] = {0};
    for (int64_t i = 0; i < a->band_count; i++) {
        const ct_band *band = ct_packed_band(a, i);
        for (int64_t s = 0; s < band->slice_count; s++)
            steps[band->slices[s].kind] += band->slices[s].steps;
    }
    int commonest = 0;
    for (int kind = 1; kind < CT_COLUMNS_KINDS; kind++)
        if (steps[kind] > steps[commonest]) commonest = kind;
    return names[commonest];
}

ct_layout_text ct_plan_layout(const ct_plan *plan) {
    ct_layout_text out;
    const ct_packed *a = &plan->sliced;
    if (!is_sliced(plan)) {
        snprintf(out.text, sizeof out.text, "%s", ct_format_names[plan->fallback.format]);
        return out;
    }
    int64_t sorted = 0;
    for (int64_t i = 0; i < a->band_count; i++)
        sorted += ct_packed_band(a, i)->lane_rows != NULL;
    char panels[64] = "";
    if (a->panel_width)
        snprintf(panels, sizeof panels, " in panels of %" PRId64 " columns", a->panel_width);
    snprintf(out.text, sizeof out.text, "%s slices%s, %s, %s values",
             2 * sorted > a->band_count ? "sorted" : "ordered", panels, commonest_columns(a),
             a->value_size ? ct_dtypes[a->stored].name : "no");
    return out;
}
