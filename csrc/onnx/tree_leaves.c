#include "onnx/tree_leaves.h"

#include <math.h>

#include "base/sizes.h"

/* Rows whose sums advance together: enough to hide the latency of an addition. */
enum { ROWS_ABREAST = 8 };

CT_INLINE double get(ct_dtype dtype, const void *items, int64_t i) {
    return dtype == CT_F32 ? ((const float *)items)[i] : ((const double *)items)[i];
}

CT_INLINE void set(ct_dtype dtype, void *items, int64_t i, double value) {
    if (dtype == CT_F32)
        ((float *)items)[i] = (float)value;
    else
        ((double *)items)[i] = value;
}

/* The weight that changes no score. A score that still has these bits at the end got no weight:
 * a sum is -0.0 only if all its terms are. */
static double blank(ct_trees_aggregate aggregate) {
    return aggregate == CT_TREES_MIN ? INFINITY : aggregate == CT_TREES_MAX ? -INFINITY : -0.0;
}

static bool is_blank(double score, double none) {
    return score == none && signbit(score) == signbit(none);
}

static ct_status copy_weights(ct_array *out, const ct_array *given, double none, ct_error *error) {
    CT_TRY(ct_array_copy(out, given, given->dtype, error));
    for (int64_t i = 0; i < out->length; i++) {
        double weight = get(out->dtype, out->data, i);
        set(out->dtype, out->data, i, isnan(weight) ? none : weight + 0.0);
    }
    return CT_OK;
}

ct_status ct_tree_leaves_build(ct_tree_leaves *out, const ct_tree_leaves *given, ct_error *error) {
    int64_t span = given->span, targets = given->base.length;
    if (given->aggregate > CT_TREES_MAX || given->outcome > CT_TREES_PROBABILITY ||
        given->transform > CT_TREES_LOGISTIC)
        return ct_fail(error, CT_INVALID, "its way of combining trees is unknown");
    if (span < 1 || span > targets || targets > INT32_MAX ||
        given->base.dtype != given->weights.dtype ||
        (given->outcome > CT_TREES_CLASSES && targets != 1) ||
        given->weights.length != ct_mul_sat(given->first_targets.length, span))
        return ct_fail(error, CT_INVALID, "its weights do not match its leaves and targets");
    *out = *given;
    out->weights = out->first_targets = out->base = (ct_array){0};
    for (int64_t leaf = 0; leaf < given->first_targets.length; leaf++)
        if (!ct_in_range(((const int64_t *)given->first_targets.data)[leaf], targets - span + 1))
            return ct_fail(error, CT_INVALID, "a leaf has a weight for a target that it lacks");
    CT_TRY(ct_array_copy(&out->first_targets, &given->first_targets, CT_I32, error));
    CT_TRY(copy_weights(&out->weights, &given->weights, blank(given->aggregate), error));
    return copy_weights(&out->base, &given->base, blank(CT_TREES_SUM), error);
}

void ct_tree_leaves_release(ct_tree_leaves *leaves) {
    ct_array_release(&leaves->weights);
    ct_array_release(&leaves->first_targets);
    ct_array_release(&leaves->base);
}

void ct_tree_scores_clear(void *scores, const ct_tree_leaves *leaves, int64_t rows) {
    ct_dtype dtype = leaves->weights.dtype;
    double none = blank(leaves->aggregate);
    for (int64_t i = 0, count = rows * ct_tree_leaves_width(leaves); i < count; i++)
        set(dtype, scores, i, none);
}

/* Up to ROWS_ABREAST rows. */
typedef struct {
    void *scores;
    const ct_tree_place *places;
    int64_t rows, trees, width;
} row_group;

CT_INLINE void add(ct_dtype dtype, void *restrict sums, int64_t i, const void *restrict weights,
                   int64_t j) {
    if (dtype == CT_F32)
        ((float *)sums)[i] += ((const float *)weights)[j];
    else
        ((double *)sums)[i] += ((const double *)weights)[j];
}

/* One target: the sums stay in registers. */
CT_INLINE void add_to_one(ct_dtype dtype, int64_t rows, const ct_tree_leaves *leaves, row_group g) {
    float singles[ROWS_ABREAST] = {0};
    double doubles[ROWS_ABREAST] = {0};
    void *sums = dtype == CT_F32 ? (void *)singles : doubles;
    for (int64_t row = 0; row < rows; row++)
        set(dtype, sums, row, get(dtype, g.scores, row * g.width));
    for (int64_t tree = 0; tree < g.trees; tree++)
        for (int64_t row = 0; row < rows; row++)
            add(dtype, sums, row, leaves->weights.data, ~g.places[row * g.trees + tree]);
    for (int64_t row = 0; row < rows; row++)
        set(dtype, g.scores, row * g.width, get(dtype, sums, row));
}

CT_INLINE void add_to_many(ct_dtype dtype, int64_t span, const ct_tree_leaves *leaves,
                           row_group g) {
    const int32_t *first_targets = leaves->first_targets.data;
    const void *weights = leaves->weights.data;
    for (int64_t tree = 0; tree < g.trees; tree++)
        for (int64_t row = 0; row < g.rows; row++) {
            int64_t leaf = ~g.places[row * g.trees + tree];
            int64_t first = row * g.width + first_targets[leaf];
            for (int64_t j = 0; j < span; j++)
                add(dtype, g.scores, first + j, weights, leaf * span + j);
        }
}

