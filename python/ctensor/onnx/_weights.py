"""Products of views with constant weights: folding steps into them, and storing them compactly."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from ctensor import _ctensor
from ctensor.onnx import _stages
from ctensor.onnx._graph import Array
from ctensor.onnx._rewriter import Blocked, Product, Rewriter, View, pick
from ctensor.onnx._shapes import Type

_CACHE_LINE = 64
# A folded shift is subtracted from sums that contain it. Beyond this size, in the units that the
# weights see, float32 would lose digits there that the model itself keeps.
_LARGEST_FLOAT32_SHIFT = 4


def multiply(r: Rewriter, view: View, weights: Array, bias: Array | float = 0) -> str:
    """The name of `view @ weights + bias`."""
    view = r.with_width(view, len(weights))
    if not np.isfinite(view.background).all():
        raise Blocked("would multiply by NaN or infinity wherever nothing is stored")
    used = np.flatnonzero(weights.any(axis=1))
    kept = weights if len(used) == len(weights) else weights[used]
    if not np.isfinite(kept).all():
        raise Blocked("has weights that are not finite, and so give NaN even times zero")

    dtype = working = view.dtype
    background, total = pick(view.background, used), np.zeros(weights.shape[1], dtype) + bias
    if dtype.kind == "f":
        far = np.abs(background).max(initial=0) > _LARGEST_FLOAT32_SHIFT
        working = np.promote_types(dtype, np.float64 if far else np.float32)
    if background.any():
        widest = np.float64 if dtype.kind == "f" else dtype
        total = total + np.einsum(
            "i,ij->j", np.broadcast_to(background, used.shape), kept, dtype=widest
        )
    if (view.scale != 1).any():
        kept = np.multiply(kept, pick(view.scale, used)[:, None], out=np.empty(kept.shape, working))
    kept, total = kept.astype(working, copy=False), total.astype(working)
    product = Product(r.fresh_name(), view.linear, len(weights), used, kept, total, dtype)
    r.products.append(product)
    return r.finish(view, product.output)


def summary(r: Rewriter) -> str:
    """The latest product, for `explain`."""
    product = r.products[-1]
    text = f"sparse product with {product.height:,} x {product.weights.shape[1]:,} weights"
    unused = product.height - len(product.used)
    return f"{text}, of which {unused:,} rows are zero" if unused else text


def add_product_stages(r: Rewriter) -> None:
    """Give the products their stages. Those that read one matrix are done as one, where it pays."""
    groups: dict[object, list[Product]] = defaultdict(list)
    for product in r.products:
        groups[product.source, product.dtype, product.weights.dtype].append(product)
    for group in groups.values():
        used = np.unique(np.concatenate([p.used for p in group])) if group[1:] else group[0].used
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
        weights[table[product.used], stop - product.weights.shape[1] : stop] = product.weights

    function = partial(_stages.project, table if compact else None, weights)
    if ordered:
        function = partial(_ctensor._onnx_matmul, weights)
    bias = np.concatenate([product.bias for product in group])
    stage = partial(_stages.add_bias, function, bias, first.dtype)
    plain = not bias.any() and working == first.dtype
    result = r.add_stage(
        function if plain else stage,
        first.source,
        gives=Type(first.dtype, (None, width)),
        name=None if group[1:] else first.output,
    )
    if group[1:]:
        outputs = [product.output for product in group]
        if r.graph.opsets[""] < 13:
            r.add_node("Split", result, outputs=outputs, axis=1, split=widths)
        else:
            r.add_node("Split", result, np.array(widths), outputs=outputs, axis=1)
