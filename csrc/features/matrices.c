#include "features/matrices.h"

#include <inttypes.h>

#include "formats/convert.h"

typedef struct {
    const int32_t *codes;
    int64_t features, rows, width;
} code_table;

static ct_status write_codes(const void *context, ct_row_writer *writer, int64_t first,
                             int64_t stop, ct_error *error) {
    const code_table *table = context;
    for (int64_t i = first; i < stop; i++) {
        ct_row row;
        CT_TRY(ct_begin_row(writer, table->features, &row, error));
        for (int64_t feature = 0, least = 0; feature < table->features; feature++) {
            int32_t code = table->codes[feature * table->rows + i];
            if (code < 0) continue;
            if (code < least || code >= table->width)
                return ct_fail(error, CT_INVALID,
                               "a category has column %" PRId32 ", expected %" PRId64
                               " to %" PRId64,
                               code, least, table->width - 1);
            row.columns[row.count] = code;
            row.values[row.count++] = 1;
            least = code + 1;
        }
        CT_TRY(ct_end_row(writer, &row, error));
    }
    return CT_OK;
}

ct_status ct_one_hot(ct_sparse *out, const int32_t *codes, int64_t features, int64_t rows,
                     const ct_row_format *format, ct_error *error) {
    return ct_write_rows(out, format, rows, 2 * features * rows, write_codes,
                         &(code_table){codes, features, rows, format->width}, error);
}

static ct_status write_copies(const void *context, ct_row_writer *writer, int64_t first,
                              int64_t stop, ct_error *error) {
    const ct_sparse *a = context;
    for (int64_t i = first; i < stop; i++) {
        int64_t start = ct_index(a->outer, i), count = ct_index(a->outer, i + 1) - start;
        ct_row row;
        CT_TRY(ct_begin_row(writer, count, &row, error));
        ct_cast(CT_I32, row.columns, a->inner.dtype, ct_array_item(&a->inner, start),
                ct_item_size(a->inner.dtype), count);
        ct_cast(CT_F64, row.values, a->values.dtype, ct_array_item(&a->values, start),
                ct_item_size(a->values.dtype), count);
        row.count = count;
        CT_TRY(ct_end_row(writer, &row, error));
    }
    return CT_OK;
}

ct_status ct_reweigh(ct_sparse *out, const ct_sparse *a, const ct_row_format *format,
                     ct_error *error) {
    if (a->ndim != 2 || a->shape[1] != format->width)
        return ct_fail(error, CT_INVALID, "inputs has shape %s, expected %" PRId64 " columns",
                       ct_format_shape(a->ndim, a->shape).text, format->width);
    if (ct_dtypes[a->values.dtype].kind == CT_KIND_COMPLEX)
        return ct_fail(error, CT_WRONG_TYPE, "inputs must hold real numbers, not %s",
                       ct_dtypes[a->values.dtype].name);
    CT_SCOPED(ct_sparse) rows = {0};
    CT_TRY(ct_sparse_canonical(&rows, a, CT_CSR, error));
    return ct_write_rows(out, format, a->shape[0], 3 * ct_sparse_work(&rows), write_copies, &rows,
                         error);
}
