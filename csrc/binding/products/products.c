/* `@`, spmv, spmm and fully_connected: shapes, dtypes and results around the core's product. */
#include "binding/products/products.h"

#include <stdalign.h>

#include "binding/values/output.h"
#include "formats/convert.h"
#include "ops/product/any_rank.h"

/* ---- The sparse side ---- */

typedef struct {
    const ct_sparse *sparse; /* one of these two is set */
    const ct_plan *plan;
    int64_t rows, cols, nnz;
    ct_dtype dtype;
    bool is_vector; /* a 1-D tensor, which stands here as one row */
    ct_sparse *view;
    PyObject *held;
} sparse_side;

static void sparse_side_release(sparse_side *side) {
    if (side->view) ct_sparse_release(side->view);
    Py_XDECREF(side->held);
}

static bool is_sparse_side(PyObject *object) {
    return ct_py_is_sparse(object) || ct_py_plan_of(object);
}

static int check_rank(const ct_sparse *a) {
    if (a->ndim <= 2) return 0;
    PyErr_Format(PyExc_ValueError, "a sparse operand must have 1 or 2 axes, not shape %s",
                 ct_format_shape(a->ndim, a->shape).text);
    return -1;
}

/* `room` is uninitialised space for a tensor, needed where `object` is not used as it is. */
static int open_side(sparse_side *side, PyObject *object, bool transposed, ct_sparse *room) {
    if (!ct_py_is_sparse(object)) {
        side->held = transposed ? ct_py_plan_transposed(object) : Py_NewRef(object);
        if (!side->held) return -1;
        const ct_plan *plan = ct_py_plan_of(side->held);
        *side = (sparse_side){NULL,      plan,        plan->shape[0],    plan->shape[1],
                              plan->nnz, plan->dtype, .held = side->held};
        return 0;
    }
    const ct_sparse *a = ct_py_sparse_of(object);
    if (check_rank(a) < 0) return -1;
    side->is_vector = a->ndim == 1;
    if (side->is_vector || transposed) {
        ct_error error;
        *room = (ct_sparse){0};
        side->view = room;
        if (CT_RUN(a->format == CT_BSR ? ct_sparse_work(a) : 0,
                   (side->is_vector ? ct_vector_as_row : ct_sparse_transpose)(room, a, &error),
                   &error) < 0)
            return -1;
        a = room;
    }
    side->sparse = a;
    side->rows = a->shape[0];
    side->cols = a->shape[1];
    side->nnz = a->values.length;
    side->dtype = a->values.dtype;
    return 0;
}

static int run_product(const sparse_side *side, const ct_product *product) {
    const ct_sparse *a = side->sparse;
    if (side->plan && !ct_plan_suits(side->plan, product)) {
        PyObject *matrix = ct_py_plan_keep(side->held, CT_KEPT_MATRIX, ct_py_plan_to_sparse);
        if (!matrix) return -1;
        a = ct_py_sparse_of(matrix);
    }
    ct_error error;
    return CT_RUN(ct_product_work(side->nnz, side->rows, &product->y),
                  a ? ct_multiply(a, product, &error)
                    : ct_plan_multiply(side->plan, product, &error),
                  &error);
}

static int refuse_shapes(PyObject *left, PyObject *right, int64_t columns, int64_t rows) {
    CT_REF(PyObject) left_shape = PyObject_GetAttrString(left, "shape");
    CT_REF(PyObject) right_shape = left_shape ? PyObject_GetAttrString(right, "shape") : NULL;
    if (right_shape)
        PyErr_Format(PyExc_ValueError,
                     "cannot multiply shapes %R and %R: the inner sides are %lld and %lld",
                     left_shape, right_shape, (long long)columns, (long long)rows);
    return -1;
}

/* ---- Sparse times dense ---- */

typedef struct {
    PyObject *sparse, *dense;
    bool dense_on_left;
    int rank;                            /* that the dense operand must have; 0 for any */
    PyObject *out, *alpha, *beta, *bias; /* NULL where not given */
    bool is_layer;                       /* fully_connected: x @ sparse.T, in float32 */
    ct_activation activation;
} product_call;

