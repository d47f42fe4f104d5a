#include "ops/density.h"

#include "base/pool.h"
#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/scan.h"

enum {
    CHUNK = 1024,            /* entries whose scratch fits on the stack */
    WORTH_SUMMING = 1 << 16, /* among more entries a duplicate would not show, and a sort is slow */
};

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

/* Adds to `cells` the offsets, along one axis, of n entries from `start`. */
static bool add_offsets(int64_t *restrict cells, const ct_sparse *a, int axis, grid_axis along,
                        int64_t start, int64_t n) {
    const ct_array coords = a->coords[axis];
    for (int64_t i = 0, step = a->coord_step; i < n; i++) {
        int64_t index = ct_index_once(coords, (start + i) * step);
        if (!ct_in_range(index, along.side)) return false;
        cells[i] += offset_of(along, index);
    }
    return true;
}

static bool count_coordinates(const binning *job, int64_t *grid, int64_t start, int64_t stop) {
    const ct_sparse *a = job->a;
    for (uint8_t flags[CHUNK]; start < stop; start += CHUNK) {
        int64_t n = ct_min(CHUNK, stop - start), cells[CHUNK] = {0};
        if (a->ndim > 1 && !add_offsets(cells, a, a->ndim - 2, job->rows, start, n)) return false;
        if (!add_offsets(cells, a, a->ndim - 1, job->cols, start, n)) return false;
        flag_entries(flags, a, start, n);
        for (int64_t i = 0; i < n; i++)
            grid[cells[i]] += flags[i];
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

/* How many of the n values from `start` are not zero. */
static int64_t count_values(const ct_sparse *a, int64_t start, int64_t n) {
    return ct_count_nonzero(
        &(ct_array){ct_array_item(&a->values, start), .length = n, .dtype = a->values.dtype});
}

/* Block p, whose corner is at (top, left), reaches into several cells. */
static void count_cut_block(const binning *job, int64_t *grid, int64_t p, int64_t top,
                            int64_t left) {
    const ct_sparse *a = job->a;
    for (int64_t col = 0, width = a->block[1], run; col < width; col += run) {
        run = ct_min(width - col, job->cols.step - (left + col) % job->cols.step);
        int64_t *cells = grid + offset_of(job->cols, left + col);
        for (int64_t row = 0; row < a->block[0]; row++)
            cells[offset_of(job->rows, top + row)] +=
                count_values(a, p * ct_block_size(a) + row * width + col, run);
    }
}

static bool count_blocks(const binning *job, int64_t *grid, int64_t line, int64_t start,
                         int64_t stop) {
    const ct_sparse *a = job->a;
    const grid_axis cols = job->cols;
    const int64_t width = a->block[1], size = ct_block_size(a), across = ct_line_length(a);
    const int64_t top = line * a->block[0], first_row = offset_of(job->rows, top);
    const bool one_row = first_row == offset_of(job->rows, top + a->block[0] - 1);
    const bool full = count_values(a, start * size, (stop - start) * size) == (stop - start) * size;
    for (int64_t p = start; p < stop; p++) {
        int64_t index = ct_index_once(a->inner, p);
        if (!ct_in_range(index, across)) return false;
        int64_t left = index * width, first_col = offset_of(cols, left);
        if (one_row && first_col == offset_of(cols, left + width - 1))
            grid[first_row + first_col] += full ? size : count_values(a, p * size, size);
        else
            count_cut_block(job, grid, p, top, left);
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
