/* The few gcc and clang extensions that the core relies on. */
#pragma once

#include <stdint.h> /* which tells the C library */

/* A body that is written once and specialised by the constant arguments of each caller.
 * Builds for sanitizers define CT_UNSPECIALISED: instrumenting every copy takes many minutes. */
#ifdef CT_UNSPECIALISED
#define CT_INLINE static inline
#else
#define CT_INLINE static inline __attribute__((always_inline))
#endif
#define CT_NOINLINE __attribute__((noinline))
#define CT_UNROLL _Pragma("GCC unroll 16")
#define CT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* A plain loop that gains from wider vectors and gives the same bits on any. The loader picks its
 * AVX2 copy where it can, which takes gcc and glibc, and is too early for the sanitizers. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define CT_WIDE_LOOP __attribute__((target_clones("avx2", "default")))
#else
#define CT_WIDE_LOOP
#endif

/* Declares a local that `type_release` cleans up on every way out of its scope. Initialise it:
 *     CT_SCOPED(ct_array) counts = {0}; */
#define CT_SCOPED(type) __attribute__((cleanup(type##_release))) type

#define CT_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CT_CACHE_LINE 64
