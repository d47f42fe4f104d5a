/* A snapshot of a matrix in whichever layout multiplies fastest. It shares nothing writable. */
#pragma once

#include "ops/product/product.h"

typedef struct ct_plan_layout ct_plan_layout; /* see plan.c */

typedef struct {
    int64_t shape[2], nnz;
    ct_dtype dtype;
    const ct_plan_layout *layout; /* which of these holds the matrix: */
    ct_packed packed;
    ct_row_order order; /* of the rows of `packed`, if it is not the matrix's own */
    ct_sparse plain;    /* a canonical copy */
} ct_plan;

/* The plan is packed for the current instruction set, and works with any. */
ct_status ct_plan_new(ct_plan *out, const ct_sparse *a, ct_error *error);
void ct_plan_release(ct_plan *plan);

/* Any product that a plan does not suit is left to the matrix from ct_plan_to_sparse. */
bool ct_plan_suits(const ct_plan *plan, const ct_product *product);
ct_status ct_plan_multiply(const ct_plan *plan, const ct_product *product, ct_error *error);

/* The matrix again, with arrays of its own. */
ct_status ct_plan_to_sparse(ct_sparse *out, const ct_plan *plan, ct_error *error);
ct_status ct_plan_transpose(ct_plan *out, const ct_plan *plan, ct_error *error);

int64_t ct_plan_bytes(const ct_plan *plan);

/* The layout in words, for people. */
ct_layout_text ct_describe_plan(const ct_plan *plan);
