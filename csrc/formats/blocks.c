#include "formats/blocks.h"

#include "base/pool.h"
#include "formats/regroup.h"
#include "formats/search.h"
#include "formats/validate.h"

typedef struct {
    ct_sparse *out;
    const ct_sparse *a;
    const ct_sparse *blocked; /* whichever of the two has the blocks */
    int64_t tasks;
    int64_t *counts; /* of each block row, while they are being counted */
    int32_t *marks;  /* or NULL: for each worker and block column, 1 + the last block row with it */
} block_job;

static int64_t work_of(const ct_sparse *a) {
    enum { WORK_PER_ENTRY = 2 }; /* in the units of base/threads.h */
    return WORK_PER_ENTRY * ct_sparse_work(a);
}

static ct_status for_block_rows(block_job *job, int threads, ct_task_fn run, ct_error *error) {
    job->tasks = ct_tasks_for(work_of(job->a), threads);
    return ct_parallel_for(threads, job->tasks, run, job, error);
}

static int64_t first_block_row(const block_job *job, int64_t task) {
    int64_t line = ct_split_lines(job->a, job->tasks, task);
    return job->a == job->blocked ? line : line / job->blocked->block[0];
}

/* ---- Packing: count the blocks of each block row, then merge its sorted rows into them ---- */

/* Most widths are powers of two, and a division costs ten shifts. */
CT_INLINE int64_t block_col_of(int64_t col, int64_t width) {
    return width & (width - 1) ? col / width : col >> __builtin_ctzll((uint64_t)width);
}

/* Zeroes the blocks of some block rows from `row` on, and returns the first that it left. One call
 * then serves many short rows, which are still in the cache when they are filled. */
static int64_t clear_block_rows(const ct_sparse *out, int64_t row, int64_t end) {
    enum { BLOCKS_AT_ONCE = 512 };
    int64_t first = ct_index(out->outer, row);
    int64_t stop = ct_lower_bound(out->outer, 1, row + 1, ct_min(end, row + BLOCKS_AT_ONCE),
                                  first + BLOCKS_AT_ONCE);
    int64_t items = (ct_index(out->outer, stop) - first) * ct_block_size(out);
    memset(ct_array_item(&out->values, first * ct_block_size(out)), 0,
           (size_t)(items * ct_item_size(out->values.dtype)));
    return stop;
}

CT_INLINE int64_t merge_rows(const block_job *job, int64_t block_row, int64_t *restrict cursors,
                             ct_array inner, int64_t size, int64_t height, bool fill) {
    const ct_sparse *a = job->a, *out = job->out;
    const void *values = a->values.data;
    int64_t width = out->block[1], *ends = cursors + height, next = INT64_MAX, count = 0;
    int64_t first = fill ? ct_index(out->outer, block_row) : 0;
    for (int64_t r = 0; r < height; r++) {
        cursors[r] = ct_index(a->outer, block_row * height + r);
        ends[r] = ct_index(a->outer, block_row * height + r + 1);
        if (cursors[r] < ends[r]) next = ct_min(next, ct_index(inner, cursors[r]));
    }
    char *block = fill ? (char *)out->values.data + first * height * width * size : NULL;
    for (; next != INT64_MAX; count++) {
        int64_t block_col = block_col_of(next, width), limit = (block_col + 1) * width;
        if (fill) ct_set_index(out->inner, first + count, block_col);
        next = INT64_MAX;
        for (int64_t r = 0; r < height; r++) {
            int64_t p = cursors[r], end = ends[r], row_end = (count * height + r + 1) * width;
            for (; p < end; p++) {
                int64_t col = ct_index(inner, p);
                if (col >= limit) {
                    next = ct_min(next, col);
                    break;
                }
                if (fill) ct_move_item(block, row_end + col - limit, values, p, size);
            }
            cursors[r] = p;
        }
    }
    return count;
}

