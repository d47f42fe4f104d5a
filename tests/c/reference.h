/* A product worked out the plain way, in double precision, to judge the kernels by. */
#pragma once

#include "ops/product/product.h"
#include "samples.h"

typedef struct {
    ct_array sums;    /* CT_C128, row-major */
    ct_array weights; /* CT_F64: the sum of the terms' magnitudes, which scales rounding errors */
    ct_array counts;  /* CT_I64: the terms in each row */
    bool whole;       /* whether all values are whole numbers, whose sums have no error */
} reference;

void reference_new(reference *out, const sparse_sample *sample, const ct_product *product);
void reference_release(reference *expected);

/* Checks each item of product->y. */
void reference_check(const reference *expected, const ct_product *product);
