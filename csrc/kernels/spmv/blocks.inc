/* SpMV on dense blocks. A block is loaded whole and multiplied, lane by lane, by its stretch of x
 * repeated once for each row; the lanes are added up by row once, at the end of a row of blocks. */

#define MAX_BLOCK 64

/* The items of x that go with items `first` and on of a block. */
CT_INLINE VEC TYPED(repeat_x)(const VAL *x, int first, int items, int breadth) {
    if (breadth % LANES == 0) return TYPED(vec_load)(x + first % breadth);
    if (breadth == items && items < LANES) return TYPED(vec_load_part)(x, items);
    VEC repeated = {0};
    CT_UNROLL
    for (int lane = 0; lane < LANES; lane++)
        repeated[lane] = first + lane < items ? x[(first + lane) % breadth] : 0;
    return repeated;
}

CT_INLINE bool TYPED(add_block)(VEC *sums, const ct_entries *a, const ct_operands *dense, int64_t p,
                                int height, int breadth) {
    int items = height * breadth;
    int64_t at;
    if (!TYPED(read_indices)(&at, 1, a->inner.dtype, a->inner.data, p, dense->x_rows / breadth))
        return false;
    const VAL *block = (const VAL *)a->values + (p - a->first_entry) * items;
    const VAL *x = (const VAL *)dense->x + at * breadth;
    CT_UNROLL
    for (int i = 0; i < items; i += LANES) {
        VEC values = i + LANES <= items ? TYPED(vec_load)(block + i)
                                        : TYPED(vec_load_part)(block + i, items - i);
        VEC repeated = breadth == 1 ? TYPED(vec_splat)(*x) : TYPED(repeat_x)(x, i, items, breadth);
        sums[i / LANES] = TYPED(vec_fma)(values, repeated, sums[i / LANES]);
    }
    return true;
}

CT_INLINE bool TYPED(block_rows)(ct_entries a, const ct_operands dense, int64_t first_line,
                                 int64_t end_line, int height, int breadth, ct_dtype index) {
    int vectors = (height * breadth + LANES - 1) / LANES;
    a.inner.dtype = index;
    VAL *y = dense.y;
    for (int64_t line = first_line, p = a.first_entry, end; line < end_line; line++) {
        if (!ct_read_line_end(&a, line, p, &end)) return false;
        VEC even[MAX_BLOCK / LANES], odd[MAX_BLOCK / LANES];
        CT_UNROLL
        for (int v = 0; v < vectors; v++)
            even[v] = odd[v] = (VEC){0};
        for (; vectors <= 4 && p + 2 <= end; p += 2) /* two chains hide the FMA's latency */
            if (!TYPED(add_block)(even, &a, &dense, p, height, breadth) ||
                !TYPED(add_block)(odd, &a, &dense, p + 1, height, breadth))
                return false;
        for (; p < end; p++)
            if (!TYPED(add_block)(even, &a, &dense, p, height, breadth)) return false;
        VAL lanes[MAX_BLOCK];
        CT_UNROLL
        for (int v = 0; v < vectors; v++)
            TYPED(vec_store)(lanes + (int64_t)v * LANES, even[v] + odd[v]);
        for (int r = 0; r < height; r++) {
            VAL sum = 0;
            for (int c = 0; c < breadth; c++)
                sum += lanes[r * breadth + c];
            *y++ = sum;
        }
    }
    return true;
}

/* Any other shape, a row at a time. */
static bool TYPED(any_blocks)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                              int64_t end_line) {
    int64_t height = a->block[0], breadth = a->block[1], bound = dense->x_rows / breadth;
    VAL *y = dense->y;
    for (int64_t line = first_line, start = a->first_entry, end, at; line < end_line; line++) {
        if (!ct_read_line_end(a, line, start, &end)) return false;
        for (int64_t r = 0; r < height; r++) {
            VEC sum = {0};
            for (int64_t p = start; p < end; p++) {
                if (!TYPED(read_indices)(&at, 1, a->inner.dtype, a->inner.data, p, bound))
                    return false;
                const VAL *row =
                    (const VAL *)a->values + ((p - a->first_entry) * height + r) * breadth;
                const VAL *x = (const VAL *)dense->x + at * breadth;
                int64_t n = breadth;
                for (; n >= LANES; n -= LANES, row += LANES, x += LANES)
                    sum = TYPED(vec_fma)(TYPED(vec_load)(row), TYPED(vec_load)(x), sum);
                if (n) sum += TYPED(vec_load_part)(row, n) * TYPED(vec_load_part)(x, n);
            }
            *y++ = TYPED(vec_sum)(sum);
        }
        start = end;
    }
    return true;
}

static bool TYPED(blocks)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                          int64_t end_line) {
#define SHAPE(height, breadth)                                                                     \
    if (a->block[0] == (height) && a->block[1] == (breadth))                                       \
    return CT_WITH_INDEX(a->inner.dtype, TYPED(block_rows), *a, *dense, first_line, end_line,      \
                         height, breadth)
    SHAPE(16, 1);
    SHAPE(8, 1);
    SHAPE(4, 1);
    SHAPE(1, 4);
    SHAPE(1, 8);
    SHAPE(1, 16);
    SHAPE(2, 2);
    SHAPE(3, 3);
    SHAPE(4, 4);
    SHAPE(5, 5);
    SHAPE(6, 6);
    SHAPE(8, 8);
#undef SHAPE
    return TYPED(any_blocks)(a, dense, first_line, end_line);
}

#undef MAX_BLOCK
