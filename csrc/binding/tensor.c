#include "binding/binding.h"

const ct_py_part ct_py_tensor_part = {0};

PyArrayObject *ct_py_tensor_array(PyObject *object) {
    (void)object;
    return NULL;
}

PyObject *ct_py_tensor_wrap(ct_py_state *state, PyArrayObject *array) {
    (void)state;
    return (PyObject *)array;
}
