/* The part of the vector vocabulary that the compiler's own vector types can express.
 * Needs VAL, TYPED, VEC_BYTES, and the instruction set's vec_<isa>.h. */

CT_INLINE VEC TYPED(vec_load)(const VAL *from) {
    VEC v;
    memcpy(&v, from, sizeof v);
    return v;
}

CT_INLINE void TYPED(vec_store)(VAL *to, VEC v) {
    memcpy(to, &v, sizeof v);
}

CT_INLINE VEC TYPED(vec_splat)(VAL value) {
    return value - (VEC){0};
}

CT_INLINE VAL TYPED(scalar_fma)(VAL a, VAL b, VAL c) {
    return _Generic(a, float : fmaf, double : fma)(a, b, c);
}

/* Scalar loads, on purpose: the gather instruction takes twice as long on AMD, and on Intel parts
 * whose microcode guards against Downfall. */
CT_INLINE VEC TYPED(vec_gather)(const VAL *x, const int64_t *at) {
    VEC v = {0};
    CT_UNROLL for (int lane = 0; lane < LANES; lane++) v[lane] = x[at[lane]];
    return v;
}

/* The same for complex numbers, each of which is loaded in one piece. */
CT_INLINE VEC TYPED(vec_gather_pairs)(const VAL *x, const int64_t *at) {
    enum { WORDS = sizeof(VAL) / 4 };
    vec_f64 v = {0};
    CT_UNROLL for (int i = 0; i < VEC_BYTES / 8; i++) {
        double word;
        memcpy(&word, x + 2 * at[i / WORDS] + i % WORDS, sizeof word);
        v[i] = word;
    }
    return (VEC)v;
}

/* Masks clear lanes by their bits, so that a NaN or an infinity there leaves no trace. */
CT_INLINE VEC TYPED(vec_keep)(VEC v, MASK mask) {
    return (VEC)((MASK)v & mask);
}

/* The mask of the first n lanes, for n from -LANES to 2 * LANES. */
CT_INLINE MASK TYPED(first_lanes)(int64_t n) {
    MASK mask;
    memcpy(&mask, (const char *)ct_lane_ramp + CT_RAMP_EDGE - n * (int64_t)sizeof(VAL),
           sizeof mask);
    return mask;
}

CT_INLINE VAL TYPED(vec_sum)(VEC v) {
    typedef VAL quarter __attribute__((vector_size(16)));
    union {
        VEC whole;
        quarter parts[VEC_BYTES / 16];
    } cut = {v};
    quarter sum = cut.parts[0];
    for (int i = 1; i < VEC_BYTES / 16; i++)
        sum += cut.parts[i];
    enum { LAST = 16 / sizeof(VAL) - 1 };
    return LAST == 1 ? sum[0] + sum[1] : (sum[0] + sum[LAST - 1]) + (sum[1] + sum[LAST]);
}

/* Reads n indices from position p, each once. False if one is not below `bound`. */
CT_INLINE bool TYPED(read_indices)(int64_t *at, int n, ct_dtype dtype, const void *indices,
                                   int64_t p, int64_t bound) {
    CT_UNROLL for (int i = 0; i < n; i++) {
        at[i] = ct_index_once_as(dtype, indices, p + i);
        if (CT_UNLIKELY(!ct_in_range(at[i], bound))) return false;
    }
    return true;
}

/* 1, -1, 1, -1, ...: multiplying complex pairs by it conjugates them. */
CT_INLINE VEC TYPED(conjugator)(void) {
    VEC signs = {0};
    CT_UNROLL for (int lane = 0; lane < LANES; lane++) signs[lane] = lane % 2 ? -1 : 1;
    return signs;
}
