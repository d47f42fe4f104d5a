/* SpMV on the packed layout of formats/sliced.h. The plan owns its indices: nothing is checked. */

#define SLICE_VECTORS (CT_SLICE_LANES / LANES)

/* Two indices come with each load, since loads are what this loop waits for. */
CT_INLINE VEC TYPED(gather_step)(const VAL *x, const char *columns, int v, ct_columns_kind kind) {
    if (kind == CT_COLUMNS_RUN)
        return TYPED(vec_load)(x + *(const uint32_t *)columns + (int64_t)v * LANES);
    int64_t at[LANES];
    CT_UNROLL for (int64_t lane = 0; lane < LANES; lane += 2) {
        int bits = kind == CT_COLUMNS_NARROW ? 16 : 32;
        uint64_t pair = 0;
        memcpy(&pair, columns + ((int64_t)v * LANES + lane) * bits / 8, (size_t)bits / 4);
        __asm__("" : "+r"(pair));
        at[lane] = (int64_t)(pair & ((1ULL << bits) - 1));
        at[lane + 1] = (int64_t)(pair >> bits);
    }
    return TYPED(vec_gather)(x, at);
}

CT_INLINE void TYPED(sum_slice)(VEC *sums, const ct_slice_cursor *at, const VAL *x, ct_dtype stored,
                                int64_t value_size, ct_columns_kind kind, bool ragged) {
    const char *columns = at->columns, *values = at->values;
    const char *end = columns + at->slice->steps * ct_step_bytes(kind);
    VEC left[SLICE_VECTORS];
    CT_UNROLL for (int v = 0; v < SLICE_VECTORS; v++) {
        sums[v] = (VEC){0};
        left[v] = TYPED(vec_widen)(CT_U8, at->slice->lengths + (int64_t)v * LANES);
    }
    if (kind == CT_COLUMNS_NARROW) x += at->slice->base;
    __asm__("" : "+r"(x)); /* or gcc adds the base to every index instead */
    for (VEC step = {0}; columns < end; columns += ct_step_bytes(kind), step += 1) {
        CT_UNROLL for (int v = 0; v < SLICE_VECTORS; v++, values += LANES * value_size) {
            VEC items = TYPED(gather_step)(x, columns, v, kind);
            if (ragged) items = TYPED(vec_keep)(items, step < left[v]);
            if (!value_size)
                sums[v] += items;
            else
                sums[v] = TYPED(vec_fma)(stored == DTYPE ? TYPED(vec_load)((const VAL *)values)
                                                         : TYPED(vec_widen)(stored, values),
                                         items, sums[v]);
        }
    }
}

CT_INLINE void TYPED(store_slice)(VAL *y, const ct_slice_cursor *at, const VEC *sums,
                                  int64_t rows) {
    bool whole = !at->lane_rows && at->row + CT_SLICE_LANES <= rows;
    VAL lanes[CT_SLICE_LANES], *to = whole ? y + at->row : lanes;
    CT_UNROLL for (int v = 0; v < SLICE_VECTORS; v++)
        TYPED(vec_store)(to + (int64_t)v * LANES, sums[v]);
    if (at->lane_rows) {
        CT_UNROLL for (int lane = 0; lane < CT_SLICE_LANES; lane++)
            y[at->lane_rows[at->row + lane]] += lanes[lane];
    } else if (!whole) {
        memcpy(y + at->row, lanes, (size_t)(rows - at->row) * sizeof(VAL));
    }
}

CT_INLINE void TYPED(sum_band)(const ct_sliced *packed, const ct_band *band,
                               const ct_operands *dense, ct_dtype stored, int value_size) {
    const ct_sliced a = {.value_size = value_size};
    const VAL *x = dense->x, constant = (VAL)packed->constant;
    VAL *y = dense->y;
    int64_t rows = band->rows;
    if (band->lane_rows) memset(y, 0, (size_t)rows * sizeof(VAL));
    for (ct_slice_cursor at = ct_first_slice(band); at.slice < at.end; ct_next_slice(&a, &at)) {
        VEC sums[SLICE_VECTORS];
#define SUM(kind, ragged) TYPED(sum_slice)(sums, &at, x, stored, value_size, kind, ragged)
        if (at.slice->kind == CT_COLUMNS_RUN)
            SUM(CT_COLUMNS_RUN, false);
        else if (at.slice->kind == CT_COLUMNS_NARROW)
            at.slice->ragged ? SUM(CT_COLUMNS_NARROW, true) : SUM(CT_COLUMNS_NARROW, false);
        else
            at.slice->ragged ? SUM(CT_COLUMNS_WIDE, true) : SUM(CT_COLUMNS_WIDE, false);
#undef SUM
        CT_UNROLL for (int v = 0; v < SLICE_VECTORS; v++) if (!value_size) sums[v] *= constant;
        TYPED(store_slice)(y, &at, sums, rows);
    }
}

static void TYPED(sliced_spmv)(const ct_sliced *a, const ct_band *band, const ct_operands *dense) {
    switch (a->stored) {
    case CT_BOOL: TYPED(sum_band)(a, band, dense, CT_BOOL, 0); break;
    case CT_I8: TYPED(sum_band)(a, band, dense, CT_I8, 1); break;
    case CT_I16: TYPED(sum_band)(a, band, dense, CT_I16, 2); break;
    case CT_F16: TYPED(sum_band)(a, band, dense, CT_F16, 2); break;
    case CT_F32: TYPED(sum_band)(a, band, dense, CT_F32, 4); break;
    default:
        if (DTYPE == CT_F64)
            TYPED(sum_band)(a, band, dense, DTYPE, sizeof(VAL));
        else /* a float32 layer with float64 weights */
            TYPED(sliced_spmm)(a, band, dense);
    }
}

#undef SLICE_VECTORS
