/* The parsers behind ctensor.io. Text comes as an iterable of blocks of whole lines,
 * which nothing else may write to while they are being read. */
#include "binding/binding.h"

#include "text/mtx.h"
#include "text/svmlight.h"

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
    int64_t facts[4 + CT_MAX_EVENTS] = {reader->rows, lines->lines, lines->seen.largest,
                                        lines->seen.largest_line};
    memcpy(facts + 4, lines->seen.first_line, sizeof lines->seen.first_line);
    return ct_py_shape_tuple(CT_COUNT_OF(facts), facts);
}

static PyObject *survey_svmlight(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *blocks;
    int weighted;
    if (!PyArg_ParseTuple(args, "Op", &blocks, &weighted)) return NULL;
    CT_SCOPED(ct_svmlight) reader = ct_svmlight_start(CT_BOOL, weighted);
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
    if (!qids) return NULL;
    CT_REF(PyObject) weights = reader->weighted ? view_of(&rows.weights) : Py_NewRef(Py_None);
    return weights ? PyTuple_Pack(5, features, labels, counts, qids, weights) : NULL;
}

static PyObject *read_svmlight(PyObject *module, PyObject *args) {
    PyObject *blocks, *settle;
    long long lines_before, expected_bytes, width;
    ct_dtype dtype = CT_F32;
    int weighted, exact_labels;
    if (!PyArg_ParseTuple(args, "OLLO&ppO", &blocks, &lines_before, &expected_bytes,
                          ct_py_dtype_converter, &dtype, &weighted, &exact_labels, &settle))
        return NULL;
    if (ct_dtypes[dtype].kind == CT_KIND_COMPLEX)
        return PyErr_Format(PyExc_TypeError, "dtype must be real for this format, not %s",
                            ct_dtypes[dtype].name);
    CT_SCOPED(ct_svmlight) reader = ct_svmlight_start(dtype, weighted);
    reader.exact_labels = exact_labels;
    reader.lines.lines = lines_before;
    reader.lines.expected_bytes = expected_bytes;
    CT_REF(PyObject) facts = feed_all(blocks, &reader);
    CT_REF(PyObject) layout = facts ? PyObject_CallObject(settle, facts) : NULL;
    int base;
    if (!layout || !PyArg_ParseTuple(layout, "pL", &base, &width)) return NULL;
    return take_rows(module, &reader, base, width);
}

static PyMethodDef functions[] = {
    {"_read_mtx", read_mtx, METH_VARARGS,
     "_read_mtx($module, blocks, expected_bytes, sink=None, /)\n--\n\n"
     "A COO tensor, or an ndarray for an array file. `sink` takes each block's entries instead."},
    {"_survey_svmlight", survey_svmlight, METH_VARARGS,
     "_survey_svmlight($module, blocks, weighted, /)\n--\n\n"
     "The rows, the last line, the largest id and its line, and the first line of each event in\n"
     "text/svmlight.h. Line 0 is never. Values are not read."},
    {"_read_svmlight", read_svmlight, METH_VARARGS,
     "_read_svmlight($module, blocks, lines_before, expected_bytes, dtype, weighted, "
     "exact_labels, settle, /)\n--\n\n"
     "(X, labels, label counts, qids, weights). `settle(*survey)` gives the first id and width."},
    {0},
};

const ct_py_part ct_py_readers_part = {.functions = functions};
