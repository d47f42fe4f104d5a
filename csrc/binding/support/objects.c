/* Making, recognising and freeing Tensor and SparseTensor objects. */
#include "binding/support/support.h"

PyTypeObject *ct_py_add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, NULL);
    if (type && PyModule_AddType(module, type) < 0) Py_CLEAR(type);
    return type;
}

void ct_py_free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

/* ---- Tensor ---- */

void ct_py_tensor_dealloc(PyObject *self) {
    Py_XDECREF(((ct_py_tensor *)self)->name);
    Py_DECREF(((ct_py_tensor *)self)->pin);
    Py_DECREF((PyObject *)ct_py_array_of(self));
    ct_py_free_instance(self);
}

PyArrayObject *ct_py_tensor_array(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    return PyType_GetSlot(type, Py_tp_dealloc) == ct_py_tensor_dealloc ? ct_py_array_of(object)
                                                                       : NULL;
}

/* A reference to `array`, or to a view of it, that nothing else holds. Takes over the given one. */
static PyArrayObject *unshared(PyArrayObject *array) {
    if (!array || Py_REFCNT((PyObject *)array) == 1) return array;
    CT_REF(PyArrayObject) shared = array;
    return (PyArrayObject *)PyArray_View(shared, NULL, &PyArray_Type);
}

PyObject *ct_py_named_tensor(PyTypeObject *type, PyArrayObject *array, PyObject *name) {
    CT_REF(PyArrayObject) held = unshared(array);
    if (!held) return NULL;
    if (PyArray_NDIM(held) > CT_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "a Tensor has rank %d at most, not %d", CT_MAX_RANK,
                            PyArray_NDIM(held));
    CT_REF(PyObject) pin = ct_py_pin(held);
    ct_py_tensor *tensor = pin ? PyObject_New(ct_py_tensor, type) : NULL;
    if (!tensor) return NULL;
    tensor->pin = Py_NewRef(pin);
    tensor->name = Py_XNewRef(name);
    tensor->array = held;
    held = NULL;
    return (PyObject *)tensor;
}

PyObject *ct_py_tensor_wrap(ct_py_state *state, PyArrayObject *array) {
    return ct_py_named_tensor(state->tensor_type, array, NULL);
}

PyObject *ct_py_tensor_like(PyObject *self, PyObject *array) {
    return ct_py_named_tensor(Py_TYPE(self), (PyArrayObject *)array, ((ct_py_tensor *)self)->name);
}

/* ---- SparseTensor ---- */

void ct_py_sparse_dealloc(PyObject *self) {
    ct_sparse_release(&((ct_py_sparse *)self)->tensor);
    Py_XDECREF(((ct_py_sparse *)self)->name);
    ct_py_free_instance(self);
}

bool ct_py_is_sparse(PyObject *object) {
    return PyType_GetSlot(Py_TYPE(object), Py_tp_dealloc) == (void *)ct_py_sparse_dealloc;
}

PyObject *ct_py_sparse_wrap(ct_py_state *state, ct_sparse *tensor, PyObject *name) {
    ct_py_sparse *self = PyObject_New(ct_py_sparse, state->sparse_type);
    if (!self) return NULL;
    self->name = Py_XNewRef(name);
    self->must_share = false;
    ct_sparse_move(&self->tensor, tensor);
    return (PyObject *)self;
}

PyObject *ct_py_as_sparse(ct_py_state *Py_UNUSED(state), PyObject *object) {
    if (ct_py_is_sparse(object)) return Py_NewRef(object);
    CT_REF(PyObject) convert = ct_py_find_adapter("sparse");
    PyObject *converted = convert ? PyObject_CallFunctionObjArgs(convert, object, NULL) : NULL;
    if (!converted || ct_py_is_sparse(converted)) return converted;
    Py_DECREF(converted);
    ct_py_wrong_type("the operand", "a SparseTensor", object);
    return NULL;
}
