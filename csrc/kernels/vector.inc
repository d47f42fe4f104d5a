/* The vector kernels for one type, and the choice among them. The choice rests on the whole matrix,
 * never on the range at hand. Needs VAL, DTYPE and TYPED, which it undefines. */
#include "kernels/vec.inc"
#include "kernels/widen.inc"

#include "kernels/blocks.inc"
#include "kernels/combine.inc"
#include "kernels/long_rows.inc"
#include "kernels/spmm.inc"

#ifdef NARROWER_ISA
static bool TYPED(short_rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                              int64_t end_line) {
    return NARROWER_ISA.kernels[DTYPE]->gather(a, dense, first_line, end_line);
}
#else
#include "kernels/short_rows.inc"
#include "kernels/sliced.inc"
#endif

static bool TYPED(gather)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                          int64_t end_line) {
    ct_kernel kernel = dense->width > 1                ? TYPED(spmm)
                       : a->block[0] * a->block[1] > 1 ? TYPED(blocks)
                       : a->mean_line < 5 * LANES      ? TYPED(short_rows)
                                                       : TYPED(long_rows);
    return kernel(a, dense, first_line, end_line);
}

static bool TYPED(complex_gather)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                                  int64_t end_line) {
    ct_kernel kernel = a->block[0] * a->block[1] > 1
                           ? ct_isa_portable.kernels[DTYPE == CT_F32 ? CT_C64 : CT_C128]->gather
                       : dense->width > 1 ? TYPED(complex_spmm)
                                          : TYPED(complex_rows);
    return kernel(a, dense, first_line, end_line);
}

CT_INLINE void TYPED(add_multiple)(VAL *y, VAL factor, const VAL *x, int64_t n) {
    if (n == 1) {
        *y = TYPED(scalar_fma)(factor, *x, *y);
        return;
    }
    VEC factors = TYPED(vec_splat)(factor);
    for (; n >= LANES; n -= LANES, x += LANES, y += LANES)
        TYPED(vec_store)(y, TYPED(vec_fma)(factors, TYPED(vec_load)(x), TYPED(vec_load)(y)));
    for (int64_t k = 0; k < n && k < LANES - 1; k++)
        y[k] = TYPED(scalar_fma)(factor, x[k], y[k]);
}

#define ADD_MULTIPLE TYPED(add_multiple)
#include "kernels/scatter.inc"

CT_INLINE bool TYPED(scatter_vector)(const ct_entries *a, const ct_operands *dense,
                                     int64_t first_line, int64_t end_line, ct_dtype index) {
    return TYPED(scatter_as)(*a, *dense, first_line, end_line, index, 1);
}

static bool TYPED(scatter)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                           int64_t end_line) {
    if (dense->width > 1)
        return TYPED(scatter_as)(*a, *dense, first_line, end_line, a->inner.dtype, dense->width);
    return CT_WITH_INDEX(a->inner.dtype, TYPED(scatter_vector), a, dense, first_line, end_line);
}

static void TYPED(sliced)(const ct_sliced *a, const ct_band *band, const ct_operands *dense) {
#ifdef NARROWER_ISA
    if (dense->width < LANES) NARROWER_ISA.kernels[DTYPE]->sliced(a, band, dense);
#else
    if (dense->width == 1) TYPED(sliced_spmv)(a, band, dense);
#endif
    else
        TYPED(sliced_spmm)(a, band, dense);
}

static const ct_kernels TYPED(kernels) = {TYPED(gather), TYPED(scatter), TYPED(sliced),
                                          TYPED(widen), TYPED(combine)};
static const ct_kernels TYPED(complex_kernels) = {.gather = TYPED(complex_gather)};

#undef VAL
#undef DTYPE
#undef TYPED
