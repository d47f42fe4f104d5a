/* How a SparseTensor shows itself. The counting is here; the layout is in ctensor._display. */
#include "binding/binding.h"

#include "ops/density.h"

static PyObject *sparse_repr(PyObject *self) {
    return ct_py_call_adapter("to_text", self, NULL, NULL);
}

static PyObject *sparse_repr_html(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ct_py_call_adapter("to_html", self, NULL, NULL);
}

static PyObject *sparse_spy(PyObject *self, PyObject *args, PyObject *kwargs) {
    return ct_py_call_adapter("spy", self, args, kwargs);
}

static PyObject *sparse_bin(PyObject *self, PyObject *args) {
    long long row_step, col_step;
    if (!PyArg_ParseTuple(args, "LL:_bin", &row_step, &col_step)) return NULL;
    if (row_step < 1 || col_step < 1)
        return PyErr_Format(PyExc_ValueError, "steps must be positive, not %R", args);
    const ct_sparse *a = ct_py_sparse_of(self);
    int64_t step[2] = {row_step, col_step}, sides[2];
    ct_picture_shape(a, sides);
    int64_t cells[2] = {ct_ceil_div(sides[0], step[0]), ct_ceil_div(sides[1], step[1])};
    CT_REF(PyArrayObject) counts = ct_py_new_ndarray(CT_I64, 2, cells, true);
    if (!counts) return NULL;
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_bin(PyArray_DATA(counts), a, step, &error), &error) < 0)
        return NULL;
    return Py_NewRef((PyObject *)counts);
}

static PyMethodDef sparse_methods[] = {
    {"_repr_html_", sparse_repr_html, METH_NOARGS,
     "_repr_html_($self, /)\n--\n\nA summary and a picture of the entries, for notebooks."},
    {"spy", CT_METHOD(sparse_spy), CT_KEYWORDS,
     "spy($self, /, ax=None)\n--\n\n"
     "Draw where the non-zero entries are on matplotlib axes, the current ones by default.\n\n"
     "A large tensor is binned and shaded by density. Returns the AxesImage, whose values are\n"
     "the share of each cell that is not zero."},
    {"_bin", sparse_bin, METH_VARARGS,
     "_bin($self, row_step, col_step, /)\n--\n\n"
     "How many non-zero entries lie in each cell of a grid over the last two axes."},
    {0},
};

static PyType_Slot sparse_slots[] = {{Py_tp_repr, sparse_repr}, {0}};

const ct_py_part ct_py_display_part = {.sparse_methods = sparse_methods,
                                       .sparse_slots = sparse_slots};
