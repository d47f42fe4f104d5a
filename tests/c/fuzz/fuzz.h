/* What the libFuzzer targets share. Beyond not crashing, a reader must give the same result however
 * its text is cut, return only valid tensors, and survive the failure of any allocation. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "formats/validate.h"
#include "text/blocks.h"

#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    const char *text;
    size_t size;
    size_t block_bytes; /* a block ends with the line that reaches this length */
} source;

/* Copies out the next block, so that a read past its end is caught. A last newline is added. */
static inline bool next_block(source *from, char **block, int64_t *length) {
    free(*block);
    *block = NULL;
    if (!from->size) return false;
    size_t taken = 1;
    while (taken < from->size && (taken < from->block_bytes || from->text[taken - 1] != '\n'))
        taken++;
    *length = (int64_t)taken + (from->text[taken - 1] != '\n');
    *block = malloc((size_t)*length);
    REQUIRE(*block);
    memcpy(*block, from->text, taken);
    (*block)[*length - 1] = '\n';
    from->text += taken;
    from->size -= taken;
    return true;
}

static inline bool same_items(const ct_array *a, const ct_array *b) {
    return a->length == b->length &&
           (!a->length ||
            (a->dtype == b->dtype && !memcmp(a->data, b->data, (size_t)ct_array_bytes(a))));
}

static inline bool same_tensor(const ct_sparse *a, const ct_sparse *b) {
    return !memcmp(a->shape, b->shape, sizeof a->shape) && same_items(&a->values, &b->values) &&
           same_items(&a->outer, &b->outer) && same_items(&a->inner, &b->inner) &&
           same_items(&a->coords[0], &b->coords[0]) && same_items(&a->coords[1], &b->coords[1]);
}

/* The tensor is valid, and knows whether it is canonical. */
static inline void require_valid(const ct_sparse *a) {
    ct_sparse checked = *a;
    ct_error error;
    REQUIRE(ct_sparse_validate(&checked, &error) == CT_OK);
    REQUIRE(checked.canonical == a->canonical);
}

/* A refusal names its line, in printable text. */
static inline void require_explained(ct_status status, const ct_error *error) {
    REQUIRE(status == CT_INVALID && !strncmp(error->message, "line ", 5));
    for (const char *at = error->message; *at; at++)
        REQUIRE(*at >= ' ' && *at <= '~');
}
