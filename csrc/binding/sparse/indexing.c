/* SparseTensor as a container: its elements, and where they are. */
#include "binding/sparse/subscript.h"

#include "formats/convert.h"
#include "ops/filter.h"
#include "ops/lookup.h"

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

/* Fills one CT_I64 array for each axis. */
static ct_status list_nonzero(ct_array *axes, const ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_sparse) kept = {0};
    CT_TRY(ct_sparse_nonzero(&kept, a, error));
    for (int axis = 0; axis < a->ndim; axis++)
        CT_TRY(ct_array_copy(&axes[axis], &kept.coords[axis], CT_I64, error));
    return CT_OK;
}

static PyObject *nonzero(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const ct_sparse *a = ct_py_sparse_of(self);
    CT_SCOPED(ct_sparse) found = {CT_COO, .ndim = a->ndim};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), list_nonzero(found.coords, a, &error), &error) < 0) return NULL;
    CT_REF(PyObject) axes = PyTuple_New(a->ndim);
    for (int axis = 0; axes && axis < a->ndim; axis++) {
        PyObject *view = ct_py_view(&found.coords[axis], 1, NULL, NULL, true);
        if (!view || PyTuple_SetItem(axes, axis, view) < 0) return NULL;
    }
    return Py_XNewRef(axes);
}

static PyMethodDef methods[] = {
    {"nonzero", nonzero, METH_NOARGS,
     "nonzero($self, /)\n--\n\n"
     "The indices of the elements that are not zero, in row-major order: an ndarray for each "
     "axis."},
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
