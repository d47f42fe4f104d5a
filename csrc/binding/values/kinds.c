/* Telling what an object is, and sharing the memory of one that is an array. */
#include "binding/values/values.h"

/* Whether `object` is a column or a table of pandas, polars or Arrow, which may hold nulls. */
static bool is_tabular(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    return PyObject_HasAttrString(type, "null_count") || PyObject_HasAttrString(type, "isna") ||
           PyObject_HasAttrString(type, "column_names");
}

static bool is_sparse_table(PyObject *object) {
    if (!is_tabular(object)) return false;
    CT_REF(PyObject) answer = ct_py_call_adapter("is_sparse", object, NULL, NULL);
    if (!answer) PyErr_Clear();
    return answer == Py_True;
}

static bool is_sparse_tensor(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    if (PyObject_HasAttrString(type, "nnz")) return true;
    if (!PyObject_HasAttrString(type, "to_sparse_csr")) return false;
    CT_REF(PyObject) layout = PyObject_GetAttrString(object, "layout"); /* torch has one type */
    CT_REF(PyObject) name = layout ? PyObject_Str(layout) : NULL;
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    if (!text) PyErr_Clear();
    return text && strstr(text, "sparse");
}

bool ct_py_is_any_sparse(PyObject *object) {
    if (PyArray_CheckExact(object) || ct_py_tensor_array(object)) return false;
    return is_sparse_tensor(object) || is_sparse_table(object);
}

ct_py_operand_kind ct_py_kind_of(PyObject *object) {
    if (ct_py_is_sparse(object)) return CT_IS_SPARSE;
    if (PyFloat_Check(object) || PyLong_Check(object) || PyComplex_Check(object) ||
        PyArray_IsScalar(object, Number) || PyArray_IsScalar(object, Bool))
        return CT_IS_SCALAR;
    if (PyArray_Check(object) || PyList_Check(object) || PyTuple_Check(object) ||
        ct_py_tensor_array(object))
        return CT_IS_DENSE;
    if (ct_py_is_any_sparse(object)) return CT_IS_SPARSE;
    PyObject *type = (PyObject *)Py_TYPE(object);
    /* An array type with functions of its own, such as Dask's, decides for itself. */
    bool is_plain_array = PyObject_HasAttrString(type, "__array__") &&
                          !PyObject_HasAttrString(type, "__array_function__") &&
                          !PyArray_IsScalar(object, Generic);
    return is_plain_array ? CT_IS_DENSE : CT_IS_FOREIGN;
}

bool ct_py_is_array_like(PyObject *object) {
    if (PyArray_Check(object) || ct_py_tensor_array(object)) return true;
    if (PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) ||
        PyUnicode_Check(object) || PyFloat_Check(object) || PyArray_IsScalar(object, Generic))
        return false;
    if (PyObject_CheckBuffer(object)) return true;
    if (is_sparse_tensor(object)) return false;
    return PyObject_HasAttrString(object, "__dlpack__") ||
           PyObject_HasAttrString(object, "__array__") ||
           PyObject_HasAttrString(object, "__array_interface__");
}

static PyArrayObject *exact_ndarray(PyObject *object, ct_py_copy copy) {
    int flags = NPY_ARRAY_ENSUREARRAY | (copy == CT_COPY_NEVER ? NPY_ARRAY_ENSURENOCOPY : 0);
    return (PyArrayObject *)PyArray_FromAny(object, NULL, 0, 0, flags, NULL);
}

static PyArrayObject *read_tabular(PyObject *object) {
    CT_REF(PyObject) read = ct_py_find_adapter("to_array");
    CT_REF(PyObject) array = read ? PyObject_CallFunctionObjArgs(read, object, NULL) : NULL;
    return array ? exact_ndarray(array, CT_COPY_IF_NEEDED) : NULL;
}

static PyArrayObject *share_memory(PyObject *object, ct_py_copy copy, const char *what) {
    if (PyArray_CheckExact(object)) return (PyArrayObject *)Py_NewRef(object);
    PyArrayObject *inside = ct_py_tensor_array(object);
    if (inside) return (PyArrayObject *)PyArray_View(inside, NULL, NULL);
    if (PyArray_Check(object)) {
        if (!PyObject_HasAttrString(object, "mask")) return exact_ndarray(object, copy);
        PyErr_Format(PyExc_TypeError,
                     "%s is a masked array, whose mask would be lost: call "
                     "filled() on it first",
                     what);
        return NULL;
    }
    if (PyObject_CheckBuffer(object)) {
        /* Given `bytes` directly, numpy would make one string of them. */
        CT_REF(PyObject) memory = PyMemoryView_FromObject(object);
        return memory ? exact_ndarray(memory, copy) : NULL;
    }
    if (copy != CT_COPY_NEVER && is_tabular(object)) return read_tabular(object);
    if (PyObject_HasAttrString(object, "__dlpack__")) return ct_py_from_dlpack(object, what);
    return exact_ndarray(object, copy);
}

PyArrayObject *ct_py_share_array_like(PyObject *object, ct_py_copy copy, const char *what) {
    PyArrayObject *array = share_memory(object, copy, what);
    if (array && !PyArray_ISOBJECT(array) &&
        ct_py_check_tensor_descr(PyArray_DESCR(array), what) < 0)
        Py_CLEAR(array);
    return array;
}
