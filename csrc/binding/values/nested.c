/* Arrays from nested sequences. The first branch gives the shape; one walk then infers the dtype
 * and another fills the array. Each walk checks the shape anew, since converting a value can run
 * code that changes the sequences. */
#include "binding/values/values.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/os.h"

typedef struct {
    const char *what;
    int ndim;
    int64_t shape[CT_MAX_RANK];
    int64_t path[CT_MAX_RANK]; /* to the node being visited */
    unsigned steps;
    /* What the inferring walk has seen. */
    ct_py_inference numbers;
    bool text;
    /* Where the filling walk writes; NULL in the other. Text is held as objects. */
    PyArrayObject *target;
    ct_dtype dtype; /* CT_DTYPE_COUNT for text */
    char *next;
} walker;

static ct_py_place here(const walker *w, int depth) {
    return ct_py_format_place(w->what, depth, w->path);
}

typedef enum { VALUE, SEQUENCE, BLOCK } node_kind;

/* The node that `object` stands for: a single value, a sequence, or an ndarray of numbers. */
static PyObject *open_node(const walker *w, int depth, PyObject *object, node_kind *kind) {
    *kind = VALUE;
    if (PyFloat_CheckExact(object) || PyLong_CheckExact(object)) return Py_NewRef(object);
    if (PyList_Check(object) || PyTuple_Check(object)) return *kind = SEQUENCE, Py_NewRef(object);
    if (PyBool_Check(object) || PyUnicode_Check(object) || PyBytes_Check(object) ||
        PyArray_IsScalar(object, Generic))
        return Py_NewRef(object);
    if (!ct_py_is_array_like(object)) {
        if (ct_py_is_any_sparse(object))
            return PyErr_Format(PyExc_TypeError,
                                "%s is sparse: ctensor.sparse(x).toarray() makes it dense",
                                here(w, depth).text);
        if (PySequence_Check(object)) *kind = SEQUENCE;
        return Py_NewRef(object);
    }
    CT_REF(PyArrayObject) array = ct_py_share_array_like(object, CT_COPY_IF_NEEDED, w->what);
    if (!array) return NULL;
    if (ct_py_numeric_dtype(PyArray_DESCR(array)) != CT_DTYPE_COUNT || PyArray_SIZE(array) == 0) {
        *kind = BLOCK;
        return Py_NewRef((PyObject *)array);
    }
    PyObject *items = PyArray_ToList(array);
    if (items && PyList_Check(items)) *kind = SEQUENCE;
    return items;
}

static int add_axis(walker *w, int64_t side) {
    if (w->ndim == CT_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "%s is nested more than %d levels deep, the highest rank",
                     w->what, CT_MAX_RANK);
        return -1;
    }
    w->shape[w->ndim++] = side;
    return 0;
}

static int find_shape(walker *w, PyObject *object) {
    node_kind kind;
    CT_REF(PyObject) node = open_node(w, w->ndim, object, &kind);
    if (!node) return -1;
    for (int axis = 0; kind == BLOCK && axis < PyArray_NDIM((PyArrayObject *)node); axis++)
        if (add_axis(w, PyArray_DIM((PyArrayObject *)node, axis)) < 0) return -1;
    if (kind != SEQUENCE) return 0;
    Py_ssize_t length = PySequence_Size(node);
    if (length < 0 || add_axis(w, length) < 0) return -1;
    if (length == 0) return 0;
    CT_REF(PyObject) first = PySequence_GetItem(node, 0);
    return first ? find_shape(w, first) : -1;
}

static ct_shape_text describe_length(int64_t length) {
    ct_shape_text description = {"is a single value"};
    if (length >= 0)
        snprintf(description.text, sizeof description.text, "has length %" PRId64, length);
    return description;
}

/* Checks the node at `depth`, which has this length, or -1 if it is a single value. */
static int check_length(const walker *w, int depth, int64_t length) {
    static const int64_t first_branch[CT_MAX_RANK];
    int64_t expected = depth < w->ndim ? w->shape[depth] : -1;
    if (length == expected) return 0;
    PyErr_Format(PyExc_ValueError, "%s is ragged in dimension %d: %s %s, but %s %s", w->what, depth,
                 here(w, depth).text, describe_length(length).text,
                 ct_py_format_place(w->what, depth, first_branch).text,
                 describe_length(expected).text);
    return -1;
}

static int refuse_value(const walker *w, int depth, PyObject *value, const char *expected) {
    return ct_py_wrong_type(here(w, depth).text, expected, value);
}

/* The first value decides between text and numbers; the filling walk refuses the other kind. */
static int infer_value(walker *w, int depth, PyObject *value) {
    if (ct_py_infer(&w->numbers, value)) return 0;
    if (!PyUnicode_Check(value))
        return refuse_value(w, depth, value, "a number, a str, a sequence or an array");
    if (!w->numbers.of_numpy && !w->numbers.of_python) w->text = true;
    return 0;
}

