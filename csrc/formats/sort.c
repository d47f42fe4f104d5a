#include "formats/sort.h"

#include <math.h>

#include "base/half.h"
#include "base/interrupt.h"
#include "base/pool.h"

enum {
    INSERTION_LIMIT = 24,    /* up to here, a radix sort spends more on its buckets than on items */
    MAX_DIGIT_BITS = 11,     /* the counters of a pass then fit the first-level cache */
    SORT_WORK_PER_ENTRY = 8, /* in the units of base/threads.h */
};

static void insertion_sort(ct_keyed *items, int64_t n) {
    for (int64_t i = 1; i < n; i++) {
        ct_keyed item = items[i];
        int64_t j = i;
        for (; j > 0 && items[j - 1].key > item.key; j--)
            items[j] = items[j - 1];
        items[j] = item;
    }
}

static int bit_length(int64_t value) {
    return 64 - __builtin_clzll((uint64_t)value | 1);
}

static void sort_by_digit(ct_keyed *restrict to, const ct_keyed *from, int64_t n, int shift,
                          int bits) {
    int64_t next[1 << MAX_DIGIT_BITS], mask = (1LL << bits) - 1;
    memset(next, 0, sizeof next[0] << bits);
    for (int64_t i = 0; i < n; i++)
        next[(from[i].key >> shift) & mask]++;
    for (int64_t digit = 0, total = 0; digit <= mask; digit++) {
        total += next[digit];
        next[digit] = total - next[digit];
    }
    for (int64_t i = 0; i < n; i++)
        to[next[(from[i].key >> shift) & mask]++] = from[i];
}

ct_keyed *ct_sort_keyed(ct_keyed *items, ct_keyed *spare, int64_t n, int64_t bound) {
    if (n <= INSERTION_LIMIT) {
        insertion_sort(items, n);
        return items;
    }
    /* About as many buckets as items, so that neither dominates a pass. */
    int key_bits = bit_length(bound - 1);
    int64_t passes = ct_ceil_div(key_bits, ct_min(bit_length(n) + 1, MAX_DIGIT_BITS));
    int digit_bits = (int)ct_ceil_div(key_bits, passes);
    for (int shift = 0; shift < key_bits; shift += digit_bits) {
        ct_keyed *sorted = spare;
        sort_by_digit(sorted, items, n, shift, digit_bits);
        spare = items;
        items = sorted;
    }
    return items;
}

/* ---- Duplicates ---- */

/* Where the run of equal keys that starts at `first` ends. */
static int64_t end_of_run(const ct_keyed *items, int64_t first, int64_t n) {
    int64_t end = first + 1;
    while (end < n && items[end].key == items[first].key)
        end++;
    return end;
}

/* Rounds once, at the end: a count of ones would otherwise stop at 2048. */
static void total_halves(uint16_t *sum, const char *values, int64_t stride, const ct_keyed *run,
                         int64_t count) {
    double total = ct_half_to_float(*sum);
    for (int64_t i = 1; i < count; i++)
        total += ct_half_to_float(*(const uint16_t *)(values + run[i].position * stride));
    *sum = ct_half_from_double(total);
}

static ct_status total_overflows(ct_dtype dtype, const void *wrapped, int64_t carry,
                                 ct_error *error) {
    double total;
    ct_cast(CT_F64, &total, dtype, wrapped, 0, 1);
    total += ldexp((double)carry, 8 * ct_item_size(dtype));
    return ct_fail(error, CT_OVERFLOW, "duplicate entries add up to %.15g, which does not fit %s%s",
                   total, ct_dtypes[dtype].name,
                   ct_item_size(dtype) < 8 ? "; call astype('int64') first" : "");
}

