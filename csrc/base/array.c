#include "base/array.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/os.h"
#include "base/sizes.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

/* One block holds the ct_buffer, padding up to a cache line, and the items. */
enum { OVERHEAD = sizeof(ct_buffer) + CT_CACHE_LINE };

static atomic_long allocations_until_failure = -1;
static atomic_long live_allocations;

long ct_fail_allocation_after(long count) {
    return atomic_exchange(&allocations_until_failure, count);
}

long ct_live_allocations(void) {
    return atomic_load(&live_allocations);
}

static bool may_allocate(int64_t bytes) {
    if (atomic_load_explicit(&allocations_until_failure, memory_order_relaxed) >= 0 &&
        atomic_fetch_sub(&allocations_until_failure, 1) == 0)
        return false;
    return ct_fits_in_memory(bytes);
}

static char *items_of(ct_buffer *buffer) {
    char *after = (char *)(buffer + 1);
    return after + (-(uintptr_t)after % CT_CACHE_LINE);
}

/* Tells ASan that the padding on either side of the items is out of bounds. */
static void fence_items(ct_buffer *buffer, int64_t bytes) {
    char *header_end = (char *)(buffer + 1), *items = items_of(buffer);
    ASAN_POISON_MEMORY_REGION(header_end, items - header_end);
    ASAN_POISON_MEMORY_REGION(items + (bytes - OVERHEAD), CT_CACHE_LINE - (items - header_end));
}

static ct_status no_memory(ct_dtype dtype, int64_t length, ct_error *error) {
    return ct_fail(error, CT_NO_MEMORY, "cannot allocate %" PRId64 " items of %s (%.3g GB)", length,
                   ct_dtypes[dtype].name, (double)length * ct_item_size(dtype) / 1e9);
}

static ct_status allocate(ct_array *out, ct_dtype dtype, int64_t length, bool zeroed,
                          ct_error *error) {
    int64_t bytes = ct_add_sat(ct_mul_sat(length, ct_item_size(dtype)), OVERHEAD);
    if (length < 0 || !may_allocate(bytes)) return no_memory(dtype, length, error);
    ct_buffer *buffer = zeroed ? calloc(1, (size_t)bytes) : malloc((size_t)bytes);
    if (!buffer) return no_memory(dtype, length, error);
    ct_ask_for_huge_pages(buffer, bytes);
    atomic_fetch_add_explicit(&live_allocations, 1, memory_order_relaxed);
    *buffer = (ct_buffer){.references = 1};
    fence_items(buffer, bytes);
    *out = (ct_array){items_of(buffer), buffer, length, dtype};
    return CT_OK;
}

ct_status ct_array_new(ct_array *out, ct_dtype dtype, int64_t length, ct_error *error) {
    return allocate(out, dtype, length, false, error);
}

ct_status ct_array_zeros(ct_array *out, ct_dtype dtype, int64_t length, ct_error *error) {
    return allocate(out, dtype, length, true, error);
}

ct_status ct_array_copy(ct_array *out, const ct_array *from, ct_dtype dtype, ct_error *error) {
    CT_TRY(ct_array_new(out, dtype, from->length, error));
    ct_cast(dtype, out->data, from->dtype, from->data, ct_item_size(from->dtype), from->length);
    return CT_OK;
}

ct_status ct_array_resize(ct_array *array, int64_t length, ct_error *error) {
    if (!array->buffer) return ct_array_new(array, array->dtype, length, error);
    int64_t size = ct_item_size(array->dtype), kept = ct_min(length, array->length) * size;
    int64_t bytes = ct_add_sat(ct_mul_sat(length, size), OVERHEAD);
    int64_t old_offset = (char *)array->data - (char *)array->buffer;
    ct_buffer *buffer = may_allocate(bytes) ? realloc(array->buffer, (size_t)bytes) : NULL;
    if (!buffer) return no_memory(array->dtype, length, error);
    if (length > array->length) ct_ask_for_huge_pages(buffer, bytes);
    if (items_of(buffer) != (char *)buffer + old_offset)
        memmove(items_of(buffer), (char *)buffer + old_offset, (size_t)kept);
    fence_items(buffer, bytes);
    *array = (ct_array){items_of(buffer), buffer, length, array->dtype};
    return CT_OK;
}

ct_status ct_array_borrow(ct_array *array, void *lender, void (*give_back)(void *), bool read_only,
                          ct_error *error) {
    ct_array header = {0};
    CT_TRY(ct_array_new(&header, CT_U8, 0, error));
    *header.buffer = (ct_buffer){1, true, read_only, lender, give_back};
    array->buffer = header.buffer;
    return CT_OK;
}

ct_array ct_array_share(const ct_array *array) {
    if (array->buffer)
        atomic_fetch_add_explicit(&array->buffer->references, 1, memory_order_relaxed);
    return *array;
}

ct_array ct_array_slice(const ct_array *array, int64_t start, int64_t stop) {
    ct_array slice = ct_array_share(array);
    slice.data = ct_array_item(array, start);
    slice.length = stop - start;
    return slice;
}

void ct_array_release(ct_array *array) {
    ct_buffer *buffer = ct_array_move(array).buffer;
    if (!buffer || atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) > 1)
        return;
    if (buffer->lender) buffer->give_back(buffer->lender);
    free(buffer);
    atomic_fetch_sub_explicit(&live_allocations, 1, memory_order_relaxed);
}
