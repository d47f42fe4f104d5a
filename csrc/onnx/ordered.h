/* Steps on a CT_CSR matrix that keep ONNX Runtime's order of operations, and so its rounding. */
#pragma once

#include "formats/sparse.h"

typedef enum { CT_ONNX_NORM_MAX, CT_ONNX_NORM_L1, CT_ONNX_NORM_L2 } ct_onnx_norm;

/* ONNX's Normalizer on the rows of a CT_F32 matrix, rounded step by step as ONNX Runtime rounds:
 * a tree that follows may have a threshold on the very value. The maximum is the signed one. */
ct_status ct_onnx_normalize(ct_sparse *out, const ct_sparse *a, ct_onnx_norm norm, ct_error *error);

/* out = a @ weights in CT_F32, summed in the order of ONNX Runtime's dense MatMul, and so with its
 * bits. `weights` and `out` are row-major and `width` wide. Slower than the tuned products. */
ct_status ct_onnx_matmul(float *out, const ct_sparse *a, const float *weights, int64_t width,
                         ct_error *error);
