#include "ops/product/any_rank.h"

#include "formats/convert.h"
#include "ops/spgemm/spgemm.h"

ct_status ct_vector_as_row(ct_sparse *out, const ct_sparse *vector, ct_error *error) {
    *out = (ct_sparse){CT_CSR, 2, vector->canonical, {1, vector->shape[0]}, .block = {1, 1}};
    out->values = ct_array_share(&vector->values);
    out->inner = ct_array_share(&vector->coords[0]);
    CT_TRY(ct_array_zeros(&out->outer, ct_index_dtype(out->inner.length), 2, error));
    ct_set_index(out->outer, 1, out->inner.length);
    return CT_OK;
}

ct_status ct_multiply_any_rank(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                               ct_error *error) {
    if (a->ndim == 2 && b->ndim == 2) return ct_sparse_multiply(out, a, b, error);
    CT_SCOPED(ct_sparse) row = {0};
    CT_SCOPED(ct_sparse) other_row = {0};
    CT_SCOPED(ct_sparse) column = {0};
    CT_SCOPED(ct_sparse) matrix = {0};
    if (a->ndim == 1) CT_TRY(ct_vector_as_row(&row, a, error));
    if (b->ndim == 1) {
        CT_TRY(ct_vector_as_row(&other_row, b, error));
        CT_TRY(ct_sparse_transpose(&column, &other_row, error));
    }
    CT_TRY(ct_sparse_multiply(&matrix, a->ndim == 1 ? &row : a, b->ndim == 1 ? &column : b, error));
    CT_TRY(ct_sparse_canonical(out, &matrix, CT_COO, error));
    int kept = a->ndim == 1;
    ct_array coords = ct_array_move(&out->coords[kept]);
    ct_array_release(&out->coords[!kept]);
    out->coords[0] = coords;
    out->shape[0] = out->shape[kept];
    out->ndim = 1;
    return CT_OK;
}
