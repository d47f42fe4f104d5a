/* Sums one row of a sparse product at a time, by Gustavson's method: each entry of the left row
 * weighs a row of the right operand, here called a term, and the terms add up in a dense window of
 * columns. The window is all zeros between rows, and a sum of zero is no entry, so nothing marks
 * the columns in use. They are found again in one of two ways:
 *
 * - A row with few products for its span lists its columns as it meets them.
 * - Any other is summed in blocks that fit the first cache, which are then scanned. Its entries
 * come out in order, and a scan can drop those below a bar at the speed of vectors. */
#pragma once

#include <stdalign.h>

#include "kernels/isa.h"
#include "ops/spgemm/factors.h"
#include "ops/spgemm/full_rows.h"

typedef struct {
    int64_t at, end; /* the entries of the right operand that are still to add */
    int64_t weight;  /* the position of the left operand's entry */
} ct_term_cursor;

typedef struct ct_accumulator ct_accumulator;

/* One thread's state. Only `sieve.bar` and `has_listed` are for the caller. */
struct ct_accumulator {
    alignas(CT_CACHE_LINE) const ct_sparse *a;
    const ct_sparse *b;
    const ct_full_rows *full; /* or NULL */
    void (*add_window)(ct_accumulator *acc);
    int64_t (*list_window)(ct_accumulator *acc, int32_t *columns, void *values);
    ct_sift_kernel sift;
    int64_t window, scan_span; /* a row is scanned if it spans fewer columns for each product */

    void *sums;
    int32_t *met; /* the column of each product of a listed row: under `room` in all */
    ct_term_cursor *terms;
    const void **full_rows;
    void *full_weights;

    /* The present row. Its window holds the columns from `base` up to `stop`, of which those before
     * `scanned` are done. No term has a column from `stop` up to `next`, nor from `end` on. */
    int64_t term_count, base, scanned, stop, next, end, block;
    bool scans;
    int64_t room; /* the most that one call of ct_accumulator_next writes */
    ct_sieve sieve;
    bool has_listed; /* whether any row so far may have come out unsorted */
};

/* The accumulators of one product, and its size. */
typedef struct {
    ct_array work; /* CT_I64: the products and terms that come before each row */
    int threads;
    int64_t room; /* the most that any row needs */
    ct_array each, scratch;
} ct_accumulators;

typedef enum {
    CT_ALL_SUMS,    /* every entry is wanted */
    CT_BEST_SUMS,   /* the caller sets a bar */
    CT_CHOSEN_SUMS, /* the caller reads a window over all columns; see ct_accumulator_add */
} ct_sums_wanted;

/* Fills in `work` and `threads`. Here and below, the factors' `b` is CT_CSR. */
ct_status ct_accumulators_measure(ct_accumulators *out, const ct_factors *factors, ct_error *error);

/* Then makes the accumulators. `full` may be NULL, and outlives them, as do the factors. */
ct_status ct_accumulators_open(ct_accumulators *all, const ct_factors *factors,
                               ct_sums_wanted wanted, const ct_full_rows *full, ct_error *error);
void ct_accumulators_release(ct_accumulators *all);

static inline int64_t ct_total_work(const ct_accumulators *all) {
    return ct_index(all->work, all->work.length - 1);
}

static inline ct_accumulator *ct_accumulator_of(const ct_accumulators *all, int worker) {
    return (ct_accumulator *)all->each.data + worker;
}

/* Begins a row. The one before must have been read to its end. */
void ct_accumulator_start(ct_accumulator *acc, int64_t row);

static inline bool ct_accumulator_has_more(const ct_accumulator *acc) {
    return acc->scanned < acc->stop || acc->next < acc->end;
}

/* Writes some more of the row's non-zero entries, and returns how many. The caller may raise
 * `sieve.bar` between calls, to any score that a later column must exceed to be of use. */
int64_t ct_accumulator_next(ct_accumulator *acc, int32_t *columns, void *values);

/* For CT_CHOSEN_SUMS: adds a row's sums to `sums`, at least for the columns before `stop`. It is
 * for the caller to clear beforehand those that it will read. */
void ct_accumulator_add(ct_accumulator *acc, int64_t row, int64_t stop);
