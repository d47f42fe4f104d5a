#include "binding/binding.h"

const ct_py_part ct_py_rows_part = {0};
