"""numpy's norms, comparisons within a tolerance and reductions that skip NaN, on a SparseTensor."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ctensor._ctensor import SparseTensor
from ctensor._interop import is_sparse, sparse


def _at(array: Any, coords: tuple[Any, ...]) -> Any:
    """The elements that broadcasting `array` would put at `coords`."""
    own = zip(coords[len(coords) - array.ndim :], array.shape, strict=True)
    found = array[tuple(places if side > 1 else np.zeros_like(places) for places, side in own)]
    return found.toarray() if isinstance(found, SparseTensor) else found  # a vector's are sparse


def _axes(a: SparseTensor, axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)


def _real_type(a: SparseTensor) -> Any:
    return np.finfo(a.dtype).dtype if a.dtype.kind in "fc" else np.dtype(np.float64)


def _deliver(result: Any, dtype: Any, out: Any = None) -> Any:
    if out is None:
        return np.asarray(result, dtype)[()]
    np.copyto(out, result)
    return out


# ---- allclose ----


def allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """numpy.allclose, where either operand may be dense."""
    if np.ndim(rtol) or np.ndim(atol):
        raise TypeError("allclose of a SparseTensor takes numbers for rtol and atol")
    a, b = (sparse(x) if is_sparse(x) else np.asarray(x) for x in (a, b))

    def close(x: Any, y: Any) -> Any:
        return np.isclose(x, y, rtol, atol, equal_nan)

    if isinstance(a, np.ndarray):
        return _close_to_dense(b, a, lambda x, y: close(y, x))
    if isinstance(b, np.ndarray):
        return _close_to_dense(a, b, close)
    differing = np.not_equal(a, b).nonzero()
    return bool(close(_at(a, differing), _at(b, differing)).all())


def _close_to_dense(a: Any, dense: Any, close: Any) -> bool:
    """The stored entries must be close, and cover every place where zero would not be."""
    if 0 in a.shape or 0 in dense.shape:
        return bool(close(a.toarray(), dense).all())
    sides = zip(a.shape[::-1], dense.shape[::-1], strict=False)
    if dense.ndim > a.ndim or any(theirs not in (1, ours) for ours, theirs in sides):
        a = a * np.ones(dense.shape, bool)  # broadcasts, or raises
    listed = a._canonical("coo")
    coords = listed._coords()
    far = np.asarray(~close(np.zeros((), a.dtype), dense))
    covered = np.count_nonzero(np.broadcast_to(_at(far, coords), listed.nnz))
    needed = int(np.count_nonzero(far)) * (a.size // dense.size)
    return bool(int(covered) == needed and close(listed.values, _at(dense, coords)).all())


# ---- Norms ----

_SLICES_PER_ENTRY = 64  # beyond which sorting the entries costs less than a sum for each slice


def _magnitudes(x: SparseTensor) -> SparseTensor:
    """The absolute values, as floats: that of the lowest integer does not fit its own type."""
    return x._map("norm", lambda values: np.abs(values.astype(np.result_type(values, np.float64))))


def _without_empty_slices(x: SparseTensor, axis: int) -> Any:
    """`x` with one empty slice along `axis` for all, if it has far more of them than entries."""
    if x.shape[axis] <= _SLICES_PER_ENTRY * (x.nnz + 1):
        return x
    listed = x.tocoo()
    coords = list(listed._coords())
    used, coords[axis] = np.unique(coords[axis], return_inverse=True)
    shape = (*x.shape[:axis], len(used) + 1, *x.shape[axis + 1 :])
    return SparseTensor("coo", listed.values, {"coords": coords}, shape)


def vector_norm(x: SparseTensor, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    """numpy.linalg.vector_norm."""
    if isinstance(ord, str) or -math.inf < ord < 0:
        raise ValueError(f"ord of a sparse vector must be 0 or more, or -inf, not {ord!r}")
    if ord == 2:
        result = np.sqrt(x._sum_of_squares(axis, keepdims=keepdims))
    elif ord == 0:
        result = x.count_nonzero(axis, keepdims=keepdims)
    elif math.isinf(ord):
        result = (np.max if ord > 0 else np.min)(_magnitudes(x), axis, keepdims=keepdims)
    else:
        powers = _magnitudes(x) if ord == 1 else _magnitudes(x) ** ord
        result = powers.sum(axis, keepdims=keepdims) ** (1 / ord)
    return _deliver(result, _real_type(x))


def norm(x: SparseTensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """numpy.linalg.norm, but for the orders that need singular values."""
    axes = _axes(x, axis)
    if len(axes) > 2 and (ord, axis) != (None, None):
        raise ValueError(f"a norm is taken over 1 or 2 axes, not {len(axes)}")
    if ord is None or (len(axes) == 2 and ord in ("fro", "f")):
        return vector_norm(x, axis=axis, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if ord not in (1, -1, math.inf, -math.inf):
        raise (TypeError if ord in (2, -2, "nuc") else ValueError)(
            f"ord of a sparse matrix must be 'fro', 1, -1, inf or -inf, not {ord!r}; "
            "for singular values, use scipy.sparse.linalg.svds"
        )
    summed, kept = axes[::-1] if math.isinf(ord) else axes
    sums = _without_empty_slices(_magnitudes(x), kept).sum(summed, keepdims=True)
    return _deliver((np.max if ord > 0 else np.min)(sums, axes, keepdims=keepdims), _real_type(x))


def matrix_norm(x: SparseTensor, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    """numpy.linalg.matrix_norm."""
    return norm(x, ord, (-2, -1), keepdims)


# ---- Reductions that skip NaN ----


def _replacing_nan(a: SparseTensor, value: float) -> SparseTensor:
    if a.dtype.kind not in "fc":
        return a
    return a._map("nan_to_num", lambda values: np.where(np.isnan(values), value, values))


def _count_numbers(a: SparseTensor, axis: Any, keepdims: bool) -> Any:
    """How many elements of each slice are not NaN, absent ones included."""
    length = float(math.prod(a.shape[i] for i in _axes(a, axis)))
    return length - a._map("isnan", np.isnan).count_nonzero(axis, keepdims=keepdims)


def _divide(total: Any, count: Any, complaint: str) -> Any:
    """NaN, with numpy's warning, where there is nothing to divide by."""
    if np.any(count <= 0):
        warnings.warn(complaint, RuntimeWarning, stacklevel=4)
    with np.errstate(invalid="ignore"):
        return total / np.where(count > 0, count, np.nan)


