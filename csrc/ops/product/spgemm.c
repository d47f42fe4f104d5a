/* Gustavson's algorithm: each row of the result is a sum of rows of the right operand, gathered in
 * a dense row of scratch. One pass counts the entries and a second computes them. Axes that are
 * mostly unused are first cut down to the indices in use, so scratch is in step with the entries.
 */
#include "ops/product/spgemm.h"

#include "base/pool.h"
#include "formats/convert.h"
#include "formats/validate.h"
#include "ops/filter.h"
#include "ops/groups.h"
#include "ops/id_map.h"
#include "ops/line_tasks.h"
#include "ops/take.h"

typedef struct {
    const ct_sparse *a, *b; /* private CT_CSR, in the dtype of the sums */
    ct_sparse *out;
    bool narrow;     /* whether all indices and marks are int32 */
    int64_t *counts; /* of the result's entries in each row */
    /* For each worker, `stride` apart: the row that last met each column, the columns that the
     * present row has met, and its sums. */
    ct_array marks, columns, sums;
    int64_t stride;
} product;

static void product_release(product *job) {
    ct_array_release(&job->marks);
    ct_array_release(&job->columns);
    ct_array_release(&job->sums);
}

/* One worker's view of a product's indices. */
typedef struct {
    ct_array a_outer, a_inner, b_outer, b_inner, marks, columns;
} walk;

CT_INLINE walk start_walk(const product *job, ct_dtype width, int worker) {
    walk w = {ct_with_width(job->a->outer, width), ct_with_width(job->a->inner, width),
              ct_with_width(job->b->outer, width), ct_with_width(job->b->inner, width),
              ct_with_width(job->marks, width),    ct_with_width(job->columns, width)};
    w.marks.data = ct_array_item(&job->marks, worker * job->stride);
    w.columns.data = ct_array_item(&job->columns, worker * job->stride);
    return w;
}

/* Marks a column, and tells whether it is new to the row. Nothing branches on that: it is random.
 */
CT_INLINE bool visit(walk w, int64_t col, int64_t mark) {
    bool is_new = ct_index(w.marks, col) != mark;
    ct_set_index(w.marks, col, mark);
    return is_new;
}

CT_INLINE void count_rows_as(walk w, const product *job, int64_t first, int64_t last) {
    int64_t *counts = job->counts, cols = job->b->shape[1];
    for (int64_t row = first; row < last; row++) {
        int64_t found = 0;
        for (int64_t p = ct_index(w.a_outer, row), stop = ct_index(w.a_outer, row + 1); p < stop;
             p++) {
            int64_t k = ct_index(w.a_inner, p);
            for (int64_t q = ct_index(w.b_outer, k), end = ct_index(w.b_outer, k + 1); q < end; q++)
                found += visit(w, ct_index(w.b_inner, q), row + 1);
            if (found == cols) break;
        }
        counts[row] = found;
    }
}

static void count_rows(const void *context, int64_t first, int64_t last, int worker) {
    const product *job = context;
    if (job->narrow)
        count_rows_as(start_walk(job, CT_I32, worker), job, first, last);
    else
        count_rows_as(start_walk(job, CT_ANY_WIDTH, worker), job, first, last);
}

#define MULTIPLY(x, y) ((x) * (y))

#define VAL uint32_t
#define TYPED(name) name##_u32
#include "ops/product/spgemm.inc"

#define VAL uint64_t
#define TYPED(name) name##_u64
#include "ops/product/spgemm.inc"

#define VAL float
#define TYPED(name) name##_f32
#include "ops/product/spgemm.inc"

#define VAL double
#define TYPED(name) name##_f64
#include "ops/product/spgemm.inc"

/* numpy's product; C's own calls a library function to recover infinities. */
#undef MULTIPLY
#define MULTIPLY(x, y)                                                                             \
    __builtin_complex(__real__(x) * __real__(y) - __imag__(x) * __imag__(y),                       \
                      __real__(x) * __imag__(y) + __imag__(x) * __real__(y))

#define VAL float _Complex
#define TYPED(name) name##_c64
#include "ops/product/spgemm.inc"

#define VAL double _Complex
#define TYPED(name) name##_c128
#include "ops/product/spgemm.inc"

