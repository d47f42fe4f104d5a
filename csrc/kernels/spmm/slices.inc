/* SpMM on slices, in the strips of strip.inc. As in spmv/slices.inc, each small function goes on
 * while the slices are of its kind. */

#define TWINS_VECTORS 4 /* in a strip for twins, whose sums then fill the registers */

/* What is not stored plainly is decoded into these. */
typedef struct {
    alignas(VEC_BYTES) VAL values[CT_SLICE_ROOM];
    alignas(VEC_BYTES) uint32_t columns[CT_SLICE_ROOM + CT_SLICE_LANES];
    const ct_band *band;
    int64_t strips; /* equal ones, side by side */
    bool x_is_large;
} TYPED(slice_room);

/* One slice, with its values in the accumulator's type and a column for each lane of each step. */
typedef struct {
    const VAL *values;
    const void *columns;
    bool is_narrow; /* this and the rest are constants */
    bool prefetches;
    int64_t height;
} TYPED(plain_slice);

CT_INLINE int64_t TYPED(column_at)(const TYPED(plain_slice) * slice, int64_t i) {
    return slice->is_narrow ? ((const uint16_t *)slice->columns)[i]
                            : (int64_t)((const uint32_t *)slice->columns)[i];
}

/* `step` is the index of the step's first column. Twins share their loads of x. */
CT_INLINE void TYPED(add_lane)(VEC (*sums)[MAX_VECTORS], const TYPED(strip) * s,
                               const TYPED(plain_slice) * slice, int64_t step, int64_t lane) {
    const VAL *x = s->x + TYPED(column_at)(slice, step + lane) * s->x_stride;
    const VAL *values = slice->values + step * slice->height + lane;
    if (slice->prefetches)
        TYPED(prefetch_row)(s, s->x, s->x_stride, TYPED(column_at)(slice, step + lane + 1));
    CT_UNROLL
    for (int v = 0; v < TYPED(vector_count)(s); v++) {
        VEC items = TYPED(load_vector)(s, x, v);
        if (slice->height > 1) __asm__("" : VEC_REGISTER(items)); /* or each twin loads it again */
        CT_UNROLL
        for (int64_t twin = 0; twin < slice->height; twin++)
            sums[twin][v] = TYPED(vec_fma)(TYPED(vec_splat)(values[twin * CT_SLICE_LANES]), items,
                                           sums[twin][v]);
    }
}

/* Narrow strips take several lanes side by side, for the steps that all of those have: their chains
 * are independent, and there is one loop to predict instead of one for each row. */
CT_INLINE int64_t TYPED(lanes_together)(const TYPED(strip) * s, int64_t height) {
    int64_t sums = TYPED(vector_count)(s) * height;
    return sums == 1 ? 8 : sums <= 3 ? 4 : sums == 4 && height > 1 ? 2 : 1;
}

/* `slice` starts at the lane `first`. */
CT_INLINE void TYPED(multiply_lanes)(const TYPED(strip) * s, const ct_slice_cursor *at,
                                     const TYPED(plain_slice) * slice, int64_t first,
                                     int64_t rows) {
    const int64_t height = slice->height, together = TYPED(lanes_together)(s, height);
    const uint8_t *lengths = at->slice->lengths + first;
    const unsigned adding = at->slice->adding;
    VEC sums[4 * CT_MOST_TWINS][MAX_VECTORS];
    CT_UNROLL
    for (int i = 0; i < together * height; i++)
        TYPED(clear_sums)(sums[i]);
    int64_t shared = lengths[0], longest = shared;
    for (int lane = 1; lane < together && ct_is_ragged(at->slice); lane++) {
        shared = ct_min(shared, lengths[lane]);
        longest = ct_max(longest, lengths[lane]);
    }
    for (int64_t i = 0; i < shared * CT_SLICE_LANES; i += CT_SLICE_LANES) {
        CT_UNROLL
        for (int64_t lane = 0; lane < together; lane++)
            TYPED(add_lane)(sums + lane * height, s, slice, i, lane);
    }
    for (int64_t step = shared; step < longest; step++) {
        CT_UNROLL
        for (int64_t lane = 0; lane < together; lane++)
            if (step < lengths[lane])
                TYPED(add_lane)(sums + lane * height, s, slice, step * CT_SLICE_LANES, lane);
    }
    CT_UNROLL
    for (int i = 0; i < together * height; i++) {
        int64_t lane = first + i / height, row = ct_lane_row(at, (int)lane) + i % height;
        if (row < rows) TYPED(store_row)(s->y + row * s->y_stride, s, sums[i], adding >> lane & 1);
    }
}

/* A row goes through all its strips at once, so that x and y are read and written in long runs. */
CT_INLINE void TYPED(multiply_slice)(const TYPED(strip) s, int64_t strips,
                                     const ct_slice_cursor *at, TYPED(plain_slice) slice,
                                     int64_t rows) {
    const int64_t together = TYPED(lanes_together)(&s, slice.height);
    for (int64_t first = 0; first < CT_SLICE_LANES; first += together) {
        TYPED(strip) moved = s;
        for (int64_t i = 0; i < strips; i++, moved.x += s.width, moved.y += s.width)
            TYPED(multiply_lanes)(&moved, at, &slice, first, rows);
        slice.values += together;
        slice.columns = (const char *)slice.columns + together * (slice.is_narrow ? 2 : 4);
    }
}

