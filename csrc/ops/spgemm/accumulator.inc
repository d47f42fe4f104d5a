/* The loops of an accumulator, for values of type VAL; see ops/spgemm/each_sum_type.inc. */

/* Adds what each term has in the window. If `lists`, also notes the column of each product, and
 * returns how many. Leaving out repeats here would make each note wait for a sum to be fetched. */
CT_INLINE int64_t TYPED(add_terms)(ct_accumulator *acc, bool lists) {
    enum { STEP = 4 };
    const int32_t *restrict columns = acc->b->inner.data;
    const VAL *restrict values = acc->b->values.data, *weights = acc->a->values.data;
    VAL *restrict sums = acc->sums;
    int32_t *restrict met = acc->met;
    int64_t base = acc->base, stop = acc->stop, next = acc->end, count = 0;
    for (ct_term_cursor *term = acc->terms, *last = term + acc->term_count; term < last; term++) {
        int64_t q = term->at, end = term->end;
        if (!lists && term + 1 < last) { /* the hardware cannot foresee the jump */
            __builtin_prefetch(columns + term[1].at);
            __builtin_prefetch(values + term[1].at);
        }
        VAL weight = weights[term->weight];
        for (; !lists && q + STEP <= end && columns[q + STEP - 1] < stop; q += STEP) {
            CT_UNROLL
            for (int i = 0; i < STEP; i++)
                sums[columns[q + i] - base] += MULTIPLY(weight, values[q + i]);
        }
        for (; q < end; q++) {
            int64_t col = columns[q];
            if (col >= stop) {
                next = ct_min(next, col);
                break;
            }
            sums[col - base] += MULTIPLY(weight, values[q]);
            if (lists) met[count++] = (int32_t)col;
        }
        term->at = q;
    }
    acc->next = next;
    return count;
}

static void TYPED(add_window)(ct_accumulator *acc) {
    TYPED(add_terms)(acc, false);
}

/* A column that was met again finds its sum cleared, and so is written once. */
static int64_t TYPED(list_window)(ct_accumulator *acc, int32_t *columns, void *items) {
    int64_t listed = TYPED(add_terms)(acc, true), base = acc->base, count = 0;
    const int32_t *met = acc->met;
    VAL *sums = acc->sums, *values = items;
    for (int64_t i = 0; i < listed; i++) {
        int32_t col = met[i];
        VAL sum = sums[col - base];
        sums[col - base] = 0;
        columns[count] = col;
        values[count] = sum;
        count += sum != 0;
    }
    return count;
}

static const loops TYPED(loops) = {TYPED(add_window), TYPED(list_window)};

#undef VAL
#undef TYPED
