/* The steps between a sparse feed and a model's weights. Each takes a CT_CSR matrix. */
#pragma once

#include "formats/sparse.h"

/* `a` with column j moved to column table[j] of a matrix `cols` wide. `table` is CT_I32. Entries
 * are dropped where it holds anything outside 0 to cols - 1, and where j is past its end. If none
 * is dropped, the values are shared. */
ct_status ct_remap_columns(ct_sparse *out, const ct_sparse *a, ct_array table, int64_t cols,
                           ct_error *error);

/* Overwrites the elements of `dense` at which `a` has entries, and no others. `dense` is row-major
 * and has the shape and dtype of `a`. Of duplicates, the last wins. */
ct_status ct_put_entries(void *dense, const ct_sparse *a, ct_error *error);

typedef enum { CT_ONNX_NORM_MAX, CT_ONNX_NORM_L1, CT_ONNX_NORM_L2 } ct_onnx_norm;

/* ONNX's Normalizer on the rows of a CT_F32 matrix, rounded step by step as ONNX Runtime rounds:
 * a tree that follows may have a threshold on the very value. The maximum is the signed one. */
ct_status ct_onnx_normalize(ct_sparse *out, const ct_sparse *a, ct_onnx_norm norm, ct_error *error);

/* out = a @ weights in CT_F32, summed in the order of ONNX Runtime's dense MatMul, and so with its
 * bits. `weights` and `out` are row-major and `width` wide. Slower than the tuned products. */
ct_status ct_onnx_matmul(float *out, const ct_sparse *a, const float *weights, int64_t width,
                         ct_error *error);
