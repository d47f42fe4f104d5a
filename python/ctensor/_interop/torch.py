"""torch's sparse tensors. Its dense ones need no adapter: they come and go through DLPack."""

from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor
from ctensor._extras import require
from ctensor._interop.sharing import allow_copy, arrays_of, compressed

torch = require("torch", "torch")

_LAYOUTS = {"csr": torch.sparse_csr, "csc": torch.sparse_csc, "block_sparse": torch.sparse_bsr}
_FORMATS = {layout: format for format, layout in _LAYOUTS.items()}


def is_sparse(tensor: Any) -> bool:
    """Whether the layout of `tensor` is a sparse one."""
    return tensor.layout in (*_FORMATS, torch.sparse_coo, torch.sparse_bsc)


def read(tensor: Any, copy: bool | None) -> SparseTensor:
    """Share the arrays of a COO, CSR, CSC or BSR tensor, and convert any other."""
    if tensor.requires_grad:
        raise TypeError("the torch tensor requires grad: call detach() on it first")
    if tensor.layout == torch.sparse_coo:
        return _read_coo(tensor, copy)
    if tensor.ndim != 2:
        allow_copy(copy, "the torch tensor has batch or dense dimensions")
        return _read_coo(tensor.to_sparse_coo(), copy)
    if tensor.layout == torch.sparse_bsc:
        allow_copy(copy, "ctensor has no format like torch's BSC")
        return read(tensor.t(), copy).T
    if tensor.layout == torch.sparse_csc:
        inner, outer = tensor.row_indices(), tensor.ccol_indices()
    else:
        inner, outer = tensor.col_indices(), tensor.crow_indices()
    return compressed(_FORMATS[tensor.layout], tensor.values(), inner, outer, tensor.shape, copy)


def _read_coo(tensor: Any, copy: bool | None) -> SparseTensor:
    # The accessors without an underscore refuse a tensor that is not coalesced.
    values, indices = Tensor(tensor._values()).numpy(), Tensor(tensor._indices()).numpy()
    if tensor.dense_dim():
        allow_copy(copy, "the torch tensor has dense dimensions")
        entry, *within = np.nonzero(values)
        values, indices = values[entry, *within], np.vstack([indices[:, entry], *within])
    return SparseTensor.coo(values, indices.T, tensor.shape, copy=copy)


def _lend(array: Any, dtype: Any = None) -> Any:
    """torch has no read-only tensors, so it gets a copy of memory that must not change."""
    return torch.from_numpy(np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE"]))


def to_torch(tensor: SparseTensor) -> Any:
    """Return a torch sparse tensor over the memory of `tensor`, as far as torch can use it."""
    try:
        return _share(tensor)
    except RuntimeError as error:  # for a shape that overflows, or indices that were overwritten
        raise ValueError(f"torch cannot take this tensor: {error}") from error


def _share(tensor: SparseTensor) -> Any:
    if tensor.format == "coo":
        if tensor._coords()[0].dtype == np.int64:
            tensor._expose()
        return torch.sparse_coo_tensor(
            _lend(tensor.indices["coo_indices"].T, np.int64),
            _lend(tensor.values),
            tensor.shape,
            is_coalesced=tensor._is_canonical,
            check_invariants=True,
        )
    if not tensor._is_canonical:  # torch's compressed layouts are sorted and free of duplicates
        tensor = tensor._canonical()
    tensor._expose()
    values, inner, outer = arrays_of(tensor)
    wide = np.int64 in (inner.dtype, outer.dtype) or max(tensor.shape) >= 2**31
    index = np.int64 if wide else np.int32
    return torch.sparse_compressed_tensor(
        _lend(outer, index),
        _lend(inner, index),
        _lend(values),
        tensor.shape,
        layout=_LAYOUTS[tensor.format],
        check_invariants=True,
    )
