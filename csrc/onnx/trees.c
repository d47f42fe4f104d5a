#include "onnx/trees.h"

#include <stdalign.h>

#include "base/pool.h"
#include "formats/validate.h"
#include "onnx/tree_walk.h"

enum {
    /* A block of rows goes through one grove of trees after another, and each grove is fetched from
     * memory once for the block. A block that is walked must keep its keys in the L2 cache too. */
    GROVE_TREES = 512,
    BLOCK_ROWS = 256,
    WALKED_BLOCK_BYTES = 512 << 10,
    LARGEST_BLOCK_BYTES = 2 << 20, /* scratch is three times this, but most is never touched */
    SIFT = 256,                    /* entries that are looked up before any of them is used */
    /* Most look-ups are of columns that no tree reads. A table this roomy ends them at once. */
    LOOK_UPS_PER_COLUMN = 32,
};

/* ---- Opening ---- */

static ct_status label_columns(ct_trees *t, const ct_array *columns, ct_error *error) {
    CT_TRY(ct_array_copy(&t->columns, columns, CT_I64, error));
    const int64_t *ids = t->columns.data;
    int64_t count = columns->length, bound = 0;
    for (int64_t i = 0; i < count; bound = ids[i++] + 1)
        if (ids[i] < bound || ids[i] == INT64_MAX)
            return ct_fail(error, CT_INVALID, "it reads column %lld", (long long)ids[i]);
    CT_TRY(ct_id_map_new(&t->labels, ids, count, bound, LOOK_UPS_PER_COLUMN * count, error));
    for (int64_t i = 0; i < count; i++)
        ct_set_index(t->labels.slots, ct_id_slot(t->labels, ids[i]), i + 1);
    return CT_OK;
}

/* A grove has tables over all the slots, so there are fewer where those would outgrow the nodes. */
static ct_status build_groves(ct_trees *t, ct_error *error) {
    int64_t trees = t->nodes.trees, nodes = t->nodes.nodes.length / (int64_t)sizeof(ct_tree_node);
    int64_t count =
        ct_min(ct_ceil_div(trees, GROVE_TREES), ct_ceil_div(nodes, t->nodes.empty_row.length));
    CT_TRY(ct_array_zeros(&t->groves, CT_U8, count * (int64_t)sizeof(ct_tree_crowns), error));
    t->grove_count = count;
    t->all_crown = true;
    for (int64_t i = 0; i < count; i++) {
        ct_tree_crowns *grove = (ct_tree_crowns *)t->groves.data + i;
        int64_t first = ct_split_point(trees, count, i), next = ct_split_point(trees, count, i + 1);
        CT_TRY(ct_tree_crowns_build(grove, &t->nodes, first, next - first, error));
        t->all_crown &= grove->whole;
    }
    return CT_OK;
}

ct_status ct_trees_open(ct_trees *out, const ct_array *columns, const ct_tree_branches *branches,
                        const ct_tree_leaves *leaves, ct_error *error) {
    if (columns->length != branches->absent.length || columns->length > INT32_MAX / 4)
        return ct_fail(error, CT_INVALID, "it needs one absent value for each column");
    CT_TRY(label_columns(out, columns, error));
    CT_TRY(ct_tree_leaves_build(&out->leaves, leaves, error));
    CT_TRY(ct_tree_nodes_build(&out->nodes, branches, leaves->first_targets.length, error));
    return build_groves(out, error);
}

void ct_trees_release(ct_trees *trees) {
    ct_array_release(&trees->columns);
    ct_id_map_release(&trees->labels);
    ct_tree_nodes_release(&trees->nodes);
    for (int64_t i = 0; i < trees->grove_count; i++)
        ct_tree_crowns_release((ct_tree_crowns *)trees->groves.data + i);
    ct_array_release(&trees->groves);
    ct_tree_leaves_release(&trees->leaves);
}

/* ---- A thread's scratch ---- */

typedef struct {
    double value;
    int64_t feature;
} feature_value;

typedef struct {
    alignas(CT_CACHE_LINE) ct_array memory;
    /* For one row. */
    feature_value *values;
    int64_t *turns, turn; /* for each feature, the count of values so far when it last had one */
    uint64_t *open;
    /* For a block. */
    ct_tree_entry *entries;
    int32_t row_starts[BLOCK_ROWS + 1]; /* among the entries */
    ct_tree_place *places;              /* in one grove */
    int64_t *keys, key_rows;            /* as many rows as have been needed so far */
    bool in_keys[BLOCK_ROWS];           /* the other rows of `keys` are empty */
} scratch;

typedef struct {
    void *scores;
    int64_t *winners;
    const ct_trees *trees;
    const ct_sparse *a;
    int64_t tasks, block_rows;
    scratch *scratches;
} prediction;

