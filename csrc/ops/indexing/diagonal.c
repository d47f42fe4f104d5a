#include "ops/indexing/diagonal.h"

#include "base/interrupt.h"
#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/filter.h"
#include "ops/indexing/lookup.h"
#include "ops/line_tasks.h"
#include "ops/reductions/groups.h"
#include "ops/reductions/reduce.h"

/* The entries of the CT_COO matrix `a` that lie on the diagonal, or those that lie off it. */
static ct_status keep_entries(ct_sparse *out, const ct_sparse *a, ct_diagonal diagonal, bool on,
                              ct_error *error) {
    CT_SCOPED(ct_sparse) secured = {0};
    CT_SCOPED(ct_array) flags = {0};
    CT_TRY(ct_sparse_secure(&secured, a, error));
    CT_TRY(ct_array_new(&flags, CT_U8, a->values.length, error));
    ct_array rows = secured.coords[0], cols = secured.coords[1];
    uint8_t *keeps = flags.data;
    for (int64_t p = 0, offset = diagonal.col - diagonal.row; p < rows.length; p++)
        keeps[p] = (ct_index(cols, p) - ct_index(rows, p) == offset) == on;
    return ct_sparse_filter(out, &secured, keeps, error);
}

ct_status ct_sparse_diagonal(ct_array *out, const ct_sparse *a, ct_diagonal diagonal,
                             ct_error *error) {
    CT_SCOPED(ct_sparse) few = {0};
    if (a->format == CT_COO && !a->canonical) { /* so that the others need no sorting */
        CT_TRY(keep_entries(&few, a, diagonal, true, error));
        a = &few;
    }
    CT_TRY(ct_array_new(out, a->values.dtype, diagonal.length, error));
    return ct_sparse_lookup_diagonal(out->data, a, diagonal.row, diagonal.col, out->length, error);
}

ct_status ct_sparse_trace(ct_array *out, const ct_sparse *a, ct_diagonal diagonal,
                          ct_error *error) {
    CT_SCOPED(ct_sparse) terms = {0};
    if (a->format == CT_COO) {
        CT_TRY(keep_entries(&terms, a, diagonal, true, error));
    } else { /* a vector with no coordinates, since the sum of a whole canonical one reads none */
        terms = (ct_sparse){CT_COO, 1, true, {diagonal.length}, .block = {1, 1}};
        CT_TRY(ct_sparse_diagonal(&terms.values, a, diagonal, error));
    }
    ct_dtype dtype = ct_reduction_dtype(CT_SUM, a->values.dtype);
    ct_reduction sum = {CT_SUM, ct_all_axes(&terms), .dtype = dtype};
    return ct_sparse_reduce(out, &terms, &sum, error);
}

/* ---- Replacing a diagonal: entries are copied in runs, which end where one comes or goes ---- */

/* Where element [row, col] of a canonical matrix is or would be, and whether it is there. */
CT_INLINE int64_t locate(const ct_sparse *a, int64_t row, int64_t col, bool *found) {
    bool coo = a->format == CT_COO, by_column = a->format == CT_CSC;
    int64_t line = by_column ? col : row, index = by_column ? row : col, nnz = a->values.length;
    int64_t start = coo ? ct_lower_bound(a->coords[0], 1, 0, nnz, row) : ct_index(a->outer, line);
    int64_t stop =
        coo ? ct_lower_bound(a->coords[0], 1, start, nnz, row + 1) : ct_index(a->outer, line + 1);
    ct_array inner = coo ? a->coords[1] : a->inner;
    int64_t p = ct_lower_bound(inner, 1, start, stop, index);
    *found = p < stop && ct_index_once(inner, p) == index;
    return p;
}

