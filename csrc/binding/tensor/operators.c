/* Tensor's operators, indexing and buffer: numpy's, with Tensors unwrapped on the way in and
 * arrays wrapped on the way out. */
#include "binding/tensor/tensor.h"

/* Borrowed, like the argument. */
static PyObject *unwrap(PyObject *object) {
    PyArrayObject *array = ct_py_tensor_array(object);
    return array ? (PyObject *)array : object;
}

/* Unwraps the items of a tuple from `start` on. */
static PyObject *unwrap_all(PyObject *tuple, Py_ssize_t start) {
    PyObject *items = PyTuple_New(PyTuple_Size(tuple) - start);
    for (Py_ssize_t i = start; items && i < PyTuple_Size(tuple); i++)
        PyTuple_SetItem(items, i - start, Py_NewRef(unwrap(PyTuple_GetItem(tuple, i))));
    return items;
}

/* Makes a Tensor of a result that one can hold, or of each in a tuple. Scalars become rank 0 if
 * `scalars_too`. Takes over the reference, and passes a NULL through. */
static PyObject *wrap(PyObject *self, PyObject *result, bool scalars_too) {
    if (!result) return NULL;
    if (PyTuple_CheckExact(result)) {
        CT_REF(PyObject) plain = result;
        PyObject *items = PyTuple_New(PyTuple_Size(plain));
        for (Py_ssize_t i = 0; items && i < PyTuple_Size(plain); i++) {
            PyObject *item = wrap(self, Py_NewRef(PyTuple_GetItem(plain, i)), scalars_too);
            if (!item || PyTuple_SetItem(items, i, item) < 0) Py_CLEAR(items);
        }
        return items;
    }
    if (scalars_too && PyArray_IsScalar(result, Generic)) {
        CT_REF(PyObject) scalar = result;
        result = PyArray_FromScalar(scalar, NULL);
    }
    if (!result || !PyArray_CheckExact(result)) return result;
    PyArrayObject *array = (PyArrayObject *)result;
    if (!ct_py_is_tensor_descr(PyArray_DESCR(array))) return result;
    return ct_py_tensor_wrap(ct_py_state_of(self), array);
}

/* Sparse tensors and plans have their own rules for a dense operand. */
static bool takes_over(PyObject *self, PyObject *other) {
    return ct_py_is_sparse(other) || Py_TYPE(other) == ct_py_state_of(self)->plan_type;
}

static PyObject *apply(binaryfunc operation, PyObject *left, PyObject *right) {
    PyObject *self = ct_py_tensor_array(left) ? left : right;
    if (takes_over(self, left) || takes_over(self, right)) Py_RETURN_NOTIMPLEMENTED;
    /* numpy reuses as its output an operand that has one reference, taking it for a temporary. */
    CT_REF(PyObject) first = Py_NewRef(unwrap(left));
    CT_REF(PyObject) second = Py_NewRef(unwrap(right));
    return wrap(self, operation(first, second), true);
}

static PyObject *apply_in_place(binaryfunc operation, PyObject *self, PyObject *other) {
    if (takes_over(self, other)) Py_RETURN_NOTIMPLEMENTED;
    PyObject *result = operation(unwrap(self), unwrap(other));
    if (result != unwrap(self)) return wrap(self, result, true);
    Py_DECREF(result);
    return Py_NewRef(self);
}

static PyObject *apply_unary(unaryfunc operation, PyObject *self) {
    CT_REF(PyObject) operand = Py_NewRef(unwrap(self));
    return wrap(self, operation(operand), true);
}

#define BINARY_OPERATORS(X)                                                                        \
    X(add, Add)                                                                                    \
    X(subtract, Subtract)                                                                          \
    X(multiply, Multiply)                                                                          \
    X(matrix_multiply, MatrixMultiply)                                                             \
    X(true_divide, TrueDivide)                                                                     \
    X(floor_divide, FloorDivide)                                                                   \
    X(remainder, Remainder)                                                                        \
    X(lshift, Lshift)                                                                              \
    X(rshift, Rshift)                                                                              \
    X(and, And)                                                                                    \
    X(or, Or)                                                                                      \
    X(xor, Xor)

