"""Products of views with constant weights: folding steps into them, and storing them compactly."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ctensor.onnx import _stages
from ctensor.onnx._graph import Array
from ctensor.onnx._rewriter import Blocked, Product, Rewriter, View, pick
from ctensor.onnx._shapes import Type

_CACHE_LINE = 64
# A folded shift is added to every result and taken off again for each stored value, in float64.
# Below these sizes, alone and times its weights, that errs by under 1e-9, or 1e-13 in a float64
# model. Larger ones would swallow digits that the model itself keeps.
_LARGEST_SHIFT, _LARGEST_FLOAT64_SHIFT = 2.0**20, 2.0**8
# More dense columns than this, and than the rest, are quicker in ONNX Runtime's own product.
_FEW_COLUMNS = 256
_FLOAT64 = np.dtype(np.float64)


def multiply(
    r: Rewriter,
    view: View,
    weights: Array,
    bias: Array | float = 0,
    dtype: np.dtype[Any] | None = None,
) -> str:
    """The name of `view @ weights + bias`, rounded once to `dtype`: by default, the view's."""
    view, dtype = r.with_width(view, len(weights)), dtype or view.dtype
    if not np.isfinite(view.background).all():
        raise Blocked("would multiply by NaN or infinity wherever nothing is stored")
    used = np.flatnonzero(weights.any(axis=1))
    kept = weights if len(used) == len(weights) else weights[used]
    if not np.isfinite(kept).all():
        raise Blocked("has weights that are not finite, and so give NaN even times zero")

    far = _too_far_to_fold(view, used, kept)
    if not far.any():
        return _fold(r, view, used, kept, bias, dtype)
    folded = _fold(r, view, used[~far], kept[~far], bias, _FLOAT64)
    dense = dense_columns(r, view, used[far])
    r.products[-1] = replace(r.products[-1], direct=int(far.sum()))
    return r.add_stage(
        _stages.add_product,
        dense,
        folded,
        constants=(kept[far].astype(_FLOAT64), dtype),
        gives=Type(dtype, (None, weights.shape[1])),
    )


def dense_columns(r: Rewriter, view: View, columns: Array) -> str:
    """The name of a dense copy of the `columns` whose large values would cancel in a sum."""
    if len(columns) > max(_FEW_COLUMNS, view.known_width() // 2):
        raise Blocked("would lose digits, since most columns are far from zero")
    return r.densify(r.select(view, columns))


def _too_far_to_fold(view: View, used: Array, weights: Array) -> Array:
    far = np.zeros(len(used), bool)
    if view.dtype.kind != "f" or not view.shift.any():
        return far

    def largest(rows: Array, axis: int | None) -> Any:
        return np.maximum(rows.max(axis, initial=1), -rows.min(axis, initial=0))

    limit = _LARGEST_FLOAT64_SHIFT if view.dtype == _FLOAT64 else _LARGEST_SHIFT
    shifts = np.broadcast_to(np.abs(pick(view.shift, used)), far.shape)
    suspects = np.flatnonzero(shifts * largest(weights, None) > limit)  # numpy is slow row by row
    far[suspects] = shifts[suspects] * largest(weights[suspects], 1) > limit
    return far


def _fold(
    r: Rewriter, view: View, used: Array, weights: Array, bias: Array | float, dtype: np.dtype[Any]
) -> str:
    """Move the view's scale into the weights of the columns `used`, and its shift into the bias."""
    working = np.promote_types(dtype, np.float32) if dtype.kind == "f" else dtype
    total = np.zeros(weights.shape[1], view.shift.dtype) + bias
    if view.shift.any():
        working, shift = view.shift.dtype, np.broadcast_to(pick(view.shift, used), used.shape)
        total = total + np.einsum("i,ij->j", shift, weights, dtype=working)
    if (view.scale != 1).any():
        scaled = np.empty(weights.shape, working)
        weights = np.multiply(weights, pick(view.scale, used)[:, None], out=scaled)
    weights, total = weights.astype(working, copy=False), total.astype(working)
    product = Product(r.fresh_name(), view.linear, view.known_width(), used, weights, total, dtype)
    r.products.append(product)
    return product.output


def summary(r: Rewriter) -> str:
    """The latest product, for `explain`."""
    product = r.products[-1]
    text = f"sparse product with {product.height:,} x {product.weights.shape[1]:,} weights"
    if unused := product.height - len(product.used) - product.direct:
        text += f", of which {unused:,} rows are zero"
    if product.direct:
        text += f"; {product.direct:,} columns that are far from zero are multiplied dense"
    return text


def add_product_stages(r: Rewriter) -> None:
    """Give the products their stages. Those that read one matrix are done as one, where it pays."""
    groups: dict[object, list[Product]] = defaultdict(list)
    for product in r.products:
        groups[product.source, product.dtype, product.weights.dtype].append(product)
    for group in groups.values():
        is_used = np.zeros(group[0].height, bool)
        for product in group:
            is_used[product.used] = True
        used = np.flatnonzero(is_used)
        merged_size = len(used) * sum(product.weights.shape[1] for product in group)
        if merged_size <= 2 * sum(product.weights.size for product in group):
            _add_stages(r, group, used)
        else:
            for product in group:
                _add_stages(r, [product], product.used)
    r.products.clear()


def _aligned_zeros(shape: tuple[int, int], dtype: np.dtype[Any]) -> Array:
    size = shape[0] * shape[1] * dtype.itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def _are_logarithms(weights: Array) -> bool:
    """Whether the weights are large and of one sign, as those of naive Bayes are.

    Their sums reach the hundreds and are then exponentiated, so that the last bit of a float32 sum
    shows in the fifth digit of a probability. Only the same order of summing gives the same answer.
    """
    return weights.size > 0 and bool(abs(weights.mean()) > 1)


def _add_stages(r: Rewriter, group: list[Product], used: Array) -> None:
    first, widths = group[0], [product.weights.shape[1] for product in group]
    width, working = sum(widths), first.weights.dtype
    saving = (first.height - len(used)) * width * working.itemsize
    ordered = working == first.dtype == np.float32 and len(used) == first.height
    ordered = ordered and _are_logarithms(first.weights)
    table = np.arange(first.height, dtype=np.int32)
    # The saving must repay the table and its look-ups.
    compact = saving > 2 * first.height * table.itemsize
    if compact:
        # The zero rows share row 0, so that a NaN among their inputs still reaches the result.
        table[:] = 0
        table[used] = np.arange(1, len(used) + 1)
    weights = _aligned_zeros((len(used) + 1 if compact else first.height, width), working)
    for product, stop in zip(group, np.cumsum(widths), strict=True):
        places = slice(None) if len(product.used) == first.height else table[product.used]
        weights[places, stop - product.weights.shape[1] : stop] = product.weights

    biases = np.concatenate([product.bias for product in group])
    bias = biases if biases.any() else None
    constants = table if compact else None, weights, bias, first.dtype
    result = r.add_stage(
        _stages.project_in_order if ordered else _stages.project,
        first.source,
        constants=(weights, bias) if ordered else constants,
        gives=Type(first.dtype, (None, width)),
        name=None if group[1:] else first.output,
    )
    if group[1:]:
        outputs = [product.output for product in group]
        if r.graph.opsets[""] < 13:
            r.add_node("Split", result, outputs=outputs, axis=1, split=widths)
        else:
            r.add_node("Split", result, np.array(widths), outputs=outputs, axis=1)
