/* SpMV for short rows whose lengths repeat, as on a mesh or in one-hot data. Branches are then
 * predicted, so the least work wins: four entries at a time, and the last few singly. */

CT_INLINE bool TYPED(multiply_four)(TYPED(quad) * products, const char *indices, const VAL *values,
                                    const VAL *x, int64_t bound, ct_dtype index) {
    int64_t at[4];
    if (!TYPED(read_indices)(at, 4, index, indices, 0, bound)) return false;
    memcpy(products, values, sizeof *products);
    *products *= (TYPED(quad)){x[at[0]], x[at[1]], x[at[2]], x[at[3]]};
    return true;
}

CT_INLINE bool TYPED(even_rows_as)(const ct_entries *a, const ct_operands *dense,
                                   int64_t first_line, int64_t end_line, ct_dtype index) {
    const int64_t size = CT_INDEX_SIZE(index), bound = dense->x_rows, last = a->end_entry;
    const char *outer = (const char *)a->outer.data + (first_line + 1) * size,
               *inner = a->inner.data;
    const VAL *values = (const VAL *)a->values - a->first_entry, *x = dense->x;
    __asm__("" : "+r"(values)); /* or gcc subtracts again for every entry */
    VAL *y = dense->y, *y_end = y + (end_line - first_line);
    for (int64_t p = a->first_entry, at; y < y_end; y++, outer += size) {
        int64_t end = ct_index_once_as(index, outer, 0);
        if (CT_UNLIKELY(end < p || end > last)) return false;
        VAL sum = 0;
        int64_t last_four = end - 4;
        if (p <= last_four) {
            TYPED(quad) sums, more;
            if (!TYPED(multiply_four)(&sums, inner + p * size, values + p, x, bound, index))
                return false;
            for (p += 4; p <= last_four; p += 4) {
                if (!TYPED(multiply_four)(&more, inner + p * size, values + p, x, bound, index))
                    return false;
                sums += more;
            }
            sum = TYPED(quad_sum)(&sums);
        }
        CT_UNROLL
        for (int i = 0; i < 3; i++) {
            if (p == end) break;
            if (!TYPED(read_indices)(&at, 1, index, inner, p, bound)) return false;
            sum = TYPED(scalar_fma)(values[p++], x[at], sum);
        }
        *y = sum;
    }
    return true;
}

static CT_NOINLINE bool TYPED(even_rows)(const ct_entries *a, const ct_operands *dense,
                                         int64_t first_line, int64_t end_line) {
    return CT_WITH_INDEX(a->inner.dtype, TYPED(even_rows_as), a, dense, first_line, end_line);
}
