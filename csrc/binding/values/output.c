#include "binding/values/output.h"

static PyArrayObject *array_of(PyObject *out) {
    return PyArray_Check(out) ? (PyArrayObject *)out : ct_py_tensor_array(out);
}

PyArrayObject *ct_py_output_array(PyObject *out, int ndim, const int64_t *shape) {
    PyArrayObject *array = array_of(out);
    if (!array) return ct_py_wrong_type("out", "an ndarray or a Tensor", out), NULL;
    const npy_intp *sides = PyArray_DIMS(array);
    if (PyArray_NDIM(array) == ndim && PyArray_CompareLists(sides, (const npy_intp *)shape, ndim))
        return PyArray_FailUnlessWriteable(array, "out") < 0 ? NULL : array;
    PyErr_Format(PyExc_ValueError, "out must have the result's shape %s, not %s",
                 ct_format_shape(ndim, shape).text,
                 ct_format_shape(PyArray_NDIM(array), (const int64_t *)sides).text);
    return NULL;
}

static int check_dtype(PyArrayObject *array, ct_dtype dtype) {
    ct_dtype given;
    if (ct_py_dtype_from_descr(PyArray_DESCR(array), "out", &given) < 0) return -1;
    if (given == dtype) return 0;
    PyErr_Format(PyExc_TypeError, "out must have the result's dtype %s, not %s",
                 ct_dtypes[dtype].name, ct_dtypes[given].name);
    return -1;
}

PyArrayObject *ct_py_open_output(ct_py_output *output, PyObject *out, ct_dtype dtype, int ndim,
                                 const int64_t *shape, bool zeroed) {
    output->given = out == Py_None ? NULL : out;
    if (!output->given) {
        CT_REF(PyArrayObject) fresh = ct_py_new_ndarray(dtype, ndim, shape, zeroed);
        return fresh ? ct_py_read_dense((PyObject *)fresh, "out", &output->view) : NULL;
    }
    PyArrayObject *array = ct_py_output_array(out, ndim, shape);
    if (!array || check_dtype(array, dtype) < 0) return NULL;
    return ct_py_read_dense((PyObject *)array, "out", &output->view);
}

typedef struct {
    uintptr_t start, end;
} extent;

static extent extent_of(PyArrayObject *array) {
    uintptr_t data = (uintptr_t)PyArray_DATA(array);
    extent bytes = {data, data + (uintptr_t)PyArray_ITEMSIZE(array)};
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (PyArray_DIM(array, axis) == 0) return (extent){0, 0};
        npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? &bytes.start : &bytes.end) += (uintptr_t)reach;
    }
    return bytes;
}

static bool meet(extent a, extent b) {
    return a.start < b.end && b.start < a.end;
}

static bool meets_array(extent out, const ct_array *array, int64_t step) {
    if (array->length == 0) return false;
    uintptr_t last = (uintptr_t)ct_array_item(array, (array->length - 1) * step);
    return meet(out, (extent){(uintptr_t)array->data, last + ct_item_size(array->dtype)});
}

/* Two columns of one matrix have extents that meet, yet share no element. */
static int share_an_element(PyArrayObject *a, PyArrayObject *b) {
    if (!meet(extent_of(a), extent_of(b))) return 0;
    CT_REF(PyObject) numpy = PyImport_ImportModule("numpy");
    CT_REF(PyObject) shared =
        numpy ? PyObject_CallMethod(numpy, "may_share_memory", "OOi", a, b, 1000) : NULL;
    return shared ? PyObject_IsTrue(shared) : -1;
}

int ct_py_check_apart(const ct_py_output *output, const ct_sparse *a, PyArrayObject *operand) {
    if (!output->given) return 0;
    PyArrayObject *array = array_of(output->given);
    extent out = extent_of(array);
    int overlaps = operand ? share_an_element(array, operand) : 0;
    if (overlaps < 0) return -1;
    if (a) {
        overlaps |= meets_array(out, &a->values, 1) || meets_array(out, &a->inner, 1) ||
                    meets_array(out, &a->outer, 1);
        for (int axis = 0; a->format == CT_COO && axis < a->ndim; axis++)
            overlaps |= meets_array(out, &a->coords[axis], a->coord_step);
    }
    if (overlaps)
        PyErr_SetString(PyExc_ValueError, "out overlaps an input; give it its own memory");
    return -overlaps;
}

PyObject *ct_py_close_output(const ct_py_output *output, PyArrayObject *target) {
    if (!output->given) return Py_NewRef((PyObject *)target);
    PyArrayObject *array = array_of(output->given);
    bool in_place = PyArray_DATA(array) == PyArray_DATA(target);
    return in_place || PyArray_CopyInto(array, target) == 0 ? Py_NewRef(output->given) : NULL;
}
