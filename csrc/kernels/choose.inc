/* The vector kernels for one type, and the choice among them. The choice rests on the whole matrix,
 * never on the range at hand. Needs VAL, DTYPE and TYPED, which it undefines.
 *
 * An instruction set that names a NARROWER_ISA has windows, and the kernels that gain from wide
 * vectors. It leaves to the other those that wait on scalar loads of x, those that add to y, and
 * short rows of x, whose loads would straddle cache lines. */
#include "kernels/isa/vec_common.inc"
#include "kernels/spmm/strip.inc"

#include "kernels/combine.inc"
#include "kernels/select/sample.inc"
#include "kernels/select/sift.inc"
#include "kernels/spmm/rows.inc"

#define COMPLEX_DTYPE (DTYPE == CT_F32 ? CT_C64 : CT_C128)

#ifdef NARROWER_ISA
#include "kernels/windows.inc"

#define IS_NARROW(width) ((width) < (int64_t)2 * LANES && (width) != LANES)
#define IS_NARROW_COMPLEX(width) ((width) <= LANES / 4)
#define NARROW NARROWER_ISA.kernels[DTYPE]->gather
#define NARROW_COMPLEX NARROWER_ISA.kernels[COMPLEX_DTYPE]->gather

static void TYPED(sample_if_deep)(const ct_sampling *job, int64_t first_row, int64_t end_row) {
    bool is_deep = job->depth >= (int64_t)4 * LANES;
    (is_deep ? TYPED(sample) : NARROWER_ISA.kernels[DTYPE]->sample)(job, first_row, end_row);
}
#else
#include "kernels/spmv/strips.inc"
#include "kernels/widen.inc"

#include "kernels/spmm/scatter.inc"
#include "kernels/spmm/slices.inc"
#include "kernels/spmv/blocks.inc"
#include "kernels/spmv/columns.inc"
#include "kernels/spmv/coordinates.inc"
#include "kernels/spmv/rows.inc"
#include "kernels/spmv/slices.inc"

#define IS_NARROW(width) ((width) == 1)
#define IS_NARROW_COMPLEX IS_NARROW
#define NARROW (a->block[0] * a->block[1] > 1 ? TYPED(blocks) : TYPED(rows))
#define NARROW_COMPLEX TYPED(complex_rows)

static bool TYPED(scatter)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                           int64_t end_line) {
    /* Between these lengths, a column's loop ends in the middle of its unrolled turn. */
    enum { SHORT_COLUMN = 3, LONG_COLUMN = 12 };
    bool is_even = a->lines_repeat && (a->mean_line < SHORT_COLUMN || a->mean_line >= LONG_COLUMN);
    ct_kernel kernel = dense->width > 1 ? TYPED(scatter_spmm)
                       : a->step        ? TYPED(coordinates)
                       : is_even        ? TYPED(whole_columns)
                                        : TYPED(strips_of_columns);
    return kernel(a, dense, first_line, end_line);
}

static void TYPED(slices)(const ct_band *band, const ct_operands *dense) {
    (dense->width == 1 ? TYPED(slices_vector) : TYPED(slices_spmm))(band, dense);
}
#endif

static bool TYPED(gather)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                          int64_t end_line) {
    ct_kernel kernel = IS_NARROW(dense->width) ? NARROW : TYPED(spmm);
    return kernel(a, dense, first_line, end_line);
}

static bool TYPED(complex_gather)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                                  int64_t end_line) {
    ct_kernel kernel = a->block[0] * a->block[1] > 1
                           ? ct_isa_portable.kernels[COMPLEX_DTYPE]->gather
                       : IS_NARROW_COMPLEX(dense->width) ? NARROW_COMPLEX
                                                         : TYPED(complex_spmm);
    return kernel(a, dense, first_line, end_line);
}

static const ct_kernels TYPED(kernels) = {
    .gather = TYPED(gather),
#ifdef NARROWER_ISA
    .windows = TYPED(windows),
    .sample = TYPED(sample_if_deep),
#else
    .scatter = TYPED(scatter),
    .slices = TYPED(slices),
    .widen = TYPED(widen),
    .sample = TYPED(sample),
#endif
    .combine = TYPED(combine),
    .sift = TYPED(sift),
};
static const ct_kernels TYPED(complex_kernels) = {.gather = TYPED(complex_gather)};

#undef COMPLEX_DTYPE
#undef IS_NARROW
#undef IS_NARROW_COMPLEX
#undef NARROW
#undef NARROW_COMPLEX
#undef VAL
#undef DTYPE
#undef TYPED
