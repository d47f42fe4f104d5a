"""scipy's sparse arrays and matrices."""

from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor
from ctensor._extras import require
from ctensor._interop.sharing import allow_copy, arrays_of, compressed, may_lend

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


def to_scipy(tensor: SparseTensor, *, copy: bool | None = None) -> Any:
    """Return `tensor` as a scipy sparse array."""
    sp = require("scipy.sparse", "scipy")
    if tensor.dtype == np.float16:
        raise TypeError("scipy.sparse has no float16: call astype('float32') first")
    if may_lend(tensor, copy, _obstacle):
        values, *indices = arrays_of(tensor)
    else:  # much of scikit-learn misreads duplicates, and refuses int64 indices
        values, *indices = arrays_of(tensor._canonical())
        values, indices = values.copy(), [array.astype(_narrowest(tensor)) for array in indices]
    if tensor.format == "coo":
        return sp.coo_array((values, tuple(indices)), shape=tensor.shape)
    kind = {"csr": sp.csr_array, "csc": sp.csc_array, "block_sparse": sp.bsr_array}[tensor.format]
    matrix = kind((values, *indices), tensor.shape)
    # The constructor copies what is a small part of a larger array. With just one of the three
    # copied, sorting in place would put the others out of step.
    matrix.data, matrix.indices, matrix.indptr = values, *indices
    return matrix


def _narrowest(tensor: SparseTensor) -> Any:
    return np.int32 if max(tensor.nnz, *tensor.shape) < 2**31 else np.int64


def _obstacle(tensor: SparseTensor) -> str | None:
    widths = {array.dtype for array in arrays_of(tensor)[1:]}
    if widths in ({np.dtype(np.int64)}, {np.dtype(_narrowest(tensor))}):
        return None
    return "scipy needs indices that are all int64, or all int32 where the shape allows"
