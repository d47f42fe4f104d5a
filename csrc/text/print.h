/* Printing numbers as lines of text, on threads and free of locale. Every number reads back, in
 * its own dtype, with the same bits; a NaN keeps only its sign. Results are arrays of CT_U8. */
#pragma once

#include "formats/sparse.h"

/* A line for each row of `count` real columns of one length, with `separator` between items. */
ct_status ct_print_columns(ct_array *out, const ct_array *columns, int64_t count, char separator,
                           ct_error *error);

/* svmlight lines. `features` and `labels` are real CT_CSR matrices with private indices and the
 * same number of rows; only the values of `labels` are printed. `qids` has one for each row, or is
 * NULL. Column 0 is printed as `base`. */
ct_status ct_print_svmlight(ct_array *out, const ct_sparse *features, const ct_sparse *labels,
                            const int64_t *qids, int64_t base, ct_error *error);
