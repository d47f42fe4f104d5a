/* The private functions on the hot path of ctensor.onnx. The matrix comes last, so that
 * functools.partial can bind what is known when the model is opened. */
#include "binding/binding.h"

#include "onnx/columns.h"
#include "onnx/ordered.h"
#include "ops/scan.h"

static int check_count(const char *function, Py_ssize_t given, Py_ssize_t expected) {
    if (given == expected) return 0;
    PyErr_Format(PyExc_TypeError, "%s takes %zd arguments, not %zd", function, expected, given);
    return -1;
}

static const ct_sparse *read_csr(PyObject *object) {
    if (ct_py_is_sparse(object) && ct_py_sparse_of(object)->format == CT_CSR)
        return ct_py_sparse_of(object);
    ct_py_wrong_type("matrix", "a CSR SparseTensor", object);
    return NULL;
}

static const ct_sparse *read_float32_csr(PyObject *object) {
    const ct_sparse *a = read_csr(object);
    if (!a || a->values.dtype == CT_F32) return a;
    PyErr_Format(PyExc_TypeError, "matrix must hold float32, not %s",
                 ct_dtypes[a->values.dtype].name);
    return NULL;
}

/* `object`, borrowed, if it is a row-major, aligned, native ndarray of this rank and dtype. */
static PyArrayObject *read_plain(PyObject *object, const char *what, int ndim, ct_dtype dtype) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (PyArray_Check(object) && PyArray_NDIM(array) == ndim && PyArray_ISCARRAY_RO(array)) {
        ct_dtype found;
        if (ct_py_dtype_from_descr(PyArray_DESCR(array), what, &found) < 0) return NULL;
        if (found == dtype) return array;
    }
    PyErr_Format(PyExc_TypeError, "%s must be a contiguous %s ndarray of rank %d", what,
                 ct_dtypes[dtype].name, ndim);
    return NULL;
}

static PyObject *remap_columns(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (check_count("_remap_columns", count, 3) < 0) return NULL;
    PyArrayObject *array = read_plain(args[0], "table", 1, CT_I32);
    const ct_sparse *a = array ? read_csr(args[2]) : NULL;
    if (!a) return NULL;
    long long cols = PyLong_AsLongLong(args[1]);
    if (cols == -1 && PyErr_Occurred()) return NULL;
    if (cols < 0) return PyErr_Format(PyExc_ValueError, "cols must not be negative: %lld", cols);

    ct_array table = {
        .data = PyArray_DATA(array), .length = PyArray_DIM(array, 0), .dtype = CT_I32};
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_remap_columns(&out, a, table, cols, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &out, NULL);
}

static PyObject *put_entries(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (check_count("_put_entries", count, 2) < 0) return NULL;
    const ct_sparse *a = read_csr(args[1]);
    PyArrayObject *out = a ? read_plain(args[0], "out", 2, a->values.dtype) : NULL;
    if (!out || PyArray_FailUnlessWriteable(out, "out") < 0) return NULL;
    if (PyArray_DIM(out, 0) != a->shape[0] || PyArray_DIM(out, 1) != a->shape[1])
        return PyErr_Format(PyExc_ValueError, "out must have shape %s",
                            ct_format_shape(2, a->shape).text);

    void *dense = PyArray_DATA(out);
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_put_entries(dense, a, &error), &error) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyObject *onnx_normalize(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    static const char *const names[] = {
        [CT_ONNX_NORM_MAX] = "MAX", [CT_ONNX_NORM_L1] = "L1", [CT_ONNX_NORM_L2] = "L2"};
    if (check_count("_onnx_normalize", count, 2) < 0) return NULL;
    const char *name = PyUnicode_AsUTF8AndSize(args[0], NULL);
    const ct_sparse *a = name ? read_float32_csr(args[1]) : NULL;
    if (!a) return NULL;
    size_t norm = 0;
    while (norm < CT_COUNT_OF(names) && strcmp(name, names[norm]) != 0)
        norm++;
    if (norm == CT_COUNT_OF(names))
        return PyErr_Format(PyExc_ValueError, "norm must be 'MAX', 'L1' or 'L2', not %R", args[0]);

    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_onnx_normalize(&out, a, (ct_onnx_norm)norm, &error), &error) <
        0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &out, NULL);
}

