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
    CT_UNROLL for (int v = 0; v < n; v++) {
        VEC items = TYPED(load_vector)(s, x, v);
        CT_UNROLL for (int part = 0; part < s->parts; part++) sums[part * n + v] =
            TYPED(vec_fma)(TYPED(vec_splat)(value[part]), items, sums[part * n + v]);
    }
}

/* Narrow strips take turns among several sets of sums, to hide the FMA's latency. */
CT_INLINE int TYPED(chain_count)(const TYPED(strip) * s) {
    return s->vectors * s->parts <= 2 ? 2 : 1;
}

CT_INLINE void TYPED(clear_sums)(VEC *sums) {
    CT_UNROLL for (int v = 0; v < MAX_VECTORS; v++) sums[v] = (VEC){0};
}

CT_INLINE void TYPED(store_row)(VAL *y, const TYPED(strip) * s, VEC *sums, bool add) {
    int n = TYPED(vector_count)(s), set = n * s->parts;
    CT_UNROLL for (int v = 0; v < set * (TYPED(chain_count)(s) - 1); v++) sums[v] += sums[set + v];
    CT_UNROLL for (int v = 0; v < n; v++) {
        if (s->parts == 2) sums[v] -= TYPED(vec_swap_pairs)(sums[n + v]) * TYPED(conjugator)();
        if (add) sums[v] += TYPED(load_vector)(s, y, v);
    }
    if (!s->vectors) TYPED(vec_store_part)(y, sums[0], s->width);
    CT_UNROLL for (int v = 0; v < s->vectors; v++)
        TYPED(vec_store)(y + TYPED(vector_offset)(s, v), sums[v]);
}

CT_INLINE void TYPED(prefetch_row)(const TYPED(strip) * s, int64_t row) {
    uintptr_t x = (uintptr_t)s->x + (uintptr_t)row * (uintptr_t)s->x_stride * sizeof(VAL);
    CT_UNROLL for (int offset = 0; offset < TYPED(vector_count)(s) * VEC_BYTES;
                   offset += CT_CACHE_LINE) __builtin_prefetch((const char *)(x + offset));
}

/* The next strip of a product, leaving either nothing or a whole vector for the strips after it. */
CT_INLINE TYPED(strip) TYPED(strip_at)(const ct_operands *dense, int64_t done, int parts) {
    int64_t left = dense->width * parts - done, widest = (int64_t)MAX_VECTORS / parts * LANES;
    int64_t width = left <= widest ? left : left < widest + LANES ? widest - LANES : widest;
    return (TYPED(strip)){(const VAL *)dense->x + done,
                          (VAL *)dense->y + done,
                          dense->x_stride * parts,
                          dense->y_stride * parts,
                          width,
                          width < LANES ? 0 : (int)ct_ceil_div(width, LANES),
                          parts};
}

/* Runs `statement` with strip.vectors as a constant. */
#define VECTORS_CASE(strip, n, statement)                                                          \
    case n:                                                                                        \
        (strip).vectors = n;                                                                       \
        if ((strip).parts * (n) <= MAX_VECTORS) statement;                                         \
        break;
#define WITH_VECTORS(strip, statement)                                                             \
    switch ((strip).vectors) {                                                                     \
        VECTORS_CASE(strip, 0, statement)                                                          \
        VECTORS_CASE(strip, 1, statement)                                                          \
        VECTORS_CASE(strip, 2, statement)                                                          \
        VECTORS_CASE(strip, 3, statement)                                                          \
        VECTORS_CASE(strip, 4, statement)                                                          \
        VECTORS_CASE(strip, 5, statement)                                                          \
        VECTORS_CASE(strip, 6, statement)                                                          \
        VECTORS_CASE(strip, 7, statement)                                                          \
        VECTORS_CASE(strip, 8, statement)                                                          \
    }

/* ---- Borrowed rows ---- */

#define LOOK_AHEAD 12

