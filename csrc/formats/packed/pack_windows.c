/* Two ways of forming groups are tried on a sample of a band. The better is used, if it beats
 * leaving the band to slices. Gains and costs are in tenths of what one entry of a slice costs. */
#include "formats/packed/hot_columns.h"
#include "formats/packed/pieces.h"
#include "formats/sort.h"

enum {
    ENTRY_COST = 10,
    PIECE_COST = 25,      /* of adding a piece of a slice to its row */
    ORDERED_ROW_COST = 5, /* of setting a row from slices that keep the rows in order */
    STRETCH_COST = 30,    /* of copying a stretch of x */
    GROUP_COST = 60,      /* of storing a group's sums, and of the mispredicted end of its loop */
    SORTED_ROW_COST = 10,
    SAMPLED_GROUPS = 6,
    NO_PLACE = INT16_MAX,
};

typedef struct {
    /* Neighbouring rows of a mesh share columns, however rare those are in the band. Rows of a text
     * or a pruned layer do not, but run in step if they are equally long and rare columns are left
     * out. */
    bool sorts_rows;
    int rows_per_use; /* a hot column is used by one row in this many; 0 for any */
} grouping;

static const grouping groupings[] = {{false, 0}, {true, 60}};

typedef struct {
    ct_draft *draft;
    const ct_band_view *view;
    int lanes;
    int row_cost; /* if the band is left to slices */
    ct_frequent frequent;
    /* Under the grouping at hand. */
    ct_array places; /* an int16 for each slot: its column's place in the copy, or NO_PLACE */
    ct_array rows;   /* a uint16 for each lane of each group */
    int64_t hot_columns;
    /* The hot entries of one group, lane after lane, each lane ending with NO_PLACE. */
    ct_array queued_places, queued_entries;
    /* An int32 for each entry: the place of its value in the windows, or -1. One more is for the
     * ends of lanes. */
    ct_array homes;
    int32_t value_count; /* places so far, padding included */
} packer;

static void packer_release(packer *job) {
    ct_frequent_release(&job->frequent);
    ct_array_release(&job->places);
    ct_array_release(&job->rows);
    ct_array_release(&job->queued_places);
    ct_array_release(&job->queued_entries);
    ct_array_release(&job->homes);
}

static int step_cost(int lanes) {
    return lanes == 8 ? 28 : 42;
}

/* A step with fewer busy lanes would cost about as much as its entries do in slices. */
static int fewest_busy(int lanes) {
    return lanes == 8 ? 4 : 6;
}

/* ---- Groupings ---- */

static void list_stretches(packer *job, grouping how) {
    const uint32_t *columns = job->frequent.columns.data;
    const uint16_t *uses = job->frequent.uses.data;
    int16_t *places = job->places.data;
    ct_stretch *last = NULL;
    job->hot_columns = job->draft->bytes[CT_STRETCHES] = 0;
    places[0] = NO_PLACE;
    for (int64_t i = 0; i < job->frequent.count; i++) {
        bool is_hot = !how.rows_per_use || (int64_t)uses[i] * how.rows_per_use >= job->view->rows;
        places[i + 1] = (int16_t)(is_hot ? job->hot_columns++ : NO_PLACE);
        if (!is_hot) continue;
        if (!last || columns[i] - last->first >= CT_STRETCH) {
            last = ct_draft_take(job->draft, CT_STRETCHES, sizeof *last);
            *last = (ct_stretch){columns[i], 0};
        }
        last->hot |= 1U << (columns[i] - last->first);
    }
}

static ct_status list_rows(packer *job, grouping how, ct_error *error) {
    const int64_t count = job->view->rows;
    CT_SCOPED(ct_array) room = {0};
    CT_TRY(ct_array_new(&room, CT_U8, 2 * count * (int64_t)sizeof(ct_keyed), error));
    ct_keyed *rows = room.data;
    int64_t longest = 0;
    for (int64_t row = 0; row < count; row++) {
        rows[row] =
            (ct_keyed){ct_row_start(job->view, row + 1) - ct_row_start(job->view, row), row};
        longest = ct_max(longest, rows[row].key);
    }
    if (how.sorts_rows) rows = ct_sort_keyed(rows, rows + count, count, longest + 1);
    for (int64_t i = 0; i < count; i++)
        ((uint16_t *)job->rows.data)[i] =
            (uint16_t)rows[how.sorts_rows ? count - 1 - i : i].position;
    return CT_OK;
}

