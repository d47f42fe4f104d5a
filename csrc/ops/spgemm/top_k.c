#include "ops/spgemm/top_k.h"

#include "formats/convert.h"
#include "formats/sort.h"
#include "ops/line_tasks.h"
#include "ops/spgemm/accumulator.h"
#include "ops/spgemm/collect.h"

/* Copying the full rows costs about as much as this many products for each entry of the operand. */
enum { WORK_THAT_REPAYS_FULL_ROWS = 8 };

typedef struct {
    ct_accumulators all;
    int64_t k;
    const void *threshold; /* in the dtype of the sums; or NULL */
    ct_sparse excluded;    /* canonical CT_CSR; or zeroed */
    ct_dtype rounds_to;
    /* For each worker: the entries that its accumulator last gave, and the best so far. */
    ct_array columns, scores, heaps;
    int64_t heap_stride;
} search;

static void search_release(search *job) {
    ct_accumulators_release(&job->all);
    ct_sparse_release(&job->excluded);
    ct_array_release(&job->columns);
    ct_array_release(&job->scores);
    ct_array_release(&job->heaps);
}

static inline bool is_excluded(const search *job, int64_t row, int64_t col) {
    const ct_sparse *places = &job->excluded;
    if (!places->inner.length) return false;
    int64_t end = ct_index(places->outer, row + 1);
    int64_t p = ct_lower_bound(places->inner, 1, ct_index(places->outer, row), end, col);
    return p < end && ct_index(places->inner, p) == col;
}

/* Bools and halves are summed as floats, but rank as what they will be. */
static void round_scores(const search *job, void *scores, int64_t count) {
    uint16_t rounded[CT_SIFT_ROOM];
    for (int64_t done = 0; done < count; done += CT_SIFT_ROOM) {
        float *sums = (float *)scores + done;
        int64_t n = ct_min(CT_SIFT_ROOM, count - done);
        ct_cast(job->rounds_to, rounded, CT_F32, sums, sizeof *sums, n);
        ct_cast(CT_F32, sums, job->rounds_to, rounded, ct_item_size(job->rounds_to), n);
    }
}

typedef struct {
    ct_row_fn search_row;
    int64_t candidate_size;
} searcher;

#define VAL float
#define TYPED(name) name##_f32
#include "ops/spgemm/top_k.inc"

#define VAL double
#define TYPED(name) name##_f64
#include "ops/spgemm/top_k.inc"

#define VAL int32_t
#define TYPED(name) name##_i32
#include "ops/spgemm/top_k.inc"

#define VAL uint32_t
#define TYPED(name) name##_u32
#include "ops/spgemm/top_k.inc"

#define VAL int64_t
#define TYPED(name) name##_i64
#include "ops/spgemm/top_k.inc"

#define VAL uint64_t
#define TYPED(name) name##_u64
#include "ops/spgemm/top_k.inc"

#define VAL float _Complex
#define TYPED(name) name##_c64
#include "ops/spgemm/top_k.inc"

#define VAL double _Complex
#define TYPED(name) name##_c128
#include "ops/spgemm/top_k.inc"

static const searcher *const searchers[CT_DTYPE_COUNT] = {
    [CT_F32] = &searcher_f32, [CT_F64] = &searcher_f64,  [CT_I32] = &searcher_i32,
    [CT_U32] = &searcher_u32, [CT_I64] = &searcher_i64,  [CT_U64] = &searcher_u64,
    [CT_C64] = &searcher_c64, [CT_C128] = &searcher_c128};

/* Gives `job` the threshold in the dtype `sums`, keeping it in `room`. An integer beyond the
 * dtype's range lets everything pass, or nothing. */
static void set_threshold(search *job, const ct_top_rule *rule, ct_dtype sums, void *room) {
    job->threshold = room;
    if (ct_is_integer(sums)) {
        __int128 count = (__int128)1 << 8 * ct_item_size(sums);
        __int128 lowest = ct_is_signed(sums) ? -count / 2 : 0;
        if (rule->whole < lowest) job->threshold = NULL;
        if (rule->whole >= lowest + count) job->k = 0;
        ct_cast(sums, room, CT_U64, &(uint64_t){(uint64_t)rule->whole}, 0, 1);
    } else if (job->rounds_to == CT_BOOL) {
        *(float *)room = (float)rule->whole;
    } else {
        ct_cast(sums, room, CT_F64, &rule->real, 0, 1);
        if (job->rounds_to == CT_F16) round_scores(job, room, 1);
    }
}

