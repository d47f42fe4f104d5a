#include "binding/binding.h"

const ct_py_part ct_py_indexing_part = {0};