static PyObject *onnx_matmul(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (check_count("_onnx_matmul", count, 2) < 0) return NULL;
    PyArrayObject *weights = read_plain(args[0], "weights", 2, CT_F32);
    const ct_sparse *a = weights ? read_float32_csr(args[1]) : NULL;
    if (!a) return NULL;
    if (PyArray_DIM(weights, 0) != a->shape[1])
        return PyErr_Format(PyExc_ValueError, "weights must have %lld rows, not %lld",
                            (long long)a->shape[1], (long long)PyArray_DIM(weights, 0));

    int64_t shape[] = {a->shape[0], PyArray_DIM(weights, 1)};
    CT_REF(PyArrayObject) out = ct_py_new_ndarray(CT_F32, 2, shape, false);
    if (!out) return NULL;
    float *results = PyArray_DATA(out);
    const float *data = PyArray_DATA(weights);
    ct_error error;
    if (CT_RUN(ct_mul_sat(ct_sparse_work(a), shape[1]),
               ct_onnx_matmul(results, a, data, shape[1], &error), &error) < 0)
        return NULL;
    return Py_NewRef((PyObject *)out);
}

static PyObject *require_finite(PyObject *Py_UNUSED(module), PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || !PyArray_ISONESEGMENT(array) || !PyArray_ISBEHAVED_RO(array))
        return PyErr_Format(PyExc_TypeError, "array must be a contiguous, aligned ndarray");
    ct_array items = {.data = PyArray_DATA(array), .length = PyArray_SIZE(array)};
    if (ct_py_dtype_from_descr(PyArray_DESCR(array), "array", &items.dtype) < 0) return NULL;
    if (ct_all_finite(&items)) return Py_NewRef(object);
    return PyErr_Format(PyExc_FloatingPointError, "a value is NaN or infinite");
}

/* Copying a dict that has the keys already is much quicker than growing a new one. */
static PyObject *zip_row(PyObject *blank, PyObject *labels, const float *scores) {
    CT_REF(PyObject) row = PyDict_Copy(blank);
    if (!row) return NULL;
    for (Py_ssize_t j = 0, n = PyTuple_Size(labels); j < n; j++) {
        CT_REF(PyObject) score = PyFloat_FromDouble(scores[j]);
        if (!score || PyDict_SetItem(row, PyTuple_GetItem(labels, j), score) < 0) return NULL;
    }
    return Py_NewRef(row);
}

static PyObject *zip_rows(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (check_count("_zip_rows", count, 3) < 0) return NULL;
    PyObject *blank = args[0], *labels = args[1];
    if (!PyDict_CheckExact(blank) || !PyTuple_Check(labels))
        return PyErr_Format(PyExc_TypeError, "blank must be a dict and labels a tuple");
    PyArrayObject *scores = read_plain(args[2], "scores", 2, CT_F32);
    if (!scores) return NULL;
    npy_intp rows = PyArray_DIM(scores, 0), cols = PyArray_DIM(scores, 1);
    if (cols != PyTuple_Size(labels))
        return PyErr_Format(PyExc_ValueError, "ZipMap has %zd labels for %zd scores in a row",
                            PyTuple_Size(labels), (Py_ssize_t)cols);

    const float *data = PyArray_DATA(scores);
    CT_REF(PyObject) list = PyList_New(rows);
    for (npy_intp i = 0; list && i < rows; i++) {
        PyObject *row = PyErr_CheckSignals() < 0 ? NULL : zip_row(blank, labels, data + i * cols);
        if (!row || PyList_SetItem(list, i, row) < 0) return NULL;
    }
    return Py_XNewRef(list);
}

static PyMethodDef functions[] = {
    {"_remap_columns", CT_METHOD(remap_columns), METH_FASTCALL,
     "_remap_columns($module, table, cols, matrix, /)\n--\n\n"
     "Move column j to column table[j] of a matrix cols wide, or drop it where that is -1."},
    {"_put_entries", CT_METHOD(put_entries), METH_FASTCALL,
     "_put_entries($module, out, matrix, /)\n--\n\n"
     "Write the stored values into out, and leave its other elements alone."},
    {"_onnx_normalize", CT_METHOD(onnx_normalize), METH_FASTCALL,
     "_onnx_normalize($module, norm, matrix, /)\n--\n\n"
     "ONNX's Normalizer on the rows of a float32 matrix."},
    {"_onnx_matmul", CT_METHOD(onnx_matmul), METH_FASTCALL,
     "_onnx_matmul($module, weights, matrix, /)\n--\n\n"
     "matrix @ weights in float32, summed in ONNX Runtime's order."},
    {"_require_finite", CT_METHOD(require_finite), METH_O,
     "_require_finite($module, array, /)\n--\n\n"
     "Return a real array, or raise FloatingPointError if it holds NaN or infinity."},
    {"_zip_rows", CT_METHOD(zip_rows), METH_FASTCALL,
     "_zip_rows($module, blank, labels, scores, /)\n--\n\n"
     "ONNX's ZipMap: for each row, a copy of blank in which labels[j] maps to score j."},
    {0},
};

const ct_py_part ct_py_onnx_part = {.functions = functions};
