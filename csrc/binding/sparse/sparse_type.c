/* The life of a SparseTensor object, and its type, put together from the parts. */
#include "binding/sparse/sparse_type.h"

static void sparse_dealloc(PyObject *self) {
    ct_sparse_release(&((ct_py_sparse *)self)->tensor);
    Py_XDECREF(((ct_py_sparse *)self)->name);
    ct_py_free_instance(self);
}

bool ct_py_is_sparse(PyObject *object) {
    return PyType_GetSlot(Py_TYPE(object), Py_tp_dealloc) == (void *)sparse_dealloc;
}

PyObject *ct_py_sparse_wrap(ct_py_state *state, ct_sparse *tensor, PyObject *name) {
    ct_py_sparse *self = PyObject_New(ct_py_sparse, state->sparse_type);
    if (!self) return NULL;
    self->name = Py_XNewRef(name);
    ct_sparse_move(&self->tensor, tensor);
    return (PyObject *)self;
}

PyObject *ct_py_as_sparse(ct_py_state *state, PyObject *object) {
    if (ct_py_is_sparse(object)) return Py_NewRef(object);
    CT_REF(PyObject) convert = PyObject_CallFunction(state->find_adapter, "s", "sparse");
    PyObject *converted = convert ? PyObject_CallFunctionObjArgs(convert, object, NULL) : NULL;
    if (!converted || ct_py_is_sparse(converted)) return converted;
    Py_DECREF(converted);
    ct_py_wrong_type("the operand", "a SparseTensor", object);
    return NULL;
}

enum { ROOM = 96 };

/* Appends the items of `table`, which may be NULL, up to the one whose `key` is zero. */
#define APPEND(all, count, table, key)                                                             \
    for (int i = 0; (table) && (table)[i].key && (count) < ROOM; i++)                              \
    (all)[(count)++] = (table)[i]

PyTypeObject *ct_py_add_sparse_type(PyObject *module, const ct_py_part *const *parts) {
    /* The type points into these two for as long as it lives. */
    static PyMethodDef methods[ROOM + 1];
    static PyGetSetDef attributes[ROOM + 1];
    PyType_Slot slots[ROOM + 1] = {
        {Py_tp_dealloc, sparse_dealloc}, {Py_tp_methods, methods}, {Py_tp_getset, attributes}};
    int method_count = 0, attribute_count = 0, slot_count = 3;
    for (; *parts; parts++) {
        APPEND(methods, method_count, (*parts)->sparse_methods, ml_name);
        APPEND(attributes, attribute_count, (*parts)->sparse_attributes, name);
        APPEND(slots, slot_count, (*parts)->sparse_slots, slot);
    }
    PyType_Spec spec = {"ctensor.SparseTensor", sizeof(ct_py_sparse), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    return ct_py_add_type(module, &spec);
}