/* One matrix of a stack. The sparse operand meets axis `along`; `across` is -1 for a vector, and
 * `along` is -1 where a sparse vector has dropped that axis. */
static ct_matrix matrix_in(const ct_dense *dense, int along, int across) {
    return (ct_matrix){dense->data,
                       dense->dtype,
                       along < 0 ? 1 : dense->shape[along],
                       across < 0 ? 1 : dense->shape[across],
                       along < 0 ? 0 : dense->strides[along],
                       across < 0 ? 0 : dense->strides[across]};
}

/* Runs the product for each matrix of a stack, over the first `axes` axes of x and y. */
static int run_stack(const sparse_side *side, ct_product product, const ct_dense *x,
                     const ct_dense *y, int axis, int axes) {
    if (axis >= axes) return run_product(side, &product);
    for (int64_t i = 0; i < x->shape[axis]; i++) {
        if (run_stack(side, product, x, y, axis + 1, axes) < 0 || PyErr_CheckSignals() < 0)
            return -1;
        product.x.data = (char *)product.x.data + x->strides[axis];
        product.y.data = (char *)product.y.data + y->strides[axis];
    }
    return 0;
}

/* Reads alpha or beta as the accumulator type. Returns 0 or 1 if it has that value, else 2. */
static int read_factor(PyObject *object, const char *name, ct_dtype result, void *factor) {
    ct_dtype accumulator = ct_accumulator_dtype(result);
    bool is_complex = PyComplex_Check(object) || PyArray_IsScalar(object, ComplexFloating);
    if (!PyNumber_Check(object) || (is_complex && !ct_is_complex(result)))
        return ct_py_wrong_type(name, ct_is_complex(result) ? "a number" : "a real number", object);
    CT_REF(PyObject) number =
        PyObject_CallFunctionObjArgs((PyObject *)&PyComplex_Type, object, NULL);
    if (!number) return -1;
    double parts[2] = {PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number)};
    if (parts[1] == 0 && (parts[0] == 0 || parts[0] == 1)) {
        ct_cast(accumulator, factor, CT_F64, parts, 0, 1);
        return (int)parts[0];
    }
    if (!ct_is_exact(result)) {
        ct_cast(accumulator, factor, CT_C128, parts, 0, 1);
        return 2;
    }
    if (!PyIndex_Check(object))
        return ct_py_wrong_type(name, "an integer where the product is of integers", object);
    long long whole = PyLong_AsLongLong(object);
    if (whole == -1 && PyErr_Occurred()) return -1;
    if (accumulator == CT_U32 && (whole < INT32_MIN || whole > INT32_MAX)) {
        PyErr_Format(PyExc_OverflowError, "%s must fit in int32 for a product of %s, not %lld",
                     name, ct_dtypes[result].name, whole);
        return -1;
    }
    ct_cast(accumulator, factor, CT_I64, &whole, 0, 1);
    return 2;
}

typedef struct {
    alignas(CT_MAX_ITEM_SIZE) char alpha[CT_MAX_ITEM_SIZE], beta[CT_MAX_ITEM_SIZE];
} factors;

static int read_factors(ct_product *product, factors *room, const product_call *call) {
    ct_dtype result = product->y.dtype;
    int alpha = call->alpha ? read_factor(call->alpha, "alpha", result, room->alpha) : 1;
    int beta = call->beta && alpha >= 0 ? read_factor(call->beta, "beta", result, room->beta) : 0;
    if (alpha < 0 || beta < 0) return -1;
    if (beta && call->out == Py_None) {
        PyErr_SetString(PyExc_ValueError, "beta scales what out holds, so it needs out");
        return -1;
    }
    if (alpha != 1) product->alpha = room->alpha;
    if (beta > 1) product->beta = room->beta;
    if (beta) product->addend = product->y;
    return 0;
}

