/* What python/ctensor/_constructors.py builds on. */
#include "binding/binding.h"

#include "ops/builders/diagonals.h"
#include "ops/builders/kron.h"

/* A view of an array in `pair`, which is (offset, values), for as long as that lives. */
static int read_diagonal(ct_diagonal_values *out, PyObject *pair, ct_dtype dtype) {
    long long offset;
    PyArrayObject *array;
    if (!PyTuple_Check(pair)) return ct_py_wrong_type("a diagonal", "a tuple", pair);
    if (!PyArg_ParseTuple(pair, "LO!", &offset, &PyArray_Type, &array)) return -1;
    *out =
        (ct_diagonal_values){offset, {.data = PyArray_DATA(array), .length = PyArray_SIZE(array)}};
    if (ct_py_dtype_from_descr(PyArray_DESCR(array), "a diagonal", &out->values.dtype) < 0)
        return -1;
    if (out->values.dtype == dtype && PyArray_ISCARRAY_RO(array)) return 0;
    return ct_py_wrong_type("a diagonal", "contiguous and of the given dtype", (PyObject *)array);
}

static PyObject *from_diagonals(PyObject *module, PyObject *args) {
    PyObject *pairs;
    long long rows, cols;
    ct_dtype dtype = CT_F64;
    ct_format format = CT_CSR;
    if (!PyArg_ParseTuple(args, "O!(LL)O&O&", &PyTuple_Type, &pairs, &rows, &cols,
                          ct_py_dtype_converter, &dtype, ct_py_format_converter, &format))
        return NULL;
    if (rows < 0 || cols < 0)
        return PyErr_Format(PyExc_ValueError, "shape (%lld, %lld) has a negative side", rows, cols);
    int64_t count = PyTuple_Size(pairs);
    CT_SCOPED(ct_array) room = {0};
    ct_error error;
    if (ct_py_check(ct_array_new(&room, CT_U8, count * (int64_t)sizeof(ct_diagonal_values), &error),
                    &error) < 0)
        return NULL;
    ct_diagonal_values *diagonals = room.data;
    for (int64_t i = 0; i < count; i++)
        if (read_diagonal(&diagonals[i], PyTuple_GetItem(pairs, i), dtype) < 0) return NULL;
    CT_SCOPED(ct_sparse) out = {0};
    const int64_t shape[] = {rows, cols};
    if (CT_RUN(ct_mul_sat(ct_max(rows, cols), count + 1),
               ct_sparse_from_diagonals(&out, format, shape, dtype, diagonals, count, &error),
               &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &out, NULL);
}

static PyObject *kron(PyObject *module, PyObject *args) {
    ct_py_state *state = ct_py_module_state(module);
    PyObject *left, *right;
    if (!PyArg_ParseTuple(args, "O!O!", state->sparse_type, &left, state->sparse_type, &right))
        return NULL;
    const ct_sparse *a = ct_py_sparse_of(left), *b = ct_py_sparse_of(right);
    if (a->values.dtype != b->values.dtype || a->values.dtype == CT_F16)
        return PyErr_Format(PyExc_TypeError, "the factors must have one dtype, and not float16");
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(ct_mul_sat(ct_sparse_work(a), ct_sparse_work(b)), ct_sparse_kron(&out, a, b, &error),
               &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(state, &out, NULL);
}

static PyMethodDef functions[] = {
    {"_from_diagonals", from_diagonals, METH_VARARGS, NULL},
    {"_kron", kron, METH_VARARGS, NULL},
    {0},
};

const ct_py_part ct_py_builders_part = {.functions = functions};
