/* Rows that come from numbers: a one-hot encoder's codes, or another matrix. */
#pragma once

#include "features/writer.h"

/* Row i has a 1 in column codes[j * rows + i] for each of the `features` values of j, except where
 * that code is negative. A row's other codes must ascend. */
ct_status ct_one_hot(ct_sparse *out, const int32_t *codes, int64_t features, int64_t rows,
                     const ct_row_format *format, ct_error *error);

/* The rows of `a`, a real matrix as wide as `format`, after the format's steps. */
ct_status ct_reweigh(ct_sparse *out, const ct_sparse *a, const ct_row_format *format,
                     ct_error *error);
