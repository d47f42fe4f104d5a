/* Sparsity: the uint16 structure of on-device weights, and SparseTensor's way to and from it. */
#include "binding/values/borrow.h"

#include "binding/values/values.h"
#include "formats/convert.h"
#include "formats/validate.h"

typedef struct {
    ct_array segments, indices; /* CT_U16 */
    ct_py_shape block;          /* of rank 0 for unstructured weights, else 2 */
} structure;

typedef struct {
    PyObject_HEAD
    structure structure;
} sparsity_object;

static structure *structure_of(PyObject *self) {
    return &((sparsity_object *)self)->structure;
}

static void structure_release(structure *s) {
    ct_array_release(&s->segments);
    ct_array_release(&s->indices);
}

/* Takes over the arrays of `s`. */
static PyObject *wrap(PyTypeObject *type, structure *s) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self)
        *structure_of(self) =
            (structure){ct_array_move(&s->segments), ct_array_move(&s->indices), s->block};
    return self;
}

static void sparsity_dealloc(PyObject *self) {
    structure_release(structure_of(self));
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

static ct_status check_structure(const structure *s, ct_error *error) {
    if (s->block.ndim && (s->block.ndim != 2 || !s->block.sides[0] || !s->block.sides[1]))
        return ct_fail(error, CT_INVALID, "block_size must be () or two positive sides, not %s",
                       ct_format_shape(s->block.ndim, s->block.sides).text);
    if (s->segments.length == 0 || ct_index_once(s->segments, 0) != 0)
        return ct_fail(error, CT_INVALID, "w1_segments must start with 0");
    long long end = 0;
    for (long long i = 1; i < s->segments.length; i++) {
        long long start = end;
        end = ct_index_once(s->segments, i);
        if (end < start)
            return ct_fail(error, CT_INVALID,
                           "w1_segments must never fall, but row %lld runs from %lld to %lld",
                           i - 1, start, end);
    }
    if (end == s->indices.length) return CT_OK;
    return ct_fail(error, CT_INVALID, "w1_segments ends at %lld, but w1_indices has %lld items",
                   end, (long long)s->indices.length);
}

static PyObject *sparsity_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"w1_segments", "w1_indices", "block_size", NULL};
    PyObject *segments, *indices;
    CT_SCOPED(structure) s = {0};
    ct_error error;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|O&:Sparsity", keywords, &segments, &indices,
                                     ct_py_shape_converter, &s.block) ||
        read_uint16(&s.segments, segments, "w1_segments") < 0 ||
        read_uint16(&s.indices, indices, "w1_indices") < 0 ||
        ct_py_check(check_structure(&s, &error), &error) < 0)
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
    return ct_py_shape_tuple(structure_of(self)->block.ndim, structure_of(self)->block.sides);
}

static PyObject *arguments_of(PyObject *self) {
    CT_REF(PyObject) segments = get_segments(self, NULL);
    CT_REF(PyObject) indices = segments ? get_indices(self, NULL) : NULL;
    return indices ? Py_BuildValue("OON", segments, indices, get_block_size(self, NULL)) : NULL;
}

static PyObject *sparsity_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ct_py_pickle_as_call(self, arguments_of(self), NULL);
}

static PyObject *sparsity_repr(PyObject *self) {
    CT_REF(PyObject) arguments = arguments_of(self);
    CT_REF(PyObject) form =
        PyUnicode_FromString("Sparsity(w1_segments=%s, w1_indices=%s, block_size=%s)");
    return arguments && form ? PyUnicode_Format(form, arguments) : NULL;
}

static bool same_items(const ct_array *a, const ct_array *b) {
    return a->length == b->length && !memcmp(a->data, b->data, (size_t)ct_array_bytes(a));
}

