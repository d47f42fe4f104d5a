/* from_rows: a CSR matrix from rows of {column: value}, or of column ids. */
#include "binding/binding.h"

#include "formats/convert.h"

typedef struct {
    int64_t column;
    PyObject *object; /* the value, owned; NULL where `real` holds it exactly */
    double real;
} entry;

/* The rows read so far. Values wait, since the last of them may decide the dtype. */
typedef struct {
    int64_t n_cols, n_rows, nnz, n_objects;
    ct_array entries;  /* bytes that hold `nnz` entries */
    ct_array row_ends; /* CT_I64 */
    ct_py_inference seen;
} row_reader;

static void row_reader_release(row_reader *reader) {
    const entry *entries = reader->entries.data;
    for (int64_t i = 0; reader->n_objects && i < reader->nnz; i++)
        Py_XDECREF(entries[i].object);
    ct_array_release(&reader->entries);
    ct_array_release(&reader->row_ends);
}

CT_INLINE int reserve(ct_array *array, int64_t length) {
    ct_error error;
    if (!CT_UNLIKELY(length > array->length)) return 0;
    return ct_py_check(ct_array_reserve(array, length, &error), &error);
}

static ct_py_place place_of(int64_t row, int64_t column) {
    return ct_py_format_place("rows", column < 0 ? 1 : 2, (int64_t[]){row, column});
}

static int refuse_column(const row_reader *reader, PyObject *key, int64_t column) {
    bool one_based = column == reader->n_cols;
    PyErr_Format(PyExc_ValueError, "%s has column %.40S, but n_cols is %lld%s",
                 place_of(reader->n_rows, -1).text, key, (long long)reader->n_cols,
                 one_based ? ": columns count from 0; are these ids 1-based?" : "");
    return -1;
}

static int read_column(const row_reader *reader, PyObject *key, int64_t *column) {
    if (!PyLong_CheckExact(key) && (PyBool_Check(key) || !PyIndex_Check(key))) {
        PyErr_Format(PyExc_TypeError, "%s has column %.40R, but columns must be integers%s",
                     place_of(reader->n_rows, -1).text, key,
                     PyTuple_Check(key) ? "; for (column, value) pairs, pass dict(row)" : "");
        return -1;
    }
    int overflow = 0;
    *column = PyLong_AsLongLongAndOverflow(key, &overflow);
    if (ct_in_range(*column, reader->n_cols)) return 0;
    return PyErr_Occurred() ? -1 : refuse_column(reader, key, *column);
}

CT_INLINE int append(row_reader *reader, int64_t column, PyObject *object, double real) {
    if (reserve(&reader->entries, (reader->nnz + 1) * (int64_t)sizeof(entry)) < 0) return -1;
    ((entry *)reader->entries.data)[reader->nnz++] = (entry){column, Py_XNewRef(object), real};
    reader->n_objects += object != NULL;
    return reader->nnz % 65536 == 0 ? PyErr_CheckSignals() : 0;
}

/* Reading these may run Python code, which may drop them from their row. */
static int add_any_entry(row_reader *reader, PyObject *key, PyObject *value) {
    CT_REF(PyObject) held_key = Py_NewRef(key);
    CT_REF(PyObject) held_value = Py_XNewRef(value);
    int64_t column;
    if (read_column(reader, held_key, &column) < 0) return -1;
    if (value && !ct_py_infer(&reader->seen, held_value))
        return ct_py_wrong_type(place_of(reader->n_rows, column).text, "a number", value);
    return append(reader, column, value, 1);
}

/* Reads a plain float, or a plain int that a double holds. False for anything else. */
CT_INLINE bool read_real(ct_py_inference *seen, PyObject *value, double *real) {
    if (PyFloat_CheckExact(value)) {
        seen->of_python |= 1U << CT_F32;
        *real = PyFloat_AsDouble(value);
        return true;
    }
    if (!PyLong_CheckExact(value)) return false;
    int overflow;
    seen->of_python |= 1U << CT_I64;
    *real = (double)PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow && fabs(*real) < 0x1p53;
}

