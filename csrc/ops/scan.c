#include "ops/scan.h"

#include "base/sizes.h"

enum { BLOCK = 4096 }; /* few enough items for a 16-bit counter, and for flags on the stack */

/* How many of n items pass a test, in a counter as narrow as the items, which vectorises best. */
#define DEFINE_COUNT(name, type, counter, test)                                                    \
    static CT_WIDE_LOOP int64_t name(const void *items, int64_t n) {                               \
        counter count = 0;                                                                         \
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < n; i++) {                                  \
            type item = ((const type *)items)[i];                                                  \
            count += (test);                                                                       \
        }                                                                                          \
        return count;                                                                              \
    }

/* Doubles are tested by halves, since SSE2 cannot compare 64-bit integers. */
#define HIGH(bits) ((uint32_t)((bits) >> 32))

DEFINE_COUNT(zeros_8, uint8_t, uint16_t, item == 0)
DEFINE_COUNT(zeros_32, uint32_t, uint32_t, item == 0)
DEFINE_COUNT(zeros_f32, float, uint32_t, item == 0)
DEFINE_COUNT(zeros_f64, uint64_t, uint32_t, (HIGH(item) << 1 | (uint32_t)item) == 0)
DEFINE_COUNT(specials_f16, uint16_t, uint16_t, (item & 0x7c00U) == 0x7c00U)
DEFINE_COUNT(specials_f32, uint32_t, uint32_t, (item & 0x7f800000U) == 0x7f800000U)
DEFINE_COUNT(specials_f64, uint64_t, uint32_t, (HIGH(item) & 0x7ff00000U) == 0x7ff00000U)

static int64_t count_zeros(ct_dtype dtype, const void *items, int64_t n) {
    if (dtype == CT_F32) return zeros_f32(items, n);
    if (dtype == CT_F64) return zeros_f64(items, n);
    if (ct_item_size(dtype) == 4) return zeros_32(items, n);
    if (ct_item_size(dtype) == 1) return zeros_8(items, n);
    uint8_t flags[BLOCK];
    return n - ct_dtypes[dtype].flag_nonzero(flags, items, ct_item_size(dtype), n);
}

static int64_t count_specials(ct_dtype dtype, const void *items, int64_t n) {
    if (dtype == CT_F16) return specials_f16(items, n);
    if (dtype == CT_F32 || dtype == CT_C64) return specials_f32(items, dtype == CT_F32 ? n : 2 * n);
    return specials_f64(items, dtype == CT_F64 ? n : 2 * n);
}

static int64_t count(const ct_array *values, int64_t (*in_block)(ct_dtype, const void *, int64_t)) {
    int64_t total = 0;
    for (int64_t start = 0; start < values->length; start += BLOCK)
        total += in_block(values->dtype, ct_array_item(values, start),
                          ct_min(BLOCK, values->length - start));
    return total;
}

int64_t ct_count_nonzero(const ct_array *values) {
    return values->length - count(values, count_zeros);
}

bool ct_all_finite(const ct_array *values) {
    return ct_is_exact(values->dtype) || count(values, count_specials) == 0;
}