static void copy_entries(const ct_sparse *out, int64_t at, const ct_sparse *a, int64_t start,
                         int64_t count) {
    if (!count) return;
    memcpy(ct_array_item(&out->values, at), ct_array_item(&a->values, start),
           (size_t)(count * ct_item_size(a->values.dtype)));
    if (a->format != CT_COO) ct_copy_indices(out->inner, at, a->inner, start, count, 0);
    for (int axis = 0; a->format == CT_COO && axis < 2; axis++)
        ct_copy_indices(out->coords[axis], at, a->coords[axis], start, count, 0);
}

static void put_indices(const ct_sparse *out, int64_t at, int64_t row, int64_t col) {
    if (out->format == CT_COO) ct_set_index(out->coords[0], at, row);
    ct_set_index(out->format == CT_COO ? out->coords[1] : out->inner, at,
                 out->format == CT_CSC ? row : col);
}

/* Copies the guarded, canonical `a` with an entry for each element of the diagonal that is flagged
 * `nonzero`, and none for the others. Leaves the values of those entries to be written at `places`.
 */
static ct_status splice(ct_sparse *out, int64_t *places, const ct_sparse *a, ct_diagonal diagonal,
                        const ct_array *nonzero, ct_error *error) {
    bool compressed = a->format != CT_COO;
    int64_t line = a->format == CT_CSC ? diagonal.col : diagonal.row, from = 0, at = 0;
    if (compressed) ct_copy_indices(out->outer, 0, a->outer, 0, line + 1, 0);
    for (int64_t i = 0; i < diagonal.length; i++) {
        CT_TRY(ct_poll_every(i, error));
        bool found, wanted = ((const uint8_t *)nonzero->data)[nonzero->length > 1 ? i : 0];
        int64_t row = diagonal.row + i, col = diagonal.col + i, p = locate(a, row, col, &found);
        places[i] = wanted ? at + p - from : -1;
        if (found != wanted) {
            copy_entries(out, at, a, from, p - from);
            at += p - from;
            from = p + found;
            if (wanted) put_indices(out, at++, row, col);
        }
        line++;
        if (compressed) ct_set_index(out->outer, line, ct_index(a->outer, line) + at - from);
    }
    int64_t rest = a->values.length - from;
    copy_entries(out, at, a, from, rest);
    out->canonical = true;
    if (!compressed) return ct_coo_shorten(out, at + rest), CT_OK;
    ct_copy_indices(out->outer, line + 1, a->outer, line + 1, ct_line_count(a) - line, at - from);
    return ct_compressed_trim(out, at + rest, error);
}

ct_status ct_sparse_with_diagonal(ct_sparse *out, const ct_sparse *a, ct_diagonal diagonal,
                                  const ct_array *values, ct_error *error) {
    CT_SCOPED(ct_sparse) sorted = {0};
    CT_SCOPED(ct_array) nonzero = {0}, places = {0};
    ct_dtype dtype = a->values.dtype;
    CT_TRY(ct_sparse_guard(&sorted, a, ct_working_format(a), true, error));
    CT_TRY(ct_array_new(&nonzero, CT_U8, values->length, error));
    int64_t count = ct_dtypes[dtype].flag_nonzero(nonzero.data, values->data, ct_item_size(dtype),
                                                  values->length);
    if (a->format == CT_COO && !count) return keep_entries(out, &sorted, diagonal, false, error);
    int64_t room = ct_add_sat(sorted.values.length, diagonal.length);
    CT_TRY(a->format == CT_COO ? ct_coo_new(out, dtype, 2, a->shape, room, error)
                               : ct_compressed_new(out, sorted.format, dtype, a->shape[0],
                                                   a->shape[1], room, error));
    CT_TRY(ct_array_new(&places, CT_I64, diagonal.length, error));
    int64_t *at = places.data, size = ct_item_size(dtype);
    CT_TRY(splice(out, at, &sorted, diagonal, &nonzero, error));
    for (int64_t i = 0; i < diagonal.length; i++)
        if (at[i] >= 0)
            ct_move_item(out->values.data, at[i], values->data, values->length > 1 ? i : 0, size);
    return ct_sparse_recheck(out, &sorted, error);
}
