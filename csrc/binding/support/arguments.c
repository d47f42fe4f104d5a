#include "binding/support/support.h"

int ct_py_copy_converter(PyObject *object, void *copy) {
    if (object != Py_None && !PyBool_Check(object) && !PyArray_IsScalar(object, Bool))
        return ct_py_wrong_type("copy", "None, True or False", object) + 1;
    *(ct_py_copy *)copy = object == Py_None         ? CT_COPY_IF_NEEDED
                          : PyObject_IsTrue(object) ? CT_COPY_ALWAYS
                                                    : CT_COPY_NEVER;
    return 1;
}

static int read_side(PyObject *item, PyObject *shape, int64_t *side) {
    if (!PyIndex_Check(item)) return ct_py_wrong_type("each side of a shape", "an integer", item);
    int overflow;
    *side = PyLong_AsLongLongAndOverflow(item, &overflow);
    if (*side >= 0) return 0;
    if (overflow > 0)
        PyErr_Format(PyExc_OverflowError, "shape %R has a side that overflows 64 bits", shape);
    else if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "shape %R has a negative side", shape);
    return -1;
}

int ct_py_shape_converter(PyObject *object, void *shape) {
    ct_py_shape *out = shape;
    if (PyLong_Check(object) || PyArray_IsScalar(object, Integer)) {
        out->ndim = 1;
        return read_side(object, object, out->sides) + 1;
    }
    if (!PySequence_Check(object) || PyUnicode_Check(object))
        return ct_py_wrong_type("a shape", "a sequence of integers", object) + 1;
    Py_ssize_t rank = PySequence_Size(object);
    if (rank > CT_MAX_RANK)
        PyErr_Format(PyExc_ValueError, "a shape may have at most %d sides, not %zd", CT_MAX_RANK,
                     rank);
    if (rank < 0 || rank > CT_MAX_RANK) return 0;
    out->ndim = (int)rank;
    for (int axis = 0; axis < out->ndim; axis++) {
        CT_REF(PyObject) item = PySequence_GetItem(object, axis);
        if (!item || read_side(item, object, &out->sides[axis]) < 0) return 0;
    }
    return 1;
}

int ct_py_format_converter(PyObject *object, void *format) {
    if (object == Py_None) return 1;
    if (!PyUnicode_Check(object)) return ct_py_wrong_type("format", "a str", object) + 1;
    for (int candidate = 0; candidate < CT_FORMAT_COUNT; candidate++) {
        if (PyUnicode_CompareWithASCIIString(object, ct_format_names[candidate]) == 0) {
            *(ct_format *)format = (ct_format)candidate;
            return 1;
        }
    }
    PyErr_Format(PyExc_ValueError, "format must be 'coo', 'csr', 'csc' or 'block_sparse', not %R",
                 object);
    return 0;
}

int ct_py_name_converter(PyObject *object, void *name) {
    if (object != Py_None && !PyUnicode_Check(object))
        return ct_py_wrong_type("name", "a str or None", object) + 1;
    *(PyObject **)name = object == Py_None ? NULL : object;
    return 1;
}

PyArray_Descr *ct_py_parse_descr(PyObject *object) {
    static const struct {
        const char *name;
        int type;
    } onnx_names[] = {{"float", NPY_FLOAT32},
                      {"double", NPY_FLOAT64},
                      {"int", NPY_INT32},
                      {"string", NPY_VSTRING}};
    for (size_t i = 0; PyUnicode_Check(object) && i < CT_COUNT_OF(onnx_names); i++)
        if (PyUnicode_CompareWithASCIIString(object, onnx_names[i].name) == 0)
            return PyArray_DescrFromType(onnx_names[i].type);
    PyArray_Descr *descr = NULL;
    return PyArray_DescrConverter(object, &descr) ? descr : NULL;
}

int ct_py_dtype_converter(PyObject *object, void *dtype) {
    if (object == Py_None) return 1;
    CT_REF(PyArray_Descr) descr = ct_py_parse_descr(object);
    return descr && ct_py_dtype_from_descr(descr, "dtype", dtype) == 0;
}

PyObject *ct_py_shape_tuple(int ndim, const int64_t *shape) {
    CT_REF(PyObject) tuple = PyTuple_New(ndim);
    for (int axis = 0; tuple && axis < ndim; axis++) {
        PyObject *side = PyLong_FromLongLong(shape[axis]);
        if (!side) return NULL;
        PyTuple_SetItem(tuple, axis, side);
    }
    return Py_XNewRef(tuple);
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

static int axis_error(Py_ssize_t axis, int ndim) {
    CT_REF(PyObject) exceptions = PyImport_ImportModule("numpy.exceptions");
    CT_REF(PyObject) exception =
        exceptions ? PyObject_CallMethod(exceptions, "AxisError", "ni", axis, ndim) : NULL;
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    return -1;
}

int ct_py_parse_axis(PyObject *object, int ndim, int *axis) {
    if (!PyIndex_Check(object) || PyBool_Check(object))
        return ct_py_wrong_type("axis", "an integer", object);
    Py_ssize_t value = PyNumber_AsSsize_t(object, PyExc_OverflowError);
    if (value == -1 && PyErr_Occurred()) return -1;
    if (value < -ndim || value >= ndim) return axis_error(value, ndim);
    *axis = (int)(value < 0 ? value + ndim : value);
    return 0;
}
