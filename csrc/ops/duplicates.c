#include "ops/duplicates.h"

#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/line_tasks.h"

/* Clearing this many marks costs about as much as sorting one entry. */
enum { MARKS_PER_ENTRY = 32 };

typedef struct {
    const ct_sparse *a;
    int32_t *marks; /* for each worker and inner index, 1 + the last line that had it */
    atomic_bool *found;
} marking;

CT_INLINE bool repeats_in(ct_array outer, ct_array inner, int32_t *restrict marks, int64_t first,
                          int64_t last) {
    for (int64_t line = first, p = ct_index(outer, first); line < last; line++) {
        int32_t mark = (int32_t)line + 1;
        _Pragma("GCC unroll 4") for (int64_t stop = ct_index(outer, line + 1); p < stop; p++) {
            int32_t *own = &marks[ct_index(inner, p)];
            if (CT_UNLIKELY(*own == mark)) return true;
            *own = mark;
        }
    }
    return false;
}

static void mark_lines(const void *context, int64_t first, int64_t last, int worker) {
    const marking *job = context;
    ct_array outer = job->a->outer, inner = job->a->inner;
    int32_t *marks = job->marks + worker * ct_line_length(job->a);
    if (inner.dtype == CT_I32 ? repeats_in(outer, ct_with_width(inner, CT_I32), marks, first, last)
                              : repeats_in(outer, inner, marks, first, last))
        *job->found = true;
}

static ct_status lines_are_distinct(bool *distinct, const ct_sparse *a, ct_error *error) {
    int64_t length = ct_max(ct_line_length(a), 1);
    int64_t affordable = ct_mul_sat(a->inner.length, MARKS_PER_ENTRY) / length;
    if (!affordable || ct_line_count(a) >= INT32_MAX) return CT_OK;
    /* More threads would need more marks than there are entries. */
    int threads = (int)ct_min(ct_threads_for_lines(&a->outer), 1 + a->inner.length / length);
    CT_SCOPED(ct_array) marks = {0};
    CT_TRY(ct_array_zeros(&marks, CT_I32, threads * length, error));
    atomic_bool found = false;
    CT_TRY(ct_for_lines(&a->outer, threads, mark_lines, &(marking){a, marks.data, &found}, error));
    *distinct = !found;
    return CT_OK;
}

/* Knows only entries in column-major order, as a transpose and most .mtx files have them. */
static ct_status coordinates_are_distinct(bool *distinct, const ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_sparse) reversed = {0};
    CT_TRY(ct_sparse_transpose(&reversed, a, error));
    CT_TRY(ct_sparse_validate(&reversed, error));
    *distinct = reversed.canonical;
    return CT_OK;
}

ct_status ct_sparse_distinct(ct_sparse *out, const ct_sparse *a, ct_format format,
                             ct_error *error) {
    if (a->canonical || a->format != format) return ct_sparse_canonical(out, a, format, error);
    CT_SCOPED(ct_sparse) secured = {0};
    bool distinct = false;
    CT_TRY(ct_sparse_secure(&secured, a, error));
    CT_TRY((format == CT_COO ? coordinates_are_distinct : lines_are_distinct)(&distinct, &secured,
                                                                              error));
    if (!distinct) return ct_sparse_canonical(out, &secured, format, error);
    ct_sparse_move(out, &secured);
    return CT_OK;
}

ct_status ct_sparse_distinct_wide(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    ct_status status = ct_sparse_distinct(out, a, a->format, error);
    if (status != CT_OVERFLOW || ct_item_size(a->values.dtype) == 8) return status;
    ct_sparse_release(out);
    CT_SCOPED(ct_array) values = {0};
    CT_SCOPED(ct_sparse) wide = {0};
    CT_TRY(ct_array_copy(&values, &a->values, CT_I64, error));
    ct_sparse_with_values(&wide, a, &values);
    return ct_sparse_canonical(out, &wide, a->format, error);
}
