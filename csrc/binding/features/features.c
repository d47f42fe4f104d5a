/* The settings of ctensor.features, and its steps on tables and matrices. */
#include "binding/features/features.h"

#include <math.h>

#include <numpy/arrayscalars.h>

#include "features/matrices.h"

/* ---- Settings ---- */

int ct_py_read_vector(PyObject *object, ct_dtype dtype, int64_t length, ct_array *out) {
    if (!PyArray_Check(object)) return ct_py_wrong_type("a setting", "an ndarray", object);
    PyArrayObject *array = (PyArrayObject *)object;
    *out = (ct_array){.data = PyArray_DATA(array)};
    if (ct_py_dtype_from_descr(PyArray_DESCR(array), "a setting", &out->dtype) < 0) return -1;
    out->length = PyArray_NDIM(array) == 1 ? PyArray_DIM(array, 0) : -1;
    if (out->dtype == dtype && PyArray_ISCARRAY_RO(array) && out->length >= 0 &&
        (length < 0 || length == out->length))
        return 0;
    PyErr_Format(PyExc_ValueError, "expected a contiguous vector of %s, of the right length",
                 ct_dtypes[dtype].name);
    return -1;
}

int ct_py_find_name(const char *name, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0) return i;
    PyErr_Format(PyExc_ValueError, "unknown setting '%s'", name);
    return -1;
}

static int read_step(PyObject *tuple, int64_t width, ct_step *step) {
    const char *name;
    PyObject *factors;
    if (!PyArg_ParseTuple(tuple, "sdO", &name, &step->number, &factors)) return -1;
    int kind = ct_py_find_name(name, ct_step_names, CT_STEP_KINDS);
    if (kind < 0) return -1;
    ct_array vector = {0};
    if (kind == CT_STEP_SCALE_COLUMNS && ct_py_read_vector(factors, CT_F64, width, &vector) < 0)
        return -1;
    step->kind = (ct_step_kind)kind;
    step->factors = vector.data;
    return 0;
}

int ct_py_read_row_output(PyObject *tuple, ct_py_row_output *out) {
    long long width;
    PyObject *steps;
    int single, precise;
    if (!PyArg_ParseTuple(tuple, "LO!pp", &width, &PyTuple_Type, &steps, &single, &precise))
        return -1;
    if (width < 0 || width > INT32_MAX) {
        PyErr_Format(PyExc_OverflowError, "a step has %lld columns, expected at most 2^31 - 1",
                     width);
        return -1;
    }
    ct_error error;
    int64_t count = PyTuple_Size(steps), bytes = count * (int64_t)sizeof(ct_step);
    if (ct_py_check(ct_array_new(&out->steps, CT_U8, bytes, &error), &error) < 0) return -1;
    ct_step *items = out->steps.data;
    for (int64_t i = 0; i < count; i++)
        if (read_step(PyTuple_GetItem(steps, i), width, &items[i]) < 0) return -1;
    out->format = (ct_row_format){width, precise ? CT_F64 : CT_F32, {items, count, single}};
    return 0;
}

int ct_py_read_key_map(PyObject *tuple, int64_t width, ct_key_map *out) {
    int alternate_sign;
    if (!PyArg_ParseTuple(tuple, "O&p", ct_py_lexicon_converter, &out->vocabulary, &alternate_sign))
        return -1;
    out->width = width;
    out->alternate_sign = alternate_sign;
    if (out->vocabulary ? out->vocabulary->size == width : width > 0) return 0;
    PyErr_Format(PyExc_ValueError, "the terms do not fit %lld columns", (long long)width);
    return -1;
}

/* ---- Lexicons, held in capsules ---- */

static const char lexicon_name[] = "ctensor.features.lexicon";

int ct_py_lexicon_converter(PyObject *object, void *lexicon) {
    const ct_lexicon *found = object == Py_None ? NULL : PyCapsule_GetPointer(object, lexicon_name);
    *(const ct_lexicon **)lexicon = found;
    return found || object == Py_None;
}

static void free_lexicon(PyObject *capsule) {
    ct_lexicon *lexicon = PyCapsule_GetPointer(capsule, lexicon_name);
    ct_lexicon_release(lexicon);
    PyMem_Free(lexicon);
}

static PyObject *build_lexicon(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *text_object, *ends_object;
    ct_array text, ends;
    if (!PyArg_ParseTuple(args, "OO", &text_object, &ends_object) ||
        ct_py_read_vector(text_object, CT_U8, -1, &text) < 0 ||
        ct_py_read_vector(ends_object, CT_I64, -1, &ends) < 0)
        return NULL;
    ct_lexicon *lexicon = PyMem_Calloc(1, sizeof *lexicon);
    if (!lexicon) return PyErr_NoMemory();
    CT_REF(PyObject) capsule = PyCapsule_New(lexicon, lexicon_name, free_lexicon);
    if (!capsule) return PyMem_Free(lexicon), NULL;
    ct_error error;
    if (CT_RUN(100 * ends.length, ct_lexicon_build(lexicon, &text, &ends, &error), &error) < 0)
        return NULL;
    return Py_NewRef(capsule);
}

/* ---- Tables and matrices ---- */

static bool is_nan(PyObject *value) {
    return (PyFloat_Check(value) || PyArray_IsScalar(value, Floating)) &&
           isnan(PyFloat_AsDouble(value));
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
        if (!code && !PyErr_Occurred() && is_nan(value)) code = PyDict_GetItemWithError(table, nan);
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
    {"_build_lexicon", build_lexicon, METH_VARARGS,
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
    {"_one_hot", one_hot, METH_VARARGS,
     "_one_hot($module, codes, features, output, /)\n--\n\n"
     "Rows of ones from the codes of each feature in turn."},
    {"_reweigh", reweigh, METH_VARARGS,
     "_reweigh($module, matrix, output, /)\n--\n\nApply the output's steps to each row."},
    {0},
};

const ct_py_part ct_py_features_part = {.functions = functions};
