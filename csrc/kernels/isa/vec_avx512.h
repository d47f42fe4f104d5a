/* The AVX-512 vocabulary; vec_avx2.h describes it. Kernels that wait on scalar loads of x gain
 * nothing from wider vectors and are left to AVX2, so what only they use is absent here. */
#pragma once

#define VEC_BYTES 64
#ifndef VEC_REGISTER /* an emulation has no such registers */
#define VEC_REGISTER "+v"
#endif
typedef float vec_f32 __attribute__((vector_size(VEC_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vec_u32 __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vec_u64 __attribute__((vector_size(VEC_BYTES)));

CT_INLINE vec_f32 vec_fma_f32(vec_f32 a, vec_f32 b, vec_f32 c) {
    return _mm512_fmadd_ps(a, b, c);
}
CT_INLINE vec_f64 vec_fma_f64(vec_f64 a, vec_f64 b, vec_f64 c) {
    return _mm512_fmadd_pd(a, b, c);
}

CT_INLINE unsigned vec_exceeds_f32(vec_f32 a, vec_f32 b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_NLE_UQ);
}
CT_INLINE unsigned vec_exceeds_f64(vec_f64 a, vec_f64 b) {
    return _mm512_cmp_pd_mask(a, b, _CMP_NLE_UQ);
}

CT_INLINE vec_f32 vec_join(const quarter_f32 *q) {
    __m256d low = (__m256d)_mm256_set_m128(q[1], q[0]), high = (__m256d)_mm256_set_m128(q[3], q[2]);
    return (vec_f32)_mm512_insertf64x4(_mm512_castpd256_pd512(low), high, 1);
}

CT_INLINE vec_f32 vec_swap_pairs_f32(vec_f32 v) {
    return (vec_f32){v[1], v[0], v[3],  v[2],  v[5],  v[4],  v[7],  v[6],
                     v[9], v[8], v[11], v[10], v[13], v[12], v[15], v[14]};
}

CT_INLINE vec_f64 vec_swap_pairs_f64(vec_f64 v) {
    return (vec_f64){v[1], v[0], v[3], v[2], v[5], v[4], v[7], v[6]};
}

CT_INLINE vec_f32 vec_load_part_f32(const float *from, int64_t n) {
    return _mm512_maskz_loadu_ps((uint16_t)((1U << n) - 1), from);
}

CT_INLINE void vec_store_part_f32(float *to, vec_f32 v, int64_t n) {
    _mm512_mask_storeu_ps(to, (uint16_t)((1U << n) - 1), v);
}

CT_INLINE vec_f64 vec_load_part_f64(const double *from, int64_t n) {
    return (vec_f64)vec_load_part_f32((const float *)from, 2 * n);
}

CT_INLINE void vec_store_part_f64(double *to, vec_f64 v, int64_t n) {
    vec_store_part_f32((float *)to, (vec_f32)v, 2 * n);
}

CT_INLINE __m512i vec_extend(ct_dtype dtype, const void *from, size_t size) {
    if (dtype == CT_I16)
        return size == 4 ? _mm512_cvtepi16_epi32(_mm256_loadu_si256(from))
                         : _mm512_cvtepi16_epi64(_mm_loadu_si128(from));
    return size == 4 ? _mm512_cvtepi8_epi32(_mm_loadu_si128(from))
                     : _mm512_cvtepi8_epi64(_mm_loadl_epi64(from));
}

CT_INLINE vec_f32 vec_widen_f32(ct_dtype dtype, const void *from) {
    if (dtype == CT_F16) return _mm512_cvtph_ps(_mm256_loadu_si256(from));
    return _mm512_cvtepi32_ps(vec_extend(dtype, from, 4));
}

CT_INLINE vec_f64 vec_widen_f64(ct_dtype dtype, const void *from) {
    if (dtype == CT_F32) return _mm512_cvtps_pd(_mm256_loadu_ps(from));
    if (dtype == CT_F16) return _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128(from)));
    return _mm512_cvtepi64_pd(vec_extend(dtype, from, 8));
}

