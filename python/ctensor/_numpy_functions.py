"""numpy's functions on a SparseTensor, by the `__array_function__` protocol.

This is how Dask works on sparse chunks, also in a worker that has imported nothing but the type.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ctensor import _numpy_reductions as reductions
from ctensor._ctensor import SparseTensor, hstack, vstack
from ctensor._interop import is_sparse, sparse

# As in the core, a result is COO where pointers to its rows would dwarf its entries.
_FREE_ROWS, _ROWS_PER_ENTRY = 2**20, 8


def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    if axis is None:
        return hstack([np.ravel(part) for part in arrays])
    ndim = np.ndim(arrays[0])
    downwards = normalize_axis_index(axis, ndim) == 0 and ndim > 1
    if downwards or ndim <= 2:
        return (vstack if downwards else hstack)(arrays)
    order = np.roll(range(ndim), -axis)
    return vstack([part.transpose(*order) for part in arrays]).transpose(*np.argsort(order))


def _take(a: SparseTensor, indices: Any, axis: int | None = None) -> Any:
    if axis is None:
        return a.reshape(-1)[indices]
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (indices,)]


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = (sparse(x) if is_sparse(x) else np.asarray(x) for x in (a, b))
    pair: Any = np.hstack(list(axes)) if np.iterable(axes) else (-1, 0) * axes
    if len(pair) != 2 or max(a.ndim, b.ndim) > 2:
        raise TypeError("tensordot of a SparseTensor sums over one axis of matrices or vectors")
    left = a if normalize_axis_index(pair[0], a.ndim) == a.ndim - 1 else a.T
    return left @ (b.T if normalize_axis_index(pair[1], b.ndim) else b)


def _dot(a: Any, b: Any, out: None = None) -> Any:
    if out is not None:
        raise TypeError("dot of a SparseTensor takes no out; ctensor.spmv and ctensor.spmm do")
    return a * b if np.ndim(a) == 0 or np.ndim(b) == 0 else _tensordot(a, b, 1)


def _diag(v: SparseTensor, k: int = 0) -> Any:
    if v.ndim != 1:
        return v.diagonal(k)
    places, side = v._coords()[0].astype(np.int64), len(v) + abs(k)
    coords = places + max(0, -k), places + max(0, k)
    listed = SparseTensor("coo", v.values.copy(), {"coords": coords}, (side, side))
    return listed if side > _FREE_ROWS + _ROWS_PER_ENTRY * v.nnz else listed.asformat("csr")


def _along_diagonal(name: str, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    """The method `name`, which is diagonal or trace."""
    swapped = normalize_axis_tuple((axis1, axis2), a.ndim) == (1, 0)
    return getattr(a, name)(-offset if swapped else offset)


def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    total = _along_diagonal("trace", a.astype(dtype, copy=False), offset, axis1, axis2)
    return total if dtype is None else total.astype(dtype)


def _triangle(keeps: np.ufunc, m: SparseTensor, k: int = 0) -> SparseTensor:
    """The entries for which `keeps(column - row, k)`."""
    if m.ndim < 2:
        raise ValueError(f"a triangle needs 2 axes or more, not shape {m.shape}")
    listed = m.tocoo(copy=False)
    coords = listed._coords()
    kept = keeps(coords[-1].astype(np.int64) - coords[-2], k)
    indices = {"coords": [axis[kept] for axis in coords]}
    triangle = SparseTensor("coo", listed.values[kept], indices, m.shape)
    return triangle.asformat(m.format, m.block_shape)


def _on_values(function: Callable[..., Any], a: Any, *args: Any, **kwargs: Any) -> SparseTensor:
    """An element-wise function that is no ufunc, under the same rule: it must keep zero at zero."""
    options = (*args, *kwargs.values())
    if (
        not isinstance(a, SparseTensor)
        or any(map(np.ndim, options))
        or not kwargs.get("copy", True)
    ):
        raise TypeError(f"{function.__name__} of a SparseTensor takes numbers, and gives a new one")
    # Some of these functions return their argument, and the result must not share A's values.
    return a._map(function.__name__, lambda v: np.require(function(v, *args, **kwargs), None, "O"))


def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    if equal_nan and np.shape(a1) == np.shape(a2) and np.isnan(a1).any():
        return reductions.allclose(a1, a2, 0, 0, equal_nan=True)
    return bool(a1.equals(a2) if isinstance(a1, SparseTensor) else a2.equals(a1))


def _array_equiv(a1: Any, a2: Any) -> bool:
    raise TypeError("array_equiv does not take a SparseTensor; use A.equals(B)")


def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    raise TypeError(
        "fill_diagonal works in place, and the structure of a SparseTensor is fixed; "
        "A.with_diagonal(values) gives a new tensor"
    )


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    # numpy's own two answer False for whatever refuses to become an ndarray.
    np.array_equal: _array_equal,
    np.array_equiv: _array_equiv,
    np.count_nonzero: SparseTensor.count_nonzero,
    np.concatenate: _concatenate,
    np.hstack: hstack,
    np.vstack: vstack,
    np.take: _take,
    np.tensordot: _tensordot,
    np.dot: _dot,
    np.copy: SparseTensor.copy,
    np.astype: SparseTensor.astype,
    np.ravel: lambda a, order="C": a.reshape(-1, order=order),
    np.diag: _diag,
    np.diagonal: partial(_along_diagonal, "diagonal"),
    np.trace: _trace,
    np.fill_diagonal: _fill_diagonal,
    np.triu: partial(_triangle, np.greater_equal),
    np.tril: partial(_triangle, np.less_equal),
    **{function: partial(_on_values, function) for function in (np.clip, np.round, np.nan_to_num)},
    np.allclose: reductions.allclose,
    np.linalg.norm: reductions.norm,
    np.linalg.vector_norm: reductions.vector_norm,
    np.linalg.matrix_norm: reductions.matrix_norm,
    np.nansum: reductions.nansum,
    np.nanmean: reductions.nanmean,
    np.nanvar: partial(reductions.nan_spread, 1),
    np.nanstd: partial(reductions.nan_spread, 0.5),
    **{
        getattr(np, f"nan{name}"): partial(reductions.nan_extreme, name)
        for name in ("max", "min", "argmax", "argmin")
    },
}


def array_function(
    self: SparseTensor,
    func: Callable[..., Any],
    types: Sequence[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Run our version of `func`, or else numpy's own, which uses our methods or refuses."""
    if not all(issubclass(kind, SparseTensor | np.ndarray) for kind in types):
        return NotImplemented
    if func in _FUNCTIONS:
        return _FUNCTIONS[func](*args, **kwargs)
    return np.empty(0).__array_function__(func, (), args, kwargs)
