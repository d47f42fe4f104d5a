/* The `combine` kernel for one type, which the compiler vectorises. Needs VAL, TYPED and MUL. */

static void TYPED(combine)(void *y, const void *alpha, const void *x, const void *beta, int64_t n) {
    VAL *restrict sums = y;
    const VAL *restrict addends = x;
    VAL scale = alpha ? *(const VAL *)alpha : 1, weight = beta ? *(const VAL *)beta : 1;
    for (int64_t i = 0; alpha && i < n; i++)
        sums[i] = MUL(scale, sums[i]);
    for (int64_t i = 0; x && i < n; i++)
        sums[i] += beta ? MUL(weight, addends[i]) : addends[i];
}
