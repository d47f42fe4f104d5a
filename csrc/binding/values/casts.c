/* Casts between ndarrays that refuse to change a value. */
#include "binding/values/values.h"

#include <inttypes.h>
#include <stdio.h>

ct_py_place ct_py_format_place(const char *what, int depth, const int64_t *path) {
    ct_py_place place;
    size_t used = (size_t)snprintf(place.text, sizeof place.text, "%s", what);
    for (int i = 0; i < depth && used < sizeof place.text; i++)
        used +=
            (size_t)snprintf(place.text + used, sizeof place.text - used, "[%" PRId64 "]", path[i]);
    return place;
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
