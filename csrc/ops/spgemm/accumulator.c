#include "ops/spgemm/accumulator.h"

#include <math.h>

#include "ops/line_tasks.h"

enum {
    BLOCK_BYTES = 32 << 10, /* of sums that are scanned: the first cache of most CPUs */
    RUN_PER_BLOCK = 256,    /* fewer products for each term and block would not repay the cut */
    SHORT_ROW = 64,         /* products; such a row is listed without a look at its span */
    WINDOW_PER_WORK = 16,   /* clearing a window this much wider than the work costs as much */
    BOUNDS_PER_PRODUCT = 2, /* columns that are tested against a bound in the time of a product */
    /* How many columns a scan passes in the time that listing adds to one product: in plain C, on
     * vectors, and on vectors with a bar, which also spares handing most entries over. */
    PLAIN_SCAN_SPAN = 1,
    VECTOR_SCAN_SPAN = 4,
    BARRED_SCAN_SPAN = 16,
};

typedef struct {
    void (*add_window)(ct_accumulator *acc);
    int64_t (*list_window)(ct_accumulator *acc, int32_t *columns, void *values);
} loops;

#define EACH_TYPE "ops/spgemm/accumulator.inc"
#include "ops/spgemm/each_sum_type.inc"

static const loops *const loops_for[CT_DTYPE_COUNT] = BY_SUM_TYPE(loops);

/* ---- Setting up ---- */

typedef struct {
    const ct_factors *factors;
    int64_t *work;
} measuring;

CT_INLINE void measure_rows_as(ct_dtype width, const measuring *job, int64_t first, int64_t last) {
    ct_array outer = ct_with_width(job->factors->a.outer, width);
    ct_array inner = ct_with_width(job->factors->a.inner, width);
    ct_array b_outer = ct_with_width(job->factors->b.outer, width);
    for (int64_t row = first, p = ct_index(outer, first); row < last; row++) {
        int64_t work = 0;
        for (int64_t stop = ct_index(outer, row + 1); p < stop; p++) {
            int64_t k = ct_index(inner, p);
            work += ct_index(b_outer, k + 1) - ct_index(b_outer, k) + 1;
        }
        job->work[row + 1] = work;
    }
}

static bool is_narrow(const ct_sparse *a, const ct_sparse *b) {
    return ct_is_narrow(a) && b->outer.dtype == CT_I32;
}

static void measure_rows(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const measuring *job = context;
    if (is_narrow(&job->factors->a, &job->factors->b))
        measure_rows_as(CT_I32, job, first, last);
    else
        measure_rows_as(CT_ANY_WIDTH, job, first, last);
}

ct_status ct_accumulators_measure(ct_accumulators *out, const ct_factors *factors,
                                  ct_error *error) {
    const ct_array *outer = &factors->a.outer;
    int64_t rows = outer->length - 1, heaviest = 0;
    CT_TRY(ct_array_new(&out->work, CT_I64, rows + 1, error));
    int64_t *work = out->work.data, total = work[0] = 0;
    measuring job = {factors, work};
    CT_TRY(ct_for_lines(outer, ct_threads_for_lines(outer), measure_rows, &job, error));
    for (int64_t row = 1; row <= rows; row++) {
        heaviest = ct_max(heaviest, work[row]);
        work[row] = total = ct_add_sat(total, work[row]);
    }
    out->threads = (int)ct_min(ct_threads_for_lines(&out->work), ct_max(rows, 1));
    out->room = ct_min(heaviest, factors->b.shape[1]) + CT_SIFT_ROOM;
    return CT_OK;
}

static int64_t longest_row(const ct_sparse *a) {
    ct_array outer = a->outer;
    int64_t longest = 0;
    for (int64_t row = 0; row < a->shape[0]; row++)
        longest = ct_max(longest, ct_index(outer, row + 1) - ct_index(outer, row));
    return longest;
}

/* An accumulator without its scratch. A window narrower than the product spares one query the cost
 * of clearing a sum for every column, but needs sorted terms. */
