/* SparseTensor's operators, ufuncs and comparisons. */
#include "binding/sparse/elementwise.h"

#include "formats/convert.h"
#include "ops/arithmetic/align.h"
#include "ops/reshape.h"
#include "ops/scan.h"

/* ---- Operators: numpy's own, on the values ---- */

static PyObject *call_binary(const ct_py_operation *operation, PyObject *left, PyObject *right) {
    return operation->binary(left, right);
}

#define BINARY(slot, symbol, knowledge, function, in_place_function, scaling)                      \
    static PyObject *slot(PyObject *left, PyObject *right) {                                       \
        ct_py_operation operation = {symbol,  knowledge,           call_binary, in_place_function, \
                                     scaling, .binary = (function)};                               \
        return ct_py_elementwise(&operation, left, right);                                         \
    }

#define UNARY(slot, symbol, knowledge, function, how)                                              \
    static PyObject *call_##slot(const ct_py_operation *operation, PyObject *x, PyObject *none) {  \
        (void)operation, (void)none;                                                               \
        return function(x);                                                                        \
    }                                                                                              \
    static PyObject *slot(PyObject *self) {                                                        \
        return ct_py_elementwise(                                                                  \
            &(ct_py_operation){symbol, knowledge, .call = call_##slot, .scaling = (how)}, self,    \
            NULL);                                                                                 \
    }

static PyObject *raise_to(PyObject *base, PyObject *exponent) {
    return PyNumber_Power(base, exponent, Py_None);
}

BINARY(any_add, "+", CT_AT_ZERO_ZERO, PyNumber_Add, PyNumber_InPlaceAdd, CT_NO_SCALING)
BINARY(any_subtract, "-", CT_AT_ZERO_ZERO, PyNumber_Subtract, PyNumber_InPlaceSubtract,
       CT_NO_SCALING)
BINARY(multiply, "*", CT_AT_ZERO_PRODUCT, PyNumber_Multiply, PyNumber_InPlaceMultiply, CT_TIMES)
BINARY(divide, "/", CT_AT_ZERO_QUOTIENT, PyNumber_TrueDivide, NULL, CT_OVER)
BINARY(floor_divide, "//", CT_AT_ZERO_QUOTIENT, PyNumber_FloorDivide, NULL, CT_NO_SCALING)
BINARY(modulo, "%", CT_AT_ZERO_QUOTIENT, PyNumber_Remainder, NULL, CT_NO_SCALING)
BINARY(plain_power, "**", CT_AT_ZERO_POSITIVE, raise_to, NULL, CT_NO_SCALING)
BINARY(bitwise_and, "&", CT_AT_ZERO_PRODUCT, PyNumber_And, PyNumber_InPlaceAnd, CT_NO_SCALING)
BINARY(bitwise_or, "|", CT_AT_ZERO_ZERO, PyNumber_Or, PyNumber_InPlaceOr, CT_NO_SCALING)
BINARY(bitwise_xor, "^", CT_AT_ZERO_ZERO, PyNumber_Xor, PyNumber_InPlaceXor, CT_NO_SCALING)
BINARY(shift_left, "<<", CT_AT_ZERO_ZERO, PyNumber_Lshift, NULL, CT_NO_SCALING)
BINARY(shift_right, ">>", CT_AT_ZERO_ZERO, PyNumber_Rshift, NULL, CT_NO_SCALING)
UNARY(negative, "-", CT_AT_ZERO_ZERO, PyNumber_Negative, CT_NO_SCALING)
UNARY(positive, "+", CT_AT_ZERO_ZERO, PyNumber_Positive, CT_NO_SCALING)
UNARY(absolute, "abs", CT_AT_ZERO_ZERO, PyNumber_Absolute, CT_ABSOLUTE)
UNARY(invert, "~", CT_AT_ZERO_QUIET, PyNumber_Invert, CT_NO_SCALING)

/* Sums of float matrices are common enough to have a single pass of their own. */
static PyObject *add_or_subtract(PyObject *left, PyObject *right, bool subtracts) {
    const ct_sparse *a = ct_py_is_sparse(left) ? ct_py_sparse_of(left) : NULL;
    const ct_sparse *b = ct_py_is_sparse(right) ? ct_py_sparse_of(right) : NULL;
    if (!a || !b || !ct_has_shape(a, b->ndim, b->shape) || !ct_sparse_can_add(a, b))
        return (subtracts ? any_subtract : any_add)(left, right);
    CT_SCOPED(ct_sparse) sum = {0};
    ct_error error;
    int64_t work = ct_sparse_work(a) + ct_sparse_work(b);
    if (CT_RUN(work, ct_sparse_add(&sum, a, b, subtracts, &error), &error) < 0) return NULL;
    return ct_py_sparse_result(left, &sum);
}

static PyObject *add(PyObject *left, PyObject *right) {
    return add_or_subtract(left, right, false);
}

static PyObject *subtract(PyObject *left, PyObject *right) {
    return add_or_subtract(left, right, true);
}

static PyObject *power(PyObject *base, PyObject *exponent, PyObject *modulus) {
    if (modulus != Py_None) Py_RETURN_NOTIMPLEMENTED;
    return plain_power(base, exponent);
}

/* left @ right as the type of `self` computes it, without offering it to the other operand. */
static PyObject *matmul(PyObject *self, PyObject *left, PyObject *right) {
    return ((binaryfunc)PyType_GetSlot(Py_TYPE(self), Py_nb_matrix_multiply))(left, right);
}

/* ---- Ufuncs ---- */

static PyObject *call_ufunc(const ct_py_operation *operation, PyObject *left, PyObject *right) {
    CT_REF(PyObject) args = PyTuple_Pack(right ? 2 : 1, left, right);
    return args ? PyObject_Call(operation->ufunc, args, operation->kwargs) : NULL;
}

/* The ufuncs whose value at zero need not be tried out on each call. */
static ct_py_at_zero knowledge_of(const char *name) {
    static const struct {
        ct_py_at_zero at_zero;
        const char *names[24];
    } known[] = {
        {CT_AT_ZERO_PRODUCT, {"multiply", "bitwise_and", "logical_and"}},
        {CT_AT_ZERO_QUOTIENT, {"divide", "floor_divide", "remainder"}},
        {CT_AT_ZERO_POSITIVE, {"power"}},
        {CT_AT_ZERO_ZERO,
         {"log1p",     "sqrt",      "add",   "subtract", "absolute", "negative", "square",
          "sign",      "tanh",      "expm1", "maximum",  "minimum",  "greater",  "less",
          "not_equal", "conjugate", "isnan", "rint",     "floor",    "ceil",     "logical_or"}},
    };
    for (size_t i = 0; i < CT_COUNT_OF(known); i++)
        for (const char *const *listed = known[i].names; *listed; listed++)
            if (!strcmp(name, *listed)) return known[i].at_zero;
    return CT_AT_ZERO_UNKNOWN;
}

static int check_keywords(const char *name, PyObject *kwargs) {
    static const char *const refused[] = {"out", "where"};
    for (size_t i = 0; kwargs && i < CT_COUNT_OF(refused); i++) {
        if (!PyMapping_HasKeyString(kwargs, refused[i])) continue;
        PyErr_Format(PyExc_TypeError,
                     "%s of a SparseTensor gives a new tensor, and takes no %s=; to update a dense "
                     "array, call toarray() first",
                     name, refused[i]);
        return -1;
    }
    return 0;
}

static PyObject *array_ufunc(PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *ufunc, *method, *left, *right = NULL;
    if (PyTuple_Size(args) > 4) Py_RETURN_NOTIMPLEMENTED;
    if (!PyArg_ParseTuple(args, "OUO|O:__array_ufunc__", &ufunc, &method, &left, &right))
        return NULL;
    CT_REF(PyObject) name_object = PyObject_GetAttrString(ufunc, "__name__");
    const char *name = name_object ? PyUnicode_AsUTF8AndSize(name_object, NULL) : NULL;
    if (!name || check_keywords(name, kwargs) < 0) return NULL;
    if (PyUnicode_CompareWithASCIIString(method, "__call__"))
        return PyErr_Format(
            PyExc_TypeError,
            "%s.%U does not take a SparseTensor; use its methods, such as sum() and "
            "max(), or call toarray() first",
            name, method);
    if (right && !strcmp(name, "matmul") && (!kwargs || !PyDict_Size(kwargs)))
        return matmul(self, left, right);
    ct_py_operation operation = {name, knowledge_of(name), call_ufunc, .ufunc = ufunc,
                                 .kwargs = kwargs};
    if (operation.at_zero == CT_AT_ZERO_UNKNOWN) {
        CT_REF(PyObject) signature = PyObject_GetAttrString(ufunc, "signature");
        if (signature != Py_None) return signature ? Py_NewRef(Py_NotImplemented) : NULL;
    }
    return ct_py_elementwise(&operation, left, right);
}

/* ---- numpy's other functions ---- */

static PyObject *array_function(PyObject *self, PyObject *args) {
    return ct_py_call_adapter("array_function", self, args, NULL);
}

/* Applies any element-wise function of an ndarray by the rules for a ufunc. */
static PyObject *map(PyObject *self, PyObject *args) {
    ct_py_operation operation = {.at_zero = CT_AT_ZERO_QUIET, .call = call_ufunc};
    if (!PyArg_ParseTuple(args, "sO:_map", &operation.name, &operation.ufunc)) return NULL;
    return ct_py_elementwise(&operation, self, NULL);
}

static PyObject *copy_part(const ct_py_operation *operation, PyObject *values, PyObject *none) {
    (void)none;
    CT_REF(PyObject) part = PyObject_GetAttrString(values, operation->name);
    return part ? PyArray_NewCopy((PyArrayObject *)part, NPY_CORDER) : NULL;
}

static PyObject *get_part(PyObject *self, void *name) {
    return ct_py_elementwise(&(ct_py_operation){name, CT_AT_ZERO_ZERO, .call = copy_part}, self,
                             NULL);
}

/* Above ndarray's 0, so that a sparse chunk decides how Dask joins a mixed list. */
static PyObject *get_priority(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure)) {
    return PyFloat_FromDouble(10);
}

