"""What the adapters have in common."""

from typing import Any

from ctensor._ctensor import SparseTensor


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


def arrays_of(tensor: SparseTensor) -> tuple[Any, Any, Any]:
    """Return the values, inner indices and outer indices of a compressed tensor."""
    indices = tensor.indices
    return tensor.values, indices["inner_indices"], indices["outer_indices"]
