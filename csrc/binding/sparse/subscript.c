/* A[key]: reads the key, by numpy's rules, into one choice for each axis. */
#include "binding/sparse/subscript.h"

#include "ops/filter.h"
#include "ops/indexing/lookup.h"
#include "ops/indexing/subscript.h"

/* The index array of an axis that has one. */
typedef struct {
    PyArrayObject *array; /* owned */
    ct_array ids;         /* its items, checked */
} listing;

typedef struct {
    const ct_sparse *a;
    int taken; /* how many axes have their choice */
    ct_choice *axes;
    listing *lists;
    int arrays;
    ct_py_shape shape; /* of the result; until the end, without the axes that arrays give */
    /* Arrays and integers put their axes where the first of them stood, or in front of all others
     * if anything stood between them. */
    int array_axis;
    enum { BEFORE_ARRAYS, AMONG_ARRAYS, AFTER_ARRAYS, SEPARATED } progress;
} subscript;

static void subscript_release(subscript *key) {
    for (int axis = 0; axis < key->taken; axis++) {
        Py_XDECREF((PyObject *)key->lists[axis].array);
        ct_array_release(&key->lists[axis].ids);
    }
}

/* ---- Reading the key ---- */

static int too_many_axes(void) {
    PyErr_Format(PyExc_IndexError, "the result would have more than %d axes", CT_MAX_RANK);
    return -1;
}

static int add_side(subscript *key, int64_t side) {
    if (key->shape.ndim == CT_MAX_RANK) return too_many_axes();
    key->shape.sides[key->shape.ndim++] = side;
    if (key->progress == AMONG_ARRAYS) key->progress = AFTER_ARRAYS;
    return 0;
}

static int add_slice(subscript *key, PyObject *slice) {
    Py_ssize_t start = 0, stop = PY_SSIZE_T_MAX, step = 1;
    if (slice && PySlice_Unpack(slice, &start, &stop, &step) < 0) return -1;
    int64_t count = PySlice_AdjustIndices(key->a->shape[key->taken], &start, &stop, step);
    key->lists[key->taken] = (listing){0};
    key->axes[key->taken++] =
        (ct_choice){CT_BY_SLICE, .chosen = {count ? start : 0, count > 1 ? step : 1, count, NULL}};
    return add_side(key, count);
}

static void add_advanced(subscript *key, ct_choice next, PyArrayObject *array) {
    if (key->progress == BEFORE_ARRAYS) key->array_axis = key->shape.ndim;
    key->progress = key->progress <= AMONG_ARRAYS ? AMONG_ARRAYS : SEPARATED;
    key->arrays += array != NULL;
    key->lists[key->taken] = (listing){.array = array};
    key->axes[key->taken++] = next;
}

static int add_integer(subscript *key, PyObject *integer) {
    int64_t index = PyNumber_AsSsize_t(integer, PyExc_IndexError);
    if (index == -1 && PyErr_Occurred()) return -1;
    ct_error error;
    if (ct_py_check(ct_check_index(&index, key->taken, key->a->shape[key->taken], &error), &error) <
        0)
        return -1;
    add_advanced(key, (ct_choice){CT_BY_INTEGER, {index, 1, 1, NULL}}, NULL);
    return 0;
}

/* Takes over the reference to `array`, which may be NULL. */
static int add_array(subscript *key, PyObject *array) {
    if (array) add_advanced(key, (ct_choice){.kind = CT_BY_ARRAY}, (PyArrayObject *)array);
    return array ? 0 : -1;
}

static int check_mask(const subscript *key, int ndim, const int64_t *shape) {
    const int64_t *sides = key->a->shape + key->taken;
    if (!memcmp(shape, sides, (size_t)ndim * sizeof *shape)) return 0;
    PyErr_Format(PyExc_IndexError, "a mask of shape %s does not match the %s that it indexes",
                 ct_format_shape(ndim, shape).text, ct_format_shape(ndim, sides).text);
    return -1;
}

