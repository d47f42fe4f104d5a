/* Cuts a product into tasks and feeds the kernels. Whatever the number of threads, each item of y
 * is summed in the same order. */
#include "ops/product/product.h"

#include "base/interrupt.h"
#include "base/pool.h"
#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/product/product_io.h"

enum {
    STRIP_ITEMS = 2048,  /* values converted, or sums finished, at a time: they stay in the cache */
    GIANT_ROW = 1 << 17, /* longer rows are summed in parts of this many entries */
    STREAMED_BYTES = 12 << 20,
    CACHED_Y_BYTES = 8 << 20,
    WIDE_ROW_BYTES = 256,
    MAX_PARTS = 16, /* private copies of y in a scatter */
};

typedef struct {
    const ct_sparse *a;
    const ct_product_io *io;
    ct_entries entries;
    int64_t first_line, end_line, tasks;
    char *partial_sums; /* of a scatter: one y for each part that does not use the caller's */
} product_job;

/* True of few lines, whose lengths a predictor remembers, and where most lines in a sample
 * are as long as one of the last few. */
static bool lines_repeat(const ct_sparse *a) {
    enum { REMEMBERED = 4096, PLACES = 4, RUN = 16, MEMORY = 4 };
    int64_t lines = a->outer.length - 1, repeats = 0;
    if (lines <= REMEMBERED) return true;
    for (int64_t place = 1; place <= PLACES; place++) {
        uint64_t lengths[MEMORY + RUN];
        for (int64_t i = 0, line = lines / (PLACES + 1) * place; i < MEMORY + RUN; i++, line++) {
            lengths[i] =
                (uint64_t)ct_index(a->outer, line + 1) - (uint64_t)ct_index(a->outer, line);
            bool seen = false;
            for (int64_t back = 1; i >= MEMORY && back <= MEMORY; back++)
                seen |= lengths[i] == lengths[i - back];
            repeats += seen;
        }
    }
    return repeats >= PLACES * RUN * 3 / 4;
}

static product_job job_for(const ct_sparse *a, const ct_product_io *io) {
    product_job job = {a,
                       io,
                       {a->outer, a->inner, .block = {a->block[0], a->block[1]}},
                       .end_line = a->outer.length - 1};
    if (a->format == CT_COO) {
        job.entries.outer = a->coords[0];
        job.entries.inner = a->coords[1];
        job.entries.step = a->coord_step;
        job.end_line = a->values.length; /* each entry counts as a line */
    }
    job.entries.mean_line = job.entries.inner.length / ct_max(job.end_line, 1);
    job.entries.streams =
        ct_array_bytes(&a->values) + ct_array_bytes(&job.entries.inner) > STREAMED_BYTES;
    job.entries.lines_repeat = a->format != CT_COO && lines_repeat(a);
    return job;
}

static int64_t first_entry_of(const product_job *job, int64_t line) {
    return job->a->format == CT_COO ? line : ct_index_once(job->a->outer, line);
}

