/* Summing duplicates for work that does not care in which order the entries come. */
#pragma once

#include "formats/sparse.h"

/* `a` in `format`, with private indices and no duplicates. Entries stay in their order, sharing
 * their values, if a look much quicker than a sort shows that none is repeated. */
ct_status ct_sparse_distinct(ct_sparse *out, const ct_sparse *a, ct_format format, ct_error *error);

/* The same, but integers are first widened to 64 bits where that keeps a total from overflowing. */
ct_status ct_sparse_distinct_wide(ct_sparse *out, const ct_sparse *a, ct_error *error);
