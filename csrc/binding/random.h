#pragma once

#include "binding/binding.h"

/* Adds ctensor.random to the module. */
int ct_py_add_random(PyObject *module, ct_py_state *state);
