/* The lowest layer of the binding: the module's state and objects, errors, arguments and ndarrays.
 *
 * Functions that return int give 0, or -1 with an exception set. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL ct_numpy_api
#ifndef CT_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "formats/sparse.h"

/* ---- The module ---- */

typedef struct {
    PyTypeObject *sparse_type, *tensor_type, *plan_type, *sparsity_type;
    PyObject *find_adapter; /* see ct_py_find_adapter */
} ct_py_state;

/* What one file adds to the module and to SparseTensor. Any member may be NULL. */
typedef struct {
    PyMethodDef *functions;
    PyMethodDef *sparse_methods;
    PyGetSetDef *sparse_attributes;
    PyType_Slot *sparse_slots;
    int (*setup)(PyObject *module, ct_py_state *state); /* runs once SparseTensor exists */
} ct_py_part;

static inline ct_py_state *ct_py_module_state(PyObject *module) {
    return PyModule_GetState(module);
}

/* `self` is an instance of one of the module's types, none of which can be subclassed. */
static inline ct_py_state *ct_py_state_of(PyObject *self) {
    return PyType_GetModuleState(Py_TYPE(self));
}

/* Casts for method tables. */
#define CT_METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define CT_KEYWORDS (METH_VARARGS | METH_KEYWORDS)

/* An owned reference that is dropped when its scope ends: CT_REF(PyObject) item = NULL; */
// NOLINTNEXTLINE(bugprone-macro-parentheses): a type cannot have them
#define CT_REF(type) __attribute__((cleanup(ct_py_drop))) type *

static inline void ct_py_drop(void *reference) {
    Py_XDECREF(*(PyObject **)reference);
}

/* ---- Calls into the core and out to Python (calls.c) ---- */

/* Raises the exception that stands for a failed status. */
int ct_py_check(ct_status status, const ct_error *error);

/* Releases the GIL if `work`, in the units of base/threads.h, is worth it. */
PyThreadState *ct_py_unlock(int64_t work);
int ct_py_relock_and_check(PyThreadState *saved, ct_status status, const ct_error *error);

/* Runs a core call, without the GIL if it is large. Evaluates to 0, or to -1 with an exception:
 *     if (CT_RUN(ct_sparse_work(a), ct_sparse_copy(&out, a, &error), &error) < 0) return NULL; */
#define CT_RUN(work, call, error)                                                                  \
    __extension__({                                                                                \
        PyThreadState *run_saved = ct_py_unlock(work);                                             \
        ct_py_relock_and_check(run_saved, (call), (error));                                        \
    })

/* The Python function that python/ctensor/_adapters.py lists under `name`. This is how C code
 * reaches an adapter without the extension importing the package above it. */
PyObject *ct_py_find_adapter(const char *name);

/* Calls that adapter with `self` in front of the arguments, which may be NULL. */
PyObject *ct_py_call_adapter(const char *name, PyObject *self, PyObject *args, PyObject *kwargs);

/* What __reduce__ returns for the call type(self)(*args, name=name). Such a pickle names nothing
 * private, and is validated on loading. `args` is consumed; it and `name` may be NULL. */
PyObject *ct_py_pickle_as_call(PyObject *self, PyObject *args, PyObject *name);

/* Raises TypeError: "<what> must be <expected>, not <type of object>". Returns -1. */
int ct_py_wrong_type(const char *what, const char *expected, PyObject *object);

/* ---- Arguments (arguments.c). The converters are for "O&" and return 1, or 0 on failure. ---- */

typedef enum { CT_COPY_IF_NEEDED, CT_COPY_NEVER, CT_COPY_ALWAYS } ct_py_copy;

typedef struct {
    int ndim;
    int64_t sides[CT_MAX_RANK];
} ct_py_shape;

int ct_py_copy_converter(PyObject *object, void *copy);     /* ct_py_copy */
int ct_py_shape_converter(PyObject *object, void *shape);   /* ct_py_shape, no side negative */
int ct_py_format_converter(PyObject *object, void *format); /* ct_format; None leaves it alone */
int ct_py_name_converter(PyObject *object, void *name);     /* a borrowed str, or NULL for None */

/* Reads a dtype argument, with ONNX's meaning for "float", "double", "int" and "string". */
PyArray_Descr *ct_py_parse_descr(PyObject *object);

/* The same for numeric dtypes only, into a ct_dtype; None leaves it alone. */
int ct_py_dtype_converter(PyObject *object, void *dtype);

/* Reads an axis of a tensor of rank `ndim`, counting a negative one from the end. */
int ct_py_parse_axis(PyObject *object, int ndim, int *axis);

/* Reads `object` as a shape for `count` elements of `what`. One side may be -1. */
int ct_py_shape_for(PyObject *object, int64_t count, const char *what, ct_py_shape *shape);

