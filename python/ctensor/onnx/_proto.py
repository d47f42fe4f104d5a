"""Tensors to and from ONNX's TensorProto and SparseTensorProto."""

import math
from typing import Any

import numpy as np

import onnx
from ctensor._ctensor import SparseTensor, Tensor, frombuffer
from ctensor._interop import is_sparse, sparse

# ONNX's element types from FLOAT to COMPLEX128; numpy lacks the later ones.
_READABLE_TYPES = range(1, 16)


def to_proto(tensor: Any, *, name: str | None = None) -> Any:
    """Return a SparseTensorProto for a sparse tensor, or a TensorProto for a dense one.

    Sparse entries are sorted and their duplicates summed, as ONNX demands. `name` defaults to the
    tensor's own; a graph's initializers need one.
    """
    if not is_sparse(tensor):
        dense = Tensor(tensor, name=name)
        return _write_dense(dense.numpy(), dense.name)
    given = sparse(tensor)
    coo = given._canonical("coo")
    indices = coo.indices["coo_indices"]
    if 0 < math.prod(coo.shape) < 2**63:
        indices = np.ravel_multi_index(tuple(indices.T), coo.shape)
    return onnx.SparseTensorProto(
        values=_write_dense(coo.values, given.name if name is None else name),
        indices=_write_dense(indices.astype(np.int64, copy=False), None),
        dims=coo.shape,
    )


def _write_dense(array: np.ndarray[Any, Any], name: str | None) -> Any:
    dtype = np.dtype(object) if array.dtype.kind in "STU" else array.dtype.newbyteorder("=")
    return onnx.numpy_helper.from_array(array.astype(dtype, copy=False), name)


def from_proto(proto: object) -> Tensor | SparseTensor:
    """Return a Tensor for a TensorProto, or a COO SparseTensor for a SparseTensorProto."""
    if not isinstance(proto, (onnx.TensorProto, onnx.SparseTensorProto)):
        raise TypeError(
            f"proto must be a TensorProto or a SparseTensorProto, not {type(proto).__name__}"
        )
    if isinstance(proto, onnx.TensorProto):
        return _read_dense(proto, f"TensorProto {proto.name!r}")
    return _read_sparse(proto, f"SparseTensorProto {proto.values.name!r}")


def _read_sparse(proto: Any, what: str) -> SparseTensor:
    values = _read_dense(proto.values, f"the values of {what}")
    if values.dtype.kind == "T":
        raise TypeError(f"{what} holds strings, but a SparseTensor holds numbers")
    indices: Tensor | list[int] = []  # a proto with no entries may leave the field out
    if proto.HasField("indices"):
        indices = _read_dense(proto.indices, f"the indices of {what}")
    try:
        return SparseTensor.coo(values, indices, tuple(proto.dims), name=values.name)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{what}: {error}") from None


def _read_dense(proto: Any, what: str) -> Tensor:
    if proto.data_type not in onnx.helper.get_all_tensor_dtypes():
        raise ValueError(f"{what}: data_type is {proto.data_type}, which is no ONNX element type")
    if proto.data_type not in _READABLE_TYPES:
        type_name = onnx.TensorProto.DataType.Name(proto.data_type)
        raise TypeError(f"{what}: numpy has no type for {type_name}")
    try:
        return Tensor(_read_items(proto), tuple(proto.dims), name=proto.name or None)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{what}: {error}") from None


def _read_items(proto: Any) -> Tensor:
    """Return as many items as the proto really holds, whatever its dims claim."""
    if min(proto.dims, default=0) < 0:
        raise ValueError(f"dims {list(proto.dims)} has a negative side")
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError(
            "its data is in another file: load it first, with "
            "onnx.external_data_helper.load_external_data_for_tensor"
        )
    if proto.data_type == onnx.TensorProto.STRING:
        return Tensor([item.decode() for item in proto.string_data], dtype="string")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(proto.data_type)
    field = onnx.helper.tensor_dtype_to_field(proto.data_type)
    if raw := proto.raw_data:
        if getattr(proto, field):
            raise ValueError(f"both raw_data and {field} are set")
        return frombuffer(raw, dtype, -1, byteorder="little")
    # The typed fields hold float16 as bit patterns, and complex numbers as pairs.
    stored = np.uint16 if dtype == np.float16 else np.empty(0, dtype).real.dtype
    return frombuffer(Tensor(list(getattr(proto, field)), dtype=stored), dtype, -1)
