#include "ops/density.h"

#include "base/pool.h"
#include "formats/convert.h"
#include "formats/validate.h"

enum { CHUNK = 1024, WORTH_SUMMING = 1 << 16 };

/* How one axis of the picture maps to the grid. */
typedef struct {
    int64_t side, step, last_cell, stride;
    double cells_per_index;
} grid_axis;

typedef struct {
    const ct_sparse *a;
    grid_axis rows, cols;
    int64_t cells, tasks;
    int64_t *grids; /* one for each worker */
} binning;

static grid_axis make_axis(int64_t side, int64_t step, int64_t stride) {
    return (grid_axis){side, step, ct_ceil_div(side, step) - 1, stride, 1 / (double)step};
}

/* Where the cell of `index` starts. Multiplying is far cheaper than dividing, and gives the same
 * cell for every index below 2^51. */
CT_INLINE int64_t offset_of(grid_axis axis, int64_t index) {
    int64_t cell = (int64_t)(((double)index + 0.5) * axis.cells_per_index);
    return ct_min(cell, axis.last_cell) * axis.stride;
}

static int64_t flag_entries(uint8_t *flags, const ct_sparse *a, int64_t start, int64_t n) {
    const ct_dtype_info *type = &ct_dtypes[a->values.dtype];
    return type->flag_nonzero(flags, ct_array_item(&a->values, start), type->size, n);
}

/* The count_ functions take entries, or blocks, start to stop - 1. False means a bad index. */

static bool count_coordinates(const binning *job, int64_t *grid, int64_t start, int64_t stop) {
    const ct_sparse *a = job->a;
    const grid_axis rows = job->rows, cols = job->cols;
    for (uint8_t flags[CHUNK]; start < stop; start += CHUNK) {
        int64_t n = ct_min(CHUNK, stop - start);
        flag_entries(flags, a, start, n);
        for (int64_t i = 0; i < n; i++) {
            int64_t p = (start + i) * a->coord_step;
            int64_t row = a->ndim < 2 ? 0 : ct_index_once(a->coords[a->ndim - 2], p);
            int64_t col = ct_index_once(a->coords[a->ndim - 1], p);
            if (!ct_in_range(row, rows.side) || !ct_in_range(col, cols.side)) return false;
            grid[offset_of(rows, row) + offset_of(cols, col)] += flags[i];
        }
    }
    return true;
}

static bool count_inner(const ct_sparse *a, grid_axis along, int64_t *cells, int64_t start,
                        int64_t stop) {
    const ct_array inner = a->inner;
    for (uint8_t flags[CHUNK]; start < stop; start += CHUNK) {
        int64_t n = ct_min(CHUNK, stop - start);
        flag_entries(flags, a, start, n);
        for (int64_t i = 0; i < n; i++) {
            int64_t index = ct_index_once(inner, start + i);
            if (!ct_in_range(index, along.side)) return false;
            cells[offset_of(along, index)] += flags[i];
        }
    }
    return true;
}

/* Reads through the values from `next` to `end` - 1, a chunk of flags at a time. */
typedef struct {
    int64_t next, end, used, filled;
    bool all_set;
    uint8_t flags[CHUNK];
} flag_reader;

/* How many of the next n values are not zero. */
CT_INLINE int64_t read_flags(flag_reader *reader, const ct_sparse *a, int64_t n) {
    int64_t count = 0;
    while (n > 0) {
        if (reader->used == reader->filled) {
            reader->used = 0;
            reader->filled = ct_min(CHUNK, reader->end - reader->next);
            int64_t set = flag_entries(reader->flags, a, reader->next, reader->filled);
            reader->all_set = set == reader->filled;
            reader->next += reader->filled;
        }
        int64_t run = ct_min(n, reader->filled - reader->used);
        if (reader->all_set)
            count += run;
        else
            for (int64_t i = 0; i < run; i++)
                count += reader->flags[reader->used + i];
        reader->used += run;
        n -= run;
    }
    return count;
}