static const ct_lines_fn multiply_rows[CT_DTYPE_COUNT] = {
    [CT_U32] = multiply_rows_u32, [CT_U64] = multiply_rows_u64, [CT_F32] = multiply_rows_f32,
    [CT_F64] = multiply_rows_f64, [CT_C64] = multiply_rows_c64, [CT_C128] = multiply_rows_c128};

/* How many products come before each row of the result. */
static ct_status count_work(ct_array *out, const ct_sparse *a, const ct_sparse *b,
                            ct_error *error) {
    CT_TRY(ct_array_new(out, CT_I64, a->outer.length, error));
    ct_array inner = a->inner, b_outer = b->outer;
    int64_t *before = out->data, work = before[0] = 0;
    for (int64_t row = 0, p = 0; row < a->shape[0]; row++) {
        for (int64_t stop = ct_index(a->outer, row + 1); p < stop; p++) {
            int64_t k = ct_index(inner, p);
            work = ct_add_sat(work, ct_index(b_outer, k + 1) - ct_index(b_outer, k) + 1);
        }
        before[row + 1] = work;
    }
    return CT_OK;
}

static ct_status allocate_scratch(product *job, int threads, ct_error *error) {
    const ct_sparse *a = job->a, *b = job->b;
    ct_dtype width = ct_index_dtype(ct_max(a->shape[0], b->shape[1]));
    job->narrow = width == CT_I32 && ct_is_narrow(a) && ct_is_narrow(b);
    job->stride = b->shape[1] + CT_CACHE_LINE;
    int64_t length = ct_mul_sat(job->stride, threads);
    CT_TRY(ct_array_zeros(&job->marks, width, length, error));
    CT_TRY(ct_array_new(&job->columns, width, length, error));
    return ct_array_zeros(&job->sums, a->values.dtype, length, error);
}

static ct_status multiply_csr(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                              ct_error *error) {
    int64_t rows = a->shape[0], nnz = 0;
    CT_SCOPED(ct_array) work = {0}, counts = {0};
    CT_TRY(count_work(&work, a, b, error));
    CT_TRY(ct_array_new(&counts, CT_I64, rows, error));
    CT_SCOPED(product) job = {a, b, out, .counts = counts.data};
    int threads = (int)ct_min(ct_threads_for_lines(&work), ct_max(rows, 1));
    CT_TRY(allocate_scratch(&job, threads, error));
    CT_TRY(ct_for_lines(&work, threads, count_rows, &job, error));
    for (int64_t row = 0; row < rows; row++)
        job.counts[row] = nnz = ct_add_sat(nnz, job.counts[row]);
    CT_TRY(ct_compressed_new(out, CT_CSR, a->values.dtype, rows, b->shape[1], nnz, error));
    ct_copy_indices(out->outer, 1, counts, 0, rows, 0);
    out->canonical = nnz <= 1;
    return ct_for_lines(&work, threads, multiply_rows[a->values.dtype], &job, error);
}

/* Renumbers one axis of `a` to the indices in use, which go to `ids`. `a` is private, and the
 * axis is its inner one unless it is CT_COO. */
static ct_status squeeze(ct_sparse *a, ct_array *ids, int axis, ct_error *error) {
    ct_array *indices = a->format == CT_COO ? &a->coords[axis] : &a->inner;
    CT_SCOPED(ct_array) original = ct_array_move(indices);
    CT_TRY(ct_label_indices(indices, ids, &original, a->shape[axis], error));
    a->shape[axis] = ids->length;
    a->canonical = false;
    return CT_OK;
}

/* Replaces `a` with its private form in `format`. */
static ct_status reformat(ct_sparse *a, ct_format format, ct_error *error) {
    CT_SCOPED(ct_sparse) original = {0};
    ct_sparse_move(&original, a);
    if (original.format == format) return ct_sparse_secure(a, &original, error);
    return ct_sparse_convert(a, &original, format, NULL, error);
}

static ct_status retype(ct_sparse *a, ct_dtype dtype, ct_error *error) {
    CT_SCOPED(ct_array) original = ct_array_move(&a->values);
    return ct_values_as(&a->values, &original, dtype, error);
}

/* `a` as private CT_CSR in the dtype `sums`, with the axis squeezed if `ids` is not NULL.
 * Duplicates add up in their own dtype, so they are summed before any cast. */
