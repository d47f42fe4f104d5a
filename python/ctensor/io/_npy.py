"""Arrays in numpy's .npy format, on their own or inside an archive. Nothing is unpickled."""

import io
import math
import os
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ctensor._ctensor import Tensor
from ctensor._files import FilePath, naming_errors, reading, replacing
from ctensor._os import map_file
from ctensor.io import _batches
from ctensor.io._batches import Batch, Outline

_BYTES_AT_ONCE = 1 << 18
_MAX_HEADER_BYTES = 10_000
# A column-major file takes a read for each column of a batch, so its batches are large.
_PANEL_ITEMS = 1 << 23
# A named tensor's name follows its data, where numpy does not look.
_NAME_MARK = b"\x93CTENSOR-NAME\x01"


def encode_name(name: str) -> bytes:
    """Encode any str, lone surrogates and all."""
    return name.encode("utf-8", "surrogatepass")


def decode_name(name: bytes) -> str:
    """Undo `encode_name`."""
    return name.decode("utf-8", "surrogatepass")


class Header(NamedTuple):
    """What the start of an .npy file says."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @classmethod
    def read(cls, file: IO[bytes], end: int) -> "Header":
        """Read a header, and check that its data can lie before the offset `end`."""
        major, minor = npy.read_magic(file)
        if major not in (1, 2, 3) or minor:
            raise ValueError(f"expected .npy version 1.0 to 3.0, found {major}.{minor}")
        length = file.read(2 if major == 1 else 4)  # numpy would read 4 GB before refusing it
        text = file.read(min(int.from_bytes(length, "little"), _MAX_HEADER_BYTES))
        parse = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        header = cls(*parse(io.BytesIO(length + text)))
        if min(header.shape, default=0) < 0:
            raise ValueError(f"an array has the shape {header.shape}")
        if header.dtype.hasobject:
            raise ValueError("holds pickled Python objects, which are never loaded")
        if header.nbytes > end - file.tell():
            raise ValueError(
                f"an array of {header.dtype} with shape {header.shape} needs {header.nbytes} "
                f"bytes, but {end - file.tell()} are left: it is cut short or damaged"
            )
        return header

    @property
    def outline(self) -> Outline:
        """The shape, and the dtype in the machine's byte order."""
        return Outline(self.shape, self.dtype.newbyteorder("="))

    @property
    def nbytes(self) -> int:
        """The length of the data."""
        return math.prod(self.shape) * self.dtype.itemsize

    def view(self, buffer: Any, offset: int = 0) -> NDArray[Any]:
        """Return the array whose data starts at `offset` in `buffer`, sharing it."""
        data = np.frombuffer(buffer, np.uint8, self.nbytes, offset)  # pins a map while it lives
        return np.ndarray(self.shape, self.dtype, data, order="F" if self.fortran_order else "C")

    def read_data(self, file: IO[bytes]) -> NDArray[Any]:
        """Read the data that comes next, in steps, since zipfile makes a copy of each."""
        data = np.empty(self.nbytes, np.uint8)
        for start in range(0, len(data), _BYTES_AT_ONCE):
            step = data[start : start + _BYTES_AT_ONCE]
            if file.readinto(step) != len(step):  # type: ignore[attr-defined]
                raise ValueError("an array's data is cut short")
        return self.view(data)


def write_array(file: IO[bytes], array: NDArray[Any]) -> None:
    """Write an array as numpy.save does, but through `file`, so that a full disk is an OSError."""
    fields = npy.header_data_from_array_1_0(array)
    npy.write_array_header_1_0(file, fields)
    flat = np.ravel(array, "F" if fields["fortran_order"] else "C")
    data = flat.view(np.uint8) if flat.nbytes else b""
    for start in range(0, len(data), _BYTES_AT_ONCE):
        file.write(data[start : start + _BYTES_AT_ONCE])  # type: ignore[arg-type]


def _read_header(file: IO[bytes]) -> Header:
    return Header.read(file, os.fstat(file.fileno()).st_size)


def outline(path: str) -> Outline:
    """Read a file's header."""
    with reading(path) as file, naming_errors(path):
        return _read_header(file).outline


def batches(path: str) -> Iterator[Batch]:
    """Yield the rows. They are read, since a mapped file that shrinks ends the process."""
    with reading(path) as file, naming_errors(path):
        header = _read_header(file)
        (rows, width), start = header.shape, file.tell()
        for run in _batches.dense_runs(header.shape, _PANEL_ITEMS if header.fortran_order else 0):
            count = run.stop - run.start
            if not header.fortran_order:
                yield header._replace(shape=(count, width)).read_data(file)
                continue
            panel = np.empty((width, count), header.dtype)
            for column, items in enumerate(panel):
                file.seek(start + (column * rows + run.start) * header.dtype.itemsize)
                file.readinto(items.view(np.uint8))
            yield from _batches.cut(panel.T)


def load(path: FilePath, mapped: bool = False) -> Tensor:
    """Read or map an .npy file."""
    with reading(path) as file, naming_errors(path):
        header = _read_header(file)
        start = file.tell()
        array = header.view(map_file(file), start) if mapped else header.read_data(file)
        file.seek(start + header.nbytes)
        named = file.read(len(_NAME_MARK)) == _NAME_MARK
        return Tensor(array, name=decode_name(file.read()) if named else None)


def save(path: FilePath, tensor: Tensor) -> None:
    """Write an .npy file. Text is stored at a fixed width, the only way that needs no pickle."""
    array = tensor.numpy()
    if array.dtype.kind in "OT":
        fixed = np.array(array.tolist(), np.str_).reshape(array.shape)
        if fixed.tolist() != array.tolist():
            raise ValueError(".npy files cannot hold strings that end in a NUL character")
        array = fixed
    with replacing(path) as file:
        write_array(file, array)
        if tensor.name is not None:
            file.write(_NAME_MARK + encode_name(tensor.name))
