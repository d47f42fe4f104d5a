#include "binding/values/borrow.h"

int ct_py_refuse_copy(const char *what, const char *because) {
    PyErr_Format(PyExc_ValueError, "copy=False, but %s would have to be copied: %s", what, because);
    return -1;
}

int ct_py_wrong_shape(const char *what, const char *expected, PyArrayObject *array) {
    PyErr_Format(PyExc_ValueError, "%s must have shape %s, not %s", what, expected,
                 ct_format_shape(PyArray_NDIM(array), (int64_t *)PyArray_DIMS(array)).text);
    return -1;
}

/* Borrows `array` as `dtype`, through a plain copy where it is not laid out as the core needs.
 * `or_fortran` also accepts column-major memory. Returns whether the result is that, or -1. */
static int borrow_plain(ct_array *out, PyArrayObject *array, ct_dtype dtype, bool or_fortran,
                        const char *what, ct_py_copy copy) {
    ct_dtype given;
    if (ct_py_dtype_from_descr(PyArray_DESCR(array), what, &given) < 0) return -1;
    bool row_major = PyArray_IS_C_CONTIGUOUS(array);
    bool contiguous = row_major || (or_fortran && PyArray_IS_F_CONTIGUOUS(array));
    if (given == dtype && contiguous && PyArray_ISBEHAVED_RO(array))
        return ct_py_borrow(out, array) < 0 ? -1 : !row_major;
    if (copy == CT_COPY_NEVER)
        return ct_py_refuse_copy(what, given != dtype
                                           ? "indices are shared as uint16, int32 or int64"
                                       : contiguous ? "it is unaligned or in another byte order"
                                                    : "it is not contiguous");
    CT_REF(PyObject) plain =
        PyArray_FromArray(array, ct_py_descr(dtype), NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST);
    return plain ? ct_py_borrow(out, (PyArrayObject *)plain) : -1;
}

static ct_py_copy unless_always(ct_py_copy copy) {
    return copy == CT_COPY_ALWAYS ? CT_COPY_IF_NEEDED : copy;
}

PyArrayObject *ct_py_borrow_values(ct_array *out, PyObject *object, PyObject *dtype,
                                   ct_py_copy copy) {
    bool typed = dtype && dtype != Py_None;
    CT_REF(PyArray_Descr) descr = typed ? ct_py_parse_descr(dtype) : NULL;
    if (typed && !descr) return NULL;
    CT_REF(PyArrayObject) array = ct_py_as_ndarray(object, descr, unless_always(copy), "values");
    ct_dtype own;
    if (!array || ct_py_dtype_from_descr(PyArray_DESCR(array), "values", &own) < 0 ||
        borrow_plain(out, array, own, false, "values", copy) < 0)
        return NULL;
    return (PyArrayObject *)Py_NewRef((PyObject *)array);
}

static int check_fits_int64(PyArrayObject *array, const char *what) {
    CT_REF(PyObject) largest = PyArray_Max(array, NPY_RAVEL_AXIS, NULL);
    int overflow = 0;
    if (!largest || (PyLong_AsLongLongAndOverflow(largest, &overflow) < 0 && !overflow)) return -1;
    if (overflow)
        PyErr_Format(PyExc_ValueError, "%s holds %S, which is out of range", what, largest);
    return overflow ? -1 : 0;
}

int ct_py_borrow_indices(ct_py_indices *out, PyObject *object, const char *what, ct_py_copy copy) {
    bool is_list = PyList_Check(object) || PyTuple_Check(object);
    if (is_list && copy == CT_COPY_NEVER) return ct_py_refuse_copy(what, "it is not an array");
    CT_REF(PyArrayObject) array = ct_py_as_ndarray(object, NULL, unless_always(copy), what);
    if (!array) return -1;
    bool empty = PyArray_SIZE(array) == 0;
    if (!PyArray_ISINTEGER(array) && !empty) {
        PyErr_Format(PyExc_TypeError, "%s must hold integers, not %S", what, PyArray_DESCR(array));
        return -1;
    }
    if (PyArray_NDIM(array) < 1 || PyArray_NDIM(array) > 2)
        return ct_py_wrong_shape(what, "(n,), or (nnz, ndim) for coordinates", array);
    ct_dtype given;
    if (ct_py_dtype_from_descr(PyArray_DESCR(array), what, &given) < 0) return -1;
    if (given == CT_U64 && !empty && check_fits_int64(array, what) < 0) return -1;
    ct_dtype dtype = ct_is_index_dtype(given) ? given : ct_item_size(given) < 4 ? CT_I32 : CT_I64;
    int column_major = borrow_plain(&out->array, array, dtype, true, what, copy);
    out->ndim = PyArray_NDIM(array);
    out->rows = PyArray_DIM(array, 0);
    out->columns = out->ndim == 2 ? PyArray_DIM(array, 1) : 1;
    out->column_major = column_major > 0;
    out->is_callers = !is_list && out->array.data == PyArray_DATA(array);
    return column_major < 0 ? -1 : 0;
}

int ct_py_borrow_index_list(ct_py_indices *out, PyObject *object, const char *what,
                            ct_py_copy copy) {
    if (ct_py_borrow_indices(out, object, what, copy) < 0) return -1;
    if (out->ndim == 1) return 0;
    PyErr_Format(PyExc_ValueError, "%s must have one axis, not shape (%lld, %lld)", what,
                 (long long)out->rows, (long long)out->columns);
    return -1;
}