/* Above DataFrame's 4000, so that pandas leaves `frame * A` to us. */
static PyObject *get_pandas_priority(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure)) {
    return PyLong_FromLong(5000);
}

/* ---- Comparison ---- */

/* 1 if `a` and `b` hold the same elements, by numpy's comparison of their dtypes. */
static int same_elements(const ct_sparse *a, const ct_sparse *b) {
    if (!ct_has_shape(a, b->ndim, b->shape)) return 0;
    CT_SCOPED(ct_array) values = {0}, others = {0};
    ct_error error;
    bool same = false;
    int64_t work = (ct_sparse_work(a) + ct_sparse_work(b)) / 4;
    if (CT_RUN(work, ct_sparse_match(&same, &values, &others, a, b, &error), &error) < 0) return -1;
    if (!same) return 0;
    CT_REF(PyObject) mine = ct_py_view(&values, 1, NULL, NULL, false);
    CT_REF(PyObject) theirs = mine ? ct_py_view(&others, 1, NULL, NULL, false) : NULL;
    CT_REF(PyObject) differs = theirs ? PyObject_RichCompare(mine, theirs, Py_NE) : NULL;
    npy_intp count = differs ? PyArray_CountNonzero((PyArrayObject *)differs) : -1;
    return count < 0 ? -1 : count == 0;
}

