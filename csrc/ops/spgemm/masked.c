/* There are two ways to a masked product of sparse matrices, and the one with less work is taken.
 * By rows, all of a row's products are summed and the mask picks from them, which suits a graph
 * that masks its own square. By dots, each place meets one column of `b`, which suits a few pairs.
 */
#include "ops/spgemm/masked.h"

#include "ops/filter.h"
#include "ops/line_tasks.h"
#include "ops/spgemm/accumulator.h"

enum {
    TURN_WORK = 8,  /* for each entry, to turn rows into columns or back; in products */
    PLACE_WORK = 4, /* for each place, to fetch its column */
};

typedef struct {
    const ct_factors *factors;
    const ct_sparse *places; /* private and canonical CT_CSR */
    ct_array sums;           /* one for each place */
    ct_accumulators all;     /* by rows */
    /* By dots: the work before each row; and for each worker, `stride` apart, a dense row of `a`
     * and flags for its entries. */
    ct_array work, spread, present;
    int64_t stride;
} masking;

static void masking_release(masking *job) {
    ct_array_release(&job->sums);
    ct_accumulators_release(&job->all);
    ct_array_release(&job->work);
    ct_array_release(&job->spread);
    ct_array_release(&job->present);
}

/* ---- By rows ---- */

CT_INLINE void pick_rows_as(ct_dtype width, int64_t size, const masking *job, int64_t first,
                            int64_t last, ct_accumulator *acc) {
    static const char zero[CT_MAX_ITEM_SIZE];
    ct_array outer = job->places->outer, inner = ct_with_width(job->places->inner, width);
    void *window = acc->sums, *sums = job->sums.data;
    if (!size) size = ct_item_size(job->sums.dtype);
    for (int64_t row = first; row < last; row++) {
        int64_t start = ct_index(outer, row), end = ct_index(outer, row + 1);
        if (start == end) continue;
        for (int64_t p = start; p < end; p++)
            ct_move_item(window, ct_index(inner, p), zero, 0, size);
        ct_accumulator_add(acc, row, ct_index(inner, end - 1) + 1);
        for (int64_t p = start; p < end; p++)
            ct_move_item(sums, p, window, ct_index(inner, p), size);
    }
}

static void pick_rows(const void *context, int64_t first, int64_t last, int worker) {
    const masking *job = context;
    CT_SPECIALISE(job->places->inner.dtype == CT_I32, ct_item_size(job->sums.dtype), pick_rows_as,
                  job, first, last, ct_accumulator_of(&job->all, worker));
}

static ct_status multiply_by_rows(masking *job, ct_error *error) {
    CT_TRY(ct_accumulators_open(&job->all, job->factors, CT_CHOSEN_SUMS, NULL, error));
    return ct_for_lines(&job->all.work, job->all.threads, pick_rows, job, error);
}

/* ---- By dots ---- */

CT_INLINE void read_column_ahead(const masking *job, int64_t p) {
    enum { PLACES_AHEAD = 4 };
    const ct_sparse *b = &job->factors->b;
    ct_array inner = job->places->inner;
    int64_t at = ct_index(b->outer, ct_index(inner, ct_min(p + PLACES_AHEAD, inner.length - 1)));
    __builtin_prefetch((const int32_t *)b->inner.data + at);
    __builtin_prefetch(ct_array_item(&b->values, at));
}

#define EACH_TYPE "ops/spgemm/masked.inc"
#include "ops/spgemm/each_sum_type.inc"

static const ct_lines_fn dot_rows[CT_DTYPE_COUNT] = BY_SUM_TYPE(dot_rows);

static ct_status measure_dots(masking *job, ct_error *error) {
    const ct_sparse *places = job->places;
    ct_array inner = places->inner, columns = job->factors->b.outer;
    CT_TRY(ct_array_new(&job->work, CT_I64, places->outer.length, error));
    int64_t *before = job->work.data, work = before[0] = 0;
    for (int64_t row = 0, p = 0; row < places->shape[0]; row++) {
        for (int64_t end = ct_index(places->outer, row + 1); p < end; p++) {
            int64_t col = ct_index(inner, p);
            work += ct_index(columns, col + 1) - ct_index(columns, col) + PLACE_WORK;
        }
        before[row + 1] = work;
    }
    return CT_OK;
}

static ct_status multiply_by_dots(masking *job, ct_error *error) {
    int threads = ct_threads_for_lines(&job->work);
    job->stride = job->factors->a.shape[1] + CT_CACHE_LINE;
    CT_TRY(ct_array_zeros(&job->spread, job->sums.dtype, ct_mul_sat(job->stride, threads), error));
    CT_TRY(ct_array_zeros(&job->present, CT_BOOL, job->spread.length, error));
    return ct_for_lines(&job->work, threads, dot_rows[ct_accumulator_dtype(job->sums.dtype)], job,
                        error);
}

/* ---- The choice ---- */

/* The work of the way that suits the present format of `b`. */
static ct_status measure(int64_t *work, masking *job, ct_error *error) {
    bool by_rows = job->factors->b.format == CT_CSR;
    CT_TRY(by_rows ? ct_accumulators_measure(&job->all, job->factors, error)
                   : measure_dots(job, error));
    *work = ct_index(by_rows ? job->all.work : job->work, job->places->shape[0]);
    return CT_OK;
}

/* Turns `b` if the other way has less work; it is not even measured where turning costs more. */
static ct_status choose_way(masking *job, ct_factors *factors, ct_error *error) {
    int64_t work, other_work;
    CT_TRY(measure(&work, job, error));
    int64_t lines = ct_add_sat(ct_sparse_work(&factors->b), ct_line_length(&factors->b));
    if (work / TURN_WORK <= lines) return CT_OK;
    CT_SCOPED(ct_sparse) unturned = {0};
    ct_sparse_share(&unturned, &factors->b);
    CT_TRY(ct_factors_turn(factors, error));
    CT_TRY(measure(&other_work, job, error));
    if (other_work < work) return CT_OK;
    ct_sparse_release(&factors->b);
    ct_sparse_move(&factors->b, &unturned);
    return CT_OK;
}

ct_status ct_multiply_masked(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                             const ct_sparse *mask, ct_error *error) {
    CT_SCOPED(ct_factors) factors = {0};
    CT_SCOPED(ct_sparse) stored = {0}, places = {0}, sums = {0}, rounded = {0};
    CT_TRY(ct_factors_new(&factors, a, b, true, error));
    CT_TRY(ct_factors_squeeze(&stored, &factors, mask, error));
    CT_TRY(ct_sparse_drop_zeros(&places, &stored, error));
    CT_SCOPED(masking) job = {&factors, .places = &places};
    CT_TRY(ct_array_new(&job.sums, factors.b.values.dtype, places.values.length, error));
    CT_TRY(choose_way(&job, &factors, error));
    CT_TRY((factors.b.format == CT_CSR ? multiply_by_rows : multiply_by_dots)(&job, error));
    ct_sparse_with_values(&sums, &places, &job.sums);
    CT_TRY(ct_factors_finish(&rounded, &factors, &sums, error));
    return ct_sparse_drop_zeros(out, &rounded, error);
}
