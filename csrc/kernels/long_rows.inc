/* SpMV a row at a time, for rows that fill several vectors. `parts` is 1 for real numbers and 2 for
 * complex ones, where sums[0] gets re * re and im * im, and sums[1] the mixed products. */

typedef struct {
    const char *indices;
    const VAL *values, *x;
    int64_t bound;
    bool streams; /* this and the rest are constants */
    int parts;
    ct_dtype index;
} TYPED(row_cursor);

CT_INLINE void TYPED(advance)(TYPED(row_cursor) * at, int64_t entries) {
    at->indices += entries * CT_INDEX_SIZE(at->index);
    at->values += entries * at->parts;
}

/* Adds a vector's worth of entries, or those in the lanes of `mask` if that is given. */
CT_INLINE bool TYPED(add_entries)(VEC *sums, const TYPED(row_cursor) * at, const MASK *mask) {
    if (at->streams) {
        ct_read_ahead(at->indices, 1);
        ct_read_ahead(at->values, 1);
    }
    VEC x, values = TYPED(vec_load)(at->values);
    if (!TYPED(checked_gather)(&x, at->x, at->bound, at->indices, at->index, at->parts))
        return false;
    if (mask) {
        x = TYPED(vec_keep)(x, *mask);
        values = TYPED(vec_keep)(values, *mask);
    }
    sums[0] = TYPED(vec_fma)(values, x, sums[0]);
    if (at->parts == 2) sums[1] = TYPED(vec_fma)(values, TYPED(vec_swap_pairs)(x), sums[1]);
    return true;
}

CT_INLINE bool TYPED(dot_singly)(VAL *y, TYPED(row_cursor) * at, int64_t n) {
    VAL real = 0, imaginary = 0;
    for (int64_t column; n > 0; n--, TYPED(advance)(at, 1)) {
        if (!TYPED(read_indices)(&column, 1, at->index, at->indices, 0, at->bound)) return false;
        const VAL *value = at->values, *x = at->x + column * at->parts;
        real += at->parts == 1 ? value[0] * x[0] : value[0] * x[0] - value[1] * x[1];
        if (at->parts == 2) imaginary += value[0] * x[1] + value[1] * x[0];
    }
    y[0] = real;
    if (at->parts == 2) y[1] = imaginary;
    return true;
}

/* The last vector ends with the row and overlaps the one before it, so there is no tail loop. */
CT_INLINE bool TYPED(dot)(VAL *y, TYPED(row_cursor) * at, int64_t n) {
    int64_t step = LANES / at->parts;
    if (CT_UNLIKELY(n < step)) return TYPED(dot_singly)(y, at, n);
    const VAL *last = at->values + (n - step) * at->parts;
    VEC sums[2] = {{0}, {0}};
    for (; at->values < last; TYPED(advance)(at, step))
        if (!TYPED(add_entries)(sums, at, NULL)) return false;
    int64_t repeated = -n & (step - 1);
    MASK fresh = ~TYPED(first_lanes)(repeated * at->parts);
    TYPED(advance)(at, -repeated);
    if (!TYPED(add_entries)(sums, at, &fresh)) return false;
    TYPED(advance)(at, step);
    y[0] = TYPED(vec_sum)(at->parts == 1 ? sums[0] : sums[0] * TYPED(conjugator)());
    if (at->parts == 2) y[1] = TYPED(vec_sum)(sums[1]);
    return true;
}

CT_INLINE bool TYPED(dot_rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                               int64_t end_line, int parts, bool streams, ct_dtype index) {
    TYPED(row_cursor)
    at = {(const char *)a->inner.data + a->first_entry * CT_INDEX_SIZE(index),
          a->values,
          dense->x,
          dense->x_rows,
          streams,
          parts,
          index};
    VAL *y = dense->y;
    for (int64_t line = first_line, start = a->first_entry, end; line < end_line; line++) {
        if (!ct_read_line_end(a, line, start, &end) || !TYPED(dot)(y, &at, end - start))
            return false;
        y += parts;
        start = end;
    }
    return true;
}

static CT_NOINLINE bool TYPED(long_rows)(const ct_entries *a, const ct_operands *dense,
                                         int64_t first_line, int64_t end_line) {
    if (a->streams)
        return CT_WITH_INDEX(a->inner.dtype, TYPED(dot_rows), a, dense, first_line, end_line, 1,
                             true);
    return CT_WITH_INDEX(a->inner.dtype, TYPED(dot_rows), a, dense, first_line, end_line, 1, false);
}

static bool TYPED(complex_rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                                int64_t end_line) {
    return CT_WITH_INDEX(a->inner.dtype, TYPED(dot_rows), a, dense, first_line, end_line, 2, false);
}
