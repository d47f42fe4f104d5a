"""Matrix Market files."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor, Tensor
from ctensor._files import FilePath
from ctensor.io import _batches, _spill
from ctensor.io._batches import Batch, Outline
from ctensor.io._text import SIGNATURE, Text, writing

MAX_LINE_BYTES = 16 << 20
_LINES_AT_ONCE = 1 << 16
_FIELDS = {"b": "integer", "i": "integer", "u": "integer", "f": "real", "c": "complex"}


def read(
    path: FilePath, sink: Callable[[SparseTensor], object] | None = None
) -> SparseTensor | NDArray[Any]:
    """Read a file. `sink` takes the entries of a coordinate file as they come, leaving none."""
    text = Text.at(path)
    with text.naming_errors():
        expected_bytes = 0 if sink else text.length()
        return _ctensor._read_mtx(text.blocks(max_line=MAX_LINE_BYTES), expected_bytes, sink)


def load(path: FilePath, mapped: bool = False) -> SparseTensor | Tensor:
    """Read a file. Text is never mapped."""
    content = read(path)
    return content if isinstance(content, SparseTensor) else Tensor(content)


class _SeenEnough(BaseException):
    """Stops the parser. It is no Exception, so that it is not taken for a fault of the file."""


def _stop_at(entries: SparseTensor) -> None:
    raise _SeenEnough(Outline(entries.shape, entries.dtype))


def outline(path: str) -> Outline:
    """Read the first block of a coordinate file, or the whole of an array file."""
    try:
        array = read(path, _stop_at)
    except _SeenEnough as stop:
        return Outline(*stop.args[0])
    return Outline(array.shape, array.dtype)


def batches(path: str) -> Iterator[Batch]:
    """Yield the rows. Entries come in any order, so they pass through temporary files."""
    with tempfile.TemporaryFile() as file:
        rest = read(path, partial(_spill.append, file))
        if isinstance(rest, SparseTensor):
            yield from _spill.in_row_order(file, rest.dtype, range(rest.shape[0]), rest.shape[1])
        else:
            yield from _batches.cut(rest)


def _field(values: NDArray[Any], sparse: bool) -> str:
    if values.dtype.kind not in _FIELDS:
        raise TypeError(f"Matrix Market files hold numbers, not {values.dtype}")
    if sparse and values.dtype == np.bool_ and values.all():
        return "pattern"
    if values.dtype.kind == "u" and values.max(initial=0) > np.iinfo(np.int64).max:
        return "unsigned-integer"
    return _FIELDS[values.dtype.kind]


def _value_columns(values: NDArray[Any], field: str) -> list[NDArray[Any]]:
    """Reals are read as float64, so narrower ones are written as the doubles that they equal."""
    if field in ("real", "complex"):
        parts = [values.real, values.imag] if field == "complex" else [values]
        return [np.ascontiguousarray(part, np.float64) for part in parts]
    return [] if field == "pattern" else [np.ascontiguousarray(values)]


def save(path: FilePath, tensor: SparseTensor | Tensor) -> None:
    """Write a matrix or a vector as `general`: symmetry is never guessed."""
    if tensor.ndim not in (1, 2):
        raise ValueError(f"Matrix Market files hold 1 or 2 dimensions, not shape {tensor.shape}")
    if isinstance(tensor, SparseTensor):
        entries = tensor._canonical("coo")
        layout, axes, values = "coordinate", entries._coords(), entries.values
        sizes = [*tensor.shape, len(values)]
    else:
        layout, axes, values = "array", (), tensor.numpy().ravel(order="F")
        sizes = list(tensor.shape)
    field = _field(values, sparse=bool(axes))
    banner = f"%%MatrixMarket {'matrix' if tensor.ndim == 2 else 'vector'} {layout} {field} general"
    with writing(path) as file:
        file.write(f"{banner}\n% {SIGNATURE}\n{' '.join(map(str, sizes))}\n".encode())
        for start in range(0, len(values), _LINES_AT_ONCE):
            run = slice(start, start + _LINES_AT_ONCE)
            columns = [axis[run] + np.int64(1) for axis in axes]
            columns += _value_columns(values[run], field)
            file.write(_ctensor._print_columns(tuple(columns), len(values[run]), b" "))
