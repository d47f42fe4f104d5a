"""The tables of a .tflite file, read through the published schema and checked.

The schema's accessors trust every offset, but they read through `struct` and numpy, which raise at
the end of the bytes.
"""

import itertools
import os
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor, frombuffer
from ctensor._extras import require
from ctensor._files import naming_errors, reading
from ctensor.tflite._levels import Array, Level, decode
from ctensor.tflite._quantization import Quantization, dequantized

Source = str | os.PathLike[str] | bytes | bytearray | memoryview

_DTYPES = {
    0: "float32",
    1: "float16",
    2: "int32",
    3: "uint8",
    4: "int64",
    6: "bool",
    7: "int16",
    8: "complex64",
    9: "int8",
    10: "float64",
    11: "complex128",
    12: "uint64",
    15: "uint32",
    16: "uint16",
}
# Places in the vtables of Tensor and OperatorCode. The schema package predates external buffers,
# and hides a builtin code below 127.
_NAME_FIELD, _EXTERNAL_BUFFER_FIELD, _BUILTIN_CODE_FIELD = 10, 24, 10
_CUT = "cut short or damaged: an offset or a length in it leads outside it"


def _vector(as_numpy: Callable[[], Any]) -> Array:
    try:
        items = as_numpy()
    except ValueError:
        raise ValueError(_CUT) from None
    return items if isinstance(items, np.ndarray) else np.empty(0, np.uint8)  # the field is absent


def _tables(parent: Any, field: str) -> list[Any]:
    return [getattr(parent, field)(i) for i in range(getattr(parent, f"{field}Length")())]


def _int32_field(table: Any, field: int) -> int:
    offset = table._tab.Offset(field)
    return struct.unpack_from("<i", table._tab.Bytes, table._tab.Pos + offset)[0] if offset else 0


def _check_index(index: int, items: list[Any], what: str) -> None:
    if not 0 <= index < len(items):
        raise ValueError(f"it refers to {what} {index}, but there are {len(items)}")


class Operator(NamedTuple):
    """One node of a graph. An input of -1 is left out."""

    code: int
    inputs: list[int]
    outputs: list[int]
    table: Any


class Graph:
    """One subgraph: its tensors, and the operators between them."""

    def __init__(self, schema: Any, table: Any, buffers: list[Array], codes: list[int], place: str):
        self.schema, self.place, self._buffers = schema, place, buffers
        self.tensors = _tables(table, "Tensors")
        self.operators = []
        for position, operator in enumerate(_tables(table, "Operators")):
            with naming_errors(f"{place}, operator {position}"):
                self.operators.append(self._read_operator(operator, codes))
        unpackers = (schema.BuiltinOperator.DENSIFY, schema.BuiltinOperator.DEQUANTIZE)
        self._origins: dict[int, int] = {}
        self._dequantized: dict[int, int] = {}
        for code, inputs, outputs, _ in self.operators:
            if code in unpackers and inputs and outputs and inputs[0] >= 0:
                self._origins[outputs[0]] = self._origins.get(inputs[0], inputs[0])
                if code == schema.BuiltinOperator.DEQUANTIZE:
                    self._dequantized[outputs[0]] = inputs[0]

    def _read_operator(self, table: Any, codes: list[int]) -> Operator:
        _check_index(table.OpcodeIndex(), codes, "operator code")
        inputs = _vector(table.InputsAsNumpy).tolist()
        outputs = _vector(table.OutputsAsNumpy).tolist()
        for index in inputs + outputs:
            if index != -1:
                _check_index(index, self.tensors, "tensor")
        return Operator(codes[table.OpcodeIndex()], inputs, outputs, table)

    def is_constant(self, index: int) -> bool:
        """Whether the file holds the value of a tensor."""
        table = self.tensors[index]
        with naming_errors(f"{self.place}, tensor {index}"):
            if _int32_field(table, _EXTERNAL_BUFFER_FIELD):
                raise ValueError("its data is in another file, which ctensor does not read")
            return len(self._bytes_of(table)) > 0 or table.Sparsity() is not None

    def constant_behind(self, index: int) -> int | None:
        """The constant that a tensor is, or that DENSIFY and DEQUANTIZE make it from."""
        origin = self._origins.get(index, index)
        return origin if self.is_constant(origin) else None

    def dtype(self, index: int) -> np.dtype[Any] | None:
        """The type of a tensor, if numpy has it."""
        name = _DTYPES.get(self.tensors[index].Type())
        return np.dtype(name) if name else None

    def quantization(self, index: int) -> Quantization:
        """The scales of a tensor, or of the one that DEQUANTIZE makes it from."""
        table = self.tensors[self._dequantized.get(index, index)].Quantization()
        if table is None:
            return Quantization(np.empty(0, np.float32), np.empty(0, np.int64), 0)
        if table.DetailsType():
            raise ValueError("it has custom or blockwise quantisation, which ctensor does not read")
        scales, zeros = _vector(table.ScaleAsNumpy), _vector(table.ZeroPointAsNumpy)
        return Quantization(scales, zeros, table.QuantizedDimension())

    def read(self, index: int, *, dequantize: bool) -> Tensor | SparseTensor:
        """Return a constant tensor."""
        table = self.tensors[index]
        with naming_errors(f"{self.place}, tensor {index}"):
            name = _read_name(table)
        with naming_errors(f"{self.place}, tensor {index} ({name!r})"):
            tensor = self._read_stored(table, name)
            if dequantize and tensor.dtype.kind in "iu":
                return dequantized(tensor, self.quantization(index))
            return tensor

    def _bytes_of(self, table: Any) -> Array:
        if table.Buffer() == 0:
            return np.empty(0, np.uint8)
        _check_index(table.Buffer(), self._buffers, "buffer")
        return self._buffers[int(table.Buffer())]

    def _read_stored(self, table: Any, name: str | None) -> Tensor | SparseTensor:
        shape = tuple(_vector(table.ShapeAsNumpy)[:33].tolist())
        if len(shape) > 32 or min(shape, default=0) < 0:
            raise ValueError(f"its shape is {shape}; expected up to 32 sides, none negative")
        data, sparsity = self._bytes_of(table), table.Sparsity()
        if table.Type() == self.schema.TensorType.STRING and sparsity is None:
            return Tensor(_read_strings(data), shape, "string", name=name)
        if table.Type() not in _DTYPES:
            names = {
                code: text for text, code in vars(self.schema.TensorType).items() if text.isupper()
            }
            raise ValueError(
                f"numpy has no type for {names.get(table.Type(), f'type {table.Type()}')}"
            )
        dtype = _DTYPES[table.Type()]
        if sparsity is None:
            return Tensor(frombuffer(data, dtype, shape, byteorder="little"), name=name)
        return decode(
            frombuffer(data, dtype, -1, byteorder="little").numpy(),
            shape,
            _vector(sparsity.TraversalOrderAsNumpy).tolist(),
            _vector(sparsity.BlockMapAsNumpy).tolist(),
            [self._read_level(level) for level in _tables(sparsity, "DimMetadata")],
            name,
        )

    def _read_level(self, table: Any) -> Level:
        if table.Format() == self.schema.DimensionType.DENSE:
            return Level(table.DenseSize(), None)
        if table.Format() != self.schema.DimensionType.SPARSE_CSR:
            raise ValueError(f"a level has format {table.Format()}; expected 0 (dense) or 1 (CSR)")
        segments = self._read_indices(table.ArraySegmentsType(), table.ArraySegments(), "segments")
        indices = self._read_indices(table.ArrayIndicesType(), table.ArrayIndices(), "indices")
        return Level(table.DenseSize(), (segments, indices))

    def _read_indices(self, tag: int, stored: Any, what: str) -> Array:
        kinds = {
            1: self.schema.Int32Vector,
            2: self.schema.Uint16Vector,
            3: self.schema.Uint8Vector,
        }
        if stored is None or tag not in kinds:
            raise ValueError(f"a sparse level has no {what} of int32, uint16 or uint8")
        vector = kinds[tag]()
        vector.Init(stored.Bytes, stored.Pos)
        items = _vector(vector.ValuesAsNumpy)
        return items.astype(np.uint16) if items.dtype == np.uint8 else items


