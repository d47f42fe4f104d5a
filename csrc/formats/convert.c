#include "formats/convert.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "base/pool.h"
#include "formats/blocks.h"
#include "formats/regroup.h"
#include "formats/sort.h"
#include "formats/validate.h"

/* Reverses the axes of a tensor that has no blocks. */
static void flip(ct_sparse *a) {
    for (int low = 0, high = a->ndim - 1; low < high; low++, high--) {
        int64_t side = a->shape[low];
        ct_array coords = a->coords[low];
        a->shape[low] = a->shape[high];
        a->coords[low] = a->coords[high];
        a->shape[high] = side;
        a->coords[high] = coords;
    }
    if (a->format == CT_COO)
        a->canonical &= a->ndim == 1 || a->values.length <= 1;
    else
        a->format = a->format == CT_CSR ? CT_CSC : CT_CSR;
}

ct_status ct_sparse_transpose(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    if (a->format == CT_BSR) return ct_transpose_blocks(out, a, error);
    ct_sparse_share(out, a);
    flip(out);
    return CT_OK;
}

/* Replaces `array` by a copy that nothing else refers to. */
static ct_status unshare(ct_array *array, ct_error *error) {
    CT_SCOPED(ct_array) shared = ct_array_move(array);
    return ct_array_copy(array, &shared, shared.dtype, error);
}

ct_status ct_sparse_copy(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    CT_TRY(ct_sparse_secure(out, a, error));
    if (a->format != CT_COO && out->inner.buffer == a->inner.buffer) {
        CT_TRY(unshare(&out->outer, error));
        CT_TRY(unshare(&out->inner, error));
    } else if (a->format == CT_COO && out->coords[0].buffer == a->coords[0].buffer) {
        for (int axis = 0; axis < a->ndim; axis++)
            CT_TRY(unshare(&out->coords[axis], error));
    }
    return unshare(&out->values, error);
}

ct_status ct_sparse_own_values(ct_sparse *result, const ct_sparse *source, ct_error *error) {
    return result->values.buffer == source->values.buffer ? unshare(&result->values, error) : CT_OK;
}

ct_status ct_sparse_slice_lines(ct_sparse *out, const ct_sparse *a, int64_t start, int64_t stop,
                                ct_error *error) {
    *out = (ct_sparse){a->format, 2, a->canonical, .shape = {a->shape[0], a->shape[1]},
                       .block = {a->block[0], a->block[1]}};
    out->shape[a->format == CT_CSC] = (stop - start) * a->block[0];
    CT_TRY(ct_array_new(&out->outer, a->outer.dtype, stop - start + 1, error));
    ct_array outer = a->outer, rebased = out->outer;
    int64_t first = ct_index_once(outer, start), last = first;
    ct_set_index(rebased, 0, 0);
    bool valid = first >= 0;
    for (int64_t line = start; valid && line < stop; line++) {
        int64_t end = ct_index_once(outer, line + 1);
        valid = end >= last;
        last = ct_max(last, end);
        ct_set_index(rebased, line - start + 1, last - first);
    }
    if (!valid || last > a->inner.length) return ct_indices_changed(a, error);
    out->inner = ct_array_slice(&a->inner, first, last);
    out->values = ct_array_slice(&a->values, first * ct_block_size(a), last * ct_block_size(a));
    if (ct_sparse_is_private(out) && !ct_sparse_is_private(a)) /* the pointers may have moved */
        return ct_sparse_validate(out, error);
    return CT_OK;
}

/* ---- Each step below gives a canonical tensor with private indices ---- */

static ct_status tidy_lines(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    CT_TRY(ct_sparse_secure(out, a, error));
    if (out->canonical) return CT_OK;
    if (out->inner.buffer == a->inner.buffer) {
        CT_TRY(unshare(&out->outer, error));
        CT_TRY(unshare(&out->inner, error));
    }
    CT_TRY(unshare(&out->values, error));
    return ct_sort_lines(out, error);
}

