"""Rules for matrix products, the linear operators, and sums over the columns."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ctensor.onnx import _stages
from ctensor.onnx._graph import Array, attribute, class_labels
from ctensor.onnx._rewriter import Blocked, Rewriter, Rule, View
from ctensor.onnx._rules._columns import transpose
from ctensor.onnx._rules._elementwise import apply, cast
from ctensor.onnx._shapes import Type
from ctensor.onnx._weights import multiply, summary
from onnx import NodeProto, TensorProto

# Up to here a linear operator stays in the graph with an identity matrix for its weights: one
# node, whose quirks ONNX Runtime reproduces itself. Beyond, that would cost the square.
_LARGEST_IDENTITY = 32


def _factors(r: Rewriter, node: NodeProto) -> tuple[View, Array, bool]:
    """The view and the weights of a product, and whether the weights stand on the left."""
    on_left = node.input[0] not in r.views
    if node.input[on_left] not in r.views or any(name in r.views for name in node.input[2:]):
        raise Blocked("adds the matrix to a product")
    view, weights = r.views[node.input[on_left]], r.constant(node.input[not on_left], "weights")
    if weights.dtype != view.dtype:
        raise Blocked(f"has {weights.dtype} weights for {view.dtype} input")
    return view, weights, on_left


def _matmul(r: Rewriter, node: NodeProto) -> None:
    """W @ X is (X.T @ W.T).T. A stack of weight matrices is multiplied as one wide one."""
    view, weights, on_left = _factors(r, node)
    if on_left:
        view = transpose(r, view)
    inner_first = np.moveaxis(weights, -1 if on_left or weights.ndim == 1 else -2, 0)
    sides = inner_first.shape[1:]
    result = multiply(r, view, inner_first.reshape(len(inner_first), math.prod(sides)))
    if len(sides) != 1:
        result = r.add_node("Reshape", result, np.array([-1, *sides]))
    order = list(range(1, len(sides) + 1))
    order.insert(len(order) if on_left else -1, 0)
    if order != sorted(order):
        result = r.add_node("Transpose", result, perm=order)
    r.add_node("Identity", result, outputs=node.output)
    r.note(node, summary(r))


def _gemm(r: Rewriter, node: NodeProto) -> None:
    view, weights, on_left = _factors(r, node)
    swapped = [bool(attribute(node, name, 0)) != on_left for name in ("transA", "transB")]
    if swapped[on_left]:
        view = transpose(r, view)
    if swapped[not on_left]:
        weights = weights.T
    working = np.dtype(np.float32) if view.dtype == np.float16 else view.dtype
    result = multiply(r, view, weights, dtype=working)
    finish_gemm(
        r, node, r.add_node("Transpose", result) if on_left else result, working, view.dtype
    )
    r.note(node, summary(r))


def finish_gemm(
    r: Rewriter, node: NodeProto, result: str, working: np.dtype[Any], dtype: np.dtype[Any]
) -> None:
    """Make the output of a Gemm or MatMul from `result`, the bare product in a `working` type."""
    alpha, beta = (np.array(attribute(node, name, 1), working) for name in ("alpha", "beta"))
    if alpha != 1:
        result = r.add_node("Mul", result, alpha)
    if beta != 0 and node.input[2:] and node.input[2]:
        addend = r.cast(node.input[2], working)
        result = r.add_node("Add", result, addend if beta == 1 else r.add_node("Mul", addend, beta))
    _round_once(r, node, result, working, dtype)


def _round_once(
    r: Rewriter, node: NodeProto, result: str, working: np.dtype[Any], dtype: np.dtype[Any]
) -> None:
    """Make `result`, which was computed in a `working` type, the output of `node`."""
    rounded = result if working == dtype else r.cast(result, dtype)
    r.add_node("Identity", rounded, outputs=node.output)


def weight_rows(node: NodeProto, name: str, count: int) -> Array:
    """An attribute that holds `count` rows of weights one after another, as columns."""
    flat: Array | None = attribute(node, name)
    if flat is None or count <= 0 or len(flat) % count:
        raise Blocked(f"does not have {count} equal rows of {name}")
    return flat.reshape(count, -1).T


def transform_scores(r: Rewriter, kind: str, scores: str, count: int, output: str) -> None:
    """A `post_transform` of this kind on `count` scores in a row, which are more than one."""
    if kind == "SOFTMAX":
        r.add_node("Softmax", scores, outputs=[output], axis=1)
    elif kind == "SOFTMAX_ZERO":
        # The scores that count as zero are left out of the softmax, and stay zero.
        counts = r.add_node("Greater", r.add_node("Abs", scores), np.array(1e-7, np.float32))
        kept = r.add_node("Cast", counts, to=TensorProto.FLOAT)
        masked = r.add_node("Add", scores, r.add_node("Log", kept))
        r.add_node("Softmax", masked, outputs=[output], axis=1)
    elif kind == "PROBIT":
        # No standard operator has ONNX Runtime's approximation; a 1 x 1 regressor does.
        column = r.add_node("Reshape", scores, np.array([-1, 1]))
        column = r.add_node("LinearRegressor", column, coefficients=[1.0], post_transform=kind)
        r.add_node("Reshape", column, np.array([-1, count]), outputs=[output])
    else:
        r.add_node({"NONE": "Identity", "LOGISTIC": "Sigmoid"}[kind], scores, outputs=[output])


def label_by_top_score(r: Rewriter, node: NodeProto, scores: str, count: int) -> None:
    """The first output of a classifier."""
    labels = class_labels(node)
    if len(labels) != count:
        raise Blocked(f"has {len(labels)} labels for {count} classes")
    top = r.add_node("ArgMax", scores, axis=1, keepdims=0)
    r.add_node("Gather", labels, top, outputs=node.output[:1])


def _linear(r: Rewriter, node: NodeProto) -> None:
    classifies = node.op_type == "LinearClassifier"
    intercepts = attribute(node, "intercepts", ())
    count = len(intercepts) if classifies else attribute(node, "targets", 1)
    view, weights = r.views[node.input[0]], weight_rows(node, "coefficients", count)
    view = cast(r, view, np.float32)
    transform = attribute(node, "post_transform", "NONE")
    raw = not classifies and transform == "NONE"
    # An identity turns infinity into NaN, and an exported graph cannot run such a row dense.
    if count <= (1 if r.portable else _LARGEST_IDENTITY) and not raw:
        r.replace_node(node, multiply(r, view, weights), coefficients=np.eye(count))
    else:
        scores = multiply(r, view, weights, intercepts if len(intercepts) == count else 0)
        transform_scores(r, transform, scores, count, node.output[-1])
        if classifies:
            label_by_top_score(r, node, scores, count)
    r.note(node, summary(r))


def row_sums(r: Rewriter, view: View) -> str:
    """The name of a column that holds the sum of each row."""
    return multiply(r, view, np.ones((view.known_width(), 1), view.dtype))


def squares(r: Rewriter, view: View) -> View:
    """The square of each element."""
    return apply(r, "Mul", view, view)


def _magnitudes(r: Rewriter, view: View) -> View:
    return apply(r, "Abs", view)


def _reduce(before: Callable[[Rewriter, View], View] | None, r: Rewriter, node: NodeProto) -> None:
    """As in ONNX Runtime, float16 is summed in float32 and integers in float64."""
    view, axes = r.views.get(node.input[0]), r.shapes.integers(node, "axes", 1)
    if view is None or axes is None or axes.tolist() not in ([1], [-1]):
        raise Blocked("works along the rows")
    dtype = view.dtype
    working = np.promote_types(dtype, np.float32 if dtype.kind == "f" else np.float64)
    view = cast(r, view, working)
    result = row_sums(r, before(r, view) if before else view)
    if dtype.kind != "f":
        limit, gives = min(np.iinfo(dtype).max, 2**53), Type(working, (None, 1))
        result = r.add_stage(_stages.within, result, constants=(limit,), gives=gives)
    if node.op_type == "ReduceL2":
        result = r.add_node("Sqrt", result)
    if node.op_type == "ReduceMean":
        result = r.add_node("Div", result, np.array(view.width, working))
    if not attribute(node, "keepdims", 1):
        result = r.add_node("Reshape", result, np.array([-1]))
    _round_once(r, node, result, working, dtype)
    r.note(node, "sums the stored values")


RULES: dict[str, Rule] = {
    "Gemm": _gemm,
    "LinearClassifier": _linear,
    "LinearRegressor": _linear,
    "MatMul": _matmul,
    "ReduceL1": partial(_reduce, _magnitudes),
    "ReduceL2": partial(_reduce, squares),
    "ReduceMean": partial(_reduce, None),
    "ReduceSum": partial(_reduce, None),
    "ReduceSumSquare": partial(_reduce, squares),
}
