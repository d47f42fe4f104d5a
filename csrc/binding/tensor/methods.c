/* The methods of Tensor. Most hand the work to the ndarray inside. */
#include "binding/tensor/tensor.h"

static PyObject *numpy_view(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyArray_View(ct_py_array_of(self), NULL, NULL);
}

/* Calls a method of a fresh view, since the result may be that view or may hold it. */
static PyObject *call_on_array(PyObject *self, const char *name, PyObject *args, PyObject *kwargs) {
    CT_REF(PyObject) view = numpy_view(self, NULL);
    CT_REF(PyObject) method = view ? PyObject_GetAttrString(view, name) : NULL;
    return method ? PyObject_Call(method, args, kwargs) : NULL;
}

#define DELEGATE(name)                                                                             \
    static PyObject *delegate_##name(PyObject *self, PyObject *args, PyObject *kwargs) {           \
        return call_on_array(self, #name, args, kwargs);                                           \
    }

DELEGATE(tolist)
DELEGATE(item)
DELEGATE(__dlpack__)
DELEGATE(__dlpack_device__)
DELEGATE(__complex__)

/* Not delegated: in numpy 2.1 to 2.3.0, ndarray.__array__(copy=True) crashes on strings. */
static PyObject *as_array(PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *dtype = Py_None, *copy = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O$O:__array__",
                                     (char *[]){"dtype", "copy", NULL}, &dtype, &copy))
        return NULL;
    CT_REF(PyObject) view = numpy_view(self, NULL);
    if (!view || (dtype == Py_None && copy == Py_None)) return Py_XNewRef(view);
    CT_REF(PyObject) numpy = PyImport_ImportModule("numpy");
    CT_REF(PyObject) array = numpy ? PyObject_GetAttrString(numpy, "array") : NULL;
    CT_REF(PyObject) given = array ? PyTuple_Pack(2, view, dtype) : NULL;
    CT_REF(PyObject) options = given ? Py_BuildValue("{sO}", "copy", copy) : NULL;
    return options ? PyObject_Call(array, given, options) : NULL;
}

static bool is_among(PyObject *object, PyObject *args, PyObject *kwargs) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(args); i++)
        if (PyTuple_GetItem(args, i) == object) return true;
    return kwargs && PyDict_GetItemString(kwargs, "out") == object;
}

/* A scalar stays one, and `out` comes back as it was given. */
static PyObject *reduce_as(const char *name, PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *result = call_on_array(self, name, args, kwargs);
    if (!result || !PyArray_CheckExact(result) || is_among(result, args, kwargs) ||
        !ct_py_is_tensor_descr(PyArray_DESCR((PyArrayObject *)result)))
        return result;
    return ct_py_tensor_wrap(ct_py_state_of(self), (PyArrayObject *)result);
}

#define REDUCTIONS(X)                                                                              \
    X(sum, "dtype=None, out=None, keepdims=False")                                                 \
    X(mean, "dtype=None, out=None, keepdims=False")                                                \
    X(var, "dtype=None, out=None, ddof=0, keepdims=False")                                         \
    X(std, "dtype=None, out=None, ddof=0, keepdims=False")                                         \
    X(max, "out=None, keepdims=False")                                                             \
    X(min, "out=None, keepdims=False")                                                             \
    X(argmax, "out=None, *, keepdims=False")                                                       \
    X(argmin, "out=None, *, keepdims=False")                                                       \
    X(any, "out=None, *, keepdims=False")                                                          \
    X(all, "out=None, *, keepdims=False")

#define DEFINE_REDUCTION(name, parameters)                                                         \
    static PyObject *reduce_##name(PyObject *self, PyObject *args, PyObject *kwargs) {             \
        return reduce_as(#name, self, args, kwargs);                                               \
    }

#define LIST_REDUCTION(name, parameters)                                                           \
    {#name, CT_METHOD(reduce_##name), CT_KEYWORDS,                                                 \
     #name "($self, /, axis=None, " parameters ")\n--\n\nnumpy." #name                             \
           ", as a Tensor or a numpy scalar."},

REDUCTIONS(DEFINE_REDUCTION)

static PyObject *flat_view(PyObject *self, ct_dtype dtype, const char *method) {
    PyArrayObject *array = ct_py_array_of(self);
    if (ct_py_numeric_dtype(PyArray_DESCR(array)) != dtype)
        return PyErr_Format(PyExc_TypeError, "%s() needs a Tensor of %s, not %S: astype() converts",
                            method, ct_dtypes[dtype].name, PyArray_DESCR(array));
    if (PyArray_ISONESEGMENT(array)) return PyArray_Ravel(array, NPY_ANYORDER);
    if (PyArray_NDIM(array) == 1) return numpy_view(self, NULL);
    return PyErr_Format(PyExc_ValueError,
                        "%s() gives a view, which needs a row-major or column-major Tensor: "
                        "use copy() first, or flat_data",
                        method);
}

