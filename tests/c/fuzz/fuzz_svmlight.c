#include "fuzz.h"
#include "text/print.h"
#include "text/svmlight.h"

typedef struct {
    ct_dtype dtype;
    int64_t piece_bytes;
    int64_t base; /* -1 to take it from the text */
    bool weighted;
} options;

static ct_status read_all(source from, options how, ct_svmlight_rows *out, ct_error *error) {
    CT_SCOPED(ct_svmlight) reader = ct_svmlight_start(how.dtype, how.weighted);
    reader.exact_labels = true;
    reader.lines.piece_bytes = how.piece_bytes;
    reader.lines.expected_bytes = how.piece_bytes % 2 ? (int64_t)from.size : 0;
    ct_status status = CT_OK;
    char *block = NULL;
    for (int64_t length; status == CT_OK && next_block(&from, &block, &length);)
        status = ct_svmlight_feed(&reader, block, length, error);
    free(block);
    CT_TRY(status);
    const ct_sightings *seen = &reader.lines.seen;
    int64_t base = how.base < 0 ? !seen->first_line[CT_ID_ZERO] : how.base;
    return ct_svmlight_take(&reader, base, seen->largest + 1 - base, out, error);
}

/* Prints the features, each row with the label 0, and reads them again. */
static void check_round_trip(const ct_sparse *x) {
    CT_SCOPED(ct_sparse) labels = {0};
    CT_SCOPED(ct_array) text = {0};
    CT_SCOPED(ct_svmlight_rows) again = {0};
    ct_error error;
    int64_t rows = x->shape[0];
    REQUIRE(ct_compressed_new(&labels, CT_CSR, CT_BOOL, rows, 1, rows, &error) == CT_OK);
    memset(labels.values.data, 0, (size_t)rows);
    for (int64_t row = 0; row <= rows; row++)
        ct_set_index(labels.outer, row, row);
    REQUIRE(ct_print_svmlight(&text, &(ct_examples){x, &labels, NULL, NULL, 0}, &error) == CT_OK);
    source printed = {text.data, (size_t)text.length, (size_t)text.length};
    REQUIRE(read_all(printed, (options){x->values.dtype, 0, 0, false}, &again, &error) == CT_OK);
    REQUIRE(again.features.shape[0] == rows && same_items(&again.features.values, &x->values));
    for (int64_t p = 0; p < x->inner.length; p++)
        REQUIRE(ct_index(again.features.inner, p) == ct_index(x->inner, p));
}

static void check(const char *text, size_t size) {
    CT_SCOPED(ct_svmlight_rows) whole = {0};
    CT_SCOPED(ct_svmlight_rows) cut = {0};
    CT_SCOPED(ct_svmlight_rows) starved = {0};
    ct_error error, cut_error;
    ct_dtype dtype = size % 2 ? CT_F32 : (ct_dtype)(size / 2 % (CT_F64 + 1));
    bool weighted = size % 5 == 0;
    options plain = {dtype, 0, -1, weighted}, fine = {dtype, 1 + (int64_t)size % 13, -1, weighted};
    ct_status status = read_all((source){text, size, size}, plain, &whole, &error);
    REQUIRE(read_all((source){text, size, size % 61}, fine, &cut, &cut_error) == status);
    if (status != CT_OK) {
        require_explained(status, &error);
        REQUIRE(!strcmp(error.message, cut_error.message));
        return;
    }
    require_valid(&whole.features);
    REQUIRE(same_tensor(&whole.features, &cut.features) && same_items(&whole.labels, &cut.labels) &&
            same_items(&whole.label_counts, &cut.label_counts));
    check_round_trip(&whole.features);

    ct_fail_allocation_after((long)(size % 23));
    status = read_all((source){text, size, size / 2}, plain, &starved, &error);
    REQUIRE(status == (ct_fail_allocation_after(-1) < 0 ? CT_NO_MEMORY : CT_OK));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check((const char *)data, size);
    REQUIRE(ct_live_allocations() == 0);
    return 0;
}
