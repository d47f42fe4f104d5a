/* Questions about all the items of an array, answered at the speed of memory. */
#pragma once

#include "base/array.h"

/* -0.0 is zero and NaN is not. */
int64_t ct_count_nonzero(const ct_array *values);

bool ct_all_finite(const ct_array *values);
