/* SpMV a row at a time, for rows that fill several vectors. `parts` is 1 for real numbers and 2 for
 * complex ones, where sums[0] gets re * re and im * im, and sums[1] the mixed products. */

#define STREAMING 1 /* reads ahead */
#define UNROLLED 2  /* two vectors a turn, which gains only where the extra branch is predicted */
#define PADDED 4    /* see ct_operands.x_is_padded */

typedef struct {
    const char *indices;
    const VAL *values, *x;
    int64_t bound;
    int mode; /* this and the rest are constants */
    int parts;
    ct_dtype index;
} TYPED(row_cursor);

CT_INLINE void TYPED(advance)(TYPED(row_cursor) * at, int64_t entries) {
    at->indices += entries * CT_INDEX_SIZE(at->index);
    at->values += entries * at->parts;
}

/* Adds a vector's worth of entries, or those in the lanes of `mask` if that is given. */
CT_INLINE bool TYPED(add_entries)(VEC *sums, const TYPED(row_cursor) * at, const MASK *mask) {
    if (at->mode & STREAMING) {
        ct_read_ahead(at->indices, 1);
        ct_read_ahead(at->values, 1);
    }
    VEC x, values = TYPED(vec_load)(at->values);
    if (at->mode & PADDED) {
        int64_t columns[LANES];
        TYPED(read_unchecked)(columns, at->indices, 2);
        x = TYPED(vec_gather)(at->x, columns);
    } else if (!TYPED(checked_gather)(&x, at->x, at->bound, at->indices, at->index, at->parts)) {
        return false;
    }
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
    VEC sums[2] = {{0}, {0}}, others[2] = {{0}, {0}};
    for (; at->mode & UNROLLED && at->values < last - LANES; TYPED(advance)(at, step)) {
        if (!TYPED(add_entries)(sums, at, NULL)) return false;
        TYPED(advance)(at, step);
        if (!TYPED(add_entries)(others, at, NULL)) return false;
    }
    for (; at->values < last; TYPED(advance)(at, step)) {
        if (!TYPED(add_entries)(sums, at, NULL)) return false;
    }
    int64_t repeated = -n & (step - 1);
    MASK fresh = ~TYPED(first_lanes)(repeated * at->parts);
    TYPED(advance)(at, -repeated);
    if (!TYPED(add_entries)(sums, at, &fresh)) return false;
    TYPED(advance)(at, step);
    if (at->mode & UNROLLED) {
        sums[0] += others[0];
        sums[1] += others[1];
    }
    y[0] = TYPED(vec_sum)(at->parts == 1 ? sums[0] : sums[0] * TYPED(conjugator)());
    if (at->parts == 2) y[1] = TYPED(vec_sum)(sums[1]);
    return true;
}

CT_INLINE bool TYPED(dot_rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                               int64_t end_line, int parts, int mode, ct_dtype index) {
    TYPED(row_cursor)
    at = {(const char *)a->inner.data + a->first_entry * CT_INDEX_SIZE(index),
          a->values,
          dense->x,
          dense->x_rows,
          mode,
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

/* Padding makes any index safe, so this scan only has to report a bad one. */
static bool TYPED(are_in_range)(const ct_entries *a, int64_t bound) {
    uint16_t highest = 0;
    for (int64_t p = a->first_entry; p < a->end_entry; p++) {
        uint16_t index = ((const uint16_t *)a->inner.data)[p];
        highest = index > highest ? index : highest;
    }
    return highest < bound;
}

#define DOT_ROWS(parts, mode)                                                                      \
    CT_WITH_INDEX(a->inner.dtype, TYPED(dot_rows), a, dense, first_line, end_line, parts, mode)

static CT_NOINLINE bool TYPED(long_rows)(const ct_entries *a, const ct_operands *dense,
                                         int64_t first_line, int64_t end_line) {
    if (dense->x_is_padded)
        return TYPED(are_in_range)(a, dense->x_rows) &&
               TYPED(dot_rows)(a, dense, first_line, end_line, 1, UNROLLED | PADDED, CT_U16);
    return a->streams        ? DOT_ROWS(1, STREAMING)
           : a->lines_repeat ? DOT_ROWS(1, UNROLLED)
                             : DOT_ROWS(1, 0);
}

__attribute__((unused)) /* for integers */
static bool
TYPED(complex_rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                    int64_t end_line) {
    return DOT_ROWS(2, UNROLLED);
}

#undef DOT_ROWS
#undef STREAMING
#undef UNROLLED
#undef PADDED
