/* Numbers as lines of text, for the writers of ctensor.io and the command line's CSV. */
#include "binding/binding.h"

#include "formats/convert.h"
#include "formats/validate.h"
#include "text/print.h"

enum { WORK_PER_PRINTED_NUMBER = 200 };

static int check_real(ct_dtype dtype) {
    if (ct_dtypes[dtype].kind != CT_KIND_COMPLEX) return 0;
    PyErr_Format(PyExc_TypeError, "only real numbers can be printed, not %s",
                 ct_dtypes[dtype].name);
    return -1;
}

/* Shares the items of a real, contiguous ndarray that has `length` of them. */
static int borrow_column(ct_array *out, PyObject *object, int64_t length) {
    ct_dense view;
    CT_REF(PyArrayObject) array = ct_py_read_dense(object, "column", &view);
    if (!array || check_real(view.dtype) < 0) return -1;
    if (view.ndim == 1 && view.shape[0] == length && PyArray_IS_C_CONTIGUOUS(array))
        return ct_py_borrow(out, array);
    PyErr_Format(PyExc_ValueError, "a column must be %lld contiguous items", (long long)length);
    return -1;
}

typedef struct {
    ct_array slots; /* zeroed ct_arrays */
    int64_t count;
} column_list;

static void column_list_release(column_list *list) {
    for (int64_t i = 0; list->slots.data && i < list->count; i++)
        ct_array_release((ct_array *)list->slots.data + i);
    ct_array_release(&list->slots);
}

static PyObject *print_columns(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *arrays;
    long long rows;
    char separator;
    if (!PyArg_ParseTuple(args, "O!Lc", &PyTuple_Type, &arrays, &rows, &separator)) return NULL;
    CT_SCOPED(column_list) list = {.count = PyTuple_Size(arrays)};
    ct_error error;
    int64_t bytes = list.count * (int64_t)sizeof(ct_array);
    if (ct_py_check(ct_array_zeros(&list.slots, CT_U8, bytes, &error), &error) < 0) return NULL;
    ct_array *columns = list.slots.data;
    for (int64_t i = 0; i < list.count; i++)
        if (borrow_column(&columns[i], PyTuple_GetItem(arrays, i), rows) < 0) return NULL;
    CT_SCOPED(ct_array) text = {0};
    int64_t work = ct_mul_sat(rows, list.count * WORK_PER_PRINTED_NUMBER);
    if (CT_RUN(work, ct_print_columns(&text, columns, list.count, separator, &error), &error) < 0)
        return NULL;
    return ct_py_view(&text, 1, NULL, NULL, true);
}

static ct_status print_examples(ct_array *text, ct_examples rows, ct_error *error) {
    const ct_sparse *features = rows.features, *labels = rows.labels;
    if (features->format != CT_CSR || labels->format != CT_CSR ||
        features->shape[0] != labels->shape[0])
        return ct_fail(error, CT_INVALID, "features and labels must be CSR with as many rows");
    CT_SCOPED(ct_sparse) x = {0};
    CT_SCOPED(ct_sparse) y = {0};
    CT_TRY(ct_sparse_canonical(&x, features, CT_CSR, error));
    CT_TRY(ct_sparse_secure(&y, labels, error));
    rows.features = &x;
    rows.labels = &y;
    return ct_print_svmlight(text, &rows, error);
}

static PyObject *print_svmlight(PyObject *module, PyObject *args) {
    PyTypeObject *type = ct_py_module_state(module)->sparse_type;
    PyObject *features, *labels, *weight_array, *qid_array;
    int base;
    if (!PyArg_ParseTuple(args, "O!O!OOp", type, &features, type, &labels, &weight_array,
                          &qid_array, &base))
        return NULL;
    const ct_sparse *x = ct_py_sparse_of(features), *y = ct_py_sparse_of(labels);
    CT_SCOPED(ct_array) weights = {.dtype = CT_F64};
    CT_SCOPED(ct_array) qids = {.dtype = CT_I64};
    if (check_real(x->values.dtype) < 0 || check_real(y->values.dtype) < 0 ||
        (weight_array != Py_None && borrow_column(&weights, weight_array, x->shape[0]) < 0) ||
        (qid_array != Py_None && borrow_column(&qids, qid_array, x->shape[0]) < 0))
        return NULL;
    if (weights.dtype != CT_F64 || qids.dtype != CT_I64)
        return PyErr_Format(PyExc_TypeError, "weights must be float64, and qid int64");
    ct_examples rows = {x, y, weights.data, qids.data, base};
    CT_SCOPED(ct_array) text = {0};
    ct_error error;
    int64_t work = ct_mul_sat(ct_sparse_work(x), WORK_PER_PRINTED_NUMBER);
    if (CT_RUN(work, print_examples(&text, rows, &error), &error) < 0) return NULL;
    return ct_py_view(&text, 1, NULL, NULL, true);
}

static PyMethodDef functions[] = {
    {"_print_columns", print_columns, METH_VARARGS,
     "_print_columns($module, columns, rows, separator, /)\n--\n\n"
     "The bytes of one line of numbers for each row."},
    {"_print_svmlight", print_svmlight, METH_VARARGS,
     "_print_svmlight($module, features, labels, weights, qids, first_id, /)\n--\n\n"
     "The bytes of one svmlight line for each row."},
    {0},
};

const ct_py_part ct_py_printers_part = {.functions = functions};
