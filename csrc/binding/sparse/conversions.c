/* The same tensor in another form: format, dtype, dense, another library's, or a pickle. */
#include "binding/binding.h"

#include "binding/values/output.h"
#include "formats/convert.h"
#include "formats/densify.h"
#include "formats/sparsify.h"
#include "formats/validate.h"
#include "ops/duplicates.h"

/* Wraps another form of `self`, which keeps its name. */
static PyObject *wrap_like(PyObject *self, ct_sparse *tensor) {
    return ct_py_sparse_wrap(ct_py_state_of(self), tensor, ((ct_py_sparse *)self)->name);
}

static PyObject *convert(PyObject *self, ct_format format, const int64_t *block) {
    const ct_sparse *a = ct_py_sparse_of(self);
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_convert(&out, a, format, block, &error), &error) < 0)
        return NULL;
    return wrap_like(self, &out);
}

static PyObject *asformat(PyObject *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"format", "block_shape", NULL};
    const ct_sparse *a = ct_py_sparse_of(self);
    ct_format format = a->format;
    PyObject *block_shape = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O&|O:asformat", keywords,
                                     ct_py_format_converter, &format, &block_shape))
        return NULL;
    ct_py_shape block = {2, {a->block[0], a->block[1]}};
    if (block_shape != Py_None) {
        if (!ct_py_shape_converter(block_shape, &block)) return NULL;
        if (format != CT_BSR)
            return PyErr_Format(PyExc_ValueError, "block_shape goes with 'block_sparse', not '%s'",
                                ct_format_names[format]);
        if (block.ndim != 2)
            return PyErr_Format(PyExc_ValueError, "block_shape must be (height, width), not %R",
                                block_shape);
    }
    if (format == a->format && !memcmp(block.sides, a->block, sizeof a->block))
        return Py_NewRef(self);
    return convert(self, format, block.sides);
}

static PyObject *canonical(PyObject *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"format", NULL};
    const ct_sparse *a = ct_py_sparse_of(self);
    ct_format format = a->format;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O&", keywords, ct_py_format_converter,
                                     &format))
        return NULL;
    if (format == a->format && a->canonical && ct_sparse_is_private(a)) return Py_NewRef(self);
    return convert(self, format, a->block);
}

static PyObject *
apply(PyObject *self, ct_status (*make)(ct_sparse *, const ct_sparse *, ct_error *), int64_t work) {
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(work, make(&out, ct_py_sparse_of(self), &error), &error) < 0) return NULL;
    return wrap_like(self, &out);
}

static PyObject *get_transpose(PyObject *self, void *Py_UNUSED(closure)) {
    const ct_sparse *a = ct_py_sparse_of(self);
    return apply(self, ct_sparse_transpose, a->format == CT_BSR ? ct_sparse_work(a) : 0);
}

static PyObject *copy(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return apply(self, ct_sparse_copy, ct_sparse_work(ct_py_sparse_of(self)));
}

/* scipy's tocsr, tocsc and tocoo, which share values where its own do. */
static PyObject *to_format(PyObject *self, ct_format format, const char *layout, PyObject *args,
                           PyObject *kwargs) {
    const ct_sparse *a = ct_py_sparse_of(self);
    ct_py_copy copies = CT_COPY_IF_NEEDED;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, layout, (char *[]){"copy", NULL},
                                     ct_py_copy_converter, &copies))
        return NULL;
    if (format == a->format) return copies == CT_COPY_ALWAYS ? copy(self, NULL) : Py_NewRef(self);
    if (format != CT_COO) return convert(self, format, a->block);
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    bool share = copies == CT_COPY_NEVER || (copies == CT_COPY_IF_NEEDED && a->format == CT_CSR);
    if (CT_RUN(ct_sparse_work(a), ct_sparse_list_entries(&out, a, share, &error), &error) < 0)
        return NULL;
    return wrap_like(self, &out);
}

static PyObject *tocsr(PyObject *self, PyObject *args, PyObject *kwargs) {
    return to_format(self, CT_CSR, "|O&:tocsr", args, kwargs);
}

static PyObject *tocsc(PyObject *self, PyObject *args, PyObject *kwargs) {
    return to_format(self, CT_CSC, "|O&:tocsc", args, kwargs);
}

static PyObject *tocoo(PyObject *self, PyObject *args, PyObject *kwargs) {
    return to_format(self, CT_COO, "|O&:tocoo", args, kwargs);
}

