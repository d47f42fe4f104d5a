/* What the host's Unicode database says of each character, and the folding of text by it.
 *
 * Text is valid UTF-8, except that it may encode surrogates. */
#pragma once

#include "base/sizes.h"
#include "features/spans.h"

#define CT_CODE_POINTS 0x110000

/* A character's traits are these flags, the length of its replacement times CT_LENGTH_UNIT, and
 * where that replacement starts times CT_OFFSET_UNIT. */
enum {
    CT_IS_SPACE = 1,
    CT_IS_CASED = 2,
    CT_IS_CASE_IGNORABLE = 4,
    CT_IS_REPLACED = 8,
    CT_LENGTH_UNIT = 1 << 5,
    CT_OFFSET_UNIT = 1 << 11,
};

/* Folding replaces characters one by one: to lower their case, to strip their accents, or to leave
 * nothing outside ASCII but word characters. */
typedef struct {
    const uint32_t *traits; /* for each code point; replacements of ASCII are not looked at */
    const uint8_t *replacements;
    int64_t replacement_bytes; /* at least four more than the replacements take */
    bool lowercase;
} ct_alphabet;

typedef struct {
    const uint8_t *bytes;
    int64_t length;
} ct_text;

/* Text that is ours to change, and padded. */
typedef struct {
    ct_array buffer; /* CT_U8 */
    int64_t length;
} ct_draft;

ct_status ct_fold(ct_draft *out, ct_text text, const ct_alphabet *alphabet, ct_error *error);

/* Sixteen bytes, signed so that those outside ASCII are negative. */
typedef int8_t ct_bytes __attribute__((vector_size(16)));

/* Bit i is set where byte i of a comparison's result is true. */
CT_INLINE uint64_t ct_true_bits(ct_bytes truths) {
    uint64_t halves[2];
    memcpy(halves, &truths, sizeof halves);
    for (int i = 0; i < 2; i++)
        halves[i] = (halves[i] & 0x8040201008040201U) * 0x0101010101010101U >> 56;
    return halves[0] | halves[1] << 8;
}

/* How many bytes the character has that starts with `lead`. */
CT_INLINE int ct_character_size(uint8_t lead) {
    static const uint8_t sizes[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3, 4};
    return sizes[lead >> 4];
}

CT_INLINE uint32_t ct_code_point(const uint8_t *character) {
    uint32_t lead = character[0];
    if (lead < 0x80) return lead;
    uint32_t code = lead << 6 | (character[1] & 0x3fU);
    if (lead < 0xe0) return code & 0x7ff;
    code = code << 6 | (character[2] & 0x3fU);
    if (lead < 0xf0) return code & 0xffff;
    return (uint32_t)ct_min((code << 6 | (character[3] & 0x3fU)) & 0x1fffff, CT_CODE_POINTS - 1);
}

CT_INLINE uint32_t ct_traits(const ct_alphabet *alphabet, const uint8_t *character) {
    return alphabet->traits[ct_code_point(character)];
}
