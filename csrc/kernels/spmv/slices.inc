/* SpMV on the slices of formats/packed/slices.h. The plan owns its indices: nothing is checked.
 *
 * Each kind of slice has a small function, which goes on while the slices are of its kind. In one
 * large function the compiler runs out of registers, and that costs a third of the speed. */

#define SLICE_VECTORS (CT_SLICE_LANES / LANES)
/* Slices of diagonals that are summed at a time: four chains hide the FMA's latency. Out of the
 * cache they go one by one, since memory is a fifth faster when it is read in order. */
#define DIAGONAL_TURN (4 / SLICE_VECTORS)

/* Constants that a loop is built for. */
typedef struct {
    ct_columns_kind kind;
    int64_t height;
    bool masked; /* whether the items of x under padding are cleared */
    bool streams;
    ct_dtype stored;
    int64_t value_size;
} TYPED(slice_traits);

CT_INLINE VEC TYPED(add_products)(VEC sum, VEC items, const char *values, ct_dtype stored) {
    if (stored == CT_BOOL) return sum + items;
    return TYPED(vec_fma)(TYPED(load_stored)(stored, values), items, sum);
}

CT_INLINE void TYPED(sum_slice)(VEC *sums, const ct_slice_cursor *at, const VAL *x, bool masked,
                                TYPED(slice_traits) known) {
    const int64_t column_bytes = ct_step_bytes(known.kind),
                  index_size = column_bytes / CT_SLICE_LANES;
    const int64_t vectors = known.height * SLICE_VECTORS, vector_bytes = LANES * known.value_size;
    const char *columns = at->columns, *values = at->values;
    const char *end = columns + at->slice->steps * column_bytes;
    MASK lengths[SLICE_VECTORS];
    CT_UNROLL
    for (int64_t v = 0; v < SLICE_VECTORS; v++)
        lengths[v] = (MASK)vec_extend(CT_U8, at->slice->lengths + v * LANES, sizeof(VAL));
    CT_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = (VEC){0};
    if (known.kind == CT_COLUMNS_NARROW) x += at->slice->base;
    __asm__("" : "+r"(x)); /* or gcc adds the base to every index instead */
    for (MASK step = (MASK)(VEC){0}; columns < end; step += 1) {
        if (known.streams) ct_read_ahead(columns, 1);
        if (known.streams) ct_read_ahead(values, vectors * vector_bytes);
        CT_UNROLL
        for (int64_t v = 0; v < SLICE_VECTORS; v++) {
            int64_t places[LANES];
            TYPED(read_unchecked)(places, columns + v * LANES * index_size, (int)index_size);
            VEC items = TYPED(vec_gather)(x, places);
            if (masked) items = TYPED(vec_keep)(items, step < lengths[v]);
            CT_UNROLL
            for (int64_t i = v; i < vectors; i += SLICE_VECTORS)
                sums[i] =
                    TYPED(add_products)(sums[i], items, values + i * vector_bytes, known.stored);
        }
        columns += column_bytes;
        values += vectors * vector_bytes;
    }
}

CT_INLINE bool TYPED(has_nan)(const VEC *sums) {
    unsigned lanes = 0;
    CT_UNROLL
    for (int v = 0; v < SLICE_VECTORS; v++)
        lanes |= TYPED(vec_exceeds)(sums[v], sums[v]);
    return lanes && !ct_is_integer(DTYPE);
}

CT_INLINE void TYPED(store_slice)(VAL *y, const ct_slice_cursor *at, const VEC *sums, VAL constant,
                                  int64_t rows, int64_t height) {
    const uint16_t *lane_rows = at->lane_rows;
    const unsigned adding = at->slice->adding;
    bool whole = height == 1 && !lane_rows && at->row + CT_SLICE_LANES <= rows;
    VAL lanes[CT_MOST_TWINS * CT_SLICE_LANES], *to = whole ? y + at->row : lanes;
    CT_UNROLL
    for (int64_t v = 0; v < height * SLICE_VECTORS; v++)
        TYPED(vec_store)(to + v * LANES, at->value_size ? sums[v] : sums[v] * constant);
    if (lane_rows && !adding) {
        CT_UNROLL
        for (int64_t lane = 0; lane < CT_SLICE_LANES; lane++)
            for (int64_t twin = 0; twin < height; twin++)
                y[lane_rows[at->row + lane] + twin] = lanes[twin * CT_SLICE_LANES + lane];
    } else if (lane_rows && adding == UINT8_MAX && height == 1) {
        CT_UNROLL
        for (int lane = 0; lane < CT_SLICE_LANES; lane++)
            y[lane_rows[at->row + lane]] += lanes[lane];
    } else if (!whole) {
        for (int lane = 0; lane < CT_SLICE_LANES && ct_lane_row(at, lane) < rows; lane++) {
            VAL *sum = y + ct_lane_row(at, lane);
            for (int64_t twin = 0; twin < height; twin++) {
                VAL more = lanes[twin * CT_SLICE_LANES + lane];
                sum[twin] = adding >> lane & 1 ? sum[twin] + more : more;
            }
        }
    }
}

