/* The parsers and printers behind ctensor.io. Text comes as an iterable of blocks of whole lines,
 * which nothing else may write to while they are being read. */
#include "binding/binding.h"

#include "binding/chunks.h"
#include "formats/convert.h"
#include "formats/validate.h"
#include "text/mtx.h"
#include "text/print.h"
#include "text/svmlight.h"

enum { WORK_PER_PRINTED_NUMBER = 200 };

typedef ct_status (*feeder)(void *reader, const char *text, int64_t length, ct_error *error);

/* Feeds the next block. Returns 1, or 0 when there is none left, or -1 with an exception set. */
static int feed_next(PyObject *blocks, feeder feed, void *reader) {
    CT_REF(PyObject) block = PyIter_Next(blocks);
    if (!block) return PyErr_Occurred() ? -1 : 0;
    Py_buffer text;
    if (PyObject_GetBuffer(block, &text, PyBUF_SIMPLE) < 0) return -1;
    ct_error error;
    int result = CT_RUN(text.len, feed(reader, text.buf, text.len, &error), &error);
    PyBuffer_Release(&text);
    return result < 0 ? -1 : 1;
}

static ct_status feed_mtx(void *reader, const char *text, int64_t length, ct_error *error) {
    return ct_mtx_feed(reader, text, length, error);
}

static ct_status feed_svmlight(void *reader, const char *text, int64_t length, ct_error *error) {
    return ct_svmlight_feed(reader, text, length, error);
}

static PyObject *take_sparse(PyObject *module, ct_mtx *reader) {
    CT_SCOPED(ct_sparse) entries = {0};
    ct_error error;
    int64_t work = reader->lines.tables[CT_PER_LINE].used;
    if (CT_RUN(work, ct_mtx_take_sparse(reader, &entries, &error), &error) < 0) return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &entries, NULL);
}

static PyObject *take_dense(ct_mtx *reader) {
    CT_SCOPED(ct_array) values = {0};
    ct_error error;
    if (CT_RUN(reader->entries, ct_mtx_take_dense(reader, &values, &error), &error) < 0)
        return NULL;
    const ct_mtx_header *header = &reader->header;
    int64_t size = ct_item_size(header->dtype);
    int64_t strides[] = {size, values.length ? header->shape[0] * size : size};
    return ct_py_view(&values, header->ndim, header->shape, strides, true);
}

static PyObject *read_mtx(PyObject *module, PyObject *args) {
    PyObject *iterable, *sink = Py_None;
    long long expected_bytes;
    if (!PyArg_ParseTuple(args, "OL|O", &iterable, &expected_bytes, &sink)) return NULL;
    CT_REF(PyObject) blocks = PyObject_GetIter(iterable);
    if (!blocks) return NULL;
    CT_SCOPED(ct_mtx) reader = {.lines.expected_bytes = expected_bytes};
    for (int fed; (fed = feed_next(blocks, feed_mtx, &reader));) {
        if (fed < 0) return NULL;
        if (sink == Py_None || !reader.header.size_line || reader.header.dense) continue;
        CT_REF(PyObject) entries = take_sparse(module, &reader);
        CT_REF(PyObject) ignored =
            entries ? PyObject_CallFunctionObjArgs(sink, entries, NULL) : NULL;
        if (!ignored) return NULL;
    }
    ct_error error;
    if (ct_py_check(ct_mtx_finish(&reader, &error), &error) < 0) return NULL;
    return reader.header.dense ? take_dense(&reader) : take_sparse(module, &reader);
}

/* Feeds every block, and returns what was seen. */
static PyObject *feed_all(PyObject *iterable, ct_svmlight *reader) {
    CT_REF(PyObject) blocks = PyObject_GetIter(iterable);
    if (!blocks) return NULL;
    for (int fed; (fed = feed_next(blocks, feed_svmlight, reader));)
        if (fed < 0) return NULL;
    const ct_lines *lines = &reader->lines;
    const int64_t *first = lines->seen.first_line;
    int64_t facts[] = {
        reader->rows,      lines->lines,       lines->seen.largest,   lines->seen.largest_line,
        first[CT_ID_ZERO], first[CT_WITH_QID], first[CT_WITHOUT_QID], first[CT_NOT_ONE_LABEL]};
    return ct_py_shape_tuple(CT_COUNT_OF(facts), facts);
}

