"""What the adapters have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor


def check_copy(copy: object) -> None:
    """Raise unless `copy` is one of the three values of that argument."""
    if copy is not None and not isinstance(copy, (bool, np.bool_)):
        raise TypeError(f"copy must be None, True or False, not {type(copy).__name__}")


def allow_copy(copy: bool | None, reason: str) -> None:
    """Raise where the caller has ruled out the copy that is about to be made."""
    if copy is not None and not copy:
        raise ValueError(f"copy=False, but the values and indices need a copy: {reason}")


def compressed(
    format: str, values: Any, inner: Any, outer: Any, shape: Any, copy: bool | None
) -> SparseTensor:
    """Return a CSR, CSC or block-sparse tensor over its three arrays."""
    indices = {"inner_indices": inner, "outer_indices": outer}
    return SparseTensor(format, values, indices, shape, copy=copy)


def arrays_of(tensor: SparseTensor) -> tuple[Any, ...]:
    """Return the values, then the inner and outer indices, or the coordinates of each axis."""
    if tensor.format == "coo":
        return tensor.values, *tensor._coords()
    indices = tensor.indices
    return tensor.values, indices["inner_indices"], indices["outer_indices"]


def may_lend(
    tensor: SparseTensor, copy: bool | None, obstacle: Callable[[SparseTensor], str | None]
) -> bool:
    """Whether a library that trusts indices, and moves entries in place, gets the tensor's arrays.

    It does only where sharing was asked for, now or when the tensor was made, and then the indices
    are checked first. `obstacle(tensor)` says why the library cannot use them, if it cannot.
    """
    check_copy(copy)
    asked_before = tensor._must_share and all(array.flags.writeable for array in arrays_of(tensor))
    if not (asked_before if copy is None else not copy):
        return False
    if reason := obstacle(tensor):
        allow_copy(copy, reason)
        return False
    tensor._check()  # raises if borrowed indices have been overwritten
    return True
