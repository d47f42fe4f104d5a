#include <inttypes.h>
#include <stdio.h>

#include "formats/packed/packed.h"

/* Entries by how they are stored. What is counted slice by slice includes the padding. */
typedef struct {
    int64_t windowed, sorted, in_panels, panel_width, in_slices, in_twins;
    int64_t by_columns[CT_COLUMNS_KINDS], by_values[CT_DTYPE_COUNT];
} census;

static census take_census(const ct_packed *a) {
    census c = {0};
    for (int64_t i = 0; i < a->band_count; i++) {
        const ct_band *band = ct_packed_band(a, i);
        int64_t sliced = band->entries - band->windowed;
        c.windowed += band->windowed;
        c.sorted += band->slices.lane_rows ? sliced : 0;
        c.in_panels += band->panel_width ? sliced : 0;
        c.panel_width = ct_max(c.panel_width, band->panel_width);
        c.by_values[band->packing.stored] += band->entries;
        for (ct_slice_cursor at = ct_first_slice(&band->slices, 0); at.slice < at.end;
             ct_next_slice(&at)) {
            int64_t places = ct_slice_values(at.slice);
            c.in_slices += places;
            c.in_twins += at.slice->height > 1 ? places : 0;
            c.by_columns[at.slice->kind] += places;
        }
    }
    return c;
}

static int commonest(const int64_t *counts, int n) {
    int best = 0;
    for (int i = 1; i < n; i++)
        if (counts[i] > counts[best]) best = i;
    return best;
}

ct_layout_text ct_describe_packed(const ct_packed *a) {
    static const char *const columns[CT_COLUMNS_KINDS] = {"16-bit columns", "32-bit columns",
                                                          "diagonals"};
    census c = take_census(a);
    int64_t sliced = a->nnz - c.windowed;
    int share = (int)(100 * (double)c.windowed / (double)a->nnz + 0.5);
    char windows[40] = "", panels[64] = "", slices[128] = "";
    if (share) snprintf(windows, sizeof windows, "%d%% in windows, ", share);
    if (2 * c.in_panels > sliced)
        snprintf(panels, sizeof panels, " in panels of %" PRId64 " columns", c.panel_width);
    if (share < 100)
        snprintf(slices, sizeof slices, "%s slices%s%s, %s, ",
                 2 * c.sorted > sliced ? "sorted" : "ordered",
                 2 * c.in_twins > c.in_slices ? " of twin rows" : "", panels,
                 columns[commonest(c.by_columns, CT_COLUMNS_KINDS)]);
    ct_dtype stored = commonest(c.by_values, CT_DTYPE_COUNT);
    ct_layout_text out;
    snprintf(out.text, sizeof out.text, "%s%s%s values", windows, slices,
             stored == CT_BOOL ? "no" : ct_dtypes[stored].name);
    return out;
}
