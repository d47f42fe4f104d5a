/* The AVX2 vocabulary. Each vec_<isa>.h gives these for float (_f32) and double (_f64):
 *
 *   vec_fma(a, b, c)               a * b + c, rounded once
 *   vec_exceeds(a, b)              a bit for each lane in which a > b, or either is NaN
 *   vec_join(quarters)             one vector from its 16-byte parts (for both types)
 *   vec_swap_pairs(v)              lanes 1, 0, 3, 2, ...
 *   vec_load_part(from, n), vec_store_part(to, v, n)   the first n lanes; touch no more memory
 *   vec_sum_each(v)                lane i is the sum of v[i], in the same order for every i
 *   vec_gather(x, at)              lane i is x[at[i]]
 *   vec_widen(dtype, from)         items of CT_U8, CT_I8, CT_I16, CT_F16 or CT_F32
 *
 * For integers (see vec_integer.inc) they give vec_sum_each, and vec_extend(dtype, from, size),
 * which widens items of CT_U8, CT_I8 or CT_I16 to `size` bytes. */
#pragma once

#define VEC_BYTES 32
#define VEC_REGISTER "+x"
typedef float vec_f32 __attribute__((vector_size(VEC_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vec_u32 __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vec_u64 __attribute__((vector_size(VEC_BYTES)));

CT_INLINE vec_f32 vec_fma_f32(vec_f32 a, vec_f32 b, vec_f32 c) {
    return _mm256_fmadd_ps(a, b, c);
}
CT_INLINE vec_f64 vec_fma_f64(vec_f64 a, vec_f64 b, vec_f64 c) {
    return _mm256_fmadd_pd(a, b, c);
}

CT_INLINE unsigned vec_exceeds_f32(vec_f32 a, vec_f32 b) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NLE_UQ));
}
CT_INLINE unsigned vec_exceeds_f64(vec_f64 a, vec_f64 b) {
    return (unsigned)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_NLE_UQ));
}

CT_INLINE vec_f32 vec_join(const quarter_f32 *q) {
    return _mm256_set_m128(q[1], q[0]);
}

CT_INLINE vec_f32 vec_swap_pairs_f32(vec_f32 v) {
    return _mm256_permute_ps(v, 0xb1);
}
CT_INLINE vec_f64 vec_swap_pairs_f64(vec_f64 v) {
    return _mm256_permute_pd(v, 0x5);
}

CT_INLINE __m256i first_bytes(int64_t n) {
    return _mm256_loadu_si256((const __m256i *)((const char *)ct_lane_ramp + CT_RAMP_EDGE - n));
}

CT_INLINE vec_f32 vec_load_part_f32(const float *from, int64_t n) {
    if (__builtin_constant_p(n) && n == 4) return _mm256_zextps128_ps256(_mm_loadu_ps(from));
    return _mm256_maskload_ps(from, first_bytes(4 * n));
}

CT_INLINE vec_f64 vec_load_part_f64(const double *from, int64_t n) {
    return _mm256_maskload_pd(from, first_bytes(8 * n));
}