/* Sums `count` slices that continue one another's diagonals. */
CT_INLINE void TYPED(sum_diagonals)(VEC *sums, const ct_slice_cursor *at, const VAL *x, int count,
                                    TYPED(slice_traits) known) {
    const int64_t step_bytes = CT_SLICE_LANES * at->value_size, steps = at->slice->steps;
    const int64_t apart = at->slice->repeats_values ? 0 : steps * step_bytes;
    const uint32_t *firsts = (const uint32_t *)at->columns;
    const char *values = at->values;
    CT_UNROLL
    for (int v = 0; v < count * SLICE_VECTORS; v++)
        sums[v] = (VEC){0};
    for (int64_t step = 0; step < steps; step++, values += step_bytes) {
        const VAL *items = x + firsts[step];
        if (known.streams) ct_read_ahead(values, step_bytes);
        CT_UNROLL
        for (int64_t i = 0; i < count; i++) {
            CT_UNROLL
            for (int64_t v = 0; v < SLICE_VECTORS; v++)
                sums[i * SLICE_VECTORS + v] = TYPED(add_products)(
                    sums[i * SLICE_VECTORS + v],
                    TYPED(vec_load)(items + i * CT_SLICE_LANES + v * LANES),
                    values + i * apart + v * LANES * at->value_size, known.stored);
        }
    }
}

/* Sets the rows of a slice of diagonals and of its repeats, `count` at a time, but not the last. */
CT_INLINE void TYPED(sum_repeats)(VAL *y, ct_slice_cursor *at, const VAL *x, VAL constant,
                                  int count, TYPED(slice_traits) known) {
    const int64_t bytes = (int64_t)at->slice->steps * CT_SLICE_LANES * at->value_size;
    for (uint32_t last = at->slice->repeats; at->repeat + count <= last; at->repeat += count) {
        VEC sums[DIAGONAL_TURN * SLICE_VECTORS];
        TYPED(sum_diagonals)
        (sums, at, x + (int64_t)at->repeat * CT_SLICE_LANES, count, known);
        CT_UNROLL
        for (int64_t v = 0; v < (int64_t)count * SLICE_VECTORS; v++)
            TYPED(vec_store)
        (y + at->row + v * LANES, at->value_size ? sums[v] : sums[v] * constant);
        at->values += at->slice->repeats_values ? 0 : count * bytes;
        at->row += (int64_t)count * CT_SLICE_LANES;
    }
}

/* Sums slices up to the first of another kind. Padding has the value zero, so it needs no mask
 * unless it meets an infinity or a NaN: a run without masks stops at a slice whose sums show one.
 */
CT_INLINE void TYPED(sum_run)(ct_slice_cursor *from, const ct_band *band, const ct_operands *dense,
                              TYPED(slice_traits) known) {
    const VAL *x = dense->x, constant = TYPED(constant_of)(&band->packing);
    VAL *y = dense->y;
    const int64_t rows = band->rows;
    ct_slice_cursor at = *from;
    at.value_size = known.value_size;
    while (at.slice < at.end && at.slice->kind == known.kind && at.slice->height == known.height) {
        VEC sums[CT_MOST_TWINS * SLICE_VECTORS];
        const int64_t steps = at.slice->steps;
        if (known.streams) ct_read_ahead(at.slice, 1);
        if (known.streams && at.lane_rows) ct_read_ahead(at.lane_rows + at.row, 1);
        if (known.kind == CT_COLUMNS_DIAGONAL) {
            if (!known.streams) TYPED(sum_repeats)(y, &at, x, constant, DIAGONAL_TURN, known);
            TYPED(sum_repeats)(y, &at, x, constant, 1, known);
            TYPED(sum_diagonals)(sums, &at, x + (int64_t)at.repeat * CT_SLICE_LANES, 1, known);
        } else if (known.masked || (!known.value_size && ct_is_ragged(at.slice))) {
            TYPED(sum_slice)(sums, &at, x, true, known);
        } else {
            TYPED(sum_slice)(sums, &at, x, false, known);
            if (known.value_size && CT_UNLIKELY(TYPED(has_nan)(sums))) break;
        }
        TYPED(store_slice)(y, &at, sums, constant, rows, known.height);
        ct_leave_slice(&at, steps * ct_step_bytes(known.kind),
                       steps * known.height * CT_SLICE_LANES);
    }
    *from = at;
}

