/* The vector kernels for one type, and the choice among them. The choice rests on the whole matrix,
 * never on the range at hand. Needs VAL, DTYPE and TYPED, which it undefines.
 *
 * An instruction set that names a NARROWER_ISA leaves to it what cannot fill its vectors, and the
 * kernels that wait on scalar loads of x. It alone has windows. */
#include "kernels/isa/vec_common.inc"
#include "kernels/spmm/strip.inc"

#include "kernels/combine.inc"
#include "kernels/select/sample.inc"
#include "kernels/select/sift.inc"
#include "kernels/spmm/rows.inc"
#include "kernels/spmm/scatter.inc"
#include "kernels/spmv/blocks.inc"

#define COMPLEX_DTYPE (DTYPE == CT_F32 ? CT_C64 : CT_C128)

#ifdef NARROWER_ISA
#include "kernels/windows.inc"

#define IS_NARROW(width) ((width) <= LANES / 2)
#define NARROW(kernel) NARROWER_ISA.kernels[DTYPE]->kernel
#define NARROW_COMPLEX NARROWER_ISA.kernels[COMPLEX_DTYPE]->gather
#else
#include "kernels/spmv/strips.inc"
#include "kernels/widen.inc"

#include "kernels/spmm/slices.inc"
#include "kernels/spmv/columns.inc"
#include "kernels/spmv/coordinates.inc"
#include "kernels/spmv/rows.inc"
#include "kernels/spmv/slices.inc"

#define IS_NARROW(width) ((width) == 1)
#define NARROW(kernel) TYPED(kernel##_vector)
#define NARROW_COMPLEX TYPED(complex_rows)

static bool TYPED(scatter_vector)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                                  int64_t end_line) {
    /* Between these lengths, a column's loop ends in the middle of its unrolled turn. */
    enum { SHORT_COLUMN = 3, LONG_COLUMN = 12 };
    bool is_even = a->lines_repeat && (a->mean_line < SHORT_COLUMN || a->mean_line >= LONG_COLUMN);
    ct_kernel kernel = a->step   ? TYPED(coordinates)
                       : is_even ? TYPED(whole_columns)
                                 : TYPED(strips_of_columns);
    return kernel(a, dense, first_line, end_line);
}

static void TYPED(slices)(const ct_band *band, const ct_operands *dense) {
    (dense->width == 1 ? TYPED(slices_vector) : TYPED(slices_spmm))(band, dense);
}
#endif

static bool TYPED(gather)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                          int64_t end_line) {
    bool is_block_spmv = dense->width == 1 && a->block[0] * a->block[1] > 1;
    ct_kernel kernel = is_block_spmv             ? TYPED(blocks)
                       : IS_NARROW(dense->width) ? NARROW(gather)
                                                 : TYPED(spmm);
    return kernel(a, dense, first_line, end_line);
}

static bool TYPED(complex_gather)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                                  int64_t end_line) {
    ct_kernel kernel = a->block[0] * a->block[1] > 1
                           ? ct_isa_portable.kernels[COMPLEX_DTYPE]->gather
                       : IS_NARROW(2 * dense->width - 1) ? NARROW_COMPLEX
                                                         : TYPED(complex_spmm);
    return kernel(a, dense, first_line, end_line);
}

static bool TYPED(scatter)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                           int64_t end_line) {
    ct_kernel kernel = IS_NARROW(dense->width) ? NARROW(scatter) : TYPED(scatter_spmm);
    return kernel(a, dense, first_line, end_line);
}

static const ct_kernels TYPED(kernels) = {
    .gather = TYPED(gather),
    .scatter = TYPED(scatter),
#ifdef NARROWER_ISA
    .windows = TYPED(windows),
#else
    .slices = TYPED(slices),
    .widen = TYPED(widen),
#endif
    .combine = TYPED(combine),
    .sift = TYPED(sift),
    .sample = TYPED(sample),
};
static const ct_kernels TYPED(complex_kernels) = {.gather = TYPED(complex_gather)};

#undef COMPLEX_DTYPE
#undef IS_NARROW
#undef NARROW
#undef NARROW_COMPLEX
#undef VAL
#undef DTYPE
#undef TYPED
