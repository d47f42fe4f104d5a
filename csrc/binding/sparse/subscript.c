/* A[key], by numpy's rules. The key is read into one choice for each axis; the choices are taken
 * one axis after another, and what is left is reshaped to the shape that numpy would give. */
#include "binding/sparse/subscript.h"

#include "formats/convert.h"
#include "ops/filter.h"
#include "ops/line_tasks.h"
#include "ops/lookup.h"
#include "ops/reshape.h"
#include "ops/take.h"

typedef struct {
    enum { SLICE, INTEGER, ARRAY } kind;
    ct_selection chosen;
    PyArrayObject *array; /* owned */
    ct_array ids;         /* its items, checked */
} choice;

typedef struct {
    const ct_sparse *a;
    int taken; /* how many axes have their choice */
    choice *axes;
    int arrays;
    ct_py_shape shape; /* of the result; until the end, without the axes that arrays give */
    /* Arrays and integers put their axes where the first of them stood, or in front of all others
     * if anything stood between them. */
    int array_axis;
    enum { BEFORE_ARRAYS, AMONG_ARRAYS, AFTER_ARRAYS, SEPARATED } progress;
} subscript;

static void subscript_release(subscript *key) {
    for (int axis = 0; axis < key->taken; axis++) {
        Py_XDECREF((PyObject *)key->axes[axis].array);
        ct_array_release(&key->axes[axis].ids);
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
    key->axes[key->taken++] =
        (choice){SLICE, .chosen = {count ? start : 0, count > 1 ? step : 1, count, NULL}};
    return add_side(key, count);
}

static void add_advanced(subscript *key, choice next) {
    if (key->progress == BEFORE_ARRAYS) key->array_axis = key->shape.ndim;
    key->progress = key->progress <= AMONG_ARRAYS ? AMONG_ARRAYS : SEPARATED;
    key->arrays += next.kind == ARRAY;
    key->axes[key->taken++] = next;
}

static int add_integer(subscript *key, PyObject *integer) {
    int64_t index = PyNumber_AsSsize_t(integer, PyExc_IndexError);
    if (index == -1 && PyErr_Occurred()) return -1;
    ct_error error;
    if (ct_py_check(ct_check_index(&index, key->taken, key->a->shape[key->taken], &error), &error) <
        0)
        return -1;
    add_advanced(key, (choice){INTEGER, .chosen = {index, 1, 1, NULL}});
    return 0;
}

/* Takes over the reference to `array`, which may be NULL. */
static int add_array(subscript *key, PyObject *array) {
    if (array) add_advanced(key, (choice){ARRAY, .array = (PyArrayObject *)array});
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

/* An item of a key as an int, slice, ..., None, or array of one axis or more. */
static PyObject *read_item(PyObject *item) {
    if (PyLong_CheckExact(item) || PySlice_Check(item) || item == Py_None || item == Py_Ellipsis)
        return Py_NewRef(item);
    if (ct_py_is_sparse(item)) {
        const ct_sparse *mask = ct_py_sparse_of(item);
        if (mask->values.dtype == CT_BOOL) return Py_NewRef(item);
        return PyErr_Format(PyExc_IndexError, "a sparse index must be a mask of bools, not of %s",
                            ct_dtypes[mask->values.dtype].name);
    }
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

static int read_key(subscript *key, PyObject *object) {
    bool several = PyTuple_Check(object);
    Py_ssize_t count = several ? PyTuple_Size(object) : 1, used = 0, ellipses = 0;
    CT_REF(PyObject) items = PyTuple_New(count);
    if (!items) return -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = read_item(several ? PyTuple_GetItem(object, i) : object);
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
    for (const choice *axis = key->axes; axis < key->axes + key->taken; axis++)
        if (axis->array && PyArray_NDIM(axis->array) > shape->ndim)
            shape->ndim = PyArray_NDIM(axis->array);
    if (key->shape.ndim + shape->ndim > CT_MAX_RANK) return too_many_axes();
    for (int i = 0; i < shape->ndim; i++)
        shape->sides[i] = 1;
    for (const choice *axis = key->axes; axis < key->axes + key->taken; axis++) {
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
    for (const choice *axis = key->axes; axis < key->axes + key->taken; axis++) {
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
    choice *own = &key->axes[axis];
    CT_REF(PyObject) given =
        own->array ? Py_NewRef((PyObject *)own->array) : PyLong_FromLongLong(own->chosen.start);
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
    own->chosen = (ct_selection){.count = own->ids.length, .ids = own->ids.data};
    return 0;
}

/* ---- Taking ---- */

/* Replaces `*a` with what `call` makes of `before`, its former value. */
#define STEP(a, call)                                                                              \
    do {                                                                                           \
        CT_SCOPED(ct_sparse) before = {0};                                                         \
        ct_sparse_move(&before, a);                                                                \
        CT_TRY(call);                                                                              \
    } while (0)

/* Takes the axes one by one, lines first, since that leaves the least to look at. If `paired`,
 * leaves out those that have arrays. */
static ct_status take_each(ct_sparse *out, const subscript *key, bool paired, ct_error *error) {
    const ct_sparse *a = key->a;
    bool started = false;
    for (int turn = 0; turn < a->ndim; turn++) {
        int axis = a->format == CT_CSC ? 1 - turn : turn;
        const ct_selection *chosen = &key->axes[axis].chosen;
        if (chosen->ids ? paired : chosen->step == 1 && chosen->count == a->shape[axis]) continue;
        if (started)
            STEP(out, ct_sparse_take(out, &before, axis, chosen, error));
        else
            CT_TRY(ct_sparse_take(out, a, axis, chosen, error));
        started = true;
    }
    if (!started) ct_sparse_share(out, a);
    return CT_OK;
}

static ct_status move_arrays_to_front(ct_sparse *a, const subscript *key, ct_error *error) {
    int order[CT_MAX_RANK] = {0}, count = 0;
    for (int slices = 0; slices < 2; slices++)
        for (int axis = 0; axis < a->ndim; axis++)
            if ((key->axes[axis].kind == SLICE) == slices) order[count++] = axis;
    STEP(a, ct_sparse_permute(a, &before, order, error));
    return CT_OK;
}

/* Merges the axes that have arrays, which are adjacent in `a`, and takes from that one. */
static ct_status take_paired(ct_sparse *a, const subscript *key, ct_error *error) {
    CT_SCOPED(ct_array) merged = {0};
    int64_t shape[3] = {1, 1, 1};
    CT_TRY(ct_check_size(key->a->ndim, key->a->shape, "indexing with several arrays", error));
    for (int axis = 0; axis < key->taken; axis++) {
        const choice *own = &key->axes[axis];
        int64_t side = key->a->shape[axis];
        if (own->kind == SLICE) {
            shape[merged.buffer || key->progress == SEPARATED ? 2 : 0] *= own->chosen.count;
            continue;
        }
        if (!merged.buffer) CT_TRY(ct_array_zeros(&merged, CT_I64, own->chosen.count, error));
        int64_t *ids = merged.data;
        for (int64_t i = 0; i < merged.length; i++)
            ids[i] = ids[i] * side + own->chosen.ids[i];
        shape[1] *= side;
    }
    STEP(a, ct_sparse_reshape(a, &before, 3, shape, error));
    ct_selection chosen = {.count = merged.length, .ids = merged.data};
    STEP(a, ct_sparse_take(a, &before, 1, &chosen, error));
    return CT_OK;
}

static ct_status take_all(ct_sparse *out, const subscript *key, bool paired, ct_error *error) {
    const ct_sparse *a = key->a;
    if (a->format == CT_CSR || a->format == CT_CSC) {
        const choice *line = &key->axes[ct_line_axis(a)], *other = &key->axes[!ct_line_axis(a)];
        if (line->kind == INTEGER && key->shape.ndim == 1 && other->chosen.step == 1 &&
            other->chosen.count == ct_line_length(a) && other->kind == SLICE)
            return ct_sparse_line(out, a, line->chosen.start, error);
    }
    CT_TRY(take_each(out, key, paired, error));
    if (key->arrays && key->progress == SEPARATED) CT_TRY(move_arrays_to_front(out, key, error));
    if (paired) CT_TRY(take_paired(out, key, error));
    if (!ct_has_shape(out, key->shape.ndim, key->shape.sides))
        STEP(out, ct_sparse_reshape(out, &before, key->shape.ndim, key->shape.sides, error));
    return CT_OK;
}

/* A guess, which only decides whether to release the GIL. */
static int64_t work_of(const subscript *key) {
    const ct_sparse *a = key->a;
    int64_t work = ct_sparse_work(a);
    if (a->format != CT_CSR && a->format != CT_CSC) return key->arrays ? INT64_MAX : work;
    const ct_selection *lines = &key->axes[ct_line_axis(a)].chosen,
                       *rest = &key->axes[!ct_line_axis(a)].chosen;
    return ct_add_sat(ct_mul_sat(lines->count, work / a->outer.length + 1),
                      rest->ids ? rest->count : 0);
}

static PyObject *read_elements(const subscript *key) {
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
    int64_t work = a->canonical ? ct_mul_sat(count, 16) : work_of(key);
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
        bool listed = *paired ? key->axes[axis].kind != SLICE : key->axes[axis].kind == ARRAY;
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
    choice axes[CT_MAX_RANK];
    CT_SCOPED(subscript) key = {ct_py_sparse_of(self), .axes = axes};
    if (read_key(&key, object) < 0) return NULL;
    bool only_points = key.shape.ndim == 0, paired = false;
    if (key.arrays && read_arrays(&key, &paired) < 0) return NULL;
    if (only_points && (paired || !key.arrays)) return read_elements(&key);
    CT_SCOPED(ct_sparse) result = {0};
    ct_error error;
    if (CT_RUN(work_of(&key), take_all(&result, &key, paired, &error), &error) < 0) return NULL;
    return ct_py_sparse_result(self, &result);
}
