/* Sparsity: the uint16 structure of on-device weights, and SparseTensor's way to and from it. */
#include "binding/values/borrow.h"

#include "formats/convert.h"
#include "formats/sparsity.h"

typedef struct {
    PyObject_HEAD
    ct_sparsity structure;
} sparsity_object;

static ct_sparsity *structure_of(PyObject *self) {
    return &((sparsity_object *)self)->structure;
}

/* Takes over the arrays of `s`. */
static PyObject *wrap(PyTypeObject *type, ct_sparsity *s) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self)
        *structure_of(self) = (ct_sparsity){ct_array_move(&s->segments),
                                            ct_array_move(&s->indices),
                                            s->blocked,
                                            {s->block[0], s->block[1]}};
    return self;
}

static void sparsity_dealloc(PyObject *self) {
    ct_sparsity_release(structure_of(self));
    ct_py_free_instance(self);
}

static int read_uint16(ct_array *out, PyObject *object, const char *what) {
    CT_REF(PyArrayObject) given = ct_py_as_ndarray(object, NULL, CT_COPY_IF_NEEDED, what);
    if (!given) return -1;
    if (!PyArray_ISINTEGER(given) && PyArray_SIZE(given) > 0) {
        PyErr_Format(PyExc_TypeError, "%s must hold integers, not %S", what, PyArray_DESCR(given));
        return -1;
    }
    if (PyArray_NDIM(given) != 1) {
        PyErr_Format(PyExc_ValueError, "%s must be 1-D, not %d-D", what, PyArray_NDIM(given));
        return -1;
    }
    CT_REF(PyArray_Descr) descr = ct_py_descr(CT_U16);
    CT_REF(PyArrayObject) narrow =
        ct_py_as_ndarray((PyObject *)given, descr, CT_COPY_IF_NEEDED, what);
    CT_REF(PyArrayObject) plain = narrow ? ct_py_plain_array(narrow) : NULL;
    return plain ? ct_py_borrow(out, plain) : -1;
}

static int block_converter(PyObject *object, void *sparsity) {
    ct_py_shape block;
    if (!ct_py_shape_converter(object, &block)) return 0;
    if (block.ndim == 0) return 1;
    if (block.ndim != 2 || !block.sides[0] || !block.sides[1]) {
        PyErr_Format(PyExc_ValueError, "block_size must be () or two positive sides, not %s",
                     ct_format_shape(block.ndim, block.sides).text);
        return 0;
    }
    ct_sparsity *s = sparsity;
    s->blocked = true;
    memcpy(s->block, block.sides, sizeof s->block);
    return 1;
}

static PyObject *sparsity_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"w1_segments", "w1_indices", "block_size", NULL};
    PyObject *segments, *indices;
    CT_SCOPED(ct_sparsity) s = {.block = {1, 1}};
    ct_error error;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|O&:Sparsity", keywords, &segments, &indices,
                                     block_converter, &s) ||
        read_uint16(&s.segments, segments, "w1_segments") < 0 ||
        read_uint16(&s.indices, indices, "w1_indices") < 0 ||
        ct_py_check(ct_sparsity_check(&s, &error), &error) < 0)
        return NULL;
    return wrap(type, &s);
}

static PyObject *get_segments(PyObject *self, void *Py_UNUSED(closure)) {
    return ct_py_view(&structure_of(self)->segments, 1, NULL, NULL, false);
}

static PyObject *get_indices(PyObject *self, void *Py_UNUSED(closure)) {
    return ct_py_view(&structure_of(self)->indices, 1, NULL, NULL, false);
}

static PyObject *get_block_size(PyObject *self, void *Py_UNUSED(closure)) {
    return ct_py_shape_tuple(structure_of(self)->blocked ? 2 : 0, structure_of(self)->block);
}

static PyObject *arguments_of(PyObject *self) {
    CT_REF(PyObject) segments = get_segments(self, NULL);
    CT_REF(PyObject) indices = segments ? get_indices(self, NULL) : NULL;
    return indices ? Py_BuildValue("OON", segments, indices, get_block_size(self, NULL)) : NULL;
}

static PyObject *sparsity_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ct_error error; /* shared segments may have been overwritten, and would not load */
    if (ct_py_check(ct_sparsity_check(structure_of(self), &error), &error) < 0) return NULL;
    return ct_py_pickle_as_call(self, arguments_of(self), NULL);
}

static PyObject *sparsity_repr(PyObject *self) {
    CT_REF(PyObject) arguments = arguments_of(self);
    CT_REF(PyObject) form =
        PyUnicode_FromString("Sparsity(w1_segments=%s, w1_indices=%s, block_size=%s)");
    return arguments && form ? PyUnicode_Format(form, arguments) : NULL;
}

