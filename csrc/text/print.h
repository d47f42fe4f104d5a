/* Printing numbers as lines of text, on threads and free of locale. Every number reads back, in
 * its own dtype, with the same bits; a NaN keeps only its sign. Results are arrays of CT_U8. */
#pragma once

#include "formats/sparse.h"

/* A line for each row of `count` real columns of one length, with `separator` between items. */
ct_status ct_print_columns(ct_array *out, const ct_array *columns, int64_t count, char separator,
                           ct_error *error);

/* The rows of an svmlight file. */
typedef struct {
    const ct_sparse *features; /* real CT_CSR with private indices */
    const ct_sparse *labels;   /* the same, with as many rows; only its values are printed */
    const double *weights;     /* one for each row, or NULL */
    const int64_t *qids;       /* likewise */
    int64_t base;              /* the id of column 0 */
} ct_examples;

ct_status ct_print_svmlight(ct_array *out, const ct_examples *rows, ct_error *error);
