#include "kernels/isa/prelude.h"

#if defined(__x86_64__)
#if defined(CT_EMULATE_AVX512) /* the C tests supply the intrinsics, built on AVX2 */
#include CT_EMULATE_AVX512
#define IS_SUPPORTED ct_cpu_has_avx2
#else
#include <immintrin.h>
#define IS_SUPPORTED ct_cpu_has_avx512
#endif

#include "base/cpu.h"

#if defined(__clang__) && !defined(CT_EMULATE_AVX512)
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,popcnt,avx2,fma,f16c"))),     \
                             apply_to = function)
#elif !defined(CT_EMULATE_AVX512)
#pragma GCC target("avx512f,avx512dq,popcnt,avx2,fma,f16c")
#endif

#define NARROWER_ISA ct_isa_avx2
#include "kernels/isa/vec_avx512.h"
#include "kernels/isa/vector_types.inc"

#if defined(__clang__) && !defined(CT_EMULATE_AVX512)
#pragma clang attribute pop
#endif

const ct_isa ct_isa_avx512 = {"avx512", IS_SUPPORTED, &ct_isa_avx2, CT_VECTOR_KERNELS};
#endif