static bool count_blocks(const binning *job, int64_t *grid, int64_t line, int64_t start,
                         int64_t stop) {
    const ct_sparse *a = job->a;
    const grid_axis rows = job->rows, cols = job->cols;
    const int64_t height = a->block[0], width = a->block[1], across = ct_line_length(a);
    const int64_t top = line * height, first_row = offset_of(rows, top);
    const bool one_row = first_row == offset_of(rows, top + height - 1);
    flag_reader reader = {.next = start * height * width, .end = stop * height * width};
    for (int64_t p = start; p < stop; p++) {
        int64_t index = ct_index_once(a->inner, p);
        if (!ct_in_range(index, across)) return false;
        int64_t left = index * width, first_col = offset_of(cols, left);
        if (one_row && first_col == offset_of(cols, left + width - 1)) {
            grid[first_row + first_col] += read_flags(&reader, a, height * width);
            continue;
        }
        for (int64_t row = top; row < top + height; row++)
            for (int64_t col = left; col < left + width; col++)
                grid[offset_of(rows, row) + offset_of(cols, col)] += read_flags(&reader, a, 1);
    }
    return true;
}

/* CSR and CSC lines that share their cells are counted as one run, so short lines cost nothing. */
static bool count_lines(const binning *job, int64_t *grid, int64_t line, int64_t end) {
    const ct_sparse *a = job->a;
    grid_axis lines = a->format == CT_CSC ? job->cols : job->rows;
    grid_axis along = a->format == CT_CSC ? job->rows : job->cols;
    while (line < end) {
        int64_t run = a->format == CT_BSR ? 1 : ct_min(end - line, lines.step - line % lines.step);
        int64_t start = ct_index_once(a->outer, line), stop = ct_index_once(a->outer, line + run);
        if (start < 0 || start > stop || stop > a->inner.length) return false;
        if (a->format == CT_BSR
                ? !count_blocks(job, grid, line, start, stop)
                : !count_inner(a, along, grid + offset_of(lines, line), start, stop))
            return false;
        line += run;
    }
    return true;
}

static ct_status count_piece(void *context, int64_t task, int worker, ct_error *error) {
    const binning *job = context;
    const ct_sparse *a = job->a;
    int64_t *grid = job->grids + worker * job->cells, nnz = a->values.length;
    bool valid = a->format == CT_COO
                     ? count_coordinates(job, grid, ct_split_point(nnz, job->tasks, task),
                                         ct_split_point(nnz, job->tasks, task + 1))
                     : count_lines(job, grid, ct_split_lines(a, job->tasks, task),
                                   ct_split_lines(a, job->tasks, task + 1));
    return valid ? CT_OK : ct_indices_changed(a, error);
}

void ct_picture_shape(const ct_sparse *a, int64_t sides[2]) {
    sides[0] = a->ndim < 2 ? 1 : a->shape[a->ndim - 2];
    sides[1] = a->shape[a->ndim - 1];
}

ct_status ct_sparse_bin(int64_t *counts, const ct_sparse *a, const int64_t step[2],
                        ct_error *error) {
    CT_SCOPED(ct_sparse) summed = {0};
    if (!a->canonical && a->values.length <= WORTH_SUMMING) {
        CT_TRY(ct_sparse_canonical(&summed, a, a->format, error));
        a = &summed;
    }
    int64_t sides[2];
    ct_picture_shape(a, sides);
    int64_t width = ct_ceil_div(sides[1], step[1]), cells = ct_ceil_div(sides[0], step[0]) * width;
    int64_t work = ct_sparse_work(a);
    /* A thread has to repay a grid of its own. */
    int threads = (int)ct_min(ct_threads_for(work), 1 + work / ct_max(cells, 1));
    CT_SCOPED(ct_array) grids = {0};
    CT_TRY(ct_array_zeros(&grids, CT_I64, ct_mul_sat(cells, threads), error));
    binning job = {a,     make_axis(sides[0], step[0], width), make_axis(sides[1], step[1], 1),
                   cells, ct_tasks_for(work, threads),         grids.data};
    CT_TRY(ct_parallel_for(threads, job.tasks, count_piece, &job, error));
    for (int worker = 0; worker < threads; worker++)
        for (int64_t cell = 0; cell < cells; cell++)
            counts[cell] += job.grids[worker * cells + cell];
    return CT_OK;
}