static ct_accumulator blank_accumulator(const ct_factors *factors, ct_sums_wanted wanted,
                                        int64_t work) {
    const ct_sparse *b = &factors->b;
    ct_dtype dtype = ct_accumulator_dtype(b->values.dtype);
    ct_accumulator acc = {&factors->a,
                          b,
                          .add_window = loops_for[dtype]->add_window,
                          .list_window = loops_for[dtype]->list_window,
                          .sift = ct_kernels_for(dtype).sift,
                          .window = b->shape[1]};
    if (b->canonical && wanted != CT_CHOSEN_SUMS)
        acc.window = ct_min(acc.window, ct_mul_sat(work + SHORT_ROW, WINDOW_PER_WORK));
    acc.window = ct_round_up(acc.window, CT_SIFT_STEP);
    acc.scan_span = acc.sift == ct_isa_portable.kernels[dtype]->sift ? PLAIN_SCAN_SPAN
                    : wanted == CT_BEST_SUMS                         ? BARRED_SCAN_SPAN
                                                                     : VECTOR_SCAN_SPAN;
    return acc;
}

ct_status ct_accumulators_open(ct_accumulators *all, const ct_factors *factors,
                               ct_sums_wanted wanted, const ct_full_rows *full, ct_error *error) {
    ct_accumulator blank = blank_accumulator(factors, wanted, ct_total_work(all));
    blank.full = full && full->ids.length ? full : NULL;
    int64_t size = ct_item_size(factors->b.values.dtype), terms = longest_row(&factors->a);
    int64_t full_terms = blank.full ? terms : 0, bytes = 0, starts[5];
    int64_t parts[5] = {blank.window * size, all->room * (int64_t)sizeof(int32_t),
                        terms * (int64_t)sizeof(ct_term_cursor),
                        full_terms * (int64_t)sizeof(void *), full_terms * size};
    for (size_t i = 0; i < CT_COUNT_OF(parts); i++) {
        starts[i] = bytes;
        bytes += ct_round_up(parts[i], CT_CACHE_LINE) + CT_CACHE_LINE;
    }
    CT_TRY(ct_array_new(&all->each, CT_U8, all->threads * (int64_t)sizeof blank, error));
    CT_TRY(ct_array_zeros(&all->scratch, CT_U8, ct_mul_sat(bytes, all->threads), error));
    for (int worker = 0; worker < all->threads; worker++) {
        ct_accumulator *acc = ct_accumulator_of(all, worker);
        *acc = blank;
        acc->sums = ct_array_item(&all->scratch, worker * bytes + starts[0]);
        acc->met = ct_array_item(&all->scratch, worker * bytes + starts[1]);
        acc->terms = ct_array_item(&all->scratch, worker * bytes + starts[2]);
        acc->sieve.rows = acc->full_rows = ct_array_item(&all->scratch, worker * bytes + starts[3]);
        acc->sieve.weights = acc->full_weights =
            ct_array_item(&all->scratch, worker * bytes + starts[4]);
    }
    return CT_OK;
}

void ct_accumulators_release(ct_accumulators *all) {
    ct_array_release(&all->work);
    ct_array_release(&all->each);
    ct_array_release(&all->scratch);
}

/* ---- A row ---- */

/* Returns the number of products. */
CT_INLINE int64_t find_terms_as(ct_dtype width, ct_accumulator *acc, int64_t row) {
    ct_array outer = ct_with_width(acc->a->outer, width);
    ct_array inner = ct_with_width(acc->a->inner, width);
    ct_array b_outer = ct_with_width(acc->b->outer, width);
    const int32_t *columns = acc->b->inner.data;
    const char *values = acc->b->values.data;
    ct_term_cursor *terms = acc->terms;
    int64_t size = ct_item_size(acc->b->values.dtype), count = 0, products = 0;
    for (int64_t p = ct_index(outer, row), stop = ct_index(outer, row + 1); p < stop; p++) {
        int64_t k = ct_index(inner, p), at = ct_index(b_outer, k), end = ct_index(b_outer, k + 1);
        __builtin_prefetch(columns + at);
        __builtin_prefetch(values + at * size);
        __builtin_prefetch(columns + ct_min(at + 16, end));
        __builtin_prefetch(values + ct_min(at + 16, end) * size);
        terms[count] = (ct_term_cursor){at, end, p};
        count += at < end;
        products += end - at;
    }
    acc->term_count = count;
    return products;
}

static inline int64_t find_terms(ct_accumulator *acc, int64_t row) {
    return is_narrow(acc->a, acc->b) ? find_terms_as(CT_I32, acc, row)
                                     : find_terms_as(CT_ANY_WIDTH, acc, row);
}

/* Hands the terms that are full rows to the sieve, and returns how many products they have. An
 * infinite or NaN weight must not meet the zeros of a dense copy, so its term stays. */
