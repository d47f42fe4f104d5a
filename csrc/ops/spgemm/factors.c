#include "ops/spgemm/factors.h"

#include <inttypes.h>

#include "formats/convert.h"
#include "formats/sort.h"
#include "formats/validate.h"
#include "ops/filter.h"
#include "ops/id_map.h"
#include "ops/indexing/take.h"
#include "ops/line_tasks.h"
#include "ops/reductions/groups.h"

void ct_factors_release(ct_factors *factors) {
    ct_sparse_release(&factors->a);
    ct_sparse_release(&factors->b);
    ct_array_release(&factors->row_ids);
    ct_array_release(&factors->col_ids);
}

/* ---- Steps that replace a matrix or an array ---- */

static ct_status retype(ct_array *array, ct_dtype dtype, ct_error *error) {
    CT_SCOPED(ct_array) original = ct_array_move(array);
    return ct_values_as(array, &original, dtype, error);
}

/* Makes `a` private, in `format`. */
static ct_status reformat(ct_sparse *a, ct_format format, ct_error *error) {
    CT_SCOPED(ct_sparse) original = {0};
    ct_sparse_move(&original, a);
    if (original.format == format) return ct_sparse_secure(a, &original, error);
    return ct_sparse_convert(a, &original, format, NULL, error);
}

/* Keeps the slices `ids` of an axis, if it was squeezed. */
static ct_status keep_slices(ct_sparse *a, int axis, const ct_array *ids, ct_error *error) {
    if (!ids->buffer) return CT_OK;
    CT_SCOPED(ct_sparse) original = {0};
    ct_sparse_move(&original, a);
    ct_selection used = {.count = ids->length, .ids = ids->data};
    return ct_sparse_take(a, &original, axis, &used, error);
}

/* Sorts `ids`, which are below `bound`, and renumbers the `labels` that point into them. */
static ct_status sort_ids(ct_array labels, ct_array ids, int64_t bound, ct_error *error) {
    CT_SCOPED(ct_array) room = {0}, ranks = {0};
    CT_TRY(ct_array_new(&room, CT_U8, 2 * ids.length * (int64_t)sizeof(ct_keyed), error));
    CT_TRY(ct_array_new(&ranks, CT_I64, ids.length, error));
    ct_keyed *items = room.data;
    for (int64_t label = 0; label < ids.length; label++)
        items[label] = (ct_keyed){ct_index(ids, label), label};
    items = ct_sort_keyed(items, items + ids.length, ids.length, bound);
    for (int64_t rank = 0; rank < ids.length; rank++) {
        ct_set_index(ids, rank, items[rank].key);
        ct_set_index(ranks, items[rank].position, rank);
    }
    for (int64_t p = 0; p < labels.length; p++)
        ct_set_index(labels, p, ct_index(ranks, ct_index(labels, p)));
    return CT_OK;
}

/* `a` is private, and the axis is its inner one unless it is CT_COO. */
static ct_status squeeze(ct_sparse *a, ct_array *ids, int axis, ct_error *error) {
    ct_array *indices = a->format == CT_COO ? &a->coords[axis] : &a->inner;
    CT_SCOPED(ct_array) original = ct_array_move(indices);
    CT_TRY(ct_label_indices(indices, ids, &original, a->shape[axis], error));
    CT_TRY(sort_ids(*indices, *ids, a->shape[axis], error));
    a->shape[axis] = ids->length;
    return CT_OK;
}

/* Makes `a` private, in `format` and the dtype `sums`, and squeezes each axis whose `ids` are not
 * NULL. Duplicates add up in their own dtype, so they are summed before any cast. */
static ct_status prepare(ct_sparse *a, ct_format format, ct_dtype sums, ct_array *row_ids,
                         ct_array *col_ids, ct_error *error) {
    ct_format working = row_ids || a->format == CT_COO ? CT_COO : format;
    if (!ct_same_bits(a->values.dtype, sums) && !a->canonical) {
        CT_SCOPED(ct_sparse) original = {0};
        ct_sparse_move(&original, a);
        CT_TRY(ct_sparse_canonical(a, &original, working, error));
    }
    CT_TRY(reformat(a, working, error));
    if (row_ids) CT_TRY(squeeze(a, row_ids, 0, error));
    if (col_ids) CT_TRY(squeeze(a, col_ids, 1, error));
    CT_TRY(reformat(a, format, error));
    return retype(&a->values, sums, error);
}

/* ---- Exact sums of small integers ---- */

