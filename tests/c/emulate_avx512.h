/* AVX-512 on a CPU that has only AVX2: SIMDe's intrinsics, and those that Debian's release lacks.
 * Like the real ones, the masked moves touch no memory in the lanes that are switched off. */
#pragma once

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512DQ_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define VEC_REGISTER "+m"

/* Copies the lanes whose bits are set: from the same places, or else from the first ones. */
static inline void *move_lanes(void *to, const void *from, unsigned mask, size_t size,
                               bool expand) {
    for (size_t lane = 0, next = 0; lane < 64 / size; lane++)
        if (mask >> lane & 1)
            memcpy((char *)to + lane * size, (const char *)from + (expand ? next++ : lane) * size,
                   size);
    return to;
}

#define MASKED(type, mask, from, size, expand)                                                     \
    (*(type *)move_lanes((type[1]){0}, from, mask, size, expand))
#define _mm512_maskz_loadu_ps(mask, from) MASKED(simde__m512, mask, from, 4, false)
#define _mm512_maskz_loadu_epi32(mask, from) MASKED(simde__m512i, mask, from, 4, false)
#define _mm512_maskz_loadu_epi64(mask, from) MASKED(simde__m512i, mask, from, 8, false)
#define _mm512_maskz_expand_epi32(mask, v) MASKED(simde__m512i, mask, (simde__m512i[]){v}, 4, true)
#define _mm512_maskz_expand_epi64(mask, v) MASKED(simde__m512i, mask, (simde__m512i[]){v}, 8, true)
#define _mm512_mask_storeu_ps(to, mask, v) move_lanes(to, (simde__m512[]){v}, mask, 4, false)

static inline void *compress_lanes(void *to, const void *from, unsigned mask, size_t size) {
    for (size_t lane = 0, next = 0; lane < 64 / size; lane++)
        if (mask >> lane & 1)
            memcpy((char *)to + next++ * size, (const char *)from + lane * size, size);
    return to;
}

#define COMPRESSED(mask, v, size)                                                                  \
    (*(simde__m512i *)compress_lanes((simde__m512i[1]){0}, (simde__m512i[]){v}, mask, size))
#undef _mm512_maskz_compress_epi32
#undef _mm512_maskz_compress_epi64
#define _mm512_maskz_compress_epi32(mask, v) COMPRESSED(mask, v, 4)
#define _mm512_maskz_compress_epi64(mask, v) COMPRESSED(mask, v, 8)

/* Converts the first items of `v`, one for each lane of the result. */
#define CONVERTED(type, to, from, v)                                                               \
    ({                                                                                             \
        const __typeof__(v) given_ = (v);                                                          \
        from items_[64 / sizeof(to)];                                                              \
        to __attribute__((vector_size(64))) lanes_ = {0};                                          \
        memcpy(items_, &given_, sizeof items_);                                                    \
        for (size_t i_ = 0; i_ < 64 / sizeof(to); i_++)                                            \
            lanes_[i_] = (to)items_[i_];                                                           \
        (type) lanes_;                                                                             \
    })
#define _mm512_cvtepi8_epi32(v) CONVERTED(simde__m512i, int32_t, int8_t, v)
#define _mm512_cvtepi8_epi64(v) CONVERTED(simde__m512i, int64_t, int8_t, v)
#define _mm512_cvtepi16_epi32(v) CONVERTED(simde__m512i, int32_t, int16_t, v)
#define _mm512_cvtepi16_epi64(v) CONVERTED(simde__m512i, int64_t, int16_t, v)
#define _mm512_cvtepu32_epi64(v) CONVERTED(simde__m512i, int64_t, uint32_t, v)
#define _mm512_cvtepi32_ps(v) CONVERTED(simde__m512, float, int32_t, v)
#define _mm512_cvtepi64_pd(v) CONVERTED(simde__m512d, double, int64_t, v)
#define _mm512_cvtps_pd(v) CONVERTED(simde__m512d, double, float, v)

#define _mm512_cvtph_ps emulated_cvtph_ps
static inline simde__m512 emulated_cvtph_ps(__m256i v) {
    __m256 halves[] = {_mm256_cvtph_ps(_mm256_castsi256_si128(v)),
                       _mm256_cvtph_ps(_mm256_extracti128_si256(v, 1))};
    return simde_mm512_loadu_ps(halves);
}
