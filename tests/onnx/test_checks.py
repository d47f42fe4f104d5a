"""What guards against a wrong rule: the check of shapes, the probe rows, and verify()."""

from dataclasses import replace

import numpy as np
import pytest

import ctensor as ct
from ctensor.onnx import InferenceSession, _functions, _rules, _stages

from .graphs import WIDTH, assert_same, check, model, normal, plain, rows

W, X = normal(WIDTH, 3), rows(8)
TANH = model("T = Tanh(X) U = MatMul(T, W) Y = Softmax(U)", W=W)


def assert_dense_and_right(serialized, reason):
    session = InferenceSession(serialized)
    assert f"made dense, because {reason}" in session.explain()
    assert_same(session.run(None, {"X": ct.sparse(X)}), plain(serialized, X=X))


@pytest.mark.parametrize("items", [[2, 2, 2], [1, 2, 3]])
@pytest.mark.parametrize("kind", ["Mul", "Add", "Max"])
def test_one_column_is_broadcast_to_the_width_of_a_constant(kind, items):
    body = f"T = Gather<axis = 1>(X, one) Y = {kind}(T, row)"
    check(model(body, one=[2], row=np.float32(items)))


def test_a_rule_that_loses_a_shape_is_blocked(monkeypatch):
    def narrowing(r, node):
        r.views[node.output[0]] = replace(r.views[node.input[0]], width=5)

    monkeypatch.setitem(_rules.RULES, "Tanh", narrowing)
    assert_dense_and_right(TANH, "Tanh changes the shape of the matrix")


def test_a_rule_that_gives_wrong_values_is_caught_by_the_probe(monkeypatch):
    monkeypatch.setitem(_functions.FUNCTIONS, "Tanh", np.arctan)
    assert_dense_and_right(TANH, "the rewritten graph gave another 'Y' on probe rows")


def test_a_stage_that_fails_is_caught_by_the_probe(monkeypatch):
    monkeypatch.setattr(_stages, "map_values", lambda *arguments: None)
    assert_dense_and_right(TANH, "the rewritten graph failed on probe rows")


def test_running_out_of_memory_is_not_taken_for_a_wrong_rule(monkeypatch):
    monkeypatch.setattr(_stages, "map_values", lambda *arguments: np.empty(2**62, np.uint8))
    with pytest.raises(MemoryError):
        InferenceSession(TANH)


def test_a_rule_that_fails_gives_a_warning_and_a_dense_run(monkeypatch):
    monkeypatch.setitem(_rules.RULES, "Tanh", lambda r, node: r.views["no such view"])
    with pytest.warns(RuntimeWarning, match="ctensor feeds the model dense.*KeyError"):
        assert_dense_and_right(TANH, "the graph could not be rewritten")


def test_verify_measures_the_difference():
    session = InferenceSession(TANH)
    (actual,), (expected,) = session.run(None, {"X": ct.sparse(X)}), plain(TANH, X=X)
    assert session.verify({"X": ct.sparse(X)}) == np.abs(actual - expected).max() < 1e-5


@pytest.mark.parametrize("limit", [1 << 20, 100])
def test_verify_sees_a_fault_in_the_code_that_makes_rows_dense(monkeypatch, limit):
    monkeypatch.setattr(_stages, "flattened", lambda matrix: abs(matrix))
    session = InferenceSession(model("Y = Softmax(X)"), max_dense_bytes=limit)
    assert session.verify({"X": ct.sparse(np.abs(X))}) == 0
    assert session.verify({"X": ct.sparse(np.vstack([np.abs(X), -X[:1]]))}) > 0.01


@pytest.mark.parametrize(
    ("ending", "least", "most"),
    [
        ("Y = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1, 2]>(U)", 1e-3, 10),
        ("V = Mul(U, many) Y = Cast<to = 7>(V)", np.inf, np.inf),
        ("V = Sub(U, U) Y = Div(V, V)", 0, 0),
    ],
)
def test_verify_sees_scores_and_labels_that_differ(ending, least, most):
    body = "R = RandomUniformLike(W) S = Slice(R, zero, one) T = MatMul(X, W) U = Add(T, S)"
    session = InferenceSession(model(f"{body} {ending}", W=W, many=1e6, zero=[0], one=[1]))
    session.run(None, {"X": ct.sparse(X)})
    assert least <= session.verify({"X": ct.sparse(X)}) <= most
