#include "binding/binding.h"

const ct_py_part ct_py_stacking_part = {0};
