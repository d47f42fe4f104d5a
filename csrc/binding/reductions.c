#include "binding/binding.h"

const ct_py_part ct_py_reductions_part = {0};
