/* Element-wise work. The core lines the operands' values up as plain arrays and numpy does the
 * arithmetic, so every ufunc, dtype and promotion rule is numpy's own. */
#include "binding/sparse/elementwise.h"

#include <math.h>

#include "ops/arithmetic/broadcast.h"
#include "ops/duplicates.h"
#include "ops/filter.h"
#include "ops/reshape.h"

typedef struct {
    ct_py_operand_kind kind;
    PyObject *object; /* owned; NULL for the second operand of a unary operation */
    ct_dense dense;
    int ndim;
    const int64_t *shape;
} operand;

typedef struct {
    operand left, right;
    operand *sparse, *other; /* the first sparse one, and the rest */
    ct_py_shape shape;
} operands;

static void operands_release(operands *both) {
    Py_XDECREF(both->left.object);
    Py_XDECREF(both->right.object);
}

/* `self` is a SparseTensor among the operands. */
static int read_operand(operand *x, PyObject *object, PyObject *self) {
    if (x->kind == CT_IS_SCALAR) {
        x->object = Py_XNewRef(object);
    } else if (x->kind == CT_IS_SPARSE) {
        if (!(x->object = ct_py_as_sparse(ct_py_state_of(self), object))) return -1;
        x->ndim = ct_py_sparse_of(x->object)->ndim;
        x->shape = ct_py_sparse_of(x->object)->shape;
    } else {
        ct_dtype partner = ct_py_sparse_of(self)->values.dtype;
        CT_REF(PyObject) given = ct_py_list_beside(object, partner, "an operand");
        x->object = given ? (PyObject *)ct_py_read_dense(given, "an operand", &x->dense) : NULL;
        if (!x->object) return -1;
        x->ndim = x->dense.ndim;
        x->shape = x->dense.shape;
        if (!x->ndim) x->kind = CT_IS_SCALAR;
    }
    return 0;
}

static int broadcast_shapes(operands *both) {
    const operand *x = &both->left, *y = &both->right;
    int ndim = both->shape.ndim = x->ndim > y->ndim ? x->ndim : y->ndim;
    for (int back = 1; back <= ndim; back++) {
        int64_t m = back <= x->ndim ? x->shape[x->ndim - back] : 1;
        int64_t n = back <= y->ndim ? y->shape[y->ndim - back] : 1;
        both->shape.sides[ndim - back] = m == 1 ? n : m;
        if (m == n || m == 1 || n == 1) continue;
        bool is_column = x->ndim + y->ndim == 3 && x->shape[0] == y->shape[0];
        PyErr_Format(PyExc_ValueError, "shapes %s and %s do not broadcast together%s",
                     ct_format_shape(x->ndim, x->shape).text,
                     ct_format_shape(y->ndim, y->shape).text,
                     is_column ? "; for one number a row, use vector[:, None]" : "");
        return -1;
    }
    return 0;
}

/* ---- Refusing what would turn dense ---- */

static ct_dtype dtype_of(const operand *x) {
    return ct_py_sparse_of(x->object)->values.dtype;
}

/* Whether a scalar is real, and safely away from zero and infinity in whatever it is cast to. */
static bool is_moderate(PyObject *scalar, ct_dtype partner, bool positive) {
    if (!PyFloat_Check(scalar) && !PyLong_Check(scalar) && !PyArray_IsScalar(scalar, Float))
        return false;
    const double within_float16 = 1e4, within_float32 = 1e37;
    double value = PyFloat_AsDouble(scalar);
    double limit = partner == CT_F16 ? within_float16 : within_float32;
    if (PyErr_Occurred()) return PyErr_Clear(), false;
    if (!positive) value = fabs(value);
    return value < limit && value > 1 / limit;
}

/* Scaling by an array touches stored entries alone, as products do, so it never reads the rest. */
static bool scales_entries(const ct_py_operation *operation, const operands *both) {
    return both->other->kind == CT_IS_DENSE &&
           (operation->at_zero == CT_AT_ZERO_PRODUCT ||
            (operation->at_zero == CT_AT_ZERO_QUOTIENT && both->sparse == &both->left));
}

static bool surely_keeps_zeros(const ct_py_operation *operation, const operands *both) {
    const operand *other = both->other;
    ct_py_at_zero at_zero = operation->at_zero;
    if (!other->object || other->kind == CT_IS_SPARSE)
        return at_zero == CT_AT_ZERO_ZERO || at_zero == CT_AT_ZERO_PRODUCT;
    if (other->kind == CT_IS_DENSE) return scales_entries(operation, both);
    if (at_zero == CT_AT_ZERO_ZERO)
        return PyLong_CheckExact(other->object) && PyObject_Not(other->object);
    bool needs_sparse_on_left = at_zero == CT_AT_ZERO_QUOTIENT || at_zero == CT_AT_ZERO_POSITIVE;
    if (needs_sparse_on_left ? other == &both->left : at_zero != CT_AT_ZERO_PRODUCT) return false;
    return is_moderate(other->object, dtype_of(both->sparse), at_zero == CT_AT_ZERO_POSITIVE);
}

