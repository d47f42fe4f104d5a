/* The private functions through which ctensor.onnx opens and runs tree ensembles. */
#include "binding/binding.h"

#include "binding/features/features.h"
#include "onnx/trees.h"

static const char capsule_name[] = "ctensor.onnx.trees";

static void free_trees(PyObject *capsule) {
    ct_trees *trees = PyCapsule_GetPointer(capsule, capsule_name);
    ct_trees_release(trees);
    PyMem_Free(trees);
}

/* Converters for "O&", into a ct_array that lasts as long as the argument. */
static int integers(PyObject *object, void *out) {
    return ct_py_read_vector(object, CT_I64, -1, out) == 0;
}

static int doubles(PyObject *object, void *out) {
    return ct_py_read_vector(object, CT_F64, -1, out) == 0;
}

static int floats_or_doubles(PyObject *object, void *out) {
    bool single = PyArray_Check(object) && PyArray_TYPE((PyArrayObject *)object) == NPY_FLOAT32;
    return ct_py_read_vector(object, single ? CT_F32 : CT_F64, -1, out) == 0;
}

static PyObject *open_trees(PyObject *Py_UNUSED(module), PyObject *args) {
    ct_array columns;
    ct_tree_branches b;
    ct_tree_leaves leaves;
    long long span;
    unsigned char aggregate, outcome, transform;
    if (!PyArg_ParseTuple(args, "O&O&(O&O&O&O&O&O&O&O&)(O&O&O&Lbbb):_open_trees", integers,
                          &columns, doubles, &b.absent, integers, &b.roots, integers, &b.features,
                          integers, &b.modes, doubles, &b.thresholds, integers, &b.missing_is_true,
                          integers, &b.if_true, integers, &b.if_false, doubles, &b.members,
                          floats_or_doubles, &leaves.weights, integers, &leaves.first_targets,
                          floats_or_doubles, &leaves.base, &span, &aggregate, &outcome, &transform))
        return NULL;
    leaves.span = span;
    leaves.aggregate = (ct_trees_aggregate)aggregate;
    leaves.outcome = (ct_trees_outcome)outcome;
    leaves.transform = (ct_trees_transform)transform;

    ct_trees *trees = PyMem_Calloc(1, sizeof *trees);
    if (!trees) return PyErr_NoMemory();
    CT_REF(PyObject) capsule = PyCapsule_New(trees, capsule_name, free_trees);
    if (!capsule) return PyMem_Free(trees), NULL;
    ct_error error; /* the GIL stays, so that the arrays do not change once they are checked */
    if (ct_py_check(ct_trees_open(trees, &columns, &b, &leaves, &error), &error) < 0) return NULL;
    return Py_NewRef(capsule);
}

static PyObject *run_trees(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *matrix;
    if (!PyArg_UnpackTuple(args, "_run_trees", 2, 2, &capsule, &matrix)) return NULL;
    const ct_trees *trees = PyCapsule_GetPointer(capsule, capsule_name);
    if (!trees) return NULL;
    ct_dtype dtype = trees->leaves.weights.dtype;
    const ct_sparse *a = ct_py_is_sparse(matrix) ? ct_py_sparse_of(matrix) : NULL;
    if (!a || a->format != CT_CSR || a->values.dtype != dtype)
        return PyErr_Format(PyExc_TypeError, "matrix must be a CSR SparseTensor of %s",
                            ct_dtypes[dtype].name);

    int64_t shape[] = {a->shape[0], ct_tree_leaves_width(&trees->leaves)};
    CT_REF(PyArrayObject) scores = ct_py_new_ndarray(dtype, 2, shape, false);
    CT_REF(PyArrayObject) winners = scores ? ct_py_new_ndarray(CT_I64, 1, shape, false) : NULL;
    if (!winners) return NULL;
    void *score_items = PyArray_DATA(scores), *winner_items = PyArray_DATA(winners);
    ct_error error;
    if (CT_RUN(ct_trees_work(trees, a),
               ct_trees_predict(score_items, winner_items, trees, a, &error), &error) < 0)
        return NULL;
    return PyTuple_Pack(2, scores, winners);
}

static PyMethodDef functions[] = {
    {"_open_trees", open_trees, METH_VARARGS,
     "_open_trees($module, columns, absent, branches, leaves, /)\n--\n\n"
     "Check a tree ensemble and prepare it for _run_trees."},
    {"_run_trees", run_trees, METH_VARARGS,
     "_run_trees($module, trees, matrix, /)\n--\n\n"
     "The scores of each row, and the place of the one that wins."},
    {0},
};

const ct_py_part ct_py_trees_part = {.functions = functions};
