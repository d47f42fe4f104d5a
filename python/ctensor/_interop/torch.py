"""torch's sparse tensors. Its dense ones need no adapter: they come and go through DLPack."""

from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor
from ctensor._extras import require
from ctensor._interop.sharing import allow_copy, arrays_of, compressed, may_lend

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


def to_torch(tensor: SparseTensor, *, copy: bool | None = None) -> Any:
    """Return `tensor` as a torch sparse tensor."""
    if copy is False:
        tensor._expose()  # torch has no read-only tensors
    if may_lend(tensor, copy, _obstacle):
        values, *indices = map(torch.from_numpy, _arrays_for_torch(tensor))
    else:  # in memory of torch's own, which it can resize
        tensor = tensor._canonical()
        stored, *places = _arrays_for_torch(tensor)
        values = torch.tensor(stored)
        indices = [torch.tensor(array, dtype=getattr(torch, _index(tensor))) for array in places]
    try:
        return _assemble(tensor, values, indices)
    except RuntimeError as error:  # for a shape that overflows, or indices that were reordered
        raise ValueError(f"torch cannot take this tensor: {error}") from error


def _arrays_for_torch(tensor: SparseTensor) -> tuple[Any, ...]:
    if tensor.format == "coo":
        return tensor.values, tensor.indices["coo_indices"].T
    return arrays_of(tensor)


def _index(tensor: SparseTensor) -> str:
    wide = any(array.dtype == np.int64 for array in arrays_of(tensor)[1:])
    return "int64" if wide or tensor.format == "coo" or max(tensor.shape) >= 2**31 else "int32"


def _obstacle(tensor: SparseTensor) -> str | None:
    arrays = _arrays_for_torch(tensor)
    if any(array.dtype != _index(tensor) for array in arrays[1:]):
        return f"torch needs {_index(tensor)} indices"
    if not all(array.flags.writeable and array.flags.c_contiguous for array in arrays):
        return "torch needs writable arrays, with coordinates axis after axis in one of them"
    if tensor.format != "coo" and not tensor._is_canonical:
        return "torch needs compressed lines that are sorted and have no duplicates"
    return None


def _assemble(tensor: SparseTensor, values: Any, indices: list[Any]) -> Any:
    if tensor.format == "coo":
        return torch.sparse_coo_tensor(
            *indices, values, tensor.shape, is_coalesced=tensor._is_canonical, check_invariants=True
        )
    inner, outer = indices
    return torch.sparse_compressed_tensor(
        outer, inner, values, tensor.shape, layout=_LAYOUTS[tensor.format], check_invariants=True
    )
