/* Dot products of sparse rows and columns of type VAL; see ops/spgemm/each_sum_type.inc. */

/* Of a dense row and the entries of `b` from `at` to `end`: those that are `present`, if given. */
CT_INLINE VAL TYPED(dot)(const VAL *row, const bool *present, const ct_sparse *b, int64_t at,
                         int64_t end) {
    const int32_t *places = b->inner.data;
    const VAL *values = b->values.data;
    VAL sum = 0;
    for (; at < end; at++)
        if (!present || present[places[at]]) sum += MULTIPLY(row[places[at]], values[at]);
    return sum;
}

/* Spreads each row of `a` out, so that a dot product needs no search and no branch. */
static void TYPED(dot_rows)(const void *context, int64_t first, int64_t last, int worker) {
    const masking *job = context;
    const ct_sparse *a = &job->factors->a, *b = &job->factors->b, *places = job->places;
    const VAL *weights = a->values.data;
    VAL *row = (VAL *)job->spread.data + worker * job->stride, *sums = job->sums.data;
    bool *present = (bool *)job->present.data + worker * job->stride;
    for (int64_t i = first; i < last; i++) {
        int64_t p = ct_index(places->outer, i), end = ct_index(places->outer, i + 1);
        int64_t start = ct_index(a->outer, i), stop = p < end ? ct_index(a->outer, i + 1) : start;
        for (int64_t q = start; q < stop; q++) {
            row[ct_index(a->inner, q)] += weights[q];
            present[ct_index(a->inner, q)] = true;
        }
        for (; p < end; p++) {
            int64_t col = ct_index(places->inner, p);
            int64_t from = ct_index(b->outer, col), to = ct_index(b->outer, col + 1);
            read_column_ahead(job, p);
            VAL sum = TYPED(dot)(row, NULL, b, from, to), same = sum;
            /* A NaN may come from an infinity that met an absent entry, which must not count. */
            sums[p] = sum == same ? sum : TYPED(dot)(row, present, b, from, to);
        }
        for (int64_t q = start; q < stop; q++) {
            row[ct_index(a->inner, q)] = 0;
            present[ct_index(a->inner, q)] = false;
        }
    }
}

#undef VAL
#undef TYPED
