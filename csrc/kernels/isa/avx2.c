#include "kernels/isa/prelude.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "base/cpu.h"

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#include "kernels/isa/vec_avx2.h"
#include "kernels/isa/vector_types.inc"

#if defined(__clang__)
#pragma clang attribute pop
#endif

const ct_isa ct_isa_avx2 = {"avx2", ct_cpu_has_avx2, &ct_isa_portable, CT_VECTOR_KERNELS};
#endif
