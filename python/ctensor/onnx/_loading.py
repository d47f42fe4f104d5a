"""Reading a model once, with its weight files, so that nothing can change under a session."""

import hashlib
import math
import os
import shutil
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp

import onnx.inliner
from google.protobuf.message import DecodeError

import onnx
from ctensor._files import reading
from ctensor.onnx._graph import all_nodes, bodies
from onnx import NodeProto, TensorProto

Model = str | os.PathLike[str] | bytes | onnx.ModelProto
COPY_NAME = "model.onnx"
_ALIGNMENT = 64  # of a tensor in a file that is mapped


class Folder:
    """A temporary folder that goes with this object. TemporaryDirectory would warn of that."""

    def __init__(self) -> None:
        self.name = mkdtemp(prefix="ctensor-")
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)


def name_of(model: Model) -> str:
    """How messages speak of a model."""
    return repr(os.fspath(model)) if isinstance(model, str | os.PathLike) else "the model"


def load(model: Model) -> tuple[onnx.ModelProto, bytes | Folder]:
    """A private copy of the model that holds all its weights, and what ONNX Runtime is to open.

    That is the copy's bytes or, if it is too large for one protobuf message, a folder that has it
    as COPY_NAME. ONNX Runtime maps weight files, so it must not get those that others may write to.
    """
    proto, content = _parse(model)
    if not isinstance(model, str | os.PathLike) or not (tensors := external_tensors(proto)):
        return proto, content
    try:
        size = len(content) + sum(_read_weights(Path(model), tensor) for tensor in tensors)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot read the external weights of {name_of(model)}: {error}") from None
    fits = size < onnx.checker.MAXIMUM_PROTOBUF
    return proto, proto.SerializeToString() if fits else _save_apart(content, tensors)


def _save_apart(content: bytes, loaded: list[TensorProto]) -> Folder:
    """Save the model `content`, whose external tensors have been `loaded`, in a new folder."""
    proto, folder = onnx.load_model_from_string(content), Folder()
    with open(Path(folder.name, "weights"), "wb") as file:
        for tensor, full in zip(external_tensors(proto), loaded, strict=True):
            offset = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
            place = {"location": "weights", "offset": offset, "length": file.write(full.raw_data)}
            tensor.ClearField("external_data")
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
    Path(folder.name, COPY_NAME).write_bytes(proto.SerializeToString())
    return folder


def digest(path: str) -> str:
    """Identify the contents of a model's file and of its weight files."""
    proto, content = _parse(path)
    total = hashlib.sha256(content)
    for file in dict.fromkeys(_weight_file(Path(path), t) for t in external_tensors(proto)):
        with reading(file) as weights:
            total.update(hashlib.file_digest(weights, "sha256").digest())
    return total.hexdigest()


def _parse(model: Model) -> tuple[onnx.ModelProto, bytes]:
    if isinstance(model, onnx.ModelProto):
        content = model.SerializeToString()
    elif isinstance(model, bytes | bytearray | memoryview):
        content = bytes(model)
    elif isinstance(model, str | os.PathLike):
        with reading(model) as file:
            content = file.read()
    else:
        raise TypeError(
            f"model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
        )
    refusal = f"{name_of(model)} is damaged or is not an ONNX model"
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError as error:
        raise ValueError(f"{refusal}: {error}") from None
    if not (proto.ir_version and proto.graph.output and proto.opset_import):
        raise ValueError(
            f"{refusal}: it lacks a version, a graph with outputs or a list of operator sets"
        )
    return proto, content


def _nodes(model: onnx.ModelProto) -> Iterator[NodeProto]:
    for owner in model.graph, *model.functions:
        yield from all_nodes(owner.node)


def external_tensors(model: onnx.ModelProto) -> list[TensorProto]:
    """The tensors whose data is in another file."""
    attributes = [found for node in _nodes(model) for found in node.attribute]
    graphs = [model.graph, *(body for node in _nodes(model) for body in bodies(node))]
    sparse = [tensor for graph in graphs for tensor in graph.sparse_initializer]
    sparse += [found.sparse_tensor for found in attributes if found.type == found.SPARSE_TENSOR]
    tensors: Iterable[TensorProto] = [
        *(tensor for graph in graphs for tensor in graph.initializer),
        *(found.t for found in attributes if found.type == found.TENSOR),
        *(part for tensor in sparse for part in (tensor.values, tensor.indices)),
    ]
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def _weight_file(model: Path, tensor: TensorProto) -> Path:
    """As in ONNX Runtime, links may lead into the model's folder or that of the model's target."""
    location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
    file: Path = (model.parent / location).resolve()
    folders = model.parent.resolve(), model.resolve().parent
    if os.path.isabs(location) or not any(map(file.is_relative_to, folders)):
        raise ValueError(f"{location!r} lies outside the model's folder")
    return file


def _read_weights(model: Path, tensor: TensorProto) -> int:
    """Move a tensor's data into it, and return the size. onnx's own loader refuses every link."""
    fields = {entry.key: entry.value for entry in tensor.external_data}
    path, offset = _weight_file(model, tensor), int(fields.get("offset", 0))
    left = path.stat().st_size - offset
    length = int(fields.get("length", 0)) or _size_of(tensor, left)
    if not 0 <= length <= left:
        raise ValueError(f"{path.name} ends before the data of {tensor.name!r} does")
    with reading(path) as file:
        file.seek(offset)
        tensor.raw_data = file.read(length)
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
    return length


def _size_of(tensor: TensorProto, left: int) -> int:
    """The length of data that does not state it. Packed types take the rest of the file."""
    if tensor.data_type >= TensorProto.UINT4:
        return left
    return math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` without calls of its own functions. onnx's inliner would drop their defaults."""
    if not model.functions:
        return model
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    for node in _nodes(model):
        if function := functions.get((node.domain, node.op_type, node.overload)):
            given = {found.name for found in node.attribute}
            node.attribute.extend(a for a in function.attribute_proto if a.name not in given)
    return onnx.inliner.inline_local_functions(model)
