/* Seeded operands for products, in guarded memory. */
#pragma once

#include <complex.h>

#include "formats/sparse.h"

typedef double complex number;

number load_number(ct_dtype dtype, const void *item);
void store_number(ct_dtype dtype, void *item, number value);

/* Each kind leads a plan to store its values in another way. */
typedef enum { CONSTANT, SMALL, HUNDREDS, QUARTERS, SINGLE, FULL, VALUE_KINDS } value_kind;

/* Never zero, and suited to `dtype`: whole for integers, positive if it has no sign. */
number random_number(value_kind kind, ct_dtype dtype);

typedef struct {
    ct_sparse a;
    value_kind values;
    char text[512];
} sparse_sample;

/* A valid matrix of any format and pattern, mostly of about `budget` values or fewer. */
void sparse_sample_new(sparse_sample *out, ct_dtype dtype, int64_t budget);
void sparse_sample_release(sparse_sample *sample);

typedef struct {
    ct_matrix m;
    ct_array memory;
    const char *layout;
} dense_sample;

/* A matrix in any layout. Its items, and the gaps between them, are bytes of 0xff. */
void dense_sample_new(dense_sample *out, ct_dtype dtype, int64_t rows, int64_t cols);
void dense_sample_fill(dense_sample *sample);
void dense_sample_release(dense_sample *sample);
