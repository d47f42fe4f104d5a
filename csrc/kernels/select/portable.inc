/* The kernels of select.h as plain loops. Needs VAL, TYPED, MUL and add_multiple. */

/* Ignores the bar: without vectors, the test costs as much as handing the entry over. */
static int64_t TYPED(sift)(const ct_sieve *sieve, void *items, int64_t *first, int64_t stop,
                           int32_t *columns, void *kept) {
    VAL *sums = items, *values = kept;
    int64_t start = *first, width = ct_min(stop - start, CT_SIFT_ROOM), count = 0;
    for (int64_t i = 0; i < sieve->row_count; i++) {
        VAL weight = ((const VAL *)sieve->weights)[i];
        TYPED(add_multiple)(sums, weight, (const VAL *)sieve->rows[i] + start, width);
    }
    for (int64_t i = 0; i < width; i++) {
        VAL sum = sums[i];
        columns[count] = (int32_t)(start + i);
        values[count] = sum;
        count += sum != 0;
    }
    memset(sums, 0, (size_t)width * sizeof(VAL));
    *first += width;
    return count;
}

static void TYPED(sample)(const ct_sampling *job, int64_t first_row, int64_t end_row) {
    for (int64_t row = first_row, p = ct_index(job->outer, row); row < end_row; row++) {
        const VAL *left = (const VAL *)job->left + row * job->left_stride;
        for (int64_t end = ct_index(job->outer, row + 1); p < end; p++) {
            const VAL *right = (const VAL *)job->right + job->columns[p] * job->right_stride;
            VAL sum = 0;
            for (int64_t k = 0; k < job->depth; k++)
                sum += MUL(left[k], right[k]);
            ((VAL *)job->sums)[p] = sum;
        }
    }
}
