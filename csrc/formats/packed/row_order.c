#include "formats/packed/row_order.h"

#include "base/interrupt.h"
#include "formats/packed/packed.h"

enum {
    CACHE_LINES = 512, /* a first-level cache */
    SAMPLES = 8,
    SAMPLED_ENTRIES = 4096,
    FEWEST_SAVED_MISSES = 4, /* for each row; moving its result costs about two */
    ROWS_AHEAD = 8,          /* rows are visited in no order, so they are asked for early */
};

/* Cache misses on x for each row, by playing a few runs of rows through a direct-mapped cache. */
static double misses_per_row(const ct_sparse *a, const int32_t *order) {
    const int shift = __builtin_ctz(CT_CACHE_LINE / ct_usual_item_size(a->values.dtype));
    int64_t cached[CACHE_LINES] = {0}, misses = 0, rows = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        int64_t i = a->shape[0] * (2 * sample + 1) / (2LL * SAMPLES);
        for (int64_t left = SAMPLED_ENTRIES; left > 0 && i < a->shape[0]; i++, rows++, left--) {
            int64_t row = order ? order[i] : i, end = ct_index(a->outer, row + 1);
            for (int64_t p = ct_index(a->outer, row); p < end && left > 0; p++, left--) {
                int64_t line = ct_index(a->inner, p) >> shift;
                misses += cached[line % CACHE_LINES] != line;
                cached[line % CACHE_LINES] = line;
            }
        }
    }
    return (double)misses / (double)ct_max(rows, 1);
}

static void prefetch_row(const ct_sparse *a, const int32_t *order, int64_t i, int64_t known) {
    if (i + 2LL * ROWS_AHEAD >= known) return;
    __builtin_prefetch(ct_array_item(&a->outer, order[i + 2LL * ROWS_AHEAD]));
    __builtin_prefetch(ct_array_item(&a->inner, ct_index(a->outer, order[i + ROWS_AHEAD])));
}

/* `order` is the search's queue, and has room for one more node. `seen` starts as zeros. */
static ct_status search_by_breadth(int32_t *order, bool *seen, const ct_sparse *a,
                                   ct_error *error) {
    const ct_array inner = a->inner;
    for (int64_t i = 0, queued = 0, root = 0; i < a->shape[0]; i++) {
        CT_TRY(ct_poll_every(i, error));
        for (; i == queued; root++) {
            order[queued] = (int32_t)root;
            queued += !seen[root];
            seen[root] = true;
        }
        prefetch_row(a, order, i, queued);
        int64_t end = ct_index(a->outer, order[i] + 1);
        for (int64_t p = ct_index(a->outer, order[i]); p < end; p++) {
            int64_t node = order[queued] = (int32_t)ct_index(inner, p);
            queued += !seen[node];
            seen[node] = true;
        }
    }
    return CT_OK;
}

ct_status ct_find_row_order(ct_row_order *out, const ct_sparse *a, ct_error *error) {
    const int64_t n = a->shape[0];
    *out = (ct_row_order){0};
    if (n != a->shape[1] || n >= INT32_MAX || n > a->values.length / FEWEST_SAVED_MISSES)
        return CT_OK;
    double before = misses_per_row(a, NULL);
    if (before < FEWEST_SAVED_MISSES) return CT_OK;
    CT_SCOPED(ct_array) seen = {0};
    CT_SCOPED(ct_row_order) found = {0};
    CT_TRY(ct_array_zeros(&seen, CT_BOOL, n, error));
    CT_TRY(ct_array_new(&found.rows, CT_I32, n + 1, error));
    CT_TRY(search_by_breadth(found.rows.data, seen.data, a, error));
    double after = misses_per_row(a, found.rows.data);
    if (before - after < FEWEST_SAVED_MISSES || 3 * after > 2 * before) return CT_OK;
    CT_TRY(ct_array_new(&found.places, CT_I32, n, error));
    for (int64_t i = 0; i < n; i++)
        ct_set_index(found.places, ct_index(found.rows, i), i);
    *out = (ct_row_order){ct_array_slice(&found.rows, 0, n), ct_array_move(&found.places)};
    return CT_OK;
}
