/* The sample kernel of select.h on vectors, for floats. */

CT_INLINE VAL TYPED(dense_dot)(const VAL *x, const VAL *y, int64_t depth) {
    VEC even = {0}, odd = {0};
    int64_t k = 0;
    for (; k + 2 * (int64_t)LANES <= depth; k += 2 * (int64_t)LANES) {
        even = TYPED(vec_fma)(TYPED(vec_load)(x + k), TYPED(vec_load)(y + k), even);
        odd = TYPED(vec_fma)(TYPED(vec_load)(x + k + LANES), TYPED(vec_load)(y + k + LANES), odd);
    }
    if (k + LANES <= depth) {
        even = TYPED(vec_fma)(TYPED(vec_load)(x + k), TYPED(vec_load)(y + k), even);
        k += LANES;
    }
    if (k < depth)
        odd = TYPED(vec_fma)(TYPED(vec_load_part)(x + k, depth - k),
                             TYPED(vec_load_part)(y + k, depth - k), odd);
    return TYPED(vec_sum)(even + odd);
}

CT_INLINE void TYPED(sample_as)(ct_sampling job, int64_t first_row, int64_t end_row,
                                int64_t depth) {
    /* Rows of `right` are met at random, so the start of each is asked for some entries ahead. */
    enum { ENTRIES_AHEAD = 8, BYTES_AHEAD = 512 };
    const VAL *right = job.right;
    VAL *restrict sums = job.sums;
    int64_t bytes = ct_min(depth * (int64_t)sizeof(VAL), BYTES_AHEAD);
    int64_t last = ct_index(job.outer, end_row) - 1;
    for (int64_t row = first_row, p = ct_index(job.outer, row); row < end_row; row++) {
        const VAL *left = (const VAL *)job.left + row * job.left_stride;
        for (int64_t end = ct_index(job.outer, row + 1); p < end; p++) {
            const VAL *coming =
                right + job.columns[ct_min(p + ENTRIES_AHEAD, last)] * job.right_stride;
            for (int64_t i = 0; i <= bytes; i += CT_CACHE_LINE)
                __builtin_prefetch((const char *)coming + ct_min(i, bytes - 1));
            sums[p] = TYPED(dense_dot)(left, right + job.columns[p] * job.right_stride, depth);
        }
    }
}

/* The usual depths are constants, so that the loops unroll and the left row stays in registers. */
static void TYPED(sample)(const ct_sampling *job, int64_t first_row, int64_t end_row) {
    switch (job->depth) {
    case 16: TYPED(sample_as)(*job, first_row, end_row, 16); break;
    case 32: TYPED(sample_as)(*job, first_row, end_row, 32); break;
    case 64: TYPED(sample_as)(*job, first_row, end_row, 64); break;
    case 128: TYPED(sample_as)(*job, first_row, end_row, 128); break;
    default: TYPED(sample_as)(*job, first_row, end_row, job->depth); break;
    }
}
