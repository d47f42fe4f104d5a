/* The calls that find each row's best matches: matmul_top_k, matmul_masked and to_padded. */
#include "binding/products/products.h"

#include <math.h>

#include "ops/indexing/take.h"
#include "ops/product/any_rank.h"
#include "ops/reductions/padded.h"
#include "ops/spgemm/masked.h"
#include "ops/spgemm/top_k.h"

/* ---- Arguments ---- */

/* An array claims to be an index and a number, whatever it holds. */
static bool has_axes(PyObject *object) {
    return PyArray_Check(object) && PyArray_NDIM((PyArrayObject *)object) > 0;
}

/* Reads a count that is at least 0, or None, which leaves `count` alone. */
static int read_count(PyObject *object, const char *name, int64_t *count) {
    if (object == Py_None) return 0;
    if (!PyIndex_Check(object) || PyBool_Check(object) || has_axes(object))
        return ct_py_wrong_type(name, "an integer or None", object);
    *count = PyNumber_AsSsize_t(object, NULL); /* saturates */
    if (*count >= 0) return 0;
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%s must be at least 0, not %S", name, object);
    return -1;
}

/* The floor of a number, which saturates well beyond any 64-bit integer. */
static __int128 saturated_floor(double real) {
    return (__int128)floor(fmin(fmax(real, -0x1p65), 0x1p65));
}

static int read_threshold(PyObject *object, ct_top_rule *rule) {
    if (object == Py_None) return 0;
    if (!PyNumber_Check(object) || has_axes(object) || PyComplex_Check(object) ||
        PyArray_IsScalar(object, ComplexFloating))
        return ct_py_wrong_type("threshold", "a real number or None", object);
    rule->has_threshold = true;
    rule->real = PyFloat_AsDouble(object);
    if (PyErr_Occurred()) return -1;
    if (isnan(rule->real)) {
        PyErr_SetString(PyExc_ValueError, "threshold must be a number or None, not NaN");
        return -1;
    }
    rule->whole = saturated_floor(rule->real);
    if (!PyLong_Check(object) && !PyArray_IsScalar(object, Integer)) return 0;
    /* A double rounds an integer above 2^53, but the integer's low bits tell by how much. */
    uint64_t low_bits = PyLong_AsUnsignedLongLongMask(object);
    rule->whole += (int64_t)(low_bits - (uint64_t)rule->whole);
    return PyErr_Occurred() ? -1 : 0;
}

/* A SparseTensor for any sparse tensor or Plan. */
static PyObject *read_sparse(PyObject *module, PyObject *object, const char *name) {
    if (ct_py_plan_of(object) || ct_py_is_any_sparse(object))
        return ct_py_as_unpacked(ct_py_module_state(module), object);
    ct_py_wrong_type(name, "sparse (see ctensor.sparse)", object);
    return NULL;
}

static int check_matrix(const char *name, int ndim, const int64_t *shape) {
    if (ndim == 2) return 0;
    PyErr_Format(PyExc_ValueError, "%s must be a matrix, not of shape %s", name,
                 ct_format_shape(ndim, shape).text);
    return -1;
}

/* Checks that `a`, a matrix or a vector, can multiply the matrix `b`, and that `places` has the
 * shape of their product unless it is NULL. */
static int check_shapes(int ndim, const int64_t *a, const int64_t *b, const char *name,
                        const ct_sparse *places) {
    if (a[ndim - 1] != b[0]) {
        PyErr_Format(PyExc_ValueError, "cannot multiply A of shape %s and B of shape %s%s",
                     ct_format_shape(ndim, a).text, ct_format_shape(2, b).text,
                     a[ndim - 1] == b[1] ? "; to compare rows with rows, pass B.T" : "");
        return -1;
    }
    const int64_t sides[2] = {a[0], b[1]}, *shape = sides + 2 - ndim;
    if (!places || (places->ndim == ndim && !memcmp(places->shape, shape, ndim * sizeof *shape)))
        return 0;
    PyErr_Format(PyExc_ValueError, "%s must have the product's shape %s, not %s", name,
                 ct_format_shape(ndim, shape).text,
                 ct_format_shape(places->ndim, places->shape).text);
    return -1;
}

/* At least the work of multiplying `a` and `b`. Only its size against the GIL's cost matters. */
static int64_t product_work(const ct_sparse *a, const ct_sparse *b) {
    return ct_add_sat(ct_sparse_work(a), ct_mul_sat(ct_sparse_work(b), 1 + a->values.length));
}

/* ---- The right operand ---- */

