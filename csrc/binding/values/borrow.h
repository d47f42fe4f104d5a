/* The arrays that a caller gives a sparse constructor, shared where `copy` and their layout allow.
 * CT_COPY_ALWAYS shares too: the constructor copies the tensor once it is valid. */
#pragma once

#include "binding/values/values.h"

/* Both raise ValueError and return -1. */
int ct_py_refuse_copy(const char *what, const char *because);
int ct_py_wrong_shape(const char *what, const char *expected, PyArrayObject *array);

/* Borrows the values in row-major order, and returns them as they were shaped. `dtype` is the
 * argument of that name, or NULL. */
PyArrayObject *ct_py_borrow_values(ct_array *out, PyObject *object, PyObject *dtype,
                                   ct_py_copy copy);

/* A list or a table of indices, as uint16, int32 or int64. They are not checked yet. */
typedef struct {
    ct_array array;
    int ndim;
    int64_t rows, columns;
    bool column_major;
    bool is_callers; /* the memory is the caller's, not a conversion */
} ct_py_indices;

static inline void ct_py_indices_release(ct_py_indices *indices) {
    ct_array_release(&indices->array);
}

int ct_py_borrow_indices(ct_py_indices *out, PyObject *object, const char *what, ct_py_copy copy);

/* The same, refusing a table. */
int ct_py_borrow_index_list(ct_py_indices *out, PyObject *object, const char *what,
                            ct_py_copy copy);
