#include "features/tally.h"

#include "base/interrupt.h"

/* Comparison sorts mispredict a branch for every other comparison of hashes. Nothing here branches
 * on a key: few keys are ranked by comparing all pairs, and more are sorted by radix. */
enum { FEW = 32, GROUP = 8, MAX_DIGIT_BITS = 11, MAX_PASSES = 4, WORTH_POLLING = 1 << 20 };

/* scikit-learn rounds each weight to its dtype, and then each sum. */
CT_INLINE double add_weight(double sum, double weight, bool single) {
    return single ? (float)sum + (float)weight : sum + weight;
}

/* ---- Few keys ---- */

static void tally_few(ct_row *row, const uint32_t *keys, const double *weights, int count,
                      bool single) {
    typedef int32_t lanes __attribute__((vector_size(16)));
    union {
        int32_t each[FEW];
        lanes four[FEW / 4];
    } columns = {{0}}, ranks;
    for (int i = 0; i < count; i++)
        columns.each[i] = ct_key_column(keys[i]);
    for (int group = 0; group * 4 < count; group++) {
        lanes smaller = {0};
        for (int i = 0; i < count; i++)
            smaller -= columns.four[group] > columns.each[i];
        ranks.four[group] = smaller;
    }
    /* Equal keys have the same rank, and leave gaps in the ranks after it. */
    int32_t ranked[FEW];
    double sums[FEW];
    uint64_t used = 0;
    for (int i = 0; i < count; i++)
        sums[i] = 0;
    for (int i = 0; i < count; i++) {
        int rank = ranks.each[i];
        ranked[rank] = columns.each[i];
        double sign = ct_key_sign(keys[i]);
        sums[rank] =
            weights ? add_weight(sums[rank], sign * weights[i], single) : sums[rank] + sign;
        used |= UINT64_C(1) << rank;
    }
    int64_t stored = 0;
    for (; used; used &= used - 1, stored++) {
        row->columns[stored] = ranked[__builtin_ctzll(used)];
        row->values[stored] = sums[__builtin_ctzll(used)];
    }
    row->count = stored;
}

/* ---- Many keys ---- */

/* Finds several places before storing to any, as loads may wait for earlier stores' addresses. */
CT_INLINE void scatter(uint32_t *to, const uint32_t *keys, int count, uint32_t *places, int shift,
                       uint32_t mask) {
    uint32_t held[GROUP], targets[GROUP];
    for (int i = 0; i < count; i++)
        held[i] = keys[i];
    for (int i = 0; i < count; i++)
        targets[i] = places[held[i] >> shift & mask]++;
    for (int i = 0; i < count; i++)
        to[targets[i]] = held[i];
}

/* The sorted keys end up at the start of `scratch`, which holds 2 * count. */
CT_INLINE ct_status radix_sort(const uint32_t *keys, int64_t count, int passes, int digit_bits,
                               uint32_t *scratch, ct_error *error) {
    uint32_t places[MAX_PASSES][1 << MAX_DIGIT_BITS], digits = 1U << digit_bits;
    uint32_t masks[MAX_PASSES], totals[MAX_PASSES] = {0};
    for (int pass = 0; pass < passes; pass++) {
        memset(places[pass], 0, digits * sizeof(uint32_t));
        masks[pass] = (digits - 1) & (~CT_NEGATIVE >> (pass * digit_bits));
    }
    for (int64_t i = 0; i < count; i++)
        for (int pass = 0; pass < passes; pass++)
            places[pass][keys[i] >> (pass * digit_bits) & masks[pass]]++;
    for (uint32_t digit = 0; digit < digits; digit++)
        for (int pass = 0; pass < passes; pass++) {
            uint32_t here = places[pass][digit];
            places[pass][digit] = totals[pass];
            totals[pass] += here;
        }
    for (int pass = 0; pass < passes; pass++) {
        if (count > WORTH_POLLING) CT_TRY(ct_poll_interrupt(error));
        uint32_t *to = (passes - pass) % 2 ? scratch : scratch + count;
        int64_t i = 0;
        for (; i + GROUP <= count; i += GROUP)
            scatter(to, keys + i, GROUP, places[pass], pass * digit_bits, masks[pass]);
        for (; i < count; i++)
            scatter(to, keys + i, 1, places[pass], pass * digit_bits, masks[pass]);
        keys = to;
    }
    return CT_OK;
}

/* A pass costs about three times as much for a key as for a possible digit. */
static int cheapest_passes(int64_t count, int bits) {
    int best = MAX_PASSES;
    int64_t least = INT64_MAX;
    for (int passes = 2; passes <= MAX_PASSES; passes++) {
        int digit_bits = (bits + passes - 1) / passes;
        int64_t cost = passes * (3 * count + (INT64_C(1) << digit_bits));
        if (digit_bits <= MAX_DIGIT_BITS && cost < least) best = passes, least = cost;
    }
    return best;
}

static ct_status sort_keys(const uint32_t *keys, int64_t count, int64_t width, uint32_t *scratch,
                           ct_error *error) {
    int bits = 64 - __builtin_clzll((uint64_t)(width - 1) | 1);
    switch (cheapest_passes(count, bits)) {
    case 2: return radix_sort(keys, count, 2, (bits + 1) / 2, scratch, error);
    case 3: return radix_sort(keys, count, 3, (bits + 2) / 3, scratch, error);
    default: return radix_sort(keys, count, 4, (bits + 3) / 4, scratch, error);
    }
}

/* Each run of a column overwrites its entry with the running total of all signs so far. */
static void count_runs(ct_row *row, const uint32_t *sorted, int64_t count, int32_t *totals) {
    int32_t *columns = row->columns, previous = -1, total = 0;
    int64_t last = -1;
    totals[0] = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t column = ct_key_column(sorted[i]);
        total += ct_key_sign(sorted[i]);
        last += column != previous;
        columns[last] = previous = column;
        totals[last + 1] = total;
    }
    row->count = last + 1;
    for (int64_t i = 0; i <= last; i++)
        row->values[i] = totals[i + 1] - totals[i];
}

static void sum_weights(ct_row *row, const uint32_t *keys, const double *weights, int64_t count,
                        bool single) {
    memset(row->values, 0, (size_t)row->count * sizeof(double));
    for (int64_t i = 0; i < count; i++) {
        int64_t at = 0;
        for (int64_t range = row->count; range > 1; range -= range / 2)
            at += row->columns[at + range / 2] <= ct_key_column(keys[i]) ? range / 2 : 0;
        row->values[at] = add_weight(row->values[at], ct_key_sign(keys[i]) * weights[i], single);
    }
}

ct_status ct_tally_row(ct_row_writer *writer, const uint32_t *keys, const double *weights,
                       int64_t count, int64_t width, ct_array *scratch, ct_error *error) {
    if (count > INT32_MAX) return ct_fail(error, CT_OVERFLOW, "a row has over 2^31 - 1 terms");
    bool single = weights && ct_rows_are_single(writer);
    ct_row row;
    CT_TRY(ct_begin_row(writer, count, &row, error));
    if (count <= FEW) {
        tally_few(&row, keys, weights, (int)count, single);
    } else {
        CT_TRY(ct_array_reserve(scratch, 2 * count + 1, error));
        CT_TRY(sort_keys(keys, count, width, scratch->data, error));
        count_runs(&row, scratch->data, count, (int32_t *)scratch->data + count);
        if (weights) sum_weights(&row, keys, weights, count, single);
    }
    return ct_end_row(writer, &row, error);
}
