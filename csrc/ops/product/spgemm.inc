/* The numeric pass of a sparse product in VAL. Included once for each type, with TYPED(name) and
 * MULTIPLY(x, y) defined. */

/* Adds a row of the product into `sums`. If `lists`, also lists the columns that it meets. */
CT_INLINE void TYPED(add_row)(walk w, const product *job, int64_t row, VAL *restrict sums,
                              bool lists) {
    const VAL *a_values = job->a->values.data, *b_values = job->b->values.data;
    int64_t found = 0, mark = -row - 1; /* counting left the marks above zero */
    for (int64_t p = ct_index(w.a_outer, row), stop = ct_index(w.a_outer, row + 1); p < stop; p++) {
        int64_t k = ct_index(w.a_inner, p);
        VAL x = a_values[p];
        for (int64_t q = ct_index(w.b_outer, k), end = ct_index(w.b_outer, k + 1); q < end; q++) {
            int64_t col = ct_index(w.b_inner, q);
            sums[col] += MULTIPLY(x, b_values[q]);
            if (!lists) continue;
            ct_set_index(w.columns, found, col);
            found += visit(w, col, mark);
        }
    }
}

CT_INLINE void TYPED(multiply_rows_as)(ct_dtype width, const product *job, int64_t first,
                                       int64_t last, int worker) {
    walk w = start_walk(job, width, worker);
    ct_array outer = ct_with_width(job->out->outer, width);
    ct_array inner = ct_with_width(job->out->inner, width);
    VAL *values = job->out->values.data, *sums = (VAL *)job->sums.data + worker * job->stride;
    for (int64_t row = first; row < last; row++) {
        int64_t at = ct_index(outer, row), count = ct_index(outer, row + 1) - at;
        bool full = count == job->b->shape[1]; /* as rows of similarities often are */
        if (full)
            TYPED(add_row)(w, job, row, sums, false);
        else
            TYPED(add_row)(w, job, row, sums, true);
        for (int64_t i = 0; i < count; i++) {
            int64_t col = full ? i : ct_index(w.columns, i);
            ct_set_index(inner, at + i, col);
            values[at + i] = sums[col];
            sums[col] = 0;
        }
    }
}

static void TYPED(multiply_rows)(const void *context, int64_t first, int64_t last, int worker) {
    const product *job = context;
    if (job->narrow && job->out->inner.dtype == CT_I32)
        TYPED(multiply_rows_as)(CT_I32, job, first, last, worker);
    else
        TYPED(multiply_rows_as)(CT_ANY_WIDTH, job, first, last, worker);
}

#undef VAL
#undef TYPED
