#include "ops/product/product_io.h"

#include <math.h>
#include <stdalign.h>

#include "base/pool.h"
#include "kernels/isa.h"

enum { RUN = 256, TILE_ROWS = 16, READS_WORTH_ALIGNING = 24 };

/* The largest magnitude in a dtype of under 32 bits. */
static int64_t magnitude(ct_dtype dtype) {
    return dtype == CT_BOOL ? 1 : 1LL << (8 * ct_item_size(dtype) - ct_is_signed(dtype));
}

ct_dtype ct_sum_dtype(const ct_product *product, ct_dtype a, int64_t terms) {
    ct_dtype x = product->x.dtype, y = product->y.dtype;
    if (!ct_is_integer(y) || ct_item_size(a) >= 4 || ct_item_size(x) >= 4)
        return ct_accumulator_dtype(y);
    bool is_scaled = product->alpha || product->addend.data;
    bool fits = !is_scaled && ct_mul_sat(terms, magnitude(a) * magnitude(x)) <= INT32_MAX;
    return fits ? CT_U32 : CT_U64;
}

bool ct_is_kernel_ready(const ct_matrix *matrix, ct_dtype accumulator) {
    int size = ct_item_size(accumulator);
    if (!ct_same_bits(matrix->dtype, accumulator)) return false;
    if (matrix->cols == 1) return matrix->row_stride == size || matrix->rows <= 1;
    return matrix->col_stride == size && matrix->row_stride % size == 0;
}

/* ---- x ---- */

typedef struct {
    const ct_product_io *io;
    int64_t tasks;
} packing;

/* A few rows at a time, so that a column-major x is read by whole cache lines. */
CT_INLINE void transpose_rows(char *to, int64_t to_stride, const ct_matrix *x, int64_t first,
                              int64_t end, int64_t size) {
    const ct_matrix from = *x;
    for (int64_t top = first; top < end; top += TILE_ROWS)
        for (int64_t col = 0; col < from.cols; col++)
            for (int64_t row = top; row < ct_min(top + TILE_ROWS, end); row++)
                ct_move_item(to, row * to_stride + col, ct_matrix_item(&from, row, col), 0, size);
}

static ct_status pack_rows(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const packing *job = context;
    const ct_product_io *io = job->io;
    const ct_matrix *x = &io->product->x;
    int64_t first = ct_split_point(x->rows, job->tasks, task);
    int64_t end = ct_split_point(x->rows, job->tasks, task + 1);
    int64_t size = ct_item_size(io->dtype), stride = io->dense.x_stride;
    char *to = io->packed_x.data;
    bool transposing = x->dtype == io->dtype && x->col_stride != size;
    if (x->cols == 1)
        ct_cast(io->dtype, to + first * size, x->dtype, ct_matrix_item(x, first, 0), x->row_stride,
                end - first);
    else if (transposing && size == 4)
        transpose_rows(to, stride, x, first, end, 4);
    else if (transposing && size == 8)
        transpose_rows(to, stride, x, first, end, 8);
    else
        for (int64_t row = first; row < end; row++)
            ct_cast(io->dtype, to + row * stride * size, x->dtype, ct_matrix_item(x, row, 0),
                    x->col_stride, x->cols);
    return CT_OK;
}

/* numpy aligns to 16 bytes, so its rows straddle one cache line more than they need to. */
static bool worth_aligning(const ct_matrix *x, int64_t reads) {
    int64_t row_bytes = x->cols * ct_item_size(x->dtype), line = ct_min(row_bytes, CT_CACHE_LINE);
    return row_bytes % 32 == 0 && reads >= READS_WORTH_ALIGNING * x->rows &&
           ((uintptr_t)x->data | (uintptr_t)x->row_stride) % (uintptr_t)line != 0 &&
           row_bytes % line == 0;
}

ct_status ct_product_io_open(ct_product_io *io, const ct_product *product, ct_dtype dtype,
                             int64_t reads, bool pad, ct_error *error) {
    const ct_matrix *x = &product->x, *y = &product->y;
    int size = ct_item_size(dtype);
    bool in_place = ct_is_kernel_ready(y, dtype) && !product->alpha && !product->addend.data &&
                    product->activation == CT_ACTIVATION_NONE;
    bool is_vector = x->cols == 1;
    *io = (ct_product_io){product, ct_kernels_for(dtype), dtype,
                          .dense = {x->data, in_place ? y->data : NULL, x->rows, y->rows, x->cols,
                                    is_vector ? 1 : x->row_stride / size,
                                    is_vector || !in_place ? x->cols : y->row_stride / size, pad}};
    if (!pad && ct_is_kernel_ready(x, dtype) && !worth_aligning(x, reads)) return CT_OK;

    int64_t items = ct_mul_sat(x->rows, x->cols);
    CT_TRY(ct_array_new(&io->packed_x, dtype, pad ? UINT16_MAX + 1 : items, error));
    io->dense.x = io->packed_x.data;
    io->dense.x_stride = x->cols;
    int64_t work = items / 2;
    int threads = ct_threads_for(work);
    packing job = {io, ct_tasks_for(work, threads)};
    return ct_parallel_for(threads, job.tasks, pack_rows, &job, error);
}