static int add_dense_mask(subscript *key, PyArrayObject *mask) {
    if (check_mask(key, PyArray_NDIM(mask), (const int64_t *)PyArray_DIMS(mask)) < 0) return -1;
    CT_REF(PyObject) places = PyArray_Nonzero(mask);
    for (int axis = 0; places && axis < PyArray_NDIM(mask); axis++)
        add_array(key, Py_NewRef(PyTuple_GetItem(places, axis)));
    return places ? 0 : -1;
}

static int add_sparse_mask(subscript *key, const ct_sparse *mask) {
    CT_SCOPED(ct_sparse) places = {0};
    ct_error error;
    if (check_mask(key, mask->ndim, mask->shape) < 0 ||
        CT_RUN(ct_sparse_work(mask), ct_sparse_nonzero(&places, mask, &error), &error) < 0)
        return -1;
    for (int axis = 0; axis < mask->ndim; axis++)
        if (add_array(key, ct_py_view(&places.coords[axis], 1, NULL, NULL, false)) < 0) return -1;
    return 0;
}

static PyObject *refuse_index(PyObject *item) {
    return PyErr_Format(PyExc_IndexError,
                        "an index must be an integer, a slice, ..., None, or an array of integers "
                        "or bools, not %.200R",
                        item);
}

static PyObject *read_sparse_mask(ct_py_state *state, PyObject *item) {
    CT_REF(PyObject) mask = ct_py_as_sparse(state, item);
    if (!mask) return NULL;
    ct_dtype dtype = ct_py_sparse_of(mask)->values.dtype;
    if (dtype == CT_BOOL) return Py_NewRef(mask);
    return PyErr_Format(PyExc_IndexError, "a sparse index must be a mask of bools, not of %s",
                        ct_dtypes[dtype].name);
}

/* An item of a key as an int, slice, ..., None, or array of one axis or more. */
static PyObject *read_item(ct_py_state *state, PyObject *item) {
    if (PyLong_CheckExact(item) || PySlice_Check(item) || item == Py_None || item == Py_Ellipsis)
        return Py_NewRef(item);
    if (ct_py_kind_of(item) == CT_IS_SPARSE) return read_sparse_mask(state, item);
    if (PyArray_IsScalar(item, Integer)) return PyNumber_Index(item);
    CT_REF(PyArrayObject) array = (PyArrayObject *)PyArray_FROM_O(item);
    if (!array) return NULL;
    if (!PyArray_NDIM(array)) {
        bool whole = PyArray_ISINTEGER(array) || (PyArray_ISOBJECT(array) && PyIndex_Check(item));
        return whole ? PyNumber_Index(item) : refuse_index(item);
    }
    if (PyArray_ISINTEGER(array) || PyArray_ISBOOL(array))
        return PyArray_View(array, NULL, &PyArray_Type); /* whose shape no one else can set */
    return !PyArray_SIZE(array) && !PyArray_Check(item) ? PyArray_Cast(array, NPY_INT64)
                                                        : refuse_index(item);
}

static bool is_dense_mask(PyObject *item) {
    return PyArray_Check(item) && PyArray_ISBOOL((PyArrayObject *)item);
}

static int axes_used_by(PyObject *item) {
    if (PyLong_CheckExact(item) || PySlice_Check(item)) return 1;
    if (item == Py_None || item == Py_Ellipsis) return 0;
    if (ct_py_is_sparse(item)) return ct_py_sparse_of(item)->ndim;
    return is_dense_mask(item) ? PyArray_NDIM((PyArrayObject *)item) : 1;
}

static int add_whole_axes(subscript *key, int count) {
    if (key->progress == AMONG_ARRAYS) key->progress = AFTER_ARRAYS;
    while (count-- > 0)
        if (add_slice(key, NULL) < 0) return -1;
    return 0;
}

