/* The two ends of a product: x as the kernels read it, and their sums as the caller wants them. */
#pragma once

#include "kernels/kernels.h"
#include "ops/product/product.h"

typedef struct {
    const ct_product *product;
    ct_kernels kernels;
    ct_dtype dtype;    /* of the accumulator */
    ct_operands dense; /* its y is NULL unless the kernels can write the caller's in place */
    ct_array packed_x;
} ct_product_io;

/* The accumulator for a matrix of dtype `a` with at most `terms` entries in a row. It is wider than
 * y's own where narrow integers might overflow that. */
ct_dtype ct_sum_dtype(const ct_product *product, ct_dtype a, int64_t terms);

/* Whether kernels can use `matrix` where it lies. */
bool ct_is_kernel_ready(const ct_matrix *matrix, ct_dtype accumulator);

/* Sets up `io`, copying x where its type or layout is in the way, where aligning it is repaid by
 * the `reads` of its rows to come, or to `pad` it (see ct_operands). */
ct_status ct_product_io_open(ct_product_io *io, const ct_product *product, ct_dtype dtype,
                             int64_t reads, bool pad, ct_error *error);

static inline void ct_product_io_release(ct_product_io *io) {
    ct_array_release(&io->packed_x);
}

/* The operands for computing `rows` rows from `first_row`: y is the caller's, or else `scratch`. */
ct_status ct_aim_at_rows(ct_operands *dense, const ct_product_io *io, int64_t first_row,
                         int64_t rows, ct_array *scratch, ct_error *error);

/* Finishes `rows` contiguous rows of sums and stores them in y from `first_row`. */
ct_status ct_deliver_rows(const ct_product_io *io, int64_t first_row, int64_t rows,
                          const void *sums, ct_error *error);
