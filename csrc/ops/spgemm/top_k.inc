/* The search of one row, for sums that compare as VAL. Needs TYPED(name); undefines both. */

#include "ops/reductions/ranking.inc"

static void TYPED(consider)(const search *job, int64_t row, TYPED(ranking) * ranking,
                            const int32_t *columns, const VAL *scores, int64_t count) {
    const VAL *threshold = job->threshold;
    TYPED(ranking) top = *ranking; /* a copy, which writing to the heap cannot change */
    for (int64_t i = 0; i < count; i++) {
        TYPED(candidate) x = {scores[i], columns[i]};
        if (!TYPED(has_place_for)(&top, x) || x.score == 0) continue;
        if (threshold && (!TYPED(less)(*threshold, x.score) || TYPED(is_nan)(x.score))) continue;
        if (!is_excluded(job, row, x.id)) TYPED(admit)(&top, x);
    }
    *ranking = top;
}

static ct_status TYPED(search_row)(const void *context, int64_t row, int worker, ct_sink *sink,
                                   ct_error *error) {
    const search *job = context;
    ct_accumulator *acc = ct_accumulator_of(&job->all, worker);
    int32_t *columns = ct_array_item(&job->columns, worker * job->all.room);
    VAL *scores = ct_array_item(&job->scores, worker * job->all.room);
    TYPED(ranking)
    top = {(TYPED(candidate) *)job->heaps.data + worker * job->heap_stride, 0, job->k};
    for (ct_accumulator_start(acc, row); ct_accumulator_has_more(acc);) {
        acc->sieve.bar = top.size == top.k ? &top.best[0].score : job->threshold;
        int64_t count = ct_accumulator_next(acc, columns, scores);
        if (job->rounds_to != job->scores.dtype) round_scores(job, scores, count);
        TYPED(consider)(job, row, &top, columns, scores, count);
    }
    CT_TRY(ct_sink_reserve(sink, top.size, error));
    for (int64_t i = 0; i < top.size; i++, sink->count++) {
        ((int32_t *)sink->columns.data)[sink->count] = (int32_t)top.best[i].id;
        ((VAL *)sink->values.data)[sink->count] = top.best[i].score;
    }
    return CT_OK;
}

static const searcher TYPED(searcher) = {TYPED(search_row), sizeof(TYPED(candidate))};

#undef VAL
#undef TYPED
