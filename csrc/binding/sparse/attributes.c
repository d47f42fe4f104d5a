/* What a SparseTensor tells about itself, and views of its arrays. */
#include "binding/binding.h"

#define GETTER(name) static PyObject *get_##name(PyObject *self, void *Py_UNUSED(closure))

GETTER(format) {
    return PyUnicode_FromString(ct_format_names[ct_py_sparse_of(self)->format]);
}

GETTER(shape) {
    const ct_sparse *a = ct_py_sparse_of(self);
    return ct_py_shape_tuple(a->ndim, a->shape);
}

GETTER(ndim) {
    return PyLong_FromLong(ct_py_sparse_of(self)->ndim);
}

/* A Python int, since the product of the sides may not fit 64 bits. */
GETTER(size) {
    const ct_sparse *a = ct_py_sparse_of(self);
    PyObject *size = PyLong_FromLong(1);
    for (int i = 0; size && i < a->ndim; i++) {
        CT_REF(PyObject) before = size;
        CT_REF(PyObject) side = PyLong_FromLongLong(a->shape[i]);
        size = side ? PyNumber_Multiply(before, side) : NULL;
    }
    return size;
}

GETTER(dtype) {
    return (PyObject *)ct_py_descr(ct_py_sparse_of(self)->values.dtype);
}

GETTER(nnz) {
    return PyLong_FromLongLong(ct_py_sparse_of(self)->values.length);
}

GETTER(nbytes) {
    return PyLong_FromLongLong(ct_sparse_bytes(ct_py_sparse_of(self)));
}

GETTER(is_canonical) {
    return PyBool_FromLong(ct_py_sparse_of(self)->canonical);
}

GETTER(must_share) {
    return PyBool_FromLong(((ct_py_sparse *)self)->must_share);
}

GETTER(density) {
    const ct_sparse *a = ct_py_sparse_of(self);
    double density = (double)a->values.length, size = 1;
    for (int axis = 0; axis < a->ndim; axis++)
        size *= (double)a->shape[axis];
    return PyFloat_FromDouble(density > 0 ? density / size : 0);
}

GETTER(name) {
    PyObject *name = ((ct_py_sparse *)self)->name;
    return Py_NewRef(name ? name : Py_None);
}

GETTER(block_shape) {
    const ct_sparse *a = ct_py_sparse_of(self);
    return a->format == CT_BSR ? ct_py_shape_tuple(2, a->block) : Py_NewRef(Py_None);
}

GETTER(values) {
    const ct_sparse *a = ct_py_sparse_of(self);
    const int64_t blocks[] = {a->inner.length, a->block[0], a->block[1]};
    return ct_py_view(&a->values, 3, a->format == CT_BSR ? blocks : NULL, NULL, true);
}

/* `A.values *= 2` ends by assigning the view that it has already changed, so that must not fail. */
static int set_values(PyObject *self, PyObject *given, void *Py_UNUSED(closure)) {
    CT_REF(PyArrayObject) own = (PyArrayObject *)get_values(self, NULL);
    if (!own) return -1;
    PyArrayObject *array = given && PyArray_Check(given) ? (PyArrayObject *)given : NULL;
    if (array && PyArray_SAMESHAPE(array, own) && PyArray_EquivArrTypes(array, own) &&
        PyArray_IS_C_CONTIGUOUS(array) &&
        (PyArray_DATA(array) == PyArray_DATA(own) || !PyArray_SIZE(own)))
        return 0;
    PyErr_SetString(PyExc_AttributeError,
                    "values cannot be replaced by another array; overwrite them, as in "
                    "A.values[...] = new, or make a new tensor, as numpy.log1p(A) does");
    return -1;
}

/* Borrowed indices stay as writable as they came; private ones never are. */
static PyObject *index_view(const ct_array *array, int ndim, const int64_t *shape,
                            const int64_t *strides) {
    return ct_py_view(array, ndim, shape, strides, !ct_array_is_private(array));
}

static PyObject *coords(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const ct_sparse *a = ct_py_sparse_of(self);
    if (a->format != CT_COO) return PyErr_Format(PyExc_ValueError, "the format is not 'coo'");
    CT_REF(PyObject) axes = PyTuple_New(a->ndim);
    for (int axis = 0; axes && axis < a->ndim; axis++) {
        int64_t stride = a->coord_step * ct_item_size(a->coords[axis].dtype);
        PyObject *view = index_view(&a->coords[axis], 1, &a->values.length, &stride);
        if (!view) return NULL;
        PyTuple_SetItem(axes, axis, view);
    }
    return Py_XNewRef(axes);
}