#define FLAT_VIEWS(X)                                                                              \
    X(as_f32, CT_F32, "float32")                                                                   \
    X(as_f64, CT_F64, "float64")                                                                   \
    X(as_i8, CT_I8, "int8")                                                                        \
    X(as_i16, CT_I16, "int16")                                                                     \
    X(as_i32, CT_I32, "int32")                                                                     \
    X(as_i64, CT_I64, "int64")                                                                     \
    X(as_u8, CT_U8, "uint8")                                                                       \
    X(as_u16, CT_U16, "uint16")                                                                    \
    X(as_u32, CT_U32, "uint32")                                                                    \
    X(as_u64, CT_U64, "uint64")

#define DEFINE_FLAT_VIEW(name, dtype, text)                                                        \
    static PyObject *name(PyObject *self, PyObject *Py_UNUSED(ignored)) {                          \
        return flat_view(self, dtype, #name);                                                      \
    }

#define LIST_FLAT_VIEW(name, dtype, text)                                                          \
    {#name, name, METH_NOARGS,                                                                     \
     #name "($self, /)\n--\n\nA 1-D ndarray view in storage order. TypeError unless the dtype "    \
           "is " text "."},

FLAT_VIEWS(DEFINE_FLAT_VIEW)

static PyObject *copy(PyObject *self, PyObject *args, PyObject *kwargs) {
    return ct_py_tensor_like(self, call_on_array(self, "copy", args, kwargs));
}

static PyObject *copy_keeping_layout(PyObject *self, PyObject *Py_UNUSED(memo)) {
    return ct_py_tensor_like(self, PyArray_NewCopy(ct_py_array_of(self), NPY_KEEPORDER));
}

static PyObject *astype(PyObject *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"dtype", NULL};
    PyObject *dtype;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:astype", keywords, &dtype)) return NULL;
    CT_REF(PyArray_Descr) descr = ct_py_parse_descr(dtype);
    if (!descr || ct_py_check_tensor_descr(descr, "a Tensor") < 0) return NULL;
    PyObject *array = (PyObject *)ct_py_array_of(self);
    return ct_py_tensor_like(self, PyObject_CallMethod(array, "astype", "(O)", descr));
}

static PyObject *reshape(PyObject *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"shape", NULL};
    PyObject *shape = args;
    if ((PyTuple_Size(args) < 2 || kwargs) &&
        !PyArg_ParseTupleAndKeywords(args, kwargs, "O:reshape", keywords, &shape))
        return NULL;
    PyArrayObject *reshaped = ct_py_reshape(ct_py_array_of(self), shape, "the Tensor");
    return ct_py_tensor_like(self, (PyObject *)reshaped);
}

static PyObject *transpose(PyObject *self, PyObject *args) {
    return ct_py_tensor_like(self, call_on_array(self, "transpose", args, NULL));
}

static PyObject *squeeze(PyObject *self, PyObject *args, PyObject *kwargs) {
    return ct_py_tensor_like(self, call_on_array(self, "squeeze", args, kwargs));
}

static bool means_unequal(void) {
    bool unequal = PyErr_ExceptionMatches(PyExc_TypeError) ||
                   PyErr_ExceptionMatches(PyExc_ValueError) ||
                   PyErr_ExceptionMatches(PyExc_OverflowError);
    if (unequal) PyErr_Clear();
    return unequal;
}

static bool has_shape_of(PyArrayObject *array, const ct_sparse *sparse) {
    return PyArray_NDIM(array) == sparse->ndim &&
           PyArray_CompareLists(PyArray_DIMS(array), (const npy_intp *)sparse->shape, sparse->ndim);
}

static PyObject *equals(PyObject *self, PyObject *other) {
    PyArrayObject *mine = ct_py_array_of(self);
    if (ct_py_kind_of(other) == CT_IS_SPARSE) {
        CT_REF(PyObject) sparse = ct_py_as_sparse(ct_py_state_of(self), other);
        if (!sparse) return NULL;
        if (!has_shape_of(mine, ct_py_sparse_of(sparse))) Py_RETURN_FALSE;
        CT_REF(PyObject) dense = PyObject_CallMethod(sparse, "toarray", NULL);
        return dense ? equals(self, dense) : NULL;
    }
    /* Python values have no dtype of their own: 0.1 equals the float32 that was made of it. */
    PyArray_Descr *descr = ct_py_is_array_like(other) ? NULL : PyArray_DESCR(mine);
    CT_REF(PyArrayObject) theirs = ct_py_as_ndarray(other, descr, CT_COPY_IF_NEEDED, "other");
    if (!theirs) return means_unequal() ? Py_NewRef(Py_False) : NULL;
    CT_REF(PyObject) numpy = PyImport_ImportModule("numpy");
    return numpy ? PyObject_CallMethod(numpy, "array_equal", "OO", mine, theirs) : NULL;
}