static ct_status search_rows(ct_sparse *out, search *job, const ct_factors *factors,
                             ct_error *error) {
    ct_dtype sums = factors->b.values.dtype;
    int64_t rows = factors->a.shape[0], cols = factors->b.shape[1];
    if (!job->k) {
        CT_TRY(ct_compressed_new(out, CT_CSR, sums, rows, cols, 0, error));
        memset(out->outer.data, 0, (size_t)ct_array_bytes(&out->outer));
        return CT_OK;
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every dtype of sums has a searcher */
    int64_t candidate_size = searchers[sums]->candidate_size;
    int threads = job->all.threads;
    job->heap_stride = ct_min(job->k, job->all.room) + CT_CACHE_LINE;
    CT_TRY(ct_array_new(&job->columns, CT_I32, threads * job->all.room, error));
    CT_TRY(ct_array_new(&job->scores, sums, threads * job->all.room, error));
    CT_TRY(ct_array_new(&job->heaps, CT_U8, threads * job->heap_stride * candidate_size, error));
    ct_row_source source = {&job->all.work,
                            cols,
                            ct_min(job->k, cols),
                            sums,
                            threads,
                            searchers[sums]->search_row,
                            job};
    return ct_collect_rows(out, &source, error);
}

ct_status ct_multiply_top_k(ct_sparse *out, const ct_sparse *a, const ct_searchable *b,
                            const ct_top_rule *rule, ct_error *error) {
    CT_SCOPED(ct_factors) factors = {0};
    CT_TRY(ct_factors_new(&factors, a, &b->matrix, false, error));
    ct_dtype sums = factors.b.values.dtype;
    if (rule->has_threshold && ct_is_complex(sums))
        return ct_fail(error, CT_WRONG_TYPE, "threshold needs a real product, not one of %s",
                       ct_dtypes[sums].name);
    uint64_t threshold;
    CT_SCOPED(search) job = {.k = rule->k, .rounds_to = sums == CT_F32 ? factors.dtype : sums};
    if (rule->has_threshold) set_threshold(&job, rule, sums, &threshold);
    if (rule->exclude) CT_TRY(ct_factors_squeeze(&job.excluded, &factors, rule->exclude, error));
    CT_TRY(ct_accumulators_measure(&job.all, &factors, error));

    CT_SCOPED(ct_full_rows) own = {0};
    bool is_prepared = b->full.ids.length && factors.b.values.data == b->matrix.values.data &&
                       factors.b.outer.data == b->matrix.outer.data && !factors.col_ids.buffer;
    if (!is_prepared &&
        ct_total_work(&job.all) / WORK_THAT_REPAYS_FULL_ROWS > ct_sparse_work(&factors.b))
        CT_TRY(ct_full_rows_new(&own, &factors.b, error));
    CT_TRY(ct_accumulators_open(&job.all, &factors, CT_BEST_SUMS, is_prepared ? &b->full : &own,
                                error));

    CT_SCOPED(ct_sparse) best = {0};
    CT_TRY(search_rows(&best, &job, &factors, error));
    CT_TRY(ct_sort_lines(&best, error));
    return ct_factors_finish(out, &factors, &best, error);
}

ct_status ct_searchable_new(ct_searchable *out, const ct_sparse *b, ct_error *error) {
    CT_TRY(ct_sparse_canonical(&out->matrix, b, CT_CSR, error));
    return out->matrix.inner.dtype == CT_I32 ? ct_full_rows_new(&out->full, &out->matrix, error)
                                             : CT_OK;
}

void ct_searchable_release(ct_searchable *searchable) {
    ct_sparse_release(&searchable->matrix);
    ct_full_rows_release(&searchable->full);
}
