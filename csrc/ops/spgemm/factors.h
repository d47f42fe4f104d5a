/* The two sparse operands of a product, made ready for its loops, and the way back to a result.
 *
 * An axis that is mostly unused is squeezed: cut down to the indices in use, in their order.
 * Scratch and time are then in step with the entries, whatever the shapes. */
#pragma once

#include "formats/sparse.h"

typedef struct {
    /* Private, and not always sorted. Their values have the dtype of the sums: the result's, but
     * CT_F32 for bools and halves, and CT_I64 where small integers might add up to over 32 bits.
     * `a` is CT_CSR. The inner indices of `b` are CT_I32. */
    ct_sparse a, b;
    ct_array row_ids, col_ids; /* CT_I64: what each index stands for, if the axis was squeezed */
    int64_t shape[2];          /* of the result */
    ct_dtype dtype;
} ct_factors;

/* `a` and `b` are matrices whose inner sides agree. `b` becomes CT_CSR, though with `keep_columns`
 * it may stay CT_CSC. A private, canonical CT_CSR `b` that needs no cast is shared, not read. */
ct_status ct_factors_new(ct_factors *out, const ct_sparse *a, const ct_sparse *b, bool keep_columns,
                         ct_error *error);
void ct_factors_release(ct_factors *factors);

/* Turns `b` from either compressed format into the other. */
ct_status ct_factors_turn(ct_factors *factors, ct_error *error);

/* A matrix of the result's shape as canonical CT_CSR, with its axes squeezed as the factors' are.
 */
ct_status ct_factors_squeeze(ct_sparse *out, const ct_factors *factors, const ct_sparse *matrix,
                             ct_error *error);

/* The result, from private CT_CSR `sums` of the squeezed shape, which it uses up. It is CT_COO if
 * the rows were squeezed. */
ct_status ct_factors_finish(ct_sparse *out, const ct_factors *factors, ct_sparse *sums,
                            ct_error *error);

/* ---- The dtype of the sums, for dense operands too ---- */

/* Whether both are integers of under 32 bits, or one is and the other is bool. Such a product is
 * exact or fails; wider integers wrap, as numpy's do. */
static inline bool ct_is_widened(ct_dtype a, ct_dtype b) {
    return ct_is_integer(ct_product_dtype(a, b)) && ct_item_size(a) < 4 && ct_item_size(b) < 4;
}

static inline ct_dtype ct_sums_dtype(ct_dtype result) {
    return result == CT_BOOL || result == CT_F16 ? CT_F32 : result;
}

/* Casts the values of `sums` to `dtype` in place; CT_OVERFLOW if an integer does not fit. */
ct_status ct_round_sums(ct_sparse *sums, ct_dtype dtype, ct_error *error);
