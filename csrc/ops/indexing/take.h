/* Picking slices of a sparse tensor along one axis. */
#pragma once

#include "formats/sparse.h"

/* `count` valid indices of an axis: `ids`, which are private, or if that is NULL, the run from
 * `start` in steps of `step`. */
typedef struct {
    int64_t start, step, count;
    const int64_t *ids;
} ct_selection;

/* Counts a negative index from the end of its axis, and checks it. */
ct_status ct_check_index(int64_t *index, int axis, int64_t length, ct_error *error);

/* The same for integers of any dtype, into a private CT_I64 array. */
ct_status ct_check_indices(ct_array *out, const ct_array *indices, int axis, int64_t length,
                           ct_error *error);

/* The chosen slices of `a`, in its format, or CT_CSR for CT_BSR. Picking lines of a compressed
 * matrix touches no others, and a run of them shares its values and inner indices. */
ct_status ct_sparse_take(ct_sparse *out, const ct_sparse *a, int axis, const ct_selection *chosen,
                         ct_error *error);

/* A valid line of a CT_CSR or CT_CSC matrix as a CT_COO vector that shares its arrays. */
ct_status ct_sparse_line(ct_sparse *out, const ct_sparse *a, int64_t line, ct_error *error);
