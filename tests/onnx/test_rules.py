"""Each operator's rule, against plain ONNX Runtime."""

import itertools
import tracemalloc

import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import ctensor as ct
import onnx

from .graphs import WIDTH, assert_same, check, ml_model, model, normal, one_thread, plain, rows
from .steps import CONSTANTS, ROW, STEPS, STEPS_ON_ZEROS, W, chain


@pytest.mark.parametrize("step", STEPS + STEPS_ON_ZEROS)
def test_a_step_before_a_product(step):
    check(chain([step]))


@settings(max_examples=60)
@given(st.lists(st.sampled_from(STEPS), min_size=2, max_size=4), st.sampled_from([0, 1.5]))
def test_steps_in_any_order(steps, fill):
    steps = [s for i, s in enumerate(steps) if i == 0 or "Imputer" not in s]  # needs exact zeros
    check(chain(steps), fill=fill)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (["B = Add(A, row)", STEPS_ON_ZEROS[0]], "Normalizer normalises rows whose zeros"),
        (["B = Add(A, row)", "T = ReduceL2(A, axis) B = Div(A, T)"], "Div scales rows whose zeros"),
        (["B = Add(A, row)", "T = Transpose(A) B = Transpose(T)"], "Transpose swaps the axes"),
        (["B = Reciprocal(A)"], "MatMul would multiply by NaN or infinity"),
        (["T = Gather<axis = 1>(A, order) B = Add(A, T)"], "entries in different places"),
        (["T = ReduceMean(A, axis) B = Sub(A, T)"], "Sub has operands that are not constant"),
        (["T = ReduceSum(A) B = Mul(A, T)"], "ReduceSum works along the rows"),
        (["B = Slice(A, last, least, zeros, last)"], "Slice works along the rows"),
        (["B = Softmax(A)"], "Softmax has no sparse form"),
        (["B = com.microsoft.Gelu(A)"], "com.microsoft.Gelu has no sparse form"),
        (["T = Cast<to = 8>(A) B = Cast<to = 1>(T)"], "Cast casts to object"),
        (["T = Cast<to = 7>(A) U = Div(T, axis) B = Cast<to = 1>(U)"], "Div divides integers"),
    ],
)
def test_a_step_in_the_way_is_named_and_fed_dense(steps, cause):
    session = check(chain(steps, zeros=[0]), "made dense, because")
    assert cause in session.explain()


def test_only_the_chosen_columns_are_made_dense_for_a_step_in_the_way():
    body = "T = Gather<axis = 1>(X, few) Y = Softmax(T) Z = Gather<axis = 1>(X, one)"
    session = check(model(body, outputs="Y, Z, T", few=[7, 1, 4], one=3))
    assert "Softmax: has no sparse form, and is fed just the columns" in session.explain()


def test_one_reader_in_the_way_leaves_every_reader_as_it_is():
    session = check(model("Y = MatMul(X, W) Z = Softmax(X)", outputs="Y, Z", W=W), "made dense")
    assert "MatMul" not in session.explain()


def test_a_reader_inside_a_subgraph_counts():
    branch = "g () => (float[N, 12] out) { out = Neg(X) }"
    body = f"Y = MatMul(X, W) Z = If<then_branch = {branch}, else_branch = {branch}>(yes)"
    check(model(body, outputs="Y, Z", W=W, yes=True), "because If has no sparse form")


def test_a_reader_that_no_output_needs_does_not_count():
    check(model("Y = MatMul(X, W) Z = Softmax(X)", W=W))


def test_an_output_as_wide_as_the_input_is_dense_and_survives_the_next_call():
    session = check(model("Y = Identity(X)", outputs="Y, X"), "is as wide as the input")
    first = session.run(None, {"X": ct.sparse(rows())})
    session.run(None, {"X": ct.sparse(rows(seed=5))})
    assert_same(first, [rows(), rows()])


@pytest.mark.parametrize("dtype", ["float16", "float", "double", "int32", "int64", "uint32"])
def test_matmul_of_each_type(dtype):
    numpy_dtype = np.dtype("float32" if dtype == "float" else dtype)
    X, weights = (np.abs(a).round().astype(numpy_dtype) for a in (rows(), W * 3))
    body = "T = Add(X, shift) Y = MatMul(T, W)"
    check(model(body, f"{dtype}[N, {WIDTH}] X", W=weights, shift=weights[:, 0]), X=X)


@pytest.mark.parametrize("shape", [(WIDTH,), (WIDTH, 1), (4, WIDTH, 3), (2, 1, WIDTH, 3)])
def test_matmul_with_weights_of_any_rank_on_either_side(shape):
    weights = normal(*shape)
    check(model("Y = MatMul(X, W)", W=weights))
    left = weights if weights.ndim == 1 else weights.swapaxes(-1, -2)
    check(model("T = Transpose(X) Y = MatMul(W, T)", W=left))
    check(model("Y = MatMul(W, X)", f"float[{WIDTH}, N] X", W=left), X=rows().T)