static PyObject *sparsity_compare(PyObject *self, PyObject *other, int operation) {
    if (Py_TYPE(other) != Py_TYPE(self) || (operation != Py_EQ && operation != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    bool equal = ct_sparsity_equal(structure_of(self), structure_of(other));
    return PyBool_FromLong(equal == (operation == Py_EQ));
}

static PyObject *from_sparsity(PyObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"values", "sparsity", "dense_shape", "dtype", "name", "copy", NULL};
    ct_py_state *state = PyType_GetModuleState((PyTypeObject *)type);
    PyObject *values, *sparsity, *dtype = NULL, *name = NULL;
    ct_py_shape shape;
    ct_py_copy copy = CT_COPY_IF_NEEDED;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO!O&|$OO&O&:from_sparsity", keywords, &values,
                                     state->sparsity_type, &sparsity, ct_py_shape_converter, &shape,
                                     &dtype, ct_py_name_converter, &name, ct_py_copy_converter,
                                     &copy))
        return NULL;
    if (shape.ndim != 2)
        return PyErr_Format(PyExc_ValueError, "dense_shape must be (rows, columns), not %s",
                            ct_format_shape(shape.ndim, shape.sides).text);

    CT_SCOPED(ct_array) items = {0};
    CT_SCOPED(ct_sparse) a = {0};
    ct_error error;
    CT_REF(PyArrayObject) given = ct_py_borrow_values(&items, values, dtype, copy);
    if (!given) return NULL;
    ct_status status = ct_sparsity_fill(&a, structure_of(sparsity), shape.sides, &items, &error);
    if (ct_py_check(status, &error) < 0) return NULL;
    if (copy != CT_COPY_ALWAYS) return ct_py_sparse_wrap(state, &a, name);
    CT_SCOPED(ct_sparse) own = {0};
    if (CT_RUN(ct_sparse_work(&a), ct_sparse_copy(&own, &a, &error), &error) < 0) return NULL;
    return ct_py_sparse_wrap(state, &own, name);
}

static PyObject *to_sparsity(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    CT_SCOPED(ct_sparsity) s = {0};
    ct_error error;
    if (ct_py_check(ct_sparsity_of(&s, ct_py_sparse_of(self), &error), &error) < 0) return NULL;
    return wrap(ct_py_state_of(self)->sparsity_type, &s);
}

static PyGetSetDef attributes[] = {
    {"w1_segments", get_segments, NULL, "Where each row, or row of blocks, starts in w1_indices.",
     NULL},
    {"w1_indices", get_indices, NULL, "The column of each value, or of each block in blocks.",
     NULL},
    {"block_size", get_block_size, NULL, "(rows, columns) of a block, or () for none.", NULL},
    {0},
};

static PyMethodDef methods[] = {{"__reduce__", sparsity_reduce, METH_NOARGS, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_doc,
     "Sparsity(w1_segments, w1_indices, block_size=())\n--\n\n"
     "The structure of on-device weights: CSR, or rows of blocks, with uint16 indices.\n\n"
     "uint16 arrays are shared. Other integers are converted, and must fit."},
    {Py_tp_new, sparsity_new},
    {Py_tp_dealloc, sparsity_dealloc},
    {Py_tp_repr, sparsity_repr},
    {Py_tp_richcompare, sparsity_compare},
    {Py_tp_hash, PyObject_HashNotImplemented},
    {Py_tp_getset, attributes},
    {Py_tp_methods, methods},
    {0},
};

static int add_sparsity_type(PyObject *module, ct_py_state *state) {
    PyType_Spec spec = {"ctensor.Sparsity", sizeof(sparsity_object), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    state->sparsity_type = ct_py_add_type(module, &spec);
    return state->sparsity_type ? 0 : -1;
}

static PyMethodDef sparse_methods[] = {
    {"from_sparsity", CT_METHOD(from_sparsity), CT_KEYWORDS | METH_CLASS,
     "from_sparsity($type, /, values, sparsity, dense_shape, *, dtype=None, name=None, copy=None)\n"
     "--\n\n"
     "A CSR or block-sparse matrix that shares `values` and both arrays of a Sparsity.\n\n"
     "`values` is read in row-major order: block after block, each row by row."},
    {"to_sparsity", to_sparsity, METH_NOARGS,
     "to_sparsity($self, /)\n--\n\n"
     "The Sparsity that goes with the `values` of this CSR or block-sparse matrix.\n\n"
     "Raises OverflowError where uint16 cannot hold it."},
    {0},
};

const ct_py_part ct_py_sparsity_part = {.sparse_methods = sparse_methods,
                                        .setup = add_sparsity_type};
