/* IEEE binary16, held as its bit pattern. Neither conversion depends on the denormal mode. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline float ct_half_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU;
    uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00U ? 224U << 23 : 112U << 23);
    if (magnitude < 0x0400U) {
        float subnormal = (float)magnitude * 0x1p-24F;
        memcpy(&bits, &subnormal, sizeof bits);
    }
    bits |= (uint32_t)(half & 0x8000U) << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to nearest, ties to even. */
static inline uint16_t ct_half_from_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t sign = (bits >> 48) & 0x8000U, fraction = bits & ((1ULL << 52) - 1);
    int exponent = (int)((bits >> 52) & 0x7ffU) - 1023;
    if (exponent == 1024 && fraction) return (uint16_t)(sign | 0x7e00U);
    if (exponent > 15) return (uint16_t)(sign | 0x7c00U);
    if (exponent < -25) return (uint16_t)sign;

    int dropped = exponent < -14 ? 28 - exponent : 42;
    uint64_t significand = fraction | (1ULL << 52);
    uint64_t just_under_half = (1ULL << (dropped - 1)) - 1;
    uint64_t kept = (significand + just_under_half + ((significand >> dropped) & 1)) >> dropped;
    /* The leading bit of `kept` adds the last 1 to the exponent; a carry adds another. */
    uint64_t exponent_field = exponent < -14 ? 0 : (uint64_t)(exponent + 14) << 10;
    return (uint16_t)(sign | (exponent_field + kept));
}