static PyObject *zero_for(const operand *x) {
    if (x->kind != CT_IS_SPARSE) return Py_XNewRef(x->object);
    return (PyObject *)ct_py_new_ndarray(dtype_of(x), 1, (int64_t[]){1}, true);
}

/* The operation's value at zeros, without numpy's warnings about dividing by them. */
static PyObject *call_quietly(const ct_py_operation *operation, PyObject *left, PyObject *right) {
    CT_REF(PyObject) numpy = PyImport_ImportModule("numpy");
    CT_REF(PyObject) errstate = numpy ? PyObject_GetAttrString(numpy, "errstate") : NULL;
    CT_REF(PyObject) ignore = errstate ? Py_BuildValue("{ss}", "all", "ignore") : NULL;
    CT_REF(PyObject) nothing = ignore ? PyTuple_New(0) : NULL;
    CT_REF(PyObject) context = nothing ? PyObject_Call(errstate, nothing, ignore) : NULL;
    CT_REF(PyObject) entered = context ? PyObject_CallMethod(context, "__enter__", NULL) : NULL;
    if (!entered) return NULL;
    PyObject *result = operation->call(operation, left, right), *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(PyObject_CallMethod(context, "__exit__", "OOO", Py_None, Py_None, Py_None));
    PyErr_Restore(type, value, traceback);
    return result;
}

/* 1 if the result of an operation, or any of a tuple of them, holds anything but zeros. */
static int has_nonzero(PyObject *result) {
    if (PyTuple_Check(result)) {
        int found = 0;
        for (Py_ssize_t i = 0; !found && i < PyTuple_Size(result); i++)
            found = has_nonzero(PyTuple_GetItem(result, i));
        return found;
    }
    CT_REF(PyObject) array = PyArray_FROM_O(result);
    npy_intp count = array ? PyArray_CountNonzero((PyArrayObject *)array) : -1;
    return count < 0 ? -1 : count > 0;
}

static int check_keeps_zeros(const ct_py_operation *operation, const operands *both) {
    if (surely_keeps_zeros(operation, both)) return 0;
    CT_REF(PyObject) left = zero_for(&both->left);
    CT_REF(PyObject) right = left ? zero_for(&both->right) : NULL;
    if (PyErr_Occurred()) return -1;
    bool quiet = operation->at_zero == CT_AT_ZERO_QUIET || operation->at_zero == CT_AT_ZERO_ZERO;
    CT_REF(PyObject) result = (quiet ? operation->call : call_quietly)(operation, left, right);
    int found = result ? has_nonzero(result) : -1;
    if (found <= 0) return found;
    PyErr_Format(PyExc_TypeError,
                 "'%s' with these operands is not zero where the sparse tensor is, so its result "
                 "would be dense; call toarray() first if you want that",
                 operation->name);
    return -1;
}

/* ---- Lining values up ---- */

/* `out` gets the structure of the result, with the first sparse operand's values, and `others` the
 * other operand's at the same places, unless it is a scalar. */
static ct_status line_up(ct_sparse *out, ct_array *others, const ct_py_operation *operation,
                         const operands *both, ct_error *error) {
    const ct_sparse *a = ct_py_sparse_of(both->sparse->object);
    const operand *other = both->other;
    const ct_py_shape *shape = &both->shape;
    if (other->kind == CT_IS_SCALAR) return ct_sparse_distinct(out, a, a->format, error);
    if (other->kind == CT_IS_DENSE)
        return ct_broadcast_with_dense(out, others, a, &other->dense, shape->ndim, shape->sides,
                                       error);
    return ct_broadcast_with_sparse(out, others, a, ct_py_sparse_of(other->object),
                                    operation->at_zero == CT_AT_ZERO_PRODUCT, shape->ndim,
                                    shape->sides, error);
}

static int64_t work_of(const operands *both) {
    int64_t work = 0;
    for (int side = 0; side < 2; side++) {
        const operand *x = side ? &both->right : &both->left;
        if (x->kind != CT_IS_SPARSE) continue;
        const ct_sparse *a = ct_py_sparse_of(x->object);
        bool repeats = !ct_has_shape(a, both->shape.ndim, both->shape.sides);
        work = repeats ? INT64_MAX : ct_add_sat(work, ct_sparse_work(a));
    }
    return work;
}

/* ---- Results ---- */

