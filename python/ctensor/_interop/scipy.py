"""scipy's sparse arrays and matrices."""

from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor
from ctensor._extras import require
from ctensor._interop.sharing import allow_copy, arrays_of, compressed

_FORMATS = {"csr": "csr", "csc": "csc", "bsr": "block_sparse"}


def is_sparse(matrix: Any) -> bool:
    """All of scipy's are."""
    return True


def read(matrix: Any, copy: bool | None) -> SparseTensor:
    """Share the arrays of a CSR, CSC, BSR or COO matrix, and convert any other to COO."""
    if matrix.format not in _FORMATS:
        if matrix.format != "coo":
            allow_copy(copy, f"ctensor has no format like scipy's {matrix.format!r}")
            matrix = matrix.tocoo()
        return SparseTensor("coo", matrix.data, {"coords": matrix.coords}, matrix.shape, copy=copy)
    if matrix.ndim == 1:
        return SparseTensor.coo(matrix.data, matrix.indices, matrix.shape, copy=copy)
    format = _FORMATS[matrix.format]
    return compressed(format, matrix.data, matrix.indices, matrix.indptr, matrix.shape, copy)


def to_scipy(tensor: SparseTensor) -> Any:
    """Return a scipy sparse array over the memory of `tensor`."""
    sp = require("scipy.sparse", "scipy")
    if tensor.dtype == np.float16:
        raise TypeError("scipy.sparse has no float16: call astype('float32') first")
    if tensor.format == "coo":
        return sp.coo_array((tensor.values, tensor._coords()), shape=tensor.shape)
    kind = {"csr": sp.csr_array, "csc": sp.csc_array, "block_sparse": sp.bsr_array}[tensor.format]
    arrays = arrays_of(tensor)
    matrix = kind(arrays, tensor.shape)
    # scipy sorts in place, unasked. That is harmless only if it moves all three arrays together.
    if tensor._is_canonical or all(
        theirs.flags.writeable and np.may_share_memory(ours, theirs)
        for ours, theirs in zip(arrays, (matrix.data, matrix.indices, matrix.indptr), strict=True)
    ):
        return matrix
    return kind(arrays_of(tensor._canonical()), tensor.shape)
