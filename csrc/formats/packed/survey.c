#include "formats/packed/survey.h"

#include <math.h>

enum {
    CHUNK = 512,
    SAMPLED_ROWS = 256,
    FEWEST_ENTRIES = 64,
    LONGEST_SERIAL_ROW = 1 << 18,
    SMALLEST_PANEL_BYTES = 1 << 14,
    SHORTEST_PANEL_PIECE = 16,
    MOST_BAND_ROWS = 4096,
};

/* ---- Values ---- */

/* Whether `dtype` holds each of n <= CHUNK values exactly. */
static bool holds(ct_dtype dtype, const double *values, int64_t n) {
    double narrow[CHUNK], back[CHUNK];
    ct_cast(dtype, narrow, CT_F64, values, sizeof(double), n);
    ct_cast(CT_F64, back, dtype, narrow, ct_item_size(dtype), n);
    return memcmp(back, values, (size_t)n * sizeof(double)) == 0;
}

static bool are_all(double constant, const double *values, int64_t n) {
    bool same = constant != 0 && isfinite(constant);
    for (int64_t i = 0; i < n; i++)
        same &= values[i] == constant;
    return same;
}

static bool is_within(double limit, const double *values, int64_t n) {
    bool within = true;
    for (int64_t i = 0; i < n; i++)
        within &= fabs(values[i]) < limit;
    return within;
}

/* Whether the values can be stored as `stored`, which is CT_BOOL for not at all. */
static bool can_store(ct_dtype stored, const ct_array *values, double constant) {
    if (stored == values->dtype && stored != CT_BOOL) return true;
    double chunk[CHUNK];
    for (int64_t p = 0; p < values->length; p += CHUNK) {
        int64_t n = ct_min(CHUNK, values->length - p);
        ct_cast(CT_F64, chunk, values->dtype, ct_array_item(values, p), ct_item_size(values->dtype),
                n);
        if (ct_is_integer(values->dtype) && !is_within(0x1p53, chunk, n)) return false;
        if (!(stored == CT_BOOL ? are_all(constant, chunk, n) : holds(stored, chunk, n)))
            return false;
    }
    return true;
}

static bool choose_values(ct_packed *out, const ct_array *values) {
    static const ct_dtype narrowest_first[] = {CT_BOOL, CT_I8, CT_I16, CT_F16, CT_F32, CT_F64};
    ct_cast(CT_F64, &out->constant, values->dtype, values->data, 0, 1);
    for (size_t i = 0; i < CT_COUNT_OF(narrowest_first); i++) {
        out->stored = narrowest_first[i];
        out->value_size = out->stored == CT_BOOL ? 0 : ct_item_size(out->stored);
        if (can_store(out->stored, values, out->constant)) return true;
    }
    return false;
}

/* ---- Panels ---- */

/* The mean length of the pieces that panels of 2^shift columns would cut a sample of rows into. */
static double piece_length(const ct_sparse *a, int shift) {
    int64_t entries = 0, pieces = 0, stride = ct_max(a->shape[0] / SAMPLED_ROWS, 1) | 1;
    for (int64_t row = 0; row < a->shape[0]; row += stride) {
        int64_t start = ct_index(a->outer, row), end = ct_index(a->outer, row + 1);
        end = ct_min(end, start + 1024);
        for (int64_t p = start; p < end; p++)
            pieces +=
                p == start || ct_index(a->inner, p) >> shift != ct_index(a->inner, p - 1) >> shift;
        entries += end - start;
    }
    return pieces ? (double)entries / (double)pieces : 0;
}

/* The narrowest panels that leave pieces long enough to repay their bookkeeping. They are of no use
 * where rows stay within a panel or two anyway. */
static int64_t choose_panel_width(const ct_sparse *a) {
    int size = ct_item_size(ct_accumulator_dtype(ct_product_dtype(a->values.dtype, CT_F32)));
    double whole_rows = piece_length(a, 62);
    for (int shift = __builtin_ctzll(SMALLEST_PANEL_BYTES / size);
         shift <= 16 && a->shape[1] > 2LL << shift; shift++) {
        if (a->shape[0] * (a->shape[1] >> shift) > a->values.length) continue;
        double length = piece_length(a, shift);
        if (length >= SHORTEST_PANEL_PIECE) return 2 * length < whole_rows ? 1LL << shift : 0;
    }
    return 0;
}

/* ---- Bands ---- */

/* One band is one task, so a row with a large share of the entries is left to the plain kernels,
 * which spread it over the threads. */
static bool has_giant_row(const ct_sparse *a) {
    int64_t limit = ct_min(ct_max(a->values.length / 16, LONGEST_SERIAL_ROW), INT32_MAX / 2);
    bool giant = false;
    for (int64_t row = 0; a->values.length > limit && row < a->shape[0]; row++)
        giant |= ct_index(a->outer, row + 1) - ct_index(a->outer, row) > limit;
    return giant;
}

bool ct_packed_survey(ct_packed *out, const ct_sparse *a) {
    *out = (ct_packed){{a->shape[0], a->shape[1]}, a->values.length, .dtype = a->values.dtype};
    if (out->nnz < FEWEST_ENTRIES || ct_is_complex(out->dtype) || a->shape[1] > UINT32_MAX ||
        has_giant_row(a) || !choose_values(out, &a->values))
        return false;
    out->panel_width = choose_panel_width(a);
    return true;
}

/* Small bands, and an even number of them, balance threads and keep their rows of y in the cache.
 * With panels they are larger, since each band fetches all of x again. */
int64_t ct_band_end(const ct_packed *layout, const ct_sparse *a, int64_t first_row) {
    int64_t entries = layout->panel_width ? ct_min(ct_max(layout->nnz / 16, 1 << 15), 1 << 21)
                                          : ct_min(ct_max(layout->nnz / 48, 1 << 13), 1 << 16);
    entries = ct_ceil_div(layout->nnz, ct_round_up(ct_ceil_div(layout->nnz, entries), 2));
    int64_t last = ct_min(a->shape[0], first_row + MOST_BAND_ROWS), row = first_row;
    int64_t limit = ct_index(a->outer, first_row) + entries;
    while (row < last && ct_index(a->outer, row) < limit)
        row += ct_index(a->outer, ct_min(row + CT_SLICE_LANES, last)) - limit > INT32_MAX / 2
                   ? 1
                   : CT_SLICE_LANES;
    return ct_min(row, last);
}
