/* Walking the rows of a CT_CSR matrix whose indices may be borrowed. */
#pragma once

#include "base/interrupt.h"
#include "formats/validate.h"

/* Reads where a row that begins at `start` ends. Since each row begins where the last one ended,
 * no entry is visited twice, whatever happens to the row pointers meanwhile. */
CT_INLINE ct_status ct_read_row_end(const ct_sparse *a, int64_t row, int64_t start, int64_t *end,
                                    ct_error *error) {
    *end = ct_index_once(a->outer, row + 1);
    if (CT_UNLIKELY(*end < start || *end > a->values.length)) return ct_indices_changed(a, error);
    return ct_poll_every(row, error);
}