static int is_equal(PyObject *self, PyObject *other) {
    ct_py_operand_kind kind = ct_py_kind_of(other);
    if (kind == CT_IS_FOREIGN || kind == CT_IS_SCALAR) return 0;
    if (PyArray_Check(other) && !PyArray_NDIM((PyArrayObject *)other)) return 0;
    ct_dtype dtype = ct_py_sparse_of(self)->values.dtype;
    /* ctensor.sparse would take some tuples for a shape, or for arrays of entries. */
    CT_REF(PyObject) listed = PyTuple_Check(other) ? PySequence_List(other) : Py_NewRef(other);
    CT_REF(PyObject) operand = listed ? ct_py_list_beside(listed, dtype, "other") : NULL;
    CT_REF(PyObject) sparse = operand ? ct_py_as_sparse(ct_py_state_of(self), operand) : NULL;
    return sparse ? same_elements(ct_py_sparse_of(self), ct_py_sparse_of(sparse)) : -1;
}

static PyObject *equals(PyObject *self, PyObject *other) {
    int equal = is_equal(self, other);
    return equal < 0 ? NULL : PyBool_FromLong(equal);
}

static PyObject *call_comparison(const ct_py_operation *operation, PyObject *x, PyObject *y) {
    return PyObject_RichCompare(x, y, operation->comparison);
}

static ct_py_at_zero knowledge_of_order(int comparison, PyObject *other) {
    bool is_number = PyFloat_CheckExact(other) || PyLong_CheckExact(other);
    if ((comparison == Py_GT || comparison == Py_GE) && is_number && PyObject_IsTrue(other))
        return CT_AT_ZERO_POSITIVE;
    return comparison == Py_LT || comparison == Py_GT ? CT_AT_ZERO_ZERO : CT_AT_ZERO_QUIET;
}

