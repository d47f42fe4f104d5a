/* The SparseTensor type, put together from the parts. */
#include "binding/sparse/sparse_type.h"

enum { ROOM = 96 };

/* Appends the items of `table`, which may be NULL, up to the one whose `key` is zero. */
#define APPEND(all, count, table, key)                                                             \
    for (int i = 0; (table) && (table)[i].key && (count) < ROOM; i++)                              \
    (all)[(count)++] = (table)[i]

PyTypeObject *ct_py_add_sparse_type(PyObject *module, const ct_py_part *const *parts) {
    /* The type points into these two for as long as it lives. */
    static PyMethodDef methods[ROOM + 1];
    static PyGetSetDef attributes[ROOM + 1];
    PyType_Slot slots[ROOM + 1] = {{Py_tp_dealloc, ct_py_sparse_dealloc},
                                   {Py_tp_methods, methods},
                                   {Py_tp_getset, attributes}};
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
