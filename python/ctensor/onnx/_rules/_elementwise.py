"""Rules for operators that work element by element, or scale whole rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ctensor import _ctensor
from ctensor.onnx import _stages
from ctensor.onnx._graph import Array, attribute
from ctensor.onnx._rewriter import Blocked, Rewriter, Rule, View, per_column
from onnx import NodeProto, helper

Operand = View | Array
_ON_VALUES = "runs on the stored values"
_FOLDED = "works column by column, and folds into the weights of any product"


def apply(r: Rewriter, function: Callable[..., Array], *operands: Operand) -> View:
    """Any function of one element and its column: it runs on the background once, now."""
    views = [operand for operand in operands if isinstance(operand, View)]
    if len({view.pattern for view in views}) > 1:
        raise Blocked("combines matrices that have their entries in different places")
    rows = [None if isinstance(operand, View) else per_column(operand) for operand in operands]
    for row in rows:
        if row is not None and len(row) != 1:
            views = [r.with_width(view, len(row)) for view in views]

    def result_for(backgrounds: list[Array]) -> Array:
        return function(*[backgrounds.pop(0) if row is None else row for row in rows])

    if any(view.spoiled_rows for view in views):
        spoiled = result_for([np.full(1, np.nan, view.dtype) for view in views])
        if len({view.spoiled_rows for view in views}) > 1 or not np.isnan(spoiled).all():
            raise Blocked("follows a division of rows that may leave them all NaN")
    stage = partial(_stages.map_values, function, rows)
    stored = r.add_stage(stage, *(view.stored for view in views))
    return r.new_view(views[0], stored, per_column(result_for([v.background for v in views])))


def _convert(dtype: np.dtype[Any], values: Array) -> Array:
    return values.astype(dtype)


def cast(r: Rewriter, view: View, dtype: Any) -> View:
    """`view` with another element type."""
    return view if view.dtype == dtype else apply(r, partial(_convert, np.dtype(dtype)), view)


def _affine(r: Rewriter, function: np.ufunc, left: Operand, right: Operand) -> View:
    """A sum, difference, product or quotient of a view and a constant."""
    view, constant = (left, right) if isinstance(left, View) else (right, left)
    assert isinstance(view, View)
    assert isinstance(constant, np.ndarray)
    row = per_column(constant)
    if len(row) != 1:
        view = r.with_width(view, len(row))
    result = apply(r, function, *((view, row) if constant is right else (row, view)))
    if function in (np.multiply, np.divide):
        scale = function(view.scale, row)
    else:
        scale = -view.scale if function is np.subtract and constant is left else view.scale
    # Rounding apart, x - c is as far from its background as x was. Not so if either is infinite.
    foldable = np.isfinite(view.background).all() and np.isfinite(scale).all()
    return replace(result, linear=view.linear, scale=scale) if foldable else result


def _operands(r: Rewriter, names: Sequence[str]) -> list[Operand]:
    return [r.views.get(name) or r.constant(name, "operands") for name in names]


def _row_factor(r: Rewriter, name: str) -> str | None:
    """`name`, or what it is expanded from, if that varies and has one number for each row."""
    maker = r.graph.makers.get(name)
    if maker is not None and maker.op_type == "Expand":
        name = maker.input[0]
    varies = name not in r.views and r.graph.constant(name) is None
    return name if varies and r.shapes[name].shape == (r.shapes.rows, 1) else None


def _scale_rows(r: Rewriter, node: NodeProto, view: View, factor: str) -> View:
    if view.background.any() or view.spoiled_rows:
        raise Blocked("scales rows whose zeros have been shifted")
    stage = partial(_stages.scale_rows, _ARITHMETIC[node.op_type])
    stored = r.add_stage(stage, view.stored, factor)
    spoiled = r.add_node(node.op_type, np.zeros(1, view.dtype), factor)
    return r.new_view(view, stored, view.background, spoiled_rows=spoiled)


def _arithmetic(r: Rewriter, node: NodeProto) -> None:
    function, (left, right) = _ARITHMETIC[node.op_type], node.input
    if function is np.multiply and left not in r.views:
        left, right = right, left
    view = r.views.get(left) or r.views[right]
    floating, text = view.dtype.kind == "f", _ON_VALUES
    if function is np.divide and not floating:
        raise Blocked("divides integers")
    if floating and node.op_type in ("Mul", "Div") and (factor := _row_factor(r, right)):
        result = _scale_rows(r, node, view, factor)
    elif floating and (right not in r.views or (left not in r.views and function is not np.divide)):
        result, text = _affine(r, function, *_operands(r, [left, right])), _FOLDED
    else:
        result = apply(r, function, *_operands(r, [left, right]))
    r.note(node, text)
    r.views[node.output[0]] = result


def _scaler(r: Rewriter, node: NodeProto) -> None:
    offset, scale = attribute(node, "offset"), attribute(node, "scale")
    if offset is None or scale is None or len(offset) != len(scale):
        raise Blocked("does not have an offset for each scale")
    view = r.views[node.input[0]]
    view = view if view.dtype.kind == "f" else cast(r, view, np.float32)
    view = _affine(r, np.multiply, _affine(r, np.subtract, view, offset), scale)
    r.note(node, _FOLDED)
    r.views[node.output[0]] = cast(r, view, np.float32)


def _batch_normalization(r: Rewriter, node: NodeProto) -> None:
    if attribute(node, "training_mode") or len(node.output) > 1:
        raise Blocked("is training")
    scale, bias, mean, variance = (r.constant(name, "statistics") for name in node.input[1:])
    view = r.views[node.input[0]]
    scale = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    view = _affine(r, np.multiply, view, scale.astype(view.dtype))
    r.note(node, _FOLDED)
    r.views[node.output[0]] = _affine(r, np.add, view, (bias - mean * scale).astype(view.dtype))


def _cast(r: Rewriter, node: NodeProto) -> None:
    view = r.views[node.input[0]]
    dtype = helper.tensor_dtype_to_np_dtype(attribute(node, "to"))
    if dtype.kind not in "biuf" or dtype.type.__module__ != "numpy":
        raise Blocked(f"casts to {dtype}")
    if dtype != view.dtype:
        r.note(node, _ON_VALUES)
    r.views[node.output[0]] = cast(r, view, dtype)


def _normalizer(r: Rewriter, node: NodeProto) -> None:
    view = cast(r, r.views[node.input[0]], np.float32)
    if view.background.any():
        raise Blocked("normalises rows whose zeros have been shifted")
    stage = partial(_ctensor._onnx_normalize, attribute(node, "norm", "MAX"))
    r.note(node, _ON_VALUES)
    r.views[node.output[0]] = r.new_view(view, r.add_stage(stage, view.stored), view.background)


def _clip_limits(r: Rewriter, node: NodeProto) -> list[Operand]:
    view = r.views.get(node.input[0])
    if view is None:
        raise Blocked("has limits that are not constant")
    widest = np.finfo(view.dtype) if view.dtype.kind == "f" else np.iinfo(view.dtype)
    limits = [attribute(node, "min", widest.min), attribute(node, "max", widest.max)]
    for i, name in enumerate(node.input[1:]):
        limits[i] = r.constant(name, "limits") if name else limits[i]
    return [view, *(np.asarray(limit, view.dtype) for limit in limits)]


def _with_attributes(*names: tuple[str, float]) -> Callable[[Rewriter, NodeProto], list[Operand]]:
    """The operands of an operator whose parameters are attributes with these defaults."""

    def operands(r: Rewriter, node: NodeProto) -> list[Operand]:
        view = r.views[node.input[0]]
        return [view, *(np.asarray(attribute(node, *name), view.dtype) for name in names)]

    return operands


def _imputer_operands(r: Rewriter, node: NodeProto) -> list[Operand]:
    view = r.views[node.input[0]]
    kind = "float" if view.dtype.kind == "f" else "int64"
    missing = np.asarray(attribute(node, f"replaced_value_{kind}", 0), view.dtype)
    return [view, missing, attribute(node, f"imputed_value_{kind}s")]


def _impute(values: Array, missing: Array, imputed: Array) -> Array:
    return np.where(np.isnan(values) if np.isnan(missing) else values == missing, imputed, values)


def _on_values(
    function: Callable[..., Array],
    operands: Callable[[Rewriter, NodeProto], list[Operand]] = lambda r, n: _operands(r, n.input),
) -> Rule:
    def rule(r: Rewriter, node: NodeProto) -> None:
        result = apply(r, function, *operands(r, node))
        r.note(node, _ON_VALUES)
        r.views[node.output[0]] = result

    return rule


_ARITHMETIC: dict[str, np.ufunc] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
}

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Abs": np.abs,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Equal": np.equal,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Max": lambda *operands: reduce(np.maximum, operands),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": lambda base, power: np.power(base, power).astype(base.dtype),
    "Reciprocal": np.reciprocal,
    "Relu": lambda values: np.maximum(values, 0),
    "Round": np.rint,
    "Sigmoid": lambda values: 1 / (1 + np.exp(-values)),
    "Sign": np.sign,
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
    "Where": np.where,
}

RULES: dict[str, Rule] = {
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    **{kind: _on_values(function) for kind, function in _FUNCTIONS.items()},
    "BatchNormalization": _batch_normalization,
    "Binarizer": _on_values(
        lambda values, threshold: (values > threshold).astype(values.dtype),
        _with_attributes(("threshold", 0.0)),
    ),
    "Cast": _cast,
    "Clip": _on_values(lambda x, low, high: np.minimum(np.maximum(x, low), high), _clip_limits),
    "Imputer": _on_values(_impute, _imputer_operands),
    "LeakyRelu": _on_values(
        lambda values, alpha: np.where(values < 0, alpha * values, values),
        _with_attributes(("alpha", 0.01)),
    ),
    "Normalizer": _normalizer,
    "Scaler": _scaler,
}
