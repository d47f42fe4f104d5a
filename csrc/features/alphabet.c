#include "features/alphabet.h"

#include "base/interrupt.h"

enum { CAPITAL_SIGMA = 0x3a3, BYTES_BETWEEN_POLLS = 1 << 20 };

static const uint8_t final_sigma[4] = {0xcf, 0x82};

/* Whether the nearest character from `at` in `direction` that case does not ignore is cased. */
static bool meets_cased(ct_text text, int64_t at, int direction, const ct_alphabet *alphabet) {
    for (; ct_in_range(at, text.length); at += direction) {
        if ((text.bytes[at] & 0xc0) == 0x80) continue;
        uint32_t traits = ct_traits(alphabet, text.bytes + at);
        if (!(traits & CT_IS_CASE_IGNORABLE)) return traits & CT_IS_CASED;
    }
    return false;
}

/* The one rule of lower-casing that depends on context. */
static bool sigma_is_final(ct_text text, int64_t at, ct_alphabet alphabet) {
    return meets_cased(text, at - 1, -1, &alphabet) && !meets_cased(text, at + 2, 1, &alphabet);
}

/* Copies the ASCII at the start of the 16 bytes at `from`, and returns how long it is. */
CT_INLINE int fold_ascii(uint8_t *to, const uint8_t *from, int8_t case_bit) {
    ct_bytes bytes;
    memcpy(&bytes, from, sizeof bytes);
    bytes |= (bytes >= 'A') & (bytes <= 'Z') & case_bit;
    memcpy(to, &bytes, sizeof bytes);
    if (!((ct_load_u64(from) | ct_load_u64(from + 8)) & 0x8080808080808080U)) return 16;
    return __builtin_ctzll(ct_true_bits(bytes < 0));
}

/* The output always has room for what it holds plus the rest of the input. */
typedef struct {
    ct_array *buffer;
    uint8_t *bytes;
    int64_t at, length; /* in the input, and of the output */
} progress;

CT_INLINE ct_status fold_character(progress *p, ct_text text, const ct_alphabet *alphabet,
                                   ct_error *error) {
    const uint8_t *character = text.bytes + p->at;
    uint32_t code = ct_code_point(character);
    int64_t size = code < 0x800 ? 2 : ct_character_size(*character);
    if (CT_UNLIKELY(code == CAPITAL_SIGMA) && alphabet->lowercase &&
        sigma_is_final(text, p->at, *alphabet))
        code = ct_code_point(character = final_sigma);
    p->at += size;
    uint32_t traits = alphabet->traits[code];
    if (!(traits & CT_IS_REPLACED)) {
        memcpy(p->bytes + p->length, character, 2);
        memcpy(p->bytes + p->length + size - 2, character + size - 2, 2);
        p->length += size;
        return CT_OK;
    }
    int64_t new_size = traits % CT_OFFSET_UNIT / CT_LENGTH_UNIT, offset = traits / CT_OFFSET_UNIT;
    if (offset + new_size + 4 > alphabet->replacement_bytes)
        return ct_fail(error, CT_INVALID, "a replacement lies outside the alphabet");
    if (CT_UNLIKELY(new_size > size)) {
        CT_TRY(ct_reserve_text(p->buffer, p->length + new_size + text.length - p->at, error));
        p->bytes = p->buffer->data;
    }
    for (int64_t i = 0; i < new_size; i += 4)
        memcpy(p->bytes + p->length + i, alphabet->replacements + offset + i, 4);
    p->length += new_size;
    return CT_OK;
}

/* Copies the two-byte characters that need no change: most of a Cyrillic, Greek or Arabic word. */
CT_INLINE void copy_plain_pairs(progress *p, const uint8_t *text, int64_t stop,
                                const uint32_t *traits) {
    for (; p->at < stop; p->at += 2, p->length += 2) {
        uint32_t lead = text[p->at] - 0xc0U;
        if (lead >= 0x20 || traits[lead << 6 | (text[p->at + 1] & 0x3fU)] & CT_IS_REPLACED) return;
        memcpy(p->bytes + p->length, text + p->at, 2);
    }
}

ct_status ct_fold(ct_draft *out, ct_text text, const ct_alphabet *shared, ct_error *error) {
    CT_TRY(ct_reserve_text(&out->buffer, text.length, error));
    const ct_alphabet alphabet = *shared; /* which stores of bytes cannot alias */
    int8_t case_bit = alphabet.lowercase ? 'a' - 'A' : 0;
    progress p = {&out->buffer, out->buffer.data, 0, 0};
    while (p.at < text.length) {
        if (p.at) CT_TRY(ct_poll_interrupt(error));
        for (int64_t stop = ct_min(p.at + BYTES_BETWEEN_POLLS, text.length); p.at < stop;) {
            uint8_t byte = text.bytes[p.at];
            if (byte >= 0x80) {
                CT_TRY(fold_character(&p, text, &alphabet, error));
                copy_plain_pairs(&p, text.bytes, stop, alphabet.traits);
            } else if (p.at + 16 <= text.length && text.bytes[p.at + 1] < 0x80) {
                int copied = fold_ascii(p.bytes + p.length, text.bytes + p.at, case_bit);
                p.at += copied, p.length += copied;
            } else {
                p.bytes[p.length++] = byte | ((uint8_t)(byte - 'A') < 26 ? (uint8_t)case_bit : 0);
                p.at++;
            }
        }
    }
    ct_pad_text(&out->buffer, out->length = p.length);
    return CT_OK;
}