static PyObject *with_values(PyObject *self, PyObject *object) {
    const ct_sparse *a = ct_py_sparse_of(self);
    CT_REF(PyObject) array =
        PyArray_CheckFromAny(object, NULL, 0, 0, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED, NULL);
    CT_SCOPED(ct_array) values = {0};
    if (!array || ct_py_borrow(&values, (PyArrayObject *)array) < 0) return NULL;
    if (values.length != a->values.length)
        return PyErr_Format(PyExc_ValueError, "expected %lld values, not %lld",
                            (long long)a->values.length, (long long)values.length);
    CT_SCOPED(ct_sparse) secured = {0};
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_secure(&secured, a, &error), &error) < 0) return NULL;
    ct_sparse_with_values(&out, &secured, &values);
    return wrap_like(self, &out);
}

/* Duplicates are summed first: 0.6 and 0.6 make the integer 1, and 1 and -1 make False. */
static PyObject *astype(PyObject *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"dtype", "copy", NULL};
    const ct_sparse *a = ct_py_sparse_of(self);
    ct_dtype dtype = a->values.dtype;
    int always_copy = 1;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O&|$p:astype", keywords, ct_py_dtype_converter,
                                     &dtype, &always_copy))
        return NULL;
    if (dtype == a->values.dtype) return always_copy ? copy(self, NULL) : Py_NewRef(self);
    CT_REF(PyObject) summed = apply(self, ct_sparse_distinct_wide, ct_sparse_work(a));
    CT_REF(PyObject) values =
        summed ? ct_py_view(&ct_py_sparse_of(summed)->values, 1, NULL, NULL, false) : NULL;
    CT_REF(PyObject) cast =
        values ? PyArray_CastToType((PyArrayObject *)values, ct_py_descr(dtype), 0) : NULL;
    return cast ? with_values(summed, cast) : NULL;
}

/* ---- Dense ---- */

static PyObject *toarray(PyObject *self, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"out", NULL};
    const ct_sparse *a = ct_py_sparse_of(self);
    PyObject *out = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:toarray", keywords, &out)) return NULL;
    ct_py_output output;
    CT_REF(PyArrayObject) target =
        ct_py_open_output(&output, out, a->values.dtype, a->ndim, a->shape, true);
    if (!target) return NULL;
    if (ct_py_check_apart(&output, a, NULL) < 0) return NULL;
    if (out != Py_None) {
        CT_REF(PyObject) zero = PyBool_FromLong(0);
        if (PyArray_FillWithScalar(target, zero) < 0) return NULL;
    }
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_add_to_dense(&output.view, a, &error), &error) < 0)
        return NULL;
    return ct_py_close_output(&output, target);
}

static PyObject *refuse_array(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args),
                              PyObject *Py_UNUSED(kwargs)) {
    return PyErr_Format(PyExc_TypeError,
                        "a SparseTensor does not turn dense unasked; call toarray() for that, or "
                        "to_scipy() for a function that takes scipy's sparse arrays");
}

static PyObject *from_dense(PyObject *module, PyObject *object) {
    ct_dense dense;
    CT_REF(PyArrayObject) array = ct_py_read_dense(object, "data", &dense);
    if (!array) return NULL;
    if (dense.ndim == 0)
        return PyErr_Format(PyExc_ValueError, "a sparse tensor needs 1 axis or more, not a scalar");
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(PyArray_SIZE(array), ct_sparse_from_dense(&out, &dense, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &out, NULL);
}

/* ---- Elsewhere ---- */

static PyObject *to_scipy(PyObject *self, PyObject *args, PyObject *kwargs) {
    return ct_py_call_adapter("to_scipy", self, args, kwargs);
}

static PyObject *to_torch(PyObject *self, PyObject *args, PyObject *kwargs) {
    return ct_py_call_adapter("to_torch", self, args, kwargs);
}

static PyObject *to_ort_value(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ct_py_call_adapter("to_ort_value", self, NULL, NULL);
}

static PyObject *check(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const ct_sparse *a = ct_py_sparse_of(self);
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_check(a, &error), &error) < 0) return NULL;
    Py_RETURN_NONE;
}

