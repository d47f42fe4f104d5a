/* SpMM on borrowed rows, or rows of blocks, in the strips of strip.inc. */

#define LOOK_AHEAD 12  /* entries */
#define Y_LOOK_AHEAD 2 /* rows */

CT_INLINE bool TYPED(add_entry)(VEC *sums, const TYPED(strip) * s, const ct_entries *a, int64_t p,
                                int64_t r, int64_t bound, bool prefetch) {
    int64_t at, height = a->block[0], breadth = a->block[1];
    if (!TYPED(read_indices)(&at, 1, a->inner.dtype, a->inner.data, p, bound)) return false;
    if (prefetch) TYPED(prefetch_row)(s, s->x, s->x_stride, ct_index(a->inner, p + LOOK_AHEAD));
    const VAL *values = a->values;
    values += ((p - a->first_entry) * height + r) * breadth * s->parts;
    for (int64_t c = 0; c < breadth; c++)
        TYPED(add_row)(sums, s, values + c, at * breadth + c);
    return true;
}

CT_INLINE bool TYPED(multiply_row)(VAL *y, const TYPED(strip) * s, const ct_entries *a, int64_t p,
                                   int64_t end, int64_t r, int64_t bound, bool prefetch) {
    int64_t set = (int64_t)TYPED(vector_count)(s) * s->parts, chains = TYPED(chain_count)(s);
    VEC sums[MAX_VECTORS];
    TYPED(clear_sums)(sums);
    if (prefetch) TYPED(prefetch_row)(s, y, s->y_stride, Y_LOOK_AHEAD);
    if (chains > 1 && end - p >= 8) {
        for (; p + chains <= end; p += chains) {
            CT_UNROLL
            for (int64_t i = 0; i < chains; i++)
                if (!TYPED(add_entry)(sums + i * set, s, a, p + i, r, bound, prefetch))
                    return false;
        }
        CT_UNROLL
        for (int64_t v = set * (chains - 1) - 1; v >= 0; v--)
            sums[v] += sums[v + set];
    }
    for (; p < end; p++)
        if (!TYPED(add_entry)(sums, s, a, p, r, bound, prefetch)) return false;
    TYPED(store_row)(y, s, sums, false);
    return true;
}

/* A row goes through all its strips at once, so that x and y are read and written in long runs.
 * The strips are alike; the last starts at `last_strip`, and may overlap the one before. */
CT_INLINE bool TYPED(multiply_rows)(TYPED(strip) s, int64_t last_strip, const ct_entries a,
                                    int64_t bound, int64_t first_line, int64_t end_line,
                                    int64_t prefetch_until) {
    const VAL *x = s.x;
    VAL *y = s.y;
    for (int64_t line = first_line, start = a.first_entry, end; line < end_line; line++) {
        if (!ct_read_line_end(&a, line, start, &end)) return false;
        for (int64_t r = 0; r < a.block[0]; r++, y += s.y_stride) {
            for (int64_t at = 0;; at = ct_min(at + s.width, last_strip)) {
                s.x = x + at;
                if (!(s.vectors * VEC_BYTES >= PREFETCHED_STRIP && end < prefetch_until
                          ? TYPED(multiply_row)(y + at, &s, &a, start, end, r, bound, true)
                          : TYPED(multiply_row)(y + at, &s, &a, start, end, r, bound, false)))
                    return false;
                if (at == last_strip) break;
            }
        }
        start = end;
    }
    return true;
}

/* One of the fewest strips of equal width that cover a row. */
CT_INLINE TYPED(strip) TYPED(equal_strip)(const ct_operands *dense, int parts) {
    int64_t width = dense->width * parts;
    int64_t strips = ct_ceil_div(width, (int64_t)MAX_VECTORS / parts * LANES);
    return TYPED(strip_at)(dense, 0, ct_min(ct_round_up(ct_ceil_div(width, strips), LANES), width),
                           parts);
}

/* Constants that a kernel is built for. */
typedef struct {
    int parts;
    bool has_blocks, is_int32, has_one_strip;
} TYPED(traits);

CT_INLINE bool TYPED(spmm_as)(ct_entries a, const ct_operands *dense, int64_t first_line,
                              int64_t end_line, TYPED(traits) known, int vectors) {
    if (vectors * known.parts > MAX_VECTORS) __builtin_unreachable();
    TYPED(strip) s = TYPED(equal_strip)(dense, known.parts);
    s.vectors = vectors;
    if (!known.has_blocks) a.block[0] = a.block[1] = 1;
    if (known.is_int32) a.outer.dtype = a.inner.dtype = CT_I32;
    bool has_one_strip = known.has_one_strip || 2 * vectors * known.parts <= MAX_VECTORS;
    bool prefetch = known.is_int32 && ct_x_is_large(dense, sizeof(VAL));
    return TYPED(multiply_rows)(s, has_one_strip ? 0 : dense->width * known.parts - s.width, a,
                                dense->x_rows / a.block[1], first_line, end_line,
                                prefetch ? a.inner.length - LOOK_AHEAD : INT64_MIN);
}

#define SPMM_KERNEL(name, vectors)                                                                 \
    static bool TYPED(name##_##vectors)(const ct_entries *a, const ct_operands *dense,             \
                                        int64_t first_line, int64_t end_line) {                    \
        return TYPED(spmm_as)(*a, dense, first_line, end_line, TYPED(name##_traits), vectors);     \
    }

/* Defines a table of kernels with the given traits, by their count of vectors. */
#define SPMM_KERNELS(name, COUNTS, ...)                                                            \
    static const TYPED(traits) TYPED(name##_traits) = {__VA_ARGS__};                               \
    COUNTS(SPMM_KERNEL, name)                                                                      \
    static const ct_kernel TYPED(name)[] = {COUNTS(BY_COUNT, name)}

SPMM_KERNELS(spmm_usual, EACH_COUNT, .parts = 1, .is_int32 = true, .has_one_strip = true);
SPMM_KERNELS(spmm_wide, EACH_LARGE_COUNT, .parts = 1, .is_int32 = true);
SPMM_KERNELS(spmm_any_index, EACH_COUNT, .parts = 1);
SPMM_KERNELS(spmm_blocks, EACH_COUNT, .parts = 1, .has_blocks = true);
SPMM_KERNELS(spmm_complex, EACH_COUNT, .parts = 2);

static bool TYPED(spmm)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                        int64_t end_line) {
    TYPED(strip) s = TYPED(equal_strip)(dense, 1);
    bool is_int32 = a->outer.dtype == CT_I32 && a->inner.dtype == CT_I32;
    const ct_kernel *kernels = a->block[0] * a->block[1] > 1 ? TYPED(spmm_blocks)
                               : !is_int32                   ? TYPED(spmm_any_index)
                               : s.width < dense->width      ? TYPED(spmm_wide)
                                                             : TYPED(spmm_usual);
    return kernels[s.vectors](a, dense, first_line, end_line);
}

static bool TYPED(complex_spmm)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                                int64_t end_line) {
    return TYPED(spmm_complex)[TYPED(equal_strip)(dense, 2).vectors](a, dense, first_line,
                                                                     end_line);
}
