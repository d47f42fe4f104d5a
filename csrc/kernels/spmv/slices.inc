/* SpMV on the packed layout of formats/packed/packed.h. The plan owns its indices: nothing is
 * checked. */

#define SLICE_VECTORS (CT_SLICE_LANES / LANES)
#define STREAMED_PLAN (4 << 20) /* bytes; reading ahead costs a smaller one about 5% */

/* The items of x for vector `v` of a step, or of CT_QUAD steps. */
CT_INLINE void TYPED(gather_steps)(VEC *items, const VAL *x, const char *columns, int64_t v,
                                   ct_columns_kind kind) {
    int64_t at[LANES];
    if (kind == CT_COLUMNS_DIAGONAL) {
        *items = TYPED(vec_load)(x + *(const uint32_t *)columns + v * LANES);
        return;
    }
    int size = kind == CT_COLUMNS_NARROW ? 2 : 4;
    TYPED(read_unchecked)(at, columns + v * LANES * size, size);
    if (kind == CT_COLUMNS_QUADS)
        TYPED(vec_gather_quads)(items, x, at);
    else
        *items = TYPED(vec_gather)(x, at);
}

CT_INLINE VEC TYPED(add_products)(VEC sum, VEC items, const char *values, ct_dtype stored) {
    if (stored == CT_BOOL) return sum + items;
    VEC factors =
        stored == DTYPE ? TYPED(vec_load)((const VAL *)values) : TYPED(vec_widen)(stored, values);
    return TYPED(vec_fma)(factors, items, sum);
}

CT_INLINE void TYPED(sum_slice)(VEC *sums, const ct_slice_cursor *at, const VAL *x, ct_dtype stored,
                                int64_t value_size, ct_columns_kind kind, bool ragged,
                                bool streams) {
    const int64_t steps = kind == CT_COLUMNS_QUADS ? CT_QUAD : 1;
    const char *columns = at->columns, *values = at->values;
    const char *end = columns + at->slice->steps * ct_step_bytes(kind);
    VEC left[SLICE_VECTORS];
    CT_UNROLL
    for (int v = 0; v < SLICE_VECTORS; v++) {
        sums[v] = (VEC){0};
        left[v] = TYPED(vec_widen)(CT_U8, at->slice->lengths + (int64_t)v * LANES);
    }
    if (kind == CT_COLUMNS_NARROW) x += at->slice->base;
    __asm__("" : "+r"(x)); /* or gcc adds the base to every index instead */
    for (VEC step = {0}; columns < end; step += (VAL)steps) {
        if (streams) {
            ct_read_ahead(columns, 1);
            ct_read_ahead(values, steps * CT_SLICE_LANES * value_size);
        }
        CT_UNROLL
        for (int64_t v = 0; v < SLICE_VECTORS; v++) {
            VEC items[CT_QUAD], sum = steps == 1 ? sums[v] : (VEC){0};
            TYPED(gather_steps)(items, x, columns, v, kind);
            if (ragged && steps == 1) *items = TYPED(vec_keep)(*items, step < left[v]);
            CT_UNROLL
            for (int64_t i = 0; i < steps; i++)
                sum = TYPED(add_products)(
                    sum, items[i], values + (i * CT_SLICE_LANES + v * LANES) * value_size, stored);
            sums[v] = steps == 1 ? sum : sums[v] + TYPED(vec_keep)(sum, step < left[v]);
        }
        columns += steps * ct_step_bytes(kind);
        values += steps * CT_SLICE_LANES * value_size;
    }
}

CT_INLINE void TYPED(store_slice)(VAL *y, const ct_slice_cursor *at, const VEC *sums,
                                  int64_t rows) {
    bool whole = !at->lane_rows && at->row + CT_SLICE_LANES <= rows;
    VAL lanes[CT_SLICE_LANES], *to = whole ? y + at->row : lanes;
    CT_UNROLL
    for (int v = 0; v < SLICE_VECTORS; v++)
        TYPED(vec_store)(to + (int64_t)v * LANES, sums[v]);
    if (at->lane_rows && !at->slice->adding) {
        CT_UNROLL
        for (int lane = 0; lane < CT_SLICE_LANES; lane++)
            y[at->lane_rows[at->row + lane]] = lanes[lane];
    } else if (at->lane_rows && at->slice->adding == UINT8_MAX) {
        CT_UNROLL
        for (int lane = 0; lane < CT_SLICE_LANES; lane++)
            y[at->lane_rows[at->row + lane]] += lanes[lane];
    } else if (!whole) {
        for (int lane = 0; lane < CT_SLICE_LANES && ct_lane_row(at, lane) < rows; lane++) {
            VAL *sum = y + ct_lane_row(at, lane);
            *sum = at->slice->adding >> lane & 1 ? *sum + lanes[lane] : lanes[lane];
        }
    }
}

CT_INLINE void TYPED(sum_band)(const ct_packed *packed, const ct_band *band,
                               const ct_operands *dense, ct_dtype stored, int value_size,
                               bool streams) {
    const ct_packed a = {.value_size = value_size};
    const VAL *x = dense->x, constant = (VAL)packed->constant;
    VAL *y = dense->y;
    int64_t rows = band->rows;
    for (ct_slice_cursor at = ct_first_slice(band); at.slice < at.end; ct_next_slice(&a, &at)) {
        VEC sums[SLICE_VECTORS];
        if (streams) ct_read_ahead(at.slice, 1);
        if (streams && at.lane_rows) ct_read_ahead(at.lane_rows + at.row, 1);
#define SUM(kind, ragged) TYPED(sum_slice)(sums, &at, x, stored, value_size, kind, ragged, streams)
        if (at.slice->kind == CT_COLUMNS_DIAGONAL)
            SUM(CT_COLUMNS_DIAGONAL, false);
        else if (at.slice->kind == CT_COLUMNS_QUADS)
            SUM(CT_COLUMNS_QUADS, true);
        else if (at.slice->kind == CT_COLUMNS_NARROW)
            at.slice->ragged ? SUM(CT_COLUMNS_NARROW, true) : SUM(CT_COLUMNS_NARROW, false);
        else
            at.slice->ragged ? SUM(CT_COLUMNS_WIDE, true) : SUM(CT_COLUMNS_WIDE, false);
#undef SUM
        CT_UNROLL
        for (int v = 0; v < SLICE_VECTORS; v++)
            if (!value_size) sums[v] *= constant;
        TYPED(store_slice)(y, &at, sums, rows);
    }
}

static void TYPED(sliced_vector)(const ct_packed *a, const ct_band *band,
                                 const ct_operands *dense) {
#define SUM(stored, size)                                                                          \
    (a->storage.length > STREAMED_PLAN ? TYPED(sum_band)(a, band, dense, stored, size, true)       \
                                       : TYPED(sum_band)(a, band, dense, stored, size, false))
    switch (a->stored) {
    case CT_BOOL: SUM(CT_BOOL, 0); break;
    case CT_I8: SUM(CT_I8, 1); break;
    case CT_I16: SUM(CT_I16, 2); break;
    case CT_F16: SUM(CT_F16, 2); break;
    case CT_F32: SUM(CT_F32, 4); break;
    default:
        if (sizeof(VAL) == 8)
            SUM(DTYPE, sizeof(VAL));
        else /* a float32 layer with float64 weights */
            TYPED(sliced_spmm)(a, band, dense);
    }
#undef SUM
}

#undef SLICE_VECTORS
#undef STREAMED_PLAN
