"""Rules for operators that work element by element, or scale whole rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ctensor import _ctensor
from ctensor.onnx import _stages
from ctensor.onnx._functions import FUNCTIONS, STANDARD
from ctensor.onnx._graph import Array, attribute
from ctensor.onnx._rewriter import Blocked, Rewriter, Rule, View, per_column
from onnx import NodeProto, helper

Operand = View | Array
_ON_VALUES = "runs on the stored values"
_FOLDED = "works column by column, and folds into the weights of any product"
# Beside a shift of up to this size, the model's own rounding between two steps is too small to see.
_LARGEST_ROUNDED_SHIFT = 64


def apply(r: Rewriter, kind: str, *operands: Operand) -> View:
    """Any function of one element and its column: it runs on the background once, now."""
    views = [operand for operand in operands if isinstance(operand, View)]
    if len({view.pattern for view in views}) > 1:
        raise Blocked("combines matrices that have their entries in different places")
    rows = [None if isinstance(operand, View) else per_column(operand) for operand in operands]
    for operand in operands:
        if not isinstance(operand, View) and operand.size != 1:
            views = [r.with_width(view, operand.size) for view in views]

    backgrounds = (view.background for view in views)
    background = FUNCTIONS[kind](*(next(backgrounds) if row is None else row for row in rows))
    sources = [view.stored for view in views]
    to_integers = kind == "CastLike" and background.dtype.kind in "iu"
    if kind in ("Binarizer", "Pow") or to_integers:  # numpy differs on NaN and infinity
        sources = [r.add_stage(_stages.finite, source) for source in sources]
    stored = r.add_stage(_stages.map_values, *sources, constants=(kind, rows))
    if background.dtype == np.float16:  # ONNX Runtime works in float32, and may not overflow
        stored = r.add_stage(_stages.finite, stored)
    return r.new_view(views[0], stored, per_column(background))


def cast(r: Rewriter, view: View, dtype: Any) -> View:
    """`view` with another element type."""
    return view if view.dtype == dtype else apply(r, "CastLike", view, np.zeros(1, dtype))


def _affine(r: Rewriter, kind: str, left: Operand, right: Operand) -> View:
    """A sum, difference, product or quotient of a view and a constant."""
    view, constant = (left, right) if isinstance(left, View) else (right, left)
    assert isinstance(view, View)
    assert isinstance(constant, np.ndarray)
    if constant.size != 1:
        view = r.with_width(view, constant.size)
    function, row, order = FUNCTIONS[kind], per_column(constant), 1 if constant is right else -1
    result = apply(r, kind, *(view, constant)[::order])
    shift = function(*(view.shift, row)[::order])
    if kind in ("Mul", "Div"):
        scale, rounds = function(view.scale, row), False
    else:
        scale = view.scale * (order if kind == "Sub" else 1)
        # A sum that follows another step inherits that step's rounding, which folding would skip.
        follows = (view.scale != 1) | (view.shift != 0)
        rounds = (
            follows & (np.maximum(abs(view.shift), abs(shift)) > _LARGEST_ROUNDED_SHIFT)
        ).any()
    if rounds or not (np.isfinite(shift).all() and np.isfinite(scale).all()):
        return result
    return replace(result, linear=view.linear, scale=scale, shift=shift)


def _operands(r: Rewriter, names: Sequence[str]) -> list[Operand]:
    return [r.views.get(name) or r.constant(name, "operands") for name in names]


def _row_factor(r: Rewriter, matrix: str, name: str) -> str | None:
    """`name`, or what it is expanded from, if that varies and has one number for each row."""
    maker, shape = r.graph.makers.get(name), r.shapes[matrix].shape
    if maker is not None and maker.op_type == "Expand":
        if r.shapes[name].shape != shape or None in (shape or [None]):
            return None
        name = maker.input[0]
    varies = name not in r.views and r.graph.constant(name) is None
    fits = shape and r.shapes[name].shape == (r.shapes.rows, 1) == (shape[0], 1)
    return name if varies and fits else None


def _scale_rows(r: Rewriter, kind: str, view: View, factor: str) -> View:
    if view.background.any():
        raise Blocked("scales rows whose zeros have been shifted")
    stored = r.add_stage(_stages.scale_rows, view.stored, factor, constants=(kind,))
    return r.new_view(view, stored, view.background)


def _arithmetic(r: Rewriter, node: NodeProto) -> None:
    kind, (left, right) = node.op_type, node.input
    if kind == "Mul" and left not in r.views:
        left, right = right, left
    view = r.views.get(left) or r.views[right]
    floating, text = view.dtype.kind == "f", _ON_VALUES
    if kind == "Div" and not floating:
        raise Blocked("divides integers")
    if floating and kind in ("Mul", "Div") and (factor := _row_factor(r, left, right)):
        result = _scale_rows(r, kind, view, factor)
    elif floating and (right not in r.views or (left not in r.views and kind != "Div")):
        result, text = _affine(r, kind, *_operands(r, [left, right])), _FOLDED
    else:
        result = apply(r, kind, *_operands(r, [left, right]))
    r.note(node, text)
    r.views[node.output[0]] = result


def _scaler(r: Rewriter, node: NodeProto) -> None:
    offset, scale = attribute(node, "offset"), attribute(node, "scale")
    if offset is None or scale is None or len(offset) != len(scale):
        raise Blocked("does not have an offset for each scale")
    view = r.views[node.input[0]]
    view = view if view.dtype.kind == "f" else cast(r, view, np.float32)
    view = _affine(r, "Mul", _affine(r, "Sub", view, offset), scale)
    r.note(node, _FOLDED)
    r.views[node.output[0]] = cast(r, view, np.float32)


def _batch_normalization(r: Rewriter, node: NodeProto) -> None:
    if attribute(node, "training_mode") or len(node.output) > 1:
        raise Blocked("is training")
    scale, bias, mean, variance = (r.constant(name, "statistics") for name in node.input[1:])
    view = r.views[node.input[0]]
    scale = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    view = _affine(r, "Mul", view, scale.astype(view.dtype))
    r.note(node, _FOLDED)
    r.views[node.output[0]] = _affine(r, "Add", view, (bias - mean * scale).astype(view.dtype))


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
    norm = attribute(node, "norm", "MAX")
    stored = r.add_stage(_ctensor._onnx_normalize, view.stored, constants=(norm,))
    r.note(node, _ON_VALUES)
    # A norm of NaN would reach the absent entries too.
    r.views[node.output[0]] = r.new_view(view, r.add_stage(_stages.finite, stored), view.background)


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
    return [view, missing, attribute(node, f"imputed_value_{kind}s").astype(view.dtype)]


def _on_values(
    operands: Callable[[Rewriter, NodeProto], list[Operand]] = lambda r, n: _operands(r, n.input),
) -> Rule:
    def rule(r: Rewriter, node: NodeProto) -> None:
        result = apply(r, node.op_type, *operands(r, node))
        r.note(node, _ON_VALUES)
        r.views[node.output[0]] = result

    return rule


RULES: dict[str, Rule] = {
    **dict.fromkeys(STANDARD, _on_values()),
    **dict.fromkeys(["Add", "Sub", "Mul", "Div"], _arithmetic),
    "BatchNormalization": _batch_normalization,
    "Binarizer": _on_values(_with_attributes(("threshold", 0.0))),
    "Cast": _cast,
    "Clip": _on_values(_clip_limits),
    "Imputer": _on_values(_imputer_operands),
    "LeakyRelu": _on_values(_with_attributes(("alpha", 0.01))),
    "Normalizer": _normalizer,
    "Scaler": _scaler,
}