/* In pieces, since AMD's masked store is microcoded. */
CT_INLINE void vec_store_part_f32(float *to, vec_f32 v, int64_t n) {
    __m128 rest = _mm256_castps256_ps128(v);
    if (n & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(v, 1);
    }
    if (n & 2) {
        memcpy(to + (n & 4), &rest, 8);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (n & 1) _mm_store_ss(to + (n & 6), rest);
}

CT_INLINE void vec_store_part_f64(double *to, vec_f64 v, int64_t n) {
    vec_store_part_f32((float *)to, (vec_f32)v, 2 * n);
}

CT_INLINE vec_f32 add_neighbours(vec_f32 a, vec_f32 b) {
    return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
}

CT_INLINE vec_f32 add_halves(vec_f32 a, vec_f32 b) {
    return _mm256_blend_ps(a, b, 0xf0) + _mm256_permute2f128_ps(a, b, 0x21);
}

CT_INLINE vec_f32 vec_sum_each_f32(const vec_f32 *v) {
    return add_halves(add_neighbours(add_neighbours(v[0], v[1]), add_neighbours(v[2], v[3])),
                      add_neighbours(add_neighbours(v[4], v[5]), add_neighbours(v[6], v[7])));
}

CT_INLINE vec_f64 vec_sum_each_f64(const vec_f64 *v) {
    vec_f64 a = _mm256_unpacklo_pd(v[0], v[1]) + _mm256_unpackhi_pd(v[0], v[1]);
    vec_f64 b = _mm256_unpacklo_pd(v[2], v[3]) + _mm256_unpackhi_pd(v[2], v[3]);
    return _mm256_blend_pd(a, b, 0xc) + _mm256_permute2f128_pd(a, b, 0x21);
}

CT_INLINE vec_u32 vec_sum_each_u32(const vec_u32 *v) {
    __m256i quads[2];
    CT_UNROLL
    for (int i = 0; i < 8; i += 4)
        quads[i / 4] = _mm256_hadd_epi32(_mm256_hadd_epi32((__m256i)v[i], (__m256i)v[i + 1]),
                                         _mm256_hadd_epi32((__m256i)v[i + 2], (__m256i)v[i + 3]));
    return (vec_u32)_mm256_blend_epi32(quads[0], quads[1], 0xf0) +
           (vec_u32)_mm256_permute2x128_si256(quads[0], quads[1], 0x21);
}

CT_INLINE vec_u64 vec_sum_each_u64(const vec_u64 *v) {
    __m256i pairs[2];
    CT_UNROLL
    for (int i = 0; i < 4; i += 2)
        pairs[i / 2] = _mm256_add_epi64(_mm256_unpacklo_epi64((__m256i)v[i], (__m256i)v[i + 1]),
                                        _mm256_unpackhi_epi64((__m256i)v[i], (__m256i)v[i + 1]));
    return (vec_u64)_mm256_blend_epi32(pairs[0], pairs[1], 0xf0) +
           (vec_u64)_mm256_permute2x128_si256(pairs[0], pairs[1], 0x21);
}

/* Scalar loads, on purpose: the gather instruction takes twice as long on AMD, and on Intel parts
 * whose microcode guards against Downfall. AMD inserts an integer faster than a float. */
CT_INLINE __m128i gather_half(const float *x, const int64_t *at) {
    int32_t items[4];
    CT_UNROLL
    for (int lane = 0; lane < 4; lane++)
        memcpy(&items[lane], x + at[lane], sizeof(float));
    __m128i v = _mm_cvtsi32_si128(items[0]);
    __asm__("" : "+x"(v)); /* or gcc inserts this one too, into a register that it must wait for */
    return _mm_insert_epi32(_mm_insert_epi32(_mm_insert_epi32(v, items[1], 1), items[2], 2),
                            items[3], 3);
}

CT_INLINE vec_f32 vec_gather_f32(const float *x, const int64_t *at) {
    __m128i low = gather_half(x, at);
    return (vec_f32)_mm256_set_m128i(gather_half(x, at + 4), low);
}

CT_INLINE vec_f64 vec_gather_f64(const double *x, const int64_t *at) {
    double items[4];
    CT_UNROLL
    for (int lane = 0; lane < 4; lane++)
        memcpy(&items[lane], x + at[lane], sizeof(double));
    return (vec_f64){items[0], items[1], items[2], items[3]};
}

CT_INLINE __m128i load_bytes(const void *from, size_t n) {
    int64_t low = 0;
    if (n == 16) return _mm_loadu_si128(from);
    memcpy(&low, from, n);
    return _mm_cvtsi64_si128(low);
}

CT_INLINE __m256i vec_extend(ct_dtype dtype, const void *from, size_t size) {
    __m128i items = load_bytes(from, (dtype == CT_I16 ? 2 : 1) * (VEC_BYTES / size));
    if (dtype == CT_I16)
        return size == 4 ? _mm256_cvtepi16_epi32(items) : _mm256_cvtepi16_epi64(items);
    if (dtype == CT_I8)
        return size == 4 ? _mm256_cvtepi8_epi32(items) : _mm256_cvtepi8_epi64(items);
    return size == 4 ? _mm256_cvtepu8_epi32(items) : _mm256_cvtepu8_epi64(items);
}

CT_INLINE vec_f32 vec_widen_f32(ct_dtype dtype, const void *from) {
    if (dtype == CT_F32) return _mm256_loadu_ps(from);
    if (dtype == CT_F16) return _mm256_cvtph_ps(load_bytes(from, 16));
    return _mm256_cvtepi32_ps(vec_extend(dtype, from, 4));
}

CT_INLINE vec_f64 vec_widen_f64(ct_dtype dtype, const void *from) {
    if (dtype == CT_F32) return _mm256_cvtps_pd(_mm_loadu_ps(from));
    if (dtype == CT_F16) return _mm256_cvtps_pd(_mm_cvtph_ps(load_bytes(from, 8)));
    return _mm256_cvtepi32_pd(dtype == CT_I16  ? _mm_cvtepi16_epi32(load_bytes(from, 8))
                              : dtype == CT_I8 ? _mm_cvtepi8_epi32(load_bytes(from, 4))
                                               : _mm_cvtepu8_epi32(load_bytes(from, 4)));
}
