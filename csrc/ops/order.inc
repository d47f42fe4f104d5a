/* Comparing values of type VAL. Included once for each type, with TYPED(name), LESS(a, b) and the
 * ends of its range, LOWEST and HIGHEST, defined; and for floats SSE(name), which names an
 * intrinsic. */

CT_INLINE bool TYPED(is_nan)(VAL x) {
    VAL same = x;
    return x != same;
}

/* Whether `x` takes over from `best`. */
CT_INLINE bool TYPED(beats)(bool largest, VAL x, VAL best) {
    if (TYPED(is_nan)(x) || TYPED(is_nan)(best)) return !TYPED(is_nan)(best);
    return largest ? LESS(best, x) : LESS(x, best);
}

/* The better of two, unless `x` is NaN: the form that compiles to one instruction. */
CT_INLINE VAL TYPED(better)(bool largest, VAL x, VAL best) {
    return (largest ? LESS(best, x) : LESS(x, best)) ? x : best;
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

/* Puts `x` at the root of a heap that has its smallest value there, and restores its order. */
CT_INLINE void TYPED(sift_down)(VAL *heap, int64_t size, int64_t at, VAL x) {
    for (int64_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && TYPED(beats)(true, heap[child], heap[child + 1]);
        if (!TYPED(beats)(true, x, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = x;
}

/* Gathers the k largest non-zero values in a heap. False if there are not so many. */
static bool TYPED(fill_heap)(VAL *heap, int64_t k, const VAL *values, int64_t count) {
    int64_t p = 0, size = 0;
    for (; p < count && size < k; p++) {
        heap[size] = values[p];
        size += heap[size] != 0;
    }
    if (size < k) return false;
    for (int64_t at = k / 2 - 1; at >= 0; at--)
        TYPED(sift_down)(heap, k, at, heap[at]);
    for (; p < count; p++)
        if (TYPED(beats)(true, values[p], heap[0]) && values[p] != 0)
            TYPED(sift_down)(heap, k, 0, values[p]);
    return true;
}

static void TYPED(flag_top)(const void *context, int64_t first, int64_t last, int worker) {
    const ordering *job = context;
    int64_t k = job->k;
    VAL *heap = (VAL *)job->heaps + worker * job->heap_stride;
    for (int64_t g = first; g < last; g++) {
        int64_t start = ct_index(job->outer, g), size = ct_index(job->outer, g + 1) - start;
        const VAL *values = (const VAL *)job->values + start;
        uint8_t *flags = (uint8_t *)job->results + start;
        if (size <= k || !TYPED(fill_heap)(heap, k, values, size)) {
            for (int64_t p = 0; p < size; p++)
                flags[p] = values[p] != 0;
            continue;
        }
        VAL least = heap[0];
        int64_t ties = 0;
        for (int64_t at = 0; at < k; at++)
            ties += !TYPED(beats)(true, heap[at], least);
        for (int64_t p = 0; p < size; p++) {
            VAL x = values[p];
            bool takes_tie =
                ties > 0 && !TYPED(beats)(true, least, x) && !TYPED(beats)(true, x, least);
            ties -= takes_tie;
            flags[p] = takes_tie | (TYPED(beats)(true, x, least) & (x != 0));
        }
    }
}

static const kernels TYPED(kernels) = {TYPED(extreme_runs), TYPED(extreme_scattered), TYPED(find),
                                       TYPED(flag_top)};

#undef VAL
#undef SSE
#undef TYPED
#undef LOWEST
#undef HIGHEST
