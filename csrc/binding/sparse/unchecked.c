/* What python/ctensor/_accelerate.py builds on. */
#include "binding/values/borrow.h"

#include "formats/regroup.h"
#include "formats/validate.h"

/* _borrow_unchecked(by_columns, values, inner_indices, outer_indices, shape). A tensor for the
 * length of one call, made in constant time: only the lengths are checked. The rest can wait, since
 * borrowed indices may change at any moment anyway, and every operation checks those that it uses.
 * As in scipy, the arrays may have room past the last entry. */
static PyObject *borrow_unchecked(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 5) return PyErr_Format(PyExc_TypeError, "expected 5 arguments, not %zd", count);
    ct_py_shape shape;
    CT_SCOPED(ct_py_indices) inner = {0}, outer = {0};
    CT_SCOPED(ct_sparse) a = {args[0] == Py_True ? CT_CSC : CT_CSR, 2, .block = {1, 1}};
    CT_REF(PyArrayObject) values = ct_py_borrow_values(&a.values, args[1], NULL, CT_COPY_IF_NEEDED);
    if (!values || ct_py_borrow_index_list(&inner, args[2], "indices", CT_COPY_IF_NEEDED) < 0 ||
        ct_py_borrow_index_list(&outer, args[3], "indptr", CT_COPY_IF_NEEDED) < 0 ||
        !ct_py_shape_converter(args[4], &shape))
        return NULL;
    if (shape.ndim != 2) return PyErr_Format(PyExc_ValueError, "the shape must have 2 sides");
    memcpy(a.shape, shape.sides, 2 * sizeof a.shape[0]);
    a.inner = ct_array_move(&inner.array);
    a.outer = ct_array_move(&outer.array);

    int64_t lines = ct_line_count(&a), entries = -1;
    if (a.outer.length - 1 == lines && ct_index_once(a.outer, 0) == 0)
        entries = ct_index_once(a.outer, lines);
    int64_t room = lines && ct_line_length(&a) ? ct_min(a.inner.length, a.values.length) : 0;
    if (PyArray_NDIM(values) != 1 || entries < 0 || entries > room)
        return PyErr_Format(PyExc_ValueError, "the arrays do not fit each other or the shape");
    a.inner.length = a.values.length = entries;
    return ct_py_sparse_wrap(ct_py_module_state(module), &a, NULL);
}

static ct_status regroup_lines(ct_sparse *out, const ct_sparse *a, ct_error *error) {
    for (int64_t line = 0, lines = ct_line_count(a), start, end; line < lines; line++)
        if (!ct_line_bounds(a, line, &start, &end)) return ct_indices_changed(a, error);
    bool to_columns = a->format == CT_CSR;
    CT_TRY(ct_compressed_new(out, to_columns ? CT_CSC : CT_CSR, a->values.dtype, a->shape[0],
                             a->shape[1], a->values.length, error));
    return ct_regroup(out, a, to_columns, error);
}

/* (values, inner_indices, outer_indices) of a CSR matrix as CSC, or the reverse. Unlike asformat,
 * this keeps duplicates, and its arrays are new and writable. */
static PyObject *regroup(PyObject *Py_UNUSED(module), PyObject *matrix) {
    const ct_sparse *a = ct_py_is_sparse(matrix) ? ct_py_sparse_of(matrix) : NULL;
    if (!a || (a->format != CT_CSR && a->format != CT_CSC))
        return PyErr_Format(PyExc_TypeError, "expected a SparseTensor in the format csr or csc");
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    if (CT_RUN(ct_sparse_work(a), regroup_lines(&out, a, &error), &error) < 0) return NULL;
    CT_REF(PyObject) values = ct_py_view(&out.values, 1, NULL, NULL, true);
    CT_REF(PyObject) inner = values ? ct_py_view(&out.inner, 1, NULL, NULL, true) : NULL;
    CT_REF(PyObject) outer = inner ? ct_py_view(&out.outer, 1, NULL, NULL, true) : NULL;
    return outer ? PyTuple_Pack(3, values, inner, outer) : NULL;
}

static PyMethodDef functions[] = {
    {"_borrow_unchecked", CT_METHOD(borrow_unchecked), METH_FASTCALL, NULL},
    {"_regroup", regroup, METH_O, NULL},
    {0},
};

const ct_py_part ct_py_unchecked_part = {.functions = functions};
