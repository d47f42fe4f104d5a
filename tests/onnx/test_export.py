"""Padded graphs in plain ONNX Runtime, against the original on dense rows."""

import numpy as np
import onnxruntime
import pytest

import ctensor as ct
import onnx
from ctensor.onnx import _padded, _stages, export_padded

from .graphs import (
    WIDTH,
    assert_same,
    check_export,
    ml_model,
    model,
    normal,
    one_thread,
    padded,
    plain,
    rows,
)
from .steps import STEPS, STEPS_ON_ZEROS, chain

W, X = normal(WIDTH, 3), rows(8)
LINEAR = model("Y = MatMul(X, W)", outputs="float[N, 3] Y", W=W)
FEW = "Y = Gather<axis = 1>(B, few)"


@pytest.mark.parametrize("step", [s for s in STEPS + STEPS_ON_ZEROS if "Div(A, T) " not in s])
def test_a_step_before_a_product_and_before_dense_columns(step):
    check_export(chain([step], f"Z = MatMul(B, W) {FEW}", outputs="Y, Z", few=[0, 3, 8]))


def test_the_graph_is_valid_and_keeps_its_notes():
    proto = onnx.load_model_from_string(LINEAR)
    onnx.helper.set_model_props(proto, {"classes": "a,b,c", "ctensor.fill": "2"})
    exported = export_padded(proto)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    assert [(arg.name, arg.type, arg.shape) for arg in session.get_inputs()] == [
        ("X_ids", "tensor(int64)", ["N", "X_entries"]),
        ("X_values", "tensor(float)", ["N", "X_entries"]),
    ]
    assert session.get_modelmeta().custom_metadata_map == {"classes": "a,b,c"}
    assert_same(session.run(None, padded(X)), [np.where(X == 0, 2, X) @ W])


@pytest.mark.parametrize("end", ["Y = MatMul(B, W)", FEW])
@pytest.mark.parametrize("step", ["B = Abs(A)", STEPS_ON_ZEROS[1]])
def test_ids_outside_the_matrix_and_batches_of_nothing(step, end):
    serialized = chain([step], end, few=[0, 3])
    session = check_export(serialized)
    for bad in WIDTH, WIDTH + 1, -2, -WIDTH, 2**32, 2**63 - 1, -(2**63):
        feed = {"X_ids": np.array([[1, bad]]), "X_values": np.ones((1, 2), np.float32)}
        with pytest.raises(Exception, match="X_ids must be from -1 to 11"):
            session.run(None, feed)
    for count in 0, 3:
        zeros = np.zeros((count, WIDTH), np.float32)
        assert_same(session.run(None, padded(zeros)), plain(serialized, X=zeros))


def test_repeated_ids_add_up_in_a_product_and_are_refused_elsewhere():
    feed = {"X_ids": np.array([[3, -1, 5, -1, 3]]), "X_values": np.float32([[1, 0, 4, 0, -3]])}
    assert_same(check_export(LINEAR).run(None, feed), [4 * W[5:6] - 2 * W[3:4]])
    for body in "B = Abs(X) Y = MatMul(B, W)", "Y = Gather<axis = 1>(X, few)":
        with pytest.raises(Exception, match="an id must not be repeated within a row"):
            check_export(model(body, W=W, few=[3, 5])).run(None, feed)


def test_values_are_not_broadcast_to_the_ids():
    feed = padded(X)
    for values in feed["X_values"][:1], feed["X_values"][:, :1].copy():
        with pytest.raises(Exception, match="X_values must have the shape of X_ids"):
            check_export(LINEAR).run(None, feed | {"X_values": values})


def test_an_id_does_not_spill_into_the_next_input():
    body, inputs = "T = Concat<axis = 1>(A, c, B) Y = MatMul(T, W)", "float[N, 8] A, float[N, 3] B"
    serialized = model(body, f"{inputs}, float[N, 1] c", W=W)
    session = onnxruntime.InferenceSession(export_padded(serialized).SerializeToString())
    feed = padded(X[:, :8], "A") | padded(X[:, 9:], "B") | {"c": X[:, 8:9].copy()}
    assert_same(session.run(None, feed), [X @ W])
    with pytest.raises(Exception, match="A_ids must be from -1 to 7"):
        session.run(None, feed | {"A_ids": np.full_like(feed["A_ids"], 8)})