/* `spare` is how many axes an ellipsis stands for. */
static int add_item(subscript *key, PyObject *item, int spare) {
    if (item == Py_None) return add_side(key, 1);
    if (item == Py_Ellipsis) return add_whole_axes(key, spare);
    if (PyLong_CheckExact(item)) return add_integer(key, item);
    if (PySlice_Check(item)) return add_slice(key, item);
    if (ct_py_is_sparse(item)) return add_sparse_mask(key, ct_py_sparse_of(item));
    if (is_dense_mask(item)) return add_dense_mask(key, (PyArrayObject *)item);
    return add_array(key, Py_NewRef(item));
}

static int read_key(subscript *key, ct_py_state *state, PyObject *object) {
    bool several = PyTuple_Check(object);
    Py_ssize_t count = several ? PyTuple_Size(object) : 1, used = 0, ellipses = 0;
    CT_REF(PyObject) items = PyTuple_New(count);
    if (!items) return -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = read_item(state, several ? PyTuple_GetItem(object, i) : object);
        if (!item || PyTuple_SetItem(items, i, item) < 0) return -1;
        used += axes_used_by(item);
        ellipses += item == Py_Ellipsis;
    }
    int ndim = key->a->ndim;
    if (ellipses > 1)
        return PyErr_SetString(PyExc_IndexError, "an index can hold only one ..."), -1;
    if (used > ndim) {
        PyErr_Format(PyExc_IndexError, "too many indices: %zd for a tensor of shape %s", used,
                     ct_format_shape(ndim, key->a->shape).text);
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        if (add_item(key, PyTuple_GetItem(items, i), ndim - (int)used) < 0) return -1;
    return add_whole_axes(key, ndim - key->taken);
}

/* ---- Index arrays ---- */

static int broadcast_arrays(ct_py_shape *shape, const subscript *key) {
    shape->ndim = 0;
    for (const listing *axis = key->lists; axis < key->lists + key->taken; axis++)
        if (axis->array && PyArray_NDIM(axis->array) > shape->ndim)
            shape->ndim = PyArray_NDIM(axis->array);
    if (key->shape.ndim + shape->ndim > CT_MAX_RANK) return too_many_axes();
    for (int i = 0; i < shape->ndim; i++)
        shape->sides[i] = 1;
    for (const listing *axis = key->lists; axis < key->lists + key->taken; axis++) {
        int ndim = axis->array ? PyArray_NDIM(axis->array) : 0;
        for (int i = 0; i < ndim; i++) {
            int64_t side = PyArray_DIM(axis->array, i),
                    *common = &shape->sides[shape->ndim - ndim + i];
            if (*common == 1) *common = side;
            if (side == 1 || side == *common) continue;
            PyErr_Format(PyExc_IndexError,
                         "index arrays of lengths %lld and %lld do not broadcast together; for a "
                         "block of rows and columns, use A[numpy.ix_(rows, columns)]",
                         (long long)*common, (long long)side);
            return -1;
        }
    }
    return 0;
}

/* Whether each array runs along an axis of its own, as those of numpy.ix_ do. */
static bool arrays_form_grid(const subscript *key, int ndim) {
    if (key->arrays == 1 || key->arrays != ndim) return key->arrays == 1;
    int own = 0;
    for (const listing *axis = key->lists; axis < key->lists + key->taken; axis++) {
        if (!axis->array) continue;
        int missing = ndim - PyArray_NDIM(axis->array);
        for (int i = missing; i < ndim; i++)
            if (i != own && PyArray_DIM(axis->array, i - missing) != 1) return false;
        own++;
    }
    return true;
}

/* Lists and checks the indices of an axis, repeated to fill `shape` unless that is NULL. */
static int list_ids(subscript *key, int axis, const ct_py_shape *shape) {
    listing *own = &key->lists[axis];
    ct_selection *chosen = &key->axes[axis].chosen;
    CT_REF(PyObject) given =
        own->array ? Py_NewRef((PyObject *)own->array) : PyLong_FromLongLong(chosen->start);
    bool natural = own->array && PyArray_ISUNSIGNED(own->array);
    ct_dtype dtype = natural ? CT_U64 : CT_I64;
    CT_REF(PyArrayObject) flat = NULL;
    if (given && shape) {
        flat = ct_py_new_ndarray(dtype, shape->ndim, shape->sides, false);
        if (flat && PyArray_CopyObject(flat, given) < 0) return -1;
    } else if (given) {
        flat = (PyArrayObject *)PyArray_FromAny(given, ct_py_descr(dtype), 0, 0,
                                                NPY_ARRAY_CARRAY_RO, NULL);
    }
    if (!flat) return -1;
    ct_array items = {.data = PyArray_DATA(flat), .length = PyArray_SIZE(flat), .dtype = dtype};
    ct_error error;
    if (CT_RUN(items.length, ct_check_indices(&own->ids, &items, axis, key->a->shape[axis], &error),
               &error) < 0)
        return -1;
    *chosen = (ct_selection){.count = own->ids.length, .ids = own->ids.data};
    return 0;
}

