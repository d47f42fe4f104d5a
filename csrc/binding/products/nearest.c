/* The calls that find each row's best matches: matmul_top_k, matmul_masked and to_padded. */
#include "binding/products/products.h"

#include "ops/padded.h"

/* Reads a count that is at least 0, or None, which leaves `count` alone. */
static int read_count(PyObject *object, const char *name, int64_t *count) {
    if (object == Py_None) return 0;
    if (!PyIndex_Check(object) || PyBool_Check(object))
        return ct_py_wrong_type(name, "an integer or None", object);
    *count = PyNumber_AsSsize_t(object, NULL); /* saturates */
    if (*count >= 0) return 0;
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%s must be at least 0, not %S", name, object);
    return -1;
}

static PyObject *to_padded(PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *given_width = Py_None;
    int ranked = 0;
    int64_t width = -1;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O$p:to_padded",
                                     (char *[]){"width", "ranked", NULL}, &given_width, &ranked) ||
        read_count(given_width, "width", &width) < 0)
        return NULL;
    const ct_sparse *a = ct_py_sparse_of(self);
    CT_SCOPED(ct_padded) padded = {0};
    ct_error error;
    int64_t work = ct_add_sat(ct_sparse_work(a), ct_mul_sat(a->shape[0], ct_max(width, 1)));
    if (CT_RUN(work, ct_sparse_to_padded(&padded, a, width, ranked, &error), &error) < 0)
        return NULL;
    const int64_t sides[2] = {padded.rows, padded.width}, *shape = sides + 2 - a->ndim;
    CT_REF(PyObject) ids = ct_py_view(&padded.ids, a->ndim, shape, NULL, true);
    CT_REF(PyObject) values = ids ? ct_py_view(&padded.values, a->ndim, shape, NULL, true) : NULL;
    return values ? PyTuple_Pack(2, ids, values) : NULL;
}

static PyMethodDef methods[] = {
    {"to_padded", CT_METHOD(to_padded), CT_KEYWORDS,
     "to_padded($self, /, width=None, *, ranked=False)\n--\n\n"
     "Return (ids, values): each row's stored entries in two (rows, width) ndarrays.\n\n"
     "ids holds int64 columns, padded with -1, and values is padded with 0. The width\n"
     "defaults to the longest row, and a longer row is refused. Entries go by column;\n"
     "ranked=True puts the largest first, the first of equals winning, and keeps width\n"
     "of them. A vector gives two vectors."},
    {0},
};

const ct_py_part ct_py_nearest_part = {.sparse_methods = methods};