/* The ndarray pickles itself, out of band where the protocol allows. */
static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *args = Py_BuildValue("(N)", numpy_view(self, NULL));
    return ct_py_pickle_as_call(self, args, ((ct_py_tensor *)self)->name);
}

static PyObject *format(PyObject *self, PyObject *spec) {
    if (PyUnicode_Check(spec) && PyUnicode_GetLength(spec) == 0) return PyObject_Str(self);
    return PyObject_Format((PyObject *)ct_py_array_of(self), spec);
}

static PyObject *to_ort_value(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ct_py_call_adapter("to_ort_value", self, NULL, NULL);
}

static PyObject *repr_html(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ct_py_call_adapter("to_html", self, NULL, NULL);
}

#define TYPED_CONSTRUCTOR(name, text)                                                              \
    {                                                                                              \
#name, CT_METHOD(ct_py_tensor_##name), CT_KEYWORDS | METH_CLASS,                           \
            #name "($type, /, data, shape=None, *, name=None, copy=None)\n--\n\n"                  \
                  "A Tensor of " text "."                                                          \
    }

PyMethodDef ct_py_tensor_methods[] = {
    TYPED_CONSTRUCTOR(float, "float32"),
    TYPED_CONSTRUCTOR(double, "float64"),
    TYPED_CONSTRUCTOR(int32, "int32"),
    TYPED_CONSTRUCTOR(int64, "int64"),
    {"numpy", numpy_view, METH_NOARGS, "numpy($self, /)\n--\n\nAn ndarray over the same memory."},
    {"tolist", CT_METHOD(delegate_tolist), CT_KEYWORDS,
     "tolist($self, /)\n--\n\nThe elements as nested lists; for rank 0, the one value."},
    {"item", CT_METHOD(delegate_item), CT_KEYWORDS,
     "item($self, /, *index)\n--\n\nOne element as a Python value, as ndarray.item gives it."},
    {"copy", CT_METHOD(copy), CT_KEYWORDS,
     "copy($self, /, order='C')\n--\n\nA writable copy: row-major, or column-major for order 'F'."},
    {"astype", CT_METHOD(astype), CT_KEYWORDS,
     "astype($self, /, dtype)\n--\n\n"
     "A copy cast as numpy casts: floats are truncated and integers wrap.\n\n"
     "Tensor(t, dtype=dtype) raises for such values instead."},
    {"reshape", CT_METHOD(reshape), CT_KEYWORDS,
     "reshape($self, /, *shape)\n--\n\n"
     "The elements, read in row-major order, in another shape, of which one side may be -1.\n\n"
     "The result is a view where the strides allow one."},
    {"transpose", transpose, METH_VARARGS,
     "transpose($self, /, *axes)\n--\n\nA view with the dimensions in this order, or reversed."},
    {"squeeze", CT_METHOD(squeeze), CT_KEYWORDS,
     "squeeze($self, /, axis=None)\n--\n\n"
     "A view without the dimensions of length 1, or without those given."},
    {"equals", equals, METH_O,
     "equals($self, other, /)\n--\n\n"
     "Whether `other` has the same shape and values. NaN equals nothing.\n\n"
     "Names, dtypes and layouts are not compared."},
    {"to_ort_value", to_ort_value, METH_NOARGS,
     "to_ort_value($self, /)\n--\n\n"
     "An onnxruntime OrtValue, which shares row-major, native numbers and keeps them alive."},
    {"_repr_html_", repr_html, METH_NOARGS, NULL},
    {"__array__", CT_METHOD(as_array), CT_KEYWORDS, NULL},
    {"__array_ufunc__", CT_METHOD(ct_py_tensor_ufunc), CT_KEYWORDS, NULL},
    {"__dlpack__", CT_METHOD(delegate___dlpack__), CT_KEYWORDS, NULL},
    {"__dlpack_device__", CT_METHOD(delegate___dlpack_device__), CT_KEYWORDS, NULL},
    {"__complex__", CT_METHOD(delegate___complex__), CT_KEYWORDS, NULL},
    {"__format__", format, METH_O, NULL},
    {"__copy__", copy_keeping_layout, METH_NOARGS, NULL},
    {"__deepcopy__", copy_keeping_layout, METH_O, NULL},
    {"__reduce__", reduce, METH_NOARGS, NULL},
    REDUCTIONS(LIST_REDUCTION) FLAT_VIEWS(LIST_FLAT_VIEW){0},
};
