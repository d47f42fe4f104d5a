#include "base/dtype.h"

#include "base/half.h"
#include "base/sizes.h"

#define DEFINE_INTEGER_ADD(name, type)                                                             \
    static int name(void *sum, const void *addend) {                                               \
        type term = *(const type *)addend;                                                         \
        bool wrapped = __builtin_add_overflow(*(type *)sum, term, (type *)sum);                    \
        return !wrapped ? 0 : term > 0 ? 1 : -1;                                                   \
    }

#define DEFINE_FLOAT_ADD(name, type, parts)                                                        \
    static int name(void *sum, const void *addend) {                                               \
        for (int part = 0; part < (parts); part++)                                                 \
            ((type *)sum)[part] += ((const type *)addend)[part];                                   \
        return 0;                                                                                  \
    }

DEFINE_INTEGER_ADD(add_i8, int8_t)
DEFINE_INTEGER_ADD(add_i16, int16_t)
DEFINE_INTEGER_ADD(add_i32, int32_t)
DEFINE_INTEGER_ADD(add_i64, int64_t)
DEFINE_INTEGER_ADD(add_u8, uint8_t)
DEFINE_INTEGER_ADD(add_u16, uint16_t)
DEFINE_INTEGER_ADD(add_u32, uint32_t)
DEFINE_INTEGER_ADD(add_u64, uint64_t)
DEFINE_FLOAT_ADD(add_f32, float, 1)
DEFINE_FLOAT_ADD(add_f64, double, 1)
DEFINE_FLOAT_ADD(add_c64, float, 2)
DEFINE_FLOAT_ADD(add_c128, double, 2)

static int add_bool(void *sum, const void *addend) {
    *(uint8_t *)sum = *(uint8_t *)sum || *(const uint8_t *)addend;
    return 0;
}

static int add_f16(void *sum, const void *addend) {
    double total = ct_half_to_float(*(uint16_t *)sum);
    total += ct_half_to_float(*(const uint16_t *)addend);
    *(uint16_t *)sum = ct_half_from_double(total);
    return ct_half_to_float(*(uint16_t *)sum) != total;
}

static int64_t count_flags(const uint8_t *flags, int64_t n) {
    int64_t total = 0;
    for (int64_t start = 0; start < n; start += INT16_MAX) {
        uint16_t count = 0;
        for (int64_t i = start, stop = ct_min(n, start + INT16_MAX); i < stop; i++)
            count += flags[i];
        total += count;
    }
    return total;
}

/* A value is zero when no bit of `mask`, which leaves out a float's sign, is set in any part. The
 * loop vectorises where it knows the stride, and if it compares no more than 32 bits. */
#define DEFINE_FLAG(name, word, parts, mask)                                                       \
    CT_INLINE uint8_t name##_one(const char *value) {                                              \
        word first, last;                                                                          \
        memcpy(&first, value, sizeof first);                                                       \
        memcpy(&last, value + ((parts)-1) * sizeof last, sizeof last);                             \
        word bits = (first | last) & (mask);                                                       \
        return (uint32_t)(bits | (uint64_t)bits >> 32) != 0;                                       \
    }                                                                                              \
    static int64_t name(uint8_t *restrict flags, const void *values, int64_t stride, int64_t n) {  \
        const int64_t size = (parts) * sizeof(word);                                               \
        for (int64_t i = 0; stride == size && i < n; i++)                                          \
            flags[i] = name##_one((const char *)values + i * size);                                \
        for (int64_t i = 0; stride != size && i < n; i++)                                          \
            flags[i] = name##_one((const char *)values + i * stride);                              \
        return count_flags(flags, n);                                                              \
    }

