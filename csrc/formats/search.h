/* Searching sorted indices. Safe on any others, which give some position in the range. */
#pragma once

#include "formats/indices.h"

/* The first p from start to stop - 1 with indices[p * step] >= value, or else `stop`. */
CT_INLINE int64_t ct_lower_bound(ct_array indices, int64_t step, int64_t start, int64_t stop,
                                 int64_t value) {
    int64_t count = stop - start;
    for (; count > 1; count -= count / 2)
        start += ct_index_once(indices, (start + count / 2 - 1) * step) < value ? count / 2 : 0;
    return start + (count == 1 && ct_index_once(indices, start * step) < value);
}
