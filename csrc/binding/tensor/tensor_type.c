/* The Tensor type, put together from the other files. */
#include "binding/tensor/tensor.h"

static PyObject *tensor_repr(PyObject *self) {
    return ct_py_call_adapter("to_text", self, NULL, NULL);
}

PyDoc_STRVAR(tensor_doc,
             "Tensor(data, shape=None, dtype=None, *, name=None, copy=None)\n--\n\n"
             "A dense tensor of rank 0 to 32, with an optional name.\n\n"
             "An ndarray, a buffer or a DLPack producer keeps its dtype and shares its memory.\n"
             "Scalars and nested lists give bool, int64, float32, complex64 or text. A value that\n"
             "does not fit `dtype` raises. `shape` rearranges the elements in row-major order.\n"
             "`copy=True` always copies, and `copy=False` raises ValueError rather than copy.");

static int add_tensor_type(PyObject *module, ct_py_state *state) {
    PyType_Slot slots[CT_TENSOR_MAX_SLOTS] = {
        {Py_tp_doc, (void *)tensor_doc},       {Py_tp_new, ct_py_tensor_new},
        {Py_tp_dealloc, ct_py_tensor_dealloc}, {Py_tp_repr, tensor_repr},
        {Py_tp_methods, ct_py_tensor_methods}, {Py_tp_getset, ct_py_tensor_attributes},
    };
    PyType_Slot *end = slots;
    while (end->slot)
        end++;
    for (const PyType_Slot *slot = ct_py_tensor_operator_slots; slot->slot; slot++)
        *end++ = *slot;
    PyType_Spec spec = {"ctensor.Tensor", sizeof(ct_py_tensor), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    state->tensor_type = ct_py_add_type(module, &spec);
    return state->tensor_type ? 0 : -1;
}

const ct_py_part ct_py_tensor_part = {.functions = ct_py_frombuffer_functions,
                                      .setup = add_tensor_type};
