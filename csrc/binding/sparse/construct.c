/* SparseTensor's constructors: from the caller's arrays to a validated tensor. */
#include "binding/values/borrow.h"

#include "formats/accept.h"
#include "formats/convert.h"
#include "formats/validate.h"

typedef struct {
    PyObject *values, *dtype, *name;
    ct_py_shape shape;
    ct_py_copy copy;
} request;

/* Reads the values, and for CT_BSR the block shape, into `a`. */
static int read_values(ct_sparse *a, const request *given) {
    CT_REF(PyArrayObject) array =
        ct_py_borrow_values(&a->values, given->values, given->dtype, given->copy);
    if (!array) return -1;
    bool blocked = a->format == CT_BSR;
    if (PyArray_NDIM(array) != (blocked ? 3 : 1))
        return ct_py_wrong_shape("values", blocked ? "(blocks, height, width)" : "(nnz,)", array);
    for (int axis = 0; axis < 2; axis++)
        a->block[axis] = blocked ? PyArray_DIM(array, axis + 1) : 1;
    return 0;
}

/* Points the coordinates of `a` at the columns of `table`. */
static int set_coords(ct_sparse *a, const ct_py_indices *table, const char *what) {
    if (table->rows > 0 && table->columns != a->ndim) {
        PyErr_Format(PyExc_ValueError, "%s must have shape (%lld, %d), not (%lld, %lld)%s", what,
                     (long long)(a->values.length / ct_block_size(a)), a->ndim,
                     (long long)table->rows, (long long)table->columns,
                     table->rows == a->ndim ? "; transpose them" : "");
        return -1;
    }
    bool by_axis = table->column_major || table->rows == 0;
    a->coord_step = by_axis ? 1 : a->ndim;
    for (int axis = 0; axis < a->ndim; axis++) {
        int64_t first = by_axis ? axis * table->rows : axis;
        a->coords[axis] = ct_array_slice(&table->array, first, first + table->rows);
    }
    return 0;
}

static int start(ct_sparse *a, ct_format format, const request *given) {
    const ct_py_shape *shape = &given->shape;
    if (format == CT_COO ? shape->ndim == 0 : shape->ndim != 2) {
        PyErr_Format(PyExc_ValueError, "format '%s' needs a dense_shape of %s, not %s",
                     ct_format_names[format], format == CT_COO ? "1 side or more" : "2 sides",
                     ct_format_shape(shape->ndim, shape->sides).text);
        return -1;
    }
    a->format = format;
    a->ndim = shape->ndim;
    memcpy(a->shape, shape->sides, (size_t)shape->ndim * sizeof a->shape[0]);
    return read_values(a, given);
}

/* scipy sorts its arrays in place, unasked. Values that were converted would not move along. */
static bool could_fall_out_of_step(const ct_sparse *a, const request *given) {
    return !a->canonical && a->format != CT_COO && PyArray_Check(given->values) &&
           PyArray_DATA((PyArrayObject *)given->values) != a->values.data;
}

static PyObject *finish(ct_py_state *state, ct_sparse *a, bool shares_indices,
                        const request *given) {
    ct_error error;
    bool copy = given->copy == CT_COPY_ALWAYS;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_accept(a, shares_indices, copy, &error), &error) < 0)
        return NULL;
    if (could_fall_out_of_step(a, given) &&
        CT_RUN(ct_sparse_work(a), ct_sparse_accept(a, false, false, &error), &error) < 0)
        return NULL;
    PyObject *self = ct_py_sparse_wrap(state, a, given->name);
    if (self) ((ct_py_sparse *)self)->must_share = given->copy == CT_COPY_NEVER;
    return self;
}

/* ---- The formats ---- */

