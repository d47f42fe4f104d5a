/* SpMV by columns. Each entry adds its product to an item of y; what can be saved is the rest. */

/* Adds four products to their rows. Their indices are read first, so that no load of one waits
 * behind a store. */
CT_INLINE bool TYPED(add_four)(VAL *y, int64_t bound, const char *indices, const VAL *values,
                               const VAL *xs, int64_t x_step, ct_dtype index) {
    int64_t rows[4];
    TYPED(quad) products, factors = {*xs, xs[x_step], xs[2 * x_step], xs[3 * x_step]};
    if (!TYPED(read_indices)(rows, 4, index, indices, 0, bound)) return false;
    memcpy(&products, values, sizeof products);
    products *= factors;
    CT_UNROLL
    for (int i = 0; i < 4; i++)
        y[rows[i]] += products[i];
    return true;
}

/* y[index] += value * x for n entries, where x is *xs throughout if `x_step` is 0. */
CT_INLINE bool TYPED(add_products_to)(const ct_operands *dense, const ct_entries *a, const VAL *xs,
                                      int64_t x_step, int64_t n, ct_dtype index) {
    const int64_t size = CT_INDEX_SIZE(index), bound = dense->y_rows;
    const char *indices = (const char *)a->inner.data + a->first_entry * size;
    const VAL *values = a->values, only = x_step ? 0 : *xs;
    VAL *y = dense->y;
    int64_t p = 0;
    if (!x_step) xs = &only;
    for (; p + STRIP_TURN <= n; p += STRIP_TURN) {
        TYPED(read_turn_ahead)(indices + p * size, values + p, index);
        CT_UNROLL
        for (int64_t j = 0, i = p; j < STRIP_TURN; j += 4, i += 4)
            if (!TYPED(add_four)(y, bound, indices + i * size, values + i, xs + i * x_step, x_step,
                                 index))
                return false;
    }
    TYPED(read_turn_ahead)(indices + p * size, values + p, index);
    for (; p + 4 <= n; p += 4)
        if (!TYPED(add_four)(y, bound, indices + p * size, values + p, xs + p * x_step, x_step,
                             index))
            return false;
    for (int64_t row; p < n; p++) {
        if (!TYPED(read_indices)(&row, 1, index, indices, p, bound)) return false;
        y[row] += values[p] * xs[p * x_step];
    }
    return true;
}

CT_INLINE bool TYPED(whole_columns_as)(ct_entries a, const ct_operands dense, int64_t first_line,
                                       int64_t end_line, ct_dtype index) {
    for (int64_t line = first_line, end; line < end_line; line++, a.first_entry = end) {
        if (!ct_read_line_end(&a, line, a.first_entry, &end) ||
            !TYPED(add_products_to)(&dense, &a, (const VAL *)dense.x + line, 0, end - a.first_entry,
                                    index))
            return false;
        a.values = (const VAL *)a.values + (end - a.first_entry);
    }
    return true;
}

static CT_NOINLINE bool TYPED(whole_columns)(const ct_entries *a, const ct_operands *dense,
                                             int64_t first_line, int64_t end_line) {
    return CT_WITH_INDEX(a->inner.dtype, TYPED(whole_columns_as), *a, *dense, first_line, end_line);
}

/* Repeats each item of x for the entries of its column. What a column writes past its end, the next
 * overwrites; so `span` items are written without a branch. */
CT_INLINE void TYPED(spread)(VAL *xs, const VAL *x, const TYPED(line_strip) * s, int64_t span) {
    for (int64_t i = 0, lines = s->lines; i < lines; i++) {
        VEC items = TYPED(vec_splat)(x[i]);
        int64_t p = s->starts[i], end = s->starts[i + 1];
        do {
            CT_UNROLL
            for (int64_t j = 0; j < span; j += LANES)
                TYPED(vec_store)(xs + p + j, items);
        } while (CT_UNLIKELY((p += span) < end));
    }
}

/* In the strips of strips.inc. */
static CT_NOINLINE bool TYPED(strips_of_columns)(const ct_entries *a, const ct_operands *dense,
                                                 int64_t first_line, int64_t end_line) {
    alignas(VEC_BYTES) VAL xs[STRIP_ROOM];
    TYPED(line_strip) s;
    for (TYPED(start_strips)(&s, a, first_line); s.line + s.lines < end_line;) {
        if (!TYPED(next_strip)(&s, end_line)) return false;
        if (s.size > STRIP_ENTRIES) {
            if (!TYPED(whole_columns)(&s.entries, dense, s.line, s.line + 1)) return false;
            continue;
        }
        if (a->mean_line < LANES)
            TYPED(spread)(xs, (const VAL *)dense->x + s.line, &s, LANES);
        else if (a->mean_line < 3 * LANES / 2)
            TYPED(spread)(xs, (const VAL *)dense->x + s.line, &s, (int64_t)2 * LANES);
        else
            TYPED(spread)(xs, (const VAL *)dense->x + s.line, &s, (int64_t)4 * LANES);
        if (!CT_WITH_INDEX(a->inner.dtype, TYPED(add_products_to), dense, &s.entries, xs, 1,
                           s.size))
            return false;
    }
    return true;
}
