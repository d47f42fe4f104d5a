/* Instruction sets: each is a table of kernels, and one is chosen at run time. */
#pragma once

#include "kernels/kernels.h"

typedef struct ct_isa {
    const char *name;
    bool (*is_supported)(void);
    const struct ct_isa *narrower;             /* which fills the slots that are NULL here */
    const ct_kernels *kernels[CT_DTYPE_COUNT]; /* by accumulator type */
} ct_isa;

extern const ct_isa ct_isa_portable, ct_isa_avx2, ct_isa_avx512, ct_isa_neon;

/* The sets that this CPU runs, best first, then NULL. */
const ct_isa *ct_available_isa(int index);
const ct_isa *ct_current_isa(void);
ct_status ct_choose_isa(const char *name, ct_error *error);

/* The current kernels for an accumulator type. */
ct_kernels ct_kernels_for(ct_dtype accumulator);