static PyObject *build_compressed(ct_py_state *state, ct_format format, PyObject *inner_indices,
                                  PyObject *outer_indices, const request *given) {
    CT_SCOPED(ct_sparse) a = {0};
    CT_SCOPED(ct_py_indices) inner = {0};
    CT_SCOPED(ct_py_indices) outer = {0};
    if (start(&a, format, given) < 0 ||
        ct_py_borrow_index_list(&inner, inner_indices, "inner_indices", given->copy) < 0 ||
        ct_py_borrow_index_list(&outer, outer_indices, "outer_indices", given->copy) < 0)
        return NULL;
    a.inner = ct_array_move(&inner.array);
    a.outer = ct_array_move(&outer.array);
    return finish(state, &a, inner.is_callers || outer.is_callers, given);
}

static int unravel(ct_sparse *a, const ct_py_indices *positions, const request *given) {
    if (given->copy == CT_COPY_NEVER)
        return ct_py_refuse_copy("indices", "linear positions become coordinates");
    if (positions->rows != a->values.length) {
        PyErr_Format(PyExc_ValueError, "values has %lld items but there are indices for %lld",
                     (long long)a->values.length, (long long)positions->rows);
        return -1;
    }
    ct_error error;
    ct_array values = ct_array_move(&a->values);
    ct_status status =
        ct_coo_new_indices(a, given->shape.ndim, given->shape.sides, values.length, &error);
    a->values = values;
    if (ct_py_check(status, &error) < 0) return -1;
    return CT_RUN(values.length, ct_coo_unravel(a, &positions->array, &error), &error);
}

/* scipy's (rows, columns) has the wrong shape and is refused, unless the table is square. */
static int refuse_square_axes(PyObject *indices, const ct_py_indices *table, int ndim) {
    if (!PyTuple_Check(indices) || ndim < 2 || table->rows != ndim || table->columns != ndim ||
        PyTuple_Check(PyTuple_GetItem(indices, 0)))
        return 0;
    PyErr_SetString(PyExc_ValueError,
                    "indices is a tuple that could hold an array for each axis or for each entry; "
                    "give numpy.column_stack(indices) for the first, list(indices) for the second");
    return -1;
}

static PyObject *build_coo(ct_py_state *state, PyObject *indices, const request *given) {
    CT_SCOPED(ct_sparse) a = {0};
    CT_SCOPED(ct_py_indices) table = {0};
    if (start(&a, CT_COO, given) < 0 ||
        ct_py_borrow_indices(&table, indices, "indices", given->copy) < 0 ||
        refuse_square_axes(indices, &table, a.ndim) < 0)
        return NULL;
    bool linear = table.ndim == 1 && a.ndim > 1 && table.rows > 0;
    if ((linear ? unravel(&a, &table, given) : set_coords(&a, &table, "indices")) < 0) return NULL;
    return finish(state, &a, table.is_callers, given);
}

/* Coordinates as scipy holds them: one array for each axis. */
static PyObject *build_from_axes(ct_py_state *state, PyObject *coords, const request *given) {
    CT_SCOPED(ct_sparse) a = {.coord_step = 1};
    if (start(&a, CT_COO, given) < 0) return NULL;
    if (!PySequence_Check(coords))
        return ct_py_wrong_type("coords", "a sequence with one array for each axis", coords), NULL;
    CT_REF(PyObject) axes = PySequence_Tuple(coords);
    if (!axes) return NULL;
    if (PyTuple_Size(axes) != a.ndim)
        return PyErr_Format(PyExc_ValueError, "coords has %zd arrays, but dense_shape has %d sides",
                            PyTuple_Size(axes), a.ndim);
    bool shared = false, alike = true;
    for (int axis = 0; axis < a.ndim; axis++) {
        CT_SCOPED(ct_py_indices) table = {0};
        if (ct_py_borrow_index_list(&table, PyTuple_GetItem(axes, axis), "coords", given->copy) < 0)
            return NULL;
        a.coords[axis] = ct_array_move(&table.array);
        shared |= table.is_callers;
        alike &= a.coords[axis].dtype == a.coords[0].dtype;
    }
    if (!alike && given->copy == CT_COPY_NEVER) {
        ct_py_refuse_copy("coords", "the axes differ in dtype");
        return NULL;
    }
    return finish(state, &a, shared && alike, given);
}

