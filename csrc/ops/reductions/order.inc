/* Comparing values of type VAL. Included once for each type, with TYPED(name) and the ends of its
 * range, LOWEST and HIGHEST, defined; and for floats SSE(name), which names an intrinsic. */

#include "ops/reductions/ranking.inc"

/* The better of two, unless `x` is NaN: the form that compiles to one instruction. */
CT_INLINE VAL TYPED(better)(bool largest, VAL x, VAL best) {
    return (largest ? TYPED(less)(best, x) : TYPED(less)(x, best)) ? x : best;
}

CT_INLINE VAL TYPED(extreme_of_run)(bool largest, const VAL *values, int64_t count, VAL best) {
    bool has_nan = false;
    int64_t p = 0;
#if defined(SSE) && defined(__SSE2__)
    /* Compilers will not vectorise this for themselves, since the order matters to NaN. */
    enum { WIDTH = 16 / sizeof(VAL), VECTORS = 4, STEP = VECTORS * WIDTH };
    if (count >= STEP) {
        __auto_type unordered = SSE(setzero)();
        __typeof__(unordered) lanes[VECTORS], x[VECTORS];
        for (int v = 0; v < VECTORS; v++)
            lanes[v] = SSE(set1)(best);
        for (; p < count; p += STEP) {
            const VAL *block = values + ct_min(p, count - STEP); /* the last overlaps */
            for (int64_t v = 0; v < VECTORS; v++) {
                x[v] = SSE(loadu)(block + v * WIDTH);
                lanes[v] = largest ? SSE(max)(lanes[v], x[v]) : SSE(min)(lanes[v], x[v]);
            }
            unordered =
                SSE(or)(unordered, SSE(or)(SSE(cmpunord)(x[0], x[1]), SSE(cmpunord)(x[2], x[3])));
        }
        has_nan = SSE(movemask)(unordered);
        for (int v = 1; v < VECTORS; v++)
            lanes[0] = largest ? SSE(max)(lanes[0], lanes[v]) : SSE(min)(lanes[0], lanes[v]);
        for (int lane = 0; lane < WIDTH; lane++)
            best = TYPED(better)(largest, lanes[0][lane], best);
    }
#endif
    for (; p < count; p++) {
        best = TYPED(better)(largest, values[p], best);
        has_nan |= TYPED(is_nan)(values[p]);
    }
    for (p = 0; has_nan && p < count; p++)
        if (TYPED(is_nan)(values[p])) return values[p];
    return best;
}

/* What a group of `size` entries is sure to reach: zero, if any element is absent. */
CT_INLINE VAL TYPED(bar)(const ordering *job, int64_t size) {
    return size < job->length ? 0 : job->largest ? LOWEST : HIGHEST;
}

static void TYPED(extreme_runs)(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const ordering *job = context;
    for (int64_t g = first; g < last; g++) {
        int64_t start = ct_index(job->outer, g), size = ct_index(job->outer, g + 1) - start;
        const VAL *values = (const VAL *)job->values + start;
        VAL bar = TYPED(bar)(job, size);
        ((VAL *)job->results)[g] = job->largest ? TYPED(extreme_of_run)(true, values, size, bar)
                                                : TYPED(extreme_of_run)(false, values, size, bar);
    }
}

/* `sizes` is NULL where no group is full. */
static bool TYPED(extreme_scattered)(const ordering *job, const int64_t *sizes) {
    VAL *best = job->results;
    const VAL *values = job->values;
    ct_array ids = job->groups->ids;
    int64_t count = job->groups->count;
    bool largest = job->largest;
    for (int64_t g = 0; g < count; g++)
        best[g] = TYPED(bar)(job, sizes ? sizes[g] : 0);
    for (int64_t p = 0; p < ids.length; p++) {
        int64_t g = ct_index_once(ids, p);
        if (CT_UNLIKELY(!ct_in_range(g, count))) return false;
        VAL x = values[p];
        if (!TYPED(is_nan)(best[g])) best[g] = TYPED(better)(largest, x, best[g]);
        if (CT_UNLIKELY(TYPED(is_nan)(x))) best[g] = x;
    }
    return true;
}

CT_INLINE bool TYPED(is_extreme)(VAL x, VAL best) {
    return (x == best) | TYPED(is_nan)(x);
}

/* The first entry from `start` that holds extremes[g], or `stop`. */
static int64_t TYPED(find)(const ordering *job, int64_t g, int64_t start, int64_t stop,
                           bool *is_zero) {
    enum { STRIDE = 64 };
    const VAL *values = job->values;
    VAL best = ((const VAL *)job->extremes)[g];
    *is_zero = best == 0;
    for (; start + STRIDE <= stop; start += STRIDE) { /* no early exit, so this vectorises */
        int found = 0;
        for (int i = 0; i < STRIDE; i++)
            found += TYPED(is_extreme)(values[start + i], best);
        if (found) break;
    }
    while (start < stop && !TYPED(is_extreme)(values[start], best))
        start++;
    return start;
}

/* The best job->k entries of run g, by their positions. */
CT_INLINE TYPED(ranking)
    TYPED(rank_run)(const ordering *job, int64_t g, int worker, bool with_zeros) {
    const VAL *values = job->values;
    TYPED(ranking) top = {(TYPED(candidate) *)job->heaps + worker * job->heap_stride, 0, job->k};
    for (int64_t p = ct_index(job->outer, g), stop = ct_index(job->outer, g + 1); p < stop; p++) {
        TYPED(candidate) x = {values[p], p};
        if (TYPED(has_place_for)(&top, x) && (with_zeros || x.score != 0)) TYPED(admit)(&top, x);
    }
    return top;
}

static void TYPED(flag_top)(const void *context, int64_t first, int64_t last, int worker) {
    const ordering *job = context;
    uint8_t *flags = job->results;
    for (int64_t g = first; g < last; g++) {
        TYPED(ranking) top = TYPED(rank_run)(job, g, worker, false);
        for (int64_t i = 0; i < top.size; i++)
            flags[top.best[i].id] = 1;
    }
}

static void TYPED(list_top)(const void *context, int64_t first, int64_t last, int worker) {
    const ordering *job = context;
    for (int64_t g = first; g < last; g++) {
        int64_t *positions = (int64_t *)job->results + g * job->width;
        TYPED(ranking) top = TYPED(rank_run)(job, g, worker, true);
        TYPED(sort_ranking)(&top);
        for (int64_t i = 0; i < top.size; i++)
            positions[i] = top.best[i].id;
    }
}

static const kernels TYPED(kernels) = {TYPED(extreme_runs), TYPED(extreme_scattered),
                                       TYPED(find),         TYPED(flag_top),
                                       TYPED(list_top),     sizeof(TYPED(candidate))};

#undef VAL
#undef SSE
#undef TYPED
#undef LOWEST
#undef HIGHEST