CT_INLINE bool TYPED(add_entry)(VEC *sums, const TYPED(strip) * s, const ct_entries *a, int64_t p,
                                int64_t r, int64_t bound, bool prefetch) {
    int64_t at, height = a->block[0], breadth = a->block[1];
    if (!TYPED(read_indices)(&at, 1, a->inner.dtype, a->inner.data, p, bound)) return false;
    if (prefetch) TYPED(prefetch_row)(s, ct_index(a->inner, p + LOOK_AHEAD));
    const VAL *values = a->values;
    values += ((p - a->first_entry) * height + r) * breadth * s->parts;
    for (int64_t c = 0; c < breadth; c++)
        TYPED(add_row)(sums, s, values + c, at * breadth + c);
    return true;
}

CT_INLINE bool TYPED(multiply_row)(VAL *y, const TYPED(strip) * s, const ct_entries *a, int64_t p,
                                   int64_t end, int64_t r, int64_t bound, bool prefetch) {
    VEC sums[MAX_VECTORS], *second = sums + (int64_t)TYPED(vector_count)(s) * s->parts;
    TYPED(clear_sums)(sums);
    for (; TYPED(chain_count)(s) == 2 && p + 2 <= end; p += 2)
        if (!TYPED(add_entry)(sums, s, a, p, r, bound, prefetch) ||
            !TYPED(add_entry)(second, s, a, p + 1, r, bound, prefetch))
            return false;
    for (; p < end; p++) {
        if (!TYPED(add_entry)(sums, s, a, p, r, bound, prefetch)) return false;
        if (TYPED(chain_count)(s) == 2) break;
    }
    TYPED(store_row)(y, s, sums, false);
    return true;
}

CT_INLINE bool TYPED(multiply_rows)(const TYPED(strip) s, const ct_entries a, int64_t bound,
                                    int64_t first_line, int64_t end_line, int64_t prefetch_until) {
    VAL *y = s.y;
    for (int64_t line = first_line, start = a.first_entry, end; line < end_line; line++) {
        if (!ct_read_line_end(&a, line, start, &end)) return false;
        for (int64_t r = 0; r < a.block[0]; r++, y += s.y_stride)
            if (!(end < prefetch_until
                      ? TYPED(multiply_row)(y, &s, &a, start, end, r, bound, true)
                      : TYPED(multiply_row)(y, &s, &a, start, end, r, bound, false)))
                return false;
        start = end;
    }
    return true;
}

CT_INLINE bool TYPED(spmm_as)(ct_entries a, const ct_operands *dense, int64_t first_line,
                              int64_t end_line, int parts, bool may_prefetch) {
    int64_t bound = dense->x_rows / a.block[1];
    bool x_is_large = dense->x_rows * dense->width * parts * (int64_t)sizeof(VAL) > ct_tune[0];
    int64_t prefetch_until = may_prefetch && x_is_large ? a.inner.length - LOOK_AHEAD : 0;
    bool valid = true;
    for (int64_t done = 0; valid && done < dense->width * parts;) {
        TYPED(strip) s = TYPED(strip_at)(dense, done, parts);
        WITH_VECTORS(s, valid = TYPED(multiply_rows)(s, a, bound, first_line, end_line,
                                                     may_prefetch ? prefetch_until : INT64_MIN))
        done += s.width;
    }
    return valid;
}

/* A few rows at a time go through all the strips, so that their entries are fetched once. */
static bool TYPED(spmm_rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                             int64_t end_line) {
    if (a->block[0] * a->block[1] > 1)
        return TYPED(spmm_as)(*a, dense, first_line, end_line, 1, false);
    ct_entries plain = *a;
    plain.block[0] = plain.block[1] = 1;
    if (plain.inner.dtype != CT_I32)
        return TYPED(spmm_as)(plain, dense, first_line, end_line, 1, false);
    plain.inner.dtype = CT_I32;
    return TYPED(spmm_as)(plain, dense, first_line, end_line, 1, true);
}