/* `values` came from integers of under 32 bits, and have 32 now. */
static CT_WIDE_LOOP int64_t largest_magnitude(const ct_array *values) {
    const int32_t *items = values->data;
    int32_t largest = 0;
    for (int64_t p = 0; p < values->length; p++) {
        int32_t magnitude = items[p] < 0 ? -items[p] : items[p];
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

/* Both factors are canonical, so a sum has at most one term for each entry in a row of `a`. */
static bool sums_fit_32_bits(const ct_factors *factors) {
    ct_array outer = factors->a.outer;
    int64_t terms = 0;
    for (int64_t row = 0; row + 1 < outer.length; row++)
        terms = ct_max(terms, ct_index(outer, row + 1) - ct_index(outer, row));
    int64_t term = largest_magnitude(&factors->a.values) * largest_magnitude(&factors->b.values);
    return ct_mul_sat(terms, term) <= INT32_MAX;
}

static ct_status check_sums_fit(const ct_array *sums, ct_dtype dtype, ct_error *error) {
    int64_t lowest = dtype == CT_I32 ? INT32_MIN : 0, highest = lowest + UINT32_MAX;
    for (int64_t p = 0; p < sums->length; p++) {
        int64_t sum = ((const int64_t *)sums->data)[p];
        if (sum < lowest || sum > highest)
            return ct_fail(error, CT_OVERFLOW,
                           "an element of the product is %" PRId64 ", which does not fit %s; "
                           "call astype(\"int64\") on an operand",
                           sum, ct_dtypes[dtype].name);
    }
    return CT_OK;
}

ct_status ct_round_sums(ct_sparse *sums, ct_dtype dtype, ct_error *error) {
    if (sums->values.dtype == CT_I64 && ct_item_size(dtype) == 4)
        CT_TRY(check_sums_fit(&sums->values, dtype, error));
    return retype(&sums->values, dtype, error);
}

/* ---- From the operands to the factors ---- */

static bool has_few_columns(const ct_sparse *b) {
    return ct_is_vast(b->shape[1], b->values.length) || b->shape[1] > INT32_MAX;
}

/* Whether preparing `b` takes no pass over it. */
static bool is_ready(const ct_sparse *b, ct_dtype sums) {
    return b->format == CT_CSR && b->canonical && ct_sparse_is_private(b) &&
           b->inner.dtype == CT_I32 && ct_same_bits(b->values.dtype, sums) && !has_few_columns(b);
}

static ct_status narrow_indices(ct_sparse *b, ct_error *error) {
    if (ct_line_length(b) <= INT32_MAX) return retype(&b->inner, CT_I32, error);
    return ct_fail(error, CT_OVERFLOW,
                   "the right operand has entries at %" PRId64 " indices of one axis; a product "
                   "takes at most 2**31 - 1",
                   ct_line_length(b));
}

ct_status ct_factors_new(ct_factors *out, const ct_sparse *a, const ct_sparse *b, bool keep_columns,
                         ct_error *error) {
    out->shape[0] = a->shape[0], out->shape[1] = b->shape[1];
    out->dtype = ct_product_dtype(a->values.dtype, b->values.dtype);
    ct_dtype sums = ct_sums_dtype(out->dtype);
    ct_sparse_share(&out->a, a);
    ct_sparse_share(&out->b, b);

    CT_SCOPED(ct_array) shared_ids = {0};
    bool few_rows = a->format != CT_CSR && ct_is_vast(a->shape[0], ct_sparse_work(a));
    bool few_shared = !is_ready(b, sums) &&
                      ct_is_vast(ct_add_sat(a->shape[1], b->values.length), a->values.length);
    CT_TRY(prepare(&out->a, CT_CSR, sums, few_rows ? &out->row_ids : NULL,
                   few_shared ? &shared_ids : NULL, error));
    CT_TRY(keep_slices(&out->b, 0, &shared_ids, error));

    bool few_cols = has_few_columns(&out->b);
    ct_format format = keep_columns && b->format == CT_CSC && !few_cols ? CT_CSC : CT_CSR;
    CT_TRY(prepare(&out->b, format, sums, NULL, few_cols ? &out->col_ids : NULL, error));
    CT_TRY(narrow_indices(&out->b, error));
    if (!ct_is_widened(a->values.dtype, b->values.dtype) || sums_fit_32_bits(out)) return CT_OK;
    CT_TRY(retype(&out->a.values, CT_I64, error));
    return retype(&out->b.values, CT_I64, error);
}

ct_status ct_factors_turn(ct_factors *factors, ct_error *error) {
    CT_TRY(reformat(&factors->b, factors->b.format == CT_CSR ? CT_CSC : CT_CSR, error));
    return narrow_indices(&factors->b, error);
}

ct_status ct_factors_squeeze(ct_sparse *out, const ct_factors *factors, const ct_sparse *matrix,
                             ct_error *error) {
    CT_SCOPED(ct_sparse) kept = {0};
    ct_sparse_share(&kept, matrix);
    CT_TRY(keep_slices(&kept, 0, &factors->row_ids, error));
    CT_TRY(keep_slices(&kept, 1, &factors->col_ids, error));
    return ct_sparse_canonical(out, &kept, CT_CSR, error);
}

/* ---- From the sums to the result ---- */

static void restore(ct_array to, ct_array labels, const ct_array *ids) {
    for (int64_t p = 0; p < to.length; p++) {
        int64_t label = ct_index(labels, p);
        ct_set_index(to, p, ids->buffer ? ((const int64_t *)ids->data)[label] : label);
    }
}

static ct_status expand(ct_sparse *out, const ct_factors *factors, ct_sparse *small,
                        ct_error *error) {
    const int64_t *shape = factors->shape;
    int64_t nnz = small->values.length;
    if (factors->row_ids.buffer) {
        CT_TRY(reformat(small, CT_COO, error));
        CT_TRY(ct_coo_new_indices(out, 2, shape, nnz, error));
        restore(out->coords[0], small->coords[0], &factors->row_ids);
        restore(out->coords[1], small->coords[1], &factors->col_ids);
    } else {
        CT_TRY(ct_compressed_new(out, CT_CSR, CT_U8, shape[0], shape[1], nnz, error));
        ct_copy_indices(out->outer, 0, small->outer, 0, shape[0] + 1, 0);
        restore(out->inner, small->inner, &factors->col_ids);
    }
    ct_array_release(&out->values);
    out->values = ct_array_move(&small->values);
    out->canonical = small->canonical;
    return CT_OK;
}

ct_status ct_factors_finish(ct_sparse *out, const ct_factors *factors, ct_sparse *sums,
                            ct_error *error) {
    CT_TRY(ct_round_sums(sums, factors->dtype, error));
    if (factors->row_ids.buffer || factors->col_ids.buffer)
        return expand(out, factors, sums, error);
    ct_sparse_move(out, sums);
    return CT_OK;
}
