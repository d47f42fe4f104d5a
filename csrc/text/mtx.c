#include "text/mtx.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "text/tokens.h"

enum { VALUES, ROWS, COLS };    /* the table's columns */
enum { BELOW, ABOVE };          /* events: an entry on that side of the diagonal */
enum { MAX_SURPLUS = 1 << 22 }; /* how far past the declared entries to go on counting */

CT_INLINE ct_status read_index(const char **at, const ct_piece *piece, int64_t line, int axis,
                               int64_t side, int64_t *index, ct_error *error) {
    const char *token = ct_skip_blanks(*at);
    uint64_t value;
    *at = ct_scan_digits(token, piece->end, &value);
    if (CT_UNLIKELY(*at && !ct_ends_token(**at))) *at = ct_scan_rare_index(token, &value);
    if (CT_UNLIKELY(!*at || !ct_ends_token(**at) || value - 1 >= (uint64_t)side))
        return ct_bad_token(error, line, token, "a %s from 1 to %" PRId64, axis ? "column" : "row",
                            side);
    *index = (int64_t)value - 1;
    return CT_OK;
}

CT_INLINE ct_status read_number(const char **at, const ct_piece *piece, int64_t line,
                                ct_dtype dtype, void *value, ct_error *error) {
    const char *token = ct_skip_blanks(*at);
    *at = ct_scan_number(token, piece->end, dtype, value);
    if (CT_UNLIKELY(!*at || !ct_ends_token(**at)))
        return ct_bad_token(error, line, token, "%s that fits %s", ct_number_noun(dtype),
                            ct_dtypes[dtype].name);
    return CT_OK;
}

CT_INLINE ct_status read_value(const ct_mtx_header *header, const char **at, const ct_piece *piece,
                               int64_t line, double *value, ct_error *error) {
    if (header->pattern) {
        *value = 1;
        return CT_OK;
    }
    if (header->dtype != CT_C128) return read_number(at, piece, line, header->dtype, value, error);
    CT_TRY(read_number(at, piece, line, CT_F64, value, error));
    return read_number(at, piece, line, CT_F64, value + 1, error);
}

static ct_status check_skew(ct_dtype dtype, const void *value, bool on_diagonal, int64_t line,
                            ct_error *error) {
    uint8_t flag;
    if (on_diagonal && ct_dtypes[dtype].flag_nonzero(&flag, value, 0, 1))
        return ct_fail(error, CT_INVALID,
                       "line %" PRId64 ": the diagonal of a skew-symmetric matrix must be zero",
                       line);
    if (dtype == CT_I64 && *(const int64_t *)value == INT64_MIN)
        return ct_fail(error, CT_INVALID,
                       "line %" PRId64 ": the mirror image of %" PRId64 " does not fit int64", line,
                       INT64_MIN);
    return CT_OK;
}

static ct_status parse_entries(const void *format, ct_piece *piece, ct_error *error) {
    const ct_mtx *reader = format;
    const ct_mtx_header header = reader->header;
    const ct_table table = reader->lines.tables[CT_PER_LINE];
    const int64_t value_size = ct_item_size(header.dtype);
    int64_t next = piece->next[CT_PER_LINE], line = piece->line;
    for (const char *at = piece->begin; at < piece->end; line++) {
        at = ct_first_token(at);
        if (ct_is_digit(*at) || !ct_at_line_end(at, '%')) {
            int64_t row = 0, col = 0;
            if (table.width > ROWS) {
                CT_TRY(read_index(&at, piece, line, 0, header.shape[0], &row, error));
                ct_set_index(table.columns[ROWS], next, row);
            }
            if (table.width > COLS) {
                CT_TRY(read_index(&at, piece, line, 1, header.shape[1], &col, error));
                ct_set_index(table.columns[COLS], next, col);
            }
            void *value = (char *)table.columns[VALUES].data + next++ * value_size;
            CT_TRY(read_value(&header, &at, piece, line, value, error));
            if (header.symmetry != CT_GENERAL && row != col)
                ct_sight(&piece->seen, row > col ? BELOW : ABOVE, line);
            if (header.symmetry == CT_SKEW_SYMMETRIC)
                CT_TRY(check_skew(header.dtype, value, !header.dense && row == col, line, error));
        }
        CT_TRY(ct_end_line(&at, '%', line, error));
    }
    piece->next[CT_PER_LINE] = next;
    return CT_OK;
}

static void lay_out_table(ct_mtx *reader) {
    const ct_mtx_header *header = &reader->header;
    ct_table *table = &reader->lines.tables[CT_PER_LINE];
    table->width = header->dense ? 1 : 1 + header->ndim;
    table->columns[VALUES].dtype = header->dtype;
    table->columns[ROWS].dtype = table->columns[COLS].dtype =
        ct_index_dtype(ct_max(header->shape[0], header->shape[1]));
}

static ct_status wrong_count(const ct_mtx *reader, const char *qualifier, ct_error *error) {
    return ct_fail(error, CT_INVALID,
                   "line %" PRId64 ": declares %" PRId64 " entries, but the file holds %s%" PRId64,
                   reader->header.size_line, reader->header.entries, qualifier, reader->entries);
}

