#include "formats/packed/values.h"

#include <math.h>

#include "base/sizes.h"

enum { CHUNK = 512 };

static int64_t read_chunk(double *chunk, const ct_array *values, int64_t first) {
    int64_t n = ct_min(CHUNK, values->length - first);
    ct_cast(CT_F64, chunk, values->dtype, ct_array_item(values, first), ct_item_size(values->dtype),
            n);
    return n;
}

bool ct_values_can_be_packed(const ct_array *values) {
    bool fits = !ct_is_complex(values->dtype);
    if (!ct_is_integer(values->dtype) || ct_item_size(values->dtype) < 8) return fits;
    double chunk[CHUNK];
    for (int64_t p = 0; fits && p < values->length; p += CHUNK)
        for (int64_t i = 0, n = read_chunk(chunk, values, p); i < n; i++)
            fits &= fabs(chunk[i]) < 0x1p53;
    return fits;
}

/* Whether `packing` gives each of n <= CHUNK values back, bit for bit. */
static bool holds(const ct_value_packing *packing, const double *values, int64_t n) {
    if (!packing->size && (packing->constant == 0 || !isfinite(packing->constant))) return false;
    double narrow[CHUNK], back[CHUNK];
    if (packing->size) ct_cast(packing->stored, narrow, CT_F64, values, sizeof(double), n);
    ct_unpack_values(CT_F64, back, packing, narrow, n);
    return memcmp(back, values, (size_t)n * sizeof(double)) == 0;
}

static bool holds_all(const ct_value_packing *packing, const ct_array *values) {
    if (packing->size && (packing->stored == values->dtype || packing->stored == CT_F64))
        return true;
    double chunk[CHUNK];
    for (int64_t p = 0; p < values->length; p += CHUNK)
        if (!holds(packing, chunk, read_chunk(chunk, values, p))) return false;
    return true;
}

ct_value_packing ct_choose_packing(const ct_array *values) {
    static const ct_dtype narrowest_first[] = {CT_BOOL, CT_I8, CT_I16, CT_F16, CT_F32, CT_F64};
    ct_value_packing packing = {CT_BOOL, 0, 1};
    if (values->length) ct_cast(CT_F64, &packing.constant, values->dtype, values->data, 0, 1);
    for (int i = 1; !holds_all(&packing, values); i++) {
        packing.stored = narrowest_first[i];
        packing.size = ct_item_size(packing.stored);
    }
    return packing;
}
