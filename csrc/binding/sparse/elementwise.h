/* Element-wise work on sparse tensors, by way of numpy. */
#pragma once

#include "binding/binding.h"

#include "ops/arithmetic/scale.h"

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
    ct_scaling scaling;  /* what the core can do in its place, on floats */
    /* For `call`. */
    binaryfunc binary;
    PyObject *ufunc, *kwargs;
    int comparison;
} ct_py_operation;

/* The operation on operands of which at least one is a SparseTensor; `right` may be NULL. Gives
 * NotImplemented for an operand of a foreign type. */
PyObject *ct_py_elementwise(const ct_py_operation *operation, PyObject *left, PyObject *right);