@pytest.mark.parametrize("norm", ["L1", "L2", "MAX"])
def test_a_normalised_row_has_the_bits_of_the_original(norm):
    body = f'T = ai.onnx.ml.Normalizer<norm = "{norm}">(X) Y = Gather<axis = 1>(T, few)'
    dense = rows(20, 300)
    dense[3], dense[4, 250] = -np.abs(normal(300)), np.nan
    check_export(model(body, "float[N, 300] X", few=np.arange(200)), dense, tolerance=0)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_classifier_on_rows_with_nan_and_infinity(count):
    dense, labels = rows(), list(range(max(count, 2)))
    dense[0, 1], dense[1, 2], dense[3, 4] = np.nan, np.inf, -np.inf
    weights = {"coefficients": W.T[:count], "intercepts": W[0, :count]}
    check_export(ml_model("LinearClassifier", "L, Y", classlabels_ints=labels, **weights), dense)


def test_a_column_far_from_zero_keeps_its_digits():
    dense, mean = rows(), np.float32(1.7e9) * np.eye(1, WIDTH, dtype=np.float32)
    dense[:, 0] = 1.7e9 + 128 * np.arange(len(dense))
    check_export(model("T = Sub(X, mean) Y = MatMul(T, W)", mean=mean, W=W), dense)


def test_an_old_operator_set_and_a_batch_of_one():
    body = "T = Clip<min = -1.0>(X) U = MatMul(T, W) Y = Softmax(U)"
    serialized = model(body, f"float[1, {WIDTH}] X", "float[1, 3] Y", opset=9, ml=1, W=W)
    expected = np.vstack([plain(serialized, X=row[None])[0] for row in X])
    assert_same(plain(export_padded(serialized).SerializeToString(), **padded(X)), [expected])


def test_threads_do_not_change_the_sums():
    options, dense = one_thread(), rows(500)
    options.intra_op_num_threads = 4
    session = onnxruntime.InferenceSession(export_padded(LINEAR).SerializeToString(), options)
    feed = padded(dense)
    for _ in range(20):
        assert_same(session.run(None, feed), [dense @ W])


def test_a_session_serves_an_exported_graph_too():
    session = ct.onnx.InferenceSession(export_padded(LINEAR))
    feed = padded(X)
    assert_same(session.run(None, feed | {"X_values": ct.sparse(feed["X_values"])}), [X @ W])


RBF = {"kernel_type": "RBF", "kernel_params": [1.0, 0.0, 0.0], "n_supports": 3, "rho": [0.0]}


@pytest.mark.parametrize(
    ("serialized", "message"),
    [
        (model("Y = Softmax(X)"), "'X' must be dense, because Softmax has no sparse form"),
        (
            ml_model("SVMRegressor", support_vectors=W.T, coefficients=W[0], **RBF),
            "SVMRegressor has no padded form",
        ),
        (model("Y = MatMul(W, X)", f"float[{WIDTH}, 5] X", W=W.T), "MatMul has no padded form"),
        (chain(["T = ReduceL2(A, axis) U = Div(A, T) B = Sign(U)"]), "divided by zero"),
        (model("Y = MatMul(X, W)", "float[N, M] X", W=W), "does not declare its number of columns"),
        (model("X_ids = MatMul(X, W) Y = Neg(X_ids)", W=W), "already has a value called 'X_ids'"),
        (model("Y = Identity(X)", "string[N, 1] X"), "none of its inputs is a numeric matrix"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_exported_is_refused_by_name(serialized, message):
    with pytest.raises(ValueError, match=f"cannot export the model: .*{message}"):
        export_padded(serialized)


def test_a_wrong_export_is_never_returned(monkeypatch):
    def forgetful(r, kind, operands, matrix):
        return matrix

    monkeypatch.setitem(_padded.NODES_FOR, _stages.map_values, forgetful)
    with pytest.raises(ValueError, match="gave another 'Y' on probe rows"):
        export_padded(chain(["B = Tanh(A)"]))
