#include "text/svmlight.h"

#include <inttypes.h>
#include <math.h>

#include "text/tokens.h"

enum { ENTRY_COUNTS, LABEL_COUNTS, QIDS }; /* columns of the table CT_PER_LINE */
enum { IDS, VALUES };                      /* of CT_PER_COLON */
enum { LABELS, WEIGHTS };                  /* of CT_PER_FIELD */

ct_svmlight ct_svmlight_start(ct_dtype dtype, bool weighted) {
    ct_svmlight reader = {.weighted = weighted};
    ct_table *tables = reader.lines.tables;
    tables[CT_PER_LINE] =
        (ct_table){3, 0, {{.dtype = CT_I32}, {.dtype = CT_I32}, {.dtype = CT_I64}}};
    tables[CT_PER_COLON] = (ct_table){2, 0, {{.dtype = CT_I32}, {.dtype = dtype}}};
    tables[CT_PER_FIELD] = (ct_table){1 + weighted, 0, {{.dtype = CT_F64}, {.dtype = CT_F64}}};
    return reader;
}

static bool is_pair(const char *at) {
    while (ct_is_digit(*at))
        at++;
    return *at == ':';
}

/* Whether the label at `token` is an integer that became another one, `value`, as a double. */
static bool is_rounded(const char *token, double value) {
    if (!(fabs(value) >= 0x1p53)) return false;
    uint64_t written;
    const char *stop = ct_scan_many_digits(token + (*token == '-' || *token == '+'), &written);
    if (!stop || !(ct_ends_token(*stop) || *stop == ',' || *stop == ':')) return false;
    return fabs(value) >= 0x1p64 || (uint64_t)fabs(value) != written;
}

static ct_status read_label(const ct_svmlight *reader, const char **at, ct_piece *piece,
                            ct_error *error) {
    const char *token = *at;
    double *labels = reader->lines.tables[CT_PER_FIELD].columns[LABELS].data;
    double *label = &labels[piece->next[CT_PER_FIELD]++];
    *at = ct_scan_number(token, piece->end, CT_F64, label);
    if (*at && reader->exact_labels && is_rounded(token, *label))
        return ct_bad_token(error, piece->line, token, "a label that float64 holds exactly");
    return CT_OK;
}

static ct_status read_weighted_label(const ct_svmlight *reader, const char **at, ct_piece *piece,
                                     ct_error *error) {
    const char *token = *at;
    double *weights = reader->lines.tables[CT_PER_FIELD].columns[WEIGHTS].data;
    double *weight = &weights[piece->next[CT_PER_FIELD]];
    *weight = 1;
    CT_TRY(read_label(reader, at, piece, error));
    if (*at && **at == ':') *at = ct_scan_number(*at + 1, piece->end, CT_F64, weight);
    if (*at && ct_ends_token(**at)) return CT_OK;
    return ct_bad_token(error, piece->line, token, "label:weight");
}

/* A row may have no labels, and then starts with qid:n or id:value. */
static ct_status read_labels(const ct_svmlight *reader, const char **at, ct_piece *piece,
                             ct_error *error) {
    const char *token = *at;
    if (is_pair(token) || ct_scan_word(token, "qid:")) return CT_OK;
    for (;; ++*at) {
        CT_TRY(read_label(reader, at, piece, error));
        if (*at && ct_ends_token(**at)) return CT_OK;
        if (!*at || **at != ',') break;
        ct_sight(&piece->seen, CT_SEVERAL_LABELS, piece->line);
    }
    if (*at && **at == ':' && ct_scan_any_number(*at + 1, CT_F64, &(double){0}))
        return ct_bad_token(error, piece->line, token,
                            "a label with no weight (for label:weight, pass weighted=True)");
    if (ct_scan_word(token, "%%matrixmarket"))
        return ct_bad_token(error, piece->line, token,
                            "svmlight, as the name does not end in .mtx");
    return ct_bad_token(error, piece->line, token, "a numeric label, or several with commas");
}

static ct_status read_qid(const char **at, ct_piece *piece, int64_t *qid, ct_error *error) {
    const char *token = ct_skip_blanks(*at), *number = ct_scan_word(token, "qid:");
    ct_sight(&piece->seen, number ? CT_WITH_QID : CT_WITHOUT_QID, piece->line);
    if (!number) return CT_OK;
    *at = ct_scan_number(number, piece->end, CT_I64, qid);
    if (*at && ct_ends_token(**at)) return CT_OK;
    return ct_bad_token(error, piece->line, token, "qid: and an integer that fits int64");
}

