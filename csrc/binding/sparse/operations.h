/* What the bindings of the everyday operations share. */
#pragma once

#include "binding/binding.h"

/* Reads an axis of a tensor of rank `ndim`, counting a negative one from the end. */
int ct_py_parse_axis(PyObject *object, int ndim, int *axis);

/* The numpy scalar at `item`. */
PyObject *ct_py_scalar(ct_dtype dtype, void *item);

/* A nameless SparseTensor, of the same module as `like`, that takes over `tensor`. */
static inline PyObject *ct_py_sparse_result(PyObject *like, ct_sparse *tensor) {
    return ct_py_sparse_wrap(ct_py_state_of(like), tensor, NULL);
}

/* ---- Element-wise work (elementwise.c) ---- */

/* What is known, without trying, of an operation's value where a sparse operand has no entry. */
typedef enum {
    CT_AT_ZERO_UNKNOWN,
    CT_AT_ZERO_QUIET,    /* trying it raises no floating-point flag */
    CT_AT_ZERO_ZERO,     /* the same, and it is zero if all operands are */
    CT_AT_ZERO_PRODUCT,  /* zero times anything finite */
    CT_AT_ZERO_QUOTIENT, /* zero over anything but zero */
    CT_AT_ZERO_POSITIVE, /* zero if the right operand is positive */
} ct_py_at_zero;

/* An operation on one or two ndarrays or scalars. */
typedef struct ct_py_operation {
    const char *name;
    ct_py_at_zero at_zero;
    PyObject *(*call)(const struct ct_py_operation *operation, PyObject *left, PyObject *right);
    binaryfunc in_place; /* may stand in where both operands have one dtype; may be NULL */
    /* For `call`. */
    binaryfunc binary;
    PyObject *ufunc, *kwargs;
    int comparison;
} ct_py_operation;

/* The operation on operands of which at least one is a SparseTensor; `right` may be NULL. Gives
 * NotImplemented for an operand of a foreign type. */
PyObject *ct_py_elementwise(const ct_py_operation *operation, PyObject *left, PyObject *right);

typedef enum { CT_IS_SPARSE, CT_IS_SCALAR, CT_IS_DENSE, CT_IS_FOREIGN } ct_py_operand_kind;

/* Other libraries' sparse arrays count as sparse. */
ct_py_operand_kind ct_py_kind_of(PyObject *object);

/* ---- Subscripts (subscript.c) ---- */

/* self[key]. */
PyObject *ct_py_subscript(PyObject *self, PyObject *key);