ct_status ct_mtx_feed(ct_mtx *reader, const char *text, int64_t length, ct_error *error) {
    ct_lines *lines = &reader->lines;
    CT_TRY(ct_lines_check(lines, text, length, error));
    const char *at = text, *end = text + length;
    while (!reader->header.size_line && at < end)
        CT_TRY(ct_mtx_header_line(&reader->header, &at, ++lines->lines, error));
    lines->bytes += at - text;
    if (!reader->header.size_line) return CT_OK;

    ct_table *table = &lines->tables[CT_PER_LINE];
    if (!table->width) lay_out_table(reader);
    int64_t before = table->used;
    CT_TRY(ct_lines_parse(lines, at, end - at, parse_entries, reader, error));
    reader->entries += table->used - before;

    const int64_t *sides = lines->seen.first_line;
    if (sides[BELOW] && sides[ABOVE])
        return ct_fail(error, CT_INVALID,
                       "line %" PRId64 ": this entry and that of line %" PRId64 " lie on opposite "
                       "sides of the diagonal, but the banner's symmetry allows one triangle only",
                       ct_max(sides[BELOW], sides[ABOVE]), ct_min(sides[BELOW], sides[ABOVE]));
    int64_t surplus = reader->entries - reader->header.entries;
    if (surplus > 0) table->used = 0;
    return surplus > MAX_SURPLUS ? wrong_count(reader, "at least ", error) : CT_OK;
}

ct_status ct_mtx_finish(const ct_mtx *reader, ct_error *error) {
    const ct_mtx_header *header = &reader->header;
    if (!header->size_line)
        return ct_fail(error, CT_INVALID,
                       "line %" PRId64 ": expected %s, found the end of the file",
                       reader->lines.lines + 1,
                       header->banner_line ? "the sizes" : "the banner %%MatrixMarket");
    return reader->entries == header->entries ? CT_OK : wrong_count(reader, "", error);
}

/* to[i] = what from[j] becomes across the diagonal. */
static void mirror(const ct_mtx_header *header, void *to, int64_t i, const void *from, int64_t j) {
    bool skew = header->symmetry == CT_SKEW_SYMMETRIC;
    if (header->dtype == CT_C128) {
        const double *parts = (const double *)from + 2 * j;
        ((double *)to)[2 * i] = skew ? -parts[0] : parts[0];
        ((double *)to)[2 * i + 1] = header->symmetry == CT_SYMMETRIC ? parts[1] : -parts[1];
    } else if (!skew) {
        ct_move_item(to, i, from, j, 8);
    } else if (header->dtype == CT_F64) {
        ((double *)to)[i] = -((const double *)from)[j];
    } else {
        ((int64_t *)to)[i] = -((const int64_t *)from)[j];
    }
}

static ct_status append_mirror_images(const ct_mtx_header *header, ct_table *table,
                                      ct_error *error) {
    int64_t listed = table->used;
    CT_TRY(ct_table_resize(table, 2 * listed, error));
    const ct_array rows = table->columns[ROWS], cols = table->columns[COLS];
    void *values = table->columns[VALUES].data;
    for (int64_t p = 0; p < listed; p++) {
        CT_TRY(ct_poll_every(p, error));
        int64_t row = ct_index(rows, p), col = ct_index(cols, p);
        if (row == col) continue;
        ct_set_index(rows, table->used, col);
        ct_set_index(cols, table->used, row);
        mirror(header, values, table->used++, values, p);
    }
    return CT_OK;
}

/* Whether the entries are in row order, with no cell twice. */
static bool is_sorted(const ct_table *table) {
    const ct_array rows = table->columns[ROWS], cols = table->columns[table->width - 1];
    for (int64_t p = 1; p < table->used; p++) {
        int64_t row = ct_index(rows, p), earlier = ct_index(rows, p - 1);
        if ((row < earlier) | ((row == earlier) & (ct_index(cols, p) <= ct_index(cols, p - 1))))
            return false;
    }
    return true;
}

ct_status ct_mtx_take_sparse(ct_mtx *reader, ct_sparse *out, ct_error *error) {
    const ct_mtx_header *header = &reader->header;
    ct_table *table = &reader->lines.tables[CT_PER_LINE];
    if (header->symmetry != CT_GENERAL) CT_TRY(append_mirror_images(header, table, error));
    CT_TRY(ct_table_resize(table, table->used, error));
    *out = (ct_sparse){.format = CT_COO, .ndim = header->ndim, .block = {1, 1}, .coord_step = 1};
    out->canonical = is_sorted(table);
    out->values = ct_table_take(table, VALUES);
    for (int axis = 0; axis < header->ndim; axis++) {
        out->shape[axis] = header->shape[axis];
        out->coords[axis] = ct_table_take(table, ROWS + axis);
    }
    table->used = 0;
    return CT_OK;
}

ct_status ct_mtx_take_dense(ct_mtx *reader, ct_array *out, ct_error *error) {
    const ct_mtx_header *header = &reader->header;
    ct_table *table = &reader->lines.tables[CT_PER_LINE];
    CT_TRY(ct_table_resize(table, table->used, error));
    if (header->symmetry == CT_GENERAL) {
        *out = ct_table_take(table, VALUES);
        return CT_OK;
    }
    const int64_t n = header->shape[0], size = ct_item_size(header->dtype);
    const void *listed = table->columns[VALUES].data;
    CT_TRY(ct_array_zeros(out, header->dtype, n * n, error));
    for (int64_t col = 0, p = 0; col < n; col++) {
        CT_TRY(ct_poll_interrupt(error));
        for (int64_t row = col + (header->symmetry == CT_SKEW_SYMMETRIC); row < n; row++, p++) {
            mirror(header, out->data, row * n + col, listed, p);
            ct_move_item(out->data, col * n + row, listed, p, size);
        }
    }
    return CT_OK;
}
