/* Products on the windows of formats/packed/windows.h. The plan owns them: nothing is checked.
 *
 * The copy of a matrix x is in blocks: a vector of hot items for each of its columns, then the next
 * such block. A step reads its picks and values once, and uses them for every column. */

/* Constants that a loop is built for. */
typedef struct {
    int lanes; /* of the layout; LANES, or else the plan meets a type that it was not packed for */
    int columns; /* of the copy: 1 or MOST_COLUMNS */
    ct_dtype stored;
    int value_size;
} TYPED(window_traits);

#define WINDOW_PARTS(known) ((known).lanes > LANES ? 2 : 1) /* vectors in a step */
#define ITEM sizeof(VAL)
#define MOST_COLUMNS (CT_NARROW_ROW / (int)ITEM)

/* Turns `count` vectors that each hold a column into the same items row after row, or back. */
CT_INLINE void TYPED(transpose)(VEC *v, int count, bool to_rows) {
    MASK picks[2];
    CT_UNROLL
    for (int lane = 0; lane < 2 * LANES; lane++)
        picks[lane / LANES][lane % LANES] =
            to_rows ? lane / 2 + lane % 2 * LANES : lane % LANES * 2 + lane / LANES;
    CT_UNROLL
    for (int round = 0; round < __builtin_ctz(count); round++) {
        VEC old[MOST_COLUMNS];
        CT_UNROLL
        for (int i = 0; i < count; i++)
            old[i] = v[i];
        CT_UNROLL
        for (int i = 0; i < count; i++) {
            int half = to_rows ? i % 2 : 2 * i / count, low = to_rows ? i / 2 : 2 * i % count;
            int high = low + (to_rows ? count / 2 : 1);
            v[i] = (VEC)vec_pick((vec_items)old[low], (vec_items)old[high], (vec_items)picks[half],
                                 (vec_lanes)~0U, ITEM);
        }
    }
}

CT_INLINE void TYPED(copy_hot_items)(VAL *copy, const ct_windows *w, const VAL *x) {
    for (const ct_stretch *s = w->stretches, *end = s + w->stretch_count; s < end; s++) {
        const ct_stretch stretch = *s;
        CT_UNROLL
        for (int first = 0; first < CT_STRETCH; first += LANES) {
            unsigned hot = stretch.hot >> first & ((1U << LANES) - 1);
            const void *from = (const void *)((uintptr_t)(x + stretch.first) + first * ITEM);
            TYPED(vec_store)(copy, (VEC)vec_load_chosen(from, hot, ITEM));
            copy += __builtin_popcount(hot);
        }
    }
}

CT_INLINE void TYPED(copy_hot_rows)(VAL *copy, const ct_windows *w, const ct_operands *dense,
                                    int64_t columns) {
    const VAL *x = dense->x;
    const int64_t stride = dense->x_stride, width = dense->width;
    VAL *next = copy;
    for (const ct_stretch *s = w->stretches, *end = s + w->stretch_count; s < end; s++) {
        for (uint32_t hot = s->hot, first = s->first; hot; hot &= hot - 1, next += columns) {
            const VAL *row = x + (first + __builtin_ctz(hot)) * stride;
            if (width == columns)
                memcpy(next, row, columns * ITEM);
            else
                TYPED(vec_store)(next, TYPED(vec_load_part)(row, width));
        }
    }
    for (VAL *block = copy; block < next; block += columns * LANES) {
        VEC v[MOST_COLUMNS];
        CT_UNROLL
        for (int64_t i = 0; i < columns; i++)
            v[i] = TYPED(vec_load)(block + i * LANES);
        TYPED(transpose)(v, (int)columns, false);
        CT_UNROLL
        for (int64_t i = 0; i < columns; i++)
            TYPED(vec_store)(block + i * LANES, v[i]);
    }
}

/* `window` is the first vector of one column; its others are a block apart. */
CT_INLINE VEC TYPED(pick_items)(const VAL *window, vec_items picks, vec_lanes busy,
                                TYPED(window_traits) known) {
    vec_items v[4];
    CT_UNROLL
    for (int64_t i = 0; i < 2 * known.lanes / LANES; i++)
        v[i] = (vec_items)TYPED(vec_load)(window + i * known.columns * LANES);
    if (known.lanes > LANES) return (VEC)vec_pick_of_four(v, picks, busy);
    return (VEC)vec_pick(v[0], v[known.lanes == LANES], picks, busy, ITEM);
}

/* Idle lanes get a zero for their item of x and for their value, so that no NaN reaches them. */
CT_INLINE void TYPED(add_step)(VEC *sums, const VAL *copy, const char *step, const char **values,
                               TYPED(window_traits) known) {
    const int parts = WINDOW_PARTS(known);
    const VAL *window =
        copy + (int64_t)ct_step_field(step, ct_start_offset(known.lanes)) * known.columns;
    CT_UNROLL
    for (int part = 0; part < parts; part++) {
        const char *bits = step + ct_busy_offset(known.lanes) + part;
        const bool padded = ct_pads_values(known.value_size);
        const vec_lanes busy = vec_read_lanes(bits, ITEM);
        vec_items picks = vec_read_picks(step, known.lanes, part, ITEM);
        VEC factors = known.value_size ? TYPED(load_stored)(known.stored, *values) : (VEC){0};
        if (!padded) factors = (VEC)vec_spread((vec_items)factors, busy, ITEM);
        uint32_t word; /* that ends with the bits: moving them out of a mask register is slower */
        memcpy(&word, bits + LANES / 8 - sizeof word, sizeof word);
        int count = __builtin_popcount(word >> (32 - LANES));
        *values += (int64_t)(padded ? known.lanes / parts : count) * known.value_size;
        CT_UNROLL
        for (int64_t column = 0; column < known.columns; column++) {
            VEC items = TYPED(pick_items)(window + column * LANES, picks, busy, known);
            VEC *sum = sums + (int64_t)part * known.columns + column;
            *sum = known.value_size ? TYPED(vec_fma)(factors, items, *sum) : *sum + items;
        }
    }
}

