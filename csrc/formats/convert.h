/* Changing how a sparse tensor is stored. Results have private indices unless noted, and share
 * what they can with the input, values included: never write to a result of these. */
#pragma once

#include "formats/sparse.h"

/* `a` in `format`, sorted and with duplicates summed. `block` is the block shape for
 * CT_BSR and is otherwise ignored. Only CT_COO takes a rank other than 2. */
ct_status ct_sparse_convert(ct_sparse *out, const ct_sparse *a, ct_format format,
                            const int64_t *block, ct_error *error);

/* The same with the block shape that `a` has. */
ct_status ct_sparse_canonical(ct_sparse *out, const ct_sparse *a, ct_format format,
                              ct_error *error);

/* `a` with its axes reversed. Shares the arrays as they are, except for CT_BSR. */
ct_status ct_sparse_transpose(ct_sparse *out, const ct_sparse *a, ct_error *error);

/* `a` with indices and values of its own. */
ct_status ct_sparse_copy(ct_sparse *out, const ct_sparse *a, ct_error *error);

/* Copies the values of `result` if it shares them with `source`. */
ct_status ct_sparse_own_values(ct_sparse *result, const ct_sparse *source, ct_error *error);

/* Lines start to stop - 1 of a compressed tensor, sharing the values and inner indices as they
 * are. Takes time in step with the number of those lines. */
ct_status ct_sparse_slice_lines(ct_sparse *out, const ct_sparse *a, int64_t start, int64_t stop,
                                ct_error *error);

/* A matrix as CT_COO with its entries as they are stored: CT_CSC gives them column by column, and
 * its duplicates stay. It has values of its own unless `share`. */
ct_status ct_sparse_list_entries(ct_sparse *out, const ct_sparse *a, bool share, ct_error *error);

/* Fills the coordinates of `a`, fresh from ct_coo_new, from row-major positions, checking each. */
ct_status ct_coo_unravel(ct_sparse *a, const ct_array *positions, ct_error *error);

/* CT_BSR from a list of blocks: `grid` is a valid CT_COO matrix of the blocks' positions, counted
 * in blocks, whose `values` hold one row-major block for each position. */
ct_status ct_sparse_from_blocks(ct_sparse *out, const ct_sparse *grid, const int64_t *block,
                                ct_error *error);