/* `sums` holds the first of a run of duplicates, which are `size` bytes each. Adds the others. */
static ct_status add_duplicates(ct_dtype dtype, char *sums, const char *values, int64_t size,
                                const ct_keyed *run, int64_t count, ct_error *error) {
    for (int64_t offset = 0; offset < size; offset += ct_item_size(dtype)) {
        if (dtype == CT_F16) {
            total_halves((uint16_t *)(sums + offset), values + offset, size, run, count);
            continue;
        }
        int64_t carry = 0;
        for (int64_t i = 1; i < count; i++)
            carry += ct_dtypes[dtype].add(sums + offset, values + run[i].position * size + offset);
        if (carry) return total_overflows(dtype, sums + offset, carry, error);
    }
    return CT_OK;
}

/* ---- Lines ---- */

typedef struct {
    int64_t first_line, start, kept; /* a task leaves `kept` entries from position `start` */
} line_run;

typedef struct {
    ct_sparse *a;
    line_run *runs; /* one for each task, and one more for the end */
} line_sort;

static bool rises(ct_array inner, int64_t start, int64_t end) {
    bool rising = true;
    for (int64_t p = start + 1; p < end; p++)
        rising &= ct_index(inner, p) > ct_index(inner, p - 1);
    return rising;
}

static void move_entries(ct_sparse *a, int64_t to, int64_t from, int64_t count) {
    if (to == from) return;
    int64_t items = ct_block_size(a);
    memmove(ct_array_item(&a->inner, to), ct_array_item(&a->inner, from),
            (size_t)(count * ct_item_size(a->inner.dtype)));
    memmove(ct_array_item(&a->values, to * items), ct_array_item(&a->values, from * items),
            (size_t)(count * items * ct_item_size(a->values.dtype)));
}

/* Writes the n entries from `start` back at `*at`, sorted and summed, and moves `*at` on. */
static ct_status sort_line(ct_sparse *a, int64_t *at, int64_t start, int64_t n, void *scratch,
                           ct_error *error) {
    ct_array inner = a->inner;
    char *values = a->values.data;
    int64_t size = ct_block_size(a) * ct_item_size(a->values.dtype);
    ct_keyed *items = scratch;
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): n >= 2, so scratch was reserved */
    char *saved = memcpy(items + 2 * n, values + start * size, (size_t)(n * size));
    for (int64_t i = 0; i < n; i++)
        items[i] = (ct_keyed){ct_index(inner, start + i), i};
    items = ct_sort_keyed(items, items + n, n, ct_line_length(a));
    int64_t to = *at;
    for (int64_t i = 0, end; i < n; i = end, to++) {
        end = end_of_run(items, i, n);
        ct_set_index(inner, to, items[i].key);
        ct_move_item(values, to, saved, items[i].position, size);
        if (end - i > 1)
            CT_TRY(add_duplicates(a->values.dtype, values + to * size, saved, size, items + i,
                                  end - i, error));
    }
    *at = to;
    return CT_OK;
}

static ct_status sort_run(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const line_sort *sort = context;
    ct_sparse *a = sort->a;
    line_run *run = &sort->runs[task];
    int64_t scratch_per_entry =
        2 * (int64_t)sizeof(ct_keyed) + ct_block_size(a) * ct_item_size(a->values.dtype);
    CT_SCOPED(ct_array) scratch = {.dtype = CT_U8};
    int64_t start = run->start, to = start;
    for (int64_t line = run->first_line; line < run[1].first_line; line++) {
        int64_t end = ct_index(a->outer, line + 1), n = end - start;
        if (rises(a->inner, start, end)) {
            move_entries(a, to, start, n);
            to += n;
        } else {
            CT_TRY(ct_array_reserve(&scratch, ct_mul_sat(n, scratch_per_entry), error));
            CT_TRY(sort_line(a, &to, start, n, scratch.data, error));
        }
        ct_set_index(a->outer, line + 1, to);
        start = end;
    }
    run->kept = to - run->start;
    return CT_OK;
}