/* The last of the lines `low` to `high` that starts at or before `entry`; at least `low`. */
static int64_t line_at(const product_job *job, int64_t low, int64_t high, int64_t entry) {
    while (low < high) {
        int64_t middle = high - (high - low) / 2;
        if (first_entry_of(job, middle) <= entry)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static int64_t split_line(const product_job *job, int64_t pieces, int64_t piece) {
    if (job->a->format == CT_COO) return ct_split_point(job->end_line, pieces, piece);
    return ct_min(ct_max(ct_split_lines(job->a, pieces, piece), job->first_line), job->end_line);
}

static bool needs_widening(const product_job *job) {
    return !ct_same_bits(job->a->values.dtype, job->io->dtype);
}

/* Where to stop after `first`, so as to take about `lines` lines and `entries` entries at most. */
static int64_t strip_end(const product_job *job, int64_t first, int64_t end, int64_t lines,
                         int64_t entries) {
    end = first + ct_min(end - first, ct_max(lines, 1));
    if (entries >= job->entries.inner.length) return end;
    return line_at(job, first + 1, end, ct_add_sat(ct_max(first_entry_of(job, first), 0), entries));
}

/* Runs a kernel on some lines, widening their values into `scratch` if they have another type. */
static ct_status run_kernel(const product_job *job, ct_kernel kernel, const ct_operands *dense,
                            int64_t first, int64_t end, ct_array *scratch, ct_error *error) {
    const ct_sparse *a = job->a;
    ct_entries entries = job->entries;
    entries.first_entry = first_entry_of(job, first);
    entries.end_entry = first_entry_of(job, end);
    if (entries.first_entry < 0 || entries.first_entry > entries.end_entry ||
        entries.end_entry > entries.inner.length)
        return ct_indices_changed(a, error);
    entries.values = ct_array_item(&a->values, entries.first_entry * ct_block_size(a));
    int64_t count = (entries.end_entry - entries.first_entry) * ct_block_size(a);
    if (needs_widening(job) && count > 0) {
        scratch->dtype = job->io->dtype;
        CT_TRY(ct_array_reserve(scratch, count, error));
        job->io->kernels.widen(scratch->data, a->values.dtype, entries.values, count);
        entries.values = scratch->data;
    }
    return kernel(&entries, dense, first, end) ? CT_OK : ct_indices_changed(a, error);
}

/* ---- Rows: each task owns its rows of y ---- */

static ct_status gather_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const product_job *job = context;
    const ct_product_io *io = job->io;
    int64_t height = job->a->block[0], last = split_line(job, job->tasks, task + 1);
    int64_t max_lines =
        io->dense.y ? INT64_MAX : ct_max(STRIP_ITEMS / io->dense.width, 64) / height;
    int64_t max_entries = needs_widening(job) ? STRIP_ITEMS / ct_block_size(job->a) : INT64_MAX;
    CT_SCOPED(ct_array) values = {0};
    CT_SCOPED(ct_array) sums = {0};
    for (int64_t first = split_line(job, job->tasks, task), end; first < last; first = end) {
        end = strip_end(job, first, last, max_lines, max_entries);
        ct_operands dense;
        CT_TRY(ct_aim_at_rows(&dense, io, first * height, (end - first) * height, &sums, error));
        CT_TRY(run_kernel(job, io->kernels.gather, &dense, first, end, &values, error));
        if (!io->dense.y) ct_deliver_rows(io, first * height, (end - first) * height, dense.y);
    }
    return CT_OK;
}

static ct_status gather_lines(product_job job, int64_t first, int64_t end, ct_error *error) {
    if (first >= end) return CT_OK;
    const ct_matrix *y = &job.io->product->y;
    int64_t work = ct_product_work(job.a->values.length, y->rows, y);
    int threads = ct_lean_threads_for(work);
    job.first_line = first;
    job.end_line = end;
    job.tasks = ct_tasks_for(work, threads);
    return ct_parallel_for(threads, job.tasks, gather_task, &job, error);
}

/* Multiplies the parts of one row as the rows of a matrix of their own, and adds them up. */
static ct_status gather_giant(const product_job *job, int64_t row, int64_t start, int64_t end,
                              ct_error *error) {
    const ct_product_io *io = job->io;
    int64_t parts = ct_ceil_div(end - start, GIANT_ROW), width = io->dense.width;
    CT_SCOPED(ct_sparse) cut = {0};
    CT_SCOPED(ct_array) sums = {0};
    CT_TRY(ct_sparse_slice_lines(&cut, job->a, row, row + 1, error));
    if (cut.inner.length != end - start) return ct_indices_changed(job->a, error);
    ct_array_release(&cut.outer);
    CT_TRY(ct_array_new(&cut.outer, CT_I64, parts + 1, error));
    CT_TRY(ct_array_new(&sums, io->dtype, ct_mul_sat(parts, width), error));
    cut.shape[0] = parts;
    for (int64_t part = 0; part <= parts; part++)
        ct_set_index(cut.outer, part, ct_min(part * GIANT_ROW, end - start));

    int64_t size = ct_item_size(io->dtype);
    ct_product of_parts = {.y = {sums.data, io->dtype, parts, width, width * size, size}};
    ct_product_io into_sums = {&of_parts, io->kernels, io->dtype, .dense = io->dense};
    into_sums.dense.y = sums.data;
    into_sums.dense.y_stride = width;
    CT_TRY(gather_lines(job_for(&cut, &into_sums), 0, parts, error));
    for (int64_t part = 1; part < parts; part++)
        io->kernels.combine(sums.data, NULL, ct_array_item(&sums, part * width), NULL, width);
    ct_deliver_rows(io, row, 1, sums.data);
    return CT_OK;
}

/* A giant row covers a multiple of its threshold, so probing those entries finds them all. */
static ct_status gather(const product_job *job, ct_error *error) {
    const ct_sparse *a = job->a;
    int64_t done = 0, lines = job->end_line;
    for (int64_t p = GIANT_ROW; a->format == CT_CSR && p < a->inner.length && done < lines;
         p += GIANT_ROW) {
        int64_t row = line_at(job, done, lines - 1, p), start, end;
        if (!ct_line_bounds(a, row, &start, &end)) return ct_indices_changed(a, error);
        if (end - start <= GIANT_ROW) continue;
        CT_TRY(gather_lines(*job, done, row, error));
        CT_TRY(gather_giant(job, row, start, end, error));
        done = row + 1;
    }
    return gather_lines(*job, done, lines, error);
}

/* ---- Columns and coordinates: a fixed number of parts, each with a y of its own ---- */

static ct_operands operands_of_part(const product_job *job, int64_t part) {
    ct_operands dense = job->io->dense;
    if (dense.y && part-- == 0) return dense;
    dense.y = job->partial_sums + part * dense.y_rows * dense.width * ct_item_size(job->io->dtype);
    dense.y_stride = dense.width;
    return dense;
}

static ct_status scatter_task(void *context, int64_t part, int worker, ct_error *error) {
    (void)worker;
    const product_job *job = context;
    ct_operands dense = operands_of_part(job, part);
    int64_t size = ct_item_size(job->io->dtype), last = split_line(job, job->tasks, part + 1);
    int64_t runs = dense.y_stride == dense.width ? 1 : dense.y_rows;
    for (int64_t run = 0; run < runs; run++)
        memset((char *)dense.y + run * dense.y_stride * size, 0,
               (size_t)(dense.y_rows / runs * dense.width * size));

    int64_t max_entries = needs_widening(job) ? STRIP_ITEMS : (1 << 24) / dense.width;
    CT_SCOPED(ct_array) values = {0};
    for (int64_t first = split_line(job, job->tasks, part), end; first < last; first = end) {
        end = strip_end(job, first, last, INT64_MAX, max_entries);
        CT_TRY(run_kernel(job, job->io->kernels.scatter, &dense, first, end, &values, error));
        if (end < last) CT_TRY(ct_poll_interrupt(error));
    }
    return CT_OK;
}

typedef struct {
    const product_job *job;
    int64_t tasks;
} reduction;

static ct_status reduce_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const reduction *reduce = context;
    const product_job *job = reduce->job;
    const ct_product_io *io = job->io;
    ct_operands total = operands_of_part(job, 0);
    int64_t size = ct_item_size(io->dtype), width = total.width;
    int64_t strip = total.y_stride == width ? ct_max(STRIP_ITEMS / width, 64) : 1;
    int64_t last = ct_split_point(total.y_rows, reduce->tasks, task + 1);
    for (int64_t row = ct_split_point(total.y_rows, reduce->tasks, task); row < last;
         row += strip) {
        int64_t rows = ct_min(strip, last - row);
        char *sums = (char *)total.y + row * total.y_stride * size;
        for (int64_t part = 1; part < job->tasks; part++) {
            const char *partial = operands_of_part(job, part).y;
            io->kernels.combine(sums, NULL, partial + row * width * size, NULL, rows * width);
        }
        if (!io->dense.y) ct_deliver_rows(io, row, rows, sums);
    }
    return CT_OK;
}

