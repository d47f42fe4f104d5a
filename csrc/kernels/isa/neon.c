#include "kernels/isa/prelude.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#include "kernels/isa/vec_neon.h"
#include "kernels/isa/vector_types.inc"

const ct_isa ct_isa_neon = {"neon", NULL, &ct_isa_portable, CT_VECTOR_KERNELS};
#endif
