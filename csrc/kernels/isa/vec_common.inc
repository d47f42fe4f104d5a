/* The part of the vector vocabulary that the compiler's own vector types can express.
 * Needs VAL, TYPED, VEC_BYTES, and the instruction set's vec_<isa>.h. */

typedef VAL TYPED(quad) __attribute__((vector_size(4 * sizeof(VAL))));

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
    return _Generic(a, float
                    : fmaf((float)a, (float)b, (float)c), double
                    : fma((double)a, (double)b, (double)c), default
                    : c + a * b);
}

/* Masks clear lanes by their bits, so that a NaN or an infinity there leaves no trace. */
CT_INLINE VEC TYPED(vec_keep)(VEC v, MASK mask) {
    return (VEC)((MASK)v & mask);
}

/* The mask of the first n lanes, for n from -4 * LANES to 4 * LANES, within 128 bytes. */
CT_INLINE MASK TYPED(first_lanes)(int64_t n) {
    MASK mask;
    memcpy(&mask, (const char *)ct_lane_ramp + CT_RAMP_EDGE - n * (int64_t)sizeof(VAL),
           sizeof mask);
    return mask;
}

CT_INLINE VAL TYPED(quad_sum)(const TYPED(quad) * q) {
    TYPED(quarter) low, high;
    if (sizeof(VAL) == 8) {
        low = (TYPED(quarter)){(*q)[0], (*q)[1]};
        high = (TYPED(quarter)){(*q)[2], (*q)[3]};
    } else {
        memcpy(&low, q, sizeof low);
        high = (TYPED(quarter))(quarter_f64){((quarter_f64)low)[1], ((quarter_f64)low)[1]};
    }
    low += high;
    return low[0] + low[1];
}

CT_INLINE VAL TYPED(vec_sum)(VEC v) {
    union {
        VEC whole;
        TYPED(quarter) parts[VEC_BYTES / 16];
    } cut = {v};
    TYPED(quarter) sum = cut.parts[0];
    for (int i = 1; i < VEC_BYTES / 16; i++)
        sum += cut.parts[i];
    sum += (TYPED(quarter))(quarter_f64){((quarter_f64)sum)[1], ((quarter_f64)sum)[1]};
    return sizeof(VAL) == 8 ? sum[0] : sum[0] + sum[1];
}

/* Reads n indices from position p, each once. False if one is not below `bound`. */
CT_INLINE bool TYPED(read_indices)(int64_t *at, int n, ct_dtype dtype, const void *indices,
                                   int64_t p, int64_t bound) {
    CT_UNROLL
    for (int i = 0; i < n; i++) {
        at[i] = ct_index_once_as(dtype, indices, p + i);
        if (CT_UNLIKELY(!ct_in_range(at[i], bound))) return false;
    }
    return true;
}

/* Reads a vector's worth of unsigned indices, several with each load: SpMV waits for loads. */
CT_INLINE void TYPED(read_unchecked)(int64_t *at, const char *indices, int size) {
    const int together = LANES * size < 8 ? LANES : 8 / size;
    uint64_t word = 0;
    CT_UNROLL
    for (int64_t lane = 0; lane < LANES; lane++) {
        if (lane % together == 0)
            memcpy(&word, indices + lane * size, (size_t)together * (size_t)size);
        bool is_last = lane % together == together - 1;
        at[lane] = (int64_t)(is_last ? word : word & ((1ULL << 8 * size) - 1));
        if (!is_last)
            __asm__("" : "+r"(word), "+r"(at[lane])); /* or gcc copies the word each time */
        word >>= 8 * size;
    }
}

/* Gathers a vector of real or complex numbers, 16 bytes at a time so that few indices are live. */
CT_INLINE bool TYPED(checked_gather)(VEC *out, const VAL *x, int64_t bound, const void *indices,
                                     ct_dtype index, int parts) {
    int n = 16 / (int)sizeof(VAL) / parts;
    quarter_f32 quarters[VEC_BYTES / 16];
    CT_UNROLL
    for (int q = 0; q < VEC_BYTES / 16; q++) {
        int64_t at[4];
        if (!TYPED(read_indices)(at, n, index, indices, (int64_t)q * n, bound)) return false;
        TYPED(quarter) items = {0};
        if (parts == 1) {
            CT_UNROLL
            for (int i = 0; i < n; i++)
                items[i] = x[at[i]];
        } else {
            double words[2];
            memcpy(&words[0], x + 2 * at[0], 8);
            memcpy(&words[1], n == 1 ? x + 2 * at[0] + 1 : x + 2 * at[1], 8);
            items = (TYPED(quarter))(quarter_f64){words[0], words[1]};
        }
        __asm__ volatile("" : VEC_REGISTER(items));
        quarters[q] = (quarter_f32)items;
    }
    *out = (VEC)vec_join(quarters);
    return true;
}

/* 1, -1, 1, -1, ...: multiplying complex pairs by it conjugates them. */
CT_INLINE VEC TYPED(conjugator)(void) {
    VEC signs = {0};
    CT_UNROLL
    for (int lane = 0; lane < LANES; lane++)
        signs[lane] = lane % 2 ? -1 : 1;
    return signs;
}

/* ---- The values of a packed matrix ---- */

CT_INLINE VEC TYPED(load_stored)(ct_dtype stored, const void *values) {
    return stored == DTYPE ? TYPED(vec_load)(values) : TYPED(vec_widen)(stored, values);
}

CT_INLINE VAL TYPED(constant_of)(const ct_value_packing *packing) {
    bool is_whole = ct_is_integer(DTYPE) && !packing->size;
    return is_whole               ? (VAL)(int64_t)packing->constant
           : ct_is_integer(DTYPE) ? 1
                                  : (VAL)packing->constant;
}
