/* SpMM. A strip of a row of y, up to MAX_VECTORS wide, stays in registers while each entry of the
 * row scales its row of x into it. The last vector of a strip overlaps the one before it where the
 * width is no multiple of LANES; only a y narrower than one vector needs partial loads. */

#define MAX_VECTORS 8

typedef struct {
    const VAL *x;
    VAL *y;
    int64_t x_stride, y_stride, width; /* in real numbers */
    int vectors;                       /* a constant; 0 for a part of one */
    int parts;                         /* a constant: 2 for complex numbers, else 1 */
} TYPED(strip);

CT_INLINE int TYPED(vector_count)(const TYPED(strip) * s) {
    return s->vectors ? s->vectors : 1;
}

CT_INLINE int64_t TYPED(vector_offset)(const TYPED(strip) * s, int v) {
    return v && v == s->vectors - 1 ? s->width - LANES : (int64_t)v * LANES;
}

CT_INLINE VEC TYPED(load_vector)(const TYPED(strip) * s, const VAL *row, int v) {
    return s->vectors ? TYPED(vec_load)(row + TYPED(vector_offset)(s, v))
                      : TYPED(vec_load_part)(row, s->width);
}

/* For complex numbers, sums[v] is scaled by real parts and sums[vectors + v] by imaginary ones. */
CT_INLINE void TYPED(add_row)(VEC *sums, const TYPED(strip) * s, const VAL *value, int64_t row) {
    const VAL *x = s->x + row * s->x_stride;
    int n = TYPED(vector_count)(s);
    CT_UNROLL
    for (int v = 0; v < n; v++) {
        VEC items = TYPED(load_vector)(s, x, v);
        CT_UNROLL
        for (int part = 0; part < s->parts; part++)
            sums[part * n + v] =
                TYPED(vec_fma)(TYPED(vec_splat)(value[part]), items, sums[part * n + v]);
    }
}

/* Narrow strips take turns among several sets of sums, to hide the FMA's latency. */
CT_INLINE int TYPED(chain_count)(const TYPED(strip) * s) {
    return s->vectors * s->parts <= 2 ? 4 : s->vectors * s->parts <= 4 ? 2 : 1;
}

CT_INLINE void TYPED(clear_sums)(VEC *sums) {
    CT_UNROLL
    for (int v = 0; v < MAX_VECTORS; v++)
        sums[v] = (VEC){0};
}

CT_INLINE void TYPED(store_row)(VAL *y, const TYPED(strip) * s, VEC *sums, bool add) {
    int n = TYPED(vector_count)(s);
    CT_UNROLL
    for (int v = 0; v < n; v++) {
        if (s->parts == 2) sums[v] -= TYPED(vec_swap_pairs)(sums[n + v]) * TYPED(conjugator)();
        if (add) sums[v] += TYPED(load_vector)(s, y, v);
    }
    if (!s->vectors) TYPED(vec_store_part)(y, sums[0], s->width);
    CT_UNROLL
    for (int v = 0; v < s->vectors; v++)
        TYPED(vec_store)(y + TYPED(vector_offset)(s, v), sums[v]);
}

/* Out-of-order execution fetches narrow rows early enough. Wide rows of an x that is out of the
 * cache are asked for ahead. */
#define PREFETCHED_STRIP (4 * CT_CACHE_LINE)

CT_INLINE void TYPED(prefetch_row)(const TYPED(strip) * s, const VAL *rows, int64_t stride,
                                   int64_t row) {
    uintptr_t start = (uintptr_t)rows + (uintptr_t)row * (uintptr_t)stride * sizeof(VAL);
    CT_UNROLL
    for (int offset = 0; offset < TYPED(vector_count)(s) * VEC_BYTES; offset += CT_CACHE_LINE)
        __builtin_prefetch((const char *)(start + offset));
}

CT_INLINE TYPED(strip)
    TYPED(strip_at)(const ct_operands *dense, int64_t first, int64_t width, int parts) {
    return (TYPED(strip)){(const VAL *)dense->x + first,
                          (VAL *)dense->y + first,
                          dense->x_stride * parts,
                          dense->y_stride * parts,
                          width,
                          width < LANES ? 0 : (int)ct_ceil_div(width, LANES),
                          parts};
}

/* Each count of vectors gets a function of its own, found in a table. Within one large function the
 * compiler keeps the loops' variables on the stack, which costs a tenth of the speed. */
#define EACH_LARGE_COUNT(X, name) X(name, 5) X(name, 6) X(name, 7) X(name, 8)
#define EACH_COUNT(X, name)                                                                        \
    X(name, 0) X(name, 1) X(name, 2) X(name, 3) X(name, 4) EACH_LARGE_COUNT(X, name)
#define BY_COUNT(name, vectors) [vectors] = TYPED(name##_##vectors),
