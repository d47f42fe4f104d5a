#include "ops/arithmetic/broadcast.h"

#include "base/interrupt.h"
#include "formats/convert.h"
#include "formats/densify.h"
#include "ops/arithmetic/align.h"
#include "ops/duplicates.h"
#include "ops/filter.h"
#include "ops/indexing/lookup.h"
#include "ops/indexing/take.h"
#include "ops/line_tasks.h"
#include "ops/reshape.h"
#include "ops/scan.h"

/* `a` with axes of length 1 in front, up to rank `ndim`. */
static ct_status pad_axes(ct_sparse *out, const ct_sparse *a, int ndim, ct_error *error) {
    int64_t padded[CT_MAX_RANK] = {0};
    for (int axis = 0, added = ndim - a->ndim; axis < ndim; axis++)
        padded[axis] = axis < added ? 1 : a->shape[axis - added];
    return ct_sparse_reshape(out, a, ndim, padded, error);
}

/* `a` repeated to fill `shape`. */
static ct_status fill_shape(ct_sparse *out, const ct_sparse *a, int ndim, const int64_t *shape,
                            ct_error *error) {
    if (a->format == CT_COO && !a->values.length) /* which costs nothing, however vast */
        return ct_coo_new(out, a->values.dtype, ndim, shape, 0, error);
    CT_TRY(pad_axes(out, a, ndim, error));
    for (int axis = 0; axis < ndim; axis++) {
        if (out->shape[axis] == shape[axis]) continue;
        CT_SCOPED(ct_array) zeros = {0};
        CT_SCOPED(ct_sparse) single = {0};
        CT_TRY(ct_array_zeros(&zeros, CT_I64, shape[axis], error));
        ct_sparse_move(&single, out);
        ct_selection repeats = {.count = zeros.length, .ids = zeros.data};
        CT_TRY(ct_sparse_take(out, &single, axis, &repeats, error));
    }
    return CT_OK;
}

/* Points `*a` at a tensor of the full shape, which is `spare` if it has to be made. */
static ct_status widen(const ct_sparse **a, ct_sparse *spare, int ndim, const int64_t *shape,
                       ct_error *error) {
    if (ct_has_shape(*a, ndim, shape)) return CT_OK;
    CT_TRY(fill_shape(spare, *a, ndim, shape, error));
    *a = spare;
    return CT_OK;
}

ct_status ct_broadcast_with_dense(ct_sparse *out, ct_array *others, const ct_sparse *a,
                                  const ct_dense *dense, int ndim, const int64_t *shape,
                                  ct_error *error) {
    CT_SCOPED(ct_sparse) wider = {0}, summed = {0};
    CT_TRY(widen(&a, &wider, ndim, shape, error));
    CT_TRY(ct_sparse_distinct(&summed, a, ct_working_format(a), error));
    CT_TRY(ct_sparse_drop_zeros(out, &summed, error));
    return ct_sample_dense(others, dense, out, error);
}

/* ---- Products: list the places of one operand, and read the other, a factor, there ---- */

/* `a`, private and CT_COO, with its axis of length 1 made `side` long and filled only at `ids`. */
static ct_status repeat_at(ct_sparse *out, const ct_sparse *a, int axis, int64_t side,
                           const ct_array *ids, ct_error *error) {
    int64_t shape[CT_MAX_RANK], size = ct_item_size(a->values.dtype), count = ids->length;
    memcpy(shape, a->shape, sizeof shape);
    shape[axis] = side;
    int64_t nnz = ct_mul_sat(a->values.length, count);
    CT_TRY(ct_coo_new(out, a->values.dtype, a->ndim, shape, nnz, error));
    for (int64_t p = 0, at = 0; at < nnz; p++, at += count) {
        CT_TRY(ct_poll_every(p, error));
        for (int other = 0; other < a->ndim; other++)
            for (int64_t i = 0, own = ct_index(a->coords[other], p); i < count; i++)
                ct_set_index(out->coords[other], at + i, other == axis ? ct_index(*ids, i) : own);
        for (int64_t i = 0; i < count; i++)
            ct_move_item(out->values.data, at + i, a->values.data, p, size);
    }
    return CT_OK;
}

static ct_status padded_coordinates(ct_sparse *out, const ct_sparse *a, int ndim, ct_error *error) {
    CT_SCOPED(ct_sparse) padded = {0};
    CT_TRY(pad_axes(&padded, a, ndim, error));
    return ct_sparse_canonical(out, &padded, CT_COO, error);
}