static int64_t set_aside_full_rows(ct_accumulator *acc) {
    const ct_full_rows *full = acc->full;
    const ct_array *weights = &acc->a->values;
    int64_t kept = 0, count = 0, products = 0;
    double squares = 0;
    for (int64_t i = 0; i < acc->term_count; i++) {
        ct_term_cursor term = acc->terms[i];
        acc->terms[kept++] = term;
        if (term.end - term.at < full->shortest) continue;
        void *copy = acc->full_weights;
        ct_move_item(copy, count, weights->data, term.weight, ct_item_size(weights->dtype));
        double weight = weights->dtype == CT_F32 ? ((float *)copy)[count] : ((double *)copy)[count];
        if (!isfinite(weight)) continue;
        int64_t k = ct_index(acc->a->inner, term.weight);
        int64_t place = ct_lower_bound(full->ids, 1, 0, full->ids.length, k);
        acc->full_rows[count++] = ct_array_item(&full->values, place * full->stride);
        squares += weight * weight;
        products += term.end - term.at;
        kept--;
    }
    acc->term_count = kept;
    acc->sieve.row_count = count;
    acc->sieve.norms = full->norms.data;
    acc->sieve.reach = ct_norm_bound(squares, count);
    return products;
}

/* Whether adding the full rows among the terms takes longer than testing every column's bound. */
static bool has_much_in_full_rows(const ct_accumulator *acc) {
    int64_t products = 0;
    for (int64_t i = 0; i < acc->term_count; i++) {
        int64_t length = acc->terms[i].end - acc->terms[i].at;
        products += length >= acc->full->shortest ? length : 0;
    }
    return products * BOUNDS_PER_PRODUCT >= acc->full->stride;
}

static void find_span(ct_accumulator *acc) {
    const int32_t *columns = acc->b->inner.data;
    int64_t first = acc->end, last = 0;
    for (int64_t i = 0; i < acc->term_count; i++) {
        first = ct_min(first, columns[acc->terms[i].at]);
        last = ct_max(last, columns[acc->terms[i].end - 1]);
    }
    acc->next = first;
    acc->end = last + 1;
}

/* How many columns to sum at a time, for a row that is scanned. */
static int64_t block_width(const ct_accumulator *acc, int64_t products) {
    int64_t span = acc->end - acc->next + CT_SIFT_STEP;
    int64_t blocks = ct_ceil_div(span * ct_item_size(acc->b->values.dtype), BLOCK_BYTES);
    if (blocks > 1) blocks = ct_min(blocks, products / (acc->term_count * RUN_PER_BLOCK + 1));
    if (blocks <= 1 || !acc->b->canonical) return acc->window;
    return ct_min(acc->window, ct_round_up(span / blocks + 1, CT_SIFT_STEP));
}

void ct_accumulator_start(ct_accumulator *acc, int64_t row) {
    int64_t products = find_terms(acc, row), cols = acc->b->shape[1];
    acc->scanned = acc->stop = acc->next = 0;
    acc->end = products ? cols : 0;
    if (!products) return;
    acc->sieve.bar = NULL;
    acc->sieve.row_count = 0;
    if (acc->full && has_much_in_full_rows(acc)) products -= set_aside_full_rows(acc);
    bool has_full_rows = acc->sieve.row_count > 0, is_short = products < SHORT_ROW;
    if (!has_full_rows && acc->b->canonical && (!is_short || acc->window < cols)) find_span(acc);
    acc->scans = has_full_rows || (!is_short && products * acc->scan_span >= acc->end - acc->next);
    acc->block = acc->scans ? block_width(acc, products) : acc->window;
    acc->room = acc->scans ? CT_SIFT_ROOM : products;
    acc->has_listed |= !acc->scans && products > 1;
}

int64_t ct_accumulator_next(ct_accumulator *acc, int32_t *columns, void *values) {
    if (acc->scanned == acc->stop) {
        acc->base = acc->next & -(int64_t)CT_SIFT_STEP;
        acc->stop = ct_min(acc->base + acc->block, ct_round_up(acc->end, CT_SIFT_STEP));
        acc->scanned = acc->scans ? acc->base : acc->stop;
        if (!acc->scans) return acc->list_window(acc, columns, values);
        acc->add_window(acc);
        if (acc->sieve.row_count) acc->next = acc->stop; /* full rows reach every column */
    }
    int64_t done = (acc->scanned - acc->base) * ct_item_size(acc->b->values.dtype);
    return acc->sift(&acc->sieve, (char *)acc->sums + done, &acc->scanned, acc->stop, columns,
                     values);
}

void ct_accumulator_add(ct_accumulator *acc, int64_t row, int64_t stop) {
    find_terms(acc, row);
    acc->stop = acc->b->canonical ? stop : acc->window;
    acc->add_window(acc);
}
