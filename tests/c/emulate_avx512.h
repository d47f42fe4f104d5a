/* AVX-512 on a CPU that has only AVX2: SIMDe's intrinsics, and those that Debian's release lacks.
 * Like the real ones, the masked moves touch no memory in the lanes that are switched off. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#undef _mm512_maskz_loadu_ps
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
static inline simde__m512 emulated_maskz_loadu_ps(uint16_t mask, const float *from) {
    float lanes[16] = {0};
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1) memcpy(&lanes[lane], &from[lane], sizeof(float));
    return simde_mm512_loadu_ps(lanes);
}

#undef _mm512_mask_storeu_ps
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
static inline void emulated_mask_storeu_ps(float *to, uint16_t mask, simde__m512 v) {
    float lanes[16];
    simde_mm512_storeu_ps(lanes, v);
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1) memcpy(&to[lane], &lanes[lane], sizeof(float));
}