static PyObject *sparsity_compare(PyObject *self, PyObject *other, int operation) {
    if (Py_TYPE(other) != Py_TYPE(self) || (operation != Py_EQ && operation != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    const structure *a = structure_of(self), *b = structure_of(other);
    bool equal = same_items(&a->segments, &b->segments) && same_items(&a->indices, &b->indices) &&
                 a->block.ndim == b->block.ndim &&
                 !memcmp(a->block.sides, b->block.sides, (size_t)a->block.ndim * sizeof(int64_t));
    return PyBool_FromLong(equal == (operation == Py_EQ));
}

/* Checks what ct_sparse_validate would, where Sparsity has its own names for the arrays. */
static ct_status check_counts(const ct_sparse *a, ct_error *error) {
    long long lines = a->outer.length - 1,
              stored = ct_mul_sat(a->inner.length, ct_shape_size(2, a->block));
    ct_shape_text block = ct_format_shape(2, a->block);
    if (ct_mul_sat(lines, a->block[0]) != a->shape[0])
        return ct_fail(
            error, CT_INVALID,
            "dense_shape has %lld rows, but w1_segments describes %lld rows of %s blocks",
            (long long)a->shape[0], lines, block.text);
    if (a->values.length == stored) return CT_OK;
    return ct_fail(error, CT_INVALID,
                   "values has %lld items, but %lld indices of %s blocks need %lld",
                   (long long)a->values.length, (long long)a->inner.length, block.text, stored);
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

    const structure *s = structure_of(sparsity);
    bool blocked = s->block.ndim > 0;
    CT_SCOPED(ct_sparse) a = {
        .format = blocked ? CT_BSR : CT_CSR,
        .ndim = 2,
        .shape = {shape.sides[0], shape.sides[1]},
        .block = {blocked ? s->block.sides[0] : 1, blocked ? s->block.sides[1] : 1},
        .outer = ct_array_share(&s->segments),
        .inner = ct_array_share(&s->indices),
    };
    ct_error error;
    CT_REF(PyArrayObject) given = ct_py_borrow_values(&a.values, values, dtype, copy);
    if (!given || ct_py_check(check_counts(&a, &error), &error) < 0 ||
        ct_py_check(ct_sparse_validate(&a, &error), &error) < 0)
        return NULL;
    if (copy != CT_COPY_ALWAYS) return ct_py_sparse_wrap(state, &a, name);
    CT_SCOPED(ct_sparse) own = {0};
    if (CT_RUN(ct_sparse_work(&a), ct_sparse_copy(&own, &a, &error), &error) < 0) return NULL;
    return ct_py_sparse_wrap(state, &own, name);
}

static ct_status as_uint16(ct_array *out, ct_array from, const char *what, ct_error *error) {
    if (from.dtype == CT_U16) {
        *out = ct_array_share(&from);
        return CT_OK;
    }
    CT_TRY(ct_array_new(out, CT_U16, from.length, error));
    for (int64_t i = 0; i < from.length; i++) {
        long long index = ct_index_once(from, i);
        if (!ct_in_range(index, UINT16_MAX + 1))
            return ct_fail(error, CT_OVERFLOW, "%s would hold %lld, but uint16 stops at %d", what,
                           index, UINT16_MAX);
        ct_set_index(*out, i, index);
    }
    return CT_OK;
}

static ct_status find_structure(structure *out, const ct_sparse *a, ct_error *error) {
    if (a->format != CT_CSR && a->format != CT_BSR)
        return ct_fail(error, CT_INVALID,
                       "to_sparsity() needs values in row order, as 'csr' and 'block_sparse' keep "
                       "them, not '%s': call asformat('csr') first",
                       ct_format_names[a->format]);
    out->block = (ct_py_shape){a->format == CT_BSR ? 2 : 0, {a->block[0], a->block[1]}};
    CT_TRY(as_uint16(&out->segments, a->outer, "w1_segments", error));
    CT_TRY(as_uint16(&out->indices, a->inner, "w1_indices", error));
    return check_structure(out, error);
}

static PyObject *to_sparsity(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    CT_SCOPED(structure) s = {0};
    ct_error error;
    if (ct_py_check(find_structure(&s, ct_py_sparse_of(self), &error), &error) < 0) return NULL;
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
