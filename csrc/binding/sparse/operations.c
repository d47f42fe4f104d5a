#include "binding/sparse/operations.h"

static int axis_error(Py_ssize_t axis, int ndim) {
    CT_REF(PyObject) exceptions = PyImport_ImportModule("numpy.exceptions");
    CT_REF(PyObject) exception =
        exceptions ? PyObject_CallMethod(exceptions, "AxisError", "ni", axis, ndim) : NULL;
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    return -1;
}

int ct_py_parse_axis(PyObject *object, int ndim, int *axis) {
    if (!PyIndex_Check(object) || PyBool_Check(object))
        return ct_py_wrong_type("axis", "an integer", object);
    Py_ssize_t value = PyNumber_AsSsize_t(object, PyExc_OverflowError);
    if (value == -1 && PyErr_Occurred()) return -1;
    if (value < -ndim || value >= ndim) return axis_error(value, ndim);
    *axis = (int)(value < 0 ? value + ndim : value);
    return 0;
}

PyObject *ct_py_scalar(ct_dtype dtype, void *item) {
    CT_REF(PyArray_Descr) descr = ct_py_descr(dtype);
    return PyArray_Scalar(item, descr, NULL);
}