@pytest.mark.parametrize(
    ("on_left", "trans_x", "trans_w"), list(itertools.product([0, 1], repeat=3))
)
@pytest.mark.parametrize("addend", ["", ", C"])
def test_gemm_in_every_form(on_left, trans_x, trans_w, addend):
    flip = trans_x != on_left
    operands, flags = ("W, X", (trans_w, trans_x)) if on_left else ("X, W", (trans_x, trans_w))
    body = "Y = Gemm<alpha = 0.5, beta = -2.0, transA = {}, transB = {}>".format(*flags)
    inputs = f"float[{WIDTH}, N] X" if flip else f"float[N, {WIDTH}] X"
    weights, bias = W.T if trans_w != on_left else W, normal(3, 1) if on_left else normal(3)
    serialized = model(f"{body}({operands}{addend})", inputs, W=weights, C=bias)
    check(serialized, X=rows().T if flip else rows())


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu<alpha = 0.25>"])
def test_a_model_that_onnxruntime_has_optimised(tmp_path, activation):
    body = f"A = Gemm<transB = 1, alpha = 2.0>(X, W, bias) Y = {activation}(A)"
    options = one_thread()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(model(body, W=W.T, bias=normal(3)), options)
    optimised = onnx.load(options.optimized_model_filepath)
    assert [node.op_type for node in optimised.graph.node] == ["FusedGemm"]
    assert "Rows are independent" in check(optimised.SerializeToString()).explain()


def test_gemm_that_adds_the_input_is_fed_dense():
    check(model("Y = Gemm(X, W, X)", W=normal(WIDTH, WIDTH)), "Gemm adds the matrix")


@pytest.mark.parametrize("kind", ["Sum", "Mean", "SumSquare", "L1", "L2"])
@pytest.mark.parametrize("opset", [11, 18])
def test_sums_over_the_columns(kind, opset):
    axes, operands = (", axes = [-1]", "T") if opset == 11 else ("", "T, axis")
    body = f"T = Sub(X, row) Y = Reduce{kind}<keepdims = 0{axes}>({operands})"
    check(model(body, opset=opset, **CONSTANTS))


def test_attributes_of_older_operator_sets():
    body = """T = Clip<min = -1.0>(X) U = Slice<starts = [0, 1], ends = [9999999999, 99]>(T)
              V = MatMul(U, W) Z = MatMul(U, W) Y = Mul(V, Z)"""
    check(model(body, opset=9, ml=1, W=W[1:]))


def test_weights_that_nodes_compute_count_as_constant():
    body = """C = Constant<value_float = 0.5>() T = Transpose(V) U = Mul(T, C)
              Q = DequantizeLinear(codes, C) W = Add(U, Q) Y = MatMul(X, W)"""
    check(model(body, V=W.T, codes=(W * 9).astype(np.int8)))


def test_sparse_initializers_count_as_constant():
    proto = onnx.load_model_from_string(model("Y = MatMul(X, W)"))
    values, places = (onnx.numpy_helper.from_array(a, "W") for a in (ROW[:3], np.array([1, 7, 30])))
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, W.shape))
    check(proto.SerializeToString())


def test_random_weights_do_not_count_as_constant():
    session = ct.onnx.InferenceSession(
        model("W = RandomNormal<shape = [12, 3]>() Y = MatMul(X, W)")
    )
    assert "MatMul has weights that are not constant" in session.explain()
    first, second = (session.run(None, {"X": ct.sparse(rows())})[0] for _ in range(2))
    assert not np.array_equal(first, second)


def test_local_functions_are_looked_into():
    proto = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18, "mine": 1]>
        graph (float[N, 12] X) => (float[N, 3] Y) { Y = mine.Layer(X, W) }
        <domain: "mine", opset_import: ["": 18]>
        Layer (x, w) => (y) { z = MatMul(x, w) y = Relu(z) }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(W, "W"))
    check(proto.SerializeToString())


def test_infinite_weights_give_the_nans_that_onnxruntime_gives():
    check(model("Y = MatMul(X, W)", W=np.where(W > 1, -np.inf, W)), "weights that are not finite")


def test_nan_reaches_the_result_through_zero_weights_but_not_from_a_dropped_column():
    X, weights = rows(), normal(WIDTH, 8)
    X[0, 5], weights[4:] = np.nan, 0
    session = check(model("Y = MatMul(X, W)", W=weights), "8 rows are zero", X=X)
    assert np.isnan(session.run(None, {"X": ct.sparse(X)})[0][0]).all()
    check(model("T = Gather<axis = 1>(X, few) Y = MatMul(T, W)", few=[0, 1, 2], W=W[:3]), X=X)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("classes", [2, 70])
def test_log_probabilities_are_summed_to_the_bits_of_onnxruntime(classes, threads):
    ct.set_num_threads(threads)
    X, weights = np.abs(rows(60, 1500)), normal(1500, classes) - 9
    serialized = model("Y = MatMul(X, W)", "float[N, 1500] X", W=weights)
    actual = check(serialized, X=X).run(None, {"X": ct.sparse(X)})
    assert_same(actual, plain(serialized, X=X), tolerance=0)


