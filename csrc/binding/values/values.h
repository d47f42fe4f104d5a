/* Turning Python values into arrays. */
#pragma once

#include "binding/support/support.h"

#include <float.h>
#include <math.h>

/* ---- Single numbers (numbers.c) ---- */

/* The dtypes of the numbers seen so far, as bit sets. Zeroed, it has seen none. */
typedef struct {
    unsigned of_numpy, of_python;
} ct_py_inference;

/* Takes note of `object`'s dtype. False, with no exception, if it is not a number. */
bool ct_py_infer(ct_py_inference *seen, PyObject *object);

/* The dtype for the numbers seen: float32 for none. */
ct_dtype ct_py_inferred(ct_py_inference seen);

typedef enum {
    CT_FITS,
    CT_TOO_LARGE,
    CT_NOT_WHOLE,
    CT_NOT_REAL,
    CT_NOT_A_NUMBER,
    CT_RAISED, /* the object's own conversion set an exception */
} ct_py_fit;

/* Writes `object` at `to` if it fits `dtype`. Floats are rounded, but never to infinity. */
ct_py_fit ct_py_store_number(ct_dtype dtype, void *to, PyObject *object);

/* The same for a C double. */
ct_py_fit ct_py_store_any_real(ct_dtype dtype, void *to, double value);

/* The usual dtypes go without the general route's casts. */
CT_INLINE ct_py_fit ct_py_store_real(ct_dtype dtype, void *to, double value) {
    if (dtype == CT_F32 && fabs(value) <= FLT_MAX)
        *(float *)to = (float)value;
    else if (dtype == CT_F64)
        *(double *)to = value;
    else if (dtype == CT_I64 && fabs(value) < 0x1p63 && value == (double)(int64_t)value)
        *(int64_t *)to = (int64_t)value;
    else
        return ct_py_store_any_real(dtype, to, value);
    return CT_FITS;
}

/* Whether each of `items` fits `dtype`. If one does not, `*position` is the first such. */
ct_py_fit ct_py_check_fit(ct_dtype dtype, const ct_array *items, int64_t *position);

/* Raises the error for `value`, which is called `where`. Returns -1. */
int ct_py_raise_misfit(ct_py_fit fit, const char *where, PyObject *value, ct_dtype dtype);

/* ---- Kinds of object (kinds.c) ---- */

typedef enum { CT_IS_SPARSE, CT_IS_SCALAR, CT_IS_DENSE, CT_IS_FOREIGN } ct_py_operand_kind;

/* Other libraries' sparse arrays count as sparse. */
ct_py_operand_kind ct_py_kind_of(PyObject *object);

/* Whether `object` is a plan, a sparse tensor of any library, or a frame with sparse columns. */
bool ct_py_is_any_sparse(PyObject *object);

/* Whether `object` has memory of its own: an ndarray, a Tensor, a buffer and the like. */
bool ct_py_is_array_like(PyObject *object);

/* An exact ndarray over the memory of an array-like. Unlike a Tensor, it may hold objects. */
PyArrayObject *ct_py_share_array_like(PyObject *object, ct_py_copy copy, const char *what);

/* ---- Checked casts (casts.c) ---- */

typedef struct {
    char text[400];
} ct_py_place;

/* "what[i][j]", for messages. */
ct_py_place ct_py_format_place(const char *what, int depth, const int64_t *path);

/* `array`, or a copy of it, as a row-major, aligned array of a numeric dtype in native order. */
PyArrayObject *ct_py_plain_array(PyArrayObject *array);

/* A copy of `array` as `descr`, or an error that names the first value that does not fit. */
PyArrayObject *ct_py_cast_checked(PyArrayObject *array, PyArray_Descr *descr, const char *what);

/* ---- DLPack (dlpack.c) ---- */

/* An ndarray over the memory of a DLPack producer, which it keeps alive. */
PyArrayObject *ct_py_from_dlpack(PyObject *producer, const char *what);

/* ---- Nested sequences (nested.c) ---- */

/* A new array of a scalar or of nested sequences. `descr` may be NULL. */
PyArrayObject *ct_py_array_from_nesting(PyObject *root, PyArray_Descr *descr, const char *what);

/* ---- Any values (values.c) ---- */

/* Anything that Tensor takes, as an ndarray, by the package's rules: arrays, buffers and DLPack
 * keep their dtype and memory; Python values give bool, int64, float32, complex64 or text; a value
 * that does not fit `descr` (NULL to infer it) raises. `what` names the argument in messages. */
PyArrayObject *ct_py_as_ndarray(PyObject *object, PyArray_Descr *descr, ct_py_copy copy,
                                const char *what);

/* `object` as a numeric ndarray that is aligned and in native byte order, copied only to make it
 * so, and a view of it that lasts as long as the returned reference. */
PyArrayObject *ct_py_read_dense(PyObject *object, const char *what, ct_dense *view);

/* Whether a float32 that meets `dtype` gives a result in double precision. */
static inline bool ct_py_needs_doubles(ct_dtype dtype) {
    return ct_promote(dtype, CT_C64) == CT_C128;
}

/* `object` itself, unless it is a list or the like that will meet values of dtype `partner` in
 * double precision. Then it is an ndarray whose floats have not been rounded to float32 first. */
PyObject *ct_py_list_beside(PyObject *object, ct_dtype partner, const char *what);
