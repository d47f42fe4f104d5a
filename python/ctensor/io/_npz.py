"""Sparse tensors in scipy's .npz format.

Ours add the members `ctensor_version` and, for a named tensor, `name`. They are stored without
compression, and padded so that every array starts on a cache line of the file.
"""

import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._files import FilePath, naming_errors, reading, replacing
from ctensor._os import map_file
from ctensor.io import _batches, _npy
from ctensor.io._batches import Batch, Outline, check_last_pointer, check_length

VERSION = 1
COMPRESSED = {"csr": "csr", "csc": "csc", "bsr": "block_sparse"}

_ALIGNMENT = 64  # which .npy headers keep
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, then the lengths of the name and extras
_ZIP64_EXTRA_BYTES = 20
_PADDING = struct.Struct("<HHH")  # the extra field of Android's zipalign: id, length, alignment
_PADDING_ID = 0xD935
_MAX_DEFLATE_RATIO = 1032
_MAX_NOTE_BYTES = 1 << 16  # of the members that hold the version, the format and the shape


class Archive:
    """The arrays of an .npz file, by name."""

    def __init__(self, file: IO[bytes], mapped: bool) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except zipfile.BadZipFile as error:
            raise ValueError(f"not a zip archive, or one that is cut short ({error})") from None
        self._length = os.fstat(file.fileno()).st_size
        self._pages = map_file(file) if mapped else None
        self._members = {info.filename.removesuffix(".npy"): info for info in self._zip.infolist()}
        self._opened: dict[str, tuple[_npy.Header, Any]] = {}
        version = self._note("ctensor_version").item() if "ctensor_version" in self else VERSION
        if version != VERSION:
            raise ValueError(f"has layout version {version}, but this ctensor reads only {VERSION}")
        kind, shape = self._note("format").item(), self._note("shape")
        self.format: str = kind.decode("ascii") if isinstance(kind, bytes) else kind
        if self.format not in (*COMPRESSED, "coo", "dia"):
            raise ValueError(
                f"expected format csr, csc, bsr, coo or dia, found {self.format!r:.40}"
            )
        if shape.ndim != 1 or (shape.size and shape.dtype.kind not in "iu"):
            raise ValueError(f"expected a shape of integers, found {shape!r:.80}")
        self.shape: tuple[int, ...] = tuple(shape.tolist())

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def _member(self, name: str) -> zipfile.ZipInfo:
        if name not in self:
            raise ValueError(
                f"expected a sparse matrix, but found no array '{name}' among "
                f"{sorted(self._members)!s:.200}"
            )
        info = self._members[name]
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"'{name}' is neither stored nor deflated")
        ratio = 1 if info.compress_type == zipfile.ZIP_STORED else _MAX_DEFLATE_RATIO
        if info.header_offset < 0 or info.file_size > ratio * (self._length - info.header_offset):
            raise ValueError(f"'{name}' declares {info.file_size} bytes, more than the file holds")
        return info

    def _note(self, name: str) -> NDArray[Any]:
        if (size := self._member(name).file_size) > _MAX_NOTE_BYTES:
            raise ValueError(f"'{name}' has {size} bytes; expected a few")
        return self._read(name)

    def _open(self, name: str) -> tuple[_npy.Header, Any]:
        """Return an array's header, and a stream of its data or their offset in the map."""
        info, pages = self._member(name), self._pages
        if pages is None or info.compress_type != zipfile.ZIP_STORED:
            stream = self._zip.open(info)
            return _npy.Header.read(stream, info.file_size), stream
        pages.seek(info.header_offset)
        local = pages.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        signature, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(local)
        if signature != b"PK\3\4":
            raise ValueError(f"the zip header of '{name}' is damaged")
        pages.seek(name_bytes + extra_bytes, os.SEEK_CUR)
        end = min(pages.tell() + info.file_size, self._length)
        return _npy.Header.read(pages, end), pages.tell()  # type: ignore[arg-type]

    def header(self, name: str) -> _npy.Header:
        """Return an array's header, with none of its data read yet."""
        if name not in self._opened:
            self._opened[name] = self._open(name)
        return self._opened[name][0]

    def _read(self, name: str) -> NDArray[Any]:
        self.header(name)
        header, data = self._opened.pop(name)
        return header.view(self._pages, data) if isinstance(data, int) else header.read_data(data)

    def stream(self, name: str) -> _batches.Stream:
        """Open a one-dimensional array of an archive that is not mapped."""
        header, data = self._open(name)
        return _batches.Stream(
            name, header.shape, lambda _, count: header._replace(shape=(count,)).read_data(data)
        )

    def _check_lengths(self) -> None:
        """Compare the arrays' headers, so that none is inflated in vain."""
        data = self.header("data").shape
        if len(data) != {"bsr": 3, "dia": 2}.get(self.format, 1):
            raise ValueError(f"'data' has shape {data}, which format {self.format} cannot have")
        if self.format == "coo" and "coords" in self:
            if (found := self.header("coords").shape) != (len(self.shape), data[0]):
                raise ValueError(f"'coords' has shape {found}, but 'data' has {data[0]} items")
            return
        for name in {"coo": ("row", "col"), "dia": ("offsets",)}.get(self.format, ("indices",)):
            check_length(name, self.header(name).shape, data[0], "the length of 'data'")
        if self.format in COMPRESSED:
            lines = self.shape[self.format == "csc"] if len(self.shape) > 1 else 1
            lines //= max(1, data[1]) if self.format == "bsr" else 1
            check_length("indptr", self.header("indptr").shape, lines + 1, f"shape {self.shape}")

    def tensor(self) -> SparseTensor:
        """Build and check the whole tensor."""
        self._check_lengths()
        read, shape = self._read, self.shape
        name = _npy.decode_name(read("name").tobytes()) if self._is_named() else None
        if self.format == "dia":
            return _from_diagonals(read("data"), read("offsets"), shape)
        if self.format == "coo" and "coords" in self:
            return SparseTensor.coo(read("data"), read("coords").T, shape, name=name)
        if self.format == "coo":
            axes = read("row"), read("col")
            return SparseTensor("coo", read("data"), {"coords": axes}, shape, name=name)
        check_last_pointer(pointers := read("indptr"), self.header("data").shape[0])
        values = read("data")
        indices = {"inner_indices": read("indices"), "outer_indices": pointers}
        if len(shape) == 1:
            return SparseTensor("csr", values, indices, (1, *shape)).reshape(shape)
        return SparseTensor(COMPRESSED[self.format], values, indices, shape, name=name)

    def _is_named(self) -> bool:
        return "ctensor_version" in self and "name" in self