/* Fills a block row of height 2 entry by entry, with no branch on which row is next. */
CT_INLINE void merge_two_rows(const block_job *job, int64_t block_row, ct_array inner,
                              ct_array block_cols, int64_t size, int64_t width) {
    const ct_sparse *a = job->a, *out = job->out;
    const void *values = a->values.data;
    void *blocks = out->values.data;
    int64_t p = ct_index(a->outer, 2 * block_row), q = ct_index(a->outer, 2 * block_row + 1);
    int64_t p_end = q, q_end = ct_index(a->outer, 2 * block_row + 2);
    int64_t at = ct_index(out->outer, block_row) - 1, last = -1;
    while (p < p_end || q < q_end) {
        int64_t lower =
            p == p_end || q == q_end ? p == p_end : ct_index(inner, q) < ct_index(inner, p);
        int64_t from = p + ((q - p) & -lower), col = ct_index(inner, from);
        int64_t block_col = block_col_of(col, width);
        at += block_col != last;
        last = block_col;
        ct_set_index(block_cols, at, block_col);
        ct_move_item(blocks, (2 * at + lower - block_col) * width + col, values, from, size);
        p += 1 - lower;
        q += lower;
    }
}

CT_INLINE int64_t count_by_marks(const block_job *job, int64_t block_row, ct_array inner,
                                 int32_t *restrict marks, int64_t height, int64_t width) {
    int32_t mark = (int32_t)block_row + 1;
    int64_t count = 0, end = ct_index(job->a->outer, (block_row + 1) * height);
    for (int64_t p = ct_index(job->a->outer, block_row * height); p < end; p++) {
        int32_t *own = &marks[block_col_of(ct_index(inner, p), width)];
        count += *own != mark;
        *own = mark;
    }
    return count;
}

CT_INLINE ct_status pack_rows_as(ct_dtype index, int64_t size, const block_job *job, int64_t task,
                                 int worker, int64_t width, int64_t *cursors) {
    const ct_sparse *out = job->out;
    ct_array inner = ct_with_width(job->a->inner, index);
    if (!size) size = ct_item_size(job->a->values.dtype);
    int64_t height = out->block[0], end = first_block_row(job, task + 1), cleared = 0;
    int32_t *marks = job->marks ? job->marks + worker * (job->a->shape[1] / width) : NULL;
    for (int64_t row = first_block_row(job, task); row < end; row++) {
        if (job->counts) {
            job->counts[row] = marks ? count_by_marks(job, row, inner, marks, height, width)
                                     : merge_rows(job, row, cursors, inner, size, height, false);
            continue;
        }
        if (row >= cleared) cleared = clear_block_rows(out, row, end);
        if (height == 2)
            merge_two_rows(job, row, inner, ct_with_width(out->inner, index), size, width);
        else
            merge_rows(job, row, cursors, inner, size, height, true);
    }
    return CT_OK;
}

static ct_status pack_rows(void *context, int64_t task, int worker, ct_error *error) {
    const block_job *job = context;
    if (!job->a->shape[0]) return CT_OK; /* then any height tiles it, however vast */
    bool narrow = job->a->inner.dtype == CT_I32 && (job->counts || job->out->inner.dtype == CT_I32);
    int64_t size = ct_item_size(job->a->values.dtype), width = job->out->block[1];
    CT_SCOPED(ct_array) cursors = {0};
    CT_TRY(ct_array_new(&cursors, CT_I64, 2 * job->out->block[0], error));
    if (width == 2)
        return CT_SPECIALISE(narrow, size, pack_rows_as, job, task, worker, 2, cursors.data);
    return CT_SPECIALISE(narrow, size, pack_rows_as, job, task, worker, width, cursors.data);
}

static ct_status count_blocks(block_job job, int threads, ct_error *error) {
    const ct_sparse *a = job.a;
    int64_t room = ct_mul_sat(threads, a->shape[1] / job.out->block[1]);
    CT_SCOPED(ct_array) marks = {0};
    if (room <= a->inner.length && a->shape[0] < INT32_MAX)
        CT_TRY(ct_array_zeros(&marks, CT_I32, room, error));
    job.marks = marks.data;
    return for_block_rows(&job, threads, pack_rows, error);
}

