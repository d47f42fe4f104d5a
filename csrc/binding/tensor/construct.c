/* Tensor's constructors. */
#include "binding/tensor/tensor.h"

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
    if (!array || shape == Py_None) return ct_py_named_tensor(type, array, name);
    CT_REF(PyArrayObject) given = array;
    PyArrayObject *shaped = ct_py_reshape(given, shape, "data");
    if (shaped && copy == CT_COPY_NEVER && PyArray_DATA(shaped) != PyArray_DATA(given)) {
        Py_DECREF(shaped);
        return PyErr_Format(PyExc_ValueError,
                            "copy=False, but data needs a copy: its strides do not allow shape %R",
                            shape);
    }
    return ct_py_named_tensor(type, shaped, name);
}

PyObject *ct_py_tensor_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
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