/* ---- One group ---- */

typedef struct {
    int64_t at[CT_MOST_LANES]; /* where each lane's next entry is in the queue */
    unsigned unfinished;       /* the lanes that leave entries to the slices */
    int64_t entries, queued, taken, steps;
} group;

static ct_status queue_group(group *g, packer *job, const uint16_t *rows, int64_t count,
                             ct_error *error) {
    *g = (group){0};
    int32_t starts[CT_MOST_LANES] = {0}, ends[CT_MOST_LANES] = {0};
    for (int lane = 0; lane < count; lane++) {
        starts[lane] = (int32_t)ct_row_start(job->view, rows[lane]);
        ends[lane] = (int32_t)ct_row_start(job->view, rows[lane] + 1);
        g->entries += ends[lane] - starts[lane];
    }
    CT_TRY(ct_array_reserve(&job->queued_places, g->entries + CT_MOST_LANES, error));
    CT_TRY(ct_array_reserve(&job->queued_entries, g->entries + CT_MOST_LANES, error));
    const int16_t *places = job->places.data;
    const uint16_t *slots = job->frequent.slots.data;
    int16_t *queue = job->queued_places.data;
    int32_t *entries = job->queued_entries.data, n = 0;
    for (int lane = 0; lane < CT_MOST_LANES; lane++) {
        g->at[lane] = n;
        for (int32_t p = starts[lane], end = ends[lane]; p < end; p++) {
            int16_t place = queue[n] = places[slots[p]];
            entries[n] = p;
            n += place != NO_PLACE;
        }
        g->unfinished |= (unsigned)(n - g->at[lane] < ends[lane] - starts[lane]) << lane;
        entries[n] = (int32_t)job->view->inner.length;
        queue[n++] = NO_PLACE;
    }
    g->queued = n - CT_MOST_LANES;
    return CT_OK;
}

CT_INLINE int count_below(const int *next, int limit, int lanes) {
    int count = 0;
    CT_UNROLL
    for (int lane = 0; lane < lanes; lane++)
        count += next[lane] < limit;
    return count;
}

/* No lane has a branch of its own, since whether it is busy cannot be predicted. */
CT_INLINE void add_step(packer *job, group *g, const int *next, int start, int lanes) {
    const int32_t *entries = job->queued_entries.data;
    const int pads = ct_pads_values(job->view->value_size);
    int32_t *homes = job->homes.data, home = job->value_count;
    uint32_t words[4] = {0}, busy = 0;
    CT_UNROLL
    for (int lane = 0; lane < lanes; lane++) {
        const int pick = next[lane] - start, takes = pick < 2 * lanes;
        words[ct_pick_word(lanes, lane)] |= (pick & (2U * lanes - 1)) << ct_pick_shift(lanes, lane);
        busy |= (uint32_t)takes << lane;
        homes[entries[g->at[lane]]] = home | (takes - 1);
        home += takes | pads;
        g->at[lane] += takes;
    }
    char *step = ct_draft_take(job->draft, CT_WINDOW_STEPS, lanes);
    memcpy(step, words, (size_t)lanes);
    memcpy(step + ct_start_offset(lanes), &(uint16_t){start}, sizeof(uint16_t));
    memcpy(step + ct_busy_offset(lanes), &(uint16_t){busy}, sizeof(uint16_t));
    job->value_count = home;
    g->steps++;
}

/* Each window starts where the lane that is furthest behind needs it to. If too few others can
 * use it, the lanes that hold it back give their entries up. */
CT_INLINE void add_steps(packer *job, group *g, int lanes) {
    const int16_t *queue = job->queued_places.data;
    for (bool is_over = false; !is_over;) {
        int next[CT_MOST_LANES], lowest = NO_PLACE;
        CT_UNROLL
        for (int lane = 0; lane < lanes; lane++) {
            next[lane] = queue[g->at[lane]];
            lowest = next[lane] < lowest ? next[lane] : lowest;
        }
        if (lowest == NO_PLACE) return;
        const int start = lowest & -lanes, busy = count_below(next, start + 2 * lanes, lanes);
        if (busy >= fewest_busy(lanes)) {
            add_step(job, g, next, start, lanes);
            g->taken += busy;
            continue;
        }
        is_over = count_below(next, NO_PLACE, lanes) < fewest_busy(lanes);
        CT_UNROLL
        for (int lane = 0; lane < lanes; lane++) {
            const unsigned gives_up = next[lane] < (is_over ? NO_PLACE : start + lanes);
            g->unfinished |= gives_up << lane;
            g->at[lane] += gives_up;
        }
    }
}