static ct_status scratch_new(scratch *s, const ct_trees *t, int64_t rows, ct_error *error) {
    int64_t features = t->columns.length, trees = ct_ceil_div(t->nodes.trees, t->grove_count);
    int64_t keys = rows * t->nodes.empty_row.length;
    int64_t words = trees + 3 * features + 3 * keys + ct_ceil_div(rows * trees, 2);
    CT_TRY(ct_array_new(&s->memory, CT_I64, words, error));
    s->open = s->memory.data; /* first, to be aligned */
    s->values = (feature_value *)(s->open + trees);
    s->turns = (int64_t *)(s->values + features);
    s->keys = s->turns + features;
    s->entries = (ct_tree_entry *)(s->keys + keys);
    s->places = (ct_tree_place *)(s->entries + keys);
    memset(s->turns, 0, (size_t)features * sizeof *s->turns);
    return CT_OK;
}

/* ---- Reading a row ---- */

typedef struct {
    uint32_t number, offset; /* the feature's, counted from 1, and the entry's */
} hit;

/* Finds those of `count` entries from `start` on whose columns are read. -1 for a bad index. */
CT_INLINE int64_t sift(hit *hits, ct_dtype width, ct_id_map labels, const ct_sparse *a,
                       int64_t start, int64_t count) {
    ct_array columns = ct_with_width(a->inner, width);
    int64_t found = 0, bound = a->shape[1];
    labels.slots = ct_with_width(labels.slots, CT_I32);
    int64_t listed = labels.shift ? 0 : ct_min(labels.slots.length, bound); /* found by position */
    CT_UNROLL
    for (int64_t i = 0; i < count; i++) {
        int64_t slot = ct_index_once(columns, start + i);
        if (CT_UNLIKELY(!ct_in_range(slot, listed))) {
            if (!ct_in_range(slot, bound)) return -1;
            slot = ct_id_slot(labels, slot);
        }
        uint32_t number = (uint32_t)ct_index(labels.slots, slot);
        hits[found] = (hit){number, (uint32_t)i};
        found += number != 0;
    }
    return found;
}

/* Lists the features that a row stores, with duplicates added up. -1 for a bad index. */
static int64_t read_values(scratch *s, const ct_trees *t, const ct_sparse *a, int64_t row) {
    int64_t start, end, count = 0, before = s->turn;
    if (!ct_line_bounds(a, row, &start, &end)) return -1;
    bool single = a->values.dtype == CT_F32;
    for (hit hits[SIFT]; start < end; start += SIFT) {
        int64_t length = ct_min(end - start, SIFT), size = single ? 4 : 8;
        /* Only some of the values are read, too irregularly for the CPU to fetch them early. */
        for (int64_t byte = start * size; byte < (start + length) * size; byte += CT_CACHE_LINE)
            __builtin_prefetch((const char *)a->values.data + byte);
        int64_t found = a->inner.dtype == CT_I32
                            ? sift(hits, CT_I32, t->labels, a, start, length)
                            : sift(hits, CT_ANY_WIDTH, t->labels, a, start, length);
        if (found < 0) return -1;
        for (int64_t i = 0; i < found; i++) {
            int64_t feature = hits[i].number - 1, p = start + hits[i].offset;
            double value = single ? ((float *)a->values.data)[p] : ((double *)a->values.data)[p];
            if (CT_UNLIKELY(s->turns[feature] > before)) {
                double *sum = &s->values[s->turns[feature] - before - 1].value;
                *sum = single ? (float)(*sum + value) : *sum + value;
            } else {
                s->values[count++] = (feature_value){value, feature};
                s->turns[feature] = before + count;
            }
        }
    }
    s->turn += count;
    return count;
}

/* Gives each value to its feature's slots. May write one entry more than it counts. */
static int64_t make_entries(ct_tree_entry *entries, const ct_tree_slots *slots,
                            const feature_value *values, int64_t count) {
    int64_t made = 0;
    for (int64_t i = 0; i < count; i++) {
        ct_tree_slots own = slots[values[i].feature];
        int64_t key = ct_tree_key(values[i].value);
        entries[made] = (ct_tree_entry){key, own.of_value};
        made += own.of_value != 0;
        entries[made] = (ct_tree_entry){key == CT_MISSING_KEY ? key : -key, own.of_negative};
        made += own.of_negative != 0;
    }
    return made;
}

/* False for a bad index. */
static bool read_block(scratch *s, const ct_trees *t, const ct_sparse *a, int64_t first,
                       int64_t rows) {
    for (int64_t row = 0, made = 0; row < rows; row++) {
        int64_t values = read_values(s, t, a, first + row);
        if (values < 0) return false;
        made += make_entries(s->entries + made, t->nodes.slots.data, s->values, values);
        s->row_starts[row + 1] = (int32_t)made;
    }
    return true;
}

/* ---- Blocks of rows ---- */