/* Ids that do not fit their array are stored cut short: the caller sees them in `largest`. */
static ct_status read_features(const ct_svmlight *reader, const char **from, ct_piece *piece,
                               ct_error *error) {
    const ct_array *columns = reader->lines.tables[CT_PER_COLON].columns;
    const ct_array ids = columns[IDS], values = columns[VALUES];
    const int64_t value_size = ct_item_size(values.dtype);
    const bool skip_values = reader->survey;
    const char *at = ct_skip_blanks(*from), *end = piece->end;
    int64_t next = piece->next[CT_PER_COLON], largest = -1;
    for (; ct_is_digit(*at) || !ct_at_line_end(at, '#'); at = ct_skip_blanks(at), next++) {
        const char *token = at;
        uint64_t id;
        at = ct_scan_digits(at, end, &id);
        if (CT_UNLIKELY(at && *at != ':')) at = ct_scan_rare_index(token, &id);
        if (CT_UNLIKELY(!at || *at != ':' || id >= INT64_MAX))
            return ct_bad_token(error, piece->line, token,
                                "id:value, with an id from 0 to 2^63 - 2");
        void *value = (char *)values.data + next * value_size;
        at = skip_values ? ct_skip_token(at) : ct_scan_number(at + 1, end, values.dtype, value);
        if (CT_UNLIKELY(!at || !ct_ends_token(*at)))
            return ct_bad_token(error, piece->line, token, "id:value, with %s that fits %s",
                                ct_number_noun(values.dtype), ct_dtypes[values.dtype].name);
        ct_set_index(ids, next, (int64_t)id);
        if (CT_UNLIKELY(id == 0)) ct_sight(&piece->seen, CT_ID_ZERO, piece->line);
        if (CT_UNLIKELY((int64_t)id <= largest))
            ct_sight(&piece->seen, CT_IDS_OUT_OF_ORDER, piece->line);
        else
            largest = (int64_t)id;
    }
    if (largest >= 0) ct_sight_size(&piece->seen, largest, piece->line);
    piece->next[CT_PER_COLON] = next;
    *from = at;
    return CT_OK;
}

static ct_status read_row(const ct_svmlight *reader, const char **at, ct_piece *piece,
                          ct_error *error) {
    const ct_array *columns = reader->lines.tables[CT_PER_LINE].columns;
    int64_t row = piece->next[CT_PER_LINE]++;
    int64_t first_label = piece->next[CT_PER_FIELD], first_entry = piece->next[CT_PER_COLON];
    CT_TRY((reader->weighted ? read_weighted_label : read_labels)(reader, at, piece, error));
    CT_TRY(read_qid(at, piece, (int64_t *)columns[QIDS].data + row, error));
    CT_TRY(read_features(reader, at, piece, error));
    int64_t labels = piece->next[CT_PER_FIELD] - first_label;
    if (labels != 1) ct_sight(&piece->seen, CT_NOT_ONE_LABEL, piece->line);
    ct_set_index(columns[LABEL_COUNTS], row, labels);
    ct_set_index(columns[ENTRY_COUNTS], row, piece->next[CT_PER_COLON] - first_entry);
    return CT_OK;
}

static void sight_comment(const char *at, ct_piece *piece) {
    const char *base = ct_scan_word(at, "# column indices are ");
    if (base && ct_scan_word(base, "zero-based"))
        ct_sight(&piece->seen, CT_SAYS_ZERO_BASED, piece->line);
    if (base && ct_scan_word(base, "one-based"))
        ct_sight(&piece->seen, CT_SAYS_ONE_BASED, piece->line);
}

/* Writers put a space where a row has no label, so an indented pair is a feature. */
static void sight_start(const char *at, ct_piece *piece) {
    bool indented = at > piece->begin && (at[-1] == ' ' || at[-1] == '\t');
    ct_sight(&piece->seen, !indented && is_pair(at) ? CT_LEADING_PAIR : CT_NO_LEADING_PAIR,
             piece->line);
}

static ct_status parse_rows(const void *reader, ct_piece *piece, ct_error *error) {
    for (const char *at = piece->begin; at < piece->end; piece->line++) {
        at = ct_first_token(at);
        if (ct_at_line_end(at, '#')) {
            sight_comment(at, piece);
        } else {
            sight_start(at, piece);
            CT_TRY(read_row(reader, &at, piece, error));
        }
        CT_TRY(ct_end_line(&at, '#', piece->line, error));
    }
    return CT_OK;
}

