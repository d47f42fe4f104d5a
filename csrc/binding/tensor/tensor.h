/* Tensor: an ndarray and a name. */
#pragma once

#include "binding/binding.h"

/* ---- construct.c ---- */

/* `array` in the shape that `object` gives: a view where the strides allow one. */
PyArrayObject *ct_py_reshape(PyArrayObject *array, PyObject *object, const char *what);

PyObject *ct_py_tensor_new(PyTypeObject *type, PyObject *args, PyObject *kwargs);
PyObject *ct_py_tensor_float(PyObject *type, PyObject *args, PyObject *kwargs);
PyObject *ct_py_tensor_double(PyObject *type, PyObject *args, PyObject *kwargs);
PyObject *ct_py_tensor_int32(PyObject *type, PyObject *args, PyObject *kwargs);
PyObject *ct_py_tensor_int64(PyObject *type, PyObject *args, PyObject *kwargs);

/* ---- methods.c and attributes.c ---- */

extern PyMethodDef ct_py_tensor_methods[];
extern PyGetSetDef ct_py_tensor_attributes[];

/* ---- operators.c ---- */

enum { CT_TENSOR_MAX_SLOTS = 64 };
extern const PyType_Slot ct_py_tensor_operator_slots[];

PyObject *ct_py_tensor_ufunc(PyObject *self, PyObject *args, PyObject *kwargs);

/* ---- frombuffer.c ---- */

extern PyMethodDef ct_py_frombuffer_functions[];
