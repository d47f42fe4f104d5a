"""Comparing tensors by value, in time and memory that follow their stored entries.

The arithmetic is numpy's, so that an assertion does not lean on the code that it may be testing.
"""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor
from ctensor._display.text import shorten
from ctensor._interop import is_sparse, sparse

if TYPE_CHECKING:
    from numpy.typing import NDArray

    _Operand: TypeAlias = SparseTensor | NDArray[Any]

_WORST_SHOWN = 5

# (rtol, atol) by the bytes in a real number.
_TOLERANCES = {2: (2e-3, 1e-4), 4: (1e-5, 1e-6), 8: (1e-7, 1e-12)}

_DENSE_TYPES = (np.ndarray, np.generic, list, tuple, range, int, float, complex, str)


class _Pairs(NamedTuple):
    """The values of two tensors, side by side. Positions that are left out are zero in both."""

    left: NDArray[Any]
    right: NDArray[Any]
    positions: NDArray[Any] | None  # (pairs, ndim); None for every element, in row-major order


def _is_text(operand: _Operand) -> bool:
    return operand.dtype.kind in "TU"


def _operand(value: Any, what: str) -> _Operand:
    if is_sparse(value):
        return sparse(value)
    if not isinstance(value, _DENSE_TYPES):
        try:
            value = Tensor(value)
        except TypeError as error:
            kind = type(value).__name__
            raise TypeError(f"{what} must be a tensor or an array, not {kind}: {error}") from error
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{what} is a masked array, whose mask would be lost: call filled() first")
    array = np.asarray(value)
    if array.dtype == object and all(isinstance(item, str) for item in array.flat):
        return array.astype(np.dtypes.StringDType())
    if array.dtype.kind not in "biufcTU":
        raise TypeError(f"{what} must hold numbers or strings, not {array.dtype}")
    return array