/* One thread pays for the parts too, so there are only as many as clearing and adding them repays,
 * and as fit in about the matrix's own memory. */
static int64_t scatter_parts(const product_job *job, int64_t work) {
    const ct_operands *dense = &job->io->dense;
    int64_t per_row = job->a->values.length / dense->y_rows, parts = 1;
    bool y_is_cached = dense->y_rows * dense->width * ct_item_size(job->io->dtype) < CACHED_Y_BYTES;
    int64_t entries_to_repay = y_is_cached ? 3 : 6;
    while (parts < MAX_PARTS && per_row >= entries_to_repay * parts * parts &&
           work >= 24000 * parts * parts && parts * dense->width <= 4 * per_row)
        parts *= 2;
    return parts;
}

static ct_status scatter(product_job *job, ct_error *error) {
    const ct_product_io *io = job->io;
    int64_t work = ct_product_work(2 * job->a->values.length, 0, &io->product->y);
    job->tasks = scatter_parts(job, work);
    int64_t copies = job->tasks - (io->dense.y != NULL);
    int64_t items = ct_mul_sat(copies, io->dense.y_rows * io->dense.width);
    CT_SCOPED(ct_array) partial_sums = {0};
    if (copies) CT_TRY(ct_array_new(&partial_sums, io->dtype, items, error));
    job->partial_sums = partial_sums.data;
    CT_TRY(ct_parallel_for(ct_threads_for(work), job->tasks, scatter_task, job, error));
    if (!copies) return CT_OK;
    int threads = ct_threads_for(items / 4);
    reduction reduce = {job, ct_tasks_for(items / 4, threads)};
    return ct_parallel_for(threads, reduce.tasks, reduce_task, &reduce, error);
}

