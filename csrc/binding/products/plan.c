/* Plan, the result of SparseTensor.optimize(). */
#include "binding/products/products.h"

static const ct_plan *plan_of(PyObject *self) {
    return &((ct_py_plan *)self)->plan;
}

static PyObject *optimize(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ct_py_pack(self);
}

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"A", NULL};
    const ct_py_state *state = PyType_GetModuleState(type);
    PyObject *matrix;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!:Plan", keywords, state->sparse_type,
                                     &matrix))
        return NULL;
    return ct_py_pack(matrix);
}

static PyObject *to_sparse(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ct_py_plan_to_sparse(self);
}

/* The layout is left out of a pickle, so that any later version can open it on any CPU. */
static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return Py_BuildValue("O(N)", Py_TYPE(self), ct_py_plan_to_sparse(self));
}

static PyObject *plan_repr(PyObject *self) {
    const ct_plan *plan = plan_of(self);
    ct_error line;
    ct_describe(&line, "<Plan %s %s, %lld entries: %s; %.2f bytes per entry>",
                ct_format_shape(2, plan->shape).text, ct_dtypes[plan->dtype].name,
                (long long)plan->nnz, ct_describe_plan(plan).text,
                (double)ct_plan_bytes(plan) / (double)ct_max(plan->nnz, 1));
    return PyUnicode_FromString(line.message);
}

static PyObject *refuse_array(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args),
                              PyObject *Py_UNUSED(kwargs)) {
    return PyErr_Format(PyExc_TypeError,
                        "a Plan does not turn dense unasked; call to_sparse().toarray() for that");
}

/* `ndarray @ plan` arrives as numpy.matmul, the only ufunc that a plan takes part in. */
static PyObject *array_ufunc(PyObject *Py_UNUSED(self), PyObject *args, PyObject *kwargs) {
    if (PyTuple_Size(args) != 4 || (kwargs && PyDict_Size(kwargs))) Py_RETURN_NOTIMPLEMENTED;
    CT_REF(PyObject) name = PyObject_GetAttrString(PyTuple_GetItem(args, 0), "__name__");
    if (!name) return NULL;
    if (!PyUnicode_Check(name) || PyUnicode_CompareWithASCIIString(name, "matmul") != 0)
        Py_RETURN_NOTIMPLEMENTED;
    return ct_py_matmul(PyTuple_GetItem(args, 2), PyTuple_GetItem(args, 3));
}

#define GETTER(name) static PyObject *get_##name(PyObject *self, void *Py_UNUSED(closure))

GETTER(shape) {
    return ct_py_shape_tuple(2, plan_of(self)->shape);
}
GETTER(ndim) {
    return PyLong_FromSize_t(CT_COUNT_OF(plan_of(self)->shape));
}
GETTER(dtype) {
    return (PyObject *)ct_py_descr(plan_of(self)->dtype);
}
GETTER(nnz) {
    return PyLong_FromLongLong(plan_of(self)->nnz);
}
GETTER(nbytes) {
    return PyLong_FromLongLong(ct_plan_bytes(plan_of(self)));
}
GETTER(transpose) {
    return ct_py_plan_transposed(self);
}

static PyGetSetDef attributes[] = {
    {"shape", get_shape, NULL, "The matrix's (rows, columns).", NULL},
    {"ndim", get_ndim, NULL, "Always 2.", NULL},
    {"dtype", get_dtype, NULL, "The matrix's numpy dtype, however its values are packed.", NULL},
    {"nnz", get_nnz, NULL, "The number of entries, with duplicates summed.", NULL},
    {"nbytes", get_nbytes, NULL,
     "The bytes of the packed matrix, without copies made on first use, such as T.", NULL},
    {"T", get_transpose, NULL, "The plan of the transpose: packed on first use, then kept.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    CT_PY_OPERATOR_METHODS,
    {"to_sparse", to_sparse, METH_NOARGS,
     "to_sparse($self, /)\n--\n\nReturn the matrix as a new SparseTensor."},
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {"__array__", CT_METHOD(refuse_array), CT_KEYWORDS, NULL},
    {"__array_ufunc__", CT_METHOD(array_ufunc), CT_KEYWORDS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc,
     "Plan(A)\n--\n\n"
     "A snapshot of the sparse matrix A, packed for repeated products.\n\n"
     "It stands in for A in @, spmv, spmm, fully_connected and scipy's solvers. It owns\n"
     "its data, so later changes to A do not reach it. Its repr names the layout."},
    {Py_tp_new, plan_new},
    {Py_tp_dealloc, ct_py_plan_dealloc},
    {Py_tp_repr, plan_repr},
    {Py_tp_methods, methods},
    {Py_tp_getset, attributes},
    {Py_nb_matrix_multiply, ct_py_matmul},
    {0, NULL},
};

static int add_plan_type(PyObject *module, ct_py_state *state) {
    PyType_Spec spec = {"ctensor.Plan", sizeof(ct_py_plan), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    state->plan_type = ct_py_add_type(module, &spec);
    return state->plan_type ? 0 : -1;
}

static PyMethodDef sparse_methods[] = {
    {"optimize", optimize, METH_NOARGS,
     "optimize($self, /)\n--\n\n"
     "Return a Plan: a snapshot of this matrix, packed for repeated products."},
    {0},
};

const ct_py_part ct_py_plan_part = {.sparse_methods = sparse_methods, .setup = add_plan_type};
