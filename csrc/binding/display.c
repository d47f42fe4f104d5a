#include "binding/binding.h"

const ct_py_part ct_py_display_part = {0};