/* ---- Preparing the matrix ---- */

/* Long rows with uint16 indices, as in a pruned layer, run a fifth faster on a padded copy of x,
 * since no index needs a check before its use. The padding is never written. */
static bool is_worth_padding(const ct_sparse *a, const ct_matrix *x) {
    int64_t entries = a->values.length;
    return a->format == CT_CSR && a->inner.dtype == CT_U16 && x->cols == 1 &&
           x->rows <= UINT16_MAX && entries >= 16 * x->rows && entries >= 1 << 14 &&
           entries >= CT_LONG_ROW * a->shape[0] && entries < 1 << 21;
}

static ct_status multiply(const ct_sparse *a, const ct_product *product, ct_error *error) {
    CT_SCOPED(ct_product_io) io = {0};
    bool by_rows = a->format == CT_CSR || a->format == CT_BSR;
    CT_TRY(ct_product_io_open(&io, product, by_rows ? a->values.length : 0,
                              is_worth_padding(a, &product->x), error));
    product_job job = job_for(a, &io);
    return by_rows ? gather(&job, error) : scatter(&job, error);
}

/* Where x needs converting and `a` reads few of its rows, converts those alone: one for each entry,
 * whose column is renumbered to match. */
static ct_status multiply_picked(const ct_sparse *a, const ct_product *product, ct_error *error) {
    CT_SCOPED(ct_sparse) renumbered = {0};
    CT_SCOPED(ct_array) picked = {0};
    CT_TRY(a->format == CT_CSC ? ct_sparse_convert(&renumbered, a, CT_COO, NULL, error)
                               : ct_sparse_secure(&renumbered, a, error));
    ct_array *columns = renumbered.format == CT_COO ? &renumbered.coords[1] : &renumbered.inner;
    CT_SCOPED(ct_array) original = ct_array_move(columns);
    const ct_matrix *x = &product->x;
    ct_dtype dtype = ct_accumulator_dtype(product->y.dtype);
    int64_t breadth = a->block[1], rows = original.length * breadth, size = ct_item_size(dtype);
    CT_TRY(ct_array_new(columns, original.dtype, original.length, error));
    CT_TRY(ct_array_new(&picked, dtype, rows * x->cols, error));
    for (int64_t row = 0; row < rows; row++) {
        int64_t p = row / breadth, source = ct_index(original, p) * breadth + row % breadth;
        ct_set_index(*columns, p, p);
        ct_cast(dtype, ct_array_item(&picked, row * x->cols), x->dtype,
                ct_matrix_item(x, source, 0), x->col_stride, x->cols);
        CT_TRY(ct_poll_every(row, error));
    }
    renumbered.shape[1] = rows;
    ct_product smaller = *product;
    smaller.x = (ct_matrix){picked.data, dtype, rows, x->cols, x->cols * size, size};
    return multiply(&renumbered, &smaller, error);
}

