/* Keeping the k best of a stream of scores of type VAL, in the order that ops/reductions/order.h
 * describes. Needs VAL and TYPED(name), and leaves them defined. */

CT_INLINE bool TYPED(is_nan)(VAL x) {
    VAL same = x;
    return x != same;
}

CT_INLINE bool TYPED(less)(VAL x, VAL y) {
    return (__real__ x < __real__ y) | ((__real__ x == __real__ y) & (__imag__ x < __imag__ y));
}

typedef struct {
    VAL score;
    int64_t id; /* of equal scores, the lowest id wins */
} TYPED(candidate);

CT_INLINE bool TYPED(outranks)(TYPED(candidate) x, TYPED(candidate) y) {
    bool x_is_nan = TYPED(is_nan)(x.score), y_is_nan = TYPED(is_nan)(y.score);
    if (CT_UNLIKELY(x_is_nan || y_is_nan)) return x_is_nan && (!y_is_nan || x.id < y.id);
    return TYPED(less)(y.score, x.score) | ((x.score == y.score) & (x.id < y.id));
}

/* Candidates in any order until there are k, and from then on a heap with the worst on top. */
typedef struct {
    TYPED(candidate) * best;
    int64_t size, k; /* k is at least 1 */
} TYPED(ranking);

CT_INLINE void TYPED(sift_down)(TYPED(candidate) * heap, int64_t size, int64_t at,
                                TYPED(candidate) x) {
    for (int64_t child; (child = 2 * at + 1) < size; at = child) {
        child += TYPED(outranks)(heap[child], heap[child + (child + 1 < size)]);
        if (!TYPED(outranks)(x, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = x;
}

static inline void TYPED(make_heap)(TYPED(candidate) * heap, int64_t size) {
    for (int64_t at = size / 2 - 1; at >= 0; at--)
        TYPED(sift_down)(heap, size, at, heap[at]);
}

CT_INLINE bool TYPED(has_place_for)(const TYPED(ranking) * top, TYPED(candidate) x) {
    if (top->size < top->k) return true;
    /* Most candidates fall at the first test, which is the cheaper. */
    if (TYPED(less)(x.score, top->best[0].score) && !TYPED(is_nan)(x.score)) return false;
    return TYPED(outranks)(x, top->best[0]);
}

/* Adds a candidate that the ranking has a place for. */
CT_INLINE void TYPED(admit)(TYPED(ranking) * top, TYPED(candidate) x) {
    if (top->size == top->k) {
        TYPED(sift_down)(top->best, top->k, 0, x);
        return;
    }
    top->best[top->size++] = x;
    if (top->size == top->k) TYPED(make_heap)(top->best, top->k);
}

/* Puts the candidates in order, the best first. No more can be admitted afterwards. */
static inline void TYPED(sort_ranking)(TYPED(ranking) * top) {
    if (top->size < top->k) TYPED(make_heap)(top->best, top->size);
    for (int64_t last = top->size - 1; last > 0; last--) {
        TYPED(candidate) worst = top->best[0];
        TYPED(sift_down)(top->best, last, 0, top->best[last]);
        top->best[last] = worst;
    }
}
