#include "ops/builders/kron.h"

#include "formats/convert.h"
#include "ops/filter.h"
#include "ops/line_tasks.h"

typedef struct {
    const ct_sparse *a, *b; /* canonical CT_CSR */
    ct_sparse *out;
} kronecker;

/* to[at] = x[p] * y[q]. Signed integers have the bits of unsigned ones. */
CT_INLINE void multiply_items(ct_dtype dtype, void *to, int64_t at, const void *x, int64_t p,
                              const void *y, int64_t q) {
#define AS(type) ((type *)to)[at] = (type)(((const type *)x)[p] * ((const type *)y)[q])
    switch (dtype) {
    case CT_F32: AS(float); break;
    case CT_F64: AS(double); break;
    case CT_C64: AS(float _Complex); break;
    case CT_C128: AS(double _Complex); break;
    case CT_I64:
    case CT_U64: AS(uint64_t); break;
    case CT_I32:
    case CT_U32: AS(uint32_t); break;
    case CT_I16:
    case CT_U16: AS(int16_t); break; /* whose product, unlike uint16_t's, fits an int */
    case CT_BOOL: ((uint8_t *)to)[at] = ((const uint8_t *)x)[p] && ((const uint8_t *)y)[q]; break;
    default: AS(uint8_t);
    }
#undef AS
}

CT_INLINE void fill_rows_as(ct_dtype width, ct_dtype dtype, const kronecker *job, int64_t first,
                            int64_t last) {
    const ct_sparse *a = job->a, *b = job->b;
    ct_array a_outer = ct_with_width(a->outer, width), a_inner = ct_with_width(a->inner, width);
    ct_array b_outer = ct_with_width(b->outer, width), b_inner = ct_with_width(b->inner, width);
    ct_array inner = ct_with_width(job->out->inner, width);
    const void *x = a->values.data, *y = b->values.data;
    void *values = job->out->values.data;
    int64_t height = b->shape[0], breadth = b->shape[1], at = ct_index(job->out->outer, first);
    for (int64_t row = first, i = first / height, k = first % height; row < last; row++) {
        int64_t b_start = ct_index(b_outer, k), b_end = ct_index(b_outer, k + 1);
        int64_t a_end = b_start < b_end ? ct_index(a_outer, i + 1) : 0;
        for (int64_t p = ct_index(a_outer, i); p < a_end; p++) {
            int64_t left = ct_index(a_inner, p) * breadth;
            for (int64_t q = b_start; q < b_end; q++, at++) {
                ct_set_index(inner, at, left + ct_index(b_inner, q));
                multiply_items(dtype, values, at, x, p, y, q);
            }
        }
        if (++k == height) k = 0, i++;
    }
}

static void fill_rows(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const kronecker *job = context;
    ct_dtype dtype = job->out->values.dtype;
    bool narrow = ct_is_narrow(job->a) && ct_is_narrow(job->b) && ct_is_narrow(job->out);
    if (narrow && dtype == CT_F64)
        fill_rows_as(CT_I32, CT_F64, job, first, last);
    else if (narrow && dtype == CT_F32)
        fill_rows_as(CT_I32, CT_F32, job, first, last);
    else
        fill_rows_as(CT_ANY_WIDTH, dtype, job, first, last);
}

static void point_to_rows(ct_array outer, const ct_sparse *a, const ct_sparse *b) {
    ct_array b_outer = b->outer;
    for (int64_t i = 0, height = b->shape[0]; i < a->shape[0]; i++) {
        int64_t start = ct_index(a->outer, i), length = ct_index(a->outer, i + 1) - start;
        int64_t before = start * b->values.length;
        for (int64_t k = 1; k <= height; k++)
            ct_set_index(outer, i * height + k, before + length * ct_index(b_outer, k));
    }
}

ct_status ct_sparse_kron(ct_sparse *out, const ct_sparse *a, const ct_sparse *b, ct_error *error) {
    CT_SCOPED(ct_sparse) left = {0}, right = {0}, full = {0};
    CT_TRY(ct_sparse_canonical(&left, a, CT_CSR, error));
    CT_TRY(ct_sparse_canonical(&right, b, CT_CSR, error));
    CT_TRY(ct_compressed_new(&full, CT_CSR, a->values.dtype, ct_mul_sat(a->shape[0], b->shape[0]),
                             ct_mul_sat(a->shape[1], b->shape[1]),
                             ct_mul_sat(left.values.length, right.values.length), error));
    full.canonical = true;
    point_to_rows(full.outer, &left, &right);
    if (full.values.length)
        CT_TRY(ct_for_lines(&full.outer, ct_threads_for_lines(&full.outer), fill_rows,
                            &(kronecker){&left, &right, &full}, error));
    return ct_sparse_drop_zeros(out, &full, error);
}
