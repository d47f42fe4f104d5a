"""ONNX Runtime's values. It checks neither indices nor byte order, so both are settled here."""

import math
from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor
from ctensor._extras import require
from ctensor._interop.sharing import arrays_of, compressed

ort = require("onnxruntime", "onnx")


def is_sparse(value: Any) -> bool:
    """Whether `value` is a sparse tensor, or an OrtValue that holds one."""
    return not hasattr(value, "is_sparse_tensor") or bool(value.is_sparse_tensor())


def read(value: Any, copy: bool | None) -> SparseTensor:
    """Share the arrays of a COO or CSR value."""
    tensor = value.as_sparse_tensor() if hasattr(value, "as_sparse_tensor") else value
    if not isinstance(tensor, ort.SparseTensor):  # as `run` returns it
        tensor = ort.SparseTensor(tensor)
    formats = ort.OrtSparseFormat
    if tensor.format() not in (formats.ORT_SPARSE_COO, formats.ORT_SPARSE_CSRC):
        raise TypeError(
            f"onnxruntime gives out COO and CSR indices only, not {tensor.format().name}"
        )
    try:
        values, shape = tensor.values(), tuple(tensor.dense_shape())
    except RuntimeError as error:
        raise TypeError(
            f"onnxruntime cannot give out the values of a {tensor.data_type()}"
        ) from error
    if tensor.format() == formats.ORT_SPARSE_COO:
        return SparseTensor.coo(values, tensor.as_coo_view().indices(), shape, copy=copy)
    view = tensor.as_csrc_view()
    if len(values) == 0:  # such a matrix has no row pointers either
        return SparseTensor.coo(values, [], shape).asformat("csr")
    return compressed("csr", values, view.inner(), view.outer(), shape, copy)


def to_ort_value(tensor: Tensor | SparseTensor) -> Any:
    """Return an OrtValue that keeps the memory which it shares with `tensor` alive."""
    if tensor.dtype.kind == "c":
        raise TypeError(f"onnxruntime has no {tensor.dtype} tensors")
    if isinstance(tensor, SparseTensor):
        return ort.OrtValue.ort_value_from_sparse_tensor(_to_ort_sparse(tensor))
    if tensor.dtype.kind in "STU":
        return _strings_to_ort_value(tensor)
    plain = np.require(tensor.numpy(), tensor.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
    return ort.OrtValue.ortvalue_from_numpy(plain)


def _to_ort_sparse(tensor: SparseTensor) -> Any:
    """The indices are those of a canonical tensor, which nobody can change once it is checked."""
    shape, device = np.array(tensor.shape, np.int64), ort.OrtDevice.make("cpu", 0)
    # onnxruntime cannot multiply a CSR matrix with no entries.
    if tensor.format != "coo" and tensor.nnz > 0:
        values, *indices = arrays_of(tensor._canonical("csr"))
        inner, outer = (array.astype(np.int64, copy=False) for array in indices)
        return ort.SparseTensor.sparse_csr_from_numpy(shape, values, inner, outer, device)
    coo = tensor._canonical("coo")
    if tensor.ndim == 2:
        positions = coo.indices["coo_indices"]
    elif math.prod(tensor.shape) < 2**63:
        positions = np.ravel_multi_index(coo._coords(), [max(side, 1) for side in tensor.shape])
    else:
        raise OverflowError(
            f"onnxruntime needs linear positions, but shape {tensor.shape} overflows them"
        )
    positions = np.ascontiguousarray(positions, np.int64)
    return ort.SparseTensor.sparse_coo_from_numpy(shape, coo.values, positions, device)


def _strings_to_ort_value(tensor: Tensor) -> Any:
    """onnxruntime makes a string value in one way only: as the output of a model."""
    onnx = require("onnx", "onnx")
    make = onnx.helper
    strings = onnx.numpy_helper.from_array(tensor.numpy().astype(object), "given")
    output = make.make_tensor_value_info("value", onnx.TensorProto.STRING, tensor.shape)
    node = make.make_node("Identity", ["given"], ["value"])
    graph = make.make_graph([node], "strings", [], [output], [strings])
    model = make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)])
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run_with_ort_values(None, {})[0]
