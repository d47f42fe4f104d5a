/* The vector instructions that both this x86-64 CPU and the system support. Asking is slow. */
#pragma once

#include <stdbool.h>

/* With FMA and F16C. */
bool ct_cpu_has_avx2(void);

/* AVX-512 F and DQ, and all of the above. */
bool ct_cpu_has_avx512(void);
