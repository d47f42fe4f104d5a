"""Rules for support vector machines.

ctensor computes the kernel between the rows and the support vectors, and from it the decision
values. The node stays, as a linear machine that reads those values, so that ONNX Runtime still
does the voting, the probabilities and the labels.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from ctensor.onnx import _stages
from ctensor.onnx._graph import Array, attribute, class_labels
from ctensor.onnx._rewriter import Blocked, Rewriter, Rule, View
from ctensor.onnx._rules._elementwise import apply, cast
from ctensor.onnx._rules._products import row_sums, squares, weight_rows
from ctensor.onnx._shapes import Type
from ctensor.onnx._weights import dense_columns, multiply, summary
from onnx import NodeProto

# A squared distance is a difference of sums of squares, in float64. Where gamma times a column's
# square stays below this, the kernel keeps nine digits.
_LARGEST_EXPONENT = 2.0**20
_FLOAT = np.dtype(np.float32)


def _polynomial(gamma: float, coef0: float, degree: float, dots: Array) -> Array:
    base: Array = dots * gamma + coef0
    if degree in (2, 3):  # several times quicker than numpy's general power
        return base * base if degree == 2 else base * base * base
    return np.power(base, degree, out=base)


def _sigmoid(gamma: float, coef0: float, dots: Array) -> Array:
    result: Array = np.tanh(dots * gamma + coef0)
    return result


def _gaussian(
    gamma: float,
    vector_squares: Array,
    far_vectors: Array,
    dots: Array,
    row_squares: Array,
    far_columns: Array | None = None,
) -> Array:
    exponents = dots * (2 * gamma)
    exponents -= gamma * vector_squares
    exponents -= gamma * row_squares
    if far_columns is not None:
        for column, vectors in zip(far_columns.T, far_vectors, strict=True):
            exponents -= gamma * np.square(column[:, None] - vectors)
    result: Array = np.exp(exponents, out=exponents)
    return result


def _combine(kernel: Callable[..., Array], mixture: Array | None, *operands: Array) -> Array:
    with np.errstate(all="ignore"):
        values = kernel(*operands)
        return _stages.rounded(values if mixture is None else values @ mixture, _FLOAT)


def _distances(
    r: Rewriter, view: View, vectors: Array, gamma: float
) -> tuple[Callable[..., Array], list[str]]:
    """The RBF kernel and what it reads. Columns of large numbers are subtracted one by one."""
    view = r.with_width(cast(r, view, np.float64), len(vectors))
    largest = np.maximum(vectors.max(axis=1), -vectors.min(axis=1)).astype(np.float64)
    far = abs(gamma) * np.square(largest) > _LARGEST_EXPONENT
    far_vectors, dense = vectors[far], []
    if far.any():
        dense = [dense_columns(r, view, np.flatnonzero(far))]
        view, vectors = apply(r, "Mul", view, (~far).astype(np.float64)), vectors * ~far[:, None]
    row_squares = row_sums(r, squares(r, view))
    vector_squares = np.einsum("ij,ij->j", vectors, vectors, dtype=np.float64)
    kernel = partial(_gaussian, gamma, vector_squares, far_vectors)
    return kernel, [multiply(r, view, vectors), row_squares, *dense]


def _kernel_values(r: Rewriter, node: NodeProto, vectors: Array, mixture: Array | None) -> str:
    """The name of kernel(rows, `vectors`), times `mixture` if there is one."""
    view = cast(r, r.views[node.input[0]], np.float32)
    kind = attribute(node, "kernel_type", "LINEAR")
    gamma, coef0, degree = map(float, attribute(node, "kernel_params", (0, 0, 0)))
    if kind == "LINEAR":
        return multiply(r, view, _mix(vectors, mixture))
    if kind == "RBF":
        kernel, sources = _distances(r, view, vectors, gamma)
    else:
        sources = [multiply(r, view, vectors)]
        kernel = {
            "POLY": partial(_polynomial, gamma, coef0, degree),
            "SIGMOID": partial(_sigmoid, gamma, coef0),
        }[kind]
    width = vectors.shape[1] if mixture is None else mixture.shape[1]
    gives = Type(_FLOAT, (None, width))
    return r.add_stage(_combine, *sources, constants=(kernel, mixture), gives=gives)


def _mix(vectors: Array, mixture: Array | None) -> Array:
    """A linear kernel needs only the weighted sums of its support vectors."""
    if mixture is None:
        return vectors
    used = np.flatnonzero(vectors.any(axis=1))
    weights = np.zeros((len(vectors), mixture.shape[1]), np.float32)
    weights[used] = vectors[used] @ mixture
    return weights


def _pair_mixture(coefficients: Array, counts: Array) -> Array:
    """How much each support vector counts in the contest between each pair of classes."""
    starts = np.concatenate([[0], np.cumsum(counts)])
    pairs = list(combinations(range(len(counts)), 2))
    mixture = np.zeros((starts[-1], len(pairs)))
    for pair, (i, j) in enumerate(pairs):
        for own, other in (i, j - 1), (j, i):
            vectors = slice(starts[own], starts[own + 1])
            mixture[vectors, pair] = coefficients[vectors, other]
    return mixture


def _check_cost(size: int, weights: Array) -> None:
    """Refuse to build a matrix of `size` that dwarfs the `weights` whose work it would save."""
    if size > max(weights.size, 1 << 18):
        raise Blocked("has so many classes for its columns that it is quicker on dense rows")


def _without_support_vectors(r: Rewriter, node: NodeProto, count: int) -> None:
    """Which of two labels ONNX Runtime picks depends on whether any coefficient is negative."""
    weights = weight_rows(node, "coefficients", count)
    _check_cost(count * count, weights)
    sign = -1 if (weights < 0).any() else 1
    scores = multiply(r, cast(r, r.views[node.input[0]], np.float32), sign * weights)
    r.replace_node(node, scores, coefficients=sign * np.eye(count))


def _classifier(r: Rewriter, node: NodeProto) -> None:
    counts = attribute(node, "vectors_per_class", np.zeros(0, np.int64))
    total, classes = int(counts.sum()), len(counts)
    if total == 0:
        return _without_support_vectors(r, node, len(class_labels(node)))
    vectors = weight_rows(node, "support_vectors", total)
    coefficients = weight_rows(node, "coefficients", classes - 1)
    if len(coefficients) != total or counts.min() < 0:
        raise Blocked("does not have coefficients for each support vector")
    pairs = classes * (classes - 1) // 2
    _check_cost(total * min(total, pairs), vectors)
    if total < pairs:  # the kernel values are the narrower of the two things that could be fed
        values = _kernel_values(r, node, vectors, None)
        return r.replace_node(node, values, kernel_type="LINEAR", support_vectors=np.eye(total))

    # Class i gets a unit vector for each later class j, which picks out their decision value. The
    # last class gets a zero vector, so as to have one.
    picks = np.zeros((classes - 1, pairs + 1))
    picks[np.triu_indices(classes, 1)[1] - 1, np.arange(pairs)] = 1
    return r.replace_node(
        node,
        _kernel_values(r, node, vectors, _pair_mixture(coefficients, counts)),
        kernel_type="LINEAR",
        support_vectors=np.eye(pairs + 1, pairs),
        vectors_per_class=[*range(classes - 1, 0, -1), 1],
        coefficients=picks,
    )


def _regressor(r: Rewriter, node: NodeProto) -> None:
    total = attribute(node, "n_supports", 0)
    if total == 0:
        return _without_support_vectors(r, node, 1)
    vectors, mixture = weight_rows(node, "support_vectors", total), attribute(node, "coefficients")
    return r.replace_node(
        node,
        _kernel_values(r, node, vectors, mixture[:, None].astype(np.float64)),
        kernel_type="LINEAR",
        n_supports=1,
        support_vectors=[1.0],
        coefficients=[1.0],
    )


def _machine(r: Rewriter, node: NodeProto) -> None:
    (_classifier if node.op_type == "SVMClassifier" else _regressor)(r, node)
    r.note(node, summary(r))


RULES: dict[str, Rule] = dict.fromkeys(["SVMClassifier", "SVMRegressor"], _machine)
