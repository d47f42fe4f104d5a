/* From terms to columns, by vocabulary or by hash.
 *
 * A key is a column, with CT_NEGATIVE set where the term counts as -1; or it is CT_ABSENT. */
#pragma once

#include "features/lexicon.h"

#define CT_NEGATIVE (UINT32_C(1) << 31)

typedef struct {
    const ct_lexicon *vocabulary; /* NULL to hash as scikit-learn does */
    int64_t width;                /* at most INT32_MAX, so that no column looks absent */
    bool alternate_sign;
} ct_key_map;

void ct_find_keys(const ct_key_map *map, const ct_terms *terms, uint32_t *keys);

CT_INLINE int32_t ct_key_column(uint32_t key) {
    return (int32_t)(key & ~CT_NEGATIVE);
}

CT_INLINE int32_t ct_key_sign(uint32_t key) {
    return 1 - 2 * (int32_t)(key >> 31);
}