static PyObject *build_blocks(ct_py_state *state, PyObject *indices, const request *given) {
    CT_SCOPED(ct_sparse) listed = {0};
    CT_SCOPED(ct_sparse) a = {0};
    CT_SCOPED(ct_py_indices) table = {0};
    ct_error error;
    if (start(&listed, CT_BSR, given) < 0 ||
        ct_py_check(ct_check_block_shape(listed.shape, listed.block, &error), &error) < 0 ||
        ct_py_borrow_indices(&table, indices, "indices", CT_COPY_IF_NEEDED) < 0)
        return NULL;
    listed.format = CT_COO;
    if (set_coords(&listed, &table, "indices") < 0 ||
        CT_RUN(listed.values.length, ct_group_blocks(&a, &listed, &error), &error) < 0)
        return NULL;
    if (given->copy == CT_COPY_NEVER && a.values.data != listed.values.data) {
        ct_py_refuse_copy("values", "the blocks are repeated or not in row-major order");
        return NULL;
    }
    return finish(state, &a, true, given);
}

/* ---- Entry points ---- */

#define OPTIONS "O&|$OO&O&"
#define OPTION_NAMES "dense_shape", "dtype", "name", "copy", NULL
#define OPTION_TARGETS(given)                                                                      \
    ct_py_shape_converter, &(given).shape, &(given).dtype, ct_py_name_converter, &(given).name,    \
        ct_py_copy_converter, &(given).copy

static ct_py_state *state_of_type(PyObject *type) {
    return PyType_GetModuleState((PyTypeObject *)type);
}

static PyObject *from_compressed(PyObject *type, ct_format format, const char *layout,
                                 PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"values", "inner_indices", "outer_indices", OPTION_NAMES};
    request given = {0};
    PyObject *inner, *outer;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, layout, keywords, &given.values, &inner, &outer,
                                     OPTION_TARGETS(given)))
        return NULL;
    return build_compressed(state_of_type(type), format, inner, outer, &given);
}

static PyObject *csr(PyObject *type, PyObject *args, PyObject *kwargs) {
    return from_compressed(type, CT_CSR, "OOO" OPTIONS ":csr", args, kwargs);
}

static PyObject *csc(PyObject *type, PyObject *args, PyObject *kwargs) {
    return from_compressed(type, CT_CSC, "OOO" OPTIONS ":csc", args, kwargs);
}

typedef PyObject *(*builder)(ct_py_state *state, PyObject *indices, const request *given);

static PyObject *from_listed(PyObject *type, builder build, const char *layout, PyObject *args,
                             PyObject *kwargs) {
    static char *keywords[] = {"values", "indices", OPTION_NAMES};
    request given = {0};
    PyObject *indices;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, layout, keywords, &given.values, &indices,
                                     OPTION_TARGETS(given)))
        return NULL;
    return build(state_of_type(type), indices, &given);
}

static PyObject *coo(PyObject *type, PyObject *args, PyObject *kwargs) {
    return from_listed(type, build_coo, "OO" OPTIONS ":coo", args, kwargs);
}

static PyObject *block_sparse(PyObject *type, PyObject *args, PyObject *kwargs) {
    return from_listed(type, build_blocks, "OO" OPTIONS ":block_sparse", args, kwargs);
}

static bool has_only(PyObject *mapping, const char *key, const char *second_key) {
    return PyDict_Size(mapping) == (second_key ? 2 : 1) && PyDict_GetItemString(mapping, key) &&
           (!second_key || PyDict_GetItemString(mapping, second_key));
}

static int required_format(PyObject *object, void *format) {
    if (PyUnicode_Check(object)) return ct_py_format_converter(object, format);
    return ct_py_wrong_type("format", "a str (ctensor.sparse converts an array)", object) + 1;
}