def _read_name(table: Any) -> str | None:
    name: bytes | None = table.Name()
    if name is not None and len(name) != table._tab.VectorLen(table._tab.Offset(_NAME_FIELD)):
        raise ValueError(_CUT)
    return name.decode(errors="replace") if name else None


def _read_strings(data: Array) -> list[str]:
    """Split a count, one more offset than that, and the text that they point into."""
    words = data[: len(data) // 4 * 4].view("<i4").astype(np.int64)
    count = int(words[0]) if len(words) else -1
    offsets = words[1 : count + 2]
    bounds = np.concatenate([[4 * (count + 2)], offsets, [len(data)]])
    if count < 0 or len(offsets) != count + 1 or (np.diff(bounds) < 0).any():
        raise ValueError(f"its table of strings does not fit its {len(data)} bytes")
    return [bytes(data[start:stop]).decode() for start, stop in itertools.pairwise(offsets)]


def _read_buffer(content: memoryview, table: Any) -> Array:
    start, size = table.Offset(), table.Size()
    if start <= 1:
        return _vector(table.DataAsNumpy)
    if start + size > len(content):  # large models keep their buffers after the tables
        raise ValueError(_CUT)
    return np.frombuffer(content, np.uint8, size, start)


def read_graphs(source: Source) -> list[Graph]:
    """Open a model file, or a model's bytes."""
    schema = require("tflite", "tflite")
    if isinstance(source, (str, os.PathLike)):
        # Read, not mapped: a mapped file that shrinks takes the process down.
        with reading(source) as file:
            place, source = os.fspath(source), file.read()
    elif isinstance(source, (bytes, bytearray, memoryview)):
        place = "the model"
    else:
        raise TypeError(f"path must be a path or a model's bytes, not {type(source).__name__}")
    content = frombuffer(source, np.uint8, -1).raw_data.toreadonly()
    with naming_errors(place):
        if bytes(content[4:8]) != b"TFL3":
            raise ValueError(
                f"not a TFLite model: bytes 4 to 7 are {bytes(content[4:8])!r}, not b'TFL3'"
            )
        model = schema.Model.GetRootAs(content)
        buffers = [_read_buffer(content, table) for table in _tables(model, "Buffers")]
        codes = [
            max(table.DeprecatedBuiltinCode(), _int32_field(table, _BUILTIN_CODE_FIELD))
            for table in _tables(model, "OperatorCodes")
        ]
        graphs = _tables(model, "Subgraphs")
        if not graphs:
            raise ValueError("it has no subgraph")
        return [
            Graph(schema, table, buffers, codes, f"{place}, subgraph {i}" if i else place)
            for i, table in enumerate(graphs)
        ]