#define DEFINE_BINARY(slot, Name)                                                                  \
    static PyObject *operator_##slot(PyObject *left, PyObject *right) {                            \
        return apply(PyNumber_##Name, left, right);                                                \
    }                                                                                              \
    static PyObject *in_place_##slot(PyObject *self, PyObject *other) {                            \
        return apply_in_place(PyNumber_InPlace##Name, self, other);                                \
    }

#define LIST_BINARY(slot, Name)                                                                    \
    {Py_nb_##slot, operator_##slot}, {Py_nb_inplace_##slot, in_place_##slot},

BINARY_OPERATORS(DEFINE_BINARY)

static PyObject *plain_power(PyObject *base, PyObject *exponent) {
    return PyNumber_Power(base, exponent, Py_None);
}

static PyObject *plain_power_in_place(PyObject *base, PyObject *exponent) {
    return PyNumber_InPlacePower(base, exponent, Py_None);
}

static PyObject *power(PyObject *base, PyObject *exponent, PyObject *modulus) {
    return modulus == Py_None ? apply(plain_power, base, exponent) : Py_NewRef(Py_NotImplemented);
}

static PyObject *power_in_place(PyObject *self, PyObject *exponent, PyObject *Py_UNUSED(modulus)) {
    return apply_in_place(plain_power_in_place, self, exponent);
}

static PyObject *divmod(PyObject *left, PyObject *right) {
    return apply(PyNumber_Divmod, left, right);
}

static PyObject *negative(PyObject *self) {
    return apply_unary(PyNumber_Negative, self);
}

static PyObject *positive(PyObject *self) {
    return apply_unary(PyNumber_Positive, self);
}

static PyObject *absolute(PyObject *self) {
    return apply_unary(PyNumber_Absolute, self);
}

static PyObject *invert(PyObject *self) {
    return apply_unary(PyNumber_Invert, self);
}

static PyObject *compare(PyObject *self, PyObject *other, int operation) {
    if (takes_over(self, other)) Py_RETURN_NOTIMPLEMENTED;
    return wrap(self, PyObject_RichCompare(unwrap(self), unwrap(other), operation), true);
}

static int as_bool(PyObject *self) {
    return PyObject_IsTrue(unwrap(self));
}

/* int() and float() would fall back on parsing the buffer as text if these were missing. */
static PyObject *as_int(PyObject *self) {
    return PyNumber_Long(unwrap(self));
}

static PyObject *as_float(PyObject *self) {
    return PyNumber_Float(unwrap(self));
}

static PyObject *as_index(PyObject *self) {
    return PyNumber_Index(unwrap(self));
}

static Py_ssize_t length(PyObject *self) {
    if (PyArray_NDIM(ct_py_array_of(self)) > 0) return PyArray_DIM(ct_py_array_of(self), 0);
    PyErr_SetString(PyExc_TypeError, "a Tensor of rank 0 has no length: item() gives its value");
    return -1;
}

static PyObject *get_item(PyObject *self, PyObject *key) {
    return wrap(self, PyObject_GetItem(unwrap(self), unwrap(key)), false);
}

static PyObject *get_row(PyObject *self, Py_ssize_t i) {
    return wrap(self, PySequence_GetItem(unwrap(self), i), false);
}

static int set_item(PyObject *self, PyObject *key, PyObject *value) {
    if (value) return PyObject_SetItem(unwrap(self), unwrap(key), unwrap(value));
    PyErr_SetString(PyExc_TypeError, "the elements of a Tensor cannot be deleted");
    return -1;
}

static int contains(PyObject *self, PyObject *value) {
    return PySequence_Contains(unwrap(self), unwrap(value));
}

static PyObject *iterate(PyObject *self) {
    return length(self) < 0 ? NULL : PySeqIter_New(self);
}

/* The buffer belongs to a fresh view, which is what memoryview(t).obj gives away. */
static int get_buffer(PyObject *self, Py_buffer *buffer, int flags) {
    buffer->obj = NULL;
    CT_REF(PyObject) view = PyArray_View(ct_py_array_of(self), NULL, NULL);
    return view ? PyObject_GetBuffer(view, buffer, flags) : -1;
}

const PyType_Slot ct_py_tensor_operator_slots[] = {
    {Py_nb_power, power},
    {Py_nb_inplace_power, power_in_place},
    {Py_nb_divmod, divmod},
    {Py_nb_negative, negative},
    {Py_nb_positive, positive},
    {Py_nb_absolute, absolute},
    {Py_nb_invert, invert},
    {Py_nb_bool, as_bool},
    {Py_nb_int, as_int},
    {Py_nb_float, as_float},
    {Py_nb_index, as_index},
    {Py_tp_richcompare, compare},
    {Py_tp_hash, PyObject_HashNotImplemented},
    {Py_tp_iter, iterate},
    {Py_sq_length, length},
    {Py_sq_item, get_row},
    {Py_sq_contains, contains},
    {Py_mp_subscript, get_item},
    {Py_mp_ass_subscript, set_item},
    {Py_bf_getbuffer, get_buffer},
    BINARY_OPERATORS(LIST_BINARY){0},
};

_Static_assert(CT_COUNT_OF(ct_py_tensor_operator_slots) + 8 <= CT_TENSOR_MAX_SLOTS,
               "tensor_type.c needs room for its own slots beside these");

/* The keyword arguments of a ufunc, with `out` and `where` unwrapped. */
static PyObject *unwrap_options(PyObject *kwargs) {
    CT_REF(PyObject) options = PyDict_New();
    PyObject *key, *value;
    for (Py_ssize_t at = 0; options && kwargs && PyDict_Next(kwargs, &at, &key, &value);) {
        CT_REF(PyObject) plain =
            PyTuple_Check(value) ? unwrap_all(value, 0) : Py_NewRef(unwrap(value));
        if (!plain || PyDict_SetItem(options, key, plain) < 0) return NULL;
    }
    return Py_XNewRef(options);
}

/* A ufunc returns the very objects that it was given as `out`. */
static PyObject *with_given_outputs(PyObject *results, PyObject *out) {
    if (!PyTuple_CheckExact(results))
        return PyTuple_Size(out) == 1 ? PySequence_GetItem(out, 0) : Py_NewRef(results);
    CT_REF(PyObject) items = PySequence_List(results);
    for (Py_ssize_t i = 0; items && i < PyTuple_Size(out); i++) {
        PyObject *given = PyTuple_GetItem(out, i);
        if (given != Py_None && PyList_SetItem(items, i, Py_NewRef(given)) < 0) return NULL;
    }
    return items ? PyList_AsTuple(items) : NULL;
}

PyObject *ct_py_tensor_ufunc(PyObject *self, PyObject *args, PyObject *kwargs) {
    if (PyTuple_Size(args) < 2)
        return PyErr_Format(PyExc_TypeError, "__array_ufunc__ takes a ufunc, a method and inputs");
    for (Py_ssize_t i = 2; i < PyTuple_Size(args); i++)
        if (takes_over(self, PyTuple_GetItem(args, i))) Py_RETURN_NOTIMPLEMENTED;
    PyObject *method_name = PyTuple_GetItem(args, 1);
    CT_REF(PyObject) method = PyObject_GetAttr(PyTuple_GetItem(args, 0), method_name);
    CT_REF(PyObject) inputs = method ? unwrap_all(args, 2) : NULL;
    CT_REF(PyObject) options = inputs ? unwrap_options(kwargs) : NULL;
    if (!options) return NULL;

    /* A reduction to one number gives a scalar, as indexing does. */
    bool reduces = PyUnicode_CompareWithASCIIString(method_name, "reduce") == 0;
    CT_REF(PyObject) results = wrap(self, PyObject_Call(method, inputs, options), !reduces);
    PyObject *out = results && kwargs ? PyDict_GetItemString(kwargs, "out") : NULL;
    return out && PyTuple_Check(out) ? with_given_outputs(results, out) : Py_XNewRef(results);
}
