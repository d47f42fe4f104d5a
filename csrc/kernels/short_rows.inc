/* SpMV for short rows, where a loop for each row would spend its time on mispredicted branches.
 * A strip of rows goes through two passes: one multiplies all its entries with no regard to rows,
 * and one sums each row of products with masked loads, a vector of rows at a time. */

#define STRIP_ENTRIES 1024
#define STRIP_ROWS 256

CT_INLINE bool TYPED(multiply_entries)(VAL *restrict products, const ct_entries a,
                                       const ct_operands dense, int64_t start, int64_t n,
                                       ct_dtype index) {
    const VAL *values = (const VAL *)a.values + (start - a.first_entry), *x = dense.x;
    int64_t i = 0, at[LANES];
    for (; i + LANES <= n; i += LANES) {
        if (!TYPED(read_indices)(at, LANES, index, a.inner.data, start + i, dense.x_rows))
            return false;
        TYPED(vec_store)(products + i, TYPED(vec_load)(values + i) * TYPED(vec_gather)(x, at));
    }
    TYPED(vec_store)(products + i, (VEC){0}); /* so that masked loads meet no undefined bytes */
    TYPED(vec_store)(products + i + LANES, (VEC){0});
    TYPED(vec_store)(products + i + 2 * LANES, (VEC){0});
    for (; i < n; i++) {
        if (!TYPED(read_indices)(at, 1, index, a.inner.data, start + i, dense.x_rows)) return false;
        products[i] = values[i] * x[at[0]];
    }
    return true;
}

/* Up to `reach` vectors are summed without a branch. */
CT_INLINE VEC TYPED(sum_products)(const VAL *products, int64_t n, int reach) {
    VEC sum = {0};
    bool has_more = n > (int64_t)reach * LANES;
    for (; CT_UNLIKELY(n > (int64_t)reach * LANES); n -= reach * LANES, products += reach * LANES)
        sum += reach == 1 ? TYPED(vec_load)(products)
                          : TYPED(vec_load)(products) + TYPED(vec_load)(products + LANES);
    VEC rest = TYPED(vec_keep)(TYPED(vec_load)(products), TYPED(first_lanes)(n));
    if (reach == 2)
        rest += TYPED(vec_keep)(TYPED(vec_load)(products + LANES), TYPED(first_lanes)(n - LANES));
    return has_more ? sum + rest : rest;
}

CT_INLINE void TYPED(sum_rows)(VAL *y, const VAL *products, const int32_t *starts, int64_t rows,
                               int reach) {
    for (int64_t row = 0; row < rows; row += LANES, starts += LANES) {
        VEC sums[LANES];
        CT_UNROLL for (int i = 0; i < LANES; i++) sums[i] =
            TYPED(sum_products)(products + starts[i], (int64_t)starts[i + 1] - starts[i], reach);
        if (row + LANES <= rows)
            TYPED(vec_store)(y + row, TYPED(vec_sum_each)(sums));
        else
            TYPED(vec_store_part)(y + row, TYPED(vec_sum_each)(sums), rows - row);
    }
}

/* Finds how many of the next rows fit in a strip, and where each starts in it. -1 on a bad pointer.
 * The pointers are copied and then checked, so it does not matter how often the copying reads them.
 */
CT_INLINE int64_t TYPED(cut_strip)(int32_t *restrict starts, const ct_entries *a, int64_t line,
                                   int64_t rows, int64_t start) {
    ct_array outer = a->outer;
    uint32_t too_far = (uint32_t)ct_min(STRIP_ENTRIES, a->end_entry - start) + 1, falls = 0;
    starts[0] = 0;
    for (int64_t i = 1; outer.dtype == CT_I32 && i <= rows; i++) {
        uint32_t offset = ((const uint32_t *)outer.data)[line + i] - (uint32_t)start;
        starts[i] = (int32_t)(offset < too_far ? offset : too_far);
    }
    for (int64_t i = 1; outer.dtype != CT_I32 && i <= rows; i++) {
        uint64_t offset = (uint64_t)ct_index(outer, line + i) - (uint64_t)start;
        starts[i] = (int32_t)(offset < too_far ? offset : too_far);
    }
    __asm__ volatile("" ::"r"(starts) : "memory");
    int32_t fitting = 0;
    for (int64_t i = 1; i <= rows; i++) {
        falls |= starts[i] < starts[i - 1];
        fitting += starts[i] < (int32_t)too_far;
    }
    for (int i = 1; i <= LANES; i++)
        starts[fitting + i] = starts[fitting];
    return falls ? -1 : fitting;
}

static bool TYPED(short_rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                              int64_t end_line) {
    alignas(VEC_BYTES) VAL products[STRIP_ENTRIES + 3 * LANES];
    int32_t starts[STRIP_ROWS + LANES + 1];
    int64_t guess = ct_min(STRIP_ROWS, (STRIP_ENTRIES / (a->mean_line + 1) + 7) & ~7);
    int64_t start = a->first_entry;
    for (int64_t line = first_line, rows, end; line < end_line; line += rows, start = end) {
        VAL *y = (VAL *)dense->y + (line - first_line);
        rows = TYPED(cut_strip)(starts, a, line, ct_min(guess, end_line - line), start);
        if (rows < 0) return false;
        if (rows == 0) { /* a row longer than a strip */
            ct_entries row = *a;
            ct_operands into = *dense;
            row.values = (const VAL *)a->values + (start - a->first_entry);
            row.first_entry = start;
            into.y = y;
            rows = 1;
            if (!ct_read_line_end(a, line, start, &end) ||
                !TYPED(long_rows)(&row, &into, line, line + 1))
                return false;
            continue;
        }
        end = start + starts[rows];
        if (!CT_WITH_INDEX(a->inner.dtype, TYPED(multiply_entries), products, *a, *dense, start,
                           end - start))
            return false;
        if (4 * a->mean_line < 3 * (int64_t)LANES)
            TYPED(sum_rows)(y, products, starts, rows, 1);
        else
            TYPED(sum_rows)(y, products, starts, rows, 2);
    }
    return true;
}

#undef STRIP_ENTRIES
#undef STRIP_ROWS
