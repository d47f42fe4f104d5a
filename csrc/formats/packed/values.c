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

/* Stores `values` in `narrow`, for as long as `packing` gives each of them back, bit for bit. */
static bool store_exactly(char *narrow, const ct_value_packing *packing, const ct_array *values) {
    if (!packing->size && (packing->constant == 0 || !isfinite(packing->constant))) return false;
    double chunk[CHUNK], back[CHUNK];
    for (int64_t p = 0; p < values->length; p += CHUNK) {
        const int64_t n = read_chunk(chunk, values, p);
        char *stored = narrow + p * packing->size;
        if (packing->size) ct_cast(packing->stored, stored, CT_F64, chunk, sizeof(double), n);
        ct_unpack_values(CT_F64, back, packing, stored, n);
        if (memcmp(back, chunk, (size_t)n * sizeof(double)) != 0) return false;
    }
    return true;
}

ct_status ct_pack_values(ct_value_packing *packing, ct_array *values, ct_error *error) {
    static const ct_dtype narrowest_first[] = {CT_BOOL, CT_I8, CT_I16, CT_F16, CT_F32, CT_F64};
    *packing = (ct_value_packing){.constant = 1};
    if (values->length) ct_cast(CT_F64, &packing->constant, values->dtype, values->data, 0, 1);
    for (const ct_dtype *stored = narrowest_first;; stored++) {
        packing->stored = *stored;
        packing->size = *stored == CT_BOOL ? 0 : ct_item_size(*stored);
        if (packing->size && *stored == values->dtype) return CT_OK;
        CT_SCOPED(ct_array) narrow = {0};
        CT_TRY(ct_array_new(&narrow, *stored, values->length, error));
        if (!store_exactly(narrow.data, packing, values)) continue;
        ct_array_release(values);
        *values = ct_array_move(&narrow);
        return CT_OK;
    }
}
