/* SpMV on coordinates. Entries sorted by row would each wait for the one before to reach y, so four
 * in one row are summed first. */

CT_INLINE bool TYPED(add_coordinates)(const ct_entries *a, const ct_operands *dense, int64_t p,
                                      int n, ct_dtype index) {
    const VAL *values = (const VAL *)a->values + (p - a->first_entry), *x = dense->x;
    VAL *y = dense->y, products[4];
    int64_t rows[4], column, differences = n < 4;
    CT_UNROLL
    for (int i = 0; i < n; i++) {
        int64_t at = (p + i) * a->step;
        if (!TYPED(read_indices)(rows + i, 1, index, a->outer.data, at, dense->y_rows) ||
            !TYPED(read_indices)(&column, 1, index, a->inner.data, at, dense->x_rows))
            return false;
        products[i] = values[i] * x[column];
        differences |= rows[i] ^ rows[0];
    }
    if (!differences) y[*rows] += (products[0] + products[1]) + (products[2] + products[3]);
    CT_UNROLL
    for (int i = 0; i < n; i++)
        if (differences) y[rows[i]] += products[i];
    return true;
}

CT_INLINE bool TYPED(coordinates_as)(const ct_entries a, const ct_operands dense, ct_dtype index) {
    int64_t p = a.first_entry;
    for (; p + 4 <= a.end_entry; p += 4)
        if (!TYPED(add_coordinates)(&a, &dense, p, 4, index)) return false;
    for (; p < a.end_entry; p++)
        if (!TYPED(add_coordinates)(&a, &dense, p, 1, index)) return false;
    return true;
}

static CT_NOINLINE bool TYPED(coordinates)(const ct_entries *a, const ct_operands *dense,
                                           int64_t first_line, int64_t end_line) {
    (void)first_line, (void)end_line;
    return CT_WITH_INDEX(a->inner.dtype, TYPED(coordinates_as), *a, *dense);
}
