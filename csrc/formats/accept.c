#include "formats/accept.h"

#include "formats/convert.h"
#include "formats/validate.h"

/* Gives `a` indices of its own, int32 where that fits. */
static ct_status adopt_indices(ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_sparse) borrowed = {0};
    ct_sparse_move(&borrowed, a);
    CT_TRY(ct_sparse_secure(a, &borrowed, error));
    if (a->format == CT_COO) return CT_OK;
    ct_dtype index = ct_index_dtype(ct_max(a->inner.length, ct_line_length(a)));
    ct_array *arrays[] = {&a->outer, &a->inner};
    for (size_t i = 0; i < CT_COUNT_OF(arrays); i++) {
        if (arrays[i]->dtype == index) continue;
        CT_SCOPED(ct_array) wide = ct_array_move(arrays[i]);
        CT_TRY(ct_array_copy(arrays[i], &wide, index, error));
    }
    return CT_OK;
}

ct_status ct_sparse_accept(ct_sparse *a, bool shares_indices, bool copy, ct_error *error) {
    if (ct_sparse_is_private(a) && !copy) return CT_OK;
    CT_TRY(ct_sparse_validate(a, error));
    if (!shares_indices) CT_TRY(adopt_indices(a, error));
    if (!copy) return CT_OK;
    CT_SCOPED(ct_sparse) shared = {0};
    ct_sparse_move(&shared, a);
    return ct_sparse_copy(a, &shared, error);
}

ct_status ct_group_blocks(ct_sparse *out, const ct_sparse *listed, ct_error *error) {
    CT_TRY(ct_check_block_shape(listed->shape, listed->block, error));
    ct_sparse grid = *listed;
    grid.values.length /= ct_block_size(listed);
    for (int axis = 0; axis < 2; axis++) {
        grid.shape[axis] /= grid.block[axis];
        grid.block[axis] = 1;
    }
    CT_TRY(ct_sparse_validate(&grid, error));
    grid.values = listed->values;
    return ct_sparse_from_blocks(out, &grid, listed->block, error);
}
