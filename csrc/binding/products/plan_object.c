/* The life of a Plan object, and what it keeps. */
#include "binding/products/products.h"

/* For each entry, in the units of base/threads.h. */
enum { PACKING_WORK = 8, UNPACKING_WORK = 4 };

void ct_py_plan_dealloc(PyObject *self) {
    ct_plan_release(&((ct_py_plan *)self)->plan);
    for (int kind = 0; kind < CT_KEPT_KINDS; kind++)
        Py_XDECREF(atomic_load(&((ct_py_plan *)self)->kept[kind]));
    ct_py_free_instance(self);
}

const ct_plan *ct_py_plan_of(PyObject *object) {
    bool is_plan = PyType_GetSlot(Py_TYPE(object), Py_tp_dealloc) == (void *)ct_py_plan_dealloc;
    return is_plan ? &((ct_py_plan *)object)->plan : NULL;
}

PyObject *ct_py_pack(PyObject *source) {
    CT_REF(PyObject) self = PyType_GenericAlloc(ct_py_state_of(source)->plan_type, 0);
    if (!self) return NULL;
    ct_plan *plan = &((ct_py_plan *)self)->plan;
    const ct_plan *other = ct_py_plan_of(source);
    ct_error error;
    int failed =
        other ? CT_RUN(PACKING_WORK * other->nnz, ct_plan_transpose(plan, other, &error), &error)
              : CT_RUN(PACKING_WORK * ct_sparse_work(ct_py_sparse_of(source)),
                       ct_plan_new(plan, ct_py_sparse_of(source), &error), &error);
    return failed ? NULL : Py_NewRef(self);
}

PyObject *ct_py_plan_keep(PyObject *plan, ct_py_kept kind, PyObject *(*make)(PyObject *plan)) {
    PyObject *_Atomic *kept = &((ct_py_plan *)plan)->kept[kind];
    if (!atomic_load(kept)) {
        PyObject *none_yet = NULL, *made = make(plan);
        if (!made) return NULL;
        if (!atomic_compare_exchange_strong(kept, &none_yet, made)) Py_DECREF(made);
    }
    return atomic_load(kept);
}

PyObject *ct_py_plan_transposed(PyObject *plan) {
    return Py_XNewRef(ct_py_plan_keep(plan, CT_KEPT_TRANSPOSE, ct_py_pack));
}

PyObject *ct_py_plan_to_sparse(PyObject *plan) {
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(UNPACKING_WORK * ct_py_plan_of(plan)->nnz,
               ct_plan_to_sparse(&out, ct_py_plan_of(plan), &error), &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_state_of(plan), &out, NULL);
}

PyObject *ct_py_as_unpacked(ct_py_state *state, PyObject *object) {
    return ct_py_plan_of(object) ? ct_py_plan_to_sparse(object) : ct_py_as_sparse(state, object);
}