#define SUM_RUN(stored, size)                                                                      \
    TYPED(sum_run)                                                                                 \
    (at, band, dense, (TYPED(slice_traits)){kind, height, masked, streams, stored, size})

CT_INLINE void TYPED(sum_packed_run)(ct_slice_cursor *at, const ct_band *band,
                                     const ct_operands *dense, ct_columns_kind kind, int height,
                                     bool masked, bool streams) {
    CT_FOR_PACKING(band->packing.stored, SUM_RUN);
}

/* Defines `name`, and `name`_streamed, which reads ahead. */
#define RUN_KERNEL(name, ...)                                                                      \
    static CT_NOINLINE void TYPED(name)(ct_slice_cursor * at, const ct_band *band,                 \
                                        const ct_operands *dense) {                                \
        TYPED(sum_packed_run)(at, band, dense, __VA_ARGS__);                                       \
    }
#define RUN_KERNELS(name, ...)                                                                     \
    RUN_KERNEL(name, __VA_ARGS__, false) RUN_KERNEL(name##_streamed, __VA_ARGS__, true)

RUN_KERNELS(diagonals, CT_COLUMNS_DIAGONAL, 1, false)
RUN_KERNELS(narrow, CT_COLUMNS_NARROW, 1, false)
RUN_KERNELS(wide, CT_COLUMNS_WIDE, 1, false)
RUN_KERNELS(narrow_pairs, CT_COLUMNS_NARROW, 2, true)
RUN_KERNELS(narrow_triples, CT_COLUMNS_NARROW, 3, true)
RUN_KERNEL(wide_pairs, CT_COLUMNS_WIDE, 2, true, true)
RUN_KERNEL(wide_triples, CT_COLUMNS_WIDE, 3, true, true)
RUN_KERNEL(narrow_masked, CT_COLUMNS_NARROW, 1, true, false)
RUN_KERNEL(wide_masked, CT_COLUMNS_WIDE, 1, true, false)

/* Reading ahead costs up to a tenth while the matrix stays in a shared cache. When it does not, it
 * doubles the speed of slices whose scattered loads of x upset the hardware's prefetcher. */
CT_INLINE bool TYPED(is_streamed)(const ct_band *band, const ct_slice *slice) {
    bool is_scattered = slice->kind != CT_COLUMNS_DIAGONAL && slice->height == 1;
    return band->matrix_bytes > (is_scattered ? CT_PRIVATE_CACHE : CT_SHARED_CACHE);
}

static void TYPED(slices_vector)(const ct_band *band, const ct_operands *dense) {
    static __typeof__(&TYPED(narrow)) const kernels[][CT_MOST_TWINS][2] = {
        [CT_COLUMNS_NARROW] = {{TYPED(narrow), TYPED(narrow_streamed)},
                               {TYPED(narrow_pairs), TYPED(narrow_pairs_streamed)},
                               {TYPED(narrow_triples), TYPED(narrow_triples_streamed)}},
        [CT_COLUMNS_WIDE] = {{TYPED(wide), TYPED(wide_streamed)},
                             {TYPED(wide_pairs), TYPED(wide_pairs)},
                             {TYPED(wide_triples), TYPED(wide_triples)}},
        [CT_COLUMNS_DIAGONAL] = {{TYPED(diagonals), TYPED(diagonals_streamed)}},
    };
    ct_slice_cursor at = ct_first_slice(&band->slices, band->packing.size);
    while (at.slice < at.end) {
        const ct_slice *first = at.slice;
        const bool streams = TYPED(is_streamed)(band, first);
        kernels[first->kind][first->height - 1][streams](&at, band, dense);
        if (at.slice == first && !ct_is_integer(DTYPE))
            (first->kind == CT_COLUMNS_NARROW ? TYPED(narrow_masked)
                                              : TYPED(wide_masked))(&at, band, dense);
    }
}

#undef DIAGONAL_TURN
#undef RUN_KERNEL
#undef RUN_KERNELS
#undef SLICE_VECTORS
#undef SUM_RUN
