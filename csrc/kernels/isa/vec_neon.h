/* The NEON vocabulary; vec_avx2.h describes it. */
#pragma once

#define VEC_BYTES 16
#define VEC_REGISTER "+w"
typedef float32x4_t vec_f32;
typedef float64x2_t vec_f64;
typedef uint32x4_t vec_u32;
typedef uint64x2_t vec_u64;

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

CT_INLINE vec_u32 vec_sum_each_u32(const vec_u32 *v) {
    return vpaddq_u32(vpaddq_u32(v[0], v[1]), vpaddq_u32(v[2], v[3]));
}

CT_INLINE vec_u64 vec_sum_each_u64(const vec_u64 *v) {
    return vpaddq_u64(v[0], v[1]);
}

CT_INLINE vec_f32 vec_gather_f32(const float *x, const int64_t *at) {
    vec_f32 v = vld1q_lane_f32(x + at[1], vld1q_dup_f32(x + at[0]), 1);
    return vld1q_lane_f32(x + at[3], vld1q_lane_f32(x + at[2], v, 2), 3);
}

CT_INLINE vec_f64 vec_gather_f64(const double *x, const int64_t *at) {
    return vcombine_f64(vld1_f64(x + at[0]), vld1_f64(x + at[1]));
}

CT_INLINE uint8x8_t load_bytes(const void *from, size_t n) {
    uint64_t low = 0;
    memcpy(&low, from, n);
    return vcreate_u8(low);
}

/* These two widen the first `lanes` items, 2 or 4, and read no others. */
CT_INLINE int32x4_t extend_lanes(ct_dtype dtype, const void *from, size_t lanes) {
    int16x4_t shorts = dtype == CT_I16 ? vreinterpret_s16_u8(load_bytes(from, 2 * lanes))
                       : dtype == CT_I8
                           ? vget_low_s16(vmovl_s8(vreinterpret_s8_u8(load_bytes(from, lanes))))
                           : vreinterpret_s16_u16(vget_low_u16(vmovl_u8(load_bytes(from, lanes))));
    return vmovl_s16(shorts);
}

CT_INLINE vec_f32 widen_lanes(ct_dtype dtype, const void *from, size_t lanes) {
    if (dtype == CT_F32)
        return lanes == 4 ? vld1q_f32(from) : vcombine_f32(vld1_f32(from), vdup_n_f32(0));
    if (dtype == CT_F16) return vcvt_f32_f16(vreinterpret_f16_u8(load_bytes(from, 2 * lanes)));
    return vcvtq_f32_s32(extend_lanes(dtype, from, lanes));
}

CT_INLINE int32x4_t vec_extend(ct_dtype dtype, const void *from, size_t size) {
    int32x4_t words = extend_lanes(dtype, from, VEC_BYTES / size);
    return size == 4 ? words : vreinterpretq_s32_s64(vmovl_s32(vget_low_s32(words)));
}

CT_INLINE vec_f32 vec_widen_f32(ct_dtype dtype, const void *from) {
    return widen_lanes(dtype, from, 4);
}

CT_INLINE vec_f64 vec_widen_f64(ct_dtype dtype, const void *from) {
    return vcvt_f64_f32(vget_low_f32(widen_lanes(dtype, from, 2)));
}