static ct_status prepare(ct_sparse *out, const ct_sparse *a, ct_dtype sums, ct_array *row_ids,
                         ct_array *col_ids, ct_error *error) {
    ct_format format = row_ids || a->format == CT_COO ? CT_COO : CT_CSR;
    if (!ct_same_bits(a->values.dtype, sums) && !a->canonical)
        CT_TRY(ct_sparse_canonical(out, a, format, error));
    else
        ct_sparse_share(out, a);
    CT_TRY(reformat(out, format, error));
    if (row_ids) CT_TRY(squeeze(out, row_ids, 0, error));
    if (col_ids) CT_TRY(squeeze(out, col_ids, 1, error));
    CT_TRY(reformat(out, CT_CSR, error));
    return retype(out, sums, error);
}

static void restore(ct_array to, ct_array labels, const ct_array *ids) {
    for (int64_t p = 0; p < to.length; p++) {
        int64_t label = ct_index(labels, p);
        ct_set_index(to, p, ids->buffer ? ((const int64_t *)ids->data)[label] : label);
    }
}

/* Undoes the squeezing of a product's rows, which makes it CT_COO, or of its columns. */
static ct_status expand(ct_sparse *out, ct_sparse *small, const int64_t *shape,
                        const ct_array *row_ids, const ct_array *col_ids, ct_error *error) {
    int64_t nnz = small->values.length;
    if (row_ids->buffer) {
        CT_TRY(reformat(small, CT_COO, error));
        CT_TRY(ct_coo_new_indices(out, 2, shape, nnz, error));
        restore(out->coords[0], small->coords[0], row_ids);
        restore(out->coords[1], small->coords[1], col_ids);
    } else {
        CT_TRY(ct_compressed_new(out, CT_CSR, CT_U8, shape[0], shape[1], nnz, error));
        ct_copy_indices(out->outer, 0, small->outer, 0, shape[0] + 1, 0);
        restore(out->inner, small->inner, col_ids);
    }
    ct_array_release(&out->values);
    out->values = ct_array_move(&small->values);
    out->canonical = nnz <= 1;
    return CT_OK;
}

static ct_status multiply(ct_sparse *out, const ct_sparse *a, const ct_sparse *b, ct_error *error) {
    ct_dtype dtype = ct_product_dtype(a->values.dtype, b->values.dtype);
    ct_dtype sums = ct_accumulator_dtype(dtype);
    int64_t shape[2] = {a->shape[0], b->shape[1]};
    CT_SCOPED(ct_sparse) left = {0}, needed = {0}, right = {0}, small = {0};
    CT_SCOPED(ct_array) row_ids = {0}, shared_ids = {0}, col_ids = {0};

    bool few_rows = a->format != CT_CSR && ct_is_vast(shape[0], ct_sparse_work(a));
    bool few_shared = ct_is_vast(ct_add_sat(a->shape[1], b->values.length), a->values.length);
    CT_TRY(prepare(&left, a, sums, few_rows ? &row_ids : NULL, few_shared ? &shared_ids : NULL,
                   error));
    if (few_shared) {
        ct_selection used = {.count = shared_ids.length, .ids = shared_ids.data};
        CT_TRY(ct_sparse_take(&needed, b, 0, &used, error));
        b = &needed;
    }
    bool few_cols = ct_is_vast(shape[1], b->values.length);
    CT_TRY(prepare(&right, b, sums, NULL, few_cols ? &col_ids : NULL, error));

    bool squeezed = few_rows || few_cols;
    CT_TRY(multiply_csr(squeezed ? &small : out, &left, &right, error));
    if (squeezed) CT_TRY(expand(out, &small, shape, &row_ids, &col_ids, error));
    return retype(out, dtype, error);
}

ct_status ct_sparse_multiply(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                             ct_error *error) {
    CT_SCOPED(ct_sparse) result = {0};
    if (a->format == CT_CSC && b->format == CT_CSC) {
        CT_SCOPED(ct_sparse) a_turned = {0}, b_turned = {0}, turned = {0};
        CT_TRY(ct_sparse_transpose(&a_turned, a, error));
        CT_TRY(ct_sparse_transpose(&b_turned, b, error));
        CT_TRY(multiply(&turned, &b_turned, &a_turned, error));
        CT_TRY(ct_sparse_transpose(&result, &turned, error));
    } else {
        CT_TRY(multiply(&result, a, b, error));
    }
    return ct_sparse_drop_zeros(out, &result, error);
}