/* Closes the gaps that summed duplicates left between the runs. Returns the entries in all. */
static int64_t close_gaps(ct_sparse *a, const line_run *runs, int64_t count) {
    int64_t nnz = 0;
    for (const line_run *run = runs; run < runs + count; run++) {
        int64_t gap = run->start - nnz;
        move_entries(a, nnz, run->start, run->kept);
        for (int64_t line = run->first_line; gap && line < run[1].first_line; line++)
            ct_set_index(a->outer, line + 1, ct_index(a->outer, line + 1) - gap);
        nnz += run->kept;
    }
    return nnz;
}

ct_status ct_sort_lines(ct_sparse *a, ct_error *error) {
    int64_t work = SORT_WORK_PER_ENTRY * a->inner.length + a->outer.length;
    int threads = ct_threads_for(work);
    int64_t tasks = ct_tasks_for(work, threads);
    CT_SCOPED(ct_array) runs = {0};
    CT_TRY(ct_array_new(&runs, CT_U8, (tasks + 1) * (int64_t)sizeof(line_run), error));
    line_sort sort = {a, runs.data};
    for (int64_t task = 0; task <= tasks; task++) {
        int64_t line = ct_split_lines(a, tasks, task);
        sort.runs[task] = (line_run){line, ct_index(a->outer, line), 0};
    }
    CT_TRY(ct_parallel_for(threads, tasks, sort_run, &sort, error));
    a->canonical = true;
    return ct_compressed_trim(a, close_gaps(a, sort.runs, tasks), error);
}

/* ---- Coordinates ---- */

static bool same_cell(const ct_sparse *a, int64_t p, int64_t q) {
    int axis = a->ndim - 1;
    while (axis >= 0 && ct_index(a->coords[axis], p) == ct_index(a->coords[axis], q))
        axis--;
    return axis < 0;
}

static ct_status merge_sorted_coords(ct_sparse *out, const ct_sparse *a, ct_keyed *order,
                                     ct_error *error) {
    int64_t nnz = a->values.length, cells = 0, size = ct_item_size(a->values.dtype);
    for (int64_t i = 0; i < nnz; i++) {
        cells += i == 0 || !same_cell(a, order[i].position, order[i - 1].position);
        order[i].key = cells - 1;
        CT_TRY(ct_poll_every(i, error));
    }
    CT_TRY(ct_coo_new(out, a->values.dtype, a->ndim, a->shape, cells, error));
    for (int64_t i = 0, end; i < nnz; i = end) {
        int64_t to = order[i].key, from = order[i].position;
        end = end_of_run(order, i, nnz);
        CT_TRY(ct_poll_every(to, error));
        ct_move_item(out->values.data, to, a->values.data, from, size);
        if (end - i > 1)
            CT_TRY(add_duplicates(a->values.dtype, ct_array_item(&out->values, to), a->values.data,
                                  size, order + i, end - i, error));
        for (int axis = 0; axis < a->ndim; axis++)
            ct_set_index(out->coords[axis], to, ct_index(a->coords[axis], from));
    }
    out->canonical = true;
    return CT_OK;
}

ct_status ct_sort_coords(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    int64_t nnz = a->values.length;
    CT_SCOPED(ct_array) scratch = {0};
    CT_TRY(ct_array_new(&scratch, CT_U8, ct_mul_sat(nnz, 2 * sizeof(ct_keyed)), error));
    ct_keyed *halves = scratch.data, *order = halves;
    for (int64_t i = 0; i < nnz; i++)
        order[i].position = i;
    for (int axis = a->ndim - 1; axis >= 0; axis--) {
        for (int64_t i = 0; i < nnz; i++) {
            order[i].key = ct_index(a->coords[axis], order[i].position);
            CT_TRY(ct_poll_every(i, error));
        }
        order = ct_sort_keyed(order, order == halves ? halves + nnz : halves, nnz, a->shape[axis]);
    }
    return merge_sorted_coords(out, a, order, error);
}
