/* Putting two sparse tensors on one structure, so that element-wise work is work on two arrays. */
#pragma once

#include "formats/sparse.h"

/* Gives `out` every place where `a` or `b`, which have one shape, has an entry, with the values of
 * `a` there, and `b_values` those of `b`. The indices are private and distinct; the values may be
 * shared. For a product, places where zero meets a finite number may be left out. */
ct_status ct_sparse_align(ct_sparse *out, ct_array *b_values, const ct_sparse *a,
                          const ct_sparse *b, bool for_product, ct_error *error);

/* Whether ct_sparse_add takes these two of one shape, and beats aligning them. */
bool ct_sparse_can_add(const ct_sparse *a, const ct_sparse *b);

/* a + b or a - b in one pass, canonical and without stored zeros. */
ct_status ct_sparse_add(ct_sparse *out, const ct_sparse *a, const ct_sparse *b, bool subtract,
                        ct_error *error);

/* Sets `*same` to false if two tensors of one shape differ in where they are zero. Otherwise they
 * are equal exactly if `a_values` and `b_values` are. */
ct_status ct_sparse_match(bool *same, ct_array *a_values, ct_array *b_values, const ct_sparse *a,
                          const ct_sparse *b, ct_error *error);
