/* The methods of SparseTensor that change its axes. */
#include "binding/binding.h"

#include "ops/reshape.h"

/* The sides or axes of `method(2, 3)` or `method((2, 3))`, as a tuple. */
static PyObject *spread_arguments(PyObject *args, const char *what) {
    PyObject *first = PyTuple_Size(args) == 1 ? PyTuple_GetItem(args, 0) : NULL;
    bool nested = first && (PyArray_Check(first) ? PyArray_NDIM((PyArrayObject *)first) > 0
                                                 : PySequence_Check(first));
    CT_REF(PyObject) items = PySequence_Tuple(nested ? first : args);
    if (!items || PyTuple_Size(items) <= CT_MAX_RANK) return Py_XNewRef(items);
    return PyErr_Format(PyExc_ValueError, "%s has %zd items; the most is %d", what,
                        PyTuple_Size(items), CT_MAX_RANK);
}

static int check_order(PyObject *kwargs) {
    const char *order = "C";
    CT_REF(PyObject) nothing = PyTuple_New(0);
    if (!nothing || !PyArg_ParseTupleAndKeywords(nothing, kwargs, "|$s:reshape",
                                                 (char *[]){"order", NULL}, &order))
        return -1;
    if (!strcmp(order, "C")) return 0;
    PyErr_Format(PyExc_ValueError,
                 "order must be 'C', not '%s'; for column-major, use A.T.reshape(shape[::-1]).T",
                 order);
    return -1;
}

static PyObject *reshape(PyObject *self, PyObject *args, PyObject *kwargs) {
    if (kwargs && check_order(kwargs) < 0) return NULL;
    if (!PyTuple_Size(args)) return PyErr_Format(PyExc_TypeError, "reshape() needs a shape");
    CT_REF(PyObject) sides = spread_arguments(args, "shape");
    if (!sides) return NULL;
    ct_py_shape shape = {.ndim = (int)PyTuple_Size(sides)};
    for (int axis = 0; axis < shape.ndim; axis++) {
        shape.sides[axis] = PyNumber_AsSsize_t(PyTuple_GetItem(sides, axis), PyExc_OverflowError);
        if (PyErr_Occurred()) return NULL;
    }
    const ct_sparse *a = ct_py_sparse_of(self);
    CT_SCOPED(ct_sparse) result = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_reshape(&result, a, shape.ndim, shape.sides, &error),
               &error) < 0)
        return NULL;
    return ct_py_sparse_result(self, &result);
}

static int parse_order(int *order, int ndim, PyObject *args) {
    Py_ssize_t count = PyTuple_Size(args);
    for (int axis = 0; axis < ndim; axis++)
        order[axis] = ndim - 1 - axis;
    if (count == 0 || (count == 1 && PyTuple_GetItem(args, 0) == Py_None)) return 0;
    CT_REF(PyObject) axes = spread_arguments(args, "axes");
    if (!axes) return -1;
    uint64_t seen = 0;
    for (int axis = 0; PyTuple_Size(axes) == ndim && axis < ndim; axis++) {
        if (ct_py_parse_axis(PyTuple_GetItem(axes, axis), ndim, &order[axis]) < 0) return -1;
        seen |= (uint64_t)1 << order[axis];
    }
    if (PyTuple_Size(axes) == ndim && __builtin_popcountll(seen) == ndim) return 0;
    PyErr_Format(PyExc_ValueError, "axes must name each of the %d axes once, not %R", ndim, axes);
    return -1;
}

static PyObject *transpose(PyObject *self, PyObject *args) {
    const ct_sparse *a = ct_py_sparse_of(self);
    int order[CT_MAX_RANK] = {0};
    CT_SCOPED(ct_sparse) result = {0};
    ct_error error;
    if (parse_order(order, a->ndim, args) < 0 ||
        CT_RUN(ct_sparse_work(a), ct_sparse_permute(&result, a, order, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_result(self, &result);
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

static PyMethodDef methods[] = {
    {"reshape", CT_METHOD(reshape), CT_KEYWORDS,
     "reshape($self, /, *shape, order='C')\n--\n\n"
     "The same elements in row-major order under another shape, as COO. One side may be -1."},
    {"transpose", transpose, METH_VARARGS,
     "transpose($self, /, *axes)\n--\n\n"
     "The tensor with its axes in the order given, or reversed if none is."},
    {"squeeze", CT_METHOD(squeeze), CT_KEYWORDS,
     "squeeze($self, /, axis=None)\n--\n\n"
     "The tensor without its axes of length 1, or without the one given, as COO."},
    {0},
};

const ct_py_part ct_py_axes_part = {.sparse_methods = methods};