/* Sets the `count` rows of y from lane `top` on, from one vector for each column. */
CT_INLINE void TYPED(store_group)(const ct_operands *dense, const uint16_t *lane_rows, int64_t top,
                                  int64_t count, VEC *sums, int64_t columns) {
    VAL *y = dense->y, tile[MOST_COLUMNS * LANES];
    const int64_t stride = columns == 1 ? 1 : dense->y_stride;
    TYPED(transpose)(sums, (int)columns, true);
    if (!lane_rows && count >= LANES && stride == columns && dense->width == columns) {
        CT_UNROLL
        for (int64_t i = 0; i < columns; i++)
            TYPED(vec_store)(y + top * columns + i * LANES, sums[i]);
        return;
    }
    CT_UNROLL
    for (int64_t i = 0; i < columns; i++)
        TYPED(vec_store)(tile + i * LANES, sums[i]);
    if (lane_rows && count >= LANES && dense->width == columns) {
        CT_UNROLL
        for (int64_t lane = 0; lane < LANES; lane++)
            memcpy(y + lane_rows[top + lane] * stride, tile + lane * columns, columns * ITEM);
        return;
    }
    for (int64_t lane = 0; lane < ct_min(count, LANES); lane++) {
        VAL *row = y + (lane_rows ? lane_rows[top + lane] : top + lane) * stride;
        if (columns == 1 || dense->width == columns)
            memcpy(row, tile + lane * columns, columns * ITEM);
        else
            TYPED(vec_store_part)
        (row, TYPED(vec_load_part)(tile + lane * columns, dense->width), dense->width);
    }
}

CT_INLINE void TYPED(sum_groups)(const ct_band *band, const ct_operands dense, const VAL *copy,
                                 TYPED(window_traits) known) {
    const ct_windows w = band->windows;
    const VAL constant = TYPED(constant_of)(&band->packing);
    const char *step = w.steps, *values = w.values;
    const uint32_t *steps = w.group_steps;
    const int parts = WINDOW_PARTS(known), vectors = parts * known.columns;
    for (int64_t top = 0, rows = band->rows; top < rows; top += known.lanes) {
        VEC sums[2 * MOST_COLUMNS], other = {0};
        CT_UNROLL
        for (int i = 0; i < vectors; i++)
            sums[i] = (VEC){0};
        const char *end = step + (int64_t)*steps++ * known.lanes;
        /* A lone sum would wait for itself, so two take turns. */
        for (; vectors == 1 && step + known.lanes < end; step += (int64_t)2 * known.lanes) {
            ct_read_ahead(step, 1);
            ct_read_ahead(values, (int64_t)2 * known.lanes * known.value_size);
            TYPED(add_step)(sums, copy, step, &values, known);
            TYPED(add_step)(&other, copy, step + known.lanes, &values, known);
        }
        for (; step < end; step += known.lanes) {
            if (vectors > 1) ct_read_ahead(step, 1);
            if (vectors > 1) ct_read_ahead(values, (int64_t)known.lanes * known.value_size);
            TYPED(add_step)(sums, copy, step, &values, known);
        }
        if (vectors == 1) sums[0] += other;
        CT_UNROLL
        for (int i = 0; i < vectors; i++)
            if (!known.value_size) sums[i] *= constant;
        CT_UNROLL
        for (int64_t part = 0, first = top; part < parts; part++, first += LANES)
            TYPED(store_group)
        (&dense, w.lane_rows, first, ct_min(rows, top + known.lanes) - first,
         sums + part * known.columns, known.columns);
    }
}

CT_INLINE void TYPED(multiply_windows)(const ct_band *band, const ct_operands *dense, VAL *copy,
                                       int lanes, int columns) {
    if (columns > 1 && (lanes < LANES || ct_is_integer(DTYPE))) return; /* see ct_packed_suits */
    if (columns == 1)
        TYPED(copy_hot_items)(copy, &band->windows, dense->x);
    else
        TYPED(copy_hot_rows)(copy, &band->windows, dense, columns);
#define SUM(stored, size)                                                                          \
    TYPED(sum_groups)(band, *dense, copy, (TYPED(window_traits)){lanes, columns, stored, size})
    CT_FOR_PACKING(band->packing.stored, SUM);
#undef SUM
}

#define WINDOW_KERNEL(name, lanes, columns)                                                        \
    static CT_NOINLINE void TYPED(name)(const ct_band *band, const ct_operands *dense,             \
                                        VAL *copy) {                                               \
        TYPED(multiply_windows)(band, dense, copy, lanes, columns);                                \
    }
WINDOW_KERNEL(vector_on_8, 8, 1)
WINDOW_KERNEL(vector_on_16, 16, 1)
WINDOW_KERNEL(matrix_on_8, 8, MOST_COLUMNS)
WINDOW_KERNEL(matrix_on_16, 16, MOST_COLUMNS)

static void TYPED(windows)(const ct_band *band, const ct_operands *dense, void *copy) {
    const bool on_8 = band->windows.lanes == 8;
    if (dense->width == 1)
        (on_8 ? TYPED(vector_on_8) : TYPED(vector_on_16))(band, dense, copy);
    else
        (on_8 ? TYPED(matrix_on_8) : TYPED(matrix_on_16))(band, dense, copy);
}

#undef MOST_COLUMNS
#undef WINDOW_KERNEL
#undef WINDOW_PARTS
#undef ITEM
