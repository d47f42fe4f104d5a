/* Dicts, lists of pairs and lists of names, read as DictVectorizer and FeatureHasher read them. */
#include "binding/features/features.h"

#include <math.h>

#include <numpy/arrayscalars.h>

#include "features/records.h"

typedef enum { DICTS, PAIRS, STRINGS, SHAPES } record_shape;

static const char *const shape_names[SHAPES] = {"dict", "pair", "string"};

typedef struct {
    record_shape shape;
    ct_text separator; /* between a name and a value that is text */
    PyObject *aliases; /* how the vocabulary spells each name that is not a str; never changes */
    bool hashing;
    ct_records records;
} reader;

static void reader_release(reader *r) {
    ct_records_release(&r->records);
}

/* Raises TypeError for the present record. */
static int refuse(const reader *r, const char *verb, PyObject *object, const char *expected) {
    PyErr_Format(PyExc_TypeError, "inputs[%lld] %s %.80R, expected %s", (long long)r->records.rows,
                 verb, object, expected);
    return -1;
}

static int refuse_value(const reader *r, PyObject *name, PyObject *value) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_TypeError)) return -1;
    PyErr_Clear();
    PyErr_Format(PyExc_TypeError, "inputs[%lld] has %.80R for %.80R, expected %s",
                 (long long)r->records.rows, value, name,
                 r->hashing ? "a number or a str" : "a number, a str, a list of str or None");
    return -1;
}

static bool is_str(PyObject *object) {
    return PyUnicode_CheckExact(object) || PyUnicode_Check(object);
}

CT_INLINE int spell(reader *r, ct_text piece) {
    ct_error error;
    ct_status status = ct_records_spell(&r->records, piece, &error);
    return status == CT_OK ? 0 : ct_py_check(status, &error);
}

/* Spells a str or bytes. */
CT_INLINE int spell_text(reader *r, PyObject *text) {
    ct_text piece;
    CT_REF(PyObject) owner = ct_py_utf8(text, &piece);
    return owner ? spell(r, piece) : -1;
}

/* Spells str(object). */
CT_INLINE int spell_object(reader *r, PyObject *object) {
    if (PyUnicode_CheckExact(object)) return spell_text(r, object);
    CT_REF(PyObject) text = PyObject_Str(object);
    return text ? spell_text(r, text) : -1;
}

static int add_spelled(reader *r, double weight) {
    ct_error error;
    ct_status status = ct_records_add(&r->records, weight, &error);
    return status == CT_OK ? 0 : ct_py_check(status, &error);
}

static int add_category(reader *r, PyObject *name, PyObject *value) {
    if (spell_object(r, name) < 0 || spell(r, r->separator) < 0 || spell_object(r, value) < 0)
        return -1;
    return add_spelled(r, 1);
}

static int add_number(reader *r, PyObject *name, double weight) {
    if (r->hashing && weight == 0) return 0;
    if (!is_str(name)) {
        if (r->hashing && !PyBytes_Check(name)) return refuse(r, "has the name", name, "a str");
        if (!r->hashing) name = PyDict_GetItemWithError(r->aliases, name);
        if (!name) return PyErr_Occurred() ? -1 : 0;
    }
    return spell_text(r, name) < 0 ? -1 : add_spelled(r, weight);
}

static int add_categories(reader *r, PyObject *name, PyObject *values) {
    bool is_mapping = !PyList_CheckExact(values) && PyObject_HasAttrString(values, "keys");
    CT_REF(PyObject) items = is_mapping ? NULL : PySequence_Tuple(values);
    if (!items) return refuse_value(r, name, values);
    for (Py_ssize_t i = 0, count = PyTuple_Size(items); i < count; i++) {
        PyObject *value = PyTuple_GetItem(items, i);
        if (!is_str(value)) return refuse_value(r, name, values);
        if (add_category(r, name, value) < 0) return -1;
    }
    return 0;
}

static int add_field(reader *r, PyObject *name, PyObject *value) {
    if (PyLong_CheckExact(value) || PyFloat_CheckExact(value)) {
        double weight = PyLong_CheckExact(value) ? PyLong_AsDouble(value) : PyFloat_AsDouble(value);
        return weight == -1 && PyErr_Occurred() ? -1 : add_number(r, name, weight);
    }
    if (is_str(value)) return add_category(r, name, value);
    if (!r->hashing && value == Py_None) return add_number(r, name, NAN);
    if (!r->hashing && (!PyNumber_Check(value) || PyArray_Check(value)))
        return add_categories(r, name, value);
    double weight = PyFloat_AsDouble(value);
    if (weight == -1 && PyErr_Occurred()) return refuse_value(r, name, value);
    return add_number(r, name, weight);
}

