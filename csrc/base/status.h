/* Errors: a fallible function returns a status and explains a failure in the caller's ct_error. */
#pragma once

#include <stdint.h>

typedef enum {
    CT_OK = 0,
    CT_INVALID,      /* ValueError */
    CT_WRONG_TYPE,   /* TypeError */
    CT_OUT_OF_RANGE, /* IndexError */
    CT_OVERFLOW,     /* OverflowError */
    CT_NO_MEMORY,    /* MemoryError */
    CT_INTERRUPTED,  /* the interrupt check said stop, and has recorded why */
} ct_status;

typedef struct {
    char message[512];
} ct_error;

__attribute__((format(printf, 2, 3), cold)) void ct_describe(ct_error *error, const char *format,
                                                             ...);

/* Writes the message and evaluates to `status`. A macro, so that analysers see which status. */
#define ct_fail(error, status, ...) (ct_describe(error, __VA_ARGS__), (status))

/* Returns early from the enclosing function when `call` fails. */
#define CT_TRY(call)                                                                               \
    do {                                                                                           \
        ct_status try_status = (call);                                                             \
        if (try_status != CT_OK) return try_status;                                                \
    } while (0)

typedef struct {
    char text[160];
} ct_shape_text;

/* A shape as Python prints it, for messages: pass `ct_format_shape(2, shape).text` to %s. */
ct_shape_text ct_format_shape(int ndim, const int64_t *shape);