/* `value` is NULL for an id, which counts 1. Both are borrowed. */
CT_INLINE int add_entry(row_reader *reader, PyObject *key, PyObject *value) {
    int overflow;
    int64_t column = PyLong_CheckExact(key) ? PyLong_AsLongLongAndOverflow(key, &overflow) : -1;
    double real = 1;
    if (CT_UNLIKELY(!ct_in_range(column, reader->n_cols) ||
                    (value && !read_real(&reader->seen, value, &real))))
        return add_any_entry(reader, key, value);
    return append(reader, column, NULL, real);
}

/* A list of pairs, not a dict, since a pandas Series may repeat a label. */
static int add_mapping(row_reader *reader, PyObject *row) {
    CT_REF(PyObject) items = PyMapping_Items(row);
    if (!items) return -1;
    for (Py_ssize_t i = 0; i < PyList_Size(items); i++) {
        CT_REF(PyObject) pair = PySequence_GetItem(items, i);
        CT_REF(PyObject) key = pair ? PySequence_GetItem(pair, 0) : NULL;
        CT_REF(PyObject) value = key ? PySequence_GetItem(pair, 1) : NULL;
        if (!value || add_entry(reader, key, value) < 0) return -1;
    }
    return 0;
}

static bool is_iterable(PyObject *object) {
    if (PyUnicode_Check(object) || PyBytes_Check(object)) return false;
    return PyType_GetSlot(Py_TYPE(object), Py_tp_iter) || PySequence_Check(object);
}

static int add_ids(row_reader *reader, PyObject *row) {
    /* Iterating over a sparse row would give its values, to be taken for ids. */
    if (ct_py_kind_of(row) == CT_IS_SPARSE) {
        PyErr_Format(PyExc_TypeError, "%s is a sparse tensor: join those with ctensor.vstack",
                     place_of(reader->n_rows, -1).text);
        return -1;
    }
    CT_REF(PyObject) ids =
        PyArray_CheckExact(row) ? PyArray_ToList((PyArrayObject *)row) : Py_NewRef(row);
    if (!ids) return -1;
    if (!is_iterable(ids))
        return ct_py_wrong_type(place_of(reader->n_rows, -1).text,
                                "a {column: value} mapping or a list of column ids", ids);
    CT_REF(PyObject) iterator = PyObject_GetIter(ids);
    while (iterator) {
        CT_REF(PyObject) id = PyIter_Next(iterator);
        if (!id) break;
        if (add_entry(reader, id, NULL) < 0) return -1;
    }
    return PyErr_Occurred() ? -1 : 0;
}

static int add_row(row_reader *reader, PyObject *row) {
#ifndef Py_GIL_DISABLED /* where another thread could change the dict under PyDict_Next */
    if (PyDict_Check(row)) {
        PyObject *key, *value;
        for (Py_ssize_t at = 0; PyDict_Next(row, &at, &key, &value);)
            if (add_entry(reader, key, value) < 0) return -1;
        return 0;
    }
#endif
    bool is_mapping =
        !PyList_Check(row) && !PyArray_Check(row) && PyObject_HasAttrString(row, "items");
    return is_mapping ? add_mapping(reader, row) : add_ids(reader, row);
}

static int read_rows(row_reader *reader, PyObject *rows) {
    if (PyDict_Check(rows) || !is_iterable(rows))
        return ct_py_wrong_type("rows", "a list of rows, such as [{0: 1.5}, {2: 4.0}]", rows);
    CT_REF(PyObject) iterator = PyObject_GetIter(rows);
    while (iterator) {
        CT_REF(PyObject) row = PyIter_Next(iterator);
        if (!row) break;
        if (add_row(reader, row) < 0 || reserve(&reader->row_ends, reader->n_rows + 1) < 0)
            return -1;
        ((int64_t *)reader->row_ends.data)[reader->n_rows++] = reader->nnz;
        if (reader->n_rows % 4096 == 0 && PyErr_CheckSignals() < 0) return -1;
    }
    return PyErr_Occurred() ? -1 : 0;
}

static int refuse_value(const row_reader *reader, ct_py_fit fit, int64_t row, const entry *e,
                        ct_dtype dtype) {
    bool all_whole = !(reader->seen.of_python & 1U << CT_F32);
    CT_REF(PyObject) value = e->object   ? Py_NewRef(e->object)
                             : all_whole ? PyLong_FromDouble(e->real)
                                         : PyFloat_FromDouble(e->real);
    return value ? ct_py_raise_misfit(fit, place_of(row, e->column).text, value, dtype) : -1;
}