/* ---- For windows. These only move items, of `size` bytes: 4 or 8. ---- */

typedef __m512i vec_items;
typedef __mmask16 vec_lanes; /* a bit for each */

/* gcc would go through a general register, which takes the one port that can also pick. */
CT_INLINE vec_lanes vec_read_lanes(const char *bits, size_t size) {
    vec_lanes lanes = 0;
#ifdef CT_EMULATE_AVX512
    memcpy(&lanes, bits, 8 / size);
#else
    if (size == 4)
        __asm__("kmovw %1, %0" : "=k"(lanes) : "m"(*(const char(*)[2])bits));
    else
        __asm__("kmovb %1, %0" : "=k"(lanes) : "m"(*bits));
#endif
    return lanes;
}

/* On AMD, compressing and expanding wait for the register that they overwrite, which chains one
 * step to the next and halves the speed. So they work in place, which only assembly can promise. */
#ifdef CT_EMULATE_AVX512
#define MOVE_LANES(how, v, bits, size)                                                             \
    (v) = (size) == 4 ? _mm512_maskz_##how##_epi32(bits, v)                                        \
                      : _mm512_maskz_##how##_epi64((uint8_t)(bits), v)
#else
#define MOVE_LANES(how, v, bits, size)                                                             \
    if ((size) == 4)                                                                               \
        __asm__("vp" #how "d %0, %0%{%1%}%{z%}" : "+v"(v) : "Yk"(bits));                           \
    else                                                                                           \
        __asm__("vp" #how "q %0, %0%{%1%}%{z%}" : "+v"(v) : "Yk"(bits))
#endif

/* The items at `from` whose bits are set, side by side. The others are not read. */
CT_INLINE vec_items vec_load_chosen(const void *from, vec_lanes bits, size_t size) {
    vec_items v = size == 4 ? _mm512_maskz_loadu_epi32(bits, from)
                            : _mm512_maskz_loadu_epi64((uint8_t)bits, from);
    MOVE_LANES(compress, v, bits, size);
    return v;
}

/* The first items of `v`, moved to the lanes whose bits are set. The others are zero. */
CT_INLINE vec_items vec_spread(vec_items v, vec_lanes bits, size_t size) {
    MOVE_LANES(expand, v, bits, size);
    return v;
}

/* In the lanes whose bits are set, the item of `low` and `high` that the low bits of `picks` name.
 * The others are zero. */
CT_INLINE vec_items vec_pick(vec_items low, vec_items high, vec_items picks, vec_lanes bits,
                             size_t size) {
    return size == 4 ? _mm512_maskz_permutex2var_epi32((uint16_t)bits, low, picks, high)
                     : _mm512_maskz_permutex2var_epi64((uint8_t)bits, low, picks, high);
}

/* The same for items of 8 bytes in four vectors. */
CT_INLINE vec_items vec_pick_of_four(const vec_items *v, vec_items picks, vec_lanes bits) {
    __mmask8 upper = _mm512_mask_test_epi64_mask((uint8_t)bits, picks, _mm512_set1_epi64(16));
    return _mm512_mask_blend_epi64(upper, vec_pick(v[0], v[1], picks, bits, 8),
                                   _mm512_permutex2var_epi64(v[2], picks, v[3]));
}

/* The picks of a step (see formats/packed/windows.h), for the lanes of vector `part`. */
CT_INLINE vec_items vec_read_picks(const char *step, int lanes, int part, size_t size) {
    vec_u32 shifts = {0};
    CT_UNROLL
    for (int lane = 0; lane < lanes; lane++)
        shifts[lanes == 8 ? lane * size / 4 : (size_t)lane] = ct_pick_shift(lanes, lane);
    __m512i words = lanes == 8 ? _mm512_set1_epi32(*(const int32_t *)step)
                               : _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)step));
    __m512i picks = _mm512_srlv_epi32(words, (__m512i)shifts);
    if (lanes == 8 || size == 4) return picks;
    return _mm512_cvtepu32_epi64(part ? _mm512_extracti64x4_epi64(picks, 1)
                                      : _mm512_castsi512_si256(picks));
}
