/* Conversion between any two dtypes, by way of the widest type of the source's kind. */
#include "base/dtype.h"
#include "base/half.h"
#include "base/sizes.h"

enum { CHUNK = 256 };

typedef struct {
    ct_kind kind; /* CT_KIND_SIGNED, CT_KIND_UNSIGNED, CT_KIND_FLOAT or CT_KIND_COMPLEX */
    union {
        int64_t integers[CHUNK];
        uint64_t naturals[CHUNK];
        double reals[CHUNK];
    };
    double imaginaries[CHUNK];
} wide_chunk;

#define FOR_EACH(statement)                                                                        \
    for (int64_t i = 0; i < n; i++)                                                                \
    statement
#define SOURCE(type, part)                                                                         \
    ((const type *)(from + i * (adjacent ? (int64_t)sizeof(type) : stride)))[part]

/* `adjacent` is a constant: real items with no gaps between them get vectorised loops. */
CT_INLINE void widen(wide_chunk *restrict wide, ct_dtype dtype, const char *from, int64_t stride,
                     int64_t n, bool adjacent) {
    wide->kind = dtype == CT_BOOL ? CT_KIND_UNSIGNED : ct_dtypes[dtype].kind;
    switch (dtype) {
    case CT_BOOL: FOR_EACH(wide->naturals[i] = SOURCE(uint8_t, 0) != 0); break;
    case CT_I8: FOR_EACH(wide->integers[i] = (int64_t)SOURCE(int8_t, 0)); break;
    case CT_I16: FOR_EACH(wide->integers[i] = SOURCE(int16_t, 0)); break;
    case CT_I32: FOR_EACH(wide->integers[i] = SOURCE(int32_t, 0)); break;
    case CT_U8: FOR_EACH(wide->naturals[i] = SOURCE(uint8_t, 0)); break;
    case CT_U16: FOR_EACH(wide->naturals[i] = SOURCE(uint16_t, 0)); break;
    case CT_U32: FOR_EACH(wide->naturals[i] = SOURCE(uint32_t, 0)); break;
    case CT_F16: FOR_EACH(wide->reals[i] = ct_half_to_float(SOURCE(uint16_t, 0))); break;
    case CT_F32:
    case CT_C64: FOR_EACH(wide->reals[i] = SOURCE(float, 0)); break;
    case CT_F64:
    case CT_C128: FOR_EACH(wide->reals[i] = SOURCE(double, 0)); break;
    default: FOR_EACH(wide->naturals[i] = SOURCE(uint64_t, 0)); break;
    }
    if (wide->kind == CT_KIND_COMPLEX)
        FOR_EACH(wide->imaginaries[i] = dtype == CT_C64 ? SOURCE(float, 1) : SOURCE(double, 1));
}

CT_INLINE double real_at(const wide_chunk *wide, int64_t i) {
    if (wide->kind == CT_KIND_SIGNED) return (double)wide->integers[i];
    return wide->kind == CT_KIND_UNSIGNED ? (double)wide->naturals[i] : wide->reals[i];
}

CT_INLINE double imaginary_at(const wide_chunk *wide, int64_t i) {
    return wide->kind == CT_KIND_COMPLEX ? wide->imaginaries[i] : 0;
}

/* Converting a float that an integer cannot hold is undefined in C, so those become 0. */
CT_INLINE uint64_t bits_at(const wide_chunk *wide, int64_t i) {
    if (wide->kind == CT_KIND_SIGNED || wide->kind == CT_KIND_UNSIGNED) return wide->naturals[i];
    double real = wide->reals[i];
    if (real >= -0x1p63 && real < 0x1p63) return (uint64_t)(int64_t)real;
    return real > 0 && real < 0x1p64 ? (uint64_t)real : 0;
}

#define TARGET(type, position) ((type *)to)[position]

static void narrow(ct_dtype dtype, void *restrict to, const wide_chunk *wide, int64_t n) {
    switch (dtype) {
    case CT_BOOL:
        FOR_EACH(TARGET(uint8_t, i) = real_at(wide, i) != 0 || imaginary_at(wide, i) != 0);
        break;
    case CT_I8:
    case CT_U8: FOR_EACH(TARGET(uint8_t, i) = (uint8_t)bits_at(wide, i)); break;
    case CT_I16:
    case CT_U16: FOR_EACH(TARGET(uint16_t, i) = (uint16_t)bits_at(wide, i)); break;
    case CT_I32:
    case CT_U32: FOR_EACH(TARGET(uint32_t, i) = (uint32_t)bits_at(wide, i)); break;
    case CT_F16: FOR_EACH(TARGET(uint16_t, i) = ct_half_from_double(real_at(wide, i))); break;
    case CT_F32: FOR_EACH(TARGET(float, i) = (float)real_at(wide, i)); break;
    case CT_F64: FOR_EACH(TARGET(double, i) = real_at(wide, i)); break;
    case CT_C64:
        FOR_EACH(TARGET(float, 2 * i) = (float)real_at(wide, i));
        FOR_EACH(TARGET(float, 2 * i + 1) = (float)imaginary_at(wide, i));
        break;
    case CT_C128:
        FOR_EACH(TARGET(double, 2 * i) = real_at(wide, i));
        FOR_EACH(TARGET(double, 2 * i + 1) = imaginary_at(wide, i));
        break;
    default: FOR_EACH(TARGET(uint64_t, i) = bits_at(wide, i)); break;
    }
}

CT_INLINE void copy_strided(void *to, const char *from, int64_t stride, int64_t n, int64_t size) {
    FOR_EACH(ct_move_item(to, i, from + i * stride, 0, size));
}

void ct_cast(ct_dtype to_dtype, void *to, ct_dtype from_dtype, const void *from,
             int64_t from_stride, int64_t n) {
    int64_t size = ct_item_size(to_dtype);
    if (ct_same_bits(to_dtype, from_dtype)) {
        if (from_stride == size && n > 0)
            memcpy(to, from, (size_t)(n * size));
        else if (size == 4)
            copy_strided(to, from, from_stride, n, 4);
        else if (size == 8)
            copy_strided(to, from, from_stride, n, 8);
        else
            copy_strided(to, from, from_stride, n, size);
        return;
    }
    wide_chunk wide;
    for (int64_t done = 0; done < n; done += CHUNK) {
        int64_t count = ct_min(CHUNK, n - done);
        const char *next = (const char *)from + done * from_stride;
        if (from_stride == ct_item_size(from_dtype) && !ct_is_complex(from_dtype))
            widen(&wide, from_dtype, next, from_stride, count, true);
        else
            widen(&wide, from_dtype, next, from_stride, count, false);
        narrow(to_dtype, (char *)to + done * size, &wide, count);
    }
}
