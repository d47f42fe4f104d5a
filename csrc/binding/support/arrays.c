/* Sharing memory between ndarrays and the core, in both directions. */
#include "binding/support/support.h"

#include "base/os.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "ctensor needs a 64-bit platform");

static const int numpy_types[CT_DTYPE_COUNT] = {
    NPY_BOOL,   NPY_INT8,   NPY_INT16, NPY_INT32,   NPY_INT64,   NPY_UINT8,     NPY_UINT16,
    NPY_UINT32, NPY_UINT64, NPY_HALF,  NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128,
};

PyArray_Descr *ct_py_descr(ct_dtype dtype) {
    return PyArray_DescrFromType(numpy_types[dtype]);
}

int ct_py_dtype_from_descr(PyArray_Descr *descr, const char *what, ct_dtype *out) {
    if (PyTypeNum_ISNUMBER(descr->type_num)) {
        *out = ct_dtype_of((ct_kind)descr->kind, (int)PyDataType_ELSIZE(descr));
        if (*out != CT_DTYPE_COUNT) return 0;
    }
    PyErr_Format(PyExc_TypeError,
                 "%s must be bool, an integer, float16 to float64, complex64 or complex128, not %S",
                 what, descr);
    return -1;
}

PyArrayObject *ct_py_new_ndarray(ct_dtype dtype, int ndim, const int64_t *shape, bool zeroed) {
    if (!ct_fits_in_memory(ct_mul_sat(ct_shape_size(ndim, shape), ct_item_size(dtype)))) {
        double bytes = ct_item_size(dtype);
        for (int axis = 0; axis < ndim; axis++)
            bytes *= (double)shape[axis];
        ct_error error;
        ct_describe(&error, "a dense %s array of shape %s needs %.3g GB%s", ct_dtypes[dtype].name,
                    ct_format_shape(ndim, shape).text, bytes / 1e9,
                    bytes >= 0x1p63 ? ": its size overflows 64 bits" : "");
        ct_py_check(CT_NO_MEMORY, &error);
        return NULL;
    }
    const npy_intp *sides = (const npy_intp *)shape;
    if (zeroed) return (PyArrayObject *)PyArray_Zeros(ndim, sides, ct_py_descr(dtype), 0);
    return (PyArrayObject *)PyArray_NewFromDescr(&PyArray_Type, ct_py_descr(dtype), ndim, sides,
                                                 NULL, NULL, 0, NULL);
}

PyObject *ct_py_pin(PyArrayObject *array) {
    PyObject *base = PyArray_BASE(array);
    if (!base) return PyWeakref_NewRef((PyObject *)array, NULL);
    CT_REF(PyObject) owner =
        PyMemoryView_Check(base) ? PyObject_GetAttrString(base, "obj") : Py_NewRef(base);
    if (!owner) return NULL;
    return PyArray_Check(owner) ? ct_py_pin((PyArrayObject *)owner) : Py_NewRef(Py_None);
}

/* The last reference can go inside a core call that runs without the GIL. */
static void give_back(void *lender) {
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_DECREF((PyObject *)lender);
    PyGILState_Release(gil);
}

int ct_py_borrow(ct_array *out, PyArrayObject *array) {
    ct_error error;
    *out = (ct_array){.data = PyArray_DATA(array), .length = PyArray_SIZE(array)};
    if (ct_py_dtype_from_descr(PyArray_DESCR(array), "an array", &out->dtype) < 0) return -1;
    bool read_only = !PyArray_ISWRITEABLE(array);
    CT_REF(PyObject) pin = ct_py_pin(array);
    CT_REF(PyObject) lender = pin ? PyTuple_Pack(2, array, pin) : NULL;
    if (!lender ||
        ct_py_check(ct_array_borrow(out, lender, give_back, read_only, &error), &error) < 0)
        return -1;
    Py_INCREF(lender);
    return 0;
}

static const char capsule_name[] = "ctensor.buffer";

static void release_capsule(PyObject *capsule) {
    ct_array_release(&(ct_array){.buffer = PyCapsule_GetPointer(capsule, capsule_name)});
}

/* What keeps a buffer alive. numpy will not make an array writable whose base is a capsule. */
static PyObject *owner_of(const ct_array *array) {
    if (array->buffer->lender) return PySequence_GetItem(array->buffer->lender, 0);
    PyObject *capsule = PyCapsule_New(array->buffer, capsule_name, release_capsule);
    if (capsule) ct_array_share(array);
    return capsule;
}

PyObject *ct_py_view(const ct_array *array, int ndim, const int64_t *shape, const int64_t *strides,
                     bool writable) {
    if (!array->buffer) /* an array that was never allocated is empty */
        return (PyObject *)ct_py_new_ndarray(array->dtype, shape ? ndim : 1,
                                             shape ? shape : &array->length, false);
    CT_REF(PyObject) view = PyArray_NewFromDescr(
        &PyArray_Type, ct_py_descr(array->dtype), shape ? ndim : 1,
        (const npy_intp *)(shape ? shape : &array->length), (const npy_intp *)strides, array->data,
        writable && !array->buffer->read_only ? NPY_ARRAY_WRITEABLE : 0, NULL);
    PyObject *owner = view ? owner_of(array) : NULL;
    if (!owner || PyArray_SetBaseObject((PyArrayObject *)view, owner) < 0) return NULL;
    return Py_NewRef(view);
}

PyObject *ct_py_scalar(ct_dtype dtype, void *item) {
    CT_REF(PyArray_Descr) descr = ct_py_descr(dtype);
    return PyArray_Scalar(item, descr, NULL);
}

ct_dtype ct_py_numeric_dtype(const PyArray_Descr *descr) {
    int type = descr->type_num;
    if (!PyTypeNum_ISNUMBER(type) || type == NPY_LONGDOUBLE || type == NPY_CLONGDOUBLE)
        return CT_DTYPE_COUNT;
    return ct_dtype_of((ct_kind)descr->kind, (int)PyDataType_ELSIZE(descr));
}

int ct_py_check_tensor_descr(PyArray_Descr *descr, const char *what) {
    if (ct_py_is_tensor_descr(descr)) return 0;
    PyErr_Format(PyExc_TypeError,
                 "%s cannot have dtype %S: expected bool, an integer, float16, float32, float64, "
                 "complex64, complex128 or text",
                 what, descr);
    return -1;
}