/* ---- Taking ---- */

static PyObject *read_elements(const subscript *key, int64_t work_to_scan) {
    const ct_sparse *a = key->a;
    const int64_t *points[CT_MAX_RANK] = {0};
    for (int axis = 0; axis < a->ndim; axis++) {
        const ct_selection *chosen = &key->axes[axis].chosen;
        points[axis] = chosen->ids ? chosen->ids : &chosen->start;
    }
    _Alignas(CT_MAX_ITEM_SIZE) char one[CT_MAX_ITEM_SIZE];
    CT_REF(PyArrayObject) many = NULL;
    if (key->arrays &&
        !(many = ct_py_new_ndarray(a->values.dtype, key->shape.ndim, key->shape.sides, false)))
        return NULL;
    void *to = many ? PyArray_DATA(many) : one;
    int64_t count = ct_shape_size(key->shape.ndim, key->shape.sides);
    int64_t work = a->canonical ? ct_mul_sat(count, 16) : work_to_scan;
    ct_error error;
    if (CT_RUN(work, ct_sparse_lookup(to, a, points, count, &error), &error) < 0) return NULL;
    return many ? Py_NewRef((PyObject *)many) : ct_py_scalar(a->values.dtype, one);
}

/* Lists the arrays' indices, and puts their axes into the result's shape. */
static int read_arrays(subscript *key, bool *paired) {
    ct_py_shape shape;
    if (broadcast_arrays(&shape, key) < 0) return -1;
    *paired = !arrays_form_grid(key, shape.ndim);
    for (int axis = 0; axis < key->taken; axis++) {
        bool listed =
            *paired ? key->axes[axis].kind != CT_BY_SLICE : key->axes[axis].kind == CT_BY_ARRAY;
        if (listed && list_ids(key, axis, *paired ? &shape : NULL) < 0) return -1;
    }
    int at = key->progress == SEPARATED ? 0 : key->array_axis;
    int64_t *sides = key->shape.sides + at;
    memmove(sides + shape.ndim, sides, (size_t)(key->shape.ndim - at) * sizeof *sides);
    memcpy(sides, shape.sides, (size_t)shape.ndim * sizeof *sides);
    key->shape.ndim += shape.ndim;
    return 0;
}

PyObject *ct_py_subscript(PyObject *self, PyObject *object) {
    ct_choice axes[CT_MAX_RANK];
    listing lists[CT_MAX_RANK];
    CT_SCOPED(subscript) key = {ct_py_sparse_of(self), .axes = axes, .lists = lists};
    if (read_key(&key, ct_py_state_of(self), object) < 0) return NULL;
    bool only_points = key.shape.ndim == 0, paired = false;
    if (key.arrays && read_arrays(&key, &paired) < 0) return NULL;
    bool arrays_first = key.arrays && key.progress == SEPARATED;
    ct_subscript choices = {key.a, axes, paired, arrays_first, key.shape.ndim, key.shape.sides};
    int64_t work = ct_subscript_work(&choices);
    if (only_points && (paired || !key.arrays)) return read_elements(&key, work);
    CT_SCOPED(ct_sparse) result = {0};
    ct_error error;
    if (CT_RUN(work, ct_sparse_subscript(&result, &choices, &error), &error) < 0) return NULL;
    return ct_py_sparse_result(self, &result);
}
