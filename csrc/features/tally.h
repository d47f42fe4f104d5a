/* From a row's keys, in any order and with repeats, to its entries. No key may be absent. */
#pragma once

#include "features/keys.h"
#include "features/writer.h"

/* Writes the next row: for each column of `width` that a key names, the sum of those keys' signs
 * times their `weights` (1 each, if NULL). Sums that cancel are stored, as in scikit-learn.
 * `scratch` is an array of CT_U32 that grows as needed. */
ct_status ct_tally_row(ct_row_writer *writer, const uint32_t *keys, const double *weights,
                       int64_t count, int64_t width, ct_array *scratch, ct_error *error);
