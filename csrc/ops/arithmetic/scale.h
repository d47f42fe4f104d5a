/* The commonest functions of float values, in one pass on all threads. numpy takes one thread, and
 * a second pass would have to look for zeros. */
#pragma once

#include "base/array.h"

typedef enum { CT_NO_SCALING, CT_TIMES, CT_OVER, CT_ABSOLUTE } ct_scaling;

/* Each of the CT_F32 or CT_F64 `values` times or over `number`, or its absolute value. Leaves `out`
 * empty if a result is zero, subnormal or not finite, since that is to be dropped or warned of. */
ct_status ct_scale_values(ct_array *out, const ct_array *values, ct_scaling how, double number,
                          ct_error *error);
