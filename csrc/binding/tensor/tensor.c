/* The Tensor type and its constructors. */
#include "binding/tensor/tensor.h"

static void tensor_dealloc(PyObject *self) {
    Py_XDECREF(((ct_py_tensor *)self)->name);
    Py_DECREF((PyObject *)ct_py_array_of(self));
    ct_py_free_instance(self);
}

PyArrayObject *ct_py_tensor_array(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    return PyType_GetSlot(type, Py_tp_dealloc) == tensor_dealloc ? ct_py_array_of(object) : NULL;
}

/* Takes over the reference to `array`, and passes a NULL through. */
static PyObject *new_tensor(PyTypeObject *type, PyArrayObject *array, PyObject *name) {
    CT_REF(PyArrayObject) held = array;
    if (!array) return NULL;
    if (PyArray_NDIM(array) > CT_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "a Tensor has rank %d at most, not %d", CT_MAX_RANK,
                            PyArray_NDIM(array));
    ct_py_tensor *tensor = PyObject_New(ct_py_tensor, type);
    if (!tensor) return NULL;
    tensor->name = Py_XNewRef(name);
    tensor->array = held;
    held = NULL;
    return (PyObject *)tensor;
}

/* A reference to `array`, or to a view of it, that nothing else holds. Takes over the given one. */
static PyArrayObject *unshared(PyArrayObject *array) {
    if (!array || Py_REFCNT((PyObject *)array) == 1) return array;
    CT_REF(PyArrayObject) shared = array;
    return (PyArrayObject *)PyArray_View(shared, NULL, &PyArray_Type);
}

PyObject *ct_py_tensor_wrap(ct_py_state *state, PyArrayObject *array) {
    return new_tensor(state->tensor_type, unshared(array), NULL);
}

PyObject *ct_py_tensor_like(PyObject *self, PyObject *array) {
    return new_tensor(Py_TYPE(self), unshared((PyArrayObject *)array),
                      ((ct_py_tensor *)self)->name);
}

static bool is_minus_one(PyObject *side) {
    Py_ssize_t value = PyIndex_Check(side) ? PyNumber_AsSsize_t(side, NULL) : 0;
    if (value != -1 || !PyErr_Occurred()) return value == -1;
    PyErr_Clear();
    return false;
}

/* Reads a shape, with 1 in place of its first -1. `*open_axis` is where that stood, or -1. */
static int read_open_shape(PyObject *object, ct_py_shape *shape, int *open_axis) {
    *open_axis = -1;
    bool single = PyLong_Check(object) || PyArray_IsScalar(object, Integer);
    if (!single && !PyTuple_Check(object) && !PyList_Check(object) && !PyArray_Check(object))
        return ct_py_shape_converter(object, shape) - 1;
    CT_REF(PyObject) sides = single ? Py_BuildValue("[O]", object) : PySequence_List(object);
    if (!sides) return -1;
    for (int axis = 0; axis < ct_min(PyList_Size(sides), CT_MAX_RANK) && *open_axis < 0; axis++)
        if (is_minus_one(PyList_GetItem(sides, axis))) *open_axis = axis;
    if (*open_axis >= 0 && PyList_SetItem(sides, *open_axis, PyLong_FromLong(1)) < 0) return -1;
    return ct_py_shape_converter(sides, shape) - 1;
}

int ct_py_shape_for(PyObject *object, int64_t count, const char *what, ct_py_shape *shape) {
    int open_axis;
    if (read_open_shape(object, shape, &open_axis) < 0) return -1;
    int64_t size = ct_shape_size(shape->ndim, shape->sides);
    if (size == INT64_MAX) {
        PyErr_Format(PyExc_ValueError, "%s has %lld elements, but the size of shape %R overflows",
                     what, (long long)count, object);
        return -1;
    }
    if (open_axis < 0 ? size != count : size == 0 || count % size != 0) {
        PyErr_Format(PyExc_ValueError, "%s has %lld elements, but shape %R needs %s%lld", what,
                     (long long)count, object, open_axis < 0 ? "" : "a multiple of ",
                     (long long)size);
        return -1;
    }
    if (open_axis >= 0) shape->sides[open_axis] = count / size;
    return 0;
}

PyArrayObject *ct_py_reshape(PyArrayObject *array, PyObject *object, const char *what) {
    ct_py_shape shape;
    if (ct_py_shape_for(object, PyArray_SIZE(array), what, &shape) < 0) return NULL;
    PyArray_Dims dims = {(npy_intp *)shape.sides, shape.ndim};
    return (PyArrayObject *)PyArray_Newshape(array, &dims, NPY_CORDER);
}

