#include "ops/product/plan.h"

#include <stdio.h>

#include "formats/convert.h"
#include "kernels/isa.h"
#include "ops/indexing/take.h"

/* What a plan does, for each way in which it can hold its matrix. */
struct ct_plan_layout {
    bool (*suits)(const ct_plan *plan, const ct_product *product);
    ct_status (*multiply)(const ct_plan *plan, const ct_product *product, ct_error *error);
    ct_status (*unpack)(ct_sparse *out, const ct_plan *plan, ct_error *error);
    int64_t (*bytes)(const ct_plan *plan);
    ct_layout_text (*describe)(const ct_plan *plan);
};

/* ---- Packed ---- */

static bool packed_suits(const ct_plan *plan, const ct_product *product) {
    return ct_packed_suits(&plan->packed, product);
}

static ct_status packed_multiply(const ct_plan *plan, const ct_product *product, ct_error *error) {
    return ct_multiply_packed(&plan->packed, product, error);
}

static ct_status packed_unpack(ct_sparse *out, const ct_plan *plan, ct_error *error) {
    CT_SCOPED(ct_sparse) rows = {0};
    CT_TRY(ct_unpack(&rows, &plan->packed, error));
    return ct_sparse_canonical(out, &rows, CT_CSR, error);
}

static int64_t packed_bytes(const ct_plan *plan) {
    return ct_packed_bytes(&plan->packed);
}

static ct_layout_text packed_describe(const ct_plan *plan) {
    return ct_describe_packed(&plan->packed);
}

static const ct_plan_layout packed = {packed_suits, packed_multiply, packed_unpack, packed_bytes,
                                      packed_describe};

/* ---- Packed, with the rows in another order ---- */

static ct_status take_rows(ct_sparse *out, const ct_sparse *a, const ct_array *rows,
                           ct_error *error) {
    CT_SCOPED(ct_array) ids = {0};
    CT_TRY(ct_array_copy(&ids, rows, CT_I64, error));
    return ct_sparse_take(out, a, 0, &(ct_selection){.count = ids.length, .ids = ids.data}, error);
}

static bool reordered_suits(const ct_plan *plan, const ct_product *product) {
    return product->y.cols == 1 && packed_suits(plan, product);
}

static ct_status reordered_multiply(const ct_plan *plan, const ct_product *product,
                                    ct_error *error) {
    return ct_multiply_reordered(&plan->packed, &plan->order, product, error);
}

static ct_status reordered_unpack(ct_sparse *out, const ct_plan *plan, ct_error *error) {
    CT_SCOPED(ct_sparse) moved = {0};
    CT_TRY(packed_unpack(&moved, plan, error));
    return take_rows(out, &moved, &plan->order.places, error);
}

static int64_t reordered_bytes(const ct_plan *plan) {
    return packed_bytes(plan) + 2 * ct_array_bytes(&plan->order.rows);
}

static ct_layout_text reordered_describe(const ct_plan *plan) {
    ct_layout_text out;
    snprintf(out.text, sizeof out.text, "reordered rows, %.230s", packed_describe(plan).text);
    return out;
}

static const ct_plan_layout reordered = {reordered_suits, reordered_multiply, reordered_unpack,
                                         reordered_bytes, reordered_describe};

/* ---- Plain ---- */

static bool plain_suits(const ct_plan *plan, const ct_product *product) {
    (void)plan, (void)product;
    return true;
}

static ct_status plain_multiply(const ct_plan *plan, const ct_product *product, ct_error *error) {
    return ct_multiply(&plan->plain, product, error);
}

static ct_status plain_unpack(ct_sparse *out, const ct_plan *plan, ct_error *error) {
    return ct_sparse_copy(out, &plan->plain, error);
}

static int64_t plain_bytes(const ct_plan *plan) {
    return ct_sparse_bytes(&plan->plain);
}

static ct_layout_text plain_describe(const ct_plan *plan) {
    ct_layout_text out;
    snprintf(out.text, sizeof out.text, "%s", ct_format_names[plan->plain.format]);
    return out;
}

static const ct_plan_layout plain = {plain_suits, plain_multiply, plain_unpack, plain_bytes,
                                     plain_describe};

/* ---- Any ---- */

/* Blocks that fill vectors, and have kernels of their own. Any others are faster as twins. */
static bool has_fast_blocks(const ct_sparse *a) {
    int64_t shorter = ct_min(a->block[0], a->block[1]), longer = ct_max(a->block[0], a->block[1]);
    if (a->format != CT_BSR || (shorter != 1 && shorter != longer)) return false;
    return longer == 4 || longer == 8 || (longer == 16 && shorter == 1);
}

static ct_status pack(ct_plan *plan, const ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_sparse) moved = {0};
    const ct_kernels kernels = ct_kernels_for(CT_F32);
    if (!kernels.slices || !ct_values_can_be_packed(&a->values)) return CT_OK;
    CT_TRY(ct_find_row_order(&plan->order, a, error));
    if (plan->order.rows.length) {
        CT_TRY(take_rows(&moved, a, &plan->order.rows, error));
        plan->layout = &reordered;
        a = &moved;
    }
    return ct_pack(&plan->packed, a, kernels.windows, error);
}

ct_status ct_plan_new(ct_plan *out, const ct_sparse *a, ct_error *error) {
    if (a->ndim != 2)
        return ct_fail(error, CT_INVALID, "only a matrix can be optimized, not shape %s",
                       ct_format_shape(a->ndim, a->shape).text);
    bool keep_blocks = has_fast_blocks(a);
    CT_SCOPED(ct_sparse) tidy = {0};
    CT_TRY(ct_sparse_canonical(&tidy, a, keep_blocks ? CT_BSR : CT_CSR, error));
    *out = (ct_plan){
        {a->shape[0], a->shape[1]}, tidy.values.length, a->values.dtype, .layout = &packed};
    if (!keep_blocks) CT_TRY(pack(out, &tidy, error));
    if (out->packed.band_count && ct_plan_bytes(out) <= ct_sparse_bytes(&tidy) * 11 / 10)
        return CT_OK;
    ct_plan_release(out);
    out->layout = &plain;
    return ct_sparse_copy(&out->plain, &tidy, error);
}

void ct_plan_release(ct_plan *plan) {
    ct_packed_release(&plan->packed);
    ct_row_order_release(&plan->order);
    ct_sparse_release(&plan->plain);
}

bool ct_plan_suits(const ct_plan *plan, const ct_product *product) {
    return plan->layout->suits(plan, product);
}

ct_status ct_plan_multiply(const ct_plan *plan, const ct_product *product, ct_error *error) {
    return plan->layout->multiply(plan, product, error);
}

ct_status ct_plan_to_sparse(ct_sparse *out, const ct_plan *plan, ct_error *error) {
    return plan->layout->unpack(out, plan, error);
}

ct_status ct_plan_transpose(ct_plan *out, const ct_plan *plan, ct_error *error) {
    CT_SCOPED(ct_sparse) matrix = {0};
    CT_SCOPED(ct_sparse) transposed = {0};
    CT_TRY(ct_plan_to_sparse(&matrix, plan, error));
    CT_TRY(ct_sparse_transpose(&transposed, &matrix, error));
    return ct_plan_new(out, &transposed, error);
}

int64_t ct_plan_bytes(const ct_plan *plan) {
    return plan->layout->bytes(plan);
}

ct_layout_text ct_describe_plan(const ct_plan *plan) {
    return plan->layout->describe(plan);
}
