/* Python's strings as documents for ctensor.features. */
#include "binding/features/features.h"

#include "features/documents.h"

PyObject *ct_py_encode(PyObject *object, ct_text *out) {
    bool is_str = PyUnicode_Check(object);
    CT_REF(PyObject) owner =
        is_str ? PyUnicode_AsEncodedString(object, NULL, "surrogatepass") : Py_NewRef(object);
    char *bytes;
    Py_ssize_t length;
    if (!owner || PyBytes_AsStringAndSize(owner, &bytes, &length) < 0) return NULL;
    *out = (ct_text){(const uint8_t *)bytes, length};
    return Py_NewRef(owner);
}

PyObject *ct_py_join_tokens(PyObject *module, PyObject *tokens) {
    (void)module;
    CT_REF(PyObject) items = PySequence_Tuple(tokens);
    if (!items) return NULL;
    CT_SCOPED(ct_array) joined = {0};
    ct_error error;
    if (ct_py_check(ct_array_new(&joined, CT_U8, 1024, &error), &error) < 0) return NULL;
    int64_t length = 0;
    for (Py_ssize_t i = 0, count = PyTuple_Size(items); i < count; i++) {
        ct_text token;
        CT_REF(PyObject) owner = ct_py_utf8(PyTuple_GetItem(items, i), &token);
        if (!owner) return NULL;
        ct_status status = ct_reserve_text(&joined, length + token.length + 1, &error);
        if (status != CT_OK) return ct_py_check(status, &error), NULL;
        memcpy((uint8_t *)joined.data + length, token.bytes, (size_t)token.length);
        length += token.length;
        ((uint8_t *)joined.data)[length++] = CT_TOKEN_END;
    }
    return PyBytes_FromStringAndSize(joined.data, length);
}

/* Reads (unit, min_n, max_n, stop words or None, lowercase, traits, replacements). */
static int read_analyzer(PyObject *tuple, ct_analyzer *out) {
    const char *unit_name, *replacements;
    int min_n, max_n, lowercase;
    PyObject *traits_object;
    Py_ssize_t replacement_bytes;
    ct_array traits;
    if (!PyArg_ParseTuple(tuple, "siiO&pOy#", &unit_name, &min_n, &max_n, ct_py_lexicon_converter,
                          &out->stop_words, &lowercase, &traits_object, &replacements,
                          &replacement_bytes) ||
        ct_py_read_vector(traits_object, CT_U32, CT_CODE_POINTS, &traits) < 0)
        return -1;
    int unit = ct_py_find_name(unit_name, ct_unit_names, CT_UNIT_KINDS);
    if (unit < 0) return -1;
    if (min_n < 1 || max_n < min_n) {
        PyErr_Format(PyExc_ValueError, "(%d, %d) is no range of n-grams", min_n, max_n);
        return -1;
    }
    out->alphabet =
        (ct_alphabet){traits.data, (const uint8_t *)replacements, replacement_bytes, lowercase};
    out->unit = (ct_unit_kind)unit;
    out->min_n = min_n;
    out->max_n = max_n;
    return 0;
}

/* The documents' bytes, and the immutable objects that they belong to. */
typedef struct {
    ct_array texts;
    PyObject *owners;
    int64_t count, bytes;
} corpus;

static void corpus_release(corpus *c) {
    ct_array_release(&c->texts);
    Py_XDECREF(c->owners);
}

/* ASCII is its own UTF-8. Other text is copied for the length of the call, not of its life. */
static PyObject *read_document(PyObject *document, int64_t position, PyObject *decode,
                               PyObject *is_ascii, ct_text *out) {
    CT_REF(PyObject)
    text = PyUnicode_Check(document)
               ? Py_NewRef(document)
               : PyObject_CallFunction(decode, "OL", document, (long long)position);
    CT_REF(PyObject) ascii = text ? PyObject_CallFunctionObjArgs(is_ascii, text, NULL) : NULL;
    if (!ascii) return NULL;
    return ascii == Py_True ? ct_py_utf8(text, out) : ct_py_encode(text, out);
}

/* Documents that are `tokens` are bytes. The core decodes none of those, so any will do. */
static int read_corpus(corpus *out, PyObject *documents, PyObject *decode, bool tokens) {
    CT_REF(PyObject) items = PySequence_Tuple(documents);
    if (!items) return -1;
    CT_REF(PyObject) is_ascii = PyObject_GetAttrString((PyObject *)&PyUnicode_Type, "isascii");
    out->count = PyTuple_Size(items);
    out->owners = is_ascii ? PyTuple_New(out->count) : NULL;
    ct_error error;
    int64_t size = out->count * (int64_t)sizeof(ct_text);
    if (!out->owners || ct_py_check(ct_array_new(&out->texts, CT_U8, size, &error), &error) < 0)
        return -1;
    ct_text *texts = out->texts.data;
    for (int64_t i = 0; i < out->count; i++) {
        if (i % 1024 == 1023 && PyErr_CheckSignals() < 0) return -1;
        PyObject *document = PyTuple_GetItem(items, i);
        PyObject *owner = tokens ? ct_py_encode(document, &texts[i])
                                 : read_document(document, i, decode, is_ascii, &texts[i]);
        if (!owner || PyTuple_SetItem(out->owners, i, owner) < 0) return -1;
        out->bytes += texts[i].length + 1;
    }
    return 0;
}

PyObject *ct_py_vectorize_documents(PyObject *module, PyObject *args) {
    PyObject *documents, *decode, *analyzer_settings, *map_settings, *output_settings;
    ct_analyzer analyzer;
    CT_SCOPED(ct_py_row_output) output = {0};
    CT_SCOPED(corpus) c = {0};
    if (!PyArg_ParseTuple(args, "OOOOO", &documents, &decode, &analyzer_settings, &map_settings,
                          &output_settings) ||
        read_analyzer(analyzer_settings, &analyzer) < 0 ||
        ct_py_read_row_output(output_settings, &output) < 0 ||
        ct_py_read_key_map(map_settings, output.format.width, &analyzer.map) < 0 ||
        read_corpus(&c, documents, decode, analyzer.unit == CT_GIVEN_TOKENS) < 0)
        return NULL;
    ct_error error;
    CT_SCOPED(ct_sparse) out = {0};
    if (CT_RUN(
            ct_analysis_work(&analyzer, c.bytes),
            ct_vectorize_documents(&out, c.texts.data, c.count, &analyzer, &output.format, &error),
            &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &out, NULL);
}
