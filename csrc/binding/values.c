#include "binding/binding.h"

PyArrayObject *ct_py_as_ndarray(PyObject *object, PyArray_Descr *descr, ct_py_copy copy,
                                const char *what) {
    (void)what;
    Py_XINCREF((PyObject *)descr);
    int flags = NPY_ARRAY_FORCECAST | NPY_ARRAY_ENSUREARRAY;
    if (copy == CT_COPY_ALWAYS) flags |= NPY_ARRAY_ENSURECOPY;
    return (PyArrayObject *)PyArray_FromAny(object, descr, 0, 0, flags, NULL);
}