static void free_searchable(PyObject *capsule) {
    ct_searchable *searchable = PyCapsule_GetPointer(capsule, NULL);
    ct_searchable_release(searchable);
    PyMem_Free(searchable);
}

static PyObject *make_searchable(PyObject *plan) {
    CT_REF(PyObject) matrix = ct_py_plan_to_sparse(plan);
    if (!matrix) return NULL;
    ct_searchable *searchable = PyMem_Calloc(1, sizeof *searchable);
    if (!searchable) return PyErr_NoMemory();
    CT_REF(PyObject) capsule = PyCapsule_New(searchable, NULL, free_searchable);
    if (!capsule) {
        PyMem_Free(searchable);
        return NULL;
    }
    const ct_sparse *b = ct_py_sparse_of(matrix);
    ct_error error;
    if (CT_RUN(ct_sparse_work(b), ct_searchable_new(searchable, b, &error), &error) < 0)
        return NULL;
    return Py_NewRef(capsule);
}

static const ct_searchable *searchable_of(PyObject *plan) {
    PyObject *capsule = ct_py_plan_keep(plan, CT_KEPT_SEARCHABLE, make_searchable);
    return capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
}

/* Either what a Plan keeps, or `plain`, which then gets just the matrix. */
static const ct_searchable *read_right(PyObject *module, PyObject *object, ct_searchable *plain) {
    if (ct_py_plan_of(object)) return searchable_of(object);
    CT_REF(PyObject) matrix = read_sparse(module, object, "B");
    if (!matrix) return NULL;
    ct_sparse_share(&plain->matrix, ct_py_sparse_of(matrix));
    return plain;
}

/* ---- matmul_top_k ---- */

/* A vector is one query, and gives a vector. */
static ct_status search(ct_sparse *out, const ct_sparse *a, const ct_searchable *b,
                        ct_top_rule rule, ct_error *error) {
    if (a->ndim == 2) return ct_multiply_top_k(out, a, b, &rule, error);
    CT_SCOPED(ct_sparse) query = {0}, excluded = {0}, found = {0};
    CT_TRY(ct_vector_as_row(&query, a, error));
    if (rule.exclude) {
        CT_TRY(ct_vector_as_row(&excluded, rule.exclude, error));
        rule.exclude = &excluded;
    }
    CT_TRY(ct_multiply_top_k(&found, &query, b, &rule, error));
    return ct_sparse_line(out, &found, 0, error);
}

static PyObject *matmul_top_k(PyObject *module, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"A", "B", "k", "threshold", "exclude", NULL};
    PyObject *given_a, *given_b, *k, *threshold = Py_None, *given_exclude = Py_None;
    ct_top_rule rule = {.k = INT64_MAX};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OOO|$OO:matmul_top_k", keywords, &given_a,
                                     &given_b, &k, &threshold, &given_exclude) ||
        read_count(k, "k", &rule.k) < 0 || read_threshold(threshold, &rule) < 0)
        return NULL;
    CT_REF(PyObject) left = read_sparse(module, given_a, "A");
    if (!left) return NULL;
    CT_SCOPED(ct_searchable) plain = {0};
    const ct_searchable *b = read_right(module, given_b, &plain);
    if (!b) return NULL;
    CT_REF(PyObject) exclude = given_exclude == Py_None
                                   ? Py_NewRef(Py_None)
                                   : read_sparse(module, given_exclude, "exclude");
    if (!exclude) return NULL;
    if (exclude != Py_None) rule.exclude = ct_py_sparse_of(exclude);

    const ct_sparse *a = ct_py_sparse_of(left);
    if ((a->ndim != 1 && check_matrix("A", a->ndim, a->shape) < 0) ||
        check_matrix("B", b->matrix.ndim, b->matrix.shape) < 0 ||
        check_shapes(a->ndim, a->shape, b->matrix.shape, "exclude", rule.exclude) < 0)
        return NULL;
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(product_work(a, &b->matrix), search(&out, a, b, rule, &error), &error) < 0)
        return NULL;
    return ct_py_sparse_result(left, &out);
}

/* ---- matmul_masked ---- */

static int mask_sparse(ct_sparse *out, PyObject *module, PyObject *given_a, PyObject *given_b,
                       const ct_sparse *mask) {
    CT_REF(PyObject) left = read_sparse(module, given_a, "A");
    CT_SCOPED(ct_searchable) plain = {0};
    const ct_searchable *right = left ? read_right(module, given_b, &plain) : NULL;
    if (!right) return -1;
    const ct_sparse *a = ct_py_sparse_of(left), *b = &right->matrix;
    if (check_matrix("A", a->ndim, a->shape) < 0 || check_matrix("B", b->ndim, b->shape) < 0 ||
        check_shapes(2, a->shape, b->shape, "mask", mask) < 0)
        return -1;
    ct_error error;
    return CT_RUN(ct_add_sat(product_work(a, b), ct_sparse_work(mask)),
                  ct_multiply_masked(out, a, b, mask, &error), &error);
}

