/* What the C tests share: checks, seeded numbers, and memory between guard pages. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"

/* What is being tested, in words. It is printed after a failed check or a crash. */
extern char context[1024];
void print_context_on_crash(void);

#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);                  \
        fprintf(stderr, __VA_ARGS__);                                                              \
        fputc('\n', stderr);                                                                       \
        abort();                                                                                   \
    } while (0)

/* Runs a call of the core, which may name `error`, and expects success. */
#define CHECK_OK(call)                                                                             \
    do {                                                                                           \
        ct_error error;                                                                            \
        CHECK((call) == CT_OK, "%s", error.message);                                               \
    } while (0)

void seed_random(uint64_t seed);
int64_t random_below(int64_t bound);
bool one_in(int n);

#define PICK(type, ...)                                                                            \
    ((const type[]){__VA_ARGS__}[random_below(CT_COUNT_OF(((const type[]){__VA_ARGS__})))])

/* A borrowed array of 0xff bytes (NaN, or -1) that starts or ends, by chance, at a page which
 * cannot be touched. This catches what ASan cannot see, such as masked loads. */
ct_array guarded_array(ct_dtype dtype, int64_t length);