/* `a` in the full shape, but repeated only to the indices at which `factor` has entries. */
static ct_status spread_over(ct_sparse *out, const ct_sparse *a, const ct_sparse *factor, int ndim,
                             const int64_t *shape, ct_error *error) {
    CT_SCOPED(ct_sparse) listed = {0};
    CT_TRY(padded_coordinates(&listed, factor, ndim, error));
    CT_TRY(padded_coordinates(out, a, ndim, error));
    for (int axis = 0; axis < ndim; axis++) {
        if (out->shape[axis] == shape[axis]) continue;
        CT_SCOPED(ct_array) labels = {0}, ids = {0};
        CT_SCOPED(ct_sparse) single = {0};
        CT_TRY(ct_label_indices(&labels, &ids, &listed.coords[axis], shape[axis], error));
        ct_sparse_move(&single, out);
        CT_TRY(repeat_at(out, &single, axis, shape[axis], &ids, error));
    }
    return CT_OK;
}

static ct_status read_unpacked(ct_array *out, const ct_sparse *factor, const ct_sparse *places,
                               ct_error *error) {
    CT_SCOPED(ct_array) items = {0};
    ct_dtype dtype = factor->values.dtype;
    CT_TRY(ct_array_zeros(&items, dtype, ct_shape_size(factor->ndim, factor->shape), error));
    ct_dense dense = {items.data, dtype, .ndim = factor->ndim};
    for (int64_t axis = factor->ndim - 1, stride = ct_item_size(dtype); axis >= 0; axis--) {
        dense.shape[axis] = factor->shape[axis];
        dense.strides[axis] = stride;
        stride = ct_mul_sat(stride, factor->shape[axis]);
    }
    CT_TRY(ct_sparse_add_to_dense(&dense, factor, error));
    return ct_sample_dense(out, &dense, places, error);
}

static ct_status read_by_search(ct_array *out, const ct_sparse *factor, const ct_sparse *places,
                                ct_error *error) {
    CT_SCOPED(ct_sparse) listed = {0};
    CT_SCOPED(ct_array) indices = {0};
    if (places->format != CT_COO) {
        CT_TRY(ct_sparse_list_entries(&listed, places, true, error));
        places = &listed;
    }
    int64_t nnz = places->values.length;
    const int64_t *points[CT_MAX_RANK] = {0};
    CT_TRY(ct_array_zeros(&indices, CT_I64, ct_mul_sat(nnz, factor->ndim), error));
    for (int axis = 0, added = places->ndim - factor->ndim; axis < factor->ndim; axis++) {
        points[axis] = ct_array_item(&indices, axis * nnz);
        if (factor->shape[axis] > 1)
            ct_copy_indices(indices, axis * nnz, places->coords[added + axis], 0, nnz, 0);
    }
    CT_TRY(ct_array_new(out, factor->values.dtype, nnz, error));
    return ct_sparse_lookup(out->data, factor, points, nnz, error);
}

/* That of ct_sparse_align, unless its line pointers would dwarf everything else. */
static ct_format product_format(const ct_sparse *a, const ct_sparse *b, int ndim,
                                const int64_t *shape) {
    ct_format format = ct_working_format(a->format == CT_COO ? b : a);
    int64_t work = ct_sparse_work(a) + ct_sparse_work(b);
    return ndim != 2 || ct_too_many_lines(shape[format == CT_CSC], work) ? CT_COO : format;
}

static ct_status pair_with_factor(ct_sparse *out, ct_array *others, const ct_sparse *a,
                                  const ct_sparse *factor, ct_format format, int ndim,
                                  const int64_t *shape, ct_error *error) {
    CT_SCOPED(ct_sparse) spread = {0};
    if (!ct_has_shape(a, ndim, shape)) {
        CT_TRY(spread_over(&spread, a, factor, ndim, shape, error));
        a = &spread;
    }
    CT_TRY(ct_sparse_distinct(out, a, format, error));
    bool vast = ct_is_vast(ct_shape_size(factor->ndim, factor->shape), out->values.length);
    return (vast ? read_by_search : read_unpacked)(others, factor, out, error);
}

ct_status ct_broadcast_with_sparse(ct_sparse *out, ct_array *others, const ct_sparse *a,
                                   const ct_sparse *b, bool for_product, int ndim,
                                   const int64_t *shape, ct_error *error) {
    bool a_is_full = ct_has_shape(a, ndim, shape), b_is_full = ct_has_shape(b, ndim, shape);
    /* A NaN or an infinity that is repeated reaches every place, absent or not. */
    if (for_product && !(a_is_full && b_is_full) && (a_is_full || ct_all_finite(&a->values)) &&
        (b_is_full || ct_all_finite(&b->values))) {
        ct_format format = product_format(a, b, ndim, shape);
        if (!b_is_full) return pair_with_factor(out, others, a, b, format, ndim, shape, error);
        CT_TRY(pair_with_factor(out, others, b, a, format, ndim, shape, error));
        ct_array of_b = out->values;
        out->values = *others;
        *others = of_b;
        return CT_OK;
    }
    CT_SCOPED(ct_sparse) wider_a = {0}, wider_b = {0};
    CT_TRY(widen(&a, &wider_a, ndim, shape, error));
    CT_TRY(widen(&b, &wider_b, ndim, shape, error));
    return ct_sparse_align(out, others, a, b, for_product, error);
}
