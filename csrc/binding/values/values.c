/* Anything that holds values, as an ndarray: shared where it has memory, and cast with checks. */
#include "binding/values/values.h"

ct_dtype ct_py_numeric_dtype(const PyArray_Descr *descr) {
    int type = descr->type_num;
    if (!PyTypeNum_ISNUMBER(type) || type == NPY_LONGDOUBLE || type == NPY_CLONGDOUBLE)
        return CT_DTYPE_COUNT;
    return ct_dtype_of((ct_kind)descr->kind, (int)PyDataType_ELSIZE(descr));
}

int ct_py_check_tensor_descr(PyArray_Descr *descr, const char *what) {
    if (ct_py_is_tensor_descr(descr)) return 0;
    PyErr_Format(PyExc_TypeError,
                 "%s cannot have dtype %S: expected bool, an integer, float16, float32, float64, "
                 "complex64, complex128 or text",
                 what, descr);
    return -1;
}

bool ct_py_is_any_sparse(PyObject *object) {
    if (PyArray_CheckExact(object) || ct_py_tensor_array(object)) return false;
    PyObject *type = (PyObject *)Py_TYPE(object);
    if (PyObject_HasAttrString(type, "nnz")) return true;
    if (!PyObject_HasAttrString(type, "to_sparse_csr")) return false;
    CT_REF(PyObject) layout = PyObject_GetAttrString(object, "layout"); /* torch has one type */
    CT_REF(PyObject) name = layout ? PyObject_Str(layout) : NULL;
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    if (!text) PyErr_Clear();
    return text && strstr(text, "sparse");
}

bool ct_py_is_array_like(PyObject *object) {
    if (PyArray_Check(object) || ct_py_tensor_array(object)) return true;
    if (PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) ||
        PyUnicode_Check(object) || PyFloat_Check(object) || PyArray_IsScalar(object, Generic))
        return false;
    if (PyObject_CheckBuffer(object)) return true;
    if (ct_py_is_any_sparse(object)) return false;
    return PyObject_HasAttrString(object, "__dlpack__") ||
           PyObject_HasAttrString(object, "__array__") ||
           PyObject_HasAttrString(object, "__array_interface__");
}

