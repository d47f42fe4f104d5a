#include "binding/binding.h"

const ct_py_part ct_py_readers_part = {0};
