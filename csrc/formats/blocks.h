/* Between entries and blocks. Packing and unpacking take a canonical tensor with private indices,
 * and give one. */
#pragma once

#include "formats/sparse.h"

/* CT_CSR to CT_BSR with blocks of shape `block`; what a block lacks is filled with zeros. */
ct_status ct_pack_blocks(ct_sparse *out, const ct_sparse *a, const int64_t *block, ct_error *error);

/* CT_BSR to CT_CSR. The zeros in blocks stay stored. */
ct_status ct_unpack_blocks(ct_sparse *out, const ct_sparse *a, ct_error *error);

/* The transpose of a CT_BSR matrix, whose indices need be neither private nor in order. */
ct_status ct_transpose_blocks(ct_sparse *out, const ct_sparse *a, ct_error *error);
