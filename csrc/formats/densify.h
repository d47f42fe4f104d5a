/* From a sparse tensor to dense memory. */
#pragma once

#include "formats/sparse.h"

/* Adds the entries of `a` into `dense`, which has its shape and dtype and holds zeros. */
ct_status ct_sparse_add_to_dense(const ct_dense *dense, const ct_sparse *a, ct_error *error);
