/* SparseTensor as a container, and the methods that change its axes. */
#include "binding/operations.h"

#include "formats/convert.h"
#include "ops/lookup.h"
#include "ops/reshape.h"

static Py_ssize_t length(PyObject *self) {
    return ct_py_sparse_of(self)->shape[0];
}

static PyObject *item(PyObject *self, Py_ssize_t i) {
    if (i < 0) return PyErr_Format(PyExc_IndexError, "index out of bounds for axis 0");
    CT_REF(PyObject) index = PyLong_FromSsize_t(i);
    return index ? ct_py_subscript(self, index) : NULL;
}

/* Converts once to a format in which each step costs only its own row. */
static PyObject *iterate(PyObject *self) {
    const ct_sparse *a = ct_py_sparse_of(self);
    if (a->format == CT_CSR) return PySeqIter_New(self);
    CT_SCOPED(ct_sparse) sorted = {0};
    ct_format format = a->format == CT_COO ? CT_COO : CT_CSR;
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_canonical(&sorted, a, format, &error), &error) < 0)
        return NULL;
    CT_REF(PyObject) rows = ct_py_sparse_result(self, &sorted);
    return rows ? PySeqIter_New(rows) : NULL;
}

static int refuse_assignment(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(key),
                             PyObject *Py_UNUSED(value)) {
    PyErr_SetString(
        PyExc_TypeError,
        "the structure of a SparseTensor cannot change, so its elements cannot be "
        "assigned or deleted; write to A.values to change stored entries, add a tensor "
        "of changes with A + B, or collect entries and build one with SparseTensor.coo");
    return -1;
}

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

static PyObject *diagonal(PyObject *self, PyObject *args, PyObject *kwargs) {
    const ct_sparse *a = ct_py_sparse_of(self);
    long long offset = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|L:diagonal", (char *[]){"offset", NULL},
                                     &offset))
        return NULL;
    if (a->ndim != 2)
        return PyErr_Format(PyExc_ValueError, "diagonal() needs a matrix, not shape %s",
                            ct_format_shape(a->ndim, a->shape).text);
    CT_SCOPED(ct_array) result = {0};
    ct_error error;
    int64_t work = ct_add_sat(ct_sparse_work(a), ct_min(a->shape[0], a->shape[1]));
    if (CT_RUN(work, ct_sparse_diagonal(&result, a, offset, &error), &error) < 0) return NULL;
    return ct_py_view(&result, 1, NULL, NULL, true);
}

static PyMethodDef methods[] = {
    {"reshape", CT_METHOD(reshape), CT_KEYWORDS,
     "reshape($self, /, *shape, order='C')\n--\n\n"
     "The same elements in row-major order under another shape, as COO. One side may be -1."},
    {"transpose", transpose, METH_VARARGS,
     "transpose($self, /, *axes)\n--\n\n"
     "The tensor with its axes in the order given, or reversed if none is."},
    {"diagonal", CT_METHOD(diagonal), CT_KEYWORDS,
     "diagonal($self, /, offset=0)\n--\n\n"
     "The elements [i, i + offset] of a matrix, as an ndarray."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_mp_subscript, ct_py_subscript},
    {Py_mp_ass_subscript, refuse_assignment},
    {Py_sq_length, length},
    {Py_sq_item, item},
    {Py_tp_iter, iterate},
    {0},
};

const ct_py_part ct_py_indexing_part = {.sparse_methods = methods, .sparse_slots = slots};
