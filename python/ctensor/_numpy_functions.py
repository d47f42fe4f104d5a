"""numpy's functions on a SparseTensor, by the `__array_function__` protocol.

This is how Dask works on sparse chunks, also in a worker that has imported nothing but the type.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import ctensor as ct
from ctensor._ctensor import SparseTensor


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    ndim = np.ndim(arrays[0])
    downwards = normalize_axis_index(axis, ndim) == 0 and ndim > 1
    if downwards or ndim <= 2:
        return (ct.vstack if downwards else ct.hstack)(arrays)
    order = np.roll(range(ndim), -axis)
    return ct.vstack([part.transpose(*order) for part in arrays]).transpose(*np.argsort(order))


def _take(a: SparseTensor, indices: Any, axis: int | None = None) -> Any:
    if axis is None:
        return a.reshape(-1)[indices]
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (indices,)]


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = (x if isinstance(x, SparseTensor) else np.asarray(x) for x in (a, b))
    pair: Any = np.hstack(list(axes)) if np.iterable(axes) else (-1, 0) * axes
    if len(pair) != 2 or max(a.ndim, b.ndim) > 2:
        raise TypeError("tensordot of a SparseTensor sums over one axis of matrices or vectors")
    left = a if normalize_axis_index(pair[0], a.ndim) == a.ndim - 1 else a.T
    return left @ (b.T if normalize_axis_index(pair[1], b.ndim) else b)


def _array_equal(a1: Any, a2: Any) -> bool:
    return bool(a1.equals(a2) if isinstance(a1, SparseTensor) else a2.equals(a1))


def _array_equiv(a1: Any, a2: Any) -> bool:
    raise TypeError("array_equiv does not take a SparseTensor; use A.equals(B)")


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    # numpy's own two answer False for whatever refuses to become an ndarray.
    np.array_equal: _array_equal,
    np.array_equiv: _array_equiv,
    np.count_nonzero: SparseTensor.count_nonzero,
    np.concatenate: _concatenate,
    np.hstack: ct.hstack,
    np.vstack: ct.vstack,
    np.take: _take,
    np.tensordot: _tensordot,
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
