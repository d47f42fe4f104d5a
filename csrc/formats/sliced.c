#include "formats/sliced.h"

ct_status ct_sliced_pack(ct_sliced *out, const ct_sparse *a, ct_error *error) {
    (void)out, (void)a, (void)error;
    return CT_OK;
}

ct_status ct_sliced_unpack(ct_sparse *out, const ct_sliced *a, ct_error *error) {
    (void)out, (void)a, (void)error;
    return CT_OK;
}

int64_t ct_sliced_bytes(const ct_sliced *a) {
    return a->nnz;
}
void ct_sliced_release(ct_sliced *a) {
    (void)a;
}
