#include "binding/binding.h"

const ct_py_part ct_py_features_part = {0};