/* A list keeps its digits where the `other` operand is an array in double precision. */
static PyArrayObject *read_matrix(PyObject *object, PyObject *other, const char *name,
                                  ct_matrix *matrix) {
    PyArrayObject *beside =
        PyArray_Check(other) ? (PyArrayObject *)other : ct_py_tensor_array(other);
    ct_dtype partner = beside ? ct_py_numeric_dtype(PyArray_DESCR(beside)) : CT_DTYPE_COUNT;
    CT_REF(PyObject) kept =
        ct_py_list_beside(object, partner == CT_DTYPE_COUNT ? CT_F32 : partner, name);
    ct_dense view;
    CT_REF(PyArrayObject) array = kept ? ct_py_read_dense(kept, name, &view) : NULL;
    if (!array || check_matrix(name, view.ndim, view.shape) < 0) return NULL;
    *matrix = (ct_matrix){view.data,     view.dtype,      view.shape[0],
                          view.shape[1], view.strides[0], view.strides[1]};
    return (PyArrayObject *)Py_NewRef((PyObject *)array);
}

static int mask_dense(ct_sparse *out, PyObject *given_a, PyObject *given_b, const ct_sparse *mask) {
    ct_matrix a, b;
    CT_REF(PyArrayObject) left = read_matrix(given_a, given_b, "A", &a);
    CT_REF(PyArrayObject) right = left ? read_matrix(given_b, given_a, "B", &b) : NULL;
    if (!right ||
        check_shapes(2, (int64_t[]){a.rows, a.cols}, (int64_t[]){b.rows, b.cols}, "mask", mask) < 0)
        return -1;
    ct_error error;
    return CT_RUN(ct_mul_sat(ct_sparse_work(mask), 1 + a.cols),
                  ct_multiply_dense_masked(out, &a, &b, mask, &error), &error);
}

static PyObject *matmul_masked(PyObject *module, PyObject *args, PyObject *kwargs) {
    PyObject *a, *b, *given_mask;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OOO:matmul_masked",
                                     (char *[]){"A", "B", "mask", NULL}, &a, &b, &given_mask))
        return NULL;
    bool is_sparse = ct_py_is_any_sparse(a);
    if (is_sparse != ct_py_is_any_sparse(b))
        return PyErr_Format(PyExc_TypeError,
                            "A and B must be both sparse or both dense, but only %s is sparse",
                            is_sparse ? "A" : "B");
    CT_REF(PyObject) mask = ct_py_as_unpacked(ct_py_module_state(module), given_mask);
    CT_SCOPED(ct_sparse) out = {0};
    if (!mask || (is_sparse ? mask_sparse(&out, module, a, b, ct_py_sparse_of(mask))
                            : mask_dense(&out, a, b, ct_py_sparse_of(mask))) < 0)
        return NULL;
    return ct_py_sparse_result(mask, &out);
}

/* ---- to_padded ---- */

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

static PyMethodDef functions[] = {
    {"matmul_top_k", CT_METHOD(matmul_top_k), CT_KEYWORDS,
     "matmul_top_k($module, /, A, B, k, *, threshold=None, exclude=None)\n--\n\n"
     "Return top_k(A @ B, k) for sparse A and B, without ever holding A @ B.\n\n"
     "Only results above threshold count, and none at a place that the sparse matrix\n"
     "exclude stores. k=None keeps all that count. To compare rows with rows, pass B.T;\n"
     "for many small calls, pass B.T.optimize(). A may be a vector. The result's\n"
     "to_padded(ranked=True) lists each row's matches from the best down."},
    {"matmul_masked", CT_METHOD(matmul_masked), CT_KEYWORDS,
     "matmul_masked($module, /, A, B, mask)\n--\n\n"
     "Return A @ B at the non-zero places of mask only, as a SparseTensor.\n\n"
     "A and B are both sparse or both dense. The mask's values do not scale the result.\n"
     "Dense operands give an entry at each of those places; sparse ones, as in A @ B,\n"
     "give none where the product is zero."},
    {0},
};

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

const ct_py_part ct_py_nearest_part = {.functions = functions, .sparse_methods = methods};
