#include "ops/spgemm.h"

ct_status ct_sparse_multiply(ct_sparse *out, const ct_sparse *a, const ct_sparse *b,
                             ct_error *error) {
    (void)out, (void)a, (void)b;
    return ct_fail(error, CT_WRONG_TYPE, "one operand of a product must be dense");
}
