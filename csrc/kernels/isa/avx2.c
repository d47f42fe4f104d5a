#include "kernels/isa/prelude.h"

#if defined(__x86_64__)
#include <immintrin.h>

/* Every CPU that has these two has F16C, which older compilers cannot ask about. */
static bool is_supported(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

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

const ct_isa ct_isa_avx2 = {"avx2", is_supported, CT_VECTOR_KERNELS};
#endif
