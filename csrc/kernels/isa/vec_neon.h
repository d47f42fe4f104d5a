/* The NEON vocabulary; vec_avx2.h describes it. */
#pragma once

#define VEC_BYTES 16
#define VEC_REGISTER "+w"
typedef float32x4_t vec_f32;
typedef float64x2_t vec_f64;

CT_INLINE vec_f32 vec_fma_f32(vec_f32 a, vec_f32 b, vec_f32 c) {
    return vfmaq_f32(c, a, b);
}
CT_INLINE vec_f64 vec_fma_f64(vec_f64 a, vec_f64 b, vec_f64 c) {
    return vfmaq_f64(c, a, b);
}

CT_INLINE unsigned vec_exceeds_f32(vec_f32 a, vec_f32 b) {
    return vaddvq_u32(vbicq_u32((uint32x4_t){1, 2, 4, 8}, vcleq_f32(a, b)));
}
CT_INLINE unsigned vec_exceeds_f64(vec_f64 a, vec_f64 b) {
    return (unsigned)vaddvq_u64(vbicq_u64((uint64x2_t){1, 2}, vcleq_f64(a, b)));
}

CT_INLINE vec_f32 vec_join(const quarter_f32 *q) {
    return q[0];
}

CT_INLINE vec_f32 vec_swap_pairs_f32(vec_f32 v) {
    return vrev64q_f32(v);
}
CT_INLINE vec_f64 vec_swap_pairs_f64(vec_f64 v) {
    return vextq_f64(v, v, 1);
}

CT_INLINE vec_f32 vec_load_part_f32(const float *from, int64_t n) {
    return (vec_f32){from[0], n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, 0};
}

CT_INLINE vec_f64 vec_load_part_f64(const double *from, int64_t n) {
    return (vec_f64){n > 0 ? from[0] : 0, 0};
}

CT_INLINE void vec_store_part_f32(float *to, vec_f32 v, int64_t n) {
    to[0] = v[0];
    if (n > 1) to[1] = v[1];
    if (n > 2) to[2] = v[2];
}

CT_INLINE void vec_store_part_f64(double *to, vec_f64 v, int64_t n) {
    if (n > 0) to[0] = v[0];
}

CT_INLINE vec_f32 vec_sum_each_f32(const vec_f32 *v) {
    return vpaddq_f32(vpaddq_f32(v[0], v[1]), vpaddq_f32(v[2], v[3]));
}

CT_INLINE vec_f64 vec_sum_each_f64(const vec_f64 *v) {
    return vpaddq_f64(v[0], v[1]);
}

CT_INLINE void unzip(vec_f32 *even, vec_f32 *odd, vec_f32 a, vec_f32 b) {
    *even = vuzp1q_f32(a, b);
    *odd = vuzp2q_f32(a, b);
}

CT_INLINE void vec_gather_quads_f32(vec_f32 *out, const float *x, const int64_t *at) {
    vec_f32 even[2], odd[2];
    unzip(&even[0], &odd[0], vld1q_f32(x + at[0]), vld1q_f32(x + at[1]));
    unzip(&even[1], &odd[1], vld1q_f32(x + at[2]), vld1q_f32(x + at[3]));
    unzip(&out[0], &out[2], even[0], even[1]);
    unzip(&out[1], &out[3], odd[0], odd[1]);
}

CT_INLINE void vec_gather_quads_f64(vec_f64 *out, const double *x, const int64_t *at) {
    CT_UNROLL
    for (int k = 0; k < 4; k += 2) {
        vec_f64 a = vld1q_f64(x + at[0] + k), b = vld1q_f64(x + at[1] + k);
        out[k] = vzip1q_f64(a, b);
        out[k + 1] = vzip2q_f64(a, b);
    }
}

CT_INLINE uint8x8_t load_bytes(const void *from, size_t n) {
    uint64_t low = 0;
    memcpy(&low, from, n);
    return vcreate_u8(low);
}

/* Widens the first `lanes` items, 2 or 4, and reads no others. */
CT_INLINE vec_f32 widen_lanes(ct_dtype dtype, const void *from, size_t lanes) {
    if (dtype == CT_F32)
        return lanes == 4 ? vld1q_f32(from) : vcombine_f32(vld1_f32(from), vdup_n_f32(0));
    if (dtype == CT_F16) return vcvt_f32_f16(vreinterpret_f16_u8(load_bytes(from, 2 * lanes)));
    int16x4_t shorts = dtype == CT_I16 ? vreinterpret_s16_u8(load_bytes(from, 2 * lanes))
                       : dtype == CT_I8
                           ? vget_low_s16(vmovl_s8(vreinterpret_s8_u8(load_bytes(from, lanes))))
                           : vreinterpret_s16_u16(vget_low_u16(vmovl_u8(load_bytes(from, lanes))));
    return vcvtq_f32_s32(vmovl_s16(shorts));
}

CT_INLINE vec_f32 vec_widen_f32(ct_dtype dtype, const void *from) {
    return widen_lanes(dtype, from, 4);
}

CT_INLINE vec_f64 vec_widen_f64(ct_dtype dtype, const void *from) {
    return vcvt_f64_f32(vget_low_f32(widen_lanes(dtype, from, 2)));
}