static PyObject *survey_svmlight(PyObject *module, PyObject *blocks) {
    (void)module;
    CT_SCOPED(ct_svmlight) reader = ct_svmlight_start(CT_BOOL);
    reader.survey = true;
    return feed_all(blocks, &reader);
}

static PyObject *view_of(const ct_array *array) {
    return ct_py_view(array, 1, NULL, NULL, true);
}

static PyObject *take_rows(PyObject *module, ct_svmlight *reader, int base, int64_t width) {
    CT_SCOPED(ct_svmlight_rows) rows = {0};
    ct_error error;
    int64_t work = reader->lines.bytes / 8;
    if (CT_RUN(work, ct_svmlight_take(reader, base, width, &rows, &error), &error) < 0) return NULL;
    CT_REF(PyObject) features = ct_py_sparse_wrap(ct_py_module_state(module), &rows.features, NULL);
    CT_REF(PyObject) labels = features ? view_of(&rows.labels) : NULL;
    CT_REF(PyObject) counts = labels ? view_of(&rows.label_counts) : NULL;
    CT_REF(PyObject) qids = counts ? view_of(&rows.qids) : NULL;
    return qids ? PyTuple_Pack(4, features, labels, counts, qids) : NULL;
}

static int check_real(ct_dtype dtype) {
    if (ct_dtypes[dtype].kind != CT_KIND_COMPLEX) return 0;
    PyErr_Format(PyExc_TypeError, "dtype must be real for this format, not %s",
                 ct_dtypes[dtype].name);
    return -1;
}

static PyObject *read_svmlight(PyObject *module, PyObject *args) {
    PyObject *blocks, *settle;
    long long lines_before, expected_bytes, width;
    ct_dtype dtype = CT_F32;
    if (!PyArg_ParseTuple(args, "OLLO&O", &blocks, &lines_before, &expected_bytes,
                          ct_py_dtype_converter, &dtype, &settle) ||
        check_real(dtype) < 0)
        return NULL;
    CT_SCOPED(ct_svmlight) reader = ct_svmlight_start(dtype);
    reader.lines.lines = lines_before;
    reader.lines.expected_bytes = expected_bytes;
    CT_REF(PyObject) facts = feed_all(blocks, &reader);
    CT_REF(PyObject) layout = facts ? PyObject_CallObject(settle, facts) : NULL;
    int base;
    if (!layout || !PyArg_ParseTuple(layout, "pL", &base, &width)) return NULL;
    return take_rows(module, &reader, base, width);
}

static PyObject *canonical(PyObject *module, PyObject *args) {
    ct_py_state *state = ct_py_module_state(module);
    PyObject *tensor;
    ct_format format = CT_CSR;
    if (!PyArg_ParseTuple(args, "O!O&", state->sparse_type, &tensor, ct_py_format_converter,
                          &format))
        return NULL;
    const ct_sparse *a = ct_py_sparse_of(tensor);
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), ct_sparse_canonical(&out, a, format, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(state, &out, NULL);
}

/* Shares the items of a real, contiguous ndarray that has `length` of them. */
static int borrow_column(ct_array *out, PyObject *object, int64_t length) {
    ct_dense view;
    CT_REF(PyArrayObject) array = ct_py_read_dense(object, "column", &view);
    if (!array || check_real(view.dtype) < 0) return -1;
    if (view.ndim == 1 && view.shape[0] == length && PyArray_IS_C_CONTIGUOUS(array))
        return ct_py_borrow(out, array);
    PyErr_Format(PyExc_ValueError, "a column must be %lld contiguous items", (long long)length);
    return -1;
}

typedef struct {
    ct_array slots; /* zeroed ct_arrays */
    int64_t count;
} column_list;

static void column_list_release(column_list *list) {
    for (int64_t i = 0; list->slots.data && i < list->count; i++)
        ct_array_release((ct_array *)list->slots.data + i);
    ct_array_release(&list->slots);
}

