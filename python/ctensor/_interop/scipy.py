"""scipy's sparse arrays and matrices."""

from typing import Any

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor._extras import require

_FORMATS = {"csr": "csr", "csc": "csc", "bsr": "block_sparse"}


def from_scipy(matrix: Any, copy: bool | None) -> SparseTensor:
    """Share the arrays of `matrix`."""
    if matrix.ndim != 2 or matrix.format not in _FORMATS:
        matrix = matrix.tocoo()
        return _ctensor._coo_from_axes(matrix.data, matrix.coords, matrix.shape, copy=copy)
    indices = {"inner_indices": matrix.indices, "outer_indices": matrix.indptr}
    return SparseTensor(_FORMATS[matrix.format], matrix.data, indices, matrix.shape, copy=copy)


def to_scipy(tensor: SparseTensor) -> Any:
    """A scipy sparse array over the memory of `tensor`."""
    sp = require("scipy.sparse", "scipy")
    if tensor.format == "coo":
        return sp.coo_array((tensor.values, tensor._coords()), shape=tensor.shape)
    kind = {"csr": sp.csr_array, "csc": sp.csc_array, "block_sparse": sp.bsr_array}[tensor.format]
    indices = tensor.indices
    return kind((tensor.values, indices["inner_indices"], indices["outer_indices"]), tensor.shape)
