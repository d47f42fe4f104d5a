/* SpMM on columns or coordinates, in the strips of strip.inc. Each entry adds to a row of y, so
 * only one side can stay in registers: a column's row of x, or the row of y that coordinates
 * repeat. */

CT_INLINE void TYPED(load_row)(VEC *to, const TYPED(strip) * s, const VAL *row) {
    CT_UNROLL
    for (int v = 0; v < TYPED(vector_count)(s); v++)
        to[v] = TYPED(load_vector)(s, row, v);
}

CT_INLINE bool TYPED(scatter_columns)(const TYPED(strip) s, const ct_entries a, int64_t bound,
                                      int64_t first_line, int64_t end_line, ct_dtype index) {
    const VAL *values = a.values;
    for (int64_t line = first_line, p = a.first_entry, end, row; line < end_line; line++) {
        if (!ct_read_line_end(&a, line, p, &end)) return false;
        VEC x[MAX_VECTORS], sums[MAX_VECTORS];
        TYPED(load_row)(x, &s, s.x + line * s.x_stride);
        for (; p < end; p++) {
            if (!TYPED(read_indices)(&row, 1, index, a.inner.data, p, bound)) return false;
            VEC value = TYPED(vec_splat)(*values++);
            VAL *y = s.y + row * s.y_stride;
            CT_UNROLL
            for (int v = 0; v < TYPED(vector_count)(&s); v++)
                sums[v] = TYPED(vec_fma)(value, x[v], TYPED(load_vector)(&s, y, v));
            TYPED(store_row)(y, &s, sums, false);
        }
    }
    return true;
}

CT_INLINE bool TYPED(scatter_coordinates)(const TYPED(strip) s, const ct_entries a,
                                          const ct_operands dense, ct_dtype index) {
    const VAL *values = a.values;
    VEC sums[MAX_VECTORS];
    int64_t held = -1, row, column;
    TYPED(clear_sums)(sums);
    for (int64_t p = a.first_entry * a.step; p < a.end_entry * a.step; p += a.step) {
        if (!TYPED(read_indices)(&row, 1, index, a.outer.data, p, dense.y_rows) ||
            !TYPED(read_indices)(&column, 1, index, a.inner.data, p, dense.x_rows))
            return false;
        if (row != held) {
            if (held >= 0) TYPED(store_row)(s.y + held * s.y_stride, &s, sums, false);
            TYPED(load_row)(sums, &s, s.y + (held = row) * s.y_stride);
        }
        TYPED(add_row)(sums, &s, values++, column);
    }
    if (held >= 0) TYPED(store_row)(s.y + held * s.y_stride, &s, sums, false);
    return true;
}

CT_INLINE bool TYPED(scatter_strip)(const TYPED(strip) s, const ct_entries *a,
                                    const ct_operands *dense, int64_t first_line, int64_t end_line,
                                    ct_dtype index) {
    return a->step ? TYPED(scatter_coordinates)(s, *a, *dense, index)
                   : TYPED(scatter_columns)(s, *a, dense->y_rows, first_line, end_line, index);
}

#define SCATTER_KERNEL(name, count)                                                                \
    static bool TYPED(name##_##count)(TYPED(strip) s, const ct_entries *a,                         \
                                      const ct_operands *dense, int64_t first_line,                \
                                      int64_t end_line) {                                          \
        s.vectors = count;                                                                         \
        s.parts = 1;                                                                               \
        return CT_WITH_INDEX(a->inner.dtype, TYPED(scatter_strip), s, a, dense, first_line,        \
                             end_line);                                                            \
    }
EACH_COUNT(SCATTER_KERNEL, scatter_strip)

/* Strips that add to y cannot overlap, so each leaves nothing, or at least a whole vector. */
CT_INLINE TYPED(strip) TYPED(strip_after)(const ct_operands *dense, int64_t done) {
    int64_t left = dense->width - done, widest = (int64_t)MAX_VECTORS * LANES;
    int64_t width = left <= widest ? left : left < widest + LANES ? widest - LANES : widest;
    return TYPED(strip_at)(dense, done, width, 1);
}

static bool TYPED(scatter_spmm)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                                int64_t end_line) {
    static __typeof__(&TYPED(scatter_strip_0))
        const kernels[] = {EACH_COUNT(BY_COUNT, scatter_strip)};
    for (int64_t done = 0; done < dense->width;) {
        TYPED(strip) s = TYPED(strip_after)(dense, done);
        if (!kernels[s.vectors](s, a, dense, first_line, end_line)) return false;
        done += s.width;
    }
    return true;
}
