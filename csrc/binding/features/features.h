/* What the files behind ctensor.features share. None of their functions is public: the package
 * checks a fitted model once, and passes its settings to each call in tuples. */
#pragma once

#include "binding/binding.h"

#include "features/alphabet.h"
#include "features/keys.h"
#include "features/writer.h"

typedef struct {
    ct_row_format format;
    ct_array steps;
} ct_py_row_output;

/* Reads (width, steps, single, whether to give float64). A step is (name, number, its factors or
 * numpy.log). `out` borrows from the tuple. */
int ct_py_read_row_output(PyObject *tuple, ct_py_row_output *out);

static inline void ct_py_row_output_release(ct_py_row_output *output) {
    ct_array_release(&output->steps);
}

/* Reads (vocabulary or None, alternate_sign). */
int ct_py_read_key_map(PyObject *tuple, int64_t width, ct_key_map *out);

/* For "O&": a borrowed `const ct_lexicon *`, or NULL for None. */
int ct_py_lexicon_converter(PyObject *object, void *lexicon);

/* The items of a 1-D contiguous ndarray of `dtype`, borrowed. A negative `length` allows any. */
int ct_py_read_vector(PyObject *object, ct_dtype dtype, int64_t length, ct_array *out);

/* The place of `name` among `names`, or -1 with an exception. */
int ct_py_find_name(const char *name, const char *const *names, int count);

/* The contents of a bytes object, or a copy of a str as UTF-8, surrogates included. Returns the
 * object that owns them. */
PyObject *ct_py_encode(PyObject *object, ct_text *out);

/* The same, but quicker. A str that is not ASCII is left holding the copy. */
CT_INLINE PyObject *ct_py_utf8(PyObject *object, ct_text *out) {
    Py_ssize_t length;
    const char *bytes = PyUnicode_AsUTF8AndSize(object, &length);
    if (CT_UNLIKELY(!bytes)) return PyErr_Clear(), ct_py_encode(object, out);
    *out = (ct_text){(const uint8_t *)bytes, length};
    Py_INCREF(object);
    return object;
}

PyObject *ct_py_build_lexicon(PyObject *module, PyObject *args);
PyObject *ct_py_vectorize_documents(PyObject *module, PyObject *args);
PyObject *ct_py_join_tokens(PyObject *module, PyObject *tokens);
PyObject *ct_py_vectorize_records(PyObject *module, PyObject *args);