static int add_dict(reader *r, PyObject *record) {
#ifdef Py_GIL_DISABLED
    CT_REF(PyObject) fields = PyDict_Copy(record);
    if (!fields) return -1;
#else
    PyObject *fields = record;
#endif
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(fields, &position, &name, &value);) {
        /* A value's own methods may change the dict. */
        CT_REF(PyObject) held_name = Py_NewRef(name);
        CT_REF(PyObject) held_value = Py_NewRef(value);
        if (add_field(r, held_name, held_value) < 0) return -1;
    }
    return 0;
}

static int add_pair(reader *r, PyObject *pair) {
    bool is_sequence = PyTuple_CheckExact(pair) || (PySequence_Check(pair) && !is_str(pair));
    CT_REF(PyObject) both = is_sequence ? PySequence_Tuple(pair) : NULL;
    if (is_sequence && !both) return -1;
    if (!both || PyTuple_Size(both) != 2) return refuse(r, "holds", pair, "a (name, value) pair");
    return add_field(r, PyTuple_GetItem(both, 0), PyTuple_GetItem(both, 1));
}

/* An iterator over the record's pairs or names. Arrow gives a map as a list of pairs, so those and
 * dicts stand for each other. */
static PyObject *iterate(const reader *r, PyObject *record) {
    static const char *const expected[SHAPES] = {"a dict", "a list of pairs", "a list of str"};
    if (r->shape != STRINGS && !PyList_CheckExact(record) &&
        PyObject_HasAttrString(record, "items")) {
        CT_REF(PyObject) items = PyObject_CallMethod(record, "items", NULL);
        return items ? PyObject_GetIter(items) : NULL;
    }
    if (r->shape == DICTS ? PyList_Check(record) : !is_str(record)) {
        PyObject *iterator = PyObject_GetIter(record);
        if (iterator || !PyErr_ExceptionMatches(PyExc_TypeError)) return iterator;
        PyErr_Clear();
    }
    return refuse(r, "is", record, expected[r->shape]), NULL;
}

static int add_record(reader *r, PyObject *record) {
    if (r->shape == DICTS && PyDict_CheckExact(record)) return add_dict(r, record);
    CT_REF(PyObject) iterator = iterate(r, record);
    if (!iterator) return -1;
    for (;;) {
        CT_REF(PyObject) item = PyIter_Next(iterator);
        if (!item) return PyErr_Occurred() ? -1 : 0;
        if ((r->shape == STRINGS ? add_number(r, item, 1) : add_pair(r, item)) < 0) return -1;
    }
}

/* Reads (input type, separator, aliases). */
static int start_reader(reader *r, PyObject *settings, const ct_key_map *map, int64_t rows) {
    const char *shape_name, *separator;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(settings, "sy#O!", &shape_name, &separator, &length, &PyDict_Type,
                          &r->aliases))
        return -1;
    int shape = ct_py_find_name(shape_name, shape_names, SHAPES);
    if (shape < 0) return -1;
    r->shape = (record_shape)shape;
    r->separator = (ct_text){(const uint8_t *)separator, length};
    r->hashing = !map->vocabulary;
    ct_error error;
    return ct_py_check(ct_records_begin(&r->records, map, rows, &error), &error);
}

PyObject *ct_py_vectorize_records(PyObject *module, PyObject *args) {
    PyObject *records, *reader_settings, *map_settings, *output_settings;
    ct_key_map map;
    CT_SCOPED(ct_py_row_output) output = {0};
    CT_SCOPED(reader) r = {0};
    if (!PyArg_ParseTuple(args, "OOOO", &records, &reader_settings, &map_settings,
                          &output_settings) ||
        ct_py_read_row_output(output_settings, &output) < 0 ||
        ct_py_read_key_map(map_settings, output.format.width, &map) < 0)
        return NULL;
    CT_REF(PyObject) items = PySequence_Tuple(records);
    if (!items || start_reader(&r, reader_settings, &map, PyTuple_Size(items)) < 0) return NULL;
    ct_error error;
    for (Py_ssize_t i = 0, count = PyTuple_Size(items); i < count; i++)
        if (add_record(&r, PyTuple_GetItem(items, i)) < 0 ||
            ct_py_check(ct_records_end_row(&r.records, &error), &error) < 0)
            return NULL;
    CT_SCOPED(ct_sparse) out = {0};
    if (CT_RUN(ct_records_work(&r.records),
               ct_records_finish(&out, &r.records, &output.format, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &out, NULL);
}
