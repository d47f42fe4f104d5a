#include "binding/binding.h"

const ct_py_part ct_py_sparsity_part = {0};
