/* Counting the n-grams of documents, as scikit-learn's text vectorizers do. */
#pragma once

#include "features/keys.h"
#include "features/split.h"
#include "features/writer.h"

typedef enum {
    CT_LONG_WORDS,      /* runs of two or more word characters */
    CT_ALL_WORDS,       /* runs of one or more */
    CT_GIVEN_TOKENS,    /* documents come folded, and cut as ct_split_tokens expects */
    CT_CHARACTERS,      /* scikit-learn's "char" */
    CT_WORD_CHARACTERS, /* its "char_wb" */
    CT_UNIT_KINDS,
} ct_unit_kind;

extern const char *const ct_unit_names[CT_UNIT_KINDS];

typedef struct {
    ct_alphabet alphabet;
    ct_unit_kind unit;
    int64_t min_n, max_n;         /* from 1 */
    const ct_lexicon *stop_words; /* may be NULL; not used on characters */
    ct_key_map map;
} ct_analyzer;

/* What analysing so many bytes costs, in the units of base/threads.h. */
int64_t ct_analysis_work(const ct_analyzer *analyzer, int64_t bytes);

/* A row for each document. */
ct_status ct_vectorize_documents(ct_sparse *out, const ct_text *documents, int64_t count,
                                 const ct_analyzer *analyzer, const ct_row_format *format,
                                 ct_error *error);
