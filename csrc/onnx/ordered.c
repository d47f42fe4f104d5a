#include "onnx/ordered.h"

#include <math.h>

#include "base/pool.h"
#include "formats/convert.h"
#include "onnx/rows.h"

/* What a row is divided by; for CT_ONNX_NORM_L2, the square of that. */
static float row_measure(const float *values, int64_t count, int64_t cols, ct_onnx_norm norm) {
    float measure = norm == CT_ONNX_NORM_MAX && count == cols ? -INFINITY : 0;
    for (int64_t i = 0; i < count; i++) {
        if (norm == CT_ONNX_NORM_MAX)
            measure = values[i] > measure ? values[i] : measure;
        else
            measure += norm == CT_ONNX_NORM_L1 ? fabsf(values[i]) : values[i] * values[i];
    }
    return measure;
}

static void normalize_row(float *to, const float *from, int64_t count, int64_t cols,
                          ct_onnx_norm norm) {
    float measure = row_measure(from, count, cols, norm);
    if (measure == 0) {
        memcpy(to, from, (size_t)count * sizeof *to);
    } else if (norm == CT_ONNX_NORM_L2) {
        for (int64_t i = 0; i < count; i++)
            to[i] = copysignf(sqrtf(from[i] * from[i] / measure), from[i]);
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = from[i] / measure;
    }
}

ct_status ct_onnx_normalize(ct_sparse *out, const ct_sparse *a, ct_onnx_norm norm,
                            ct_error *error) {
    CT_SCOPED(ct_sparse) sorted = {0};
    CT_SCOPED(ct_array) scaled = {0};
    CT_TRY(ct_sparse_canonical(&sorted, a, CT_CSR, error));
    CT_TRY(ct_array_new(&scaled, CT_F32, sorted.values.length, error));
    for (int64_t row = 0, start = 0, end; row < sorted.shape[0]; row++, start = end) {
        CT_TRY(ct_read_row_end(&sorted, row, start, &end, error));
        if (end == start) continue;
        normalize_row(ct_array_item(&scaled, start), ct_array_item(&sorted.values, start),
                      end - start, sorted.shape[1], norm);
    }
    ct_sparse_with_values(out, &sorted, &scaled);
    return CT_OK;
}

/* ONNX Runtime sums each panel of 256 columns by itself, with fused multiply-adds. */
enum { PANEL = 256, STRIP = 64, LOOK_AHEAD = 8 };

typedef struct {
    float *out;
    const ct_sparse *a;
    const float *weights;
    int64_t width, tasks;
} ordered_product;

/* Sums entries `start` to `end` - 1 into the `count` results from `first` on. */
static bool sum_strip(float *results, const ordered_product *job, int64_t start, int64_t end,
                      int64_t first, int64_t count) {
    float totals[STRIP] = {0}, sums[STRIP] = {0};
    const float *values = job->a->values.data, *weights = job->weights + first;
    ct_array columns = job->a->inner;
    for (int64_t p = start, panel = -1; p < end; p++) {
        int64_t column = ct_index_once(columns, p);
        int64_t soon = ct_index_once(columns, ct_min(p + LOOK_AHEAD, columns.length - 1));
        if (!ct_in_range(column, job->a->shape[1]) || !ct_in_range(soon, job->a->shape[1]))
            return false;
        __builtin_prefetch(weights + soon * job->width);
        __builtin_prefetch(weights + soon * job->width + count - 1);
        const float *row = weights + column * job->width, value = values[p];
        if (column / PANEL == panel) {
            for (int64_t j = 0; j < count; j++) /* the product is exact in a double */
                sums[j] = (float)(sums[j] + (double)value * row[j]);
            continue;
        }
        panel = column / PANEL;
        for (int64_t j = 0; j < count; j++) {
            totals[j] += sums[j];
            sums[j] = value * row[j];
        }
    }
    for (int64_t j = 0; j < count; j++)
        results[first + j] = totals[j] + sums[j];
    return true;
}

static ct_status sum_rows(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const ordered_product *job = context;
    int64_t row = ct_split_point(job->a->shape[0], job->tasks, task);
    int64_t stop = ct_split_point(job->a->shape[0], job->tasks, task + 1);
    for (int64_t start = ct_max(0, ct_index_once(job->a->outer, row)), end; row < stop; row++) {
        CT_TRY(ct_read_row_end(job->a, row, start, &end, error));
        for (int64_t first = 0; first < job->width; first += STRIP)
            if (!sum_strip(job->out + row * job->width, job, start, end, first,
                           ct_min(STRIP, job->width - first)))
                return ct_indices_changed(job->a, error);
        start = end;
    }
    return CT_OK;
}

ct_status ct_onnx_matmul(float *out, const ct_sparse *a, const float *weights, int64_t width,
                         ct_error *error) {
    CT_SCOPED(ct_sparse) sorted = {0};
    CT_TRY(ct_sparse_canonical(&sorted, a, CT_CSR, error));
    int64_t work = ct_mul_sat(ct_sparse_work(&sorted), 4 + width / 2);
    int threads = ct_threads_for(work);
    ordered_product job = {NULL, &sorted, weights, width, ct_tasks_for(work, threads)};
    job.out = out;
    return ct_parallel_for(threads, job.tasks, sum_rows, &job, error);
}
