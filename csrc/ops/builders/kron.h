/* The Kronecker product. */
#pragma once

#include "formats/sparse.h"

/* For two matrices of one dtype other than CT_F16. The result is canonical CT_CSR and stores no
 * zeros. Integers wrap, as in an element-wise product. */
ct_status ct_sparse_kron(ct_sparse *out, const ct_sparse *a, const ct_sparse *b, ct_error *error);
