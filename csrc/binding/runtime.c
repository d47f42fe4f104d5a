/* Settings of the whole process: threads, the instruction set, and the hooks that tests use. */
#include "binding/binding.h"

#include <stdlib.h>

#include "base/os.h"
#include "base/pool.h"
#include "kernels/isa.h"

/* threadpoolctl finds these two by name. */
Py_EXPORTED_SYMBOL int ctensor_get_num_threads(void) {
    return ct_get_num_threads();
}

Py_EXPORTED_SYMBOL void ctensor_set_num_threads(int threads) {
    ct_set_num_threads((int)ct_min(ct_max(threads, 1), CT_MAX_THREADS));
}

static PyObject *get_num_threads(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyLong_FromLong(ct_get_num_threads());
}

static PyObject *set_num_threads(PyObject *module, PyObject *args, PyObject *kwargs) {
    (void)module;
    static char *keywords[] = {"n", NULL};
    Py_ssize_t threads;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "n:set_num_threads", keywords, &threads))
        return NULL;
    if (threads < 1)
        return PyErr_Format(PyExc_ValueError, "n must be at least 1, not %zd", threads);
    ctensor_set_num_threads((int)ct_min(threads, INT32_MAX));
    Py_RETURN_NONE;
}

static PyObject *usable_cpus(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyLong_FromLong(ct_usable_cpus());
}

static PyObject *available_isas(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    CT_REF(PyObject) names = PyList_New(0);
    for (int i = 0; names && ct_available_isa(i); i++) {
        CT_REF(PyObject) name = PyUnicode_FromString(ct_available_isa(i)->name);
        if (!name || PyList_Append(names, name) < 0) return NULL;
    }
    return Py_XNewRef(names);
}

static PyObject *get_isa(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyUnicode_FromString(ct_current_isa()->name);
}

static PyObject *set_isa(PyObject *module, PyObject *args) {
    (void)module;
    const char *name;
    ct_error error;
    if (!PyArg_ParseTuple(args, "s", &name) || ct_py_check(ct_choose_isa(name, &error), &error) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *fail_allocation_after(PyObject *module, PyObject *args) {
    (void)module;
    long count;
    if (!PyArg_ParseTuple(args, "l", &count)) return NULL;
    return PyLong_FromLong(ct_fail_allocation_after(count));
}

static PyObject *live_allocations(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyLong_FromLong(ct_live_allocations());
}

/* A setting shared by machines of several kinds should not stop the import on some of them. */
static int obey_environment(PyObject *module, ct_py_state *state) {
    (void)module, (void)state;
    const char *name = getenv("CTENSOR_ISA");
    ct_error error;
    if (!name || !*name || ct_choose_isa(name, &error) == CT_OK) return 0;
    return PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "CTENSOR_ISA is ignored: %s", error.message);
}

static PyMethodDef functions[] = {
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads($module, /)\n--\n\nReturn the most threads that one call may use."},
    {"set_num_threads", CT_METHOD(set_num_threads), CT_KEYWORDS,
     "set_num_threads($module, /, n)\n--\n\n"
     "Set the most threads that one call may use, for the whole process (256 at most).\n\n"
     "The default is CTENSOR_NUM_THREADS, else OMP_NUM_THREADS, else the CPUs that the\n"
     "process may use. Results have the same bits at any count."},
    {"_usable_cpus", usable_cpus, METH_NOARGS, NULL},
    {"_available_isas", available_isas, METH_NOARGS, NULL},
    {"_get_isa", get_isa, METH_NOARGS, NULL},
    {"_set_isa", set_isa, METH_VARARGS, NULL},
    {"_fail_allocation_after", fail_allocation_after, METH_VARARGS, NULL},
    {"_live_allocations", live_allocations, METH_NOARGS, NULL},
    {0},
};

const ct_py_part ct_py_runtime_part = {.functions = functions, .setup = obey_environment};
