/* A product on a matrix in one of the plain formats, and how it is cut into calls of a kernel.
 * Whatever the number of threads, each item of y is summed in the same order. */
#pragma once

#include "ops/product/product_io.h"

/* Values converted, or sums finished, at a time: they stay in the first-level cache. */
enum { CT_STRIP_ITEMS = 2048 };

/* An entry of a CT_COO matrix counts as a line. */
typedef struct {
    const ct_sparse *a;
    const ct_product_io *io;
    ct_entries entries;
    int64_t first_line, end_line, tasks;
} ct_product_job;

/* The job for all of `a`, with the statistics that kernels are chosen by. */
ct_product_job ct_job_for(const ct_sparse *a, const ct_product_io *io);

/* The last of the lines `low` to `high` that starts at or before `entry`; at least `low`. */
int64_t ct_job_line_at(const ct_product_job *job, int64_t low, int64_t high, int64_t entry);

/* The first line of piece `piece` when the job is cut into `pieces` of even work. */
int64_t ct_job_split(const ct_product_job *job, int64_t pieces, int64_t piece);

/* Whether the matrix's values must be converted for the kernels. */
bool ct_job_widens(const ct_product_job *job);

/* Where to stop after `first`, so as to take about `lines` lines and `entries` entries at most. */
int64_t ct_job_strip_end(const ct_product_job *job, int64_t first, int64_t end, int64_t lines,
                         int64_t entries);

/* Runs a kernel on some lines, widening their values into `scratch` if they have another type. */
ct_status ct_job_run(const ct_product_job *job, ct_kernel kernel, const ct_operands *dense,
                     int64_t first, int64_t end, ct_array *scratch, ct_error *error);

/* The whole product, for CT_CSR and CT_BSR (by_rows.c) and for the others (by_columns.c). */
ct_status ct_multiply_by_rows(const ct_product_job *job, ct_error *error);
ct_status ct_multiply_by_columns(const ct_product_job *job, ct_error *error);
