/* The sift kernel of select.h on vectors, for floats. */

/* Writes the lanes of `sums` that are to be kept, after the `count` entries so far. */
CT_INLINE int64_t TYPED(keep_lanes)(VEC sums, VEC bar, int64_t column, int32_t *columns,
                                    VAL *values, int64_t count) {
    unsigned kept = TYPED(vec_exceeds)(sums, bar);
    if (__builtin_expect(!kept, 1)) return count;
    kept &= TYPED(vec_exceeds)(sums, (VEC){0}) | TYPED(vec_exceeds)((VEC){0}, sums);
    if (kept == (1U << LANES) - 1) {
        for (int lane = 0; lane < LANES; lane++)
            columns[count + lane] = (int32_t)column + lane;
        TYPED(vec_store)(values + count, sums);
        return count + LANES;
    }
    VAL lanes[LANES];
    TYPED(vec_store)(lanes, sums);
    for (; kept; kept &= kept - 1) {
        columns[count] = (int32_t)column + __builtin_ctz(kept);
        values[count++] = lanes[__builtin_ctz(kept)];
    }
    return count;
}

CT_INLINE int64_t TYPED(sift_sums)(VEC bar, VAL *sums, int64_t start, int64_t width,
                                   int32_t *columns, VAL *values) {
    int64_t count = 0;
    for (int64_t i = 0; i < width; i += LANES) {
        count =
            TYPED(keep_lanes)(TYPED(vec_load)(sums + i), bar, start + i, columns, values, count);
        TYPED(vec_store)(sums + i, (VEC){0});
    }
    return count;
}

/* Finds, without a branch, the vectors that the rows could lift over the bar, and adds the rows
 * only to those. Their cache misses then overlap. */
CT_INLINE int64_t TYPED(sift_with_rows)(const ct_sieve *sieve, VEC bar, VAL *sums, int64_t start,
                                        int64_t width, int32_t *columns, VAL *values) {
    const VAL *norms = (const VAL *)sieve->norms + start, *weights = sieve->weights;
    VEC reach = TYPED(vec_splat)((VAL)sieve->reach), partial[CT_SIFT_ROOM / LANES];
    int64_t places[CT_SIFT_ROOM / LANES], hopeful = 0, count = 0;
    for (int64_t i = 0; i < width; i += LANES) {
        VEC sum = partial[hopeful] = TYPED(vec_load)(sums + i);
        TYPED(vec_store)(sums + i, (VEC){0});
        places[hopeful] = start + i;
        hopeful += TYPED(vec_exceeds)(sum + reach * TYPED(vec_load)(norms + i), bar) != 0;
    }
    for (int64_t h = 0; h < hopeful; h++) {
        VEC rest = {0};
        for (int64_t i = 0; i < sieve->row_count; i++)
            rest += weights[i] * TYPED(vec_load)((const VAL *)sieve->rows[i] + places[h]);
        count = TYPED(keep_lanes)(partial[h] + rest, bar, places[h], columns, values, count);
    }
    return count;
}

static int64_t TYPED(sift)(const ct_sieve *sieve, void *items, int64_t *first, int64_t stop,
                           int32_t *columns, void *values) {
    VEC bar = TYPED(vec_splat)(sieve->bar ? *(const VAL *)sieve->bar : NAN); /* all exceeds NaN */
    VAL *sums = items;
    int64_t start = *first, count = 0;
    for (int64_t width; !count && start < stop; start += width, sums += width) {
        width = ct_min(stop - start, CT_SIFT_ROOM);
        count = sieve->row_count
                    ? TYPED(sift_with_rows)(sieve, bar, sums, start, width, columns, values)
                    : TYPED(sift_sums)(bar, sums, start, width, columns, values);
    }
    *first = start;
    return count;
}