CT_INLINE bool TYPED(is_narrow_slice)(const ct_slice *slice) {
    return slice->kind == CT_COLUMNS_NARROW && slice->height == 1;
}

CT_INLINE void TYPED(multiply_run)(ct_slice_cursor *from, const TYPED(strip) s,
                                   TYPED(slice_room) * room, bool is_narrow, int height) {
    const ct_dtype stored = room->band->packing.stored;
    const int64_t rows = room->band->rows;
    const int64_t strips =
        s.vectors == (height > 1 ? TWINS_VECTORS : MAX_VECTORS) ? room->strips : 1;
    const bool prefetches =
        height == 1 && s.vectors * VEC_BYTES >= PREFETCHED_STRIP && room->x_is_large;
    ct_slice_cursor at = *from;
    for (; at.slice < at.end && at.slice->height == height &&
           TYPED(is_narrow_slice)(at.slice) == is_narrow;
         ct_next_slice(&at)) {
        const VAL *values = stored == DTYPE ? (const VAL *)at.values : room->values;
        const void *columns = is_narrow || at.slice->kind == CT_COLUMNS_WIDE
                                  ? at.columns
                                  : (const void *)room->columns;
        if (at.value_size && stored != DTYPE)
            TYPED(widen)(room->values, stored, at.values, ct_slice_values(at.slice));
        if (columns != at.columns) ct_decode_columns(&at, room->columns);
        TYPED(strip) moved = s;
        if (is_narrow) moved.x += at.slice->base * s.x_stride;
        TYPED(plain_slice) plain = {values, columns, is_narrow, .height = height};
        TYPED(plain_slice) prefetching = plain;
        prefetching.prefetches = true;
        if (prefetches)
            TYPED(multiply_slice)(moved, strips, &at, prefetching, rows);
        else
            TYPED(multiply_slice)(moved, strips, &at, plain, rows);
    }
    *from = at;
}

#define RUN_KERNEL(name, count, is_narrow, height)                                                 \
    static void TYPED(name##_##count)(ct_slice_cursor * at, TYPED(strip) s,                        \
                                      TYPED(slice_room) * room) {                                  \
        s.vectors = count;                                                                         \
        s.parts = 1;                                                                               \
        TYPED(multiply_run)(at, s, room, is_narrow, height);                                       \
    }
#define NARROW_KERNEL(name, count) RUN_KERNEL(name, count, true, 1)
#define WIDE_KERNEL(name, count) RUN_KERNEL(name, count, false, 1)
#define PAIRS_KERNEL(name, count) RUN_KERNEL(name, count, false, 2)
#define TRIPLES_KERNEL(name, count) RUN_KERNEL(name, count, false, 3)
EACH_COUNT(NARROW_KERNEL, narrow_slices)
EACH_COUNT(WIDE_KERNEL, wide_slices)
EACH_SMALL_COUNT(PAIRS_KERNEL, pairs)
EACH_SMALL_COUNT(TRIPLES_KERNEL, triples)

static void TYPED(slices_spmm)(const ct_band *band, const ct_operands *dense) {
    static __typeof__(&TYPED(pairs_0))
        const kernels[][MAX_VECTORS + 1] = {{EACH_COUNT(BY_COUNT, narrow_slices)},
                                            {EACH_COUNT(BY_COUNT, wide_slices)},
                                            {EACH_SMALL_COUNT(BY_COUNT, pairs)},
                                            {EACH_SMALL_COUNT(BY_COUNT, triples)}};
    TYPED(slice_room) room;
    room.band = band;
    room.x_is_large = ct_x_is_large(dense, sizeof(VAL));
    for (int64_t i = 0; !band->packing.size && i < CT_SLICE_ROOM; i++)
        room.values[i] = (VAL)band->packing.constant;
    for (ct_slice_cursor at = ct_first_slice(&band->slices, band->packing.size);
         at.slice < at.end;) {
        const ct_slice_cursor first = at;
        const int height = first.slice->height, widest = height > 1 ? TWINS_VECTORS : MAX_VECTORS;
        for (int64_t done = 0; done < dense->width;) {
            TYPED(strip) s = TYPED(strip_after)(dense, done, widest);
            for (room.strips = 0;
                 done < dense->width && TYPED(strip_after)(dense, done, widest).width == s.width;
                 room.strips++)
                done += s.width;
            at = first;
            kernels[TYPED(is_narrow_slice)(first.slice) ? 0 : height][s.vectors](&at, s, &room);
        }
    }
}

#undef NARROW_KERNEL
#undef PAIRS_KERNEL
#undef RUN_KERNEL
#undef TRIPLES_KERNEL
#undef TWINS_VECTORS
#undef WIDE_KERNEL
