/* SpMM on slices without twins, for rows of x of up to CT_NARROW_ROW bytes: one strip of strip.inc.
 * Several lanes go side by side. Their chains are independent, and there is one loop to predict
 * instead of one for each row. */

/* One slice, with its values in the accumulator's type and a column for each lane of each step. */
typedef struct {
    const VAL *values;
    const void *columns;
    bool is_narrow; /* a constant */
} TYPED(plain_slice);

CT_INLINE void TYPED(add_lane)(VEC *sums, const TYPED(strip) * s, const TYPED(plain_slice) * slice,
                               int64_t i) {
    int64_t column = slice->is_narrow ? ((const uint16_t *)slice->columns)[i]
                                      : (int64_t)((const uint32_t *)slice->columns)[i];
    TYPED(add_row)(sums, s, slice->values + i, column);
}

CT_INLINE void TYPED(multiply_lanes)(const TYPED(strip) * s, const ct_slice_cursor *at,
                                     const TYPED(plain_slice) * slice, int first, int together,
                                     int64_t rows) {
    const uint8_t *lengths = at->slice->lengths + first;
    const unsigned adding = at->slice->adding >> first;
    VEC sums[CT_SLICE_LANES][MAX_VECTORS];
    CT_UNROLL
    for (int lane = 0; lane < together; lane++)
        TYPED(clear_sums)(sums[lane]);
    int64_t shared = lengths[0], longest = shared;
    for (int lane = 1; lane < together && ct_is_ragged(at->slice); lane++) {
        shared = ct_min(shared, lengths[lane]);
        longest = ct_max(longest, lengths[lane]);
    }
    for (int64_t i = first; i < shared * CT_SLICE_LANES; i += CT_SLICE_LANES) {
        CT_UNROLL
        for (int lane = 0; lane < together; lane++)
            TYPED(add_lane)(sums[lane], s, slice, i + lane);
    }
    for (int64_t step = shared; step < longest; step++) {
        CT_UNROLL
        for (int lane = 0; lane < together; lane++)
            if (step < lengths[lane])
                TYPED(add_lane)(sums[lane], s, slice, step * CT_SLICE_LANES + first + lane);
    }
    CT_UNROLL
    for (int lane = 0; lane < together; lane++) {
        int64_t row = ct_lane_row(at, first + lane);
        if (row < rows)
            TYPED(store_row)(s->y + row * s->y_stride, s, sums[lane], adding >> lane & 1);
    }
}

/* Goes on while the slices have 16-bit columns, or else while they do not. `values` has room for
 * a slice, and holds the band's constant if it has one. */
CT_INLINE void TYPED(multiply_run)(ct_slice_cursor *from, const ct_band *band,
                                   const ct_operands *dense, VAL *values, bool is_narrow,
                                   int vectors) {
    alignas(VEC_BYTES) uint32_t columns[CT_SLICE_ROOM];
    const ct_dtype stored = band->packing.stored;
    const int64_t rows = band->rows;
    TYPED(strip) whole = TYPED(strip_at)(dense, 0, dense->width, 1);
    whole.vectors = vectors;
    const int together = CT_SLICE_LANES / TYPED(vector_count)(&whole);
    ct_slice_cursor at = *from;
    for (; at.slice < at.end && (at.slice->kind == CT_COLUMNS_NARROW) == is_narrow;
         ct_next_slice(&at)) {
        const bool is_diagonal = !is_narrow && at.slice->kind == CT_COLUMNS_DIAGONAL;
        if (at.value_size && stored != DTYPE)
            TYPED(widen)(values, stored, at.values, ct_slice_values(at.slice));
        if (is_diagonal) ct_decode_columns(&at, columns);
        TYPED(plain_slice)
        slice = {stored == DTYPE ? (const VAL *)at.values : values,
                 is_diagonal ? (const void *)columns : at.columns, is_narrow};
        TYPED(strip) s = whole;
        if (is_narrow) s.x += at.slice->base * s.x_stride;
        for (int first = 0; first < CT_SLICE_LANES; first += together)
            TYPED(multiply_lanes)(&s, &at, &slice, first, together, rows);
    }
    *from = at;
}

#define RUN_KERNEL(name, vectors)                                                                  \
    static void TYPED(name##_##vectors)(ct_slice_cursor * at, const ct_band *band,                 \
                                        const ct_operands *dense, VAL *values) {                   \
        TYPED(multiply_run)(at, band, dense, values, IS_##name, vectors);                          \
    }
#define IS_narrow_slices true
#define IS_wide_slices false
#if CT_NARROW_ROW > VEC_BYTES
#define EACH_NARROW_COUNT(X, name) X(name, 0) X(name, 1) X(name, 2)
#else
#define EACH_NARROW_COUNT(X, name) X(name, 0) X(name, 1)
#endif
EACH_NARROW_COUNT(RUN_KERNEL, narrow_slices)
EACH_NARROW_COUNT(RUN_KERNEL, wide_slices)

static void TYPED(slices_spmm)(const ct_band *band, const ct_operands *dense) {
    static __typeof__(&TYPED(wide_slices_0)) const kernels[][3] = {
        {EACH_NARROW_COUNT(BY_COUNT, wide_slices)}, {EACH_NARROW_COUNT(BY_COUNT, narrow_slices)}};
    alignas(VEC_BYTES) VAL values[CT_SLICE_ROOM];
    for (int64_t i = 0; !band->packing.size && i < CT_SLICE_ROOM; i++)
        values[i] = (VAL)band->packing.constant;
    const int vectors = TYPED(strip_at)(dense, 0, dense->width, 1).vectors;
    for (ct_slice_cursor at = ct_first_slice(&band->slices, band->packing.size); at.slice < at.end;)
        kernels[at.slice->kind == CT_COLUMNS_NARROW][vectors](&at, band, dense, values);
}

#undef EACH_NARROW_COUNT
#undef IS_narrow_slices
#undef IS_wide_slices
#undef RUN_KERNEL