static ct_status widen_ids(ct_table *entries, ct_error *error) {
    ct_array *ids = &entries->columns[IDS], wide = {0};
    CT_TRY(ct_array_new(&wide, CT_I64, ids->length, error));
    ct_cast(CT_I64, wide.data, ids->dtype, ids->data, ct_item_size(ids->dtype), entries->used);
    ct_array_release(ids);
    *ids = wide;
    return CT_OK;
}

ct_status ct_svmlight_feed(ct_svmlight *reader, const char *text, int64_t length, ct_error *error) {
    ct_lines *lines = &reader->lines, before = *lines;
    ct_table *entries = &lines->tables[CT_PER_COLON];
    CT_TRY(ct_lines_check(lines, text, length, error));
    CT_TRY(ct_lines_parse(lines, text, length, parse_rows, reader, error));
    reader->rows += lines->tables[CT_PER_LINE].used - before.tables[CT_PER_LINE].used;
    bool ids_fit = ct_index_dtype(lines->seen.largest) == entries->columns[IDS].dtype;
    if (ids_fit && !reader->survey) return CT_OK;
    for (int t = 0; t < CT_TABLE_COUNT; t++)
        lines->tables[t].used = before.tables[t].used;
    if (reader->survey) return CT_OK;

    /* The first id past 2^31: read this block again, into wider ids. */
    lines->lines = before.lines;
    lines->bytes = before.bytes;
    CT_TRY(widen_ids(entries, error));
    return ct_lines_parse(lines, text, length, parse_rows, reader, error);
}

CT_INLINE void lower_by_one(ct_dtype dtype, void *ids, int64_t count) {
    for (int64_t p = 0; p < count; p++)
        ct_set_index_as(dtype, ids, p, ct_index_as(dtype, ids, p) - 1);
}

static ct_status take_features(ct_lines *lines, int64_t base, int64_t width, ct_sparse *out,
                               ct_error *error) {
    ct_table *rows = &lines->tables[CT_PER_LINE], *entries = &lines->tables[CT_PER_COLON];
    if (ct_index_dtype(ct_max(width, entries->used)) > entries->columns[IDS].dtype)
        CT_TRY(widen_ids(entries, error));
    *out = (ct_sparse){.format = CT_CSR, .ndim = 2, .shape = {rows->used, width}, .block = {1, 1}};
    out->canonical = !lines->seen.first_line[CT_IDS_OUT_OF_ORDER];
    out->values = ct_table_take(entries, VALUES);
    out->inner = ct_table_take(entries, IDS);
    if (base && out->inner.dtype == CT_I32) lower_by_one(CT_I32, out->inner.data, entries->used);
    if (base && out->inner.dtype == CT_I64) lower_by_one(CT_I64, out->inner.data, entries->used);

    CT_TRY(ct_array_new(&out->outer, out->inner.dtype, rows->used + 1, error));
    const int32_t *counts = rows->columns[ENTRY_COUNTS].data;
    ct_set_index(out->outer, 0, 0);
    for (int64_t row = 0, total = 0; row < rows->used; row++)
        ct_set_index(out->outer, row + 1, total += counts[row]);
    return CT_OK;
}

ct_status ct_svmlight_take(ct_svmlight *reader, int64_t base, int64_t width, ct_svmlight_rows *out,
                           ct_error *error) {
    ct_lines *lines = &reader->lines;
    const ct_sightings *seen = &lines->seen;
    if (width < 0 || (base && seen->first_line[CT_ID_ZERO]) ||
        (seen->largest_line && seen->largest - base >= width))
        return ct_fail(error, CT_INVALID, "the ids do not fit %" PRId64 " columns from id %" PRId64,
                       width, base);
    for (int t = 0; t < CT_TABLE_COUNT; t++)
        CT_TRY(ct_table_resize(&lines->tables[t], lines->tables[t].used, error));
    out->labels = ct_table_take(&lines->tables[CT_PER_FIELD], LABELS);
    out->weights = ct_table_take(&lines->tables[CT_PER_FIELD], WEIGHTS);
    out->label_counts = ct_table_take(&lines->tables[CT_PER_LINE], LABEL_COUNTS);
    out->qids = ct_table_take(&lines->tables[CT_PER_LINE], QIDS);
    return take_features(lines, base, width, &out->features, error);
}

void ct_svmlight_rows_release(ct_svmlight_rows *rows) {
    ct_sparse_release(&rows->features);
    ct_array_release(&rows->labels);
    ct_array_release(&rows->weights);
    ct_array_release(&rows->label_counts);
    ct_array_release(&rows->qids);
}