def _entries(operand: _Operand) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Positions and values, perhaps unsorted and with duplicates."""
    if not isinstance(operand, SparseTensor):
        present = operand != 0
        return np.argwhere(present), operand[present]
    coo = operand.asformat("coo")
    return coo.indices["coo_indices"].astype(np.int64), coo.values


def _group(positions: NDArray[np.int64], shape: tuple[int, ...]) -> tuple[NDArray[Any], ...]:
    """The distinct positions in row-major order, and which of them each of `positions` is."""
    if 0 < math.prod(shape) < 2**63:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        keys = positions @ np.array(strides, np.int64)
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return positions[first], group
    distinct, group = np.unique(positions, axis=0, return_inverse=True)
    return distinct, group.reshape(-1)


def _pair_up(left: _Operand, right: _Operand) -> _Pairs:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return _Pairs(left.reshape(-1), right.reshape(-1), None)
    (left_at, left_values), (right_at, right_values) = _entries(left), _entries(right)
    positions, group = _group(np.concatenate([left_at, right_at]), left.shape)

    def summed(values: NDArray[Any], where: NDArray[Any]) -> NDArray[Any]:
        sums = np.zeros(len(positions), values.dtype.newbyteorder("="))
        np.add.at(sums, where, values)
        return sums

    split = len(left_at)
    return _Pairs(
        summed(left_values, group[:split]), summed(right_values, group[split:]), positions
    )


def _distance(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """abs(left - right), without the wrapping of integers or the overflow of narrow floats."""
    if left.dtype.kind in "biu" and right.dtype.kind in "biu":
        # Halves of 32 bits subtract exactly as floats, whatever the two signs.
        def halves(values: NDArray[Any]) -> NDArray[np.float64]:
            wide = values.astype(np.int64 if values.dtype.kind == "i" else np.uint64)
            return np.array(np.divmod(wide, 2**32), np.float64)

        high, low = halves(left) - halves(right)
        return np.asarray(abs(high * 2**32 + low))
    return np.asarray(abs(np.subtract(left, right, dtype=np.result_type(left, right, np.float64))))


def _mismatches(
    pairs: _Pairs, rtol: float, atol: float, equal_nan: bool
) -> tuple[NDArray[np.intp], NDArray[Any] | None]:
    """Which pairs differ, the worst first, and by how much if they are numbers."""
    (unequal,) = np.nonzero(pairs.left != pairs.right)
    if _is_text(pairs.left):
        return unequal, None
    left, right = pairs.left[unequal], pairs.right[unequal]
    distance = _distance(left, right)
    allowed = atol + rtol * _distance(right, np.zeros_like(right))
    excused = (distance <= allowed) & np.isfinite(left) & np.isfinite(right) & (allowed > 0)
    if equal_nan:
        excused |= np.isnan(left) & np.isnan(right)
    excess = np.where(np.isnan(distance - allowed), np.inf, distance - allowed)[~excused]
    order = np.argsort(-excess, kind="stable")
    return unequal[~excused][order], distance[~excused][order]


def _cells(*values: Any) -> list[str]:
    texts = [repr(str(value)) if isinstance(value, str) else str(value) for value in values]
    if len(set(texts)) == 1:  # as for 0.1 in float32 and in float64
        texts = [repr(value.item()) for value in values]
    return [*map(shorten, texts)]


def _columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


@np.errstate(all="ignore")
def _differences(
    left: _Operand,
    right: _Operand,
    names: tuple[str, str],
    rtol: float = 0,
    atol: float = 0,
    *,
    equal_nan: bool = True,
) -> list[str]:
    """Lines that say how the two differ; none if they do not."""
    if left.shape != right.shape:
        return [f"shapes differ: {names[0]} is {left.shape}, {names[1]} is {right.shape}"]
    if _is_text(left) != _is_text(right):
        return [f"only one holds strings: {names[0]} is {left.dtype}, {names[1]} is {right.dtype}"]
    pairs = _pair_up(left, right)
    wrong, distance = _mismatches(pairs, rtol, atol, equal_nan)
    if len(wrong) == 0:
        return []

    heading = f"{len(wrong):,} of {math.prod(left.shape):,} elements differ"
    if rtol or atol:
        heading += f" by more than rtol={rtol:g}, atol={atol:g}"
    rows = [["at", *names, "" if distance is None else "difference"]]
    for rank, i in enumerate(wrong[:_WORST_SHOWN]):
        at = np.unravel_index(i, left.shape) if pairs.positions is None else pairs.positions[i]
        gap = "" if distance is None else f"{distance[rank]:.3g}"
        rows.append([str(tuple(map(int, at))), *_cells(pairs.left[i], pairs.right[i]), gap])
    more = [f"... and {len(wrong) - _WORST_SHOWN:,} more"] if len(wrong) > _WORST_SHOWN else []
    return [heading, *_columns(rows), *more]


def _tolerance(given: float | None, default: float, what: str) -> float:
    if given is None:
        return default
    if not isinstance(given, Real):
        raise TypeError(f"{what} must be a number or None, not {type(given).__name__}")
    if not given >= 0:
        raise ValueError(f"{what} must be zero or more, not {given!r}")
    return float(given)


def assert_close(
    actual: Any, expected: Any, rtol: float | None = None, atol: float | None = None
) -> None:
    """Assert the same shape, and abs(actual - expected) <= atol + rtol * abs(expected).

    Either side may be a SparseTensor, a Tensor, an ndarray, nested lists or anything that
    `ctensor.sparse` takes, and neither is made dense. Duplicates add up, a stored zero equals an
    absent one, NaN matches NaN, and an infinity matches only itself. Formats and dtypes may differ.

    A tolerance left as None follows the less precise side: (rtol, atol) is (2e-3, 1e-4) for
    float16, (1e-5, 1e-6) for float32, (1e-7, 1e-12) for float64, and zero between integers.
    """
    __tracebackhide__ = True
    left, right = _operand(actual, "actual"), _operand(expected, "expected")
    sizes = [
        np.finfo(side.dtype).dtype.itemsize for side in (left, right) if side.dtype.kind in "fc"
    ]
    defaults = _TOLERANCES[min(8, *sizes)] if sizes else (0, 0)
    rtol, atol = _tolerance(rtol, defaults[0], "rtol"), _tolerance(atol, defaults[1], "atol")
    if lines := _differences(left, right, ("actual", "expected"), rtol, atol):
        raise AssertionError("\n".join(lines))


def assert_equal(actual: Any, expected: Any) -> None:
    """Assert the same shape and exactly the same values, by the rules of `assert_close`."""
    __tracebackhide__ = True
    assert_close(actual, expected, rtol=0, atol=0)


def explain_inequality(left: object, right: object) -> list[str] | None:
    """Why `left == right` is false, for pytest; None where that is not a matter of their values."""
    try:
        operands = _operand(left, "left"), _operand(right, "right")
        lines = _differences(*operands, ("left", "right"), equal_nan=False)
    except (TypeError, ValueError):
        return None
    if not lines:
        return None
    if not _differences(*operands, ("left", "right")):
        lines.append("NaN is not equal to itself; ctensor.testing.assert_equal lets it match")
    kinds = (
        f"<{type(given).__name__} {operand.shape} {operand.dtype}>"
        for given, operand in zip((left, right), operands, strict=True)
    )
    return [" == ".join(kinds), *lines]