/* The (nnz, ndim) table: a view where the axes lie evenly in one buffer, else a read-only copy. */
static PyObject *coo_indices(PyObject *self) {
    const ct_sparse *a = ct_py_sparse_of(self);
    const ct_array *first = &a->coords[0];
    int64_t size = ct_item_size(first->dtype);
    int64_t gap = a->ndim > 1 ? (intptr_t)first[1].data - (intptr_t)first->data : size;
    bool even = true;
    for (int axis = 1; axis < a->ndim; axis++)
        even &= first[axis].buffer == first->buffer &&
                (intptr_t)first[axis].data - (intptr_t)first[axis - 1].data == gap;
    if (even)
        return index_view(first, 2, (int64_t[]){a->values.length, a->ndim},
                          (int64_t[]){a->coord_step * size, gap});
    CT_REF(PyObject) axes = coords(self, NULL);
    CT_REF(PyObject) stacked = axes ? PyArray_FromAny(axes, NULL, 2, 2, 0, NULL) : NULL;
    if (!stacked) return NULL;
    PyArray_CLEARFLAGS((PyArrayObject *)stacked, NPY_ARRAY_WRITEABLE);
    return PyArray_Transpose((PyArrayObject *)stacked, NULL);
}

GETTER(indices) {
    const ct_sparse *a = ct_py_sparse_of(self);
    if (a->format == CT_COO) return Py_BuildValue("{sN}", "coo_indices", coo_indices(self));
    CT_REF(PyObject) inner = index_view(&a->inner, 1, NULL, NULL);
    CT_REF(PyObject) outer = inner ? index_view(&a->outer, 1, NULL, NULL) : NULL;
    return outer ? Py_BuildValue("{sOsO}", "inner_indices", inner, "outer_indices", outer) : NULL;
}

static PyObject *expose(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const ct_sparse *a = ct_py_sparse_of(self);
    const ct_array *arrays = a->format == CT_COO ? a->coords : (ct_array[]){a->outer, a->inner};
    for (int i = 0; i < a->ndim; i++)
        if (arrays[i].buffer) arrays[i].buffer->exposed = true;
    Py_RETURN_NONE;
}

static PyGetSetDef attributes[] = {
    {"format", get_format, NULL, "'coo', 'csr', 'csc' or 'block_sparse'.", NULL},
    {"shape", get_shape, NULL, "The length of each axis.", NULL},
    {"dense_shape", get_shape, NULL, "The same as shape, under ONNX Runtime's name.", NULL},
    {"ndim", get_ndim, NULL, "The number of axes.", NULL},
    {"size", get_size, NULL, "The number of elements, absent ones included; see also nnz.", NULL},
    {"dtype", get_dtype, NULL, "The numpy dtype of the values.", NULL},
    {"nnz", get_nnz, NULL, "The number of stored values, zeros and duplicates included.", NULL},
    {"nbytes", get_nbytes, NULL, "The bytes that the values and indices take.", NULL},
    {"density", get_density, NULL, "nnz as a share of all the elements.", NULL},
    {"name", get_name, NULL, "The name given at construction, or None.", NULL},
    {"block_shape", get_block_shape, NULL, "(height, width) of a block, or None.", NULL},
    {"values", get_values, set_values,
     "A view of the stored values: (nnz,), or (blocks, height, width).", NULL},
    {"indices", get_indices, NULL,
     "A dict of views: 'coo_indices', or 'inner_indices' and 'outer_indices'.\n\n"
     "Indices that ctensor made are read-only. Where the axes of a 'coo' tensor are\n"
     "separate arrays, as scipy's are, 'coo_indices' is a read-only copy.",
     NULL},
    {"_must_share", get_must_share, NULL, NULL, NULL},
    {"_is_canonical", get_is_canonical, NULL, NULL, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"_coords", coords, METH_NOARGS, NULL},
    {"_expose", expose, METH_NOARGS, NULL},
    {0},
};

const ct_py_part ct_py_attributes_part = {.sparse_methods = methods,
                                          .sparse_attributes = attributes};
