/* What an instruction set's file includes before it switches the compiler's target. */
#pragma once

#include <math.h>
#include <stdalign.h>

#include "base/half.h"
#include "kernels/isa.h"

/* Set bytes, then clear ones: a load across the edge is a mask. */
#define CT_RAMP_EDGE 128
static const alignas(CT_CACHE_LINE) int64_t ct_lane_ramp[2 * CT_RAMP_EDGE / 8] = {
    -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};

typedef float quarter_f32 __attribute__((vector_size(16)));
typedef double quarter_f64 __attribute__((vector_size(16)));
typedef uint32_t quarter_u32 __attribute__((vector_size(16)));
typedef uint64_t quarter_u64 __attribute__((vector_size(16)));

#define CT_INDEX_SIZE(dtype) ((int64_t)((dtype) == CT_I32 ? 4 : (dtype) == CT_I64 ? 8 : 2))

/* The table that vector_types.inc makes. */
#define CT_VECTOR_KERNELS                                                                          \
    {                                                                                              \
        [CT_U32] = &kernels_u32, [CT_U64] = &kernels_u64, [CT_F32] = &kernels_f32,                 \
        [CT_F64] = &kernels_f64, [CT_C64] = &complex_kernels_f32, [CT_C128] = &complex_kernels_f64 \
    }

/* Calls `run(stored, size)` with constants, for a packing that the accumulator DTYPE holds. */
#define CT_FOR_PACKING(stored, run)                                                                \
    ((stored) == CT_BOOL                          ? run(CT_BOOL, 0)                                \
     : (stored) == CT_I8                          ? run(CT_I8, 1)                                  \
     : (stored) == CT_I16 || ct_is_integer(DTYPE) ? run(CT_I16, 2)                                 \
     : (stored) == CT_F16                         ? run(CT_F16, 2)                                 \
     : (stored) == CT_F32 || DTYPE == CT_F32      ? run(CT_F32, 4)                                 \
                                                  : run(CT_F64, 8))
