/* A fixed set of byte strings, numbered in the order given.
 *
 * It is a perfect hash table: a term can be in just one slot, so a look-up costs one cache miss,
 * which can be prefetched, and no branch that depends on the answer. */
#pragma once

#include "features/spans.h"

#define CT_ABSENT UINT32_MAX

typedef struct {
    int64_t size;
    uint64_t seed;
    ct_array pilots;     /* for each bucket of terms, what sends them to slots of their own */
    ct_array slots;      /* each a term's fingerprint and number */
    ct_array text, ends; /* the terms in full, to confirm a match of a long one */
} ct_lexicon;

/* Term i is text[ends[i - 1]:ends[i]], for CT_U8 `text` and CT_I64 `ends`. Copies and checks both.
 * A term that occurs twice is an error. */
ct_status ct_lexicon_build(ct_lexicon *out, const ct_array *text, const ct_array *ends,
                           ct_error *error);
void ct_lexicon_release(ct_lexicon *lexicon);

/* Writes each term's number, or CT_ABSENT. */
void ct_lexicon_find(const ct_lexicon *lexicon, const ct_terms *terms, uint32_t *numbers);
