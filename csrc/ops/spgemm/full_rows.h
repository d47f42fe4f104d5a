/* Dense copies of the longest rows of a right operand, and bounds on what they add to a product.
 *
 * A few common words, trigrams or items make most of a product's multiplications, yet say little
 * about which columns are best. By Cauchy and Schwarz, these rows add to a column at most the norm
 * of their weights times that of their values there. So a search sums the other rows first, and
 * adds these only where that much more would reach the top. Values may have any sign. */
#pragma once

#include "formats/sparse.h"

typedef struct {
    int64_t shortest; /* the rows with this many entries or more are held */
    int64_t stride;   /* of `values`: the columns, padded with zeros for the sift kernel */
    ct_array ids;     /* CT_I64, ascending; empty if no row is held */
    ct_array values;
    ct_array norms; /* for each column, as from ct_norm_bound */
} ct_full_rows;

/* `b` is private CT_CSR with CT_I32 columns. Only CT_F32 and CT_F64 rows are ever held. */
ct_status ct_full_rows_new(ct_full_rows *out, const ct_sparse *b, ct_error *error);
void ct_full_rows_release(ct_full_rows *full);

/* At least the norm of `count` numbers whose squares add up to `squares`, with room for the
 * rounding of a dot product of them in float. It is never so small that a product of two
 * underflows. */
double ct_norm_bound(double squares, int64_t count);