static PyArrayObject *read_bias(ct_product *product, PyObject *object) {
    ct_dense bias;
    CT_REF(PyArrayObject) array = ct_py_read_dense(object, "bias", &bias);
    if (!array) return NULL;
    if (bias.ndim != 1 || bias.shape[0] != product->y.rows || ct_is_complex(bias.dtype)) {
        PyErr_Format(ct_is_complex(bias.dtype) ? PyExc_TypeError : PyExc_ValueError,
                     "bias must be real and of shape (%lld,), not %s of shape %s",
                     (long long)product->y.rows, ct_dtypes[bias.dtype].name,
                     ct_format_shape(bias.ndim, bias.shape).text);
        return NULL;
    }
    product->addend = matrix_in(&bias, 0, -1);
    product->addend.cols = product->y.cols; /* all of them the same, by a stride of 0 */
    return (PyArrayObject *)Py_NewRef((PyObject *)array);
}

static int check_dense(const ct_dense *x, const product_call *call) {
    if (call->rank ? x->ndim == call->rank : x->ndim > 0) return 0;
    PyErr_Format(PyExc_ValueError, "%s, not shape %s",
                 call->rank == 1   ? "x must be a vector (spmm takes matrices)"
                 : call->rank == 2 ? "X must be a matrix (spmv takes vectors)"
                                   : "the dense operand of a product needs 1 axis or more",
                 ct_format_shape(x->ndim, x->shape).text);
    return -1;
}

static PyObject *multiply_dense(const product_call *call) {
    ct_sparse room;
    CT_SCOPED(sparse_side) side = {0};
    if (open_side(&side, call->sparse, call->dense_on_left && !call->is_layer, &room) < 0)
        return NULL;
    ct_dense x;
    CT_REF(PyObject) dense = ct_py_list_beside(call->dense, side.dtype, "the dense operand");
    CT_REF(PyArrayObject) x_array = dense ? ct_py_read_dense(dense, "the dense operand", &x) : NULL;
    if (!x_array || check_dense(&x, call) < 0) return NULL;
    int along = x.ndim - (call->dense_on_left || x.ndim == 1 ? 1 : 2);
    int across = x.ndim == 1 ? -1 : along + (call->dense_on_left ? -1 : 1);
    if (x.shape[along] != side.cols) {
        if (call->dense_on_left)
            refuse_shapes((PyObject *)x_array, call->sparse, x.shape[along], side.cols);
        else
            refuse_shapes(call->sparse, (PyObject *)x_array, side.cols, x.shape[along]);
        return NULL;
    }
    if (call->is_layer && (ct_is_complex(side.dtype) || ct_is_complex(x.dtype)))
        return PyErr_Format(PyExc_TypeError, "x and W must be real, not complex");

    int64_t shape[CT_MAX_RANK];
    int ndim = 0;
    for (int axis = 0; axis < x.ndim; axis++)
        if (axis != along || !side.is_vector)
            shape[ndim++] = axis == along ? side.rows : x.shape[axis];
    ct_dtype dtype = call->is_layer ? CT_F32 : ct_product_dtype(side.dtype, x.dtype);
    ct_py_output output;
    CT_REF(PyArrayObject) y_array =
        ct_py_open_output(&output, call->out, dtype, ndim, shape, false);
    if (!y_array || ct_py_check_apart(&output, side.sparse, x_array) < 0) return NULL;

    ct_product product = {matrix_in(&x, along, across),
                          side.is_vector ? matrix_in(&output.view, -1, across < 0 ? -1 : ndim - 1)
                                         : matrix_in(&output.view, along, across),
                          .activation = call->activation};
    factors room_for_factors;
    CT_REF(PyArrayObject) bias = call->bias ? read_bias(&product, call->bias) : NULL;
    if ((call->bias && !bias) || read_factors(&product, &room_for_factors, call) < 0) return NULL;
    if (PyArray_SIZE(y_array) && run_stack(&side, product, &x, &output.view, 0, x.ndim - 2) < 0)
        return NULL;

    PyObject *result = ct_py_close_output(&output, y_array);
    if (!result || output.given) return result;
    if (ct_py_tensor_array(call->dense))
        return ct_py_tensor_wrap(ct_py_state_of(call->sparse), (PyArrayObject *)result);
    return PyArray_Return((PyArrayObject *)result);
}

