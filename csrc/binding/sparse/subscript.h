#pragma once

#include "binding/binding.h"

/* self[key], for a SparseTensor. */
PyObject *ct_py_subscript(PyObject *self, PyObject *key);