static PyArrayObject *exact_ndarray(PyObject *object, ct_py_copy copy) {
    int flags = NPY_ARRAY_ENSUREARRAY | (copy == CT_COPY_NEVER ? NPY_ARRAY_ENSURENOCOPY : 0);
    return (PyArrayObject *)PyArray_FromAny(object, NULL, 0, 0, flags, NULL);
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

static PyArrayObject *cast(PyArrayObject *array, PyArray_Descr *descr, int flags) {
    Py_INCREF((PyObject *)descr);
    return (PyArrayObject *)PyArray_FromAny((PyObject *)array, descr, 0, 0,
                                            flags | NPY_ARRAY_FORCECAST, NULL);
}

PyArrayObject *ct_py_plain_array(PyArrayObject *array) {
    CT_REF(PyArray_Descr) native = ct_py_descr(ct_py_numeric_dtype(PyArray_DESCR(array)));
    return cast(array, native, NPY_ARRAY_CARRAY_RO);
}

/* Names the element of `array` at a row-major position. */
static ct_py_place place_in(PyArrayObject *array, const char *what, int64_t position) {
    int64_t path[NPY_MAXDIMS];
    for (int axis = PyArray_NDIM(array) - 1; axis >= 0; axis--) {
        path[axis] = position % PyArray_DIM(array, axis);
        position /= PyArray_DIM(array, axis);
    }
    return ct_py_format_place(what, PyArray_NDIM(array), path);
}

static PyObject *item_at(PyArrayObject *array, int64_t position) {
    return PyObject_CallMethod((PyObject *)array, "item", "L", (long long)position);
}

static PyArrayObject *cast_numbers(PyArrayObject *array, PyArray_Descr *descr, const char *what) {
    if (PyArray_CanCastTypeTo(PyArray_DESCR(array), descr, NPY_SAFE_CASTING))
        return cast(array, descr, NPY_ARRAY_ENSURECOPY);
    ct_dtype from = ct_py_numeric_dtype(PyArray_DESCR(array)), to = ct_py_numeric_dtype(descr);
    CT_REF(PyArrayObject) plain = ct_py_plain_array(array);
    if (!plain) return NULL;

    ct_array items = {PyArray_DATA(plain), NULL, PyArray_SIZE(plain), from};
    int64_t position = 0;
    ct_py_fit fit = ct_py_check_fit(to, &items, &position);
    if (fit != CT_FITS) {
        CT_REF(PyObject) value = item_at(plain, position);
        if (value) ct_py_raise_misfit(fit, place_in(plain, what, position).text, value, to);
        return NULL;
    }
    if (!ct_is_complex(from) || ct_is_complex(to)) return cast(plain, descr, NPY_ARRAY_ENSURECOPY);
    /* numpy warns when it drops imaginary parts, even zeros. */
    CT_REF(PyObject) real = PyObject_GetAttrString((PyObject *)plain, "real");
    return real ? cast((PyArrayObject *)real, descr, NPY_ARRAY_ENSURECOPY) : NULL;
}

/* numpy cuts text to a fixed width without a word, so see whether it survives the way back. */
static PyArrayObject *cast_text(PyArrayObject *array, PyArray_Descr *descr, const char *what) {
    CT_REF(PyArrayObject) result = cast(array, descr, NPY_ARRAY_ENSURECOPY);
    if (!result || descr->type_num == NPY_VSTRING || PyArray_SIZE(result) == 0)
        return (PyArrayObject *)Py_XNewRef((PyObject *)result);
    CT_REF(PyArrayObject) back = cast(result, PyArray_DESCR(array), 0);
    if (!back) return NULL;
    CT_REF(PyObject) changed = PyObject_RichCompare((PyObject *)back, (PyObject *)array, Py_NE);
    if (!changed) return NULL;
    CT_REF(PyArrayObject) flags =
        (PyArrayObject *)PyArray_ContiguousFromAny(changed, NPY_BOOL, 0, 0);
    if (!flags) return NULL;
    const char *start = PyArray_DATA(flags), *first = memchr(start, 1, PyArray_SIZE(flags));
    if (!first) return (PyArrayObject *)Py_NewRef((PyObject *)result);
    CT_REF(PyObject) value = item_at(array, first - start);
    if (value)
        PyErr_Format(PyExc_ValueError, "%s is %.60R, which does not fit %S: use dtype=\"string\"",
                     place_in(array, what, first - start).text, value, PyArray_DESCR(result));
    return NULL;
}

PyArrayObject *ct_py_cast_checked(PyArrayObject *array, PyArray_Descr *descr, const char *what) {
    bool holds_text = ct_py_numeric_dtype(PyArray_DESCR(array)) == CT_DTYPE_COUNT;
    if (holds_text == ct_py_is_text_descr(descr))
        return holds_text ? cast_text(array, descr, what) : cast_numbers(array, descr, what);
    PyErr_Format(PyExc_TypeError, "%s holds %s, which cannot be stored as %S", what,
                 holds_text ? "text" : "numbers", descr);
    return NULL;
}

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

PyObject *ct_py_list_beside(PyObject *object, ct_dtype partner, const char *what) {
    if ((!PyList_Check(object) && !PyTuple_Check(object)) || ct_promote(partner, CT_C64) != CT_C128)
        return Py_NewRef(object);
    CT_REF(PyArrayObject) inferred = ct_py_array_from_nesting(object, NULL, what);
    if (!inferred && !PyErr_ExceptionMatches(PyExc_OverflowError)) return NULL;
    PyErr_Clear(); /* what is too large for float32 may fit float64 */
    ct_dtype dtype = inferred ? ct_py_numeric_dtype(PyArray_DESCR(inferred)) : CT_F32;
    if (dtype != CT_F32 && dtype != CT_C64) return Py_NewRef((PyObject *)inferred);
    CT_REF(PyArray_Descr) wide = ct_py_descr(ct_promote(dtype, CT_F64));
    return (PyObject *)ct_py_array_from_nesting(object, wide, what);
}