/* Writes a row's entries into the block's keys, or takes them out again. */
static void set_in_keys(scratch *s, const ct_array *empty_row, int64_t row, bool in_keys) {
    if (s->in_keys[row] == in_keys) return;
    s->in_keys[row] = in_keys;
    const int64_t *empty = empty_row->data, slots = empty_row->length;
    for (; s->key_rows <= row; s->key_rows++)
        memcpy(s->keys + s->key_rows * slots, empty, (size_t)slots * sizeof *empty);
    int64_t *keys = s->keys + row * slots;
    for (int32_t i = s->row_starts[row]; i < s->row_starts[row + 1]; i++)
        keys[s->entries[i].slot] = in_keys ? s->entries[i].key : empty[s->entries[i].slot];
}

static void find_leaves(scratch *s, const ct_tree_nodes *nodes, const ct_tree_crowns *grove,
                        int64_t rows) {
    bool walks = false;
    for (int64_t row = 0; row < rows; row++) {
        const ct_tree_entry *entries = s->entries + s->row_starts[row];
        int64_t count = s->row_starts[row + 1] - s->row_starts[row];
        ct_tree_place *places = s->places + row * grove->trees;
        if (ct_tree_crowns_pay(grove, entries, count)) {
            ct_tree_crowns_pass(places, grove, entries, count, s->open);
            if (grove->whole) continue;
        } else {
            for (int64_t tree = 0; tree < grove->trees; tree++)
                places[tree] = (ct_tree_place)(grove->first_tree + tree);
        }
        set_in_keys(s, &nodes->empty_row, row, true);
        walks = true;
    }
    if (walks) ct_tree_walk(s->places, nodes, s->keys, rows, grove->trees);
}

static void score_block(void *scores, int64_t *winners, scratch *s, const ct_trees *t,
                        int64_t rows) {
    const ct_tree_crowns *groves = t->groves.data;
    ct_tree_scores_clear(scores, &t->leaves, rows);
    for (const ct_tree_crowns *grove = groves; grove < groves + t->grove_count; grove++) {
        find_leaves(s, &t->nodes, grove, rows);
        ct_tree_scores_add(scores, &t->leaves, s->places, rows, grove->trees);
    }
    ct_tree_scores_finish(scores, winners, &t->leaves, rows, t->nodes.trees);
    for (int64_t row = 0; row < rows; row++)
        set_in_keys(s, &t->nodes.empty_row, row, false);
}

static ct_status predict_rows(void *context, int64_t task, int worker, ct_error *error) {
    const prediction *job = context;
    const ct_trees *t = job->trees;
    scratch *s = &job->scratches[worker];
    if (!s->memory.data) CT_TRY(scratch_new(s, t, job->block_rows, error));
    int64_t row_bytes = ct_tree_leaves_width(&t->leaves) * ct_item_size(t->leaves.weights.dtype);
    int64_t row = ct_split_point(job->a->shape[0], job->tasks, task);
    int64_t stop = ct_split_point(job->a->shape[0], job->tasks, task + 1);
    for (; row < stop; row += job->block_rows) {
        int64_t rows = ct_min(stop - row, job->block_rows);
        if (!read_block(s, t, job->a, row, rows)) return ct_indices_changed(job->a, error);
        score_block((char *)job->scores + row * row_bytes, job->winners + row, s, t, rows);
    }
    return CT_OK;
}

static int64_t rows_per_block(const ct_trees *t) {
    int64_t row_bytes = ct_array_bytes(&t->nodes.empty_row) +
                        t->nodes.trees / t->grove_count * (int64_t)sizeof(ct_tree_place);
    int64_t bytes = t->all_crown ? LARGEST_BLOCK_BYTES : WALKED_BLOCK_BYTES;
    return ct_min(BLOCK_ROWS, ct_max(1, bytes / row_bytes));
}

int64_t ct_trees_work(const ct_trees *trees, const ct_sparse *a) {
    int64_t each_tree = trees->leaves.span + (trees->all_crown ? 2 : 20);
    return ct_add_sat(ct_mul_sat(a->shape[0], ct_mul_sat(trees->nodes.trees, each_tree)),
                      2 * ct_sparse_work(a));
}

ct_status ct_trees_predict(void *scores, int64_t *winners, const ct_trees *trees,
                           const ct_sparse *a, ct_error *error) {
    int64_t rows = a->shape[0], work = ct_trees_work(trees, a);
    if (rows == 0) return CT_OK;
    int threads = (int)ct_min(ct_threads_for(work), rows);
    int64_t block_rows = ct_min(rows, rows_per_block(trees));
    CT_SCOPED(ct_array) scratches = {0};
    CT_TRY(ct_array_zeros(&scratches, CT_U8, threads * (int64_t)sizeof(scratch), error));
    /* A task of less than a block would fetch the groves more often, so only threads get those. */
    int64_t blocks = ct_round_up(ct_ceil_div(rows, block_rows), threads);
    int64_t tasks = ct_min(ct_tasks_for(work, threads), blocks);
    prediction job = {scores, NULL, trees, a, tasks, block_rows, scratches.data};
    job.winners = winners;
    ct_status status = ct_parallel_for(threads, tasks, predict_rows, &job, error);
    for (int i = 0; i < threads; i++)
        ct_array_release(&job.scratches[i].memory);
    return status;
}
