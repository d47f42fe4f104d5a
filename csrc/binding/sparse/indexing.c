/* SparseTensor as a container: its elements, and where they are. */
#include "binding/sparse/subscript.h"

#include "formats/convert.h"
#include "ops/filter.h"
#include "ops/indexing/diagonal.h"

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
        "assigned or deleted; write to A.values to change stored entries, call with_diagonal, "
        "add a tensor of changes with A + B, or build one with SparseTensor.coo");
    return -1;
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

static PyObject *drop_zeros(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const ct_sparse *a = ct_py_sparse_of(self);
    CT_SCOPED(ct_sparse) result = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_pruned(&result, a, &error), &error) < 0) return NULL;
    return ct_py_sparse_wrap(ct_py_state_of(self), &result, ((ct_py_sparse *)self)->name);
}

/* ---- Diagonals ---- */

static int check_is_matrix(const ct_sparse *a, const char *method) {
    if (a->ndim == 2) return 0;
    PyErr_Format(PyExc_ValueError, "%s() needs a matrix, not shape %s", method,
                 ct_format_shape(a->ndim, a->shape).text);
    return -1;
}

static int read_diagonal(ct_array *out, PyObject *self, bool summed, PyObject *args,
                         PyObject *kwargs) {
    const ct_sparse *a = ct_py_sparse_of(self);
    long long offset = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, summed ? "|L:trace" : "|L:diagonal",
                                     (char *[]){"offset", NULL}, &offset) ||
        check_is_matrix(a, summed ? "trace" : "diagonal") < 0)
        return -1;
    ct_diagonal chosen = ct_diagonal_of(a, offset);
    ct_error error;
    return CT_RUN(ct_add_sat(ct_sparse_work(a), chosen.length),
                  (summed ? ct_sparse_trace : ct_sparse_diagonal)(out, a, chosen, &error), &error);
}

static PyObject *diagonal(PyObject *self, PyObject *args, PyObject *kwargs) {
    CT_SCOPED(ct_array) result = {0};
    if (read_diagonal(&result, self, false, args, kwargs) < 0) return NULL;
    return ct_py_view(&result, 1, NULL, NULL, true);
}

static PyObject *trace(PyObject *self, PyObject *args, PyObject *kwargs) {
    CT_SCOPED(ct_array) result = {0};
    if (read_diagonal(&result, self, true, args, kwargs) < 0) return NULL;
    return ct_py_scalar(result.dtype, result.data);
}

/* A number, or `length` of them, as a plain array of `dtype`. */
static PyArrayObject *read_new_diagonal(PyObject *object, ct_dtype dtype, int64_t length) {
    CT_REF(PyArray_Descr) descr = ct_py_descr(dtype);
    CT_REF(PyArrayObject) values = ct_py_as_ndarray(object, descr, CT_COPY_IF_NEEDED, "values");
    if (!values) return NULL;
    int ndim = PyArray_NDIM(values);
    if (ndim == 0 || (ndim == 1 && PyArray_SIZE(values) == length))
        return ct_py_plain_array(values);
    PyErr_Format(PyExc_ValueError,
                 "values must be a number or have shape (%lld,), as that diagonal does, not %s",
                 (long long)length, ct_format_shape(ndim, (int64_t *)PyArray_DIMS(values)).text);
    return NULL;
}

static PyObject *with_diagonal(PyObject *self, PyObject *args, PyObject *kwargs) {
    const ct_sparse *a = ct_py_sparse_of(self);
    PyObject *object;
    long long k = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|L:with_diagonal",
                                     (char *[]){"values", "k", NULL}, &object, &k) ||
        check_is_matrix(a, "with_diagonal") < 0)
        return NULL;
    if (k != 0 && (k <= -a->shape[0] || k >= a->shape[1]))
        return PyErr_Format(PyExc_ValueError, "k is %lld, which is outside a matrix of shape %s", k,
                            ct_format_shape(2, a->shape).text);
    ct_diagonal chosen = ct_diagonal_of(a, k);
    CT_REF(PyArrayObject) given = read_new_diagonal(object, a->values.dtype, chosen.length);
    if (!given) return NULL;
    ct_array values = {PyArray_DATA(given), NULL, PyArray_SIZE(given), a->values.dtype};
    CT_SCOPED(ct_sparse) result = {0};
    ct_error error;
    if (CT_RUN(ct_add_sat(ct_sparse_work(a), chosen.length),
               ct_sparse_with_diagonal(&result, a, chosen, &values, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_state_of(self), &result, ((ct_py_sparse *)self)->name);
}

static PyMethodDef methods[] = {
    {"nonzero", nonzero, METH_NOARGS,
     "nonzero($self, /)\n--\n\n"
     "The indices of the elements that are not zero, in row-major order: an ndarray for each "
     "axis."},
    {"diagonal", CT_METHOD(diagonal), CT_KEYWORDS,
     "diagonal($self, /, offset=0)\n--\n\n"
     "The elements [i, i + offset] of a matrix, as an ndarray."},
    {"trace", CT_METHOD(trace), CT_KEYWORDS,
     "trace($self, /, offset=0)\n--\n\nThe sum of the elements [i, i + offset] of a matrix."},
    {"with_diagonal", CT_METHOD(with_diagonal), CT_KEYWORDS,
     "with_diagonal($self, /, values, k=0)\n--\n\n"
     "Return a new matrix whose elements [i, i + k] are `values`: a number, or one for each.\n\n"
     "They must fit the dtype, and those that are zero are not stored. The result is sorted and\n"
     "has its duplicates added. The format stays, except that 'block_sparse' gives 'csr'."},
    {"drop_zeros", drop_zeros, METH_NOARGS,
     "drop_zeros($self, /)\n--\n\n"
     "Return a new tensor that stores only the non-zero elements, sorted and with duplicates\n"
     "added. The format stays, except that 'block_sparse' gives 'csr'."},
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
