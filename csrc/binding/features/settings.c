/* The settings that ctensor.features passes to each call. */
#include "binding/features/features.h"

#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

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

static int read_logarithm(PyObject *object, bool single, ct_step *step) {
    CT_REF(PyObject) kind = PyType_GetName(Py_TYPE(object));
    if (!kind) return -1;
    const PyUFuncObject *ufunc = (const PyUFuncObject *)object;
    bool unary = PyUnicode_CompareWithASCIIString(kind, "ufunc") == 0 && ufunc->nargs == 2;
    char wanted = single ? NPY_FLOAT : NPY_DOUBLE;
    for (int64_t i = 0; unary && i < ufunc->ntypes; i++) {
        if (ufunc->types[2 * i] != wanted || ufunc->types[2 * i + 1] != wanted) continue;
        step->log = ufunc->functions[i];
        step->log_data = ufunc->data ? ufunc->data[i] : NULL;
        return 0;
    }
    return ct_py_wrong_type("the logarithm", "a ufunc with a loop for floats", object);
}

static int read_step(PyObject *tuple, int64_t width, bool single, ct_step *step) {
    const char *name;
    PyObject *operand;
    if (!PyArg_ParseTuple(tuple, "sdO", &name, &step->number, &operand)) return -1;
    int kind = ct_py_find_name(name, ct_step_names, CT_STEP_KINDS);
    if (kind < 0) return -1;
    ct_array vector = {0};
    if (kind == CT_STEP_SCALE_COLUMNS && ct_py_read_vector(operand, CT_F64, width, &vector) < 0)
        return -1;
    step->kind = (ct_step_kind)kind;
    step->factors = vector.data;
    return kind == CT_STEP_SUBLINEAR ? read_logarithm(operand, single, step) : 0;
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
        if (read_step(PyTuple_GetItem(steps, i), width, single, &items[i]) < 0) return -1;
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

PyObject *ct_py_build_lexicon(PyObject *module, PyObject *args) {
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
