#include "features/documents.h"

#include "base/interrupt.h"
#include "features/tally.h"

enum { TERMS_AT_ONCE = 1024, BYTES_BETWEEN_POLLS = 1 << 20, VAST_WORK = 100 * 1000 * 1000 };

const char *const ct_unit_names[CT_UNIT_KINDS] = {
    [CT_LONG_WORDS] = "long_words",           [CT_ALL_WORDS] = "all_words",
    [CT_GIVEN_TOKENS] = "given_tokens",       [CT_CHARACTERS] = "characters",
    [CT_WORD_CHARACTERS] = "word_characters",
};

/* One task's scratch, which grows to fit its longest document. */
typedef struct {
    const ct_analyzer *analyzer;
    ct_draft folded, rewritten;
    ct_units units;
    ct_array word_ends, keys, sorting;
    int64_t key_count, unpolled;
} desk;

static void desk_release(desk *d) {
    ct_array *arrays[] = {&d->folded.buffer, &d->rewritten.buffer, &d->units.spans, &d->word_ends,
                          &d->keys,          &d->sorting};
    for (size_t i = 0; i < CT_COUNT_OF(arrays); i++)
        ct_array_release(arrays[i]);
}

/* Text that yields no entries takes time too, so the writer's own polling is not enough. */
static ct_status spend(desk *d, int64_t bytes, ct_error *error) {
    d->unpolled += bytes;
    if (d->unpolled < BYTES_BETWEEN_POLLS) return CT_OK;
    d->unpolled = 0;
    return ct_poll_interrupt(error);
}

static ct_terms next_terms(ct_terms terms, int64_t at) {
    return (ct_terms){terms.text, terms.spans + at, ct_min(TERMS_AT_ONCE, terms.count - at),
                      terms.n};
}

static int64_t drop_absent(uint32_t *keys, int64_t count) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t key = keys[i];
        keys[kept] = key;
        kept += key != CT_ABSENT;
    }
    return kept;
}

static ct_status add_terms(desk *d, ct_terms terms, ct_error *error) {
    const ct_key_map *map = &d->analyzer->map;
    for (int64_t at = 0; at < terms.count; at += TERMS_AT_ONCE) {
        ct_terms some = next_terms(terms, at);
        CT_TRY(spend(d, some.count * some.n, error));
        CT_TRY(ct_array_reserve(&d->keys, d->key_count + some.count, error));
        uint32_t *keys = (uint32_t *)d->keys.data + d->key_count;
        ct_find_keys(map, &some, keys);
        d->key_count += map->vocabulary ? drop_absent(keys, some.count) : some.count;
    }
    return CT_OK;
}

/* The units lie side by side in `text`. */
static ct_status add_ngrams(desk *d, const ct_draft *text, ct_error *error) {
    int64_t count = d->units.count;
    CT_TRY(ct_array_reserve(&d->keys, d->analyzer->max_n > 1 ? 2 * count : count, error));
    for (int64_t n = d->analyzer->min_n; n <= ct_min(d->analyzer->max_n, count); n++) {
        ct_terms ngrams = {text->buffer.data, d->units.spans.data, count - n + 1, n};
        CT_TRY(add_terms(d, ngrams, error));
    }
    return CT_OK;
}

static ct_status drop_stop_words(desk *d, ct_error *error) {
    ct_span *spans = d->units.spans.data;
    ct_terms words = {d->folded.buffer.data, spans, d->units.count, 1};
    int64_t kept = 0;
    for (int64_t at = 0; at < words.count; at += TERMS_AT_ONCE) {
        uint32_t numbers[TERMS_AT_ONCE];
        ct_terms some = next_terms(words, at);
        CT_TRY(spend(d, some.count, error));
        ct_lexicon_find(d->analyzer->stop_words, &some, numbers);
        for (int64_t i = 0; i < some.count; i++) {
            spans[kept] = some.spans[i];
            kept += numbers[i] == CT_ABSENT;
        }
    }
    d->units.count = kept;
    return CT_OK;
}

static ct_status add_word_ngrams(desk *d, ct_error *error) {
    if (d->analyzer->stop_words) CT_TRY(drop_stop_words(d, error));
    if (d->analyzer->max_n == 1) return add_ngrams(d, &d->folded, error);
    CT_TRY(ct_join_words(&d->rewritten, &d->units, &d->folded, error));
    return add_ngrams(d, &d->rewritten, error);
}

/* Adds the n-grams that stay inside a padded word, and says how many there were. A word that is
 * too short even for the least n counts once, whole. */
