#include "fuzz.h"
#include "text/print.h"
#include "text/svmlight.h"

typedef struct {
    ct_dtype dtype;
    int64_t piece_bytes;
    int64_t base; /* -1 to take it from the text */
    bool weighted, exact_labels, survey;
} options;

typedef struct {
    ct_svmlight_rows rows; /* unset after a survey */
    int64_t row_count;
    ct_sightings seen;
} result;

static void result_release(result *r) {
    ct_svmlight_rows_release(&r->rows);
}

static ct_status read_all(source from, options how, result *out, ct_error *error) {
    CT_SCOPED(ct_svmlight) reader = ct_svmlight_start(how.dtype, how.weighted);
    reader.exact_labels = how.exact_labels;
    reader.survey = how.survey;
    reader.lines.piece_bytes = how.piece_bytes;
    reader.lines.expected_bytes = how.piece_bytes % 2 ? (int64_t)from.size : 0;
    ct_status status = CT_OK;
    char *block = NULL;
    for (int64_t length; status == CT_OK && next_block(&from, &block, &length);)
        status = ct_svmlight_feed(&reader, block, length, error);
    free(block);
    CT_TRY(status);
    out->row_count = reader.rows;
    out->seen = reader.lines.seen;
    if (how.survey) return CT_OK;
    int64_t base = how.base < 0 ? !out->seen.first_line[CT_ID_ZERO] : how.base;
    CT_TRY(ct_svmlight_take(&reader, base, out->seen.largest + 1 - base, &out->rows, error));
    if (out->seen.first_line[CT_WITHOUT_QID]) /* so that the unset ones can be compared */
        memset(out->rows.qids.data, 0, (size_t)ct_array_bytes(&out->rows.qids));
    return CT_OK;
}

static bool same_sightings(const result *a, const result *b) {
    return a->row_count == b->row_count && !memcmp(&a->seen, &b->seen, sizeof a->seen);
}

static bool same_but_for_ids(const ct_svmlight_rows *a, const ct_svmlight_rows *b) {
    return same_items(&a->features.values, &b->features.values) &&
           same_items(&a->labels, &b->labels) && same_items(&a->label_counts, &b->label_counts) &&
           same_items(&a->weights, &b->weights) && same_items(&a->qids, &b->qids);
}

/* What is printed reads back with the same bits, and no label is refused as rounded. */
static void check_round_trip(const result *read, bool weighted) {
    CT_SCOPED(ct_array) ends = {0};
    CT_SCOPED(ct_array) text = {0};
    CT_SCOPED(result) again = {0};
    ct_error error;
    const ct_svmlight_rows *rows = &read->rows;
    REQUIRE(ct_array_zeros(&ends, CT_I64, read->row_count + 1, &error) == CT_OK);
    for (int64_t row = 0; row < read->row_count; row++)
        ct_set_index(ends, row + 1, ct_index(ends, row) + ct_index(rows->label_counts, row));
    ct_sparse labels = {.values = rows->labels, .outer = ends};
    ct_examples examples = {&rows->features, &labels, weighted ? rows->weights.data : NULL,
                            read->seen.first_line[CT_WITH_QID] ? rows->qids.data : NULL, 0};
    REQUIRE(ct_print_svmlight(&text, &examples, &error) == CT_OK);

    source printed = {text.data, (size_t)text.length, (size_t)text.length};
    options how = {rows->features.values.dtype, .weighted = weighted, .exact_labels = true};
    REQUIRE(read_all(printed, how, &again, &error) == CT_OK);
    REQUIRE(same_but_for_ids(rows, &again.rows));
    for (int64_t p = 0; p < rows->features.inner.length; p++)
        REQUIRE(ct_index(again.rows.features.inner, p) == ct_index(rows->features.inner, p));
}

static void check(const char *text, size_t size, bool weighted) {
    CT_SCOPED(result) whole = {0};
    CT_SCOPED(result) cut = {0};
    CT_SCOPED(result) surveyed = {0};
    CT_SCOPED(result) starved = {0};
    ct_error error, cut_error;
    ct_dtype dtype = size % 2 ? CT_F32 : (ct_dtype)(size / 2 % (CT_F64 + 1));
    options plain = {dtype, 0, -1, weighted, .exact_labels = size % 5 != 0}, fine = plain;
    fine.piece_bytes = 1 + (int64_t)size % 13;
    ct_status status = read_all((source){text, size, size}, plain, &whole, &error);
    REQUIRE(read_all((source){text, size, size % 61}, fine, &cut, &cut_error) == status);
    if (status != CT_OK) {
        require_explained(status, &error);
        REQUIRE(!strcmp(error.message, cut_error.message));
    }
    fine.survey = true; /* which skips the values, and so may pass what reading refuses */
    ct_status survey_status = read_all((source){text, size, size % 37}, fine, &surveyed, &error);
    if (survey_status != CT_OK) require_explained(survey_status, &error);
    if (status != CT_OK) return;

    require_valid(&whole.rows.features);
    REQUIRE(survey_status == CT_OK && same_sightings(&whole, &surveyed));
    REQUIRE(same_sightings(&whole, &cut) && same_but_for_ids(&whole.rows, &cut.rows) &&
            same_tensor(&whole.rows.features, &cut.rows.features));
    check_round_trip(&whole, weighted);

    ct_fail_allocation_after((long)(size % 23));
    status = read_all((source){text, size, size / 2}, plain, &starved, &error);
    REQUIRE(status == (ct_fail_allocation_after(-1) < 0 ? CT_NO_MEMORY : CT_OK));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check((const char *)data, size, false);
    check((const char *)data, size, true);
    REQUIRE(ct_live_allocations() == 0);
    return 0;
}
