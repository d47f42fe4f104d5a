/* Sparse times dense. A product from the left is this one on the transposes. */
#pragma once

#include "formats/packed/packed.h"
#include "formats/packed/row_order.h"

typedef enum {
    CT_ACTIVATION_NONE,
    CT_ACTIVATION_RELU,
    CT_ACTIVATION_RELU6,
    CT_ACTIVATION_RELU_N1_TO_1,
    CT_ACTIVATION_TANH,
} ct_activation;

/* y = activation(alpha * a @ x + beta * addend). The shapes agree, and y overlaps neither `a` nor
 * x. A product of integers that are both narrower than y is exact, or fails with CT_OVERFLOW. */
typedef struct {
    ct_matrix x, y;
    ct_matrix addend;         /* left out if its data is NULL; may be y itself, or broadcast */
    const void *alpha, *beta; /* in ct_accumulator_dtype(y.dtype); NULL for 1 */
    ct_activation activation; /* needs a CT_F32 accumulator */
} ct_product;

ct_status ct_multiply(const ct_sparse *a, const ct_product *product, ct_error *error);

/* Whether the kernels in use can multiply `a` as it is packed, and at least as fast as CSR. */
bool ct_packed_suits(const ct_packed *a, const ct_product *product);

/* For a product that passes ct_packed_suits. */
ct_status ct_multiply_packed(const ct_packed *a, const ct_product *product, ct_error *error);

/* The same for a vector x, and the matrix that `a` was before its rows were put in `order`. */
ct_status ct_multiply_reordered(const ct_packed *a, const ct_row_order *order,
                                const ct_product *product, ct_error *error);

/* What a product costs, in the units of base/threads.h. */
static inline int64_t ct_product_work(int64_t entries, int64_t rows, const ct_matrix *y) {
    int64_t row_bytes = y->cols * ct_item_size(y->dtype);
    int64_t multiplications = ct_is_complex(y->dtype) ? 2 : 1;
    return ct_mul_sat(entries + 3 * rows, multiplications * (16 + row_bytes / 2)) / 48;
}