CT_INLINE void add_weights_as(ct_dtype dtype, const ct_tree_leaves *leaves, row_group g) {
    if (leaves->base.length == 1 && g.rows == ROWS_ABREAST)
        add_to_one(dtype, ROWS_ABREAST, leaves, g);
    else if (leaves->base.length == 1 && g.rows == 1)
        add_to_one(dtype, 1, leaves, g);
    else if (leaves->span == 1)
        add_to_many(dtype, 1, leaves, g);
    else
        add_to_many(dtype, leaves->span, leaves, g);
}

static void keep_extremes(const ct_tree_leaves *leaves, row_group g) {
    ct_dtype dtype = leaves->weights.dtype;
    double sign = leaves->aggregate == CT_TREES_MAX ? 1 : -1;
    for (int64_t row = 0; row < g.rows; row++)
        for (int64_t tree = 0; tree < g.trees; tree++) {
            int64_t leaf = ~g.places[row * g.trees + tree];
            int64_t first = row * g.width + ((const int32_t *)leaves->first_targets.data)[leaf];
            for (int64_t j = 0; j < leaves->span; j++) {
                double weight = get(dtype, leaves->weights.data, leaf * leaves->span + j);
                double held = get(dtype, g.scores, first + j);
                set(dtype, g.scores, first + j, sign * weight > sign * held ? weight : held);
            }
        }
}

void ct_tree_scores_add(void *scores, const ct_tree_leaves *leaves, const ct_tree_place *places,
                        int64_t rows, int64_t trees) {
    ct_dtype dtype = leaves->weights.dtype;
    int64_t width = ct_tree_leaves_width(leaves);
    for (int64_t row = 0; row < rows; row += ROWS_ABREAST) {
        row_group g = {(char *)scores + row * width * ct_item_size(dtype), places + row * trees,
                       ct_min(rows - row, ROWS_ABREAST), trees, width};
        if (leaves->aggregate == CT_TREES_MIN || leaves->aggregate == CT_TREES_MAX)
            keep_extremes(leaves, g);
        else if (dtype == CT_F32)
            add_weights_as(CT_F32, leaves, g);
        else
            add_weights_as(CT_F64, leaves, g);
    }
}

/* Turns what the trees gave a row into its scores, and returns the winner. */
CT_INLINE int64_t finish_row(ct_dtype dtype, const ct_tree_leaves *leaves, void *scores,
                             int64_t trees) {
    double none = blank(leaves->aggregate), top = -INFINITY;
    int64_t winner = 0;
    for (int64_t i = 0; i < leaves->base.length; i++) {
        if (is_blank(get(dtype, scores, i), none)) set(dtype, scores, i, -0.0);
        if (leaves->aggregate == CT_TREES_AVERAGE)
            set(dtype, scores, i, get(dtype, scores, i) / (double)trees);
        add(dtype, scores, i, leaves->base.data, i);
        double score = get(dtype, scores, i);
        bool wins = !is_blank(score, -0.0) && score > top;
        winner = wins ? i : winner;
        top = wins ? score : top;
        set(dtype, scores, i, score + 0.0);
    }
    if (leaves->outcome <= CT_TREES_CLASSES) return winner;
    double score = get(dtype, scores, 0), total = leaves->outcome == CT_TREES_PROBABILITY;
    set(dtype, scores, 0, total - score);
    set(dtype, scores, 1, score);
    return score > total / 2;
}

CT_INLINE double exponential(ct_dtype dtype, double x) {
    return dtype == CT_F32 ? expf((float)x) : exp(x);
}

CT_INLINE void softmax(ct_dtype dtype, void *scores, int64_t count) {
    double top = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        top = get(dtype, scores, i) > top ? get(dtype, scores, i) : top;
    for (int64_t i = 0; i < count; i++) {
        set(dtype, scores, i, exponential(dtype, get(dtype, scores, i) - top));
        sum += get(dtype, scores, i);
    }
    for (int64_t i = 0; i < count; i++)
        set(dtype, scores, i, get(dtype, scores, i) / sum);
}

CT_INLINE void finish_as(ct_dtype dtype, void *scores, int64_t *winners,
                         const ct_tree_leaves *leaves, int64_t rows, int64_t trees) {
    int64_t width = ct_tree_leaves_width(leaves), row_bytes = width * ct_item_size(dtype);
    for (int64_t row = 0; row < rows; row++)
        winners[row] = finish_row(dtype, leaves, (char *)scores + row * row_bytes, trees);
    if (leaves->transform == CT_TREES_SOFTMAX)
        for (int64_t row = 0; row < rows; row++)
            softmax(dtype, (char *)scores + row * row_bytes, width);
    if (leaves->transform == CT_TREES_LOGISTIC)
        for (int64_t i = 0; i < rows * width; i++)
            set(dtype, scores, i, 1 / (1 + exponential(dtype, -get(dtype, scores, i))));
}

void ct_tree_scores_finish(void *scores, int64_t *winners, const ct_tree_leaves *leaves,
                           int64_t rows, int64_t all_trees) {
    if (leaves->weights.dtype == CT_F32)
        finish_as(CT_F32, scores, winners, leaves, rows, all_trees);
    else
        finish_as(CT_F64, scores, winners, leaves, rows, all_trees);
}