/* From coordinates, or from the other compressed format. */
static ct_status regroup(ct_sparse *out, const ct_sparse *a, ct_format format, ct_error *error) {
    CT_TRY(ct_blocked_new(out, format, a->values.dtype, a->shape, a->block,
                          a->format == CT_COO ? a->coords[0].length : a->inner.length, error));
    CT_TRY(ct_regroup(out, a, format == CT_CSC, error));
    out->canonical = a->canonical && ct_sparse_is_private(a);
    ct_status status = out->canonical ? CT_OK : ct_sparse_validate(out, error);
    if (status != CT_OK) return status == CT_INVALID ? ct_indices_changed(a, error) : status;
    return out->canonical ? CT_OK : ct_sort_lines(out, error);
}

typedef struct {
    ct_array rows;
    const ct_sparse *a;
    int64_t tasks;
} row_listing;

/* Writes a fixed run for each row and lets the next overwrite the excess: short rows then cost no
 * mispredicted branch. */
static ct_status list_rows(void *context, int64_t task, int worker, ct_error *error) {
    enum { RUN = 8 };
    (void)worker, (void)error;
    const row_listing *job = context;
    ct_array rows = job->rows, outer = job->a->outer;
    int64_t row = ct_split_lines(job->a, job->tasks, task);
    int64_t last_row = ct_split_lines(job->a, job->tasks, task + 1);
    for (int64_t limit = ct_index(outer, last_row); row < last_row; row++) {
        int64_t p = ct_index(outer, row), end = ct_index(outer, row + 1);
        for (; p < end && p + RUN <= limit; p += RUN)
            for (int i = 0; i < RUN; i++)
                ct_set_index(rows, p + i, row);
        for (; p < end; p++)
            ct_set_index(rows, p, row);
    }
    return CT_OK;
}

static ct_status rows_to_coords(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    *out =
        (ct_sparse){CT_COO, 2, a->canonical, {a->shape[0], a->shape[1]}, {1, 1}, .coord_step = 1};
    ct_dtype index = ct_index_dtype(ct_max(a->shape[0], a->shape[1]));
    out->values = ct_array_share(&a->values);
    if (a->inner.dtype == index)
        out->coords[1] = ct_array_share(&a->inner);
    else
        CT_TRY(ct_array_copy(&out->coords[1], &a->inner, index, error));
    CT_TRY(ct_array_new(&out->coords[0], index, a->inner.length, error));
    int64_t work = ct_sparse_work(a) / 2;
    int threads = ct_threads_for(work);
    row_listing job = {out->coords[0], a, ct_tasks_for(work, threads)};
    return ct_parallel_for(threads, job.tasks, list_rows, &job, error);
}

/* The entries of CT_CSR or CT_CSC in their stored order, so not canonical in general. */
static ct_status list_lines(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_sparse) rows = {0};
    CT_TRY(ct_sparse_secure(&rows, a, error));
    if (a->format == CT_CSC) flip(&rows);
    CT_TRY(rows_to_coords(out, &rows, error));
    if (a->format == CT_CSC) flip(out);
    return CT_OK;
}

static ct_status to_lines(ct_sparse *out, const ct_sparse *a, ct_format format, ct_error *error) {
    if (a->format == format) return tidy_lines(out, a, error);
    if (a->format != CT_BSR) return regroup(out, a, format, error);
    CT_SCOPED(ct_sparse) blocks = {0};
    if (format == CT_CSR) {
        CT_TRY(tidy_lines(&blocks, a, error));
        return ct_unpack_blocks(out, &blocks, error);
    }
    CT_TRY(ct_transpose_blocks(&blocks, a, error));
    CT_TRY(to_lines(out, &blocks, CT_CSR, error));
    flip(out);
    return CT_OK;
}

