/* Index arrays: a ct_array of CT_U16, CT_I32 or CT_I64, read and written whatever its width.
 *
 * The accessors take the array by value. Give a hot loop a local copy of it, and the compiler
 * moves the test of the width out of the loop; or pass a constant dtype to the *_as forms. */
#pragma once

#include "base/array.h"
#include "base/sizes.h"

/* The dtype of a new index array whose items are at most `largest`. */
static inline ct_dtype ct_index_dtype(int64_t largest) {
    return largest <= INT32_MAX ? CT_I32 : CT_I64;
}

static inline bool ct_is_index_dtype(ct_dtype dtype) {
    return dtype == CT_U16 || dtype == CT_I32 || dtype == CT_I64;
}

CT_INLINE int64_t ct_index_as(ct_dtype dtype, const void *data, int64_t i) {
    if (dtype == CT_I32) return ((const int32_t *)data)[i];
    return dtype == CT_I64 ? ((const int64_t *)data)[i] : ((const uint16_t *)data)[i];
}

/* For arrays that are not private: exactly one read, so a value that passes a check is the value
 * that gets used, even while another thread overwrites the array. */
CT_INLINE int64_t ct_index_once_as(ct_dtype dtype, const void *data, int64_t i) {
    int64_t index = ct_index_as(dtype, data, i);
    __asm__ volatile("" : "+r"(index)); /* as a volatile read, but with any addressing mode */
    return index;
}

CT_INLINE void ct_set_index_as(ct_dtype dtype, void *data, int64_t i, int64_t value) {
    if (dtype == CT_I32)
        ((int32_t *)data)[i] = (int32_t)value;
    else if (dtype == CT_I64)
        ((int64_t *)data)[i] = value;
    else
        ((uint16_t *)data)[i] = (uint16_t)value;
}

CT_INLINE int64_t ct_index(ct_array indices, int64_t i) {
    return ct_index_as(indices.dtype, indices.data, i);
}

CT_INLINE int64_t ct_index_once(ct_array indices, int64_t i) {
    return ct_index_once_as(indices.dtype, indices.data, i);
}

CT_INLINE void ct_set_index(ct_array indices, int64_t i, int64_t value) {
    ct_set_index_as(indices.dtype, indices.data, i, value);
}

/* Evaluates body(width, size, ...). For int32 indices and items of 1, 4 or 8 bytes, the usual
 * cases, both are constants; otherwise the width is CT_ANY_WIDTH and the size 0. */
#define CT_SPECIALISE(all_int32, item_size, body, ...)                                             \
    ((all_int32) && (item_size) == 4   ? body(CT_I32, 4, __VA_ARGS__)                              \
     : (all_int32) && (item_size) == 8 ? body(CT_I32, 8, __VA_ARGS__)                              \
     : (all_int32) && (item_size) == 1 ? body(CT_I32, 1, __VA_ARGS__)                              \
                                       : body(CT_ANY_WIDTH, 0, __VA_ARGS__))
#define CT_ANY_WIDTH CT_DTYPE_COUNT

/* A copy of `indices` whose width, within such a body, the compiler knows. */
CT_INLINE ct_array ct_with_width(ct_array indices, ct_dtype width) {
    if (width != CT_ANY_WIDTH) indices.dtype = width;
    return indices;
}