static PyObject *without_zeros(PyObject *like, const ct_sparse *result) {
    CT_SCOPED(ct_sparse) nonzero = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(result), ct_sparse_drop_zeros(&nonzero, result, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_result(like, &nonzero);
}

/* `structure` with the values that numpy computed; a tuple of them for a ufunc with several. */
static PyObject *wrap_values(const operands *both, const ct_sparse *structure, PyObject *computed) {
    if (PyTuple_Check(computed)) {
        CT_REF(PyObject) results = PyTuple_New(PyTuple_Size(computed));
        for (Py_ssize_t i = 0; results && i < PyTuple_Size(computed); i++) {
            PyObject *one = wrap_values(both, structure, PyTuple_GetItem(computed, i));
            if (!one || PyTuple_SetItem(results, i, one) < 0) return NULL;
        }
        return Py_XNewRef(results);
    }
    CT_REF(PyObject) array = PyArray_FROM_OF(computed, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED);
    CT_SCOPED(ct_array) values = {0};
    if (!array || ct_py_borrow(&values, (PyArrayObject *)array) < 0) return NULL;
    if (values.length != structure->values.length)
        return PyErr_Format(PyExc_TypeError, "a ufunc must give one value for each element");
    CT_SCOPED(ct_sparse) result = {0};
    ct_sparse_with_values(&result, structure, &values);
    return without_zeros(both->sparse->object, &result);
}

static bool is_scratch(const ct_array *array) {
    return array->buffer && !array->buffer->lender && array->buffer->references == 1;
}

/* Applies the operation to `values`, the first sparse operand's, and `others`. Where it can, it
 * writes over one that was made for this call, which saves the page faults of a new array. */
static PyObject *apply(const ct_py_operation *operation, const operands *both,
                       const ct_array *values, const ct_array *others) {
    bool on_left = both->sparse == &both->left, scalar = both->other->kind == CT_IS_SCALAR;
    bool may_overwrite = operation->in_place && !scalar && others->dtype == values->dtype;
    bool over_mine = may_overwrite && on_left && is_scratch(values);
    bool over_theirs = may_overwrite && !over_mine && is_scratch(others) &&
                       operation->at_zero == CT_AT_ZERO_PRODUCT;
    CT_REF(PyObject) mine = ct_py_view(values, 1, NULL, NULL, over_mine);
    if (!mine) return NULL;
    CT_REF(PyObject) theirs =
        scalar ? Py_XNewRef(both->other->object) : ct_py_view(others, 1, NULL, NULL, over_theirs);
    if (!scalar && !theirs) return NULL;
    if (over_mine) return operation->in_place(mine, theirs);
    if (over_theirs) return operation->in_place(theirs, mine);
    return on_left ? operation->call(operation, mine, theirs)
                   : operation->call(operation, theirs, mine);
}

/* Fills `out` if the core can do the operation on `values` just as numpy would. */
static int try_scaling(ct_array *out, const ct_py_operation *operation, const operands *both,
                       const ct_array *values) {
    PyObject *scalar = both->other->object;
    bool keeps_dtype = !scalar || PyFloat_CheckExact(scalar) || PyLong_CheckExact(scalar);
    if (operation->scaling == CT_NO_SCALING || !keeps_dtype ||
        (operation->scaling == CT_OVER && both->sparse != &both->left) ||
        (values->dtype != CT_F32 && values->dtype != CT_F64) ||
        (scalar && !is_moderate(scalar, values->dtype, false)))
        return 0;
    double number = scalar ? PyFloat_AsDouble(scalar) : 1;
    ct_error error;
    return CT_RUN(values->length, ct_scale_values(out, values, operation->scaling, number, &error),
                  &error);
}

static PyObject *compute(const ct_py_operation *operation, const operands *both) {
    CT_SCOPED(ct_sparse) structure = {0};
    CT_SCOPED(ct_array) others = {0}, scaled = {0};
    ct_error error;
    if (CT_RUN(work_of(both), line_up(&structure, &others, operation, both, &error), &error) < 0)
        return NULL;
    if (try_scaling(&scaled, operation, both, &structure.values) < 0) return NULL;
    if (scaled.buffer) {
        ct_array_release(&structure.values);
        structure.values = ct_array_move(&scaled);
        return ct_py_sparse_result(both->sparse->object, &structure);
    }
    CT_REF(PyObject) computed = apply(operation, both, &structure.values, &others);
    return computed ? wrap_values(both, &structure, computed) : NULL;
}

PyObject *ct_py_elementwise(const ct_py_operation *operation, PyObject *left, PyObject *right) {
    CT_SCOPED(operands) both = {.left.kind = ct_py_kind_of(left),
                                .right.kind = right ? ct_py_kind_of(right) : CT_IS_SCALAR};
    PyObject *self = ct_py_is_sparse(left) ? left : right && ct_py_is_sparse(right) ? right : NULL;
    if (!self || both.left.kind == CT_IS_FOREIGN || both.right.kind == CT_IS_FOREIGN)
        Py_RETURN_NOTIMPLEMENTED;
    if (read_operand(&both.left, left, self) < 0 || read_operand(&both.right, right, self) < 0 ||
        broadcast_shapes(&both) < 0)
        return NULL;
    both.sparse = both.left.kind == CT_IS_SPARSE ? &both.left : &both.right;
    both.other = both.left.kind == CT_IS_SPARSE ? &both.right : &both.left;
    if (check_keeps_zeros(operation, &both) < 0) return NULL;
    return compute(operation, &both);
}