/* ---- Sparse times sparse ---- */

static PyObject *multiply_sparse(ct_py_state *state, PyObject *left_object,
                                 PyObject *right_object) {
    CT_REF(PyObject) left = ct_py_as_unpacked(state, left_object);
    if (!left) return NULL;
    CT_REF(PyObject) right = ct_py_as_unpacked(state, right_object);
    if (!right) return NULL;
    const ct_sparse *a = ct_py_sparse_of(left), *b = ct_py_sparse_of(right);
    if (check_rank(a) < 0 || check_rank(b) < 0) return NULL;
    if (a->shape[a->ndim - 1] != b->shape[0]) {
        refuse_shapes(left, right, a->shape[a->ndim - 1], b->shape[0]);
        return NULL;
    }
    CT_SCOPED(ct_sparse) out = {0};
    ct_error error;
    int64_t work = ct_mul_sat(ct_sparse_work(a), 1 + b->values.length / ct_max(b->shape[0], 1));
    if (CT_RUN(work, ct_multiply_any_rank(&out, a, b, &error), &error) < 0) return NULL;
    if (a->ndim + b->ndim > 2) return ct_py_sparse_wrap(state, &out, NULL);
    PyArrayObject *scalar = ct_py_new_ndarray(out.values.dtype, 0, out.shape, true);
    if (scalar && out.values.length)
        memcpy(PyArray_DATA(scalar), out.values.data, (size_t)ct_array_bytes(&out.values));
    return PyArray_Return(scalar);
}

/* ---- Entry points ---- */

static bool is_dense(PyObject *object) {
    return PyArray_Check(object) || ct_py_tensor_array(object) || PyList_Check(object) ||
           PyTuple_Check(object) || PyNumber_Check(object) || PyObject_CheckBuffer(object);
}

PyObject *ct_py_matmul(PyObject *left, PyObject *right) {
    bool dense_on_left = !is_sparse_side(left);
    PyObject *ours = dense_on_left ? right : left, *other = dense_on_left ? left : right;
    if (!is_sparse_side(ours)) Py_RETURN_NOTIMPLEMENTED;
    if (is_sparse_side(other) || ct_py_is_any_sparse(other))
        return multiply_sparse(ct_py_state_of(ours), left, right);
    if (!PyArray_Check(other) && PyObject_HasAttrString(other, "requires_grad_")) { /* torch's */
        CT_REF(PyObject) args = PyTuple_Pack(2, other, dense_on_left ? Py_True : Py_False);
        return args ? ct_py_call_adapter("matmul_torch", ours, args, NULL) : NULL;
    }
    /* A lazy array, such as dask's, takes the product over. */
    if (!PyArray_Check(other) && !ct_py_tensor_array(other) &&
        (PyObject_HasAttrString(other, "__dask_graph__") ||
         !(is_dense(other) || PyObject_HasAttrString(other, "__array__"))))
        Py_RETURN_NOTIMPLEMENTED;
    return multiply_dense(&(product_call){ours, other, dense_on_left, .out = Py_None});
}

PyObject *ct_py_matvec(PyObject *self, PyObject *x) {
    return multiply_dense(&(product_call){self, x, .out = Py_None});
}

/* The conjugate transpose times x is conj(conj(x).T @ self).T. */
PyObject *ct_py_rmatvec(PyObject *self, PyObject *x) {
    CT_REF(PyArrayObject) array = ct_py_as_ndarray(x, NULL, CT_COPY_IF_NEEDED, "x");
    CT_REF(PyObject) flipped = array ? PyArray_Transpose(array, NULL) : NULL;
    CT_REF(PyObject) row = flipped ? PyArray_Conjugate((PyArrayObject *)flipped, NULL) : NULL;
    CT_REF(PyObject) product =
        row ? multiply_dense(&(product_call){self, row, true, .out = Py_None}) : NULL;
    CT_REF(PyObject) conjugate = product ? PyObject_CallMethod(product, "conj", NULL) : NULL;
    return conjugate ? PyObject_GetAttrString(conjugate, "T") : NULL;
}