ct_status ct_pack_blocks(ct_sparse *out, const ct_sparse *a, const int64_t *block,
                         ct_error *error) {
    CT_TRY(ct_check_block_shape(a->shape, block, error));
    int64_t block_rows = a->shape[0] / block[0], blocks = 0;
    int threads = ct_threads_for(work_of(a));
    CT_SCOPED(ct_array) counts = {0};
    CT_TRY(ct_array_new(&counts, CT_I64, block_rows, error));
    out->block[0] = block[0];
    out->block[1] = block[1];
    int64_t *ends = counts.data;
    CT_TRY(count_blocks((block_job){out, a, out, .counts = ends}, threads, error));
    for (int64_t row = 0; row < block_rows; row++)
        ends[row] = blocks += ends[row];

    CT_TRY(ct_blocked_new(out, CT_BSR, a->values.dtype, a->shape, block, blocks, error));
    for (int64_t row = 0; row < block_rows; row++)
        ct_set_index(out->outer, row + 1, ends[row]);
    out->canonical = true;
    return for_block_rows(&(block_job){out, a, .blocked = out}, threads, pack_rows, error);
}

/* ---- Unpacking ---- */

CT_INLINE void unpack_row(const block_job *job, int64_t block_row, ct_array inner, int64_t size,
                          int64_t width) {
    const ct_sparse *a = job->a;
    ct_array block_cols = a->inner;
    void *values = job->out->values.data;
    const void *blocks = a->values.data;
    int64_t height = a->block[0];
    int64_t start = ct_index(a->outer, block_row), end = ct_index(a->outer, block_row + 1);
    int64_t to = start * height * width;
    for (int64_t r = 0; r < height; r++) {
        for (int64_t p = start; p < end; p++) {
            int64_t col = ct_index(block_cols, p) * width, from = (p * height + r) * width;
            for (int64_t c = 0; c < width; c++, to++) {
                ct_set_index(inner, to, col + c);
                ct_move_item(values, to, blocks, from + c, size);
                __asm__(""); /* too short a loop to repay vectorising */
            }
        }
        ct_set_index(job->out->outer, block_row * height + r + 1, to);
    }
}

CT_INLINE ct_status unpack_rows_as(ct_dtype index, int64_t size, const block_job *job,
                                   int64_t task) {
    ct_array inner = ct_with_width(job->out->inner, index);
    int64_t width = job->a->block[1], end = first_block_row(job, task + 1);
    if (!size) size = ct_item_size(job->a->values.dtype);
    for (int64_t row = first_block_row(job, task); row < end; row++) {
        if (width == 2)
            unpack_row(job, row, inner, size, 2);
        else
            unpack_row(job, row, inner, size, width);
    }
    return CT_OK;
}

static ct_status unpack_rows(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const block_job *job = context;
    return CT_SPECIALISE(job->out->inner.dtype == CT_I32, ct_item_size(job->a->values.dtype),
                         unpack_rows_as, job, task);
}

ct_status ct_unpack_blocks(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    CT_TRY(ct_compressed_new(out, CT_CSR, a->values.dtype, a->shape[0], a->shape[1],
                             a->values.length, error));
    out->canonical = true;
    return for_block_rows(&(block_job){out, a, .blocked = a}, ct_threads_for(work_of(a)),
                          unpack_rows, error);
}

/* ---- Transposing ---- */

ct_status ct_transpose_blocks(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    int64_t height = a->block[0], width = a->block[1], size = ct_item_size(a->values.dtype);
    CT_TRY(ct_blocked_new(out, CT_BSR, a->values.dtype, (int64_t[]){a->shape[1], a->shape[0]},
                          (int64_t[]){width, height}, a->inner.length, error));
    CT_TRY(ct_regroup(out, a, 1, error));
    if (height > 1 && width > 1 && a->inner.length > 0) {
        CT_SCOPED(ct_array) saved = {0};
        CT_TRY(ct_array_new(&saved, a->values.dtype, height * width, error));
        for (int64_t p = 0; p < a->inner.length; p++) {
            void *block = ct_array_item(&out->values, p * saved.length);
            memcpy(saved.data, block, (size_t)ct_array_bytes(&saved));
            for (int64_t r = 0; r < height; r++)
                for (int64_t c = 0; c < width; c++)
                    ct_move_item(block, c * height + r, saved.data, r * width + c, size);
        }
    }
    return ct_sparse_validate(out, error);
}