static bool TYPED(spmm)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                        int64_t end_line) {
    int64_t lines = dense->width > (int64_t)MAX_VECTORS * LANES
                        ? 1 + ct_tune[1] / (a->mean_line + 1)
                        : end_line;
    ct_entries some = *a;
    ct_operands into = *dense;
    for (int64_t line = first_line, end; line < end_line; line += lines) {
        int64_t stop = ct_min(line + lines, end_line);
        if (!TYPED(spmm_rows)(&some, &into, line, stop) ||
            !ct_read_line_end(a, stop - 1, some.first_entry, &end))
            return false;
        some.values =
            (const VAL *)some.values + (end - some.first_entry) * a->block[0] * a->block[1];
        some.first_entry = end;
        into.y = (VAL *)into.y + (stop - line) * a->block[0] * into.y_stride;
    }
    return true;
}

static bool TYPED(complex_spmm)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                                int64_t end_line) {
    ct_entries plain = *a;
    plain.block[0] = plain.block[1] = 1;
    return TYPED(spmm_as)(plain, dense, first_line, end_line, 2, false);
}

/* ---- Packed rows: each slice is decoded into the cache, then multiplied ---- */

/* The steps that all lanes have run side by side, as many lanes at once as the registers hold: the
 * chains are independent, and there is one loop to predict instead of one for each row. */
CT_INLINE void TYPED(multiply_slice)(const TYPED(strip) s, const ct_slice_cursor *at,
                                     const uint32_t *columns, const VAL *values, int64_t rows) {
    int n = TYPED(vector_count)(&s), together = n == 1 ? 8 : n == 2 ? 4 : n <= 4 ? 2 : 1;
    for (int first = 0; first < CT_SLICE_LANES; first += together) {
        const uint8_t *lengths = at->slice->lengths + first;
        VEC sums[CT_SLICE_LANES][MAX_VECTORS];
        int64_t shared = CT_PIECE_LIMIT;
        CT_UNROLL for (int lane = 0; lane < together; lane++) {
            TYPED(clear_sums)(sums[lane]);
            shared = ct_min(shared, lengths[lane]);
        }
        for (int64_t i = first; i < first + shared * CT_SLICE_LANES; i += CT_SLICE_LANES) {
            CT_UNROLL for (int lane = 0; lane < together; lane++)
                TYPED(add_row)(sums[lane], &s, values + i + lane, columns[i + lane]);
        }
        CT_UNROLL for (int lane = 0; lane < together; lane++) {
            for (int64_t step = shared; step < lengths[lane]; step++) {
                int64_t i = step * CT_SLICE_LANES + first + lane;
                TYPED(add_row)(sums[lane], &s, values + i, columns[i]);
            }
            int64_t row = ct_lane_row(at, first + lane);
            if (row < rows) TYPED(store_row)(s.y + row * s.y_stride, &s, sums[lane], at->lane_rows);
        }
    }
}

static void TYPED(sliced_spmm)(const ct_sliced *a, const ct_band *band, const ct_operands *dense) {
    alignas(VEC_BYTES) VAL decoded[CT_SLICE_ROOM];
    alignas(VEC_BYTES) uint32_t columns[CT_SLICE_ROOM];
    for (int64_t row = 0; band->lane_rows && row < band->rows; row++)
        memset((VAL *)dense->y + row * dense->y_stride, 0, (size_t)dense->width * sizeof(VAL));
    for (int64_t i = 0; !a->value_size && i < CT_SLICE_ROOM; i++)
        decoded[i] = (VAL)a->constant;
    for (ct_slice_cursor at = ct_first_slice(band); at.slice < at.end; ct_next_slice(a, &at)) {
        const VAL *values = a->stored == DTYPE ? (const VAL *)at.values : decoded;
        ct_decode_columns(&at, columns);
        if (a->value_size && values == decoded)
            TYPED(widen)(decoded, a->stored, at.values, (int64_t)at.slice->steps * CT_SLICE_LANES);
        for (int64_t done = 0; done < dense->width;) {
            TYPED(strip) s = TYPED(strip_at)(dense, done, 1);
            WITH_VECTORS(s, TYPED(multiply_slice)(s, &at, columns, values, band->rows))
            done += s.width;
        }
    }
}

#undef MAX_VECTORS
#undef LOOK_AHEAD
#undef VECTORS_CASE
#undef WITH_VECTORS
