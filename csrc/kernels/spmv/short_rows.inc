/* SpMV for short rows, in the strips of strips.inc: one pass multiplies all the entries, and one
 * sums each row of products with masked loads, a vector of rows at a time. */

CT_INLINE bool TYPED(multiply_entries)(VAL *restrict products, const ct_entries *a,
                                       const ct_operands *dense, int64_t n, ct_dtype index) {
    const int64_t size = CT_INDEX_SIZE(index), bound = dense->x_rows;
    const VAL *values = a->values, *x = dense->x;
    const char *indices = (const char *)a->inner.data + a->first_entry * size;
    /* Running on into the next strip's entries is cheaper than stopping exactly. */
    int64_t whole = ct_min(n + STRIP_TURN - 1, a->end_entry - a->first_entry) & -STRIP_TURN, i = 0;
    for (; i < whole; i += STRIP_TURN) {
        TYPED(read_turn_ahead)(indices + i * size, values + i, index);
        CT_UNROLL
        for (int64_t j = 0; j < STRIP_TURN; j += LANES) {
            VEC items;
            if (!TYPED(checked_gather)(&items, x, bound, indices + (i + j) * size, index, 1))
                return false;
            TYPED(vec_store)(products + i + j, TYPED(vec_load)(values + i + j) * items);
        }
    }
    for (int64_t at; i < n; i++) {
        if (!TYPED(read_indices)(&at, 1, index, indices, i, bound)) return false;
        products[i] = values[i] * x[at];
    }
    return true;
}

/* Four vectors a turn, so that rows of quite different lengths take the same branches. */
CT_INLINE VEC TYPED(sum_many)(const VAL *products, int64_t n) {
    const int64_t half = 2 * (int64_t)LANES, turn = 2 * half;
    VEC sum = {0};
    for (; n > turn; n -= turn, products += turn)
        sum += (TYPED(vec_load)(products) + TYPED(vec_load)(products + LANES)) +
               (TYPED(vec_load)(products + half) + TYPED(vec_load)(products + half + LANES));
    CT_UNROLL
    for (int64_t i = 0; i < turn; i += LANES)
        sum += TYPED(vec_keep)(TYPED(vec_load)(products + i), TYPED(first_lanes)(n - i));
    return sum;
}

/* Up to `reach` vectors are summed without a branch. */
CT_INLINE VEC TYPED(sum_products)(const VAL *products, int64_t n, int reach) {
    int64_t span = (int64_t)reach * LANES;
    VEC sum = {0};
    if (CT_UNLIKELY(n > span)) return TYPED(sum_many)(products, n);
    CT_UNROLL
    for (int64_t i = 0; i < span; i += LANES) {
        VEC some = TYPED(vec_keep)(TYPED(vec_load)(products + i), TYPED(first_lanes)(n - i));
        sum = i ? sum + some : some;
    }
    return sum;
}

CT_INLINE void TYPED(sum_rows)(VAL *y, const VAL *products, const int32_t *starts, int64_t rows,
                               int reach) {
    for (int64_t row = 0; row < rows; row += LANES, starts += LANES) {
        VEC sums[LANES];
        CT_UNROLL
        for (int i = 0; i < LANES; i++)
            sums[i] = TYPED(sum_products)(products + starts[i], (int64_t)starts[i + 1] - starts[i],
                                          reach);
        if (row + LANES <= rows)
            TYPED(vec_store)(y + row, TYPED(vec_sum_each)(sums));
        else
            TYPED(vec_store_part)(y + row, TYPED(vec_sum_each)(sums), rows - row);
    }
}

/* Sums a strip whose rows all have `length` entries, 1 or 2, as in a selection or an incidence
 * matrix; false for any other strip. The sums have the bits that sum_rows would give. */
CT_INLINE bool TYPED(sum_equal_rows)(VAL *restrict y, const VAL *products,
                                     const TYPED(line_strip) * s, int length) {
    if (s->size != s->lines * length) return false;
    int32_t differences = 0, rows = (int32_t)s->lines;
    for (int32_t row = 0; row < rows; row++)
        differences |= s->starts[row] ^ row * length;
    for (int64_t row = 0; !differences && row < rows; row++)
        y[row] = products[row * length] + (length == 2 ? products[row * length + 1] + 0 : 0);
    return !differences;
}

static CT_NOINLINE bool TYPED(short_rows)(const ct_entries *a, const ct_operands *dense,
                                          int64_t first_line, int64_t end_line) {
    alignas(VEC_BYTES) VAL products[STRIP_ROOM];
    int64_t reach = (3 * (a->mean_line + 1) / 2 + LANES - 1) / LANES;
    ct_operands into = *dense;
    TYPED(line_strip) s;
    for (TYPED(start_strips)(&s, a, first_line); s.line + s.lines < end_line;) {
        if (!TYPED(next_strip)(&s, end_line)) return false;
        into.y = (VAL *)dense->y + (s.line - first_line);
        if (s.size > STRIP_ENTRIES) {
            if (!TYPED(long_rows)(&s.entries, &into, s.line, s.line + 1)) return false;
        } else if (!CT_WITH_INDEX(a->inner.dtype, TYPED(multiply_entries), products, &s.entries,
                                  dense, s.size)) {
            return false;
        } else if (TYPED(sum_equal_rows)(into.y, products, &s, 1) ||
                   TYPED(sum_equal_rows)(into.y, products, &s, 2)) {
            continue;
        } else if (reach == 1 && LANES > 2) {
            TYPED(sum_rows)(into.y, products, s.starts, s.lines, 1);
        } else if (reach <= 2) {
            TYPED(sum_rows)(into.y, products, s.starts, s.lines, 2);
        } else {
            TYPED(sum_rows)(into.y, products, s.starts, s.lines, 4);
        }
    }
    return true;
}
