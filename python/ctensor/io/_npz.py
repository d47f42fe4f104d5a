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
from ctensor._files import FilePath, replacing
from ctensor.io import _npy

VERSION = 1
COMPRESSED = {"csr": "csr", "csc": "csc", "bsr": "block_sparse"}

_ALIGNMENT = 64  # which .npy headers keep
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, then the lengths of the name and extras
_ZIP64_EXTRA_BYTES = 20
_PADDING = struct.Struct("<HHH")  # the extra field of Android's zipalign: id, length, alignment
_PADDING_ID = 0xD935
_MAX_DEFLATE_RATIO = 1032


class Archive:
    """The arrays of an .npz file, by name."""

    def __init__(self, file: IO[bytes], mapped: bool) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except zipfile.BadZipFile as error:
            raise ValueError(f"not a zip archive, or one that is cut short ({error})") from None
        self._length = os.fstat(file.fileno()).st_size
        self._pages = _npy.map_file(file) if mapped else None
        self._members = {info.filename.removesuffix(".npy"): info for info in self._zip.infolist()}
        if "ctensor_version" in self and (version := self["ctensor_version"].item()) != VERSION:
            raise ValueError(f"has layout version {version}, but this ctensor reads only {VERSION}")
        kind, shape = self["format"].item(), self["shape"]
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

    def open(self, name: str) -> tuple[_npy.Header, IO[bytes]]:
        """Return an array's header, and a stream of its data."""
        info = self._member(name)
        stream = self._zip.open(info)
        return _npy.Header.read(stream, info.file_size), stream

    def __getitem__(self, name: str) -> NDArray[Any]:
        info, pages = self._member(name), self._pages
        if pages is None or info.compress_type != zipfile.ZIP_STORED:
            header, stream = self.open(name)
            with stream:
                return header.read_data(stream)
        pages.seek(info.header_offset)
        local = pages.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        signature, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(local)
        if signature != b"PK\3\4":
            raise ValueError(f"the zip header of '{name}' is damaged")
        pages.seek(name_bytes + extra_bytes, os.SEEK_CUR)
        end = min(pages.tell() + info.file_size, self._length)
        return _npy.Header.read(pages, end).view(pages, pages.tell())  # type: ignore[arg-type]

    def tensor(self) -> SparseTensor:
        """Build and check the whole tensor."""
        name = _npy.decode_name(self["name"].tobytes()) if self._is_named() else None
        values, shape = self["data"], self.shape
        if self.format == "dia":
            return _from_diagonals(values, self["offsets"], shape)
        if self.format == "coo" and "coords" in self:
            return SparseTensor.coo(values, self["coords"].T, shape, name=name)
        if self.format == "coo":
            axes = self["row"], self["col"]
            return SparseTensor("coo", values, {"coords": axes}, shape, name=name)
        indices = {"inner_indices": self["indices"], "outer_indices": self["indptr"]}
        if len(shape) == 1:
            return SparseTensor("csr", values, indices, (1, *shape)).reshape(shape)
        return SparseTensor(COMPRESSED[self.format], values, indices, shape, name=name)

    def _is_named(self) -> bool:
        return "ctensor_version" in self and "name" in self


@contextmanager
def opened(path: FilePath, mapped: bool = False) -> Iterator[Archive]:
    """Open an archive. Errors in the block are taken to be the file's."""
    with open(path, "rb") as file, _npy.naming_errors(path):
        yield Archive(file, mapped)


def _from_diagonals(
    data: NDArray[Any], offsets: NDArray[Any], shape: tuple[int, ...]
) -> SparseTensor:
    """data[d, j] lies in column j of diagonal d. Zeros, and what falls outside, are padding."""
    if data.ndim != 2 or offsets.shape != data.shape[:1] or len(shape) != 2:
        raise ValueError(
            f"diagonals of shape {data.shape} and offsets of shape {offsets.shape} "
            f"do not make a matrix of shape {shape}"
        )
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
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in _members_of(tensor).items():
            entry = _aligned_entry(name, file.tell() if file.seekable() else 0)
            with archive.open(entry, "w", force_zip64=True) as member:
                _npy.write_array(member, array)
