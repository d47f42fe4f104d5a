/* SpMM on the packed layout, in the strips of strip.inc. */

/* One slice, with its values in the accumulator's type and a column for each lane of each step. */
typedef struct {
    const VAL *values;
    const void *columns;
    ct_dtype column_dtype; /* a constant: CT_U16 or CT_U32 */
} TYPED(plain_slice);

CT_INLINE void TYPED(add_lane)(VEC *sums, const TYPED(strip) * s, const TYPED(plain_slice) * slice,
                               int64_t i) {
    int64_t column = slice->column_dtype == CT_U16 ? ((const uint16_t *)slice->columns)[i]
                                                   : (int64_t)((const uint32_t *)slice->columns)[i];
    TYPED(add_row)(sums, s, slice->values + i, column);
}

/* The steps that all lanes have run side by side, as many lanes at once as the registers hold: the
 * chains are independent, and there is one loop to predict instead of one for each row. */
CT_INLINE void TYPED(multiply_slice)(const TYPED(strip) s, const ct_slice_cursor *at,
                                     const TYPED(plain_slice) slice, int64_t rows) {
    const int n = TYPED(vector_count)(&s), together = n == 1 ? 8 : n == 2 ? 4 : n <= 4 ? 2 : 1;
    const ct_slice header = *at->slice;
    for (int first = 0; first < CT_SLICE_LANES; first += together) {
        const uint8_t *lengths = at->slice->lengths + first;
        VEC sums[CT_SLICE_LANES][MAX_VECTORS];
        int64_t shared = header.steps;
        CT_UNROLL
        for (int lane = 0; lane < together; lane++)
            TYPED(clear_sums)(sums[lane]);
        for (int lane = 0; header.ragged && lane < together; lane++)
            shared = ct_min(shared, lengths[lane]);
        for (int64_t i = first; i < first + shared * CT_SLICE_LANES; i += CT_SLICE_LANES) {
            CT_UNROLL
            for (int lane = 0; lane < together; lane++)
                TYPED(add_lane)(sums[lane], &s, &slice, i + lane);
        }
        for (int64_t step = shared; step < header.steps; step++) {
            CT_UNROLL
            for (int lane = 0; lane < together; lane++)
                if (step < lengths[lane])
                    TYPED(add_lane)(sums[lane], &s, &slice, step * CT_SLICE_LANES + first + lane);
        }
        CT_UNROLL
        for (int lane = 0; lane < together; lane++) {
            int64_t row = ct_lane_row(at, first + lane);
            bool adding = header.adding >> (first + lane) & 1;
            if (row < rows) TYPED(store_row)(s.y + row * s.y_stride, &s, sums[lane], adding);
        }
    }
}

/* What is not stored plainly is decoded into these. */
typedef struct {
    alignas(VEC_BYTES) VAL values[CT_SLICE_ROOM];
    alignas(VEC_BYTES) uint32_t columns[CT_SLICE_ROOM];
} TYPED(slice_room);

CT_INLINE void TYPED(multiply_slices)(const TYPED(strip) s, const ct_packed *a, ct_slice_cursor at,
                                      TYPED(slice_room) * room, int64_t rows) {
    for (; at.slice < at.end; ct_next_slice(a, &at)) {
        const VAL *values = a->stored == DTYPE ? (const VAL *)at.values : room->values;
        int64_t count = (int64_t)at.slice->steps * CT_SLICE_LANES;
        if (a->value_size && a->stored != DTYPE)
            TYPED(widen)(room->values, a->stored, at.values, count);
        if (s.vectors <= 2 && at.slice->kind == CT_COLUMNS_NARROW) {
            TYPED(strip) from_base = s;
            from_base.x += at.slice->base * s.x_stride;
            TYPED(plain_slice) narrow = {values, at.columns, CT_U16};
            TYPED(multiply_slice)(from_base, &at, narrow, rows);
            continue;
        }
        const void *columns =
            at.slice->kind == CT_COLUMNS_WIDE ? at.columns : (char *)room->columns;
        if (columns != at.columns) ct_decode_columns(&at, room->columns);
        TYPED(multiply_slice)(s, &at, (TYPED(plain_slice)){values, columns, CT_U32}, rows);
    }
}

#define SLICED_KERNEL(name, count)                                                                 \
    static void TYPED(name##_##count)(TYPED(strip) s, const ct_packed *a, const ct_band *band,     \
                                      TYPED(slice_room) * room) {                                  \
        s.vectors = count;                                                                         \
        s.parts = 1;                                                                               \
        TYPED(multiply_slices)(s, a, ct_first_slice(band), room, band->rows);                      \
    }
EACH_COUNT(SLICED_KERNEL, slices)

static void TYPED(sliced_spmm)(const ct_packed *a, const ct_band *band, const ct_operands *dense) {
    static __typeof__(&TYPED(slices_0)) const kernels[] = {EACH_COUNT(BY_COUNT, slices)};
    TYPED(slice_room) room;
    for (int64_t i = 0; !a->value_size && i < CT_SLICE_ROOM; i++)
        room.values[i] = (VAL)a->constant;
    for (int64_t done = 0; done < dense->width;) {
        TYPED(strip) s = TYPED(strip_after)(dense, done);
        kernels[s.vectors](s, a, band, &room);
        done += s.width;
    }
}