static ct_status add_inner_ngrams(desk *d, int64_t n, int64_t *added, ct_error *error) {
    const ct_span *characters = d->units.spans.data;
    const uint32_t *word_ends = d->word_ends.data;
    bool least = n == d->analyzer->min_n;
    *added = 0;
    for (int64_t at = 0, previous_end = 0; at < d->units.count;) {
        ct_span ngrams[TERMS_AT_ONCE];
        int64_t count = 0;
        for (int64_t stop = ct_min(at + TERMS_AT_ONCE, d->units.count); at < stop; at++) {
            int64_t left = word_ends[at] - at;
            ngrams[count] =
                (ct_span){characters[at].start, characters[at + ct_min(n, left) - 1].end};
            count += (left >= n) | (least & (at == previous_end));
            previous_end = word_ends[at];
        }
        CT_TRY(spend(d, TERMS_AT_ONCE + count * ct_min(n, d->units.count), error));
        CT_TRY(add_terms(d, (ct_terms){d->rewritten.buffer.data, ngrams, count, 1}, error));
        *added += count;
    }
    return CT_OK;
}

static ct_status add_word_character_ngrams(desk *d, ct_error *error) {
    CT_TRY(ct_split_padded_words(&d->units, &d->word_ends, &d->rewritten, &d->folded,
                                 &d->analyzer->alphabet, error));
    for (int64_t n = d->analyzer->min_n, added;; n++) {
        CT_TRY(add_inner_ngrams(d, n, &added, error));
        if (!added || n == d->analyzer->max_n) return CT_OK;
    }
}

static ct_status add_document(desk *d, ct_text document, ct_error *error) {
    const ct_alphabet *alphabet = &d->analyzer->alphabet;
    ct_unit_kind unit = d->analyzer->unit;
    CT_TRY(spend(d, document.length, error));
    if (unit == CT_GIVEN_TOKENS) {
        CT_TRY(ct_split_tokens(&d->units, &d->folded, document, error));
        return add_word_ngrams(d, error);
    }
    CT_TRY(ct_fold(&d->folded, document, alphabet, error));
    if (unit == CT_WORD_CHARACTERS) return add_word_character_ngrams(d, error);
    if (unit == CT_CHARACTERS) {
        CT_TRY(ct_split_characters(&d->units, &d->folded, alphabet, error));
        return add_ngrams(d, &d->folded, error);
    }
    CT_TRY(ct_split_words(&d->units, &d->folded, unit == CT_ALL_WORDS, error));
    return add_word_ngrams(d, error);
}

typedef struct {
    const ct_text *documents;
    const ct_analyzer *analyzer;
} batch;

static ct_status write_documents(const void *context, ct_row_writer *writer, int64_t first,
                                 int64_t stop, ct_error *error) {
    const batch *b = context;
    CT_SCOPED(desk)
    d = {b->analyzer,
         .folded.buffer.dtype = CT_U8,
         .rewritten.buffer.dtype = CT_U8,
         .units.spans.dtype = CT_U64,
         .word_ends.dtype = CT_U32,
         .keys.dtype = CT_U32,
         .sorting.dtype = CT_U32};
    for (int64_t i = first; i < stop; i++) {
        d.key_count = 0;
        CT_TRY(add_document(&d, b->documents[i], error));
        CT_TRY(ct_tally_row(writer, d.keys.data, NULL, d.key_count, b->analyzer->map.width,
                            &d.sorting, error));
    }
    return CT_OK;
}

int64_t ct_analysis_work(const ct_analyzer *analyzer, int64_t bytes) {
    int64_t per_byte = analyzer->unit >= CT_CHARACTERS ? 10 : 2;
    return ct_mul_sat(ct_mul_sat(bytes, per_byte), analyzer->max_n - analyzer->min_n + 1);
}

ct_status ct_vectorize_documents(ct_sparse *out, const ct_text *documents, int64_t count,
                                 const ct_analyzer *analyzer, const ct_row_format *format,
                                 ct_error *error) {
    int64_t bytes = 0, longest = 0;
    for (int64_t i = 0; i < count; i++) {
        bytes = ct_add_sat(bytes, documents[i].length + 1);
        longest = ct_max(longest, documents[i].length);
    }
    /* Only the calling thread hears an interrupt, so no other may start on a vast document. */
    bool shareable = ct_analysis_work(analyzer, longest) < VAST_WORK;
    return ct_write_rows(out, format, count, shareable ? ct_analysis_work(analyzer, bytes) : 0,
                         write_documents, &(batch){documents, analyzer}, error);
}
