/* The choices behind a packed layout, made from a matrix's statistics. They do not depend on the
 * machine or the number of threads, so neither do the bits of a product. */
#pragma once

#include "formats/packed/packed.h"

/* Whether the layout suits a canonical CT_CSR matrix with private indices. If so, fills in all of
 * `out` but its bands. */
bool ct_packed_survey(ct_packed *out, const ct_sparse *a);

/* The row after the last of the band that starts at `first_row`. */
int64_t ct_band_end(const ct_packed *layout, const ct_sparse *a, int64_t first_row);