ct_status ct_multiply(const ct_sparse *a, const ct_product *product, ct_error *error) {
    const ct_matrix *x = &product->x;
    if (product->y.rows == 0 || product->y.cols == 0) return CT_OK;
    CT_SCOPED(ct_sparse) summed = {0};
    if (a->values.dtype == CT_BOOL && !a->canonical) { /* True twice is still 1 */
        CT_TRY(ct_sparse_canonical(&summed, a, a->format, error));
        a = &summed;
    }
    int64_t entries = a->values.length / a->block[0];
    bool few_rows_read = entries < x->rows / 4 && (a->inner.dtype != CT_U16 || entries <= 65536);
    if (few_rows_read && !ct_is_kernel_ready(x, ct_accumulator_dtype(product->y.dtype)))
        return multiply_picked(a, product, error);
    return multiply(a, product, error);
}

/* ---- Packed matrices: each task is a band ---- */

typedef struct {
    const ct_packed *a;
    const ct_product_io *io;
} sliced_job;

/* Wide rows of x and y fill the cache, so the order in which rows come matters more than the
 * matrix's bytes: sorting must be undone, unless it is panels that keep x in the cache. */
static bool is_better_unpacked(const sliced_job *job) {
    return job->io->dtype < CT_C64 && !job->a->panel_width &&
           job->io->dense.width * ct_item_size(job->io->dtype) > WIDE_ROW_BYTES;
}

static ct_status multiply_unpacked(const sliced_job *job, int64_t band, const ct_operands *dense,
                                   ct_error *error) {
    CT_SCOPED(ct_sparse) rows = {0};
    CT_TRY(ct_packed_unpack(&rows, job->a, band, band + 1, job->io->dtype, error));
    ct_entries entries = job_for(&rows, job->io).entries;
    entries.end_entry = rows.values.length;
    entries.values = rows.values.data;
    job->io->kernels.gather(&entries, dense, 0, rows.shape[0]); /* the indices are our own */
    return CT_OK;
}

static ct_status band_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const sliced_job *job = context;
    const ct_band *band = ct_packed_band(job->a, task);
    CT_SCOPED(ct_array) sums = {0};
    ct_operands dense;
    CT_TRY(ct_aim_at_rows(&dense, job->io, band->first_row, band->rows, &sums, error));
    if (is_better_unpacked(job))
        CT_TRY(multiply_unpacked(job, task, &dense, error));
    else
        job->io->kernels.sliced(job->a, band, &dense);
    if (!job->io->dense.y) ct_deliver_rows(job->io, band->first_row, band->rows, dense.y);
    return CT_OK;
}

ct_status ct_multiply_packed(const ct_packed *a, const ct_product *product, ct_error *error) {
    if (product->y.cols == 0) return CT_OK;
    CT_SCOPED(ct_product_io) io = {0};
    CT_TRY(ct_product_io_open(&io, product, a->nnz, false, error));
    int threads = ct_lean_threads_for(ct_product_work(a->nnz, a->shape[0], &product->y));
    return ct_parallel_for(threads, a->band_count, band_task, &(sliced_job){a, &io}, error);
}
