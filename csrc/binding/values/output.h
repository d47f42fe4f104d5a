/* The `out=` argument. */
#pragma once

#include "binding/values/values.h"

typedef struct {
    PyObject *given; /* the caller's ndarray or Tensor, borrowed; NULL where out is None */
    ct_dense view;   /* where the core writes */
} ct_py_output;

/* The writable ndarray that `out` is or holds, borrowed. It must have this shape. */
PyArrayObject *ct_py_output_array(PyObject *out, int ndim, const int64_t *shape);

/* The array that `output->view` describes: a new one for None (zeroed if asked), the caller's, or
 * a plain copy of the caller's where that is unaligned or in another byte order. */
PyArrayObject *ct_py_open_output(ct_py_output *output, PyObject *out, ct_dtype dtype, int ndim,
                                 const int64_t *shape, bool zeroed);

/* Refuses an output that overlaps the arrays of `a`, or `operand`. Either may be NULL. */
int ct_py_check_apart(const ct_py_output *output, const ct_sparse *a, PyArrayObject *operand);

/* The result: the new array, or the caller's object, with any copy written back. */
PyObject *ct_py_close_output(const ct_py_output *output, PyArrayObject *target);
