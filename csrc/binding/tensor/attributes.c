/* The attributes of Tensor. */
#include "binding/tensor/tensor.h"

static PyObject *get_from_array(PyObject *self, void *attribute) {
    return PyObject_GetAttrString((PyObject *)ct_py_array_of(self), attribute);
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *name = ((ct_py_tensor *)self)->name;
    return Py_NewRef(name ? name : Py_None);
}

static PyObject *has_flag(PyObject *self, void *flag) {
    return PyBool_FromLong(PyArray_CHKFLAGS(ct_py_array_of(self), (int)(intptr_t)flag));
}

static PyObject *has_byte_order(PyObject *self, void *order) {
    bool native = PyArray_ISNOTSWAPPED(ct_py_array_of(self));
    return PyBool_FromLong(native == ((intptr_t)order == NPY_NATBYTE));
}

static PyObject *get_transpose(PyObject *self, void *Py_UNUSED(closure)) {
    return ct_py_tensor_like(self, PyArray_Transpose(ct_py_array_of(self), NULL));
}

/* Where the layout forces a copy it is read-only, so that writes fail rather than get lost. */
static PyObject *flatten(PyArrayObject *array, NPY_ORDER order) {
    PyObject *flat = PyArray_Ravel(array, order);
    if (flat && PyArray_SIZE(array) && PyArray_DATA((PyArrayObject *)flat) != PyArray_DATA(array))
        PyArray_CLEARFLAGS((PyArrayObject *)flat, NPY_ARRAY_WRITEABLE);
    return flat;
}

static PyObject *get_flat_data(PyObject *self, void *Py_UNUSED(closure)) {
    return flatten(ct_py_array_of(self), NPY_CORDER);
}

static PyObject *get_raw_data(PyObject *self, void *Py_UNUSED(closure)) {
    if (PyArray_TYPE(ct_py_array_of(self)) == NPY_VSTRING)
        return PyErr_Format(PyExc_TypeError, "a Tensor of strings has no raw bytes: use tolist()");
    CT_REF(PyObject) flat = flatten(ct_py_array_of(self), NPY_ANYORDER);
    if (!flat) return NULL;
    CT_REF(PyObject) bytes = PyArray_View((PyArrayObject *)flat, ct_py_descr(CT_U8), NULL);
    return bytes ? PyMemoryView_FromObject(bytes) : NULL;
}

#define FROM_ARRAY(name, doc)                                                                      \
    { name, get_from_array, NULL, doc, name }

PyGetSetDef ct_py_tensor_attributes[] = {
    FROM_ARRAY("shape", "The length of each dimension."),
    FROM_ARRAY("ndim", "The number of dimensions."),
    FROM_ARRAY("size", "The number of elements."),
    FROM_ARRAY("dtype", "The numpy dtype of the elements."),
    FROM_ARRAY("strides", "The bytes between neighbours along each dimension."),
    FROM_ARRAY("nbytes", "The bytes that the elements take."),
    {"name", get_name, NULL, "The name, or None.", NULL},
    {"is_row_major", has_flag, NULL, "Whether the elements are contiguous, last index fastest.",
     (void *)NPY_ARRAY_C_CONTIGUOUS},
    {"is_column_major", has_flag, NULL, "Whether the elements are contiguous, first index fastest.",
     (void *)NPY_ARRAY_F_CONTIGUOUS},
    {"is_little_endian", has_byte_order, NULL, "Whether an element's lowest byte comes first.",
     (void *)NPY_LITTLE},
    {"is_big_endian", has_byte_order, NULL, "Whether an element's highest byte comes first.",
     (void *)NPY_BIG},
    {"T", get_transpose, NULL, "A view with the dimensions reversed.", NULL},
    {"flat_data", get_flat_data, NULL,
     "A 1-D ndarray in row-major order: a view of a row-major tensor, else a read-only copy.",
     NULL},
    {"raw_data", get_raw_data, NULL,
     "A memoryview of the bytes as they are stored. A tensor that is neither row-major nor\n"
     "column-major gives a read-only copy in row-major order.",
     NULL},
    {0},
};
