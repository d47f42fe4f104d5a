/* Moving the entries of a CT_CSR matrix to other columns, or into dense rows. */
#pragma once

#include "formats/sparse.h"

/* `a` with column j moved to column table[j] of a matrix `cols` wide. `table` is CT_I32. Entries
 * are dropped where it holds anything outside 0 to cols - 1, and where j is past its end. If none
 * is dropped, the values are shared. */
ct_status ct_remap_columns(ct_sparse *out, const ct_sparse *a, ct_array table, int64_t cols,
                           ct_error *error);

/* Overwrites the elements of `dense` at which `a` has entries, and no others. `dense` is row-major
 * and has the shape and dtype of `a`. Of duplicates, the last wins. */
ct_status ct_put_entries(void *dense, const ct_sparse *a, ct_error *error);