static PyObject *print_columns(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *arrays;
    long long rows;
    char separator;
    if (!PyArg_ParseTuple(args, "O!Lc", &PyTuple_Type, &arrays, &rows, &separator)) return NULL;
    CT_SCOPED(column_list) list = {.count = PyTuple_Size(arrays)};
    ct_error error;
    int64_t bytes = list.count * (int64_t)sizeof(ct_array);
    if (ct_py_check(ct_array_zeros(&list.slots, CT_U8, bytes, &error), &error) < 0) return NULL;
    ct_array *columns = list.slots.data;
    for (int64_t i = 0; i < list.count; i++)
        if (borrow_column(&columns[i], PyTuple_GetItem(arrays, i), rows) < 0) return NULL;
    CT_SCOPED(ct_array) text = {0};
    int64_t work = ct_mul_sat(rows, list.count * WORK_PER_PRINTED_NUMBER);
    if (CT_RUN(work, ct_print_columns(&text, columns, list.count, separator, &error), &error) < 0)
        return NULL;
    return view_of(&text);
}

static ct_status print_examples(ct_array *text, const ct_sparse *features, const ct_sparse *labels,
                                const int64_t *qids, int base, ct_error *error) {
    if (features->format != CT_CSR || labels->format != CT_CSR ||
        features->shape[0] != labels->shape[0])
        return ct_fail(error, CT_INVALID, "features and labels must be CSR with as many rows");
    CT_SCOPED(ct_sparse) x = {0};
    CT_SCOPED(ct_sparse) y = {0};
    CT_TRY(ct_sparse_canonical(&x, features, CT_CSR, error));
    CT_TRY(ct_sparse_secure(&y, labels, error));
    return ct_print_svmlight(text, &x, &y, qids, base, error);
}

static PyObject *print_svmlight(PyObject *module, PyObject *args) {
    PyTypeObject *type = ct_py_module_state(module)->sparse_type;
    PyObject *features, *labels, *qid_array;
    int base;
    if (!PyArg_ParseTuple(args, "O!O!Op", type, &features, type, &labels, &qid_array, &base))
        return NULL;
    const ct_sparse *x = ct_py_sparse_of(features), *y = ct_py_sparse_of(labels);
    CT_SCOPED(ct_array) qids = {.dtype = CT_I64};
    if (check_real(x->values.dtype) < 0 || check_real(y->values.dtype) < 0 ||
        (qid_array != Py_None && borrow_column(&qids, qid_array, x->shape[0]) < 0))
        return NULL;
    if (qids.dtype != CT_I64) return PyErr_Format(PyExc_TypeError, "qid must be int64");
    CT_SCOPED(ct_array) text = {0};
    ct_error error;
    int64_t work = ct_mul_sat(ct_sparse_work(x), WORK_PER_PRINTED_NUMBER);
    if (CT_RUN(work, print_examples(&text, x, y, qids.data, base, &error), &error) < 0) return NULL;
    return view_of(&text);
}

static PyMethodDef functions[] = {
    {"_read_mtx", read_mtx, METH_VARARGS,
     "_read_mtx($module, blocks, expected_bytes, sink=None, /)\n--\n\n"
     "A COO tensor, or an ndarray for an array file. `sink` takes each block's entries instead."},
    {"_survey_svmlight", survey_svmlight, METH_O,
     "_survey_svmlight($module, blocks, /)\n--\n\n"
     "The rows, the last line, the largest id and its line, and the first lines with id 0, with a\n"
     "qid, with none, and with other than one label. Line 0 is never. Values are not read."},
    {"_read_svmlight", read_svmlight, METH_VARARGS,
     "_read_svmlight($module, blocks, lines_before, expected_bytes, dtype, settle, /)\n--\n\n"
     "(X, labels, label counts, qids). `settle(*survey)` gives the first id and the width."},
    {"_canonical", canonical, METH_VARARGS,
     "_canonical($module, tensor, format, /)\n--\n\n"
     "The tensor in `format`, sorted and with duplicates summed."},
    {"_print_columns", print_columns, METH_VARARGS,
     "_print_columns($module, columns, rows, separator, /)\n--\n\n"
     "The bytes of one line of numbers for each row."},
    {"_print_svmlight", print_svmlight, METH_VARARGS,
     "_print_svmlight($module, features, labels, qids, first_id, /)\n--\n\n"
     "The bytes of one svmlight line for each row."},
    {0},
};

const ct_py_part ct_py_readers_part = {.functions = functions,
                                       .sparse_methods = ct_py_chunk_methods,
                                       .sparse_attributes = ct_py_chunk_attributes};
