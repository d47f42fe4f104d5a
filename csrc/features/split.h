/* Cutting folded text into the units that n-grams are made of: words or characters. */
#pragma once

#include "features/alphabet.h"

/* Ends each token of a document that the host has cut up. It is never part of UTF-8. */
#define CT_TOKEN_END 0xff

typedef struct {
    ct_array spans; /* of ct_span; see ct_reserve_spans */
    int64_t count;
} ct_units;

/* The runs of word characters, without those of a single character unless `keep_single`. All that
 * is outside ASCII counts as a word character: folding must have replaced the others. */
ct_status ct_split_words(ct_units *words, const ct_draft *text, bool keep_single, ct_error *error);

/* Copies `tokens`, each followed by CT_TOKEN_END, into `text`, and finds them there. */
ct_status ct_split_tokens(ct_units *words, ct_draft *text, ct_text tokens, ct_error *error);

/* Copies `words` from `text` into `joined` with one space between them, and points them there. */
ct_status ct_join_words(ct_draft *joined, ct_units *words, const ct_draft *text, ct_error *error);

/* Each character, once every run of two or more white-space characters has become one space. */
ct_status ct_split_characters(ct_units *characters, ct_draft *text, const ct_alphabet *alphabet,
                              ct_error *error);

/* Writes to `padded` each run of `text` between white space, with a space of its own on either
 * side, and finds each character there. `word_ends`, of CT_U32, says for each character which one
 * is the first after its padded word. */
ct_status ct_split_padded_words(ct_units *characters, ct_array *word_ends, ct_draft *padded,
                                const ct_draft *text, const ct_alphabet *alphabet, ct_error *error);
