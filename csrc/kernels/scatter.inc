/* The walk of the `scatter` kernel, over columns or coordinates. Needs VAL, TYPED, and
 * ADD_MULTIPLE(y, factor, x, n), which it undefines. */

CT_INLINE bool TYPED(scatter_as)(const ct_entries a, const ct_operands dense, int64_t first_line,
                                 int64_t end_line, ct_dtype index, int64_t width) {
    const VAL *values = a.values, *x = dense.x;
    VAL *y = dense.y;
    int64_t x_stride = width == 1 ? 1 : dense.x_stride, y_stride = width == 1 ? 1 : dense.y_stride;
    for (int64_t p = a.first_entry; a.step && p < a.end_entry; p++) {
        int64_t row = ct_index_once_as(index, a.outer.data, p * a.step);
        int64_t col = ct_index_once_as(index, a.inner.data, p * a.step);
        if (!ct_in_range(row, dense.y_rows) || !ct_in_range(col, dense.x_rows)) return false;
        ADD_MULTIPLE(y + row * y_stride, *values++, x + col * x_stride, width);
    }
    for (int64_t line = first_line, p = a.first_entry, end; !a.step && line < end_line; line++) {
        if (!ct_read_line_end(&a, line, p, &end)) return false;
        const VAL only = x[line * x_stride], *source = width == 1 ? &only : x + line * x_stride;
        for (; p < end; p++) {
            int64_t row = ct_index_once_as(index, a.inner.data, p);
            if (!ct_in_range(row, dense.y_rows)) return false;
            ADD_MULTIPLE(y + row * y_stride, *values++, source, width);
        }
    }
    return true;
}

#undef ADD_MULTIPLE
