/* hstack and vstack. */
#include "binding/binding.h"

#include "ops/stack.h"

/* Whether a part is Python numbers, whose precision the other parts decide. Any other tuple is left
 * to ctensor.sparse, since scipy would read it as a shape or as arrays of entries. */
static bool is_plain_numbers(PyObject *part) {
    if (!PyTuple_Check(part)) return PyList_Check(part);
    for (Py_ssize_t i = 0; i < PyTuple_Size(part); i++)
        if (PyFloat_Check(PyTuple_GetItem(part, i)) || PyComplex_Check(PyTuple_GetItem(part, i)))
            return true;
    return PyTuple_Size(part) > 3 && !PyIndex_Check(PyTuple_GetItem(part, 0));
}

/* Converts the parts that are plain numbers, or the others, and promotes `*dtype` with theirs. */
static int convert_parts(ct_py_state *state, PyObject *tensors, PyObject *given, bool plain,
                         ct_dtype *dtype) {
    ct_dtype partner = *dtype;
    for (Py_ssize_t i = 0; i < PyTuple_Size(given); i++) {
        PyObject *part = PyTuple_GetItem(given, i);
        if (is_plain_numbers(part) != plain) continue;
        CT_REF(PyObject) read =
            plain ? ct_py_list_beside(part, partner, "a part") : Py_NewRef(part);
        PyObject *tensor = read ? ct_py_as_sparse(state, read) : NULL;
        if (!tensor || PyTuple_SetItem(tensors, i, tensor) < 0) return -1;
        *dtype = ct_promote(*dtype, ct_py_sparse_of(tensor)->values.dtype);
    }
    return 0;
}

/* A tuple of SparseTensors. */
static PyObject *read_parts(ct_py_state *state, PyObject *parts) {
    ct_py_operand_kind kind = PyList_Check(parts) ? CT_IS_DENSE : ct_py_kind_of(parts);
    if (kind == CT_IS_SPARSE || kind == CT_IS_SCALAR)
        return ct_py_wrong_type("parts", "a sequence of tensors, as in [A, B]", parts), NULL;
    CT_REF(PyObject) given = PySequence_Tuple(parts);
    if (!given) return NULL;
    Py_ssize_t count = PyTuple_Size(given);
    if (!count) return PyErr_Format(PyExc_ValueError, "parts must hold at least one tensor");
    CT_REF(PyObject) tensors = PyTuple_New(count);
    ct_dtype dtype = CT_BOOL;
    if (!tensors || convert_parts(state, tensors, given, false, &dtype) < 0) return NULL;
    ct_dtype without_lists = dtype;
    if (convert_parts(state, tensors, given, true, &dtype) < 0) return NULL;
    /* One list can make the result wider than another was read for. */
    if (ct_py_needs_doubles(dtype) && !ct_py_needs_doubles(without_lists) &&
        convert_parts(state, tensors, given, true, &dtype) < 0)
        return NULL;
    return Py_NewRef(tensors);
}

static PyObject *stack(PyObject *module, PyObject *object, bool vertical) {
    ct_py_state *state = ct_py_module_state(module);
    CT_REF(PyObject) tensors = read_parts(state, object);
    if (!tensors) return NULL;
    int64_t count = PyTuple_Size(tensors), work = 0;
    CT_SCOPED(ct_array) pointers = {0};
    ct_error error;
    if (ct_py_check(ct_array_new(&pointers, CT_U8, count * (int64_t)sizeof(void *), &error),
                    &error) < 0)
        return NULL;
    const ct_sparse **parts = pointers.data;
    int ndim = vertical ? 2 : 1;
    for (int64_t i = 0; i < count; i++) {
        parts[i] = ct_py_sparse_of(PyTuple_GetItem(tensors, i));
        work = ct_add_sat(work, ct_sparse_work(parts[i]));
        if (parts[i]->ndim > ndim) ndim = parts[i]->ndim;
    }
    int axis = !vertical && ndim > 1;
    CT_SCOPED(ct_sparse) result = {0};
    if (CT_RUN(work, ct_sparse_concatenate(&result, parts, count, ndim, axis, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(state, &result, NULL);
}

static PyObject *hstack(PyObject *module, PyObject *parts) {
    return stack(module, parts, false);
}
static PyObject *vstack(PyObject *module, PyObject *parts) {
    return stack(module, parts, true);
}

static PyMethodDef functions[] = {
    {"hstack", hstack, METH_O,
     "hstack($module, parts, /)\n--\n\n"
     "Join sparse or dense tensors side by side into one SparseTensor.\n\n"
     "Among matrices a vector is one column; vectors alone are joined end to end."},
    {"vstack", vstack, METH_O,
     "vstack($module, parts, /)\n--\n\n"
     "Join sparse or dense tensors one above another into one SparseTensor.\n\n"
     "A vector is one row."},
    {0},
};

const ct_py_part ct_py_stacking_part = {.functions = functions};
