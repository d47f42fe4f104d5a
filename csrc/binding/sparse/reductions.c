/* SparseTensor's reductions, with numpy's signatures, and the functions built on them. */
#include "binding/binding.h"

#include "binding/values/output.h"
#include "ops/reductions/groups.h"
#include "ops/reductions/normalize.h"
#include "ops/reductions/order.h"
#include "ops/reductions/reduce.h"

typedef struct {
    PyObject *axis, *out;
    ct_reduction how;
    int keepdims;
} request;

/* The usual calls, which the general parser would spend more time on than a small reduction. */
static bool gives_only_axis(PyObject *args, PyObject *kwargs, PyObject **axis) {
    Py_ssize_t count = PyTuple_Size(args) + (kwargs ? PyDict_Size(kwargs) : 0), at = 0;
    PyObject *key, *value;
    if (count != 1) return count == 0;
    if (!kwargs || !PyDict_Next(kwargs, &at, &key, &value))
        value = PyTuple_GetItem(args, 0);
    else if (!PyUnicode_Check(key) || PyUnicode_CompareWithASCIIString(key, "axis"))
        return false;
    *axis = value;
    return true;
}

static int parse_request(request *r, PyObject *args, PyObject *kwargs) {
    ct_reduction *how = &r->how;
    if (gives_only_axis(args, kwargs, &r->axis)) return 1;
    if (how->kind == CT_SUM || how->kind == CT_MEAN)
        return PyArg_ParseTupleAndKeywords(
            args, kwargs, how->kind == CT_SUM ? "|OO&Op:sum" : "|OO&Op:mean",
            (char *[]){"axis", "dtype", "out", "keepdims", NULL}, &r->axis, ct_py_dtype_converter,
            &how->dtype, &r->out, &r->keepdims);
    if (how->kind == CT_VAR || how->kind == CT_STD)
        return PyArg_ParseTupleAndKeywords(
            args, kwargs, how->kind == CT_VAR ? "|OO&Odp:var" : "|OO&Odp:std",
            (char *[]){"axis", "dtype", "out", "ddof", "keepdims", NULL}, &r->axis,
            ct_py_dtype_converter, &how->dtype, &r->out, &how->ddof, &r->keepdims);
    if (how->kind == CT_COUNT_NONZERO || how->kind == CT_SUM_OF_SQUARES)
        return PyArg_ParseTupleAndKeywords(args, kwargs, "|O$p:count_nonzero",
                                           (char *[]){"axis", "keepdims", NULL}, &r->axis,
                                           &r->keepdims);
    static const char *const formats[] = {
        [CT_MAX] = "|OOp:max",        [CT_MIN] = "|OOp:min",  [CT_ARGMAX] = "|OO$p:argmax",
        [CT_ARGMIN] = "|OO$p:argmin", [CT_ANY] = "|OO$p:any", [CT_ALL] = "|OO$p:all"};
    return PyArg_ParseTupleAndKeywords(args, kwargs, formats[how->kind],
                                       (char *[]){"axis", "out", "keepdims", NULL}, &r->axis,
                                       &r->out, &r->keepdims);
}

static int parse_axes(request *r, const ct_sparse *a) {
    bool several = PyTuple_Check(r->axis) && !ct_finds_position(r->how.kind);
    if (r->axis == Py_None) return r->how.axes = ct_all_axes(a), 0;
    for (Py_ssize_t i = 0; i < (several ? PyTuple_Size(r->axis) : 1); i++) {
        int axis;
        if (ct_py_parse_axis(several ? PyTuple_GetItem(r->axis, i) : r->axis, a->ndim, &axis) < 0)
            return -1;
        if (r->how.axes >> axis & 1)
            return PyErr_Format(PyExc_ValueError, "axis %R repeats an axis", r->axis), -1;
        r->how.axes |= (uint64_t)1 << axis;
    }
    return 0;
}

