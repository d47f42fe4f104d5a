/* __builtin_cpu_supports needs start-up code that some toolchains leave out, and then says no to
 * everything. So the CPU is asked directly. */
#include "base/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Bits of XCR0: the registers that the system saves when it switches threads. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

static bool has(unsigned extensions, unsigned registers) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d)) return false;
    if (!has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if (!has_all(a, registers)) return false;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && has_all(b, extensions);
}

bool ct_cpu_has_avx2(void) {
    return has(bit_AVX2, SAVES_YMM);
}

bool ct_cpu_has_avx512(void) {
    return has(bit_AVX2 | bit_AVX512F | bit_AVX512DQ, SAVES_ZMM);
}
#endif
