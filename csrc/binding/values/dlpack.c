/* Importing through DLPack. numpy reads the capsule; what is here makes up for its producers. */
#include "binding/values/values.h"

/* Calls a method that only some producers have. NULL, with no exception, if that fails. */
static PyObject *ask(PyObject *producer, const char *method) {
    PyObject *answer = PyObject_CallMethod(producer, method, NULL);
    if (!answer && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    return answer;
}

/* An ndarray over a torch tensor; NULL with no exception for any other producer, and for a tensor
 * that DLPack will refuse too. Unlike a capsule, numpy() makes torch refuse to resize the storage,
 * and holds that storage when the tensor is given another. */
static PyObject *read_torch(PyObject *producer, const char *what) {
    CT_REF(PyObject) negated = ask(producer, "is_neg");
    if (negated != Py_True) return negated ? ask(producer, "numpy") : NULL;
    /* torch negates lazily, and its capsule would leave that out. */
    return PyErr_Format(PyExc_TypeError,
                        "%s is a lazily negated view: call resolve_neg() on it first", what);
}

/* onnxruntime's values may hold strings, which DLPack lacks; and before 1.32, it exports bools as
 * uint8. */
static bool holds(PyObject *producer, const char *onnx_type) {
    CT_REF(PyObject) type = ask(producer, "data_type");
    return type && PyUnicode_Check(type) && PyUnicode_CompareWithASCIIString(type, onnx_type) == 0;
}

static PyObject *read_capsule(PyObject *producer, const char *what) {
    CT_REF(PyObject) numpy = PyImport_ImportModule("numpy");
    PyObject *array = numpy ? PyObject_CallMethod(numpy, "from_dlpack", "(O)", producer) : NULL;
    if (array ||
        !(PyErr_ExceptionMatches(PyExc_BufferError) || PyErr_ExceptionMatches(PyExc_RuntimeError)))
        return array;
    CT_REF(PyObject) type = NULL;
    CT_REF(PyObject) reason = NULL;
    CT_REF(PyObject) traceback = NULL;
    PyErr_Fetch(&type, &reason, &traceback);
    if (holds(producer, "tensor(string)")) return PyObject_CallMethod(producer, "numpy", NULL);
    if (PyErr_Occurred()) return NULL;
    return PyErr_Format(PyExc_TypeError, "%s cannot be read through DLPack: %S", what, reason);
}

/* The capsule of an onnxruntime value does not hold the ndarray that the value was made over; only
 * the Python object does. So the result is a view whose base holds both. */
PyArrayObject *ct_py_from_dlpack(PyObject *producer, const char *what) {
    CT_REF(PyObject) result = read_torch(producer, what);
    if (!result && !PyErr_Occurred()) result = read_capsule(producer, what);
    if (!result) return NULL;
    if (!PyArray_CheckExact(result)) return ct_py_wrong_type(what, "an array", result), NULL;
    PyArrayObject *array = (PyArrayObject *)result;
    bool is_bool = PyArray_TYPE(array) == NPY_UINT8 && holds(producer, "tensor(bool)");
    if (PyErr_Occurred()) return NULL;
    PyArray_Descr *descr = is_bool ? ct_py_descr(CT_BOOL)
                                   : (PyArray_Descr *)Py_NewRef((PyObject *)PyArray_DESCR(array));
    CT_REF(PyObject) view = PyArray_NewFromDescr(
        &PyArray_Type, descr, PyArray_NDIM(array), PyArray_DIMS(array), PyArray_STRIDES(array),
        PyArray_DATA(array), PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE, NULL);
    PyObject *owners = view ? PyTuple_Pack(2, result, producer) : NULL;
    if (!owners || PyArray_SetBaseObject((PyArrayObject *)view, owners) < 0) return NULL;
    return (PyArrayObject *)Py_NewRef(view);
}
