"""The tuples that scipy's constructors take, told apart from dense data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor
from ctensor._interop.sharing import compressed

_FORMS = "(values, (rows, columns)) or (values, indices, indptr)"


def _rank(part: Any) -> int:
    """The number of axes, going by first items alone."""
    if isinstance(part, list | tuple | range):
        return 1 + (_rank(part[0]) if part else 0)
    return int(np.ndim(part))


def is_sparse(parts: tuple[Any, ...], shape: Sequence[int] | None) -> bool:
    """Whether `parts` lists entries. Raises where scipy and numpy would read it differently."""
    if parts and all(isinstance(part, int | np.integer) and part >= 0 for part in parts):
        raise TypeError(
            f"the tuple {parts!r:.80} could be a shape, as in scipy, or a vector: give a list for "
            "a vector, or ctensor.SparseTensor.coo([], [], shape) for a tensor with no entries"
        )
    ranks = [_rank(part) for part in parts[:4]]
    if ranks in ([1, 2], [3, 1, 1]):
        return True
    if shape is not None and len(set(ranks)) > 1:
        raise ValueError(f"expected the tuple {_FORMS}, found parts with {ranks} axes")
    if ranks != [1, 1, 1]:
        return False
    values, indices, pointers = parts
    if shape is not None or not len(values) == len(indices) == len(pointers):
        return True
    if len(pointers) and Tensor(pointers).numpy()[0] == 0:
        raise TypeError(
            "the tuple could be scipy's (values, indices, indptr) or three dense rows: "
            "give shape= for the first, or a list for the second"
        )
    return False


def read(
    parts: tuple[Any, ...],
    format: str | None,
    shape: Sequence[int] | None,
    dtype: Any,
    copy: bool | None,
) -> SparseTensor:
    """Share the arrays of the tuple. With no `shape`, each side ends at its largest index."""
    values, *indices = parts
    if dtype is not None:  # first, as in scipy: duplicates add up in it, and lists keep digits
        values = Tensor(values, dtype=dtype, copy=copy).numpy()
    if len(indices) == 1:
        coords = list(indices[0])
        shape = [*map(_extent, coords)] if shape is None else shape
        return SparseTensor("coo", values, {"coords": coords}, shape, copy=copy)
    inner, outer = indices
    layout = "block_sparse" if _rank(values) == 3 else "csc" if format == "csc" else "csr"
    if shape is None:
        block = np.shape(values)[1:] or (1, 1)
        shape = ((len(outer) - 1) * block[0], _extent(inner) * block[1])
        shape = shape[::-1] if layout == "csc" else shape
    return compressed(layout, values, inner, outer, shape, copy)


def _extent(indices: Any) -> int:
    array = Tensor(indices).numpy()
    if array.size == 0 or array.dtype.kind not in "iu":
        raise ValueError(
            f"a tuple {_FORMS} needs indices that are integers, and shape= if there are none"
        )
    return max(int(array.max()) + 1, 0)
