/* The counting sort behind every change of major axis. */
#pragma once

#include "formats/sparse.h"

/* Fills `out`, fresh from ct_blocked_new, with the entries of the matrix `a` grouped by their
 * coordinate on `axis`, in their stored order within each line. A compressed `a` must have `axis`
 * as its inner one. Blocks move whole. The indices of `a` need not be private; if they are
 * not, validate `out`. */
ct_status ct_regroup(ct_sparse *out, const ct_sparse *a, int axis, ct_error *error);
