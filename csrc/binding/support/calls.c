/* Crossing between Python and the core: errors, the GIL, Ctrl-C, and adapters. */
#include "binding/support/support.h"

#include "base/interrupt.h"
#include "base/os.h"

/* Below this, getting the GIL back from a busy thread would cost more than the call. */
enum { WORK_WORTH_UNLOCKING = 20 * 1000 };

int ct_py_check(ct_status status, const ct_error *error) {
    if (status == CT_OK) return 0;
    if (PyErr_Occurred()) return -1; /* raised by a signal handler */
    PyObject *type = status == CT_WRONG_TYPE     ? PyExc_TypeError
                     : status == CT_OUT_OF_RANGE ? PyExc_IndexError
                     : status == CT_OVERFLOW     ? PyExc_OverflowError
                     : status == CT_NO_MEMORY    ? PyExc_MemoryError
                                                 : PyExc_ValueError;
    PyErr_Format(type, "%s", error->message); /* which replaces bytes that are not UTF-8 */
    return -1;
}

PyThreadState *ct_py_unlock(int64_t work) {
    return work < WORK_WORTH_UNLOCKING ? NULL : PyEval_SaveThread();
}

int ct_py_relock_and_check(PyThreadState *saved, ct_status status, const ct_error *error) {
    if (saved) PyEval_RestoreThread(saved);
    return ct_py_check(status, error);
}

int ct_py_wrong_type(const char *what, const char *expected, PyObject *object) {
    CT_REF(PyObject) name = PyType_GetName(Py_TYPE(object));
    if (name) PyErr_Format(PyExc_TypeError, "%s must be %s, not %U", what, expected, name);
    return -1;
}

PyObject *ct_py_pickle_as_call(PyObject *self, PyObject *args, PyObject *name) {
    CT_REF(PyObject) held = args;
    if (!held || !name) return held ? PyTuple_Pack(2, Py_TYPE(self), held) : NULL;
    CT_REF(PyObject) copyreg = PyImport_ImportModule("copyreg");
    CT_REF(PyObject) create = copyreg ? PyObject_GetAttrString(copyreg, "__newobj_ex__") : NULL;
    return create ? Py_BuildValue("O(OO{sO})", create, Py_TYPE(self), held, "name", name) : NULL;
}

/* ---- Ctrl-C. Python runs signal handlers on its main thread alone, so no other need ask. ---- */

static atomic_ulong main_thread;

static void become_main_thread(void) {
    main_thread = PyThread_get_thread_ident();
}

static bool signal_handler_raised(void) {
    if (PyThread_get_thread_ident() != main_thread) return false;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(gil);
    return raised;
}

static int watch_signals(PyObject *module, ct_py_state *state) {
    (void)module, (void)state;
    CT_REF(PyObject) threading = PyImport_ImportModule("threading");
    CT_REF(PyObject) thread =
        threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    CT_REF(PyObject) ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    if (!ident) return -1;
    main_thread = PyLong_AsUnsignedLongMask(ident);
    ct_after_fork(become_main_thread);
    ct_set_interrupt_check(signal_handler_raised);
    return PyErr_Occurred() ? -1 : 0;
}

/* ---- Adapters ---- */

static PyObject *adapter_finder; /* set once, as the package is imported */

PyObject *ct_py_find_adapter(const char *name) {
    return PyObject_CallFunction(adapter_finder, "s", name);
}

PyObject *ct_py_call_adapter(const char *name, PyObject *self, PyObject *args, PyObject *kwargs) {
    CT_REF(PyObject) adapter = ct_py_find_adapter(name);
    CT_REF(PyObject) first = adapter ? PyTuple_Pack(1, self) : NULL;
    if (!first) return NULL;
    CT_REF(PyObject) all = args ? PySequence_Concat(first, args) : Py_NewRef(first);
    return all ? PyObject_Call(adapter, all, kwargs) : NULL;
}

static PyObject *set_adapter_finder(PyObject *module, PyObject *find) {
    ct_py_state *state = ct_py_module_state(module);
    if (!state->find_adapter) state->find_adapter = Py_NewRef(find);
    if (!adapter_finder) adapter_finder = Py_NewRef(find);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"_set_adapter_finder", set_adapter_finder, METH_O, NULL}, {0}};

const ct_py_part ct_py_calls_part = {.functions = functions, .setup = watch_signals};
