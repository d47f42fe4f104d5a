#include "binding/binding.h"

const ct_py_part ct_py_arithmetic_part = {0};
