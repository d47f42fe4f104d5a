/* The members of SparseTensor that Dask expects of a chunk. */
#include "binding/binding.h"

/* Above ndarray's 0, so that a sparse chunk decides how a mixed list is joined. */
#define ARRAY_PRIORITY 10.0

static PyObject *array_function(PyObject *self, PyObject *args) {
    return ct_py_call_adapter("array_function", self, args, NULL);
}

static PyObject *squeeze(PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *axis = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:squeeze", (char *[]){"axis", NULL}, &axis))
        return NULL;
    const ct_sparse *a = ct_py_sparse_of(self);
    Py_ssize_t chosen = axis == Py_None ? 0 : PyNumber_AsSsize_t(axis, PyExc_IndexError);
    if (chosen == -1 && PyErr_Occurred()) return NULL;
    if (chosen < 0) chosen += a->ndim;
    if (axis != Py_None && (!ct_in_range(chosen, a->ndim) || a->shape[chosen] != 1))
        return PyErr_Format(PyExc_ValueError, "axis must be one of length 1 in shape %s, not %R",
                            ct_format_shape(a->ndim, a->shape).text, axis);
    ct_py_shape kept = {0};
    for (int i = 0; i < a->ndim; i++)
        if (axis == Py_None ? a->shape[i] != 1 : i != chosen) kept.sides[kept.ndim++] = a->shape[i];
    CT_REF(PyObject) shape = ct_py_shape_tuple(kept.ndim, kept.sides);
    return shape ? PyObject_CallMethod(self, "reshape", "(O)", shape) : NULL;
}

/* A Python int, since the product of the sides may not fit 64 bits. */
static PyObject *get_size(PyObject *self, void *unused) {
    (void)unused;
    const ct_sparse *a = ct_py_sparse_of(self);
    PyObject *size = PyLong_FromLong(1);
    for (int i = 0; size && i < a->ndim; i++) {
        CT_REF(PyObject) before = size;
        CT_REF(PyObject) side = PyLong_FromLongLong(a->shape[i]);
        size = side ? PyNumber_Multiply(before, side) : NULL;
    }
    return size;
}

static PyObject *get_priority(PyObject *self, void *unused) {
    (void)self, (void)unused;
    return PyFloat_FromDouble(ARRAY_PRIORITY);
}

static PyMethodDef methods[] = {
    {"__array_function__", array_function, METH_VARARGS,
     "__array_function__($self, func, types, args, kwargs, /)\n--\n\n"
     "Let numpy.concatenate, hstack, vstack, take and tensordot work without going dense."},
    {"squeeze", CT_METHOD(squeeze), CT_KEYWORDS,
     "squeeze($self, /, axis=None)\n--\n\n"
     "The tensor without its axes of length 1, or without the one given, as COO."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"size", get_size, NULL, "The number of elements, absent ones included; see also nnz.", NULL},
    {"__array_priority__", get_priority, NULL, "Ranks the type above ndarray.", NULL},
    {0},
};

const ct_py_part ct_py_chunks_part = {.sparse_methods = methods, .sparse_attributes = attributes};
