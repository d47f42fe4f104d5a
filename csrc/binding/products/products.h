/* What SparseTensor and Plan share as the sparse side of a product. */
#pragma once

#include "binding/binding.h"

#include "ops/product/plan.h"

/* ---- plan_object.c ---- */

/* What a Plan makes on first use, and then keeps. None refers back, so there is no cycle. */
typedef enum {
    CT_KEPT_TRANSPOSE,  /* a Plan */
    CT_KEPT_MATRIX,     /* a SparseTensor, for the products that the plan does not suit */
    CT_KEPT_SEARCHABLE, /* a capsule of what matmul_top_k prepares */
    CT_KEPT_KINDS,
} ct_py_kept;

typedef struct {
    PyObject_HEAD
    ct_plan plan;
    PyObject *_Atomic kept[CT_KEPT_KINDS];
} ct_py_plan;

/* A borrowed reference to what `make(plan)` returned when it was first asked for. */
PyObject *ct_py_plan_keep(PyObject *plan, ct_py_kept kind, PyObject *(*make)(PyObject *plan));

/* The Plan of a SparseTensor, or of the transpose of a Plan. */
PyObject *ct_py_pack(PyObject *source);
void ct_py_plan_dealloc(PyObject *self);

/* The plan inside a Plan; NULL, with no exception, for any other object. */
const ct_plan *ct_py_plan_of(PyObject *object);

/* The Plan of the transpose, which is packed on first use and then kept. */
PyObject *ct_py_plan_transposed(PyObject *plan);

/* The SparseTensor that a Plan stands for. */
PyObject *ct_py_plan_to_sparse(PyObject *plan);

/* ct_py_as_sparse, which here takes a Plan too. */
PyObject *ct_py_as_unpacked(ct_py_state *state, PyObject *object);

/* ---- products.c ---- */

/* left @ right, where either is a SparseTensor or a Plan. May return NotImplemented. */
PyObject *ct_py_matmul(PyObject *left, PyObject *right);

/* matvec and its relatives, by which scipy's solvers know a linear operator. */
PyObject *ct_py_matvec(PyObject *self, PyObject *x);
PyObject *ct_py_rmatvec(PyObject *self, PyObject *x);

#define CT_PY_OPERATOR_METHOD(name, function, what)                                                \
    {                                                                                              \
        name, function, METH_O,                                                                    \
            name "($self, x, /)\n--\n\nReturn " what ". scipy's solvers call this."                \
    }

#define CT_PY_OPERATOR_METHODS                                                                     \
    CT_PY_OPERATOR_METHOD("matvec", ct_py_matvec, "self @ x"),                                     \
        CT_PY_OPERATOR_METHOD("matmat", ct_py_matvec, "self @ x"),                                 \
        CT_PY_OPERATOR_METHOD("rmatvec", ct_py_rmatvec, "the conjugate transpose times x"),        \
        CT_PY_OPERATOR_METHOD("rmatmat", ct_py_rmatvec, "the conjugate transpose times x")