static PyObject *sparse_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"format", "values", "indices", OPTION_NAMES};
    request given = {0};
    ct_format format = CT_FORMAT_COUNT;
    PyObject *indices;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O&OO" OPTIONS ":SparseTensor", keywords,
                                     required_format, &format, &given.values, &indices,
                                     OPTION_TARGETS(given)))
        return NULL;
    if (!PyObject_HasAttrString(indices, "keys"))
        return ct_py_wrong_type("indices", "a mapping of arrays, as A.indices is", indices), NULL;
    CT_REF(PyObject) named = PyDict_New();
    if (!named || PyDict_Update(named, indices) < 0) return NULL;
    ct_py_state *state = PyType_GetModuleState(type);
    if (format == CT_COO && has_only(named, "coo_indices", NULL))
        return build_coo(state, PyDict_GetItemString(named, "coo_indices"), &given);
    if (format == CT_COO && has_only(named, "coords", NULL))
        return build_from_axes(state, PyDict_GetItemString(named, "coords"), &given);
    if (format == CT_BSR && has_only(named, "block_indices", NULL))
        return build_blocks(state, PyDict_GetItemString(named, "block_indices"), &given);
    if (format != CT_COO && has_only(named, "inner_indices", "outer_indices"))
        return build_compressed(state, format, PyDict_GetItemString(named, "inner_indices"),
                                PyDict_GetItemString(named, "outer_indices"), &given);
    CT_REF(PyObject) keys = PyDict_Keys(named);
    if (!keys) return NULL;
    return PyErr_Format(PyExc_ValueError, "indices of format '%s' must have the keys %s%s, not %R",
                        ct_format_names[format],
                        format == CT_COO ? "'coo_indices', or 'coords'"
                                         : "'inner_indices' and 'outer_indices'",
                        format == CT_BSR ? ", or 'block_indices'" : "", keys);
}

#define OPTION_SIGNATURE "dense_shape, *, dtype=None, name=None, copy=None)\n--\n\n"

static PyMethodDef methods[] = {
    {"coo", CT_METHOD(coo), CT_KEYWORDS | METH_CLASS,
     "coo($type, /, values, indices, " OPTION_SIGNATURE
     "Make a tensor of any rank from its entries' coordinates.\n\n"
     "indices has shape (nnz, ndim), or (nnz,) for row-major positions."},
    {"csr", CT_METHOD(csr), CT_KEYWORDS | METH_CLASS,
     "csr($type, /, values, inner_indices, outer_indices, " OPTION_SIGNATURE
     "Make a matrix from compressed rows.\n\n"
     "inner_indices holds each value's column. Row i has the values from\n"
     "outer_indices[i] up to outer_indices[i + 1]."},
    {"csc", CT_METHOD(csc), CT_KEYWORDS | METH_CLASS,
     "csc($type, /, values, inner_indices, outer_indices, " OPTION_SIGNATURE
     "Make a matrix from compressed columns.\n\n"
     "inner_indices holds each value's row. Column j has the values from\n"
     "outer_indices[j] up to outer_indices[j + 1]."},
    {"block_sparse", CT_METHOD(block_sparse), CT_KEYWORDS | METH_CLASS,
     "block_sparse($type, /, values, indices, " OPTION_SIGNATURE
     "Make a matrix from dense blocks.\n\n"
     "values has shape (blocks, height, width). indices has shape (blocks, 2) and\n"
     "counts in blocks. It is compressed by block row, so only the values are shared,\n"
     "and those only if the blocks come in row-major order."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, sparse_new},
    {Py_tp_doc,
     "SparseTensor(format, values, indices, " OPTION_SIGNATURE
     "A sparse tensor in the format 'coo', 'csr', 'csc' or 'block_sparse'.\n\n"
     "indices is a mapping like the attribute of that name, or {'block_indices': ...}, or for\n"
     "'coo' {'coords': (rows, columns)}, with one array for each axis as in scipy.\n"
     "Every index is checked. Entries may come in any order, and duplicates add up.\n"
     "copy=None shares the arrays where it can, False insists on that, and True copies.\n"
     "The structure cannot change; the values can, through the values attribute."},
    {0, NULL},
};

const ct_py_part ct_py_construct_part = {.sparse_methods = methods, .sparse_slots = slots};
