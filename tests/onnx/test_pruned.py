"""Pruned layers after the first, which run as plans."""

import numpy as np
import pytest

import ctensor as ct

from .graphs import WIDTH, assert_same, check, check_export, model, normal, plain, rows

HIDDEN, OUTPUTS = 500, 540
FULL = normal(HIDDEN, OUTPUTS, seed=2)
PRUNED = np.where(np.abs(FULL) > 1.7, FULL, 0)
PRUNED[0] = 0
CONSTANTS = {
    "first": normal(WIDTH, HIDDEN),
    "pruned": PRUNED,
    "swapped": PRUNED.T,
    "full": FULL,
    "bias": normal(OUTPUTS),
    "axis": [1],
}


def network(body, outputs="Y"):
    return model(f"T = MatMul(X, first) H = Relu(T) {body}", outputs=outputs, **CONSTANTS)


@pytest.mark.parametrize(
    ("body", "plans"),
    [
        ("Y = MatMul(H, pruned)", 1),
        ("Y = Gemm<alpha = 0.5, beta = 2.0>(H, pruned, bias)", 1),
        ("U = Gemm<transB = 1>(H, swapped, bias) V = Relu(U) Y = Gemm(V, swapped)", 2),
        ("Y = MatMul(H, full)", 0),
        ("U = Unsqueeze(H, axis) Y = MatMul(U, pruned)", 0),
        ("U = Transpose(H) Y = Gemm<transA = 1>(U, pruned)", 0),
        ("U = MatMul(H, pruned) V = MatMul(H, full) Y = Add(U, V)", 0),
    ],
)
def test_a_pruned_layer_runs_as_a_plan_where_it_can(body, plans):
    session = check(network(body))
    counts = {0: "runs as a plan", 1: "91% of its weights are zero\n", 2: "are zero (2 times)"}
    assert (counts[plans] in session.explain()) == bool(plans)
    assert session.run(None, {"X": ct.sparse(rows()[:0])})[0].shape[0] == 0


def test_infinity_passes_through_zero_weights_as_in_onnxruntime():
    scale = np.where(np.arange(HIDDEN), 1, 3e38).astype(np.float32)
    body = "T = MatMul(X, first) H = Mul(T, scale) Y = MatMul(H, pruned)"
    serialized = model(body, scale=scale, **CONSTANTS)
    assert np.isnan(plain(serialized, X=rows())[0]).any()
    check(serialized, "runs as a plan")


def test_a_layer_whose_input_is_an_output_too():
    serialized = network("Y = MatMul(H, pruned)", outputs="H, Y")
    assert_same(
        check(serialized).run(["Y"], {"X": ct.sparse(rows())}), plain(serialized, X=rows())[1:]
    )


def test_an_export_keeps_the_layer():
    check_export(network("Y = MatMul(H, pruned)"))
