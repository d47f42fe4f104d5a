#include "onnx/tree_nodes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"

/* ONNX Runtime opens each model too, by recursion, and a far deeper tree overflows its stack. */
enum { GREATEST_DEPTH = 10000 };

/* ---- Checks ---- */

static ct_status check_links(const ct_array *links, int64_t branches, int64_t leaves,
                             ct_error *error) {
    for (int64_t i = 0; i < links->length; i++) {
        int64_t link = ((const int64_t *)links->data)[i];
        if (link >= branches || ~link >= leaves)
            return ct_fail(error, CT_INVALID, "a link leads to %s %" PRId64 " of %" PRId64,
                           link < 0 ? "leaf" : "branch", ct_max(link, ~link),
                           link < 0 ? leaves : branches);
    }
    return CT_OK;
}

static ct_status check_below(const ct_array *items, int64_t bound, const char *what,
                             ct_error *error) {
    for (int64_t i = 0; i < items->length; i++) {
        int64_t item = ((const int64_t *)items->data)[i];
        if (!ct_in_range(item, bound))
            return ct_fail(error, CT_INVALID, "a branch has %s %" PRId64 ", not 0 to %" PRId64,
                           what, item, bound - 1);
    }
    return CT_OK;
}

/* Takes away the branches that have no parent left, a level at a time. Those of a cycle never get
 * their turn. */
static ct_status check_levels(const ct_tree_branches *b, ct_error *error) {
    int64_t count = b->modes.length, freed = 0;
    CT_SCOPED(ct_array) scratch = {0};
    CT_TRY(ct_array_zeros(&scratch, CT_I64, 2 * count, error));
    int64_t *parents = scratch.data, *free_branches = parents + count;
    const int64_t *children[] = {b->if_true.data, b->if_false.data};
    for (int64_t i = 0; i < count; i++)
        for (int side = 0; side < 2; side++)
            if (children[side][i] >= 0) parents[children[side][i]]++;
    for (int64_t i = 0; i < count; i++)
        if (!parents[i]) free_branches[freed++] = i;
    for (int64_t i = 0, depth = 1; i < freed; depth++) {
        if (depth > GREATEST_DEPTH)
            return ct_fail(error, CT_INVALID, "a tree is over %d levels deep", GREATEST_DEPTH);
        for (int64_t level_end = freed; i < level_end; i++)
            for (int side = 0; side < 2; side++) {
                int64_t child = children[side][free_branches[i]];
                if (child >= 0 && --parents[child] == 0) free_branches[freed++] = child;
            }
    }
    return freed == count ? CT_OK : ct_fail(error, CT_INVALID, "its branches form a cycle");
}

static ct_status check_branches(const ct_tree_branches *b, int64_t leaves, ct_error *error) {
    int64_t count = b->modes.length;
    const ct_array *lists[] = {&b->features, &b->thresholds, &b->missing_is_true, &b->if_true,
                               &b->if_false};
    for (size_t i = 0; i < CT_COUNT_OF(lists); i++)
        if (lists[i]->length != count)
            return ct_fail(error, CT_INVALID, "the lists of its branches differ in length");
    if (b->roots.length == 0) return ct_fail(error, CT_INVALID, "it has no tree");
    if (ct_max(leaves, b->roots.length + 2 * count + 4 * b->members.length) > INT32_MAX / 4)
        return ct_fail(error, CT_INVALID, "it has more than %d nodes", INT32_MAX / 4);
    CT_TRY(check_below(&b->modes, CT_BRANCH_MEMBER + 1, "mode", error));
    CT_TRY(check_below(&b->features, b->absent.length, "feature", error));
    CT_TRY(check_links(&b->roots, count, leaves, error));
    CT_TRY(check_links(&b->if_true, count, leaves, error));
    CT_TRY(check_links(&b->if_false, count, leaves, error));
    return check_levels(b, error);
}

/* ---- From any test to comparisons with cuts ---- */

/* A test cuts the keys into intervals, which lead to its two children by turns. Interval i ends
 * with cuts[i]. */
typedef struct {
    int64_t *cuts, count;
    int64_t links[2];         /* of the even and the odd intervals */
    int64_t missing_interval; /* one that leads where NaN goes */
    int64_t feature;
} intervals;

typedef struct {
    int64_t cut, links[2];
    uint32_t slot;
} comparison;

typedef struct {
    const ct_tree_branches *branches;
    ct_tree_slots *slots;
    int64_t *empty_row, slot_count;
    comparison *comparisons; /* the first of branch i is number i; any others follow all those */
    int64_t comparison_count, members_read;
} lowering;