/* ---- y ---- */

ct_status ct_aim_at_rows(ct_operands *dense, const ct_product_io *io, int64_t first_row,
                         int64_t rows, ct_array *scratch, ct_error *error) {
    *dense = io->dense;
    if (dense->y) {
        dense->y = ct_matrix_item(&io->product->y, first_row, 0);
        return CT_OK;
    }
    scratch->dtype = io->dtype;
    CT_TRY(ct_array_reserve(scratch, ct_mul_sat(rows, dense->width), error));
    dense->y = scratch->data;
    return CT_OK;
}

/* Written so that NaN passes through. */
static void activate(float *sums, int64_t n, ct_activation activation) {
    static const float limits[][2] = {[CT_ACTIVATION_RELU] = {0, INFINITY},
                                      [CT_ACTIVATION_RELU6] = {0, 6},
                                      [CT_ACTIVATION_RELU_N1_TO_1] = {-1, 1}};
    if (activation == CT_ACTIVATION_TANH) {
        for (int64_t i = 0; i < n; i++)
            sums[i] = tanhf(sums[i]);
        return;
    }
    float low = limits[activation][0], high = limits[activation][1];
    for (int64_t i = 0; i < n; i++) {
        float raised = sums[i] < low ? low : sums[i];
        sums[i] = raised > high ? high : raised;
    }
}

/* Scales and adds as the `combine` kernel does, for 64-bit sums that must fit a 32-bit y. */
static bool combine_exactly(int64_t *sums, const int64_t *addends, const ct_product *product,
                            int64_t n) {
    int64_t alpha = product->alpha ? *(const int32_t *)product->alpha : 1;
    int64_t beta = product->beta ? *(const int32_t *)product->beta : 1;
    int64_t lowest = ct_is_signed(product->y.dtype) ? INT32_MIN : 0;
    bool fits = true;
    for (int64_t i = 0; i < n; i++) {
        fits &= !__builtin_mul_overflow(sums[i], alpha, sums + i);
        fits &= !addends || !__builtin_add_overflow(sums[i], beta * addends[i], sums + i);
        fits &= sums[i] >= lowest && sums[i] <= lowest + UINT32_MAX;
    }
    return fits;
}

/* Finishes n <= RUN items along a row, from (row, col) of three matrices of one shape. False
 * if one overflows. */
static bool deliver_run(const ct_product_io *io, const ct_matrix *sums, const ct_matrix *addend,
                        const ct_matrix *y, int64_t row, int64_t col, int64_t n) {
    alignas(CT_CACHE_LINE) char run[RUN * CT_MAX_ITEM_SIZE], other[RUN * CT_MAX_ITEM_SIZE];
    const ct_product *product = io->product;
    int size = ct_item_size(io->dtype), y_size = ct_item_size(y->dtype);
    ct_cast(io->dtype, run, io->dtype, ct_matrix_item(sums, row, col), sums->col_stride, n);
    if (addend->data)
        ct_cast(io->dtype, other, addend->dtype, ct_matrix_item(addend, row, col),
                addend->col_stride, n);
    const void *addends = addend->data ? other : NULL;
    if (io->dtype == ct_accumulator_dtype(y->dtype))
        io->kernels.combine(run, product->alpha, addends, product->beta, n);
    else if (!combine_exactly((int64_t *)run, addends, product, n))
        return false;
    if (product->activation != CT_ACTIVATION_NONE) activate((float *)run, n, product->activation);
    bool contiguous = y->col_stride == y_size;
    ct_cast(y->dtype, contiguous ? ct_matrix_item(y, row, col) : other, io->dtype, run, size, n);
    for (int64_t i = 0; !contiguous && i < n; i++)
        ct_move_item(ct_matrix_item(y, row, col + i), 0, other, i, y_size);
    return true;
}

static ct_matrix rows_of(ct_matrix matrix, int64_t first_row, int64_t rows) {
    if (matrix.data) matrix.data = ct_matrix_item(&matrix, first_row, 0);
    matrix.rows = rows;
    return matrix;
}

ct_status ct_deliver_rows(const ct_product_io *io, int64_t first_row, int64_t rows,
                          const void *sums, ct_error *error) {
    int64_t size = ct_item_size(io->dtype), width = io->dense.width;
    ct_matrix from = {(void *)sums, io->dtype, rows, width, width * size, size};
    ct_matrix addend = rows_of(io->product->addend, first_row, rows);
    ct_matrix y = rows_of(io->product->y, first_row, rows);
    if (width < TILE_ROWS || y.row_stride == ct_item_size(y.dtype)) { /* runs go down the columns */
        from = ct_matrix_transposed(from);
        addend = ct_matrix_transposed(addend);
        y = ct_matrix_transposed(y);
    }
    for (int64_t col = 0; col < y.cols; col += RUN)
        for (int64_t row = 0; row < y.rows; row++)
            if (!deliver_run(io, &from, &addend, &y, row, col, ct_min(RUN, y.cols - col)))
                return ct_fail(
                    error, CT_OVERFLOW,
                    "the product does not fit in %s; convert an operand with astype(\"int64\")",
                    ct_dtypes[y.dtype].name);
    return CT_OK;
}