static PyObject *reduce(ct_reduction_kind kind, PyObject *self, PyObject *args, PyObject *kwargs) {
    const ct_sparse *a = ct_py_sparse_of(self);
    request r = {Py_None, Py_None,
                 .how = {kind, .dtype = ct_reduction_dtype(kind, a->values.dtype)}};
    if (!parse_request(&r, args, kwargs) || parse_axes(&r, a) < 0) return NULL;
    ct_py_shape shape = {0};
    for (int axis = 0; axis < a->ndim; axis++) {
        bool reduced = r.how.axes >> axis & 1;
        if (!reduced || r.keepdims) shape.sides[shape.ndim++] = reduced ? 1 : a->shape[axis];
    }
    PyArrayObject *out = NULL; /* as in numpy, it may have any dtype */
    if (r.out != Py_None && !(out = ct_py_output_array(r.out, shape.ndim, shape.sides)))
        return NULL;

    CT_SCOPED(ct_array) result = {0};
    ct_error error;
    int64_t work = ct_add_sat(ct_sparse_work(a), ct_shape_size(shape.ndim, shape.sides));
    if (CT_RUN(work, ct_sparse_reduce(&result, a, &r.how, &error), &error) < 0) return NULL;
    if (!shape.ndim && !out) return ct_py_scalar(result.dtype, result.data);
    CT_REF(PyObject) array = ct_py_view(&result, shape.ndim, shape.sides, NULL, true);
    if (!array || !out) return Py_XNewRef(array);
    return PyArray_CopyInto(out, (PyArrayObject *)array) < 0 ? NULL : Py_NewRef(r.out);
}

#define REDUCTION(name, kind)                                                                      \
    static PyObject *reduce_##name(PyObject *self, PyObject *args, PyObject *kwargs) {             \
        return reduce(kind, self, args, kwargs);                                                   \
    }

REDUCTION(sum, CT_SUM)
REDUCTION(mean, CT_MEAN)
REDUCTION(var, CT_VAR)
REDUCTION(std, CT_STD)
REDUCTION(max, CT_MAX)
REDUCTION(min, CT_MIN)
REDUCTION(argmax, CT_ARGMAX)
REDUCTION(argmin, CT_ARGMIN)
REDUCTION(count_nonzero, CT_COUNT_NONZERO)
REDUCTION(any, CT_ANY)
REDUCTION(all, CT_ALL)
REDUCTION(sum_of_squares, CT_SUM_OF_SQUARES)

#define METHOD(name, parameters, summary)                                                          \
    {                                                                                              \
#name, CT_METHOD(reduce_##name), CT_KEYWORDS,                                              \
            #name                                                                                  \
            "($self, /, axis=None, " parameters ")\n--\n\n" summary                                \
            "\n\nAbsent elements count as zeros. The result is an ndarray or a numpy scalar."      \
    }
#define FOR_SUMS "dtype=None, out=None, keepdims=False"
#define FOR_SPREADS "dtype=None, out=None, ddof=0, keepdims=False"

static PyMethodDef methods[] = {
    METHOD(sum, FOR_SUMS, "The sum over the given axes, or all, added up in 64 bits."),
    METHOD(mean, FOR_SUMS, "The mean over the given axes, or all, added up in 64 bits."),
    METHOD(var, FOR_SPREADS, "The variance over the given axes, or all, divided by n - ddof."),
    METHOD(std, FOR_SPREADS, "The standard deviation over the given axes, or all."),
    METHOD(max, "out=None, keepdims=False", "The largest element over the given axes, or all."),
    METHOD(min, "out=None, keepdims=False", "The smallest element over the given axes, or all."),
    METHOD(argmax, "out=None, *, keepdims=False",
           "The index of the first largest element along an axis, or in row-major order."),
    METHOD(argmin, "out=None, *, keepdims=False",
           "The index of the first smallest element along an axis, or in row-major order."),
    METHOD(count_nonzero, "*, keepdims=False",
           "How many elements over the given axes, or all, are not zero."),
    METHOD(any, "out=None, *, keepdims=False",
           "Whether some element over the given axes is not zero."),
    METHOD(all, "out=None, *, keepdims=False", "Whether no element over the given axes is zero."),
    {"_sum_of_squares", CT_METHOD(reduce_sum_of_squares), CT_KEYWORDS, NULL},
    {0},
};