CT_INLINE int fill_as(ct_dtype dtype, ct_dtype width, ct_sparse *out, const row_reader *reader) {
    const entry *entries = reader->entries.data;
    const int64_t *row_ends = reader->row_ends.data;
    int64_t size = ct_item_size(dtype);
    char *values = out->values.data;
    void *inner = out->inner.data;
    bool canonical = true;
    for (int64_t row = 0, p = 0; row < reader->n_rows; row++) {
        for (int64_t previous = -1, stop = row_ends[row]; p < stop; p++) {
            const entry *e = &entries[p];
            ct_set_index_as(width, inner, p, e->column);
            canonical &= e->column > previous;
            previous = e->column;
            ct_py_fit fit = e->object ? ct_py_store_number(dtype, values + p * size, e->object)
                                      : ct_py_store_real(dtype, values + p * size, e->real);
            if (CT_UNLIKELY(fit != CT_FITS)) return refuse_value(reader, fit, row, e, dtype);
        }
        ct_set_index(out->outer, row + 1, p);
    }
    out->canonical = canonical;
    return 0;
}

static int fill(ct_sparse *out, const row_reader *reader) {
    ct_dtype dtype = out->values.dtype, width = out->inner.dtype;
    if (dtype == CT_F32 && width == CT_I32) return fill_as(CT_F32, CT_I32, out, reader);
    return fill_as(dtype, width, out, reader);
}

/* Ids that repeat can count past what a dtype of 16 bits or fewer holds. */
static int check_totals(const ct_sparse *a) {
    ct_dtype dtype = a->values.dtype;
    if (a->canonical || dtype == CT_BOOL || ct_item_size(dtype) > 2) return 0;
    CT_SCOPED(ct_array) values = {0};
    CT_SCOPED(ct_sparse) wide = {0}, totals = {0};
    ct_error error;
    if (ct_py_check(ct_array_copy(&values, &a->values, CT_F64, &error), &error) < 0) return -1;
    ct_sparse_with_values(&wide, a, &values);
    if (CT_RUN(ct_sparse_work(a), ct_sparse_canonical(&totals, &wide, CT_COO, &error), &error) < 0)
        return -1;
    int64_t p = 0;
    ct_py_fit fit = ct_py_check_fit(dtype, &totals.values, &p);
    if (fit == CT_FITS) return 0;
    CT_REF(PyObject) total = PyLong_FromDouble(((const double *)totals.values.data)[p]);
    int64_t cell[] = {ct_index(totals.coords[0], p), ct_index(totals.coords[1], p)};
    ct_py_place place = ct_py_format_place("the total of rows", 2, cell);
    return total ? ct_py_raise_misfit(fit, place.text, total, dtype) : -1;
}

static PyObject *from_rows(PyObject *module, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"rows", "n_cols", "dtype", NULL};
    PyObject *rows;
    long long n_cols;
    ct_dtype dtype = CT_DTYPE_COUNT;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OL|$O&:from_rows", keywords, &rows, &n_cols,
                                     ct_py_dtype_converter, &dtype))
        return NULL;
    if (n_cols < 0)
        return PyErr_Format(PyExc_ValueError, "n_cols must be 0 or more, not %lld", n_cols);

    CT_SCOPED(row_reader) reader = {
        .n_cols = n_cols, .entries.dtype = CT_U8, .row_ends.dtype = CT_I64};
    if (read_rows(&reader, rows) < 0) return NULL;
    if (dtype == CT_DTYPE_COUNT) dtype = ct_py_inferred(reader.seen);

    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    ct_status status =
        ct_compressed_new(&out, CT_CSR, dtype, reader.n_rows, n_cols, reader.nnz, &error);
    if (ct_py_check(status, &error) < 0 || fill(&out, &reader) < 0 || check_totals(&out) < 0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &out, NULL);
}

static PyMethodDef functions[] = {
    {"from_rows", CT_METHOD(from_rows), CT_KEYWORDS,
     "from_rows($module, /, rows, n_cols, *, dtype=None)\n--\n\n"
     "A CSR matrix from an iterable of rows.\n\n"
     "A row is a {column: value} mapping, or an iterable of column ids, each of which counts 1.\n"
     "The dtype follows the values as for Tensor, and is float32 where there are only ids."},
    {0},
};

const ct_py_part ct_py_rows_part = {.functions = functions};
