#include "text/tokens.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/half.h"
#include "base/os.h"

enum { MAX_FORTRAN_TOKEN = 128, SHOWN_BYTES = 40 };

ct_status ct_end_line_slowly(const char **at, char comment, int64_t line, ct_error *error) {
    const char *next = ct_skip_blanks(*at);
    if (*next == comment)
        while (*next != '\n' && *next != '\r')
            next++;
    const char *tail = next;
    while (*next == '\r' || *next == ' ' || *next == '\t')
        next++;
    if (*next != '\n') return ct_bad_token(error, line, tail, "the end of the line");
    *at = next + 1;
    return CT_OK;
}

static char lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

const char *ct_scan_word(const char *at, const char *word) {
    for (; *word; at++, word++)
        if (lower(*at) != *word) return NULL;
    return at;
}

const char *ct_scan_many_digits(const char *at, uint64_t *value) {
    if (!ct_is_digit(*at)) return NULL;
    uint64_t sum = 0;
    for (; ct_is_digit(*at); at++)
        if (__builtin_mul_overflow(sum, 10, &sum) || __builtin_add_overflow(sum, *at - '0', &sum))
            return NULL;
    *value = sum;
    return at;
}

static const char *skip_sign(const char *at) {
    return at + (*at == '-' || *at == '+');
}

/* Reads again, with an E, a number whose exponent at `marker` is spelled as Fortran does: with a
 * D, or with no letter before a sign and three digits. */
static const char *scan_fortran(const char *at, const char *marker, double *value) {
    bool lettered = lower(*marker) == 'd';
    const char *exponent = marker + lettered, *digits = skip_sign(exponent), *stop = digits;
    while (ct_is_digit(*stop))
        stop++;
    int head = (int)(marker - at), tail = (int)(stop - exponent);
    if (!lettered && (stop - digits != 3 || !memchr(at, '.', (size_t)head))) return NULL;
    char text[MAX_FORTRAN_TOKEN], *used;
    int length = snprintf(text, sizeof text, "%.*se%.*s", head, at, tail, exponent);
    *value = ct_parse_double(text, &used);
    return used - text == length ? stop : NULL;
}

static const char *scan_real(const char *at, double *value) {
    const char *body = skip_sign(at);
    bool finite = ct_is_digit(*body) || *body == '.';
    /* Keep from the C library what else it would take: blanks, hexadecimal and NaN payloads. */
    if (finite ? lower(body[1]) == 'x' : !ct_scan_word(body, "inf") && !ct_scan_word(body, "nan"))
        return NULL;
    if (ct_scan_word(body, "nan(")) return NULL;
    char *used;
    *value = ct_parse_double(at, &used);
    const char *stop = used;
    if (stop == at) return NULL;
    if (lower(*stop) == 'd' || *stop == '-' || *stop == '+') stop = scan_fortran(at, stop, value);
    return finite && isinf(*value) ? NULL : stop;
}

static bool store_real(double real, ct_dtype dtype, void *value) {
    if (dtype == CT_F64) {
        *(double *)value = real;
        return true;
    }
    if (dtype == CT_F32) {
        *(float *)value = (float)real;
        return !isinf(*(float *)value) || isinf(real);
    }
    *(uint16_t *)value = ct_half_from_double(real);
    return !isinf(ct_half_to_float(*(uint16_t *)value)) || isinf(real);
}

static bool store_integer(bool negative, uint64_t magnitude, ct_dtype dtype, void *value) {
    uint64_t largest = dtype == CT_BOOL ? 1 : UINT64_MAX >> (64 - 8 * ct_item_size(dtype));
    if (ct_dtypes[dtype].kind == CT_KIND_SIGNED)
        largest = largest / 2 + negative;
    else if (negative)
        largest = 0;
    uint64_t bits = negative ? 0 - magnitude : magnitude;
    if (ct_item_size(dtype) == sizeof bits)
        memcpy(value, &bits, sizeof bits);
    else
        ct_cast(dtype, value, CT_U64, &bits, sizeof bits, 1);
    return magnitude <= largest;
}