@contextmanager
def _opened(path: FilePath, mapped: bool = False) -> Iterator[Archive]:
    """Open an archive. Errors in the block are taken to be the file's."""
    with reading(path) as file, naming_errors(path):
        yield Archive(file, mapped)


def load(path: FilePath, mapped: bool = False) -> SparseTensor:
    """Read or map a file."""
    with _opened(path, mapped) as archive:
        return archive.tensor()


def outline(path: str) -> Outline:
    """Read the headers that give the shape and dtype."""
    with _opened(path) as archive:
        return Outline(archive.shape, archive.header("data").outline.dtype)


def batches(path: str) -> Iterator[Batch]:
    """Yield the rows. Blocks and diagonals are read whole."""
    with _opened(path) as archive:
        if archive.format not in ("csr", "csc") and "row" not in archive:
            yield from _batches.cut(archive.tensor())
            return
        indices = ("row", "col") if archive.format == "coo" else ("indices", "indptr")
        streams = [archive.stream(name) for name in ("data", *indices)]
        matrix = Outline(archive.shape, archive.header("data").outline.dtype)
        yield from _batches.streamed(archive.format, streams, matrix)


def _from_diagonals(
    data: NDArray[Any], offsets: NDArray[Any], shape: tuple[int, ...]
) -> SparseTensor:
    """data[d, j] lies in column j of diagonal d. Zeros, and what falls outside, are padding."""
    if len(shape) != 2:
        raise ValueError(f"diagonals cannot make a tensor of shape {shape}")
    diagonal, col = np.nonzero(data[:, : shape[1]])
    row = col - offsets.astype(np.int64, casting="same_kind")[diagonal]
    inside = (row >= 0) & (row < shape[0])
    coords = np.column_stack([row[inside], col[inside]])
    return SparseTensor.coo(data[diagonal, col][inside], coords, shape).asformat("csr")


def _members_of(tensor: SparseTensor) -> dict[str, NDArray[Any]]:
    kind = "bsr" if tensor.format == "block_sparse" else tensor.format
    members = {
        "ctensor_version": np.array([VERSION], np.int64),
        "format": np.array(kind.encode()),
        "shape": np.array(tensor.shape, np.int64),
        "_is_array": np.array(True),
        "data": tensor.values,
    }
    if tensor.name is not None:
        members["name"] = np.frombuffer(_npy.encode_name(tensor.name), np.uint8)
    if kind != "coo":
        indices = tensor.indices
        return members | {"indices": indices["inner_indices"], "indptr": indices["outer_indices"]}
    if tensor.ndim == 2:
        return members | dict(zip(("row", "col"), tensor._coords(), strict=True))
    return members | {"coords": tensor.indices["coo_indices"].T}


def _aligned_entry(name: str, offset: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(f"{name}.npy")
    used = offset + _LOCAL_HEADER.size + len(entry.filename) + _PADDING.size + _ZIP64_EXTRA_BYTES
    padding = -used % _ALIGNMENT
    entry.extra = _PADDING.pack(_PADDING_ID, 2 + padding, _ALIGNMENT) + bytes(padding)
    return entry


def save(path: FilePath, tensor: SparseTensor) -> None:
    """Write an .npz file. Equal tensors give equal files."""
    indices = {"coords": tensor._coords()} if tensor.format == "coo" else tensor.indices
    try:
        SparseTensor(tensor.format, tensor.values, indices, tensor.shape)
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"the index arrays were overwritten after this tensor was made: {error}"
        ) from None
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in _members_of(tensor).items():
            entry = _aligned_entry(name, file.tell() if file.seekable() else 0)
            with archive.open(entry, "w", force_zip64=True) as member:
                _npy.write_array(member, array)
