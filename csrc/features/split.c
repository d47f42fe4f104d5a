#include "features/split.h"

#include "base/interrupt.h"

/* ---- Words ---- */

/* Which of the next 64 bytes belong to words. */
CT_INLINE uint64_t word_bits(const uint8_t *text) {
    uint64_t bits = 0;
    for (int64_t part = 0; part < 4; part++) {
        ct_bytes bytes;
        memcpy(&bytes, text + 16 * part, sizeof bytes);
        ct_bytes small = bytes | ('a' - 'A');
        ct_bytes in_word = (bytes < 0) | (bytes == '_') | ((small >= 'a') & (small <= 'z')) |
                           ((bytes >= '0') & (bytes <= '9'));
        bits |= ct_true_bits(in_word) << (16 * part);
    }
    return bits;
}

/* Words start and end in turn, so a list of the places where either happens is a list of spans. */
static ct_status find_word_edges(ct_units *words, const ct_draft *text, ct_error *error) {
    CT_TRY(ct_reserve_spans(&words->spans, text->length / 2 + 1, error));
    uint32_t *edges = words->spans.data, *next = edges;
    uint64_t before = 0;
    for (int64_t at = 0; at <= text->length; at += 64) {
        CT_TRY(ct_poll_every(at / 64, error));
        uint64_t bits = word_bits((const uint8_t *)text->buffer.data + at);
        for (uint64_t changes = bits ^ (bits << 1 | before); changes; changes &= changes - 1)
            *next++ = (uint32_t)(at + __builtin_ctzll(changes));
        before = bits >> 63;
    }
    words->count = (next - edges) / 2;
    return CT_OK;
}

static void drop_single_characters(ct_units *words, const uint8_t *text) {
    ct_span *spans = words->spans.data;
    int64_t kept = 0;
    for (int64_t i = 0; i < words->count; i++) {
        ct_span word = spans[i];
        spans[kept] = word;
        kept += word.end - word.start > (uint32_t)ct_character_size(text[word.start]);
    }
    words->count = kept;
}

ct_status ct_split_words(ct_units *words, const ct_draft *text, bool keep_single, ct_error *error) {
    CT_TRY(find_word_edges(words, text, error));
    if (!keep_single) drop_single_characters(words, text->buffer.data);
    return CT_OK;
}

ct_status ct_split_tokens(ct_units *words, ct_draft *text, ct_text tokens, ct_error *error) {
    CT_TRY(ct_reserve_text(&text->buffer, tokens.length, error));
    CT_TRY(ct_reserve_spans(&words->spans, tokens.length, error));
    memcpy(text->buffer.data, tokens.bytes, (size_t)tokens.length);
    ct_pad_text(&text->buffer, text->length = tokens.length);
    ct_span *spans = words->spans.data;
    words->count = 0;
    for (uint32_t at = 0, start = 0; at < tokens.length; at++)
        if (tokens.bytes[at] == CT_TOKEN_END) {
            spans[words->count++] = (ct_span){start, at};
            start = at + 1;
        }
    return CT_OK;
}

ct_status ct_join_words(ct_draft *joined, ct_units *words, const ct_draft *text, ct_error *error) {
    CT_TRY(ct_reserve_text(&joined->buffer, text->length + 1, error));
    const uint8_t *from = text->buffer.data;
    uint8_t *to = joined->buffer.data;
    ct_span *spans = words->spans.data;
    uint32_t at = 0;
    for (int64_t i = 0, count = words->count; i < count; i++) {
        uint32_t start = spans[i].start, length = spans[i].end - start;
        memcpy(to + at, from + start, 16);
        if (CT_UNLIKELY(length > 16)) memcpy(to + at, from + start, length);
        spans[i] = (ct_span){at, at + length};
        to[at + length] = ' ';
        at += length + 1;
    }
    ct_pad_text(&joined->buffer, joined->length = at);
    return CT_OK;
}

/* ---- Characters ---- */

ct_status ct_split_characters(ct_units *characters, ct_draft *text, const ct_alphabet *alphabet,
                              ct_error *error) {
    CT_TRY(ct_reserve_spans(&characters->spans, text->length, error));
    uint8_t *bytes = text->buffer.data;
    ct_span *spans = characters->spans.data;
    int64_t count = 0;
    uint32_t length = 0, was_space = 0;
    for (int64_t at = 0, step = 0, end = text->length; at < end; step++) {
        CT_TRY(ct_poll_every(step, error));
        uint32_t size = 1, is_space = ct_traits(alphabet, bytes + at) & CT_IS_SPACE;
        if (bytes[at] >= 0x80) size = (uint32_t)ct_character_size(bytes[at]);
        if (is_space & was_space) {
            length = spans[count - 1].end = spans[count - 1].start + 1;
            bytes[length - 1] = ' ';
        } else {
            spans[count++] = (ct_span){length, length + size};
            for (uint32_t i = 0; i < size; i++)
                bytes[length++] = bytes[at + i];
        }
        at += size;
        was_space = is_space;
    }
    characters->count = count;
    return CT_OK;
}

typedef struct {
    uint8_t *bytes;
    ct_span *spans;
    uint32_t length, count;
} speller;

CT_INLINE void spell(speller *s, const uint8_t *character, uint32_t size) {
    memcpy(s->bytes + s->length, character, 4);
    s->spans[s->count++] = (ct_span){s->length, s->length + size};
    s->length += size;
}

ct_status ct_split_padded_words(ct_units *characters, ct_array *word_ends, ct_draft *padded,
                                const ct_draft *text, const ct_alphabet *alphabet,
                                ct_error *error) {
    static const uint8_t space[4] = " ";
    int64_t end = text->length, most = end + end / 2 + 2;
    CT_TRY(ct_reserve_text(&padded->buffer, most, error));
    CT_TRY(ct_reserve_spans(&characters->spans, most, error));
    CT_TRY(ct_array_reserve(word_ends, most, error));
    const uint8_t *bytes = text->buffer.data;
    uint32_t *ends = word_ends->data, word_start = 0;
    speller s = {padded->buffer.data, characters->spans.data, 0, 0};
    for (int64_t at = 0, step = 0; at <= end; step++) {
        CT_TRY(ct_poll_every(step, error));
        uint32_t size = bytes[at] < 0x80 ? 1 : (uint32_t)ct_character_size(bytes[at]);
        if (at < end && !(ct_traits(alphabet, bytes + at) & CT_IS_SPACE)) {
            if (s.count == word_start) spell(&s, space, 1);
            spell(&s, bytes + at, size);
        } else if (s.count > word_start) {
            spell(&s, space, 1);
            while (word_start < s.count)
                ends[word_start++] = s.count;
        }
        at += size;
    }
    characters->count = word_start;
    ct_pad_text(&padded->buffer, padded->length = s.length);
    return CT_OK;
}
