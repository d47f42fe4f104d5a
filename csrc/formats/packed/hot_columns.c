#include "formats/packed/hot_columns.h"

#include "formats/sort.h"

/* Lists each column as its count reaches CT_FEWEST_USES, and returns how many do. */
static int64_t count_uses(ct_keyed *listed, ct_array inner, uint16_t *counts) {
    int64_t n = 0;
    for (int64_t p = 0; p < inner.length; p++) {
        int64_t column = listed[n].key = ct_index(inner, p);
        n += ++counts[column] == CT_FEWEST_USES;
    }
    return n;
}

static int64_t keep_most_used(ct_keyed *listed, int64_t n, const uint16_t *counts) {
    for (int fewest = CT_FEWEST_USES + 1; n > CT_MOST_HOT; fewest += fewest / 2) {
        int64_t kept = 0;
        for (int64_t i = 0; i < n; i++)
            if (counts[listed[i].key] >= fewest) listed[kept++] = listed[i];
        n = kept;
    }
    return n;
}

static void clear_counts(uint16_t *counts, int64_t columns, ct_array inner) {
    if (columns <= 8 * inner.length)
        memset(counts, 0, (size_t)columns * sizeof *counts);
    else
        for (int64_t p = 0; p < inner.length; p++)
            counts[ct_index(inner, p)] = 0;
}

ct_status ct_find_frequent(ct_frequent *out, const ct_band_view *view, uint16_t *counts,
                           ct_error *error) {
    const ct_array inner = view->inner;
    int64_t most = inner.length / CT_FEWEST_USES + 1, bound = 1;
    CT_SCOPED(ct_array) room = {0};
    CT_TRY(ct_array_new(&room, CT_U8, 2 * most * (int64_t)sizeof(ct_keyed), error));
    CT_TRY(ct_array_new(&out->columns, CT_U32, ct_min(most, CT_MOST_HOT), error));
    CT_TRY(ct_array_new(&out->uses, CT_U16, out->columns.length, error));
    CT_TRY(ct_array_new(&out->slots, CT_U16, inner.length, error));
    ct_keyed *listed = room.data;
    out->count = keep_most_used(listed, count_uses(listed, inner, counts), counts);
    for (int64_t i = 0; i < out->count; i++)
        bound = ct_max(bound, listed[i].key + 1);
    listed = ct_sort_keyed(listed, listed + most, out->count, bound);

    uint32_t *columns = out->columns.data;
    uint16_t *uses = out->uses.data, *slots = out->slots.data;
    for (int64_t i = 0; i < out->count; i++) {
        columns[i] = (uint32_t)listed[i].key;
        out->entries += uses[i] = counts[columns[i]];
    }
    clear_counts(counts, view->columns, inner);
    for (int64_t i = 0; i < out->count; i++)
        counts[columns[i]] = (uint16_t)(i + 1);
    for (int64_t p = 0; p < inner.length; p++)
        slots[p] = counts[ct_index(inner, p)];
    for (int64_t i = 0; i < out->count; i++)
        counts[columns[i]] = 0;
    return CT_OK;
}