PyObject *ct_py_shape_tuple(int ndim, const int64_t *shape);

/* ---- ndarrays (arrays.c) ---- */

/* The core's dtype for numpy's, in either byte order; TypeError naming `what` if there is none. */
int ct_py_dtype_from_descr(PyArray_Descr *descr, const char *what, ct_dtype *out);

/* The core's dtype for numpy's, or CT_DTYPE_COUNT. */
ct_dtype ct_py_numeric_dtype(const PyArray_Descr *descr);

static inline bool ct_py_is_text_descr(const PyArray_Descr *descr) {
    int type = descr->type_num;
    return type == NPY_VSTRING || type == NPY_UNICODE || type == NPY_STRING;
}

/* Whether a Tensor can hold this dtype. */
static inline bool ct_py_is_tensor_descr(const PyArray_Descr *descr) {
    return ct_py_numeric_dtype(descr) != CT_DTYPE_COUNT || ct_py_is_text_descr(descr);
}

/* TypeError naming `what` unless it can. */
int ct_py_check_tensor_descr(PyArray_Descr *descr, const char *what);

/* Returns a new reference. */
PyArray_Descr *ct_py_descr(ct_dtype dtype);

/* A new row-major ndarray; MemoryError with the shape and size where it cannot fit. */
PyArrayObject *ct_py_new_ndarray(ct_dtype dtype, int ndim, const int64_t *shape, bool zeroed);

/* The numpy scalar at `item`. */
PyObject *ct_py_scalar(ct_dtype dtype, void *item);

/* An object that keeps the owner of the memory of `array` from resizing it, for as long as it is
 * held. That is a weak reference, which numpy respects even when told to skip its own check. */
PyObject *ct_py_pin(PyArrayObject *array);

/* Makes `out` share the items of a row-major, aligned, native `array` and keep it alive. */
int ct_py_borrow(ct_array *out, PyArrayObject *array);

/* An ndarray over the items of `array` that keeps them alive: 1-D if `shape` is NULL, row-major if
 * `strides` is. It is writable if `writable` and the memory was not lent read-only. */
PyObject *ct_py_view(const ct_array *array, int ndim, const int64_t *shape, const int64_t *strides,
                     bool writable);

/* ---- The objects (objects.c) ---- */

/* Creates a type and adds it to the module. Returns a new reference. */
PyTypeObject *ct_py_add_type(PyObject *module, PyType_Spec *spec);

/* The end of a tp_dealloc. */
void ct_py_free_instance(PyObject *self);

typedef struct {
    PyObject_HEAD
    PyObject *name; /* str, or NULL */
    /* A view that nothing else holds, so that nobody can change its shape or dtype in place. */
    PyArrayObject *array;
    PyObject *pin; /* from ct_py_pin */
} ct_py_tensor;

static inline PyArrayObject *ct_py_array_of(PyObject *self) {
    return ((ct_py_tensor *)self)->array;
}

/* The ndarray inside a Tensor, borrowed; NULL, with no exception, for any other object. */
PyArrayObject *ct_py_tensor_array(PyObject *object);

/* A Tensor over `array`. Takes over the reference, and passes a NULL through. */
PyObject *ct_py_tensor_wrap(ct_py_state *state, PyArrayObject *array);

/* The same with a name, which may be NULL. */
PyObject *ct_py_named_tensor(PyTypeObject *type, PyArrayObject *array, PyObject *name);

/* A Tensor with the name of `self`. Takes over the reference to `array`; passes a NULL through. */
PyObject *ct_py_tensor_like(PyObject *self, PyObject *array);

/* The tp_dealloc of each type, by which its instances are also recognised. */
void ct_py_tensor_dealloc(PyObject *self);
void ct_py_sparse_dealloc(PyObject *self);

typedef struct {
    PyObject_HEAD
    PyObject *name;  /* str, or NULL */
    bool must_share; /* it was made with copy=False */
    ct_sparse tensor;
} ct_py_sparse;

bool ct_py_is_sparse(PyObject *object);

static inline const ct_sparse *ct_py_sparse_of(PyObject *self) {
    return &((ct_py_sparse *)self)->tensor;
}

/* A SparseTensor that takes over the arrays of `tensor`, which must be valid. `name` may be NULL.*/
PyObject *ct_py_sparse_wrap(ct_py_state *state, ct_sparse *tensor, PyObject *name);

/* `object` itself if it is a SparseTensor, else what ctensor.sparse makes of it. */
PyObject *ct_py_as_sparse(ct_py_state *state, PyObject *object);

/* A nameless SparseTensor, of the same module as `like`, that takes over `tensor`. */
static inline PyObject *ct_py_sparse_result(PyObject *like, ct_sparse *tensor) {
    return ct_py_sparse_wrap(ct_py_state_of(like), tensor, NULL);
}