static int compare_keys(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* Puts a cut on each side of each distinct number in `set`. `cuts` has room for 2 * count. */
static int64_t cut_around(int64_t *cuts, const double *set, int64_t count) {
    int64_t *keys = cuts + count, made = 0;
    for (int64_t i = 0; i < count; i++)
        keys[i] = ct_tree_key(set[i]);
    qsort(keys, (size_t)count, sizeof *keys, compare_keys);
    for (int64_t i = 0, previous = CT_MISSING_KEY; i < count; i++) {
        if (keys[i] == previous) continue;
        previous = keys[i];
        cuts[made++] = previous - 1;
        cuts[made++] = previous;
    }
    return made;
}

static ct_status cut_around_next_set(intervals *test, lowering *l, ct_error *error) {
    const ct_array *members = &l->branches->members;
    int64_t start = l->members_read, end = start;
    if (start >= members->length)
        return ct_fail(error, CT_INVALID, "it has fewer sets than tests of membership");
    const double *values = members->data;
    while (end < members->length && !isnan(values[end]))
        end++;
    if (end == start) return ct_fail(error, CT_INVALID, "a test of membership has an empty set");
    l->members_read = end + 1;
    test->count = cut_around(test->cuts, values + start, end - start);
    return CT_OK;
}

static ct_status find_intervals(intervals *test, lowering *l, int64_t branch, ct_error *error) {
    const ct_tree_branches *b = l->branches;
    int64_t mode = ((const int64_t *)b->modes.data)[branch];
    double threshold = ((const double *)b->thresholds.data)[branch];
    bool lowest_passes = mode == CT_BRANCH_NEQ;
    test->count = 0;
    if (mode == CT_BRANCH_MEMBER) {
        CT_TRY(cut_around_next_set(test, l, error));
    } else if (mode == CT_BRANCH_EQ || mode == CT_BRANCH_NEQ) {
        test->count = cut_around(test->cuts, &threshold, 1);
    } else if (!isnan(threshold)) {
        bool cut_is_below = mode == CT_BRANCH_LT || mode == CT_BRANCH_GTE;
        test->cuts[test->count++] = ct_tree_key(threshold) - cut_is_below;
        lowest_passes = mode == CT_BRANCH_LEQ || mode == CT_BRANCH_LT;
    }
    /* All numbers may go one way, and NaN still the other. */
    if (test->count == 0) test->cuts[test->count++] = ct_tree_key(INFINITY);
    bool nan_passes = mode == CT_BRANCH_NEQ || ((const int64_t *)b->missing_is_true.data)[branch];
    test->missing_interval = nan_passes != lowest_passes;
    test->links[!lowest_passes] = ((const int64_t *)b->if_true.data)[branch];
    test->links[lowest_passes] = ((const int64_t *)b->if_false.data)[branch];
    test->feature = ((const int64_t *)b->features.data)[branch];
    return CT_OK;
}

/* Slots are numbered as they are first needed, which keeps those of one path close together. */
static uint32_t slot_for(lowering *l, int64_t feature, bool negative) {
    uint32_t *slot = negative ? &l->slots[feature].of_negative : &l->slots[feature].of_value;
    if (!*slot) {
        double absent = ((const double *)l->branches->absent.data)[feature];
        *slot = (uint32_t)l->slot_count++;
        l->empty_row[*slot] = ct_tree_key(negative ? -absent : absent);
    }
    return *slot;
}

/* Makes comparison `number` the start of a binary search among intervals `first` to `last`. */
// NOLINTNEXTLINE(misc-no-recursion): each level halves the intervals
static void search(lowering *l, const intervals *test, int64_t number, int64_t first,
                   int64_t last) {
    int64_t middle = (first + last) / 2, halves[2][2] = {{first, middle}, {middle + 1, last}};
    bool negative = test->missing_interval > middle;
    comparison *made = &l->comparisons[number];
    made->cut = negative ? ~test->cuts[middle] : test->cuts[middle];
    made->slot = slot_for(l, test->feature, negative);
    for (int side = 0; side < 2; side++) {
        int64_t from = halves[side][0], to = halves[side][1];
        int64_t link = from == to ? test->links[from % 2] : l->comparison_count++;
        made->links[side != negative] = link;
        if (from < to) search(l, test, link, from, to);
    }
}

/* A child that is shared is copied, but what lies below it is not. */
static ct_status lay_out(ct_tree_nodes *out, const lowering *l, ct_error *error) {
    int64_t trees = out->trees, count = trees + 2 * l->comparison_count;
    CT_TRY(ct_array_new(&out->nodes, CT_U8, count * (int64_t)sizeof(ct_tree_node), error));
    ct_tree_node *nodes = out->nodes.data;
    const int64_t *roots = l->branches->roots.data;
    for (int64_t i = 0; i < count; i++) {
        int64_t link =
            i < trees ? roots[i] : l->comparisons[(i - trees) / 2].links[(i - trees) % 2];
        if (link < 0)
            nodes[i] = (ct_tree_node){~link, 0, (uint32_t)i};
        else
            nodes[i] = (ct_tree_node){l->comparisons[link].cut, l->comparisons[link].slot,
                                      (uint32_t)(trees + 2 * link)};
    }
    return CT_OK;
}

ct_status ct_tree_nodes_build(ct_tree_nodes *out, const ct_tree_branches *branches, int64_t leaves,
                              ct_error *error) {
    CT_TRY(check_branches(branches, leaves, error));
    int64_t count = branches->modes.length, features = branches->absent.length;
    int64_t most_cuts = 2 * branches->members.length + 2, most = 2 * count + most_cuts;
    CT_SCOPED(ct_array) comparisons = {0};
    CT_SCOPED(ct_array) cuts = {0};
    CT_TRY(ct_array_new(&comparisons, CT_U8, most * (int64_t)sizeof(comparison), error));
    CT_TRY(ct_array_new(&cuts, CT_I64, most_cuts, error));
    CT_TRY(ct_array_zeros(&out->slots, CT_U8, features * (int64_t)sizeof(ct_tree_slots), error));
    CT_TRY(ct_array_new(&out->empty_row, CT_I64, 2 * features + 1, error));

    lowering l = {branches, out->slots.data, out->empty_row.data, 1, comparisons.data, count, 0};
    l.empty_row[0] = CT_MISSING_KEY;
    for (int64_t branch = 0; branch < count; branch++) {
        intervals test = {.cuts = cuts.data};
        CT_TRY(find_intervals(&test, &l, branch, error));
        search(&l, &test, branch, 0, test.count);
    }
    out->empty_row.length = l.slot_count;
    out->trees = branches->roots.length;
    return lay_out(out, &l, error);
}

void ct_tree_nodes_release(ct_tree_nodes *nodes) {
    ct_array_release(&nodes->nodes);
    ct_array_release(&nodes->slots);
    ct_array_release(&nodes->empty_row);
}
