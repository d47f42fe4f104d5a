/* Anything that holds values, as an ndarray: shared where it has memory, and cast with checks. */
#include "binding/values/values.h"

static PyArrayObject *from_values(PyObject *object, PyArray_Descr *descr, ct_py_copy copy,
                                  const char *what) {
    if (copy != CT_COPY_NEVER) return ct_py_array_from_nesting(object, descr, what);
    PyErr_Format(PyExc_ValueError,
                 "copy=False, but %s needs a copy: it holds Python values, not an array's memory",
                 what);
    return NULL;
}

/* "U" and "S" with no width stand for any width. */
static bool has_descr(PyArrayObject *array, PyArray_Descr *descr) {
    return PyArray_EquivTypes(PyArray_DESCR(array), descr) ||
           (PyArray_TYPE(array) == descr->type_num && PyDataType_ISUNSIZED(descr));
}

PyArrayObject *ct_py_as_ndarray(PyObject *object, PyArray_Descr *descr, ct_py_copy copy,
                                const char *what) {
    if (descr && ct_py_check_tensor_descr(descr, what) < 0) return NULL;
    if (!ct_py_is_array_like(object)) return from_values(object, descr, copy, what);
    CT_REF(PyArrayObject) array = ct_py_share_array_like(object, copy, what);
    if (!array) return NULL;
    if (PyArray_ISOBJECT(array)) return from_values((PyObject *)array, descr, copy, what);
    if (!descr || has_descr(array, descr)) {
        if (copy == CT_COPY_ALWAYS) return (PyArrayObject *)PyArray_NewCopy(array, NPY_KEEPORDER);
        return (PyArrayObject *)Py_NewRef((PyObject *)array);
    }
    if (copy != CT_COPY_NEVER) return ct_py_cast_checked(array, descr, what);
    PyErr_Format(PyExc_ValueError, "copy=False, but %s needs a copy to turn from %S into %S", what,
                 PyArray_DESCR(array), descr);
    return NULL;
}

PyArrayObject *ct_py_read_dense(PyObject *object, const char *what, ct_dense *view) {
    CT_REF(PyArrayObject) array = ct_py_as_ndarray(object, NULL, CT_COPY_IF_NEEDED, what);
    if (!array || ct_py_dtype_from_descr(PyArray_DESCR(array), what, &view->dtype) < 0) return NULL;
    if (PyArray_NDIM(array) > CT_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "%s has %d axes; the most is %d", what, PyArray_NDIM(array),
                     CT_MAX_RANK);
        return NULL;
    }
    PyObject *plain = PyArray_ISBEHAVED_RO(array)
                          ? Py_NewRef((PyObject *)array)
                          : PyArray_FromArray(array, ct_py_descr(view->dtype), NPY_ARRAY_ALIGNED);
    if (!plain) return NULL;
    PyArrayObject *result = (PyArrayObject *)plain;
    view->data = PyArray_DATA(result);
    view->ndim = PyArray_NDIM(result);
    for (int axis = 0; axis < view->ndim; axis++) {
        view->shape[axis] = PyArray_DIM(result, axis);
        view->strides[axis] = PyArray_STRIDE(result, axis);
    }
    return result;
}

static bool holds_python_numbers(PyObject *object) {
    if (PyArray_Check(object)) return PyArray_ISOBJECT((PyArrayObject *)object);
    if (PyList_Check(object) || PyTuple_Check(object)) return true;
    return PySequence_Check(object) && !ct_py_is_array_like(object) && !ct_py_is_any_sparse(object);
}

PyObject *ct_py_list_beside(PyObject *object, ct_dtype partner, const char *what) {
    if (!holds_python_numbers(object) || !ct_py_needs_doubles(partner)) return Py_NewRef(object);
    CT_REF(PyArrayObject) inferred = ct_py_array_from_nesting(object, NULL, what);
    if (!inferred && !PyErr_ExceptionMatches(PyExc_OverflowError)) return NULL;
    PyErr_Clear(); /* what is too large for float32 may fit float64 */
    ct_dtype dtype = inferred ? ct_py_numeric_dtype(PyArray_DESCR(inferred)) : CT_F32;
    if (dtype != CT_F32 && dtype != CT_C64) return Py_NewRef((PyObject *)inferred);
    CT_REF(PyArray_Descr) wide = ct_py_descr(ct_promote(dtype, CT_F64));
    return (PyObject *)ct_py_array_from_nesting(object, wide, what);
}
