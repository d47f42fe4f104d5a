/* How a band of a packed matrix stores its values. */
#pragma once

#include "base/array.h"

typedef struct {
    /* The narrowest of CT_I8, CT_I16, CT_F16, CT_F32 and CT_F64 that holds every value exactly; or
     * CT_BOOL where all equal `constant`, and none is stored. */
    ct_dtype stored;
    int size;
    double constant;
} ct_value_packing;

/* False for complex numbers, and for integers that a double cannot hold. */
bool ct_values_can_be_packed(const ct_array *values);

/* Chooses a packing, and replaces `values` with as many stored ones. If none is stored, their items
 * mean nothing. */
ct_status ct_pack_values(ct_value_packing *packing, ct_array *values, ct_error *error);

/* Converts n stored values to `dtype`. */
static inline void ct_unpack_values(ct_dtype dtype, void *to, const ct_value_packing *packing,
                                    const void *from, int64_t n) {
    if (packing->size)
        ct_cast(dtype, to, packing->stored, from, packing->size, n);
    else
        ct_cast(dtype, to, CT_F64, &packing->constant, 0, n);
}
