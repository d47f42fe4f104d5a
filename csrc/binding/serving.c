#include "binding/binding.h"

const ct_py_part ct_py_serving_part = {0};