static int store_value(walker *w, int depth, PyObject *value) {
    void *slot = w->next;
    w->next += PyArray_ITEMSIZE(w->target);
    if (w->dtype != CT_DTYPE_COUNT) {
        ct_py_fit fit = ct_py_store_number(w->dtype, slot, value);
        return fit == CT_FITS ? 0 : ct_py_raise_misfit(fit, here(w, depth).text, value, w->dtype);
    }
    if (!PyUnicode_Check(value)) return refuse_value(w, depth, value, "a str");
    CT_REF(PyObject) exact = PyUnicode_FromObject(value);
    return exact ? PyArray_Pack(PyArray_DESCR(w->target), slot, exact) : -1;
}

static int check_block_shape(walker *w, int depth, PyArrayObject *block) {
    int ndim = PyArray_NDIM(block);
    for (int axis = 0; axis < ndim; axis++) {
        if (check_length(w, depth + axis, PyArray_DIM(block, axis)) < 0) return -1;
        w->path[depth + axis] = 0;
    }
    return check_length(w, depth + ndim, -1);
}

static int visit_block(walker *w, int depth, PyArrayObject *block) {
    if (check_block_shape(w, depth, block) < 0) return -1;
    PyArray_Descr *own = PyArray_DESCR(block);
    if (!w->target) {
        if (ct_py_numeric_dtype(own) != CT_DTYPE_COUNT)
            w->numbers.of_numpy |= 1U << ct_py_numeric_dtype(own);
        w->text |= ct_py_is_text_descr(own);
        return 0;
    }
    if (PyArray_SIZE(block) == 0) return 0;
    if (w->dtype == CT_DTYPE_COUNT) return refuse_value(w, depth, (PyObject *)block, "text");
    PyArray_Descr *descr = PyArray_DESCR(w->target);
    CT_REF(PyArrayObject) cast = ct_py_cast_checked(block, descr, here(w, depth).text);
    CT_REF(PyArrayObject) items = cast ? ct_py_plain_array(cast) : NULL;
    if (!items) return -1;
    memcpy(w->next, PyArray_DATA(items), (size_t)PyArray_NBYTES(items));
    w->next += PyArray_NBYTES(items);
    return 0;
}

static int walk(walker *w, int depth, PyObject *object) {
    if (++w->steps % 4096 == 0 && PyErr_CheckSignals() < 0) return -1;
    node_kind kind;
    CT_REF(PyObject) node = open_node(w, depth, object, &kind);
    if (!node) return -1;
    if (kind == BLOCK) return visit_block(w, depth, (PyArrayObject *)node);
    if (kind == VALUE) {
        if (check_length(w, depth, -1) < 0) return -1;
        return w->target ? store_value(w, depth, node) : infer_value(w, depth, node);
    }
    Py_ssize_t length = PySequence_Size(node);
    if (length < 0 || check_length(w, depth, length) < 0) return -1;
    for (Py_ssize_t i = 0; i < length; i++) {
        w->path[depth] = i;
        CT_REF(PyObject) item = PySequence_GetItem(node, i);
        if (!item || walk(w, depth + 1, item) < 0) return -1;
    }
    return 0;
}

/* Lists that repeat a sublist can describe far more elements than they occupy. */
static int check_size(const walker *w) {
    if (ct_fits_in_memory(ct_shape_size(w->ndim, w->shape))) return 0;
    PyErr_Format(PyExc_MemoryError, "%s has shape %s, which does not fit in memory", w->what,
                 ct_format_shape(w->ndim, w->shape).text);
    return -1;
}

static PyArrayObject *new_target(const walker *w) {
    if (w->dtype != CT_DTYPE_COUNT) return ct_py_new_ndarray(w->dtype, w->ndim, w->shape, false);
    return (PyArrayObject *)PyArray_SimpleNew(w->ndim, (const npy_intp *)w->shape, NPY_OBJECT);
}

PyArrayObject *ct_py_array_from_nesting(PyObject *root, PyArray_Descr *descr, const char *what) {
    walker w = {.what = what};
    if (find_shape(&w, root) < 0 || check_size(&w) < 0) return NULL;
    if (descr) {
        w.dtype = ct_py_numeric_dtype(descr);
    } else {
        if (walk(&w, 0, root) < 0) return NULL;
        w.dtype = w.text ? CT_DTYPE_COUNT : ct_py_inferred(w.numbers);
    }

    CT_REF(PyArrayObject) target = new_target(&w);
    if (!target) return NULL;
    w.target = target;
    w.next = PyArray_DATA(target);
    if (walk(&w, 0, root) < 0) return NULL;

    if (w.dtype != CT_DTYPE_COUNT && (!descr || PyArray_ISNBO(descr->byteorder)))
        return (PyArrayObject *)Py_NewRef((PyObject *)target);
    if (descr) return ct_py_cast_checked(target, descr, what);
    CT_REF(PyArray_Descr) text = PyArray_DescrFromType(NPY_VSTRING);
    return text ? ct_py_cast_checked(target, text, what) : NULL;
}
