"""pydata/sparse's arrays."""

from typing import Any

from ctensor._ctensor import SparseTensor
from ctensor._interop.sharing import allow_copy, compressed


def is_sparse(array: Any) -> bool:
    """All of pydata/sparse's are."""
    return True


def read(array: Any, copy: bool | None) -> SparseTensor:
    """Share the arrays of a COO array or a GCXS matrix, and convert any other to COO."""
    if array.fill_value != 0:
        raise ValueError(f"fill_value is {array.fill_value}, but absent entries must be 0")
    if hasattr(array, "compressed_axes") and array.ndim == 2:
        format = ("csr", "csc")[array.compressed_axes[0]]
        return compressed(format, array.data, array.indices, array.indptr, array.shape, copy)
    if not hasattr(array, "coords"):
        allow_copy(copy, f"ctensor has no format like a {array.ndim}-D {type(array).__name__}")
        array = array.asformat("coo")
    return SparseTensor.coo(array.data, array.coords.T, array.shape, copy=copy)
