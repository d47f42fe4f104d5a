"""Exchange with other libraries' tensors."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

from ctensor import _ctensor
from ctensor._ctensor import Plan, SparseTensor, Tensor
from ctensor._extras import check_version
from ctensor._interop import tuples
from ctensor._interop.sharing import allow_copy, check_copy

# For each adapter, the library's module and the classes in it that may hold a sparse tensor. An
# adapter offers `is_sparse(obj)` and `read(obj, copy)` for their instances.
_FOREIGN_CLASSES = (
    ("scipy", "scipy.sparse", ("sparray", "spmatrix")),
    ("torch", "torch", ("Tensor",)),
    ("pydata", "sparse", ("SparseArray",)),
    ("pandas", "pandas", ("DataFrame",)),
    ("arrow", "pyarrow", ("Array", "ChunkedArray")),
    ("arrow", "pandas", ("Series",)),
    ("arrow", "polars", ("Series",)),
    ("anndata", "anndata", ("AnnData", "Raw")),
    ("anndata", "anndata.abc", ("CSRDataset", "CSCDataset")),
    ("ort", "onnxruntime", ("OrtValue", "SparseTensor")),
    ("ort", "onnxruntime.capi._pybind_state", ("OrtValue", "SparseTensor")),
)


@lru_cache
def _adapter_for(kind: type) -> Any:
    """Imports no library: where one of its objects exists, it is loaded already."""
    for adapter, library, names in _FOREIGN_CLASSES:
        if any(getattr(sys.modules.get(library), name, None) in kind.__mro__ for name in names):
            check_version(library)
            return import_module(f"{__name__}.{adapter}")
    return None


def _reader_for(obj: object) -> Callable[[Any, bool | None], SparseTensor] | None:
    kind: type = type(obj)
    adapter = _adapter_for(kind)
    return adapter.read if adapter and adapter.is_sparse(obj) else None


def is_sparse(obj: object) -> bool:
    """Whether `obj` is a SparseTensor, a Plan, or another library's sparse tensor."""
    return isinstance(obj, SparseTensor | Plan) or _reader_for(obj) is not None


def sparse(
    obj: Any,
    format: str | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: Any = None,
    copy: bool | None = None,
) -> SparseTensor:
    """Return `obj` as a validated SparseTensor.

    Sparse tensors of scipy, pydata/sparse, torch and ONNX Runtime keep their format and share
    their memory, where ctensor has that format. Anything dense gives its non-zero elements, as
    CSR for a matrix and as COO otherwise. A value that does not fit `dtype` raises.
    `copy=True` always copies, and `copy=False` raises ValueError rather than copy.

    scipy's tuples take a `shape`: `(values, (rows, columns))` gives COO, and
    `(values, indices, indptr)` is read as CSR, or as CSC if `format` is "csc".
    """
    check_copy(copy)
    kind: type = type(obj)
    if isinstance(obj, SparseTensor):
        tensor = obj.copy() if copy else obj
    elif isinstance(obj, Plan):
        allow_copy(copy, "a Plan is packed")
        tensor = obj.to_sparse()
    elif read := _reader_for(obj):
        tensor = read(obj, copy)
    elif isinstance(obj, tuple) and tuples.is_sparse(obj, shape):
        tensor = tuples.read(obj, format, shape, dtype, copy)
    elif isinstance(obj, (str, os.PathLike)):
        raise TypeError(f"sparse takes an array, not {obj!r:.80}: ctensor.load reads a file")
    else:
        allow_copy(copy, f"the {kind.__name__} is dense")
        tensor = _ctensor._from_dense(obj if dtype is None else Tensor(obj, dtype=dtype))

    if shape is not None and tuple(shape) != tensor.shape:
        raise ValueError(f"shape is {shape}, but the {kind.__name__} has {tensor.shape}")
    if format is not None and format != tensor.format:
        allow_copy(copy, f"the format is {tensor.format!r}, not {format!r}")
        tensor = tensor.asformat(format)
    if dtype is not None and (wanted := Tensor((), dtype=dtype).dtype) != tensor.dtype:
        allow_copy(copy, f"the dtype is {tensor.dtype}, not {wanted}")
        summed = tensor._canonical()  # it is each cell's total that has to fit
        tensor = summed._with_values(Tensor(summed.values, dtype=wanted).numpy())
    return tensor
