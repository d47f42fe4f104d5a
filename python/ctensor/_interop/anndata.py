"""AnnData objects, and the matrices that they leave on disk."""

from typing import Any

from ctensor._ctensor import SparseTensor
from ctensor._interop import sparse
from ctensor._interop.sharing import allow_copy


def is_sparse(obj: Any) -> bool:
    """Each of these classes is read here, even an AnnData whose X is dense."""
    return True


def read(obj: Any, copy: bool | None) -> SparseTensor:
    """Return the matrix of cells by genes, shared if it is sparse and in memory."""
    matrix = getattr(obj, "X", obj)
    if matrix is None:
        raise ValueError(f"the AnnData has no X; pass one of its layers, {list(obj.layers)}")
    if hasattr(matrix, "to_memory"):
        allow_copy(copy, "the matrix is on disk")
        return sparse(matrix.to_memory())
    return sparse(matrix, copy=copy)
