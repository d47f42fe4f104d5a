/* SpMV a row at a time, for rows that fill several vectors. `parts` is 1 for real numbers and 2 for
 * complex ones, where sums[0] gets re * re and im * im, and sums[1] the mixed products. */

/* Adds a vector's worth of entries from position p, but for the first `skipped`. */
CT_INLINE bool TYPED(add_entries)(VEC *sums, const ct_entries *a, const ct_operands *dense,
                                  int64_t p, int64_t skipped, int parts, ct_dtype index) {
    int64_t at[LANES];
    if (!TYPED(read_indices)(at, LANES / parts, index, a->inner.data, p, dense->x_rows))
        return false;
    VEC x = parts == 1 ? TYPED(vec_gather)(dense->x, at) : TYPED(vec_gather_pairs)(dense->x, at);
    VEC values = TYPED(vec_load)((const VAL *)a->values + (p - a->first_entry) * parts);
    if (!__builtin_constant_p(skipped) || skipped) {
        x = TYPED(vec_keep)(x, ~TYPED(first_lanes)(skipped * parts));
        values = TYPED(vec_keep)(values, ~TYPED(first_lanes)(skipped * parts));
    }
    sums[0] = TYPED(vec_fma)(values, x, sums[0]);
    if (parts == 2) sums[1] = TYPED(vec_fma)(values, TYPED(vec_swap_pairs)(x), sums[1]);
    return true;
}

CT_INLINE bool TYPED(dot_singly)(VAL *y, const ct_entries *a, const ct_operands *dense, int64_t p,
                                 int64_t end, int parts, ct_dtype index) {
    VAL real = 0, imaginary = 0;
    for (int64_t at; p < end; p++) {
        if (!TYPED(read_indices)(&at, 1, index, a->inner.data, p, dense->x_rows)) return false;
        const VAL *value = (const VAL *)a->values + (p - a->first_entry) * parts;
        const VAL *x = (const VAL *)dense->x + at * parts;
        real += parts == 1 ? value[0] * x[0] : value[0] * x[0] - value[1] * x[1];
        if (parts == 2) imaginary += value[0] * x[1] + value[1] * x[0];
    }
    y[0] = real;
    if (parts == 2) y[1] = imaginary;
    return true;
}

/* The last vector ends with the row and overlaps the one before it, so there is no tail loop. */
CT_INLINE bool TYPED(dot)(VAL *y, const ct_entries *a, const ct_operands *dense, int64_t p,
                          int64_t end, int parts, ct_dtype index) {
    int64_t step = LANES / parts, last = end - step;
    if (last < p) return TYPED(dot_singly)(y, a, dense, p, end, parts, index);
    VEC even[2] = {{0}, {0}}, odd[2] = {{0}, {0}};
    for (; p + step < last; p += 2 * step)
        if (!TYPED(add_entries)(even, a, dense, p, 0, parts, index) ||
            !TYPED(add_entries)(odd, a, dense, p + step, 0, parts, index))
            return false;
    if (p < last) {
        if (!TYPED(add_entries)(even, a, dense, p, 0, parts, index)) return false;
        p += step;
    }
    if (!TYPED(add_entries)(odd, a, dense, last, p - last, parts, index)) return false;
    y[0] = TYPED(vec_sum)(parts == 1 ? even[0] + odd[0] : (even[0] + odd[0]) * TYPED(conjugator)());
    if (parts == 2) y[1] = TYPED(vec_sum)(even[1] + odd[1]);
    return true;
}

CT_INLINE bool TYPED(dot_rows)(const ct_entries a, const ct_operands dense, int64_t first_line,
                               int64_t end_line, int parts, ct_dtype index) {
    VAL *y = dense.y;
    for (int64_t line = first_line, start = a.first_entry, end; line < end_line; line++) {
        if (!ct_read_line_end(&a, line, start, &end) ||
            !TYPED(dot)(y, &a, &dense, start, end, parts, index))
            return false;
        y += parts;
        start = end;
    }
    return true;
}

static bool TYPED(long_rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                             int64_t end_line) {
    return CT_WITH_INDEX(a->inner.dtype, TYPED(dot_rows), *a, *dense, first_line, end_line, 1);
}

static bool TYPED(complex_rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                                int64_t end_line) {
    return CT_WITH_INDEX(a->inner.dtype, TYPED(dot_rows), *a, *dense, first_line, end_line, 2);
}