static int sparse_side_converter(PyObject *object, void *out) {
    *(PyObject **)out = object;
    return is_sparse_side(object) ||
           ct_py_wrong_type("the sparse operand", "a SparseTensor (see ctensor.sparse) or a Plan",
                            object) == 0;
}

static PyObject *scaled_product(PyObject *args, PyObject *kwargs, const char *layout,
                                char **keywords, int rank) {
    product_call call = {.rank = rank, .out = Py_None};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, layout, keywords, sparse_side_converter,
                                     &call.sparse, &call.dense, &call.out, &call.alpha, &call.beta))
        return NULL;
    return multiply_dense(&call);
}

static PyObject *spmv(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"A", "x", "out", "alpha", "beta", NULL};
    return scaled_product(args, kwargs, "O&O|$OOO:spmv", keywords, 1);
}

static PyObject *spmm(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"A", "X", "out", "alpha", "beta", NULL};
    return scaled_product(args, kwargs, "O&O|$OOO:spmm", keywords, 2);
}

static int activation_converter(PyObject *object, void *activation) {
    static const char *const names[] = {[CT_ACTIVATION_RELU] = "relu",
                                        [CT_ACTIVATION_RELU6] = "relu6",
                                        [CT_ACTIVATION_RELU_N1_TO_1] = "relu_n1_to_1",
                                        [CT_ACTIVATION_TANH] = "tanh"};
    if (object == Py_None) return 1;
    for (size_t i = 1; PyUnicode_Check(object) && i < CT_COUNT_OF(names); i++) {
        if (PyUnicode_CompareWithASCIIString(object, names[i]) != 0) continue;
        *(ct_activation *)activation = (ct_activation)i;
        return 1;
    }
    PyErr_Format(PyExc_ValueError,
                 "activation must be None, 'relu', 'relu6', 'relu_n1_to_1' or 'tanh', not %R",
                 object);
    return 0;
}

static PyObject *fully_connected(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"x", "W", "bias", "activation", NULL};
    product_call call = {.dense_on_left = true, .out = Py_None, .is_layer = true};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO&|OO&:fully_connected", keywords, &call.dense,
                                     sparse_side_converter, &call.sparse, &call.bias,
                                     activation_converter, &call.activation))
        return NULL;
    if (call.bias == Py_None) call.bias = NULL;
    return multiply_dense(&call);
}

#define SCALED_DOC                                                                                 \
    "A is a SparseTensor or a Plan. out has the result's shape and dtype and overlaps no\n"        \
    "input; it is not read where beta is 0."

static PyMethodDef functions[] = {
    {"spmv", CT_METHOD(spmv), CT_KEYWORDS,
     "spmv($module, /, A, x, *, out=None, alpha=1, beta=0)\n--\n\n"
     "Return alpha * A @ x + beta * out for a vector x, in out if that is given.\n\n" SCALED_DOC},
    {"spmm", CT_METHOD(spmm), CT_KEYWORDS,
     "spmm($module, /, A, X, *, out=None, alpha=1, beta=0)\n--\n\n"
     "Return alpha * A @ X + beta * out for a matrix X, in out if that is given.\n\n" SCALED_DOC},
    {"fully_connected", CT_METHOD(fully_connected), CT_KEYWORDS,
     "fully_connected($module, /, x, W, bias=None, activation=None)\n--\n\n"
     "Return activation(x @ W.T + bias), computed in float32.\n\n"
     "W is a SparseTensor or a Plan of shape (outputs, inputs), and x has shape\n"
     "(..., inputs). activation is 'relu', 'relu6', 'relu_n1_to_1', 'tanh' or None."},
    {0},
};

static PyMethodDef methods[] = {CT_PY_OPERATOR_METHODS, {0}};

static PyType_Slot slots[] = {{Py_nb_matrix_multiply, ct_py_matmul}, {0, NULL}};

const ct_py_part ct_py_products_part = {
    .functions = functions, .sparse_methods = methods, .sparse_slots = slots};
