/* scipy's names that a SparseTensor lacks: each gets an AttributeError that says what to use. */
#include "binding/binding.h"

static const char *const scipy_habits[][2] = {
    {"data", "A.values"},
    {"indptr", "A.indices[\"outer_indices\"]"},
    {"row", "A.asformat(\"coo\").indices[\"coo_indices\"][:, 0]"},
    {"col", "A.asformat(\"coo\").indices[\"coo_indices\"][:, 1]"},
    {"coords", "A.asformat(\"coo\").indices[\"coo_indices\"].T"},
    {"blocksize", "A.block_shape"},
    {"getnnz", "A.nnz or A.count_nonzero(axis)"},
    {"getformat", "A.format"},
    {"get_shape", "A.shape"},
    {"getrow", "A[[i]]"},
    {"getcol", "A[:, [j]]"},
    {"tobsr", "A.asformat(\"block_sparse\", block_shape)"},
    {"tolil", "ctensor.from_rows to build row by row, or A.to_scipy().tolil()"},
    {"todok", "ctensor.from_rows to build row by row, or A.to_scipy().todok()"},
    {"todia", "A.to_scipy().todia()"},
    {"todense", "A.toarray()"},
    {"A", "A.toarray()"},
    {"power", "numpy.power(A, n)"},
    {"maximum", "numpy.maximum(A, B)"},
    {"minimum", "numpy.minimum(A, B)"},
    {"resize", "A[:rows, :columns], or ctensor.hstack and ctensor.vstack to grow"},
    {"setdiag", "A.with_diagonal(values, k), which returns a new tensor"},
    {"sum_duplicates", "A as it is, since duplicates add up in every operation, or A.drop_zeros()"},
    {"sort_indices", "A as it is, since entries may come in any order, or A.drop_zeros()"},
    {"eliminate_zeros", "A.drop_zeros(), which returns a new tensor"},
    {"sorted_indices", "A as it is, since entries may come in any order, or A.drop_zeros()"},
    {"has_sorted_indices", "A as it is: entries may come in any order"},
    {"has_canonical_format", "A as it is: duplicates add up in every operation"},
    {"check_format", "A as it is: every constructor checks in full"},
};

/* scipy has a method for each of these ufuncs. */
static const char *const scipy_ufuncs[] = {"arcsin", "arcsinh",   "arctan",  "arctanh", "ceil",
                                           "conj",   "conjugate", "deg2rad", "expm1",   "floor",
                                           "log1p",  "rad2deg",   "rint",    "sign",    "sin",
                                           "sinh",   "sqrt",      "tan",     "tanh",    "trunc"};

#define NOT_OURS "SparseTensor has no attribute %R, which is scipy's; use "

static PyObject *sparse_getattr(PyObject *self, PyObject *name) {
    PyObject *found = PyObject_GenericGetAttr(self, name);
    if (found || !PyErr_ExceptionMatches(PyExc_AttributeError)) return found;
    for (size_t i = 0; i < CT_COUNT_OF(scipy_habits); i++)
        if (PyUnicode_CompareWithASCIIString(name, scipy_habits[i][0]) == 0)
            return PyErr_Format(PyExc_AttributeError, NOT_OURS "%s", name, scipy_habits[i][1]);
    for (size_t i = 0; i < CT_COUNT_OF(scipy_ufuncs); i++)
        if (PyUnicode_CompareWithASCIIString(name, scipy_ufuncs[i]) == 0)
            return PyErr_Format(PyExc_AttributeError, NOT_OURS "numpy.%U(A)", name, name);
    return NULL;
}

static PyType_Slot slots[] = {{Py_tp_getattro, sparse_getattr}, {0, NULL}};

const ct_py_part ct_py_habits_part = {.sparse_slots = slots};