DEFINE_FLAG(flag_8, uint8_t, 1, UINT8_MAX)
DEFINE_FLAG(flag_16, uint16_t, 1, UINT16_MAX)
DEFINE_FLAG(flag_32, uint32_t, 1, UINT32_MAX)
DEFINE_FLAG(flag_64, uint64_t, 1, UINT64_MAX)
DEFINE_FLAG(flag_f16, uint16_t, 1, INT16_MAX)
DEFINE_FLAG(flag_f32, uint32_t, 1, INT32_MAX)
DEFINE_FLAG(flag_f64, uint64_t, 1, INT64_MAX)
DEFINE_FLAG(flag_c64, uint32_t, 2, INT32_MAX)
DEFINE_FLAG(flag_c128, uint64_t, 2, INT64_MAX)

const ct_dtype_info ct_dtypes[CT_DTYPE_COUNT] = {
    [CT_BOOL] = {"bool", CT_KIND_BOOL, 1, add_bool, flag_8},
    [CT_I8] = {"int8", CT_KIND_SIGNED, 1, add_i8, flag_8},
    [CT_I16] = {"int16", CT_KIND_SIGNED, 2, add_i16, flag_16},
    [CT_I32] = {"int32", CT_KIND_SIGNED, 4, add_i32, flag_32},
    [CT_I64] = {"int64", CT_KIND_SIGNED, 8, add_i64, flag_64},
    [CT_U8] = {"uint8", CT_KIND_UNSIGNED, 1, add_u8, flag_8},
    [CT_U16] = {"uint16", CT_KIND_UNSIGNED, 2, add_u16, flag_16},
    [CT_U32] = {"uint32", CT_KIND_UNSIGNED, 4, add_u32, flag_32},
    [CT_U64] = {"uint64", CT_KIND_UNSIGNED, 8, add_u64, flag_64},
    [CT_F16] = {"float16", CT_KIND_FLOAT, 2, add_f16, flag_f16},
    [CT_F32] = {"float32", CT_KIND_FLOAT, 4, add_f32, flag_f32},
    [CT_F64] = {"float64", CT_KIND_FLOAT, 8, add_f64, flag_f64},
    [CT_C64] = {"complex64", CT_KIND_COMPLEX, 8, add_c64, flag_c64},
    [CT_C128] = {"complex128", CT_KIND_COMPLEX, 16, add_c128, flag_c128},
};

ct_dtype ct_dtype_of(ct_kind kind, int size) {
    int dtype = 0;
    while (dtype < CT_DTYPE_COUNT && (ct_dtypes[dtype].kind != kind || ct_item_size(dtype) != size))
        dtype++;
    return (ct_dtype)dtype;
}

static int larger(int a, int b) {
    return a > b ? a : b;
}

/* The size of the float that numpy picks to hold a dtype, or one part of it. */
static int float_size(ct_dtype dtype) {
    int size = ct_item_size(dtype);
    if (ct_dtypes[dtype].kind == CT_KIND_COMPLEX) return size / 2;
    return !ct_is_exact(dtype) || size == 8 ? size : 2 * size;
}

ct_dtype ct_promote(ct_dtype a, ct_dtype b) {
    if (a > b) return ct_promote(b, a);
    if (a == CT_BOOL || ct_dtypes[a].kind == ct_dtypes[b].kind) return b;
    if (!ct_is_exact(b)) {
        int parts = ct_dtypes[b].kind == CT_KIND_COMPLEX ? 2 : 1;
        return ct_dtype_of(ct_dtypes[b].kind, parts * larger(float_size(a), float_size(b)));
    }
    if (b == CT_U64) return CT_F64;
    return ct_dtype_of(CT_KIND_SIGNED, larger(ct_item_size(a), 2 * ct_item_size(b)));
}

ct_dtype ct_product_dtype(ct_dtype a, ct_dtype b) {
    ct_dtype result = a == b ? a : ct_promote(a, b);
    if (result == CT_I8 || result == CT_I16) return CT_I32;
    return result == CT_U8 || result == CT_U16 ? CT_U32 : result;
}

ct_dtype ct_accumulator_dtype(ct_dtype result) {
    if (!ct_is_exact(result)) return result == CT_F16 ? CT_F32 : result;
    return ct_item_size(result) == 4 ? CT_U32 : CT_U64;
}
