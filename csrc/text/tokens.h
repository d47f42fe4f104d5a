/* The tokenizer of the text formats. It is strict: a token is a whole number or is refused.
 *
 * All text ends in a newline, which stops every scan. A scan returns where it stopped, or NULL if
 * the text is not what it reads. `end` only says how far ahead it may look. */
#pragma once

#include "base/dtype.h"
#include "base/status.h"

static inline bool ct_is_digit(char c) {
    return (unsigned char)(c - '0') < 10;
}

static inline bool ct_ends_token(char c) {
    const uint64_t enders = 1ULL << ' ' | 1ULL << '\t' | 1ULL << '\r' | 1ULL << '\n' | 1ULL << '#';
    return (unsigned char)c < 64 && (enders >> c & 1);
}

static inline const char *ct_skip_blanks(const char *at) {
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

static inline const char *ct_skip_token(const char *at) {
    while (!ct_ends_token(*at))
        at++;
    return at;
}

/* The first token of a line, after any byte order mark: files get joined end to end. */
static inline const char *ct_first_token(const char *at) {
    if (CT_UNLIKELY(at[0] == '\xef' && at[1] == '\xbb' && at[2] == '\xbf')) at += 3;
    return ct_skip_blanks(at);
}

/* Whether the line has no more tokens. `comment` is the character that starts one. */
static inline bool ct_at_line_end(const char *at, char comment) {
    return *at == '\n' || *at == '\r' || *at == comment;
}

/* Moves `*at` to the next line, over nothing but blanks and a comment. */
ct_status ct_end_line_slowly(const char **at, char comment, int64_t line, ct_error *error);

CT_INLINE ct_status ct_end_line(const char **at, char comment, int64_t line, ct_error *error) {
    const char *next = *at;
    if (*next == '\n')
        next++;
    else
        CT_TRY(ct_end_line_slowly(&next, comment, line, error));
    *at = next;
    return CT_OK;
}

/* Steps over `word`, which is in lower case, if the text starts with it in any case. */
const char *ct_scan_word(const char *at, const char *word);

const char *ct_scan_many_digits(const char *at, uint64_t *value);

/* One or more digits that fit 64 bits. Up to seven are read as one word, with no branch on how
 * many there are: that branch would be mispredicted on most tokens. */
CT_INLINE const char *ct_scan_digits(const char *at, const char *end, uint64_t *value) {
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && end - at >= 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= 0x3030303030303030U;
        uint64_t others = ((word + 0x7676767676767676U) | word) & 0x8080808080808080U;
        if (others && !(others & 0x80U)) {
            int count = __builtin_ctzll(others) / 8;
            word <<= 64 - 8 * count;
            word = (word * (1 + (10 << 8)) >> 8) & 0x00ff00ff00ff00ffU;
            word = (word * (1 + (100 << 16)) >> 16) & 0x0000ffff0000ffffU;
            *value = word * (1 + (10000ULL << 32)) >> 32;
            return at + count;
        }
    }
    uint64_t many = 0;
    at = ct_scan_many_digits(at, &many);
    *value = many;
    return at;
}

const char *ct_scan_any_number(const char *at, ct_dtype dtype, void *value);

/* A whole number with an exponent, as R prints 100000 and numpy.savetxt every index: 1e+05. */
const char *ct_scan_scientific_index(const char *at, uint64_t *value);

/* The same, through a copy that lets the caller keep `*value` in a register. */
CT_INLINE const char *ct_scan_rare_index(const char *at, uint64_t *value) {
    uint64_t copy = 0;
    at = ct_scan_scientific_index(at, &copy);
    *value = copy;
    return at;
}

/* A number that the real `dtype` can hold, into `*value`. Beyond C's decimal forms, infinities and
 * NaN, it reads Fortran's exponents: 1.5D+02 and 1.5-100. The caller checks what follows. */
CT_INLINE const char *ct_scan_number(const char *at, const char *end, ct_dtype dtype, void *value) {
    uint64_t whole;
    const char *stop = ct_is_digit(*at) ? ct_scan_digits(at, end, &whole) : NULL;
    if (!stop || !ct_ends_token(*stop) || whole >> 24) return ct_scan_any_number(at, dtype, value);
    if (dtype == CT_F32)
        *(float *)value = (float)(int32_t)whole;
    else if (dtype == CT_F64)
        *(double *)value = (int32_t)whole;
    else if (dtype == CT_I64)
        *(int64_t *)value = (int64_t)whole;
    else
        return ct_scan_any_number(at, dtype, value);
    return stop;
}

/* Describes the token at `at`: "line 3: expected <the formatted text>, found '2,75'". */
__attribute__((format(printf, 4, 5), cold)) void
ct_describe_token(ct_error *error, int64_t line, const char *at, const char *expected, ...);

#define ct_bad_token(error, line, at, ...)                                                         \
    (ct_describe_token(error, line, at, __VA_ARGS__), CT_INVALID)

/* "a number", "an integer" and so on, for messages. */
const char *ct_number_noun(ct_dtype dtype);
