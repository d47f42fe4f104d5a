/* The SparseTensor type, put together from the parts. */
#include "binding/sparse/sparse_type.h"

#include <stdlib.h>

/* Defines gather_<member>: a new table with the items of every part's table, and `spare` zeroed
 * items in front. Like theirs, it ends with an item whose `key` is zero. NULL without memory. */
// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot have them
#define DEFINE_GATHER(type, member, key)                                                           \
    static type *gather_##member(const ct_py_part *const *parts, size_t spare) {                   \
        size_t count = spare;                                                                      \
        for (const ct_py_part *const *part = parts; *part; part++)                                 \
            for (const type *item = (*part)->member; item && item->key; item++)                    \
                count++;                                                                           \
        type *all = calloc(count + 1, sizeof(type));                                               \
        for (count = spare; all && *parts; parts++)                                                \
            for (const type *item = (*parts)->member; item && item->key; item++)                   \
                all[count++] = *item;                                                              \
        return all;                                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_GATHER(PyMethodDef, sparse_methods, ml_name)
DEFINE_GATHER(PyGetSetDef, sparse_attributes, name)
DEFINE_GATHER(PyType_Slot, sparse_slots, slot)

PyTypeObject *ct_py_add_sparse_type(PyObject *module, const ct_py_part *const *parts) {
    /* The type points into these two, so they are made once and never freed. */
    static PyMethodDef *methods;
    static PyGetSetDef *attributes;
    if (!methods) methods = gather_sparse_methods(parts, 0);
    if (!attributes) attributes = gather_sparse_attributes(parts, 0);
    const PyType_Slot own[] = {{Py_tp_dealloc, ct_py_sparse_dealloc},
                               {Py_tp_methods, methods},
                               {Py_tp_getset, attributes}};
    PyType_Slot *slots =
        methods && attributes ? gather_sparse_slots(parts, CT_COUNT_OF(own)) : NULL;
    if (!slots) return (PyTypeObject *)PyErr_NoMemory();
    memcpy(slots, own, sizeof own);
    PyType_Spec spec = {"ctensor.SparseTensor", sizeof(ct_py_sparse), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    PyTypeObject *type = ct_py_add_type(module, &spec);
    free(slots);
    return type;
}
