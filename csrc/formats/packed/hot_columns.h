/* The first step of packing windows: finding the columns that a band uses often. */
#pragma once

#include "formats/packed/draft.h"

#define CT_FEWEST_USES 3  /* a column used less does not repay being copied */
#define CT_MOST_HOT 32000 /* a place among them, and a window past it, fit in an int16 */

typedef struct {
    int64_t count;
    int64_t entries;  /* that have one of these columns */
    ct_array columns; /* uint32, ascending */
    ct_array uses;    /* a uint16 for each of them */
    ct_array slots;   /* a uint16 for each entry: 1 + the index of its column here, or 0 */
} ct_frequent;

/* Finds the columns with CT_FEWEST_USES or more, or the CT_MOST_HOT or fewer that have most.
 * `counts` has a zero for each column of the matrix, and is left so. */
ct_status ct_find_frequent(ct_frequent *out, const ct_band_view *view, uint16_t *counts,
                           ct_error *error);

static inline void ct_frequent_release(ct_frequent *found) {
    ct_array_release(&found->columns);
    ct_array_release(&found->uses);
    ct_array_release(&found->slots);
}
