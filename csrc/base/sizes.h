/* Arithmetic on sizes, which are never negative. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline int64_t ct_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}
static inline int64_t ct_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}
static inline int64_t ct_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}
static inline int64_t ct_round_up(int64_t a, int64_t b) {
    return ct_ceil_div(a, b) * b;
}

/* Sums and products that stop at INT64_MAX: no allocation or loop bound can then wrap around. */
static inline int64_t ct_add_sat(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t ct_mul_sat(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/* The number of elements of a shape, or INT64_MAX where that overflows. */
static inline int64_t ct_shape_size(int ndim, const int64_t *shape) {
    int64_t size = 1;
    for (int axis = 0; axis < ndim; axis++)
        size = ct_mul_sat(size, shape[axis]);
    return size;
}

/* Whether 0 <= index < bound, in one comparison. */
static inline bool ct_in_range(int64_t index, int64_t bound) {
    return (uint64_t)index < (uint64_t)bound;
}

/* Where piece `piece` starts when `total` things are dealt into `pieces` even runs. */
static inline int64_t ct_split_point(int64_t total, int64_t pieces, int64_t piece) {
    return total / pieces * piece + ct_min(piece, total % pieces);
}
