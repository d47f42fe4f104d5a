#include "fuzz.h"
#include "text/mtx.h"

typedef struct {
    ct_sparse sparse;
    ct_array dense;
} result;

static void result_release(result *r) {
    ct_sparse_release(&r->sparse);
    ct_array_release(&r->dense);
}

static ct_status read_all(source from, int64_t piece_bytes, result *out, ct_error *error) {
    CT_SCOPED(ct_mtx) reader = {.lines = {.piece_bytes = piece_bytes}};
    reader.lines.expected_bytes = piece_bytes % 2 ? (int64_t)from.size : 0;
    ct_status status = CT_OK;
    char *block = NULL;
    for (int64_t length; status == CT_OK && next_block(&from, &block, &length);)
        status = ct_mtx_feed(&reader, block, length, error);
    free(block);
    CT_TRY(status);
    CT_TRY(ct_mtx_finish(&reader, error));
    if (!reader.header.dense) return ct_mtx_take_sparse(&reader, &out->sparse, error);
    CT_TRY(ct_mtx_take_dense(&reader, &out->dense, error));
    REQUIRE(out->dense.length == ct_shape_size(2, reader.header.shape));
    return CT_OK;
}

static void check(const char *text, size_t size) {
    CT_SCOPED(result) whole = {0};
    CT_SCOPED(result) cut = {0};
    CT_SCOPED(result) starved = {0};
    ct_error error;
    ct_status status = read_all((source){text, size, size}, 0, &whole, &error);
    if (status != CT_OK) require_explained(status, &error);
    REQUIRE(read_all((source){text, size, size % 61}, 1 + (int64_t)size % 13, &cut, &error) ==
            status);
    if (status != CT_OK) return;
    if (whole.sparse.ndim) require_valid(&whole.sparse);
    REQUIRE(same_tensor(&whole.sparse, &cut.sparse) && same_items(&whole.dense, &cut.dense));

    ct_fail_allocation_after((long)(size % 17));
    status = read_all((source){text, size, size / 2}, 0, &starved, &error);
    REQUIRE(status == (ct_fail_allocation_after(-1) < 0 ? CT_NO_MEMORY : CT_OK));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check((const char *)data, size);
    REQUIRE(ct_live_allocations() == 0);
    return 0;
}
