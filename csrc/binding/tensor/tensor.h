/* Tensor: an ndarray and a name. */
#pragma once

#include "binding/values/values.h"

typedef struct {
    PyObject_HEAD
    PyObject *name; /* str, or NULL */
    /* A view that nothing else holds, so that nobody can change its shape or dtype in place. */
    PyArrayObject *array;
} ct_py_tensor;

static inline PyArrayObject *ct_py_array_of(PyObject *self) {
    return ((ct_py_tensor *)self)->array;
}

/* ---- tensor.c ---- */

/* A Tensor with the name of `self`. Takes over the reference to `array`; passes a NULL through. */
PyObject *ct_py_tensor_like(PyObject *self, PyObject *array);

/* Reads `object` as a shape for `count` elements of `what`. One side may be -1. */
int ct_py_shape_for(PyObject *object, int64_t count, const char *what, ct_py_shape *shape);

/* `array` in the shape that `object` gives: a view where the strides allow one. */
PyArrayObject *ct_py_reshape(PyArrayObject *array, PyObject *object, const char *what);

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
