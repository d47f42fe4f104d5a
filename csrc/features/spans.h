/* Terms as runs of UTF-8 in a buffer that may be read a little past its end. */
#pragma once

#include <inttypes.h>

#include "base/array.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "text is read several bytes at a time");

/* How many initialised bytes follow the text in every buffer that spans point into. */
#define CT_TEXT_PADDING 64

typedef struct {
    uint32_t start, end;
} ct_span;

/* `count` terms. Term i runs from the start of spans[i] to the end of spans[i + n - 1]. */
typedef struct {
    const uint8_t *text;
    const ct_span *spans;
    int64_t count, n;
} ct_terms;

CT_INLINE const uint8_t *ct_term(const ct_terms *terms, int64_t i, uint32_t *length) {
    *length = terms->spans[i + terms->n - 1].end - terms->spans[i].start;
    return terms->text + terms->spans[i].start;
}

/* Makes room in `buffer` for `length` bytes of text and the padding. */
static inline ct_status ct_reserve_text(ct_array *buffer, int64_t length, ct_error *error) {
    if (CT_UNLIKELY(length > INT32_MAX))
        return ct_fail(error, CT_OVERFLOW, "a text of %" PRId64 " bytes is over the limit of 2 GiB",
                       length);
    return ct_array_reserve(buffer, length + CT_TEXT_PADDING, error);
}

static inline void ct_pad_text(const ct_array *buffer, int64_t length) {
    memset((uint8_t *)buffer->data + length, 0, CT_TEXT_PADDING);
}

/* `spans` is an array of CT_U64. */
static inline ct_status ct_reserve_spans(ct_array *spans, int64_t count, ct_error *error) {
    return ct_array_reserve(spans, count + 1, error);
}

CT_INLINE uint32_t ct_load_u32(const uint8_t *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

CT_INLINE uint64_t ct_load_u64(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}