static ct_status to_coords(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_sparse) step = {0};
    enum { ROWS_PER_ENTRY = 4 }; /* beyond which a pointer for each row costs more than a sort */
    bool few_rows = a->ndim == 2 && a->shape[0] / ROWS_PER_ENTRY <= a->values.length;
    if (a->format == CT_CSC && !few_rows) {
        CT_TRY(list_lines(&step, a, error));
        return ct_sort_coords(out, &step, error);
    }
    if (a->format != CT_COO || (few_rows && !a->canonical)) {
        CT_TRY(to_lines(&step, a, CT_CSR, error));
        return rows_to_coords(out, &step, error);
    }
    CT_TRY(ct_sparse_secure(&step, a, error));
    if (!step.canonical) return ct_sort_coords(out, &step, error);
    ct_sparse_move(out, &step);
    return CT_OK;
}

ct_status ct_sparse_convert(ct_sparse *out, const ct_sparse *a, ct_format format,
                            const int64_t *block, ct_error *error) {
    if (format == CT_COO) return to_coords(out, a, error);
    if (a->ndim != 2)
        return ct_fail(error, CT_INVALID, "format '%s' needs a matrix, not shape %s; use 'coo'",
                       ct_format_names[format], ct_format_shape(a->ndim, a->shape).text);
    if (format != CT_BSR) return to_lines(out, a, format, error);
    if (a->format == CT_BSR && block[0] == a->block[0] && block[1] == a->block[1])
        return tidy_lines(out, a, error);
    CT_SCOPED(ct_sparse) rows = {0};
    CT_TRY(to_lines(&rows, a, CT_CSR, error));
    return ct_pack_blocks(out, &rows, block, error);
}

ct_status ct_sparse_canonical(ct_sparse *out, const ct_sparse *a, ct_format format,
                              ct_error *error) {
    return ct_sparse_convert(out, a, format, a->block, error);
}

ct_status ct_sparse_list_entries(ct_sparse *out, const ct_sparse *a, bool share, ct_error *error) {
    CT_TRY((a->format == CT_CSR || a->format == CT_CSC ? list_lines : to_coords)(out, a, error));
    /* An owner that sorts its arrays in place would put shared values out of step. */
    bool may_be_sorted = !a->canonical && !ct_sparse_is_private(a);
    return share && !may_be_sorted ? CT_OK : ct_sparse_own_values(out, a, error);
}

ct_status ct_sparse_from_blocks(ct_sparse *out, const ct_sparse *grid, const int64_t *block,
                                ct_error *error) {
    ct_sparse listed = *grid;
    for (int axis = 0; axis < 2; axis++) {
        listed.block[axis] = block[axis];
        listed.shape[axis] *= block[axis];
    }
    CT_TRY(regroup(out, &listed, CT_BSR, error));
    if (grid->canonical && out->values.length == grid->values.length) {
        ct_array_release(&out->values);
        out->values = ct_array_share(&grid->values);
    }
    return CT_OK;
}

ct_status ct_coo_unravel(ct_sparse *a, const ct_array *positions, ct_error *error) {
    int64_t size = ct_shape_size(a->ndim, a->shape);
    if (size == INT64_MAX)
        return ct_fail(error, CT_OVERFLOW,
                       "linear positions in shape %s overflow 64 bits; give coordinates instead",
                       ct_format_shape(a->ndim, a->shape).text);
    a->canonical = true;
    for (int64_t p = 0, previous = -1; p < positions->length; p++) {
        int64_t position = ct_index_once(*positions, p);
        if (!ct_in_range(position, size))
            return ct_fail(error, CT_INVALID,
                           "linear index %" PRId64 " at position %" PRId64 " is out of range: it "
                           "must be at least 0 and below %" PRId64 ", the size of shape %s",
                           position, p, size, ct_format_shape(a->ndim, a->shape).text);
        a->canonical &= position > previous;
        previous = position;
        for (int axis = a->ndim - 1; axis > 0; position /= a->shape[axis--])
            ct_set_index(a->coords[axis], p, position % a->shape[axis]);
        ct_set_index(a->coords[0], p, position);
        CT_TRY(ct_poll_every(p, error));
    }
    return CT_OK;
}
