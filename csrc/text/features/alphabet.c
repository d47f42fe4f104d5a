#include "text/features/alphabet.h"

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
static bool sigma_is_final(ct_text text, int64_t at, const ct_alphabet *alphabet) {
    return meets_cased(text, at - 1, -1, alphabet) && !meets_cased(text, at + 2, 1, alphabet);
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

/* Appends the folded form of the character at `*at`, which is not ASCII, and steps over it. There
 * is room for the rest of the text before and after. */
CT_INLINE ct_status fold_character(ct_array *buffer, int64_t *length, ct_text text, int64_t *at,
                                   const ct_alphabet *alphabet, ct_error *error) {
    const uint8_t *character = text.bytes + *at;
    int64_t size = ct_character_size(*character);
    if (CT_UNLIKELY(ct_code_point(character) == CAPITAL_SIGMA) && alphabet->lowercase &&
        sigma_is_final(text, *at, alphabet))
        character = final_sigma;
    *at += size;
    uint32_t traits = ct_traits(alphabet, character);
    if (traits & CT_IS_REPLACED) {
        size = traits % CT_OFFSET_UNIT / CT_LENGTH_UNIT;
        if (traits / CT_OFFSET_UNIT + size > alphabet->replacement_bytes)
            return ct_fail(error, CT_INVALID, "a replacement lies outside the alphabet");
        CT_TRY(ct_reserve_text(buffer, *length + size + text.length - *at, error));
        memcpy((uint8_t *)buffer->data + *length, alphabet->replacements + traits / CT_OFFSET_UNIT,
               (size_t)size);
    } else {
        uint8_t *to = (uint8_t *)buffer->data + *length;
        memcpy(to, character, 2);
        memcpy(to + size - 2, character + size - 2, 2);
    }
    *length += size;
    return CT_OK;
}

ct_status ct_fold(ct_draft *out, ct_text text, const ct_alphabet *alphabet, ct_error *error) {
    CT_TRY(ct_reserve_text(&out->buffer, text.length, error));
    int8_t case_bit = alphabet->lowercase ? 'a' - 'A' : 0;
    int64_t length = 0;
    out->ascii = true;
    for (int64_t at = 0, next_poll = BYTES_BETWEEN_POLLS; at < text.length;) {
        if (CT_UNLIKELY(at > next_poll)) {
            CT_TRY(ct_poll_interrupt(error));
            next_poll += BYTES_BETWEEN_POLLS;
        }
        uint8_t byte = text.bytes[at], *to = (uint8_t *)out->buffer.data + length;
        if (byte >= 0x80) {
            out->ascii = false;
            CT_TRY(fold_character(&out->buffer, &length, text, &at, alphabet, error));
        } else if (at + 16 <= text.length) {
            int copied = fold_ascii(to, text.bytes + at, case_bit);
            at += copied, length += copied;
        } else {
            *to = byte | ((uint8_t)(byte - 'A') < 26 ? (uint8_t)case_bit : 0);
            at++, length++;
        }
    }
    out->length = length;
    ct_pad_text(&out->buffer, length);
    return CT_OK;
}