/* Digits, and perhaps a point with only zeros after it. */
static const char *scan_whole(const char *at, uint64_t *magnitude) {
    at = ct_scan_many_digits(at, magnitude);
    if (at && *at == '.')
        for (at++; *at == '0';)
            at++;
    return at && (ct_ends_token(*at) || *at == ',') ? at : NULL;
}

const char *ct_scan_any_number(const char *at, ct_dtype dtype, void *value) {
    const uint64_t exact = 1ULL << 53; /* doubles hold every integer below this */
    bool negative = *at == '-', is_float = ct_dtypes[dtype].kind == CT_KIND_FLOAT;
    uint64_t magnitude = 0;
    const char *stop = scan_whole(skip_sign(at), &magnitude);
    if (stop && !is_float) return store_integer(negative, magnitude, dtype, value) ? stop : NULL;

    double real = negative ? -(double)magnitude : (double)magnitude;
    if (!stop || magnitude >= exact) stop = scan_real(at, &real);
    if (!stop) return NULL;
    if (is_float) return store_real(real, dtype, value) ? stop : NULL;
    bool whole = fabs(real) < (double)exact && real == trunc(real);
    return whole && store_integer(negative, (uint64_t)fabs(real), dtype, value) ? stop : NULL;
}

const char *ct_scan_scientific_index(const char *at, uint64_t *value) {
    const char *mark = at;
    while (ct_is_digit(*mark) || *mark == '.')
        mark++;
    return *mark == 'e' || *mark == 'E' ? ct_scan_any_number(at, CT_U64, value) : NULL;
}

const char *ct_number_noun(ct_dtype dtype) {
    return ct_dtypes[dtype].kind == CT_KIND_FLOAT ? "a number" : "an integer";
}

/* What a token that is not text says about the whole file. */
static const char *diagnosis(const char *at) {
    if (ct_scan_word(at, "\xff\xfe") || ct_scan_word(at, "\xfe\xff"))
        return ": the file is UTF-16; save it as UTF-8";
    if (ct_scan_word(at, "\x1f\x8b")) return ": the file is gzipped; end its name in .gz";
    if (ct_scan_word(at, "bzh")) return ": the file is bzip2; end its name in .bz2";
    if (ct_scan_word(at, "\3757zxz")) return ": the file is xz; end its name in .xz";
    if (ct_scan_word(at, "(\xb5/\xfd")) return ": the file is Zstandard; decompress it";
    if (ct_scan_word(at, "pk\3\4")) return ": the file is a zip archive";
    return "";
}

static void quote_token(char *out, const char *at) {
    *out++ = '\'';
    for (int i = 0; i == 0 || at[i] == '#' || !ct_ends_token(at[i]); i++) {
        if (i == SHOWN_BYTES) {
            memcpy(out, "...'", sizeof "...'");
            return;
        }
        unsigned char c = (unsigned char)at[i];
        out += snprintf(out, 5, c >= ' ' && c <= '~' ? "%c" : "\\x%02x", c);
    }
    memcpy(out, "'", sizeof "'");
}

void ct_describe_token(ct_error *error, int64_t line, const char *at, const char *expected, ...) {
    char wanted[160], token[4 * SHOWN_BYTES + 8];
    va_list arguments;
    va_start(arguments, expected);
    vsnprintf(wanted, sizeof wanted, expected, arguments);
    va_end(arguments);

    const char *found = token;
    if (*at == '\n' || (*at == '\r' && at[1] == '\n'))
        found = "the end of the line";
    else if (*at == '\r')
        found = "a carriage return alone; lines must end in LF or CRLF";
    else
        quote_token(token, at);
    ct_describe(error, "line %" PRId64 ": expected %s, found %s%s", line, wanted, found,
                diagnosis(at));
}
