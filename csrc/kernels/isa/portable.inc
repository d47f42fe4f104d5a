/* The portable kernels for one type. Needs VAL, DTYPE, TYPED and MUL; undefines the first three. */

CT_INLINE void TYPED(add_multiple)(VAL *restrict y, VAL factor, const VAL *restrict x, int64_t n) {
    for (int64_t k = 0; k < n; k++)
        y[k] += MUL(factor, x[k]);
}

/* One row of y from row `r` of the blocks from `start` to `end`. */
CT_INLINE bool TYPED(gather_row)(const ct_entries *a, const ct_operands *dense, VAL *restrict y,
                                 int64_t start, int64_t end, int64_t r) {
    const VAL *values = a->values, *x = dense->x;
    int64_t height = a->block[0], breadth = a->block[1], bound = dense->x_rows / breadth;
    for (int64_t k = 0; k < dense->width; k++)
        y[k] = 0;
    for (int64_t p = start; p < end; p++) {
        int64_t index = ct_index_once(a->inner, p);
        if (CT_UNLIKELY(!ct_in_range(index, bound))) return false;
        const VAL *row = values + ((p - a->first_entry) * height + r) * breadth;
        const VAL *items = x + index * breadth * dense->x_stride;
        for (int64_t c = 0; c < breadth; c++)
            TYPED(add_multiple)(y, row[c], items + c * dense->x_stride, dense->width);
    }
    return true;
}

CT_INLINE bool TYPED(gather_rows)(const ct_entries a, const ct_operands dense, int64_t first_line,
                                  int64_t end_line, bool is_spmv) {
    VAL *y = dense.y;
    for (int64_t line = first_line, start = a.first_entry, end; line < end_line; line++) {
        if (!ct_read_line_end(&a, line, start, &end)) return false;
        for (int64_t r = 0; r < a.block[0]; r++, y += dense.y_stride) {
            VAL sum; /* which, unlike y, can live in a register */
            if (!TYPED(gather_row)(&a, &dense, is_spmv ? &sum : y, start, end, r)) return false;
            if (is_spmv) *y = sum;
        }
        start = end;
    }
    return true;
}

CT_INLINE bool TYPED(spmv_as)(ct_entries a, ct_operands dense, int64_t first_line, int64_t end_line,
                              ct_dtype index) {
    a.inner.dtype = index;
    a.block[0] = a.block[1] = dense.width = dense.x_stride = dense.y_stride = 1;
    return TYPED(gather_rows)(a, dense, first_line, end_line, true);
}

static CT_NOINLINE bool TYPED(spmv)(const ct_entries *a, const ct_operands *dense,
                                    int64_t first_line, int64_t end_line) {
    return CT_WITH_INDEX(a->inner.dtype, TYPED(spmv_as), *a, *dense, first_line, end_line);
}

static bool TYPED(gather)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                          int64_t end_line) {
    if (dense->width == 1 && a->block[0] * a->block[1] == 1)
        return TYPED(spmv)(a, dense, first_line, end_line);
    return TYPED(gather_rows)(*a, *dense, first_line, end_line, false);
}

CT_INLINE bool TYPED(scatter_as)(const ct_entries a, const ct_operands dense, int64_t first_line,
                                 int64_t end_line, ct_dtype index, int64_t width) {
    const VAL *values = a.values, *x = dense.x;
    VAL *y = dense.y;
    int64_t x_stride = width == 1 ? 1 : dense.x_stride, y_stride = width == 1 ? 1 : dense.y_stride;
    for (int64_t p = a.first_entry; a.step && p < a.end_entry; p++) {
        int64_t row = ct_index_once_as(index, a.outer.data, p * a.step);
        int64_t col = ct_index_once_as(index, a.inner.data, p * a.step);
        if (!ct_in_range(row, dense.y_rows) || !ct_in_range(col, dense.x_rows)) return false;
        TYPED(add_multiple)(y + row * y_stride, *values++, x + col * x_stride, width);
    }
    for (int64_t line = first_line, p = a.first_entry, end; !a.step && line < end_line; line++) {
        if (!ct_read_line_end(&a, line, p, &end)) return false;
        const VAL only = x[line * x_stride], *source = width == 1 ? &only : x + line * x_stride;
        for (; p < end; p++) {
            int64_t row = ct_index_once_as(index, a.inner.data, p);
            if (!ct_in_range(row, dense.y_rows)) return false;
            TYPED(add_multiple)(y + row * y_stride, *values++, source, width);
        }
    }
    return true;
}

static bool TYPED(scatter)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                           int64_t end_line) {
    if (dense->width == 1 && a->inner.dtype == CT_I32)
        return TYPED(scatter_as)(*a, *dense, first_line, end_line, CT_I32, 1);
    return TYPED(scatter_as)(*a, *dense, first_line, end_line, a->inner.dtype, dense->width);
}

static void TYPED(widen)(void *to, ct_dtype from_dtype, const void *from, int64_t n) {
    ct_cast(DTYPE, to, from_dtype, from, ct_item_size(from_dtype), n);
}

#include "kernels/combine.inc"
#include "kernels/select/portable.inc"

static const ct_kernels TYPED(kernels) = {.gather = TYPED(gather),
                                          .scatter = TYPED(scatter),
                                          .widen = TYPED(widen),
                                          .combine = TYPED(combine),
                                          .sift = TYPED(sift),
                                          .sample = TYPED(sample)};

#undef VAL
#undef DTYPE
#undef TYPED
