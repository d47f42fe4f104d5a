/* Checking a sparse tensor, and making sure that it stays as checked. */
#pragma once

#include "formats/sparse.h"

/* Checks the shape, the arrays' lengths and every index, and sets `a->canonical`. */
ct_status ct_sparse_validate(ct_sparse *a, ct_error *error);

/* `a` with private, valid indices: its own where they are private, else a validated copy.
 * The values are shared. */
ct_status ct_sparse_secure(ct_sparse *out, const ct_sparse *a, ct_error *error);

/* The error for code that met a bad index in a tensor that was once valid. Never CT_OK. */
ct_status ct_indices_changed(const ct_sparse *a, ct_error *error);
