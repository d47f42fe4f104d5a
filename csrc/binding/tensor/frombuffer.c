/* frombuffer: a Tensor over raw bytes. */
#include "binding/tensor/tensor.h"

#include <stdio.h>

static PyArray_Descr *item_descr(PyObject *dtype, const char *byteorder) {
    int order = !strcmp(byteorder, "little") ? NPY_LITTLE
                : !strcmp(byteorder, "big")  ? NPY_BIG
                                             : NPY_IGNORE;
    if (order == NPY_IGNORE && strcmp(byteorder, "native") != 0)
        return (PyArray_Descr *)PyErr_Format(
            PyExc_ValueError, "byteorder must be 'native', 'little' or 'big', not '%s'", byteorder);
    CT_REF(PyArray_Descr) descr = ct_py_parse_descr(dtype);
    ct_dtype numeric;
    if (!descr || ct_py_dtype_from_descr(descr, "dtype", &numeric) < 0) return NULL;
    if (order != NPY_IGNORE && descr->byteorder == NPY_OPPBYTE && order != NPY_OPPBYTE)
        return (PyArray_Descr *)PyErr_Format(
            PyExc_ValueError, "dtype %S contradicts byteorder '%s'", descr, byteorder);
    return PyArray_DescrNewByteorder(descr, (char)(order == NPY_NATBYTE ? NPY_NATIVE : order));
}

/* Whether a struct format has an "O" outside its field names, which stand between colons. */
static bool holds_objects(const char *format) {
    for (bool in_name = false; format && *format; format++) {
        in_name ^= *format == ':';
        if (*format == 'O' && !in_name) return true;
    }
    return false;
}

static PyObject *array_over(PyObject *memory, const Py_buffer *bytes, PyArray_Descr *descr,
                            PyObject *sides, bool column_major) {
    if (holds_objects(bytes->format))
        return PyErr_Format(PyExc_TypeError, "buffer must hold bytes or numbers, not objects");
    if (!PyBuffer_IsContiguous(bytes, 'A'))
        return PyErr_Format(PyExc_ValueError,
                            "buffer must be contiguous, since it is never copied");
    Py_ssize_t item_size = PyDataType_ELSIZE(descr);
    if (bytes->len % item_size != 0)
        return PyErr_Format(PyExc_ValueError,
                            "buffer has %zd bytes, which is not a multiple of the %zd of dtype %S",
                            bytes->len, item_size, descr);
    char what[64];
    snprintf(what, sizeof what, "buffer of %zd bytes", bytes->len);
    ct_py_shape shape;
    if (ct_py_shape_for(sides, bytes->len / item_size, what, &shape) < 0) return NULL;

    int flags = (bytes->readonly ? 0 : NPY_ARRAY_WRITEABLE) |
                (column_major ? NPY_ARRAY_F_CONTIGUOUS : NPY_ARRAY_C_CONTIGUOUS);
    Py_INCREF((PyObject *)descr);
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, descr, shape.ndim,
                                           (npy_intp *)shape.sides, NULL, bytes->buf, flags, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(memory)) < 0)
        Py_CLEAR(array);
    return array;
}

static PyObject *frombuffer(PyObject *module, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"buffer", "dtype", "shape", "order", "byteorder", NULL};
    PyObject *buffer, *dtype, *shape;
    const char *order = "C", *byteorder = "native";
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OOO|$ss:frombuffer", keywords, &buffer, &dtype,
                                     &shape, &order, &byteorder))
        return NULL;
    if (strcmp(order, "C") != 0 && strcmp(order, "F") != 0)
        return PyErr_Format(PyExc_ValueError, "order must be 'C' or 'F', not '%s'", order);
    if (!PyObject_CheckBuffer(buffer))
        return ct_py_wrong_type("buffer", "a bytes-like object", buffer), NULL;
    CT_REF(PyArray_Descr) descr = item_descr(dtype, byteorder);
    /* The memoryview pins the bytes: while it lives, a bytearray cannot be resized. */
    CT_REF(PyObject) memory = descr ? PyMemoryView_FromObject(buffer) : NULL;
    Py_buffer bytes;
    if (!memory || PyObject_GetBuffer(memory, &bytes, PyBUF_FULL_RO) < 0) return NULL;
    PyObject *array = array_over(memory, &bytes, descr, shape, *order == 'F');
    PyBuffer_Release(&bytes);
    return ct_py_tensor_wrap(ct_py_module_state(module), (PyArrayObject *)array);
}

PyMethodDef ct_py_frombuffer_functions[] = {
    {"frombuffer", CT_METHOD(frombuffer), CT_KEYWORDS,
     "frombuffer($module, /, buffer, dtype, shape, *, order='C', byteorder='native')\n--\n\n"
     "A Tensor over the bytes of `buffer`, which are never copied and must fill `shape`.\n\n"
     "`order` is 'C' for row-major or 'F' for column-major. `byteorder` is 'native', 'little'\n"
     "or 'big'."},
    {0},
};
