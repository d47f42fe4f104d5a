"""Matrix Market files."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor._files import FilePath
from ctensor.io._text import Text, writing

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


def write(path: FilePath, tensor: SparseTensor | NDArray[Any]) -> None:
    """Write a matrix or a vector as `general`: symmetry is never guessed."""
    if tensor.ndim not in (1, 2):
        raise ValueError(f"Matrix Market files hold 1 or 2 dimensions, not shape {tensor.shape}")
    if isinstance(tensor, SparseTensor):
        entries = tensor._canonical("coo")
        layout, axes, values = "coordinate", entries._coords(), entries.values
        sizes = [*tensor.shape, len(values)]
    else:
        layout, axes, values, sizes = "array", (), tensor.ravel(order="F"), list(tensor.shape)
    field = _field(values, sparse=bool(axes))
    banner = f"%%MatrixMarket {'matrix' if tensor.ndim == 2 else 'vector'} {layout} {field} general"
    with writing(path) as file:
        file.write(f"{banner}\n{' '.join(map(str, sizes))}\n".encode())
        for start in range(0, len(values), _LINES_AT_ONCE):
            run = slice(start, start + _LINES_AT_ONCE)
            columns = [axis[run] + np.int64(1) for axis in axes]
            columns += _value_columns(values[run], field)
            file.write(_ctensor._print_columns(tuple(columns), len(values[run]), b" "))