static PyObject *compare(PyObject *self, PyObject *other, int comparison) {
    static const char *const symbols[] = {[Py_LT] = "<",  [Py_LE] = "<=", [Py_EQ] = "==",
                                          [Py_NE] = "!=", [Py_GT] = ">",  [Py_GE] = ">="};
    if (comparison != Py_EQ && comparison != Py_NE) {
        ct_py_operation operation = {symbols[comparison], knowledge_of_order(comparison, other),
                                     call_comparison, .comparison = comparison};
        return ct_py_elementwise(&operation, self, other);
    }
    ct_py_operand_kind kind = ct_py_kind_of(other);
    if (kind == CT_IS_FOREIGN) Py_RETURN_NOTIMPLEMENTED;
    if (kind != CT_IS_SPARSE)
        return PyErr_Format(PyExc_TypeError,
                            "%s gives one bool for two sparse tensors, and takes no %s; use "
                            "A.equals(dense) for one bool, or numpy.not_equal(A, 0), "
                            "numpy.equal(A, 1) or A.toarray() to compare element by element",
                            symbols[comparison], kind == CT_IS_SCALAR ? "scalar" : "dense array");
    int equal = is_equal(self, other);
    return equal < 0 ? NULL : PyBool_FromLong(equal == (comparison == Py_EQ));
}

static int truth(PyObject *self) {
    const ct_sparse *a = ct_py_sparse_of(self);
    if (ct_shape_size(a->ndim, a->shape) != 1) {
        PyErr_Format(PyExc_ValueError,
                     "the truth value of a SparseTensor of shape %s is ambiguous; use "
                     "A.count_nonzero() > 0, or `A is not None`",
                     ct_format_shape(a->ndim, a->shape).text);
        return -1;
    }
    CT_SCOPED(ct_sparse) summed = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_canonical(&summed, a, a->format, &error), &error) < 0)
        return -1;
    return ct_count_nonzero(&summed.values) > 0;
}

/* ---- scipy's names ---- */

static PyObject *scipy_multiply(PyObject *self, PyObject *other) {
    return PyNumber_Multiply(self, other);
}

static PyObject *scipy_dot(PyObject *self, PyObject *other) {
    bool is_scalar = ct_py_kind_of(other) == CT_IS_SCALAR;
    return (is_scalar ? PyNumber_Multiply : PyNumber_MatrixMultiply)(self, other);
}

static PyMethodDef methods[] = {
    {"multiply", scipy_multiply, METH_O,
     "multiply($self, other, /)\n--\n\nThe element-wise product self * other."},
    {"dot", scipy_dot, METH_O,
     "dot($self, other, /)\n--\n\nThe matrix product self @ other, or self * other for a number."},
    {"equals", equals, METH_O,
     "equals($self, other, /)\n--\n\n"
     "Whether `other`, sparse or dense, has the same shape and elements.\n\n"
     "Formats, dtypes, names and stored zeros make no difference. NaN equals nothing."},
    {"__array_ufunc__", CT_METHOD(array_ufunc), CT_KEYWORDS,
     "__array_ufunc__($self, ufunc, method, /, *inputs, **kwargs)\n--\n\n"
     "Apply a ufunc that keeps zero at zero."},
    {"__array_function__", array_function, METH_VARARGS,
     "__array_function__($self, func, types, args, kwargs, /)\n--\n\n"
     "Run numpy.concatenate, numpy.clip and the like without going dense."},
    {"_map", map, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"real", get_part, NULL, "A new tensor of the real parts.", "real"},
    {"imag", get_part, NULL, "A new tensor of the imaginary parts.", "imag"},
    {"__array_priority__", get_priority, NULL, "Ranks the type above ndarray.", NULL},
    {"__pandas_priority__", get_pandas_priority, NULL, "Ranks the type above DataFrame.", NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_nb_add, add},
    {Py_nb_subtract, subtract},
    {Py_nb_multiply, multiply},
    {Py_nb_true_divide, divide},
    {Py_nb_floor_divide, floor_divide},
    {Py_nb_remainder, modulo},
    {Py_nb_power, power},
    {Py_nb_and, bitwise_and},
    {Py_nb_or, bitwise_or},
    {Py_nb_xor, bitwise_xor},
    {Py_nb_lshift, shift_left},
    {Py_nb_rshift, shift_right},
    {Py_nb_negative, negative},
    {Py_nb_positive, positive},
    {Py_nb_absolute, absolute},
    {Py_nb_invert, invert},
    {Py_nb_bool, truth},
    {Py_tp_richcompare, compare}, /* which, with no tp_hash, makes the type unhashable */
    {0},
};

const ct_py_part ct_py_arithmetic_part = {
    .sparse_methods = methods, .sparse_attributes = attributes, .sparse_slots = slots};
