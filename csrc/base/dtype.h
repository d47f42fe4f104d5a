/* Element types, and the little that most algorithms need to know about them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/compiler.h"

typedef enum {
    CT_BOOL,
    CT_I8,
    CT_I16,
    CT_I32,
    CT_I64,
    CT_U8,
    CT_U16,
    CT_U32,
    CT_U64,
    CT_F16,
    CT_F32,
    CT_F64,
    CT_C64,
    CT_C128,
    CT_DTYPE_COUNT,
} ct_dtype;

/* numpy's letters. */
typedef enum {
    CT_KIND_BOOL = 'b',
    CT_KIND_SIGNED = 'i',
    CT_KIND_UNSIGNED = 'u',
    CT_KIND_FLOAT = 'f',
    CT_KIND_COMPLEX = 'c',
} ct_kind;

#define CT_MAX_ITEM_SIZE 16

typedef struct {
    const char *name;
    ct_kind kind;
    int size;
    /* *sum += *addend as numpy does it; bools give their logical or. Returns the carry of an
     * integer that wrapped (1 upwards, -1 downwards), 1 for a float16 that was rounded, and
     * otherwise 0. */
    int (*add)(void *sum, const void *addend);
    /* Sets flags[i] to 1 or 0 for each of n values `stride` bytes apart; -0.0 is zero, NaN is
     * not. Returns how many are non-zero. */
    int64_t (*flag_nonzero)(uint8_t *flags, const void *values, int64_t stride, int64_t n);
} ct_dtype_info;

extern const ct_dtype_info ct_dtypes[CT_DTYPE_COUNT];

static inline int ct_item_size(ct_dtype dtype) {
    return ct_dtypes[dtype].size;
}

/* ---- Kinds. Only dtype.h and dtype.c may rely on the order of ct_dtype. ---- */

static inline bool ct_is_signed(ct_dtype dtype) {
    return dtype >= CT_I8 && dtype <= CT_I64;
}

static inline bool ct_is_unsigned(ct_dtype dtype) {
    return dtype >= CT_U8 && dtype <= CT_U64;
}

static inline bool ct_is_integer(ct_dtype dtype) {
    return ct_is_signed(dtype) || ct_is_unsigned(dtype);
}

/* A bool or an integer, as opposed to a float or a complex number. */
static inline bool ct_is_exact(ct_dtype dtype) {
    return dtype == CT_BOOL || ct_is_integer(dtype);
}

static inline bool ct_is_complex(ct_dtype dtype) {
    return dtype == CT_C64 || dtype == CT_C128;
}

/* Whether a cast between the two leaves every bit as it is. */
static inline bool ct_same_bits(ct_dtype a, ct_dtype b) {
    return a == b || (ct_is_integer(a) && ct_is_integer(b) && ct_item_size(a) == ct_item_size(b));
}

/* The dtype of a kind and size, or CT_DTYPE_COUNT where there is none. */
ct_dtype ct_dtype_of(ct_kind kind, int size);

/* numpy's result_type. */
ct_dtype ct_promote(ct_dtype a, ct_dtype b);

/* The dtype of a matrix product: numpy's, but integers have at least 32 bits. */
ct_dtype ct_product_dtype(ct_dtype a, ct_dtype b);

/* What a product of dtype `result` is summed in: CT_U32, CT_U64 (integers wrap alike whatever
 * their sign), CT_F32, CT_F64, CT_C64 or CT_C128. */
ct_dtype ct_accumulator_dtype(ct_dtype result);

/* Converts n values, `from_stride` bytes apart, into a contiguous run. Integers wrap, floats that
 * an integer cannot hold give an unspecified value, and imaginary parts are dropped. */
void ct_cast(ct_dtype to_dtype, void *to, ct_dtype from_dtype, const void *from,
             int64_t from_stride, int64_t n);

/* to[i] = from[j] for items of `size` bytes, without a library call for the usual sizes. */
CT_INLINE void ct_move_item(void *to, int64_t i, const void *from, int64_t j, int64_t size) {
    char *target = to;
    const char *source = from;
    if (size == 4)
        memcpy(target + i * 4, source + j * 4, 4);
    else if (size == 8)
        memcpy(target + i * 8, source + j * 8, 8);
    else if (size == 1)
        target[i] = source[j];
    else if (size == 2)
        memcpy(target + i * 2, source + j * 2, 2);
    else if (size == 16)
        memcpy(target + i * 16, source + j * 16, 16);
    else
        memcpy(target + i * size, source + j * size, (size_t)size);
}
