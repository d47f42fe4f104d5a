"""Arrays in numpy's .npy format, on their own or inside an archive. Nothing is unpickled."""

import math
import mmap
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ctensor._ctensor import Tensor
from ctensor._files import FileError, FilePath, replacing

_BYTES_AT_ONCE = 1 << 18
_MAX_HEADER_BYTES = 10_000
# numpy compiles each header as Python, which takes longer than all the rest of mapping a file.
_HEADER = re.compile(
    rb"""\{\s*+(?:(?:
        ['"]descr['"]:\s*+['"](?P<descr>[<>|=]?[A-Za-z]\d*)['"]
        | ['"]fortran_order['"]:\s*+(?P<fortran>True|False)
        | ['"]shape['"]:\s*+\((?P<shape>[\d,\ ]*)\)
    )[\s,]*+){3}\}\s*""",
    re.VERBOSE,
)
# A named tensor's name follows its data, where numpy does not look.
_NAME_MARK = b"\x93CTENSOR-NAME\x01"
# zipfile raises RuntimeError for encrypted members and for features that it lacks.
_DAMAGE = (
    ValueError,
    TypeError,
    OverflowError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def naming_errors(path: FilePath) -> Iterator[None]:
    """Turn whatever numpy, zipfile or a constructor makes of a bad file into one kind of error."""
    try:
        yield
    except FileError:
        raise
    except _DAMAGE as error:
        raise FileError(f"{os.fsdecode(path)}: {str(error) or 'the file ends early'}") from None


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
        length = int.from_bytes(file.read(2 if major == 1 else 4), "little")
        text = file.read(min(length, _MAX_HEADER_BYTES))
        if len(text) < length or not (found := _HEADER.fullmatch(text)) or None in found.groups():
            raise ValueError(f"expected the header of a plain array, found {text.strip()!r:.100}")
        shape = tuple(map(int, found["shape"].replace(b",", b" ").split()))
        header = cls(shape, found["fortran"] == b"True", np.dtype(found["descr"].decode()))
        if header.dtype.hasobject:
            raise ValueError("holds pickled Python objects, which are never loaded")
        if header.nbytes > end - file.tell():
            raise ValueError(
                f"an array of {header.dtype} with shape {header.shape} needs {header.nbytes} "
                f"bytes, but {end - file.tell()} are left: it is cut short or damaged"
            )
        return header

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


def map_file(file: IO[bytes]) -> mmap.mmap:
    """Map the whole of a file, read-only."""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def write_array(file: IO[bytes], array: NDArray[Any]) -> None:
    """Write an array as numpy.save does, but through `file`, so that a full disk is an OSError."""
    fields = npy.header_data_from_array_1_0(array)
    npy.write_array_header_1_0(file, fields)
    flat = np.ravel(array, "F" if fields["fortran_order"] else "C")
    data = flat.view(np.uint8) if flat.nbytes else b""
    for start in range(0, len(data), _BYTES_AT_ONCE):
        file.write(data[start : start + _BYTES_AT_ONCE])  # type: ignore[arg-type]


def load(path: FilePath, mapped: bool) -> Tensor:
    """Read or map an .npy file."""
    with open(path, "rb") as file, naming_errors(path):
        header = Header.read(file, os.fstat(file.fileno()).st_size)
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
