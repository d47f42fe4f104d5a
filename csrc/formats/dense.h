/* Views of dense memory that someone else owns: aligned, in native byte order, any strides. */
#pragma once

#include "base/dtype.h"

#define CT_MAX_RANK 32

typedef struct {
    void *data;
    ct_dtype dtype;
    int ndim;
    int64_t shape[CT_MAX_RANK];
    int64_t strides[CT_MAX_RANK]; /* in bytes */
} ct_dense;

/* The operand or result of a product. A vector is a matrix of one column. */
typedef struct {
    void *data;
    ct_dtype dtype;
    int64_t rows, cols;
    int64_t row_stride, col_stride; /* in bytes */
} ct_matrix;

static inline ct_matrix ct_matrix_transposed(ct_matrix m) {
    return (ct_matrix){m.data, m.dtype, m.cols, m.rows, m.col_stride, m.row_stride};
}

static inline void *ct_matrix_item(const ct_matrix *m, int64_t row, int64_t col) {
    return (char *)m->data + row * m->row_stride + col * m->col_stride;
}