static PyObject *construct(PyTypeObject *type, PyObject *data, PyObject *shape,
                           PyArray_Descr *descr, PyObject *name, ct_py_copy copy) {
    if (!name && Py_TYPE(data) == type) name = ((ct_py_tensor *)data)->name;
    PyArrayObject *array = ct_py_as_ndarray(data, descr, copy, "data");
    if (!array || shape == Py_None) return new_tensor(type, unshared(array), name);
    CT_REF(PyArrayObject) given = array;
    PyArrayObject *shaped = ct_py_reshape(given, shape, "data");
    if (shaped && copy == CT_COPY_NEVER && PyArray_DATA(shaped) != PyArray_DATA(given)) {
        Py_DECREF(shaped);
        return PyErr_Format(PyExc_ValueError,
                            "copy=False, but data needs a copy: its strides do not allow shape %R",
                            shape);
    }
    return new_tensor(type, unshared(shaped), name);
}

static PyObject *tensor_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"data", "shape", "dtype", "name", "copy", NULL};
    PyObject *data, *shape = Py_None, *dtype = Py_None, *name = NULL;
    ct_py_copy copy = CT_COPY_IF_NEEDED;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|OO$O&O&:Tensor", keywords, &data, &shape,
                                     &dtype, ct_py_name_converter, &name, ct_py_copy_converter,
                                     &copy))
        return NULL;
    if (PyUnicode_Check(shape) || PyType_Check(shape) || PyArray_DescrCheck(shape))
        return PyErr_Format(PyExc_TypeError,
                            "a shape must be a sequence of integers, not %.60R: write dtype=%.60R",
                            shape, shape);
    CT_REF(PyArray_Descr) descr = dtype == Py_None ? NULL : ct_py_parse_descr(dtype);
    if (!descr && dtype != Py_None) return NULL;
    return construct(type, data, shape, descr, name, copy);
}

static PyObject *construct_as(ct_dtype dtype, PyObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"data", "shape", "name", "copy", NULL};
    PyObject *data, *shape = Py_None, *name = NULL;
    ct_py_copy copy = CT_COPY_IF_NEEDED;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|O$O&O&:Tensor", keywords, &data, &shape,
                                     ct_py_name_converter, &name, ct_py_copy_converter, &copy))
        return NULL;
    CT_REF(PyArray_Descr) descr = ct_py_descr(dtype);
    return construct((PyTypeObject *)type, data, shape, descr, name, copy);
}

PyObject *ct_py_tensor_float(PyObject *type, PyObject *args, PyObject *kwargs) {
    return construct_as(CT_F32, type, args, kwargs);
}

PyObject *ct_py_tensor_double(PyObject *type, PyObject *args, PyObject *kwargs) {
    return construct_as(CT_F64, type, args, kwargs);
}

PyObject *ct_py_tensor_int32(PyObject *type, PyObject *args, PyObject *kwargs) {
    return construct_as(CT_I32, type, args, kwargs);
}

PyObject *ct_py_tensor_int64(PyObject *type, PyObject *args, PyObject *kwargs) {
    return construct_as(CT_I64, type, args, kwargs);
}

static PyObject *tensor_repr(PyObject *self) {
    return ct_py_call_adapter("to_text", self, NULL, NULL);
}

PyDoc_STRVAR(tensor_doc,
             "Tensor(data, shape=None, dtype=None, *, name=None, copy=None)\n--\n\n"
             "A dense tensor of rank 0 to 32, with an optional name.\n\n"
             "An ndarray, a buffer or a DLPack producer keeps its dtype and shares its memory.\n"
             "Scalars and nested lists give bool, int64, float32, complex64 or text. A value that\n"
             "does not fit `dtype` raises. `shape` rearranges the elements in row-major order.\n"
             "`copy=True` always copies, and `copy=False` raises ValueError rather than copy.");

static int add_tensor_type(PyObject *module, ct_py_state *state) {
    PyType_Slot slots[CT_TENSOR_MAX_SLOTS] = {
        {Py_tp_doc, (void *)tensor_doc},       {Py_tp_new, tensor_new},
        {Py_tp_dealloc, tensor_dealloc},       {Py_tp_repr, tensor_repr},
        {Py_tp_methods, ct_py_tensor_methods}, {Py_tp_getset, ct_py_tensor_attributes},
    };
    PyType_Slot *end = slots;
    while (end->slot)
        end++;
    for (const PyType_Slot *slot = ct_py_tensor_operator_slots; slot->slot; slot++)
        *end++ = *slot;
    PyType_Spec spec = {"ctensor.Tensor", sizeof(ct_py_tensor), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    state->tensor_type = ct_py_add_type(module, &spec);
    return state->tensor_type ? 0 : -1;
}

const ct_py_part ct_py_tensor_part = {.functions = ct_py_frombuffer_functions,
                                      .setup = add_tensor_type};
