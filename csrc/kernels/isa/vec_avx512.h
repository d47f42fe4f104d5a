/* The AVX-512 vocabulary; vec_avx2.h describes it. Kernels that wait on scalar loads of x gain
 * nothing from wider vectors and are left to AVX2, so what only they use is absent here. */
#pragma once

#define VEC_BYTES 64
#define VEC_REGISTER "+x"
typedef float vec_f32 __attribute__((vector_size(VEC_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VEC_BYTES)));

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
