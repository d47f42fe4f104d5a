/* The functions behind ctensor.features, and its steps on tables and matrices. */
#include "binding/features/features.h"

#include <math.h>

#include <numpy/arrayscalars.h>

#include "features/matrices.h"

typedef enum { NO_GAP, GAP_NONE, GAP_NAN } gap;

/* pandas.NA counts as NaN. */
static gap gap_of(PyObject *value) {
    if (PyUnicode_CheckExact(value) || PyLong_CheckExact(value)) return NO_GAP;
    if (value == Py_None) return GAP_NONE;
    if (PyFloat_Check(value) || PyArray_IsScalar(value, Floating))
        return isnan(PyFloat_AsDouble(value)) ? GAP_NAN : NO_GAP;
    CT_REF(PyObject) kind = PyType_GetName(Py_TYPE(value));
    return kind && PyUnicode_CompareWithASCIIString(kind, "NAType") == 0 ? GAP_NAN : NO_GAP;
}

static PyObject *find_gaps(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *column, *out;
    ct_array gaps;
    if (!PyArg_ParseTuple(args, "OO", &column, &out)) return NULL;
    CT_REF(PyObject) values = PySequence_Tuple(column);
    if (!values || ct_py_read_vector(out, CT_U8, PyTuple_Size(values), &gaps) < 0) return NULL;
    int64_t count = 0;
    for (int64_t i = 0; i < gaps.length; i++) {
        gap found = gap_of(PyTuple_GetItem(values, i));
        ((uint8_t *)gaps.data)[i] = (uint8_t)found;
        count += found != NO_GAP;
    }
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(count);
}

static PyObject *find_categories(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *column, *table, *nan, *out;
    int unknown;
    ct_array codes;
    if (!PyArg_ParseTuple(args, "OO!OiO", &column, &PyDict_Type, &table, &nan, &unknown, &out))
        return NULL;
    CT_REF(PyObject) values = PySequence_Tuple(column);
    if (!values || ct_py_read_vector(out, CT_I32, PyTuple_Size(values), &codes) < 0) return NULL;
    int64_t first_unknown = -1;
    for (int64_t i = 0; i < codes.length; i++) {
        if (i % 65536 == 0 && PyErr_CheckSignals() < 0) return NULL;
        PyObject *value = PyTuple_GetItem(values, i), *code = PyDict_GetItemWithError(table, value);
        if (!code && !PyErr_Occurred() && gap_of(value) == GAP_NAN)
            code = PyDict_GetItemWithError(table, nan);
        long found = code ? PyLong_AsLong(code) : unknown;
        if ((!code || found == -1) && PyErr_Occurred()) return NULL;
        if (!code && first_unknown < 0) first_unknown = i;
        ((int32_t *)codes.data)[i] = (int32_t)found;
    }
    return PyLong_FromLongLong(first_unknown);
}

static PyObject *one_hot(PyObject *module, PyObject *args) {
    PyObject *codes_object, *settings;
    int features;
    ct_array codes;
    CT_SCOPED(ct_py_row_output) output = {0};
    if (!PyArg_ParseTuple(args, "OiO", &codes_object, &features, &settings) ||
        ct_py_read_vector(codes_object, CT_I32, -1, &codes) < 0 ||
        ct_py_read_row_output(settings, &output) < 0)
        return NULL;
    int64_t rows = features > 0 ? codes.length / features : 0;
    ct_error error;
    CT_SCOPED(ct_sparse) out = {0};
    if (CT_RUN(codes.length, ct_one_hot(&out, codes.data, features, rows, &output.format, &error),
               &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &out, NULL);
}

static PyObject *reweigh(PyObject *module, PyObject *args) {
    ct_py_state *state = ct_py_module_state(module);
    PyObject *matrix, *settings;
    CT_SCOPED(ct_py_row_output) output = {0};
    if (!PyArg_ParseTuple(args, "O!O", state->sparse_type, &matrix, &settings) ||
        ct_py_read_row_output(settings, &output) < 0)
        return NULL;
    const ct_sparse *a = ct_py_sparse_of(matrix);
    ct_error error;
    CT_SCOPED(ct_sparse) out = {0};
    if (CT_RUN(ct_sparse_work(a), ct_reweigh(&out, a, &output.format, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(state, &out, NULL);
}

static PyMethodDef functions[] = {
    {"_build_lexicon", ct_py_build_lexicon, METH_VARARGS,
     "_build_lexicon($module, text, ends, /)\n--\n\n"
     "An opaque table of the terms text[ends[i - 1]:ends[i]]."},
    {"_vectorize_documents", ct_py_vectorize_documents, METH_VARARGS,
     "_vectorize_documents($module, documents, decode, analyzer, key_map, output, /)\n--\n\n"
     "Count n-grams. decode(document, position) gives the text of whatever is not a str."},
    {"_join_tokens", ct_py_join_tokens, METH_O,
     "_join_tokens($module, tokens, /)\n--\n\n"
     "A document made of these tokens, for the unit 'given_tokens'."},
    {"_vectorize_records", ct_py_vectorize_records, METH_VARARGS,
     "_vectorize_records($module, records, reader, key_map, output, /)\n--\n\n"
     "Turn dicts, or lists of pairs or of names, into rows."},
    {"_find_categories", find_categories, METH_VARARGS,
     "_find_categories($module, column, table, nan, unknown, out, /)\n--\n\n"
     "Write each value's code, looking any NaN up as `nan`. Return the position of the first\n"
     "unknown value, or -1."},
    {"_find_gaps", find_gaps, METH_VARARGS,
     "_find_gaps($module, column, out, /)\n--\n\n"
     "Write 1 for None, 2 for NaN or pandas.NA, and 0 for any other value. Count the gaps."},
    {"_one_hot", one_hot, METH_VARARGS,
     "_one_hot($module, codes, features, output, /)\n--\n\n"
     "Rows of ones from the codes of each feature in turn."},
    {"_reweigh", reweigh, METH_VARARGS,
     "_reweigh($module, matrix, output, /)\n--\n\nApply the output's steps to each row."},
    {0},
};

const ct_py_part ct_py_features_part = {.functions = functions};