def _wide_sum(a: SparseTensor, axis: Any, keepdims: bool) -> Any:
    return _replacing_nan(a, 0).sum(axis, np.result_type(a.dtype, np.float64), keepdims=keepdims)


def nansum(a: SparseTensor, *args: Any, **kwargs: Any) -> Any:
    """numpy.nansum."""
    return np.sum(_replacing_nan(a, 0), *args, **kwargs)


def nanmean(
    a: SparseTensor, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    """numpy.nanmean."""
    count = _count_numbers(a, axis, keepdims)
    mean = _divide(_wide_sum(a, axis, keepdims), count, "Mean of empty slice")
    return _deliver(mean, dtype or (a.dtype if a.dtype.kind in "fc" else np.float64), out)


def nan_spread(
    power: float,
    a: SparseTensor,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    """numpy.nanvar to a `power`: squares about the mean, of stored and then of absent elements."""
    listed = a._canonical("coo")
    count = _count_numbers(listed, axis, True)
    mean = _wide_sum(listed, axis, True) / np.maximum(count, 1)
    is_number = ~np.isnan(listed.values)
    squares = np.where(is_number, np.abs(listed.values - _at(mean, listed._coords())) ** 2, 0)
    absent = count - listed._with_values(is_number).count_nonzero(axis, keepdims=True)
    total = listed._with_values(squares).sum(axis, keepdims=True) + absent * np.abs(mean) ** 2
    spread = _divide(total, count - ddof, "Degrees of freedom <= 0 for slice.") ** power
    return _deliver(spread if keepdims else spread.squeeze(axis), dtype or _real_type(a), out)


def nan_extreme(
    name: str, a: SparseTensor, axis: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    """The method `name`, which is max, min, argmax or argmin, with NaN made to lose."""
    loser = -math.inf if name.endswith("max") else math.inf
    result = getattr(_replacing_nan(a, loser), name)(axis, keepdims=keepdims)
    if np.any(all_nan := _count_numbers(a, axis, keepdims) == 0):
        if name.startswith("arg"):
            raise ValueError("All-NaN slice encountered")
        warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=3)
        result = np.where(all_nan, np.nan, result)
    return _deliver(result, np.intp if name.startswith("arg") else a.dtype, out)