/* ---- Functions that work along one axis ---- */

/* `object` as a SparseTensor, and its axis: by default 1, or a vector's only one. */
static PyObject *read_along(PyObject *module, PyObject *object, PyObject *given_axis, int *axis) {
    CT_REF(PyObject) tensor = ct_py_as_sparse(ct_py_module_state(module), object);
    if (!tensor) return NULL;
    const ct_sparse *a = ct_py_sparse_of(tensor);
    if (a->ndim != 1 && a->ndim != 2)
        return PyErr_Format(PyExc_ValueError, "A must be a matrix or a vector, not of shape %s",
                            ct_format_shape(a->ndim, a->shape).text);
    *axis = a->ndim - 1;
    return given_axis && ct_py_parse_axis(given_axis, a->ndim, axis) < 0 ? NULL : Py_NewRef(tensor);
}

static PyObject *normalize(PyObject *module, PyObject *args, PyObject *kwargs) {
    static const char *const norms[] = {
        [CT_NORM_L1] = "l1", [CT_NORM_L2] = "l2", [CT_NORM_MAX] = "max"};
    PyObject *object, *given_axis = NULL;
    const char *name = "l2";
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|sO:normalize",
                                     (char *[]){"A", "norm", "axis", NULL}, &object, &name,
                                     &given_axis))
        return NULL;
    size_t norm = 0;
    while (norm < CT_COUNT_OF(norms) && strcmp(name, norms[norm]) != 0)
        norm++;
    if (norm == CT_COUNT_OF(norms))
        return PyErr_Format(PyExc_ValueError, "norm must be 'l1', 'l2' or 'max', not '%s'", name);
    int axis = 0;
    CT_REF(PyObject) tensor = read_along(module, object, given_axis, &axis);
    if (!tensor) return NULL;
    const ct_sparse *a = ct_py_sparse_of(tensor);
    CT_SCOPED(ct_sparse) result = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_normalize(&result, a, (ct_norm)norm, axis, &error),
               &error) < 0)
        return NULL;
    return ct_py_sparse_result(tensor, &result);
}

static PyObject *top_k(PyObject *module, PyObject *args, PyObject *kwargs) {
    PyObject *object, *given_axis = NULL;
    long long k;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OL|O:top_k", (char *[]){"A", "k", "axis", NULL},
                                     &object, &k, &given_axis))
        return NULL;
    if (k < 0) return PyErr_Format(PyExc_ValueError, "k must be at least 0, not %lld", k);
    int axis = 0;
    CT_REF(PyObject) tensor = read_along(module, object, given_axis, &axis);
    if (!tensor) return NULL;
    const ct_sparse *a = ct_py_sparse_of(tensor);
    CT_SCOPED(ct_sparse) result = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_top_k(&result, a, k, axis, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_result(tensor, &result);
}

static PyMethodDef functions[] = {
    {"normalize", CT_METHOD(normalize), CT_KEYWORDS,
     "normalize($module, /, A, norm='l2', axis=1)\n--\n\n"
     "Scale each row (or with axis=0, each column) to a norm of 1: 'l1', 'l2' or 'max'.\n\n"
     "Rows of zeros stay so. Integers and bools give float64. A vector is scaled as a whole."},
    {"top_k", CT_METHOD(top_k), CT_KEYWORDS,
     "top_k($module, /, A, k, axis=1)\n--\n\n"
     "Keep the k largest non-zero entries of each row (or with axis=0, each column).\n\n"
     "The shape stays. Of equal values the first wins, and NaN is the largest."},
    {0},
};

const ct_py_part ct_py_reductions_part = {.functions = functions, .sparse_methods = methods};
