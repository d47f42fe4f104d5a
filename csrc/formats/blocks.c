#include "formats/blocks.h"

#include "base/pool.h"
#include "formats/regroup.h"
#include "formats/validate.h"

typedef struct {
    ct_sparse *out;
    const ct_sparse *a;
    const ct_sparse *blocked; /* whichever of the two has the blocks */
    int64_t tasks;
    int64_t *counts; /* of each block row, while they are being counted */
} block_job;

static ct_status for_block_rows(block_job *job, ct_task_fn run, ct_error *error) {
    int64_t work = 2 * ct_sparse_work(job->a);
    int threads = ct_threads_for(work);
    job->tasks = ct_tasks_for(work, threads);
    return ct_parallel_for(threads, job->tasks, run, job, error);
}

static int64_t first_block_row(const block_job *job, int64_t task) {
    int64_t line = ct_split_lines(job->a, job->tasks, task);
    return job->a == job->blocked ? line : line / job->blocked->block[0];
}

/* ---- Packing: merge the sorted rows of each block row, once to count and once to fill ---- */

/* Most widths are powers of two, and a division costs ten shifts. */
CT_INLINE int64_t block_col_of(int64_t col, int64_t width) {
    return width & (width - 1) ? col / width : col >> __builtin_ctzll((uint64_t)width);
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
    if (fill)
        memset(block, 0,
               (size_t)((ct_index(out->outer, block_row + 1) - first) * height * width * size));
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

CT_INLINE ct_status pack_rows_as(ct_dtype index, int64_t size, const block_job *job, int64_t task,
                                 int64_t height, int64_t *cursors) {
    ct_array inner = ct_with_width(job->a->inner, index);
    if (!size) size = ct_item_size(job->a->values.dtype);
    int64_t end = first_block_row(job, task + 1);
    for (int64_t row = first_block_row(job, task); row < end; row++) {
        if (job->counts)
            job->counts[row] = merge_rows(job, row, cursors, inner, size, height, false);
        else
            merge_rows(job, row, cursors, inner, size, height, true);
    }
    return CT_OK;
}

static ct_status pack_rows(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const block_job *job = context;
    bool narrow = job->a->inner.dtype == CT_I32;
    int64_t size = ct_item_size(job->a->values.dtype), height = job->out->block[0];
    if (height == 2) /* these cursors stay in registers */
        return CT_SPECIALISE(narrow, size, pack_rows_as, job, task, 2, (int64_t[4]){0});
    if (!job->a->shape[0]) return CT_OK; /* then any height tiles it, however vast */
    CT_SCOPED(ct_array) cursors = {0};
    CT_TRY(ct_array_new(&cursors, CT_I64, 2 * height, error));
    return CT_SPECIALISE(narrow, size, pack_rows_as, job, task, height, cursors.data);
}

ct_status ct_pack_blocks(ct_sparse *out, const ct_sparse *a, const int64_t *block,
                         ct_error *error) {
    CT_TRY(ct_check_block_shape(a->shape, block, error));
    int64_t block_rows = a->shape[0] / block[0], blocks = 0;
    CT_SCOPED(ct_array) counts = {0};
    CT_TRY(ct_array_new(&counts, CT_I64, block_rows, error));
    out->block[0] = block[0];
    out->block[1] = block[1];
    block_job job = {out, a, out, .counts = counts.data};
    CT_TRY(for_block_rows(&job, pack_rows, error));
    for (int64_t row = 0; row < block_rows; row++)
        job.counts[row] = blocks += job.counts[row];

    CT_TRY(ct_blocked_new(out, CT_BSR, a->values.dtype, a->shape, block, blocks, error));
    for (int64_t row = 0; row < block_rows; row++)
        ct_set_index(out->outer, row + 1, job.counts[row]);
    job.counts = NULL;
    out->canonical = true;
    return for_block_rows(&job, pack_rows, error);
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
    return for_block_rows(&(block_job){.out = out, .a = a, .blocked = a}, unpack_rows, error);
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
