#include "onnx/columns.h"

#include "formats/convert.h"
#include "onnx/rows.h"

/* Looks up each entry's new column, -1 if it has none. No store's address depends on a look-up
 * here, so that the cache misses of many entries overlap. */
CT_INLINE ct_status look_up(ct_sparse *out, const ct_sparse *a, ct_array table, ct_dtype from_index,
                            ct_dtype to_index, bool *drops, ct_error *error) {
    const void *columns = a->inner.data;
    void *new_columns = out->inner.data;
    int64_t known = ct_min(table.length, a->shape[1]), cols = out->shape[1], signs = 0;
    for (int64_t p = 0, count = a->values.length; p < count; p++) {
        int64_t column = ct_index_once_as(from_index, columns, p), target = -1;
        if (ct_in_range(column, known))
            target = ct_index_once_as(CT_I32, table.data, column);
        else if (!ct_in_range(column, a->shape[1]))
            return ct_indices_changed(a, error);
        target = target < cols ? target : -1;
        ct_set_index_as(to_index, new_columns, p, target);
        signs |= target;
    }
    *drops = signs < 0;
    return CT_OK;
}

/* Fills in the row pointers. If `drops`, also closes the gaps: every entry is then written, and the
 * cursor moves only past those that stay, which leaves no branch to mispredict. */
CT_INLINE ct_status close_gaps(ct_sparse *out, const ct_sparse *a, bool drops, ct_dtype index,
                               int64_t item_size, ct_error *error) {
    void *columns = out->inner.data, *values = out->values.data;
    const void *old_values = a->values.data;
    int64_t kept = 0;
    for (int64_t row = 0, start = 0, end; row < a->shape[0]; row++, start = end) {
        CT_TRY(ct_read_row_end(a, row, start, &end, error));
        for (int64_t p = start; drops && p < end; p++) {
            int64_t column = ct_index_as(index, columns, p);
            ct_set_index_as(index, columns, kept, column);
            ct_move_item(values, kept, old_values, p, item_size);
            kept += column >= 0;
        }
        kept = drops ? kept : end;
        ct_set_index_as(index, out->outer.data, row + 1, kept);
    }
    if (drops) return ct_compressed_trim(out, kept, error);
    if (kept != a->values.length) return ct_indices_changed(a, error);
    ct_array_release(&out->values);
    out->values = ct_array_share(&a->values);
    return CT_OK;
}

CT_INLINE ct_status remap(ct_sparse *out, const ct_sparse *a, ct_array table, ct_dtype from_index,
                          ct_dtype to_index, int64_t item_size, ct_error *error) {
    bool drops = false;
    CT_TRY(look_up(out, a, table, from_index, to_index, &drops, error));
    return close_gaps(out, a, drops, to_index, item_size, error);
}

ct_status ct_remap_columns(ct_sparse *out, const ct_sparse *a, ct_array table, int64_t cols,
                           ct_error *error) {
    ct_dtype dtype = a->values.dtype;
    CT_TRY(ct_compressed_new(out, CT_CSR, dtype, a->shape[0], cols, a->values.length, error));
    out->canonical = false;
    if (a->inner.dtype == CT_I32 && out->inner.dtype == CT_I32 && ct_item_size(dtype) == 4)
        return remap(out, a, table, CT_I32, CT_I32, 4, error);
    return remap(out, a, table, a->inner.dtype, out->inner.dtype, ct_item_size(dtype), error);
}

ct_status ct_put_entries(void *dense, const ct_sparse *a, ct_error *error) {
    int64_t cols = a->shape[1], item_size = ct_item_size(a->values.dtype);
    ct_array columns = a->inner;
    const void *values = a->values.data;
    for (int64_t row = 0, p = 0, end; row < a->shape[0]; row++) {
        CT_TRY(ct_read_row_end(a, row, p, &end, error));
        for (; p < end; p++) {
            int64_t column = ct_index_once(columns, p);
            if (CT_UNLIKELY(!ct_in_range(column, cols))) return ct_indices_changed(a, error);
            ct_move_item(dense, row * cols + column, values, p, item_size);
        }
    }
    return CT_OK;
}
