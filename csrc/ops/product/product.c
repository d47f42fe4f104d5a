/* Readies a matrix in one of the plain formats for its product. */
#include "ops/product/product.h"

#include "base/interrupt.h"
#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/product/job.h"

/* Long rows with uint16 indices, as in a pruned layer, run a fifth faster on a padded copy of x,
 * since no index needs a check before its use. The padding is never written. */
static bool is_worth_padding(const ct_sparse *a, const ct_matrix *x) {
    int64_t entries = a->values.length;
    return a->format == CT_CSR && a->inner.dtype == CT_U16 && x->cols == 1 &&
           x->rows <= UINT16_MAX && entries >= 16 * x->rows && entries >= 1 << 14 &&
           entries >= CT_LONG_ROW * a->shape[0] && entries < 1 << 21;
}

static ct_status multiply(const ct_sparse *a, const ct_product *product, ct_dtype dtype,
                          ct_error *error) {
    CT_SCOPED(ct_product_io) io = {0};
    bool by_rows = a->format == CT_CSR || a->format == CT_BSR;
    CT_TRY(ct_product_io_open(&io, product, dtype, by_rows ? a->values.length : 0,
                              is_worth_padding(a, &product->x), error));
    ct_product_job job = ct_job_for(a, &io);
    return by_rows ? ct_multiply_by_rows(&job, error) : ct_multiply_by_columns(&job, error);
}

/* Where x needs converting and `a` reads few of its rows, converts those alone: one for each entry,
 * whose column is renumbered to match. */
static ct_status multiply_picked(const ct_sparse *a, const ct_product *product, ct_dtype dtype,
                                 ct_error *error) {
    CT_SCOPED(ct_sparse) renumbered = {0};
    CT_SCOPED(ct_array) picked = {0};
    CT_TRY(a->format == CT_CSC ? ct_sparse_convert(&renumbered, a, CT_COO, NULL, error)
                               : ct_sparse_secure(&renumbered, a, error));
    ct_array *columns = renumbered.format == CT_COO ? &renumbered.coords[1] : &renumbered.inner;
    CT_SCOPED(ct_array) original = ct_array_move(columns);
    const ct_matrix *x = &product->x;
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
    return multiply(&renumbered, &smaller, dtype, error);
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
    int64_t terms = a->canonical ? ct_min(entries, x->rows) : entries;
    ct_dtype dtype = ct_sum_dtype(product, a->values.dtype, terms);
    if (few_rows_read && !ct_is_kernel_ready(x, dtype))
        return multiply_picked(a, product, dtype, error);
    return multiply(a, product, dtype, error);
}
