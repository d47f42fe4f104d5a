#include "ops/reductions/padded.h"

#include <inttypes.h>

#include "base/os.h"
#include "formats/convert.h"
#include "ops/line_tasks.h"
#include "ops/reductions/order.h"

typedef struct {
    ct_array outer, inner, values; /* private and canonical */
    bool ranked;                   /* if so, out->ids starts as the entries' positions */
    const ct_padded *out;
} padding;

CT_INLINE void pad_rows_as(ct_dtype index, int64_t size, padding job, int64_t first, int64_t last) {
    ct_array inner = ct_with_width(job.inner, index);
    int64_t width = job.out->width;
    if (!size) size = ct_item_size(job.values.dtype);
    for (int64_t row = first; row < last; row++) {
        int64_t start = ct_index(job.outer, row);
        int64_t count = ct_min(ct_index(job.outer, row + 1) - start, width);
        int64_t *ids = (int64_t *)job.out->ids.data + row * width;
        char *values = (char *)job.out->values.data + row * width * size;
        for (int64_t i = 0; i < count; i++) {
            int64_t p = job.ranked ? ids[i] : start + i;
            ids[i] = ct_index(inner, p);
            ct_move_item(values, i, job.values.data, p, size);
        }
        for (int64_t i = count; i < width; i++)
            ids[i] = -1;
        memset(values + count * size, 0, (size_t)((width - count) * size));
    }
}

static void pad_rows(const void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const padding *job = context;
    CT_SPECIALISE(job->inner.dtype == CT_I32, ct_item_size(job->values.dtype), pad_rows_as, *job,
                  first, last);
}

static ct_status choose_width(ct_padded *out, const padding *job, int64_t width, ct_error *error) {
    int64_t longest = 0, longest_row = 0;
    for (int64_t row = 0; row < out->rows; row++) {
        int64_t length = ct_index(job->outer, row + 1) - ct_index(job->outer, row);
        if (length > longest) longest = length, longest_row = row;
    }
    out->width = width < 0 ? longest : width;
    if (job->ranked || longest <= out->width) return CT_OK;
    return ct_fail(error, CT_INVALID,
                   "row %" PRId64 " has %" PRId64 " entries, more than width=%" PRId64
                   "; ranked=True would keep the largest",
                   longest_row, longest, width);
}

static ct_status allocate(ct_padded *out, ct_dtype dtype, ct_error *error) {
    int64_t count = ct_mul_sat(out->rows, out->width);
    if (!ct_fits_in_memory(ct_mul_sat(count, ct_item_size(CT_I64) + ct_item_size(dtype))))
        return ct_fail(error, CT_NO_MEMORY,
                       "%" PRId64 " rows padded to a width of %" PRId64 " do not fit in memory",
                       out->rows, out->width);
    CT_TRY(ct_array_new(&out->ids, CT_I64, count, error));
    return ct_array_new(&out->values, dtype, count, error);
}

ct_status ct_sparse_to_padded(ct_padded *out, const ct_sparse *a, int64_t width, bool ranked,
                              ct_error *error) {
    if (a->ndim > 2)
        return ct_fail(error, CT_INVALID, "to_padded needs a matrix or a vector, not shape %s",
                       ct_format_shape(a->ndim, a->shape).text);
    CT_SCOPED(ct_sparse) rows = {0};
    CT_TRY(ct_sparse_canonical(&rows, a, a->ndim == 1 ? CT_COO : CT_CSR, error));
    int64_t one_row[2] = {0, rows.values.length};
    padding job = {rows.outer, rows.inner, rows.values, ranked, out};
    if (a->ndim == 1) job.outer = (ct_array){one_row, NULL, 2, CT_I64}, job.inner = rows.coords[0];
    out->rows = job.outer.length - 1;
    CT_TRY(choose_width(out, &job, width, error));
    CT_TRY(allocate(out, rows.values.dtype, error));
    if (ranked) CT_TRY(ct_rank_entries(out->ids.data, &job.outer, &job.values, out->width, error));
    return ct_for_lines(&job.outer, ct_threads_for_lines(&job.outer), pad_rows, &job, error);
}