def test_products_of_one_matrix_with_weights_for_different_columns():
    blocks = {f"W{i}": W * (np.arange(WIDTH)[:, None] // 4 == i) for i in range(3)}
    body = " ".join(f"Y{i} = MatMul(X, W{i})" for i in range(3))
    check(model(body, outputs="Y0, Y1, Y2", **blocks))


TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_linear_operators(transform, count):
    weights, intercepts = normal(count, WIDTH) / 100, normal(count, seed=3) / 50 + 0.5
    if transform == "SOFTMAX_ZERO":
        weights[1:2], intercepts[1:2] = 0, 0
    shared = {"coefficients": weights, "intercepts": intercepts, "post_transform": transform}
    labels = [f"class {i}" for i in range(max(count, 2))]
    if (count, transform) != (1, "PROBIT"):  # there ONNX Runtime leaves half its scores unwritten
        check(ml_model("LinearClassifier", "L, Y", classlabels_strings=labels, **shared))
    check(ml_model("LinearRegressor", targets=count, **shared))


@pytest.mark.parametrize("dtype", ["int64", "double"])
def test_linear_classifier_on_other_types(dtype):
    attributes = {"coefficients": W.T, "intercepts": ROW[:3], "classlabels_ints": [7, 8, 9]}
    serialized = ml_model("LinearClassifier", "L, Y", f"{dtype}[N, {WIDTH}] X", **attributes)
    check(serialized, X=rows(dtype=dtype))


def test_thousands_of_classes_do_not_cost_their_square():
    count = 5000
    weights, labels = normal(count, WIDTH), np.arange(count) * 2
    attributes = {"intercepts": normal(count), "classlabels_ints": labels}
    serialized = ml_model("LinearClassifier", "L, Y", coefficients=weights, **attributes)
    tracemalloc.start()
    check(serialized)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count * count // 2


def test_zero_weight_rows_take_no_memory(tmp_path):
    weights, path = np.zeros((2**15, 128), np.float32), tmp_path / "model.onnx"
    weights[::1000] = 1
    path.write_bytes(model("Y = MatMul(X, W)", f"float[N, {len(weights)}] X", W=weights))
    tracemalloc.start()
    session = ct.onnx.InferenceSession(path)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < weights.nbytes / 20
    X = sp.random_array((5, len(weights)), density=0.1, dtype=np.float32, rng=0)
    assert_same(session.run(None, {"X": X}), [X @ weights])


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("counts", [[3, 4], [4, 2, 3], [1, 1, 2, 1, 1]])
def test_support_vector_machines(kernel, counts):
    total, pairs = sum(counts), len(counts) * (len(counts) - 1) // 2
    shared = {
        "kernel_type": kernel,
        "kernel_params": [0.02, 0.3, float(len(counts))],
        "support_vectors": rows(total, seed=4),
    }
    check(ml_model("SVMRegressor", n_supports=total, coefficients=ROW[:total], rho=[0.2], **shared))
    shared |= {
        "vectors_per_class": counts,
        "classlabels_ints": np.arange(len(counts)) + 5,
        "coefficients": normal(len(counts) - 1, total),
        "rho": normal(pairs) / 10,
    }
    check(ml_model("SVMClassifier", "L, Y", **shared))
    check(ml_model("SVMClassifier", "L, Y", prob_a=ROW[:pairs], prob_b=ROW[-pairs:], **shared))


@pytest.mark.parametrize("weights", [W.T, W.T[:2] / 9, np.abs(W.T[:2]) / 9])
def test_support_vector_operators_without_support_vectors(weights):
    shared = {"kernel_params": [0.0, 0.0, 0.0], "rho": [0.1]}
    labels = list("abc"[: len(weights)])
    check(ml_model("SVMRegressor", coefficients=weights[0], **shared))
    check(
        ml_model(
            "SVMClassifier", "L, Y", coefficients=weights, classlabels_strings=labels, **shared
        )
    )


def test_a_narrow_machine_with_very_many_classes_is_fed_dense():
    classes = 40
    serialized = ml_model(
        "SVMClassifier",
        "L, Y",
        kernel_params=[0.0, 0.0, 0.0],
        support_vectors=normal(15 * classes, WIDTH),
        vectors_per_class=[15] * classes,
        classlabels_ints=np.arange(classes),
        coefficients=normal(classes - 1, 15 * classes),
        rho=normal(classes * (classes - 1) // 2),
    )
    check(serialized, "quicker on dense rows")


@pytest.mark.parametrize("norm", ["L1", "L2", "MAX"])
def test_what_reaches_a_tree_has_the_bits_that_onnxruntime_would_give_it(norm):
    body = f"""T = Mul(X, row) U = ai.onnx.ml.Normalizer<norm = "{norm}">(T)
               V = ai.onnx.ml.Scaler<offset = [0.3], scale = [1.7]>(U)
               Y = Gather<axis = 1>(V, few)"""
    X, few = rows(50, 300), np.arange(200)
    X[3], row = -np.abs(normal(300)), np.abs(normal(300, seed=2))
    serialized = model(body, "float[N, 300] X", row=row, few=few)
    (ours,) = check(serialized, X=X).run(None, {"X": ct.sparse(X)})
    np.testing.assert_array_equal(ours, plain(serialized, X=X)[0])
