/* Keeping some entries of a guarded tensor (see ct_sparse_guard), in their order and format. */
#pragma once

#include "formats/sparse.h"
#include "ops/id_map.h"

/* Which indices of an axis stay, and what they become: their labels in `map`, if there is one,
 * or else their places in the run of `count` from `start` in steps of `step`. */
typedef struct {
    int64_t start, step, count;
    const ct_id_map *map;
    bool ascending; /* whether the indices that stay keep their order */
} ct_relabelling;

/* `a` with `axis`, which is the inner one if it is compressed, cut down to `how->count`. */
ct_status ct_sparse_relabel(ct_sparse *out, const ct_sparse *a, int axis, const ct_relabelling *how,
                            ct_error *error);

/* The entries of `a` whose flag is not zero. */
ct_status ct_sparse_filter(ct_sparse *out, const ct_sparse *a, const uint8_t *flags,
                           ct_error *error);

/* `a` without its stored zeros; shared as it is, if it has none. CT_BSR, whose indices must be
 * private, loses the blocks that hold only zeros. */
ct_status ct_sparse_drop_zeros(ct_sparse *out, const ct_sparse *a, ct_error *error);

/* The non-zero elements of any tensor, guarded or not, as canonical CT_COO. */
ct_status ct_sparse_nonzero(ct_sparse *out, const ct_sparse *a, ct_error *error);

/* The same in the working format of `a`, with values of its own. */
ct_status ct_sparse_pruned(ct_sparse *out, const ct_sparse *a, ct_error *error);
