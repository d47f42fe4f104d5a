/* The extension module: it gathers what the other files of the binding offer. */
#define CT_IMPORTS_NUMPY
#include "binding/binding.h"

#include "binding/sparse/sparse_type.h"

/* Each file that offers something defines one ct_py_<name>_part. */
// clang-format off
#define PARTS(X)                                                                                   \
    X(calls) X(runtime) X(tensor) X(construct) X(rows) X(random) X(sparsity) X(attributes)         \
    X(conversions) X(indexing) X(axes) X(arithmetic) X(reductions) X(stacking) X(display)          \
    X(habits) X(products) X(plan) X(nearest) X(onnx) X(trees) X(features) X(readers) X(printers)\
    X(builders) X(unchecked)
// clang-format on

#define DECLARE(name) extern const ct_py_part ct_py_##name##_part;
#define LIST(name) &ct_py_##name##_part,
PARTS(DECLARE)
static const ct_py_part *const parts[] = {PARTS(LIST) NULL};

static int module_exec(PyObject *module) {
    if (PyArray_ImportNumPyAPI() < 0) return -1;
    ct_py_state *state = ct_py_module_state(module);
    state->sparse_type = ct_py_add_sparse_type(module, parts);
    if (!state->sparse_type) return -1;
    for (const ct_py_part *const *part = parts; *part; part++) {
        if ((*part)->functions && PyModule_AddFunctions(module, (*part)->functions) < 0) return -1;
        if ((*part)->setup && (*part)->setup(module, state) < 0) return -1;
    }
    return 0;
}

static int module_traverse(PyObject *module, visitproc visit, void *arg) {
    ct_py_state *state = ct_py_module_state(module);
    Py_VISIT(state->sparse_type);
    Py_VISIT(state->tensor_type);
    Py_VISIT(state->plan_type);
    Py_VISIT(state->sparsity_type);
    Py_VISIT(state->find_adapter);
    return 0;
}

static int module_clear(PyObject *module) {
    ct_py_state *state = ct_py_module_state(module);
    Py_CLEAR(state->sparse_type);
    Py_CLEAR(state->tensor_type);
    Py_CLEAR(state->plan_type);
    Py_CLEAR(state->sparsity_type);
    Py_CLEAR(state->find_adapter);
    return 0;
}

static void module_free(void *module) {
    module_clear(module);
}

static PyModuleDef_Slot module_slots[] = {
    {Py_mod_exec, module_exec},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef module_def = {
    PyModuleDef_HEAD_INIT,
    .m_name = "ctensor._ctensor",
    .m_doc = "The compiled part of ctensor. Import its names from the package.",
    .m_size = sizeof(ct_py_state),
    .m_slots = module_slots,
    .m_traverse = module_traverse,
    .m_clear = module_clear,
    .m_free = module_free,
};

PyMODINIT_FUNC PyInit__ctensor(void) {
    return PyModuleDef_Init(&module_def);
}
