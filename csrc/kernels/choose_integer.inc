/* The vector kernels for one integer type: those for a vector x, and windows. The rest is portable.
 * Needs VAL, DTYPE, TYPED and FLOATING, which it undefines. */
#include "kernels/isa/vec_integer.inc"

#include "kernels/isa/vec_common.inc"

#define PORTABLE (*ct_isa_portable.kernels[DTYPE])

#ifdef NARROWER_ISA
#include "kernels/windows.inc"

static const ct_kernels TYPED(kernels) = {.windows = TYPED(windows)};
#else
#include "kernels/spmv/strips.inc"

#include "kernels/spmv/rows.inc"
#include "kernels/spmv/slices.inc"

static bool TYPED(gather)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                          int64_t end_line) {
    bool is_spmv = dense->width == 1 && a->block[0] * a->block[1] == 1;
    return (is_spmv ? TYPED(rows) : PORTABLE.gather)(a, dense, first_line, end_line);
}

static const ct_kernels TYPED(kernels) = {.gather = TYPED(gather), .slices = TYPED(slices_vector)};
#endif

#undef PORTABLE
#undef VAL
#undef DTYPE
#undef TYPED
#undef FLOATING
