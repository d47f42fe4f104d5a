/* The vocabulary of vec_avx2.h for an integer type. What only moves bits is that of the floats of
 * the same size, which FLOATING names. */

CT_INLINE VEC TYPED(vec_fma)(VEC a, VEC b, VEC c) {
    return a * b + c;
}

CT_INLINE VEC TYPED(vec_load_part)(const VAL *from, int64_t n) {
    return (VEC)FLOATING(vec_load_part)((const void *)from, n);
}

CT_INLINE void TYPED(vec_store_part)(VAL *to, VEC v, int64_t n) {
    FLOATING(vec_store_part)((void *)to, (FLOATING(vec))v, n);
}

CT_INLINE VEC TYPED(vec_widen)(ct_dtype dtype, const void *from) {
    return (VEC)vec_extend(dtype, from, sizeof(VAL));
}

#ifndef NARROWER_ISA
CT_INLINE VEC TYPED(vec_swap_pairs)(VEC v) {
    return (VEC)FLOATING(vec_swap_pairs)((FLOATING(vec))v);
}

CT_INLINE unsigned TYPED(vec_exceeds)(VEC a, VEC b) {
    unsigned lanes = 0;
    CT_UNROLL
    for (int lane = 0; lane < LANES; lane++)
        lanes |= (unsigned)(a[lane] > b[lane]) << lane;
    return lanes;
}

CT_INLINE VEC TYPED(vec_gather)(const VAL *x, const int64_t *at) {
    return (VEC)FLOATING(vec_gather)((const void *)x, at);
}
#endif
