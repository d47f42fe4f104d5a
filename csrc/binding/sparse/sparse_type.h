#pragma once

#include "binding/binding.h"

/* Creates SparseTensor from what a NULL-terminated list of parts gives it. */
PyTypeObject *ct_py_add_sparse_type(PyObject *module, const ct_py_part *const *parts);