/* The arrays pickle themselves, out of band under protocol 5 if they are contiguous. */
static PyObject *indices_to_pickle(PyObject *self) {
    const ct_sparse *a = ct_py_sparse_of(self);
    if (a->format != CT_COO || a->coord_step != 1) return PyObject_GetAttrString(self, "indices");
    return Py_BuildValue("{sN}", "coords", PyObject_CallMethod(self, "_coords", NULL));
}

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const ct_sparse *a = ct_py_sparse_of(self);
    CT_REF(PyObject) valid = check(self, NULL); /* or the pickle would not load */
    CT_REF(PyObject) values = valid ? PyObject_GetAttrString(self, "values") : NULL;
    CT_REF(PyObject) indices = values ? indices_to_pickle(self) : NULL;
    if (!indices) return NULL;
    PyObject *args = Py_BuildValue("sOON", ct_format_names[a->format], values, indices,
                                   ct_py_shape_tuple(a->ndim, a->shape));
    return ct_py_pickle_as_call(self, args, ((ct_py_sparse *)self)->name);
}

#define SHARING_DOC                                                                                \
    "copy=False shares the arrays. So does the default for a tensor made with copy=False."

static PyMethodDef methods[] = {
    {"asformat", CT_METHOD(asformat), CT_KEYWORDS,
     "asformat($self, /, format, block_shape=None)\n--\n\n"
     "Return the tensor in a format: itself if it has that format already.\n\n"
     "A converted tensor is sorted and has its duplicates summed. It shares the values\n"
     "where their order stays. block_shape must tile the matrix; the default is (1, 1)."},
    {"tocsr", CT_METHOD(tocsr), CT_KEYWORDS,
     "tocsr($self, /, copy=None)\n--\n\n"
     "Return asformat('csr'). With copy=True, a CSR matrix gives a copy and not itself."},
    {"tocsc", CT_METHOD(tocsc), CT_KEYWORDS,
     "tocsc($self, /, copy=None)\n--\n\n"
     "Return asformat('csc'). With copy=True, a CSC matrix gives a copy and not itself."},
    {"tocoo", CT_METHOD(tocoo), CT_KEYWORDS,
     "tocoo($self, /, copy=None)\n--\n\n"
     "Return the entries as COO. CSR and CSC keep their order, as in scipy; asformat sorts.\n\n"
     "COO and CSR share their values unless copy=True, and CSC only if copy=False."},
    {"astype", CT_METHOD(astype), CT_KEYWORDS,
     "astype($self, /, dtype, *, copy=True)\n--\n\n"
     "Return the tensor with its values cast as numpy casts them, after summing duplicates.\n\n"
     "With copy=False, a tensor that has the dtype already is returned as it is."},
    {"copy", copy, METH_NOARGS,
     "copy($self, /)\n--\n\nReturn a tensor with values and indices of its own."},
    {"__copy__", copy, METH_NOARGS, NULL},
    {"__deepcopy__", copy, METH_O, NULL},
    {"toarray", CT_METHOD(toarray), CT_KEYWORDS,
     "toarray($self, /, out=None)\n--\n\n"
     "Return a dense ndarray, or overwrite out, which has this shape and dtype."},
    {"to_scipy", CT_METHOD(to_scipy), CT_KEYWORDS,
     "to_scipy($self, /, *, copy=None)\n--\n\n"
     "Return a scipy sparse array of the same format, sorted and with arrays of its "
     "own.\n\n" SHARING_DOC},
    {"to_torch", CT_METHOD(to_torch), CT_KEYWORDS,
     "to_torch($self, /, *, copy=None)\n--\n\n"
     "Return a torch sparse tensor of the same format, sorted and with arrays of its "
     "own.\n\n" SHARING_DOC},
    {"to_ort_value", to_ort_value, METH_NOARGS,
     "to_ort_value($self, /)\n--\n\nReturn an onnxruntime.OrtValue that keeps its memory alive."},
    {"__array__", CT_METHOD(refuse_array), CT_KEYWORDS, NULL},
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {"_canonical", CT_METHOD(canonical), CT_KEYWORDS, NULL},
    {"_check", check, METH_NOARGS, NULL},
    {"_with_values", with_values, METH_O, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"T", get_transpose, NULL,
     "The tensor with its axes reversed: a view, except in the format 'block_sparse'.", NULL},
    {0},
};

static PyMethodDef functions[] = {{"_from_dense", from_dense, METH_O, NULL}, {0}};

const ct_py_part ct_py_conversions_part = {
    .functions = functions, .sparse_methods = methods, .sparse_attributes = attributes};