/* What the groups that have been packed are worth. */
typedef struct {
    int64_t gain, cost_in_slices, taken;
} tally;

static ct_status add_group(tally *sum, packer *job, int64_t index, ct_error *error) {
    const int64_t lanes = job->lanes, count = ct_min(lanes, job->view->rows - index * lanes);
    group g;
    CT_TRY(queue_group(&g, job, (uint16_t *)job->rows.data + index * lanes, count, error));
    int64_t room = (g.queued / fewest_busy(job->lanes) + 1) * lanes;
    CT_TRY(ct_draft_reserve(job->draft, CT_WINDOW_STEPS, room, error));
    lanes == 8 ? add_steps(job, &g, 8) : add_steps(job, &g, 16);
    *(uint32_t *)ct_draft_take(job->draft, CT_GROUP_STEPS, sizeof(uint32_t)) = (uint32_t)g.steps;
    sum->gain += g.taken * ENTRY_COST - g.steps * step_cost(job->lanes) - GROUP_COST;
    for (int lane = 0; lane < count; lane++)
        sum->gain += job->row_cost - (g.unfinished >> lane & 1 ? PIECE_COST : 0);
    sum->cost_in_slices += g.entries * ENTRY_COST + count * job->row_cost;
    sum->taken += g.taken;
    return CT_OK;
}

/* ---- The band ---- */

static void forget_groups(packer *job) {
    int64_t *bytes = job->draft->bytes;
    bytes[CT_WINDOW_STEPS] = bytes[CT_GROUP_STEPS] = job->value_count = 0;
}

/* Packs every `stride`th group. `*share` is the share of the band's time that is saved. */
static ct_status add_groups(double *share, tally *sum, packer *job, grouping how, int64_t stride,
                            ct_error *error) {
    const int64_t rows = job->view->rows;
    *sum = (tally){0};
    forget_groups(job);
    list_stretches(job, how);
    CT_TRY(list_rows(job, how, error));
    for (int64_t index = (stride - 1) / 2; index * job->lanes < rows; index += stride)
        CT_TRY(add_group(sum, job, index, error));
    int64_t stretches = job->draft->bytes[CT_STRETCHES] / (int64_t)sizeof(ct_stretch);
    int64_t overhead = stretches * STRETCH_COST + (how.sorts_rows ? rows * SORTED_ROW_COST : 0);
    int64_t whole = job->view->inner.length * ENTRY_COST + rows * job->row_cost;
    *share = (double)sum->gain / (double)sum->cost_in_slices - (double)overhead / (double)whole;
    return CT_OK;
}

/* Copies each entry of `from` to its home in `windowed`, or else to the end of `rest`. Both copies
 * are always made, so both arrays have a spare item: `windowed` before its first. */
CT_INLINE void deal_entries_as(ct_dtype width, int64_t size, const ct_band_view from,
                               const ct_band_view rest, void *windowed, const int32_t *homes) {
    const ct_array inner = ct_with_width(from.inner, width), to = ct_with_width(rest.inner, width);
    ct_set_index(rest.outer, 0, 0);
    for (int64_t row = 0, p = 0, n = 0; row < from.rows; row++) {
        for (int64_t end = ct_row_start(&from, row + 1); p < end; p++) {
            const int64_t home = homes[p];
            ct_set_index(to, n, ct_index(inner, p));
            if (size) ct_move_item(rest.values.data, n, from.values.data, p, size);
            if (size) ct_move_item(windowed, home, from.values.data, p, size);
            n += home < 0;
        }
        ct_set_index(rest.outer, row + 1, n);
    }
}

/* CT_SPECIALISE lacks the sizes 0 and 2, which are common among packed values. */
static void deal_entries(const ct_band_view *from, const ct_band_view *rest, void *windowed,
                         const int32_t *homes) {
    switch (from->inner.dtype == CT_I32 ? from->value_size : -1) {
    case 0: deal_entries_as(CT_I32, 0, *from, *rest, windowed, homes); break;
    case 1: deal_entries_as(CT_I32, 1, *from, *rest, windowed, homes); break;
    case 2: deal_entries_as(CT_I32, 2, *from, *rest, windowed, homes); break;
    case 4: deal_entries_as(CT_I32, 4, *from, *rest, windowed, homes); break;
    case 8: deal_entries_as(CT_I32, 8, *from, *rest, windowed, homes); break;
    default: deal_entries_as(CT_ANY_WIDTH, from->value_size, *from, *rest, windowed, homes); break;
    }
}

