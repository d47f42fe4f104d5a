#include "formats/sparse.h"

#include <inttypes.h>
#include <stddef.h>

#include "base/os.h"

const char *const ct_format_names[CT_FORMAT_COUNT] = {"coo", "csr", "csc", "block_sparse"};

/* The system may grant each array of a tensor even though it cannot hold them all. */
static ct_status check_fits(int ndim, const int64_t *shape, int64_t nnz, int64_t entry_bytes,
                            int64_t other_bytes, ct_error *error) {
    if (ct_fits_in_memory(ct_add_sat(ct_mul_sat(nnz, entry_bytes), other_bytes))) return CT_OK;
    return ct_fail(error, CT_NO_MEMORY,
                   "a sparse tensor of shape %s with %" PRId64 " entries needs %.3g GB",
                   ct_format_shape(ndim, shape).text, nnz,
                   ((double)nnz * (double)entry_bytes + (double)other_bytes) / 1e9);
}

ct_status ct_blocked_new(ct_sparse *out, ct_format format, ct_dtype dtype, const int64_t *shape,
                         const int64_t *block, int64_t blocks, ct_error *error) {
    *out = (ct_sparse){format, 2, .shape = {shape[0], shape[1]}, .block = {block[0], block[1]}};
    ct_dtype index = ct_index_dtype(ct_max(blocks, ct_line_length(out)));
    int64_t pointers = ct_add_sat(ct_line_count(out), 1), items = ct_mul_sat(block[0], block[1]);
    int64_t entry_bytes = ct_add_sat(ct_mul_sat(items, ct_item_size(dtype)), ct_item_size(index));
    CT_TRY(check_fits(2, shape, blocks, entry_bytes, ct_mul_sat(pointers, ct_item_size(index)),
                      error));
    CT_TRY(ct_array_new(&out->outer, index, pointers, error));
    ct_set_index(out->outer, 0, 0);
    CT_TRY(ct_array_new(&out->inner, index, blocks, error));
    return ct_array_new(&out->values, dtype, blocks * items, error);
}

ct_status ct_compressed_new(ct_sparse *out, ct_format format, ct_dtype dtype, int64_t rows,
                            int64_t cols, int64_t nnz, ct_error *error) {
    return ct_blocked_new(out, format, dtype, (int64_t[]){rows, cols}, (int64_t[]){1, 1}, nnz,
                          error);
}

ct_status ct_compressed_trim(ct_sparse *a, int64_t nnz, ct_error *error) {
    if (nnz == a->inner.length) return CT_OK;
    CT_TRY(ct_array_resize(&a->inner, nnz, error));
    return ct_array_resize(&a->values, nnz * ct_block_size(a), error);
}

ct_status ct_coo_new_indices(ct_sparse *out, int ndim, const int64_t *shape, int64_t nnz,
                             ct_error *error) {
    *out = (ct_sparse){CT_COO, ndim, .block = {1, 1}, .coord_step = 1};
    int64_t longest = 0;
    for (int axis = 0; axis < ndim; axis++) {
        out->shape[axis] = shape[axis];
        longest = ct_max(longest, shape[axis]);
    }
    CT_SCOPED(ct_array) all = {0};
    CT_TRY(ct_array_new(&all, ct_index_dtype(longest), ct_mul_sat(nnz, ndim), error));
    for (int axis = 0; axis < ndim; axis++)
        out->coords[axis] = ct_array_slice(&all, axis * nnz, (axis + 1) * nnz);
    return CT_OK;
}

ct_status ct_coo_new(ct_sparse *out, ct_dtype dtype, int ndim, const int64_t *shape, int64_t nnz,
                     ct_error *error) {
    int64_t entry_bytes = ct_item_size(dtype);
    for (int axis = 0; axis < ndim; axis++)
        entry_bytes += ct_item_size(ct_index_dtype(shape[axis]));
    CT_TRY(check_fits(ndim, shape, nnz, entry_bytes, 0, error));
    CT_TRY(ct_coo_new_indices(out, ndim, shape, nnz, error));
    return ct_array_new(&out->values, dtype, nnz, error);
}

static int coord_count(const ct_sparse *a) {
    return a->format == CT_COO ? a->ndim : 0;
}

/* Most of the struct is room for coordinates, which small calls cannot afford to copy. */
static size_t bytes_in_use(const ct_sparse *a) {
    return offsetof(ct_sparse, coords) + (size_t)coord_count(a) * sizeof(ct_array);
}

void ct_sparse_share(ct_sparse *out, const ct_sparse *a) {
    memcpy(out, a, bytes_in_use(a));
    ct_array_share(&a->values);
    ct_array_share(&a->outer);
    ct_array_share(&a->inner);
    for (int axis = 0; axis < coord_count(a); axis++)
        ct_array_share(&a->coords[axis]);
}

void ct_sparse_with_values(ct_sparse *out, const ct_sparse *a, ct_array *values) {
    ct_sparse_share(out, a);
    ct_array_release(&out->values);
    out->values = ct_array_move(values);
}

void ct_sparse_move(ct_sparse *out, ct_sparse *a) {
    memcpy(out, a, bytes_in_use(a));
    memset(a, 0, bytes_in_use(a));
}

void ct_sparse_release(ct_sparse *a) {
    ct_array_release(&a->values);
    ct_array_release(&a->outer);
    ct_array_release(&a->inner);
    for (int axis = 0; axis < coord_count(a); axis++)
        ct_array_release(&a->coords[axis]);
}

bool ct_sparse_is_private(const ct_sparse *a) {
    for (int axis = 0; axis < coord_count(a); axis++)
        if (!ct_array_is_private(&a->coords[axis])) return false;
    return ct_array_is_private(&a->outer) && ct_array_is_private(&a->inner);
}

int64_t ct_sparse_bytes(const ct_sparse *a) {
    int64_t bytes =
        ct_array_bytes(&a->values) + ct_array_bytes(&a->outer) + ct_array_bytes(&a->inner);
    for (int axis = 0; axis < coord_count(a); axis++)
        bytes += ct_array_bytes(&a->coords[axis]);
    return bytes;
}

int64_t ct_split_pointers(const ct_array *outer, int64_t entries, int64_t pieces, int64_t piece) {
    int64_t low = 0, high = outer->length - 1;
    if (piece <= 0 || piece >= pieces) return piece <= 0 ? low : high;
    int64_t goal = ct_split_point(ct_add_sat(entries, high), pieces, piece);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (ct_index_once(*outer, middle) < goal - middle)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
