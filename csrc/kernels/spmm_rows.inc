/* SpMM on borrowed rows, or rows of blocks, in the strips of spmm.inc. */

/* Out-of-order execution fetches narrow rows of x early enough. Wide rows of an x that is out of
 * the cache are asked for some entries ahead. */
#define LOOK_AHEAD 12
#define PREFETCHED_STRIP (4 * CT_CACHE_LINE)
#define PREFETCHED_X (8 << 20)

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
    int64_t set = (int64_t)TYPED(vector_count)(s) * s->parts, chains = TYPED(chain_count)(s);
    VEC sums[MAX_VECTORS];
    TYPED(clear_sums)(sums);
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

CT_INLINE bool TYPED(multiply_rows)(const TYPED(strip) s, const ct_entries a, int64_t bound,
                                    int64_t first_line, int64_t end_line, int64_t prefetch_until) {
    VAL *y = s.y;
    for (int64_t line = first_line, start = a.first_entry, end; line < end_line; line++) {
        if (!ct_read_line_end(&a, line, start, &end)) return false;
        for (int64_t r = 0; r < a.block[0]; r++, y += s.y_stride)
            if (!(s.vectors * VEC_BYTES >= PREFETCHED_STRIP && end < prefetch_until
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
    bool x_is_large = dense->x_rows * dense->width * parts * (int64_t)sizeof(VAL) > PREFETCHED_X;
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
    int64_t lines =
        dense->width > (int64_t)MAX_VECTORS * LANES ? 1 + 512 / (a->mean_line + 1) : end_line;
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