/* Fills in the values of the windows, and leaves in `view` the `left` entries that they lack. */
static ct_status move_entries(ct_band_view *view, const packer *job, int64_t left,
                              ct_error *error) {
    const int64_t size = view->value_size, bytes = job->value_count * size;
    CT_SCOPED(ct_band_view) old = *view;
    CT_SCOPED(ct_array) windowed = {0};
    *view = (ct_band_view){.rows = old.rows, .columns = old.columns, .value_size = old.value_size};
    CT_TRY(ct_array_new(&view->outer, CT_I32, old.rows + 1, error));
    CT_TRY(ct_array_new(&view->inner, old.inner.dtype, left + 1, error));
    CT_TRY(ct_array_new(&view->values, old.values.dtype, left + 1, error));
    CT_TRY(ct_array_zeros(&windowed, CT_U8, size + bytes, error));
    deal_entries(&old, view, ct_array_item(&windowed, size), job->homes.data);
    view->inner.length = view->values.length = left;
    job->draft->arrays[CT_WINDOW_VALUES] = ct_array_slice(&windowed, size, size + bytes);
    job->draft->bytes[CT_WINDOW_VALUES] = bytes;
    return CT_OK;
}

static ct_status open_packer(packer *job, ct_error *error) {
    int64_t rows = job->view->rows, count = job->frequent.count;
    job->row_cost = ct_rows_are_alike(job->view) ? ORDERED_ROW_COST : PIECE_COST;
    job->queued_places.dtype = CT_I16;
    job->queued_entries.dtype = CT_I32;
    CT_TRY(ct_array_new(&job->places, CT_I16, count + 1, error));
    CT_TRY(ct_array_new(&job->rows, CT_U16, rows, error));
    CT_TRY(ct_array_new(&job->homes, CT_I32, job->view->inner.length + 1, error));
    CT_TRY(ct_draft_reserve(job->draft, CT_STRETCHES, count * (int64_t)sizeof(ct_stretch), error));
    CT_TRY(ct_draft_reserve(job->draft, CT_GROUP_STEPS, 4 * ct_ceil_div(rows, job->lanes), error));
    return ct_draft_reserve(job->draft, CT_WINDOW_ROWS, 2 * rows, error);
}

static ct_status choose_grouping(const grouping **best, packer *job, ct_error *error) {
    double best_share = 0.08; /* the model is too rough to trust with less */
    int64_t groups = ct_ceil_div(job->view->rows, job->lanes);
    int64_t stride = ct_min(groups, ct_max(groups / SAMPLED_GROUPS, 8));
    for (const grouping *how = groupings; how < groupings + CT_COUNT_OF(groupings); how++) {
        double share;
        tally sum;
        CT_TRY(add_groups(&share, &sum, job, *how, stride, error));
        if (share <= best_share) continue;
        best_share = share;
        *best = how;
    }
    forget_groups(job);
    job->draft->bytes[CT_STRETCHES] = 0;
    return CT_OK;
}

ct_status ct_pack_windows(ct_draft *draft, ct_band *band, ct_band_view *view, int lanes,
                          uint16_t *counts, ct_error *error) {
    CT_SCOPED(packer) job = {draft, view, .lanes = lanes};
    CT_TRY(ct_find_frequent(&job.frequent, view, counts, error));
    if (job.frequent.entries <= band->entries / 8) return CT_OK;
    CT_TRY(open_packer(&job, error));
    const grouping *how = NULL;
    CT_TRY(choose_grouping(&how, &job, error));
    if (!how) return CT_OK;

    double share;
    tally sum;
    memset(job.homes.data, -1, (size_t)ct_array_bytes(&job.homes));
    CT_TRY(add_groups(&share, &sum, &job, *how, 1, error));
    if (how->sorts_rows)
        memcpy(ct_draft_take(draft, CT_WINDOW_ROWS, 2 * view->rows), job.rows.data,
               2 * (size_t)view->rows);
    band->windowed = sum.taken;
    band->windows = (ct_windows){lanes, draft->bytes[CT_STRETCHES] / (int64_t)sizeof(ct_stretch),
                                 job.hot_columns, .value_count = job.value_count};
    return move_entries(view, &job, band->entries - sum.taken, error);
}
