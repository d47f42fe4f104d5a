/* The choices for a whole packed matrix, made from its statistics. They do not depend on the
 * number of threads or on the CPU's caches, so neither do the bits of a product. */
#pragma once

#include "formats/packed/packed.h"

typedef struct {
    int lanes;           /* of windows; 0 where none are to be tried */
    int64_t panel_width; /* for whole rows; 0 without panels */
} ct_survey;

/* Whether the layout suits a canonical CT_CSR matrix with private indices. If so, fills in `out`.
 */
bool ct_survey_matrix(ct_survey *out, const ct_sparse *a, bool with_windows);

/* The row after the last of the band that starts at `first_row`. */
int64_t ct_band_end(const ct_survey *survey, const ct_sparse *a, int64_t first_row);

/* The panels for the entries that a band's windows have left. */
int64_t ct_panel_width_for(const ct_survey *survey, const ct_band *band, int64_t columns);

/* See ct_packed.suits_matrices. Needs the finished bands. */
bool ct_suits_matrices(const ct_packed *a);
