/* Memory. Every allocation of the core is a ct_array: a typed window on a counted buffer.
 *
 * A zeroed ct_array is empty and safe to release. Copying the struct borrows the window;
 * ct_array_share takes a reference of its own. */
#pragma once

#include <stdatomic.h>

#include "base/dtype.h"
#include "base/status.h"

typedef struct {
    atomic_long references;
    /* Whether code outside the core may write here at any moment. Always so for borrowed memory. */
    atomic_bool exposed;
    bool read_only;
    void *lender;                    /* what keeps borrowed memory alive; NULL for the core's own */
    void (*give_back)(void *lender); /* called with the last reference */
} ct_buffer;

typedef struct {
    void *data;
    ct_buffer *buffer;
    int64_t length;
    ct_dtype dtype;
} ct_array;

/* Allocates `length` items, aligned to a cache line. Scratch for structs is an array of CT_U8. */
ct_status ct_array_new(ct_array *out, ct_dtype dtype, int64_t length, ct_error *error);
ct_status ct_array_zeros(ct_array *out, ct_dtype dtype, int64_t length, ct_error *error);

/* A private copy of `from`, converted to `dtype`. */
ct_status ct_array_copy(ct_array *out, const ct_array *from, ct_dtype dtype, ct_error *error);

/* Grows or shrinks an array that is new, unshared and unsliced, keeping its contents. A zeroed
 * array with its dtype set will do. After a failure the array is as it was. */
ct_status ct_array_resize(ct_array *array, int64_t length, ct_error *error);

/* Makes `array->length` at least `length`, growing geometrically. */
static inline ct_status ct_array_reserve(ct_array *array, int64_t length, ct_error *error) {
    if (length <= array->length) return CT_OK;
    int64_t grown = array->length + array->length / 2 + 64;
    return ct_array_resize(array, length > grown ? length : grown, error);
}

/* Attaches a lender to `array`, whose data, length and dtype are set. On success the array calls
 * give_back(lender) when its last reference goes. */
ct_status ct_array_borrow(ct_array *array, void *lender, void (*give_back)(void *), bool read_only,
                          ct_error *error);

ct_array ct_array_share(const ct_array *array);
ct_array ct_array_slice(const ct_array *array, int64_t start, int64_t stop);
void ct_array_release(ct_array *array);

/* Hands over the reference and leaves `array` empty. */
static inline ct_array ct_array_move(ct_array *array) {
    ct_array moved = *array;
    *array = (ct_array){0};
    return moved;
}

static inline int64_t ct_array_bytes(const ct_array *array) {
    return array->length * ct_item_size(array->dtype);
}

static inline void *ct_array_item(const ct_array *array, int64_t i) {
    return (char *)array->data + i * ct_item_size(array->dtype);
}

/* Whether only the core can write to the array, so that what was checked stays true. */
static inline bool ct_array_is_private(const ct_array *array) {
    return !array->buffer || !atomic_load_explicit(&array->buffer->exposed, memory_order_relaxed);
}

/* For tests: fail the allocation after the next `count` (never, if negative). Returns what was
 * left of the previous count, which is negative once its failure has happened. */
long ct_fail_allocation_after(long count);
long ct_live_allocations(void);
