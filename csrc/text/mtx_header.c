#include "text/mtx_header.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "text/tokens.h"

#define MAX_ENTRIES (INT64_C(1) << 48)

typedef struct {
    const char *expected;
    const char *words[7];
} choice;

enum { BANNER, OBJECT, FORMAT, FIELD, SYMMETRY, BANNER_WORDS };
enum { REAL, DOUBLE, INTEGER, UNSIGNED, COMPLEX, PATTERN };

static const choice banner[BANNER_WORDS] = {
    {"the banner %%MatrixMarket", {"%%matrixmarket", "%matrixmarket"}},
    {"matrix or vector", {"matrix", "vector"}},
    {"coordinate or array", {"coordinate", "array"}},
    {"real, double, integer, unsigned-integer, complex or pattern",
     {"real", "double", "integer", "unsigned-integer", "complex", "pattern"}},
    {"general, symmetric, skew-symmetric or hermitian",
     {"general", "symmetric", "skew-symmetric", "hermitian"}},
};

static const ct_dtype field_dtypes[] = {CT_F64, CT_F64, CT_I64, CT_U64, CT_C128, CT_F64};

static ct_status choose(const choice *options, const char **at, int *chosen, int64_t line,
                        ct_error *error) {
    const char *token = ct_skip_blanks(*at);
    for (*chosen = 0; options->words[*chosen]; ++*chosen) {
        *at = ct_scan_word(token, options->words[*chosen]);
        if (*at && ct_ends_token(**at)) return CT_OK;
    }
    return ct_bad_token(error, line, token, "%s", options->expected);
}

static ct_status read_banner(ct_mtx_header *header, const char **at, int64_t line,
                             ct_error *error) {
    int chosen[BANNER_WORDS];
    for (int i = 0; i < BANNER_WORDS; i++)
        CT_TRY(choose(&banner[i], at, &chosen[i], line, error));
    *header = (ct_mtx_header){
        .banner_line = line,
        .ndim = chosen[OBJECT] ? 1 : 2,
        .dense = chosen[FORMAT],
        .pattern = chosen[FIELD] == PATTERN,
        .dtype = field_dtypes[chosen[FIELD]],
        .symmetry = (ct_symmetry)chosen[SYMMETRY],
        .shape = {1, 1},
    };
    const char *clash = NULL;
    if (header->dense && header->pattern) clash = "an array cannot be a pattern";
    if (header->ndim == 1 && header->symmetry != CT_GENERAL) clash = "a vector must be general";
    if (header->dtype == CT_U64 && header->symmetry == CT_SKEW_SYMMETRIC)
        clash = "unsigned integers cannot be skew-symmetric";
    return clash ? ct_fail(error, CT_INVALID, "line %" PRId64 ": %s", line, clash) : CT_OK;
}

static ct_status read_size(const char **at, const char *what, int64_t *size, int64_t line,
                           ct_error *error) {
    const char *token = ct_skip_blanks(*at);
    uint64_t value;
    *at = ct_scan_many_digits(token, &value);
    if (*at && !ct_ends_token(**at)) *at = ct_scan_scientific_index(token, &value);
    if (!*at || !ct_ends_token(**at) || value > INT64_MAX)
        return ct_bad_token(error, line, token, "the number of %s, below 2^63", what);
    *size = (int64_t)value;
    return CT_OK;
}

/* How many values an array file lists: all, or one triangle. */
static int64_t listed_values(const ct_mtx_header *header) {
    int64_t all = ct_shape_size(2, header->shape), diagonal = header->shape[0];
    if (header->symmetry == CT_GENERAL || all == INT64_MAX) return all;
    return (all - diagonal) / 2 + (header->symmetry == CT_SKEW_SYMMETRIC ? 0 : diagonal);
}

static ct_status read_sizes(ct_mtx_header *header, const char **at, int64_t line, ct_error *error) {
    for (int axis = 0; axis < header->ndim; axis++)
        CT_TRY(read_size(at, axis ? "columns" : "rows", &header->shape[axis], line, error));
    if (header->symmetry != CT_GENERAL && header->shape[0] != header->shape[1])
        return ct_fail(error, CT_INVALID, "line %" PRId64 ": a %s matrix must be square, not %s",
                       line, banner[SYMMETRY].words[header->symmetry],
                       ct_format_shape(2, header->shape).text);
    if (header->dense)
        header->entries = listed_values(header);
    else
        CT_TRY(read_size(at, "entries", &header->entries, line, error));
    if (header->entries > MAX_ENTRIES)
        return ct_fail(error, CT_INVALID,
                       "line %" PRId64 ": declares %s%" PRId64 " entries, over the limit of 2^48",
                       line, header->entries == INT64_MAX ? "at least " : "", header->entries);
    header->size_line = line;
    return CT_OK;
}

ct_status ct_mtx_header_line(ct_mtx_header *header, const char **at, int64_t line,
                             ct_error *error) {
    *at = ct_first_token(*at);
    if (!header->banner_line && !ct_at_line_end(*at, '\n'))
        CT_TRY(read_banner(header, at, line, error));
    else if (!ct_at_line_end(*at, '%'))
        CT_TRY(read_sizes(header, at, line, error));
    return ct_end_line(at, '%', line, error);
}
