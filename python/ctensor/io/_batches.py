"""The rows of an .npz, .npy or .mtx matrix in batches, in order and in bounded memory."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._files import FileError
from ctensor.io import _mtx, _npy, _npz, _spill
from ctensor.io._formats import format_of, load
from ctensor.io._spill import BATCH_SIZE


class Outline(NamedTuple):
    """What a file's header says about its matrix."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class _SeenEnough(Exception):
    pass


def _stop_at(entries: SparseTensor) -> None:
    raise _SeenEnough(Outline(entries.shape, entries.dtype))


def _any_outline(path: str) -> Outline:
    kind = format_of(path)
    if kind == "npz":
        with _npz.opened(path) as archive:
            return Outline(archive.shape, archive.open("data")[0].dtype.newbyteorder("="))
    try:
        tensor = _mtx.read(path, _stop_at) if kind == "mtx" else load(path, mmap=True)
    except _SeenEnough as stop:
        return Outline(*stop.args[0])
    return Outline(tensor.shape, tensor.dtype.newbyteorder("="))


def outline(path: str) -> Outline:
    """Read as little of a file as gives its matrix's shape and dtype."""
    found = _any_outline(path)
    if len(found.shape) != 2 or min(found.shape) < 0 or found.dtype.kind not in "biufc":
        raise FileError(
            f"{path}: expected a numeric matrix, found {found.dtype} of shape {found.shape}"
        )
    return found


class _Stream:
    """A one-dimensional array of an archive, read from start to end."""

    def __init__(self, archive: _npz.Archive, name: str) -> None:
        self._name, (self._header, self._file) = name, archive.open(name)
        if len(self._header.shape) != 1:
            raise ValueError(f"'{name}' must have one dimension, not shape {self._header.shape}")
        self.left = self._header.shape[0]

    def take(self, count: int) -> NDArray[Any]:
        if not 0 <= count <= self.left:
            raise ValueError(
                f"the indices call for {count} more of '{self._name}'; {self.left} are left"
            )
        self.left -= count
        return self._header._replace(shape=(count,)).read_data(self._file)

    def finish(self) -> None:
        if self.left:
            raise ValueError(f"'{self._name}' has {self.left} more items than the rest calls for")


def _compressed_lines(archive: _npz.Archive, count: int, length: int) -> Iterator[SparseTensor]:
    """Yield the `count` rows of a CSR archive, or the columns of a CSC one as rows."""
    streams = values, inner, outer = [_Stream(archive, n) for n in ("data", "indices", "indptr")]
    pointers, line = outer.take(1), 0
    if pointers[0] != 0:
        raise ValueError(f"'indptr' must start at 0, not {pointers[0]}")
    while line < count:
        if len(pointers) == 1:
            pointers = np.append(pointers, outer.take(min(BATCH_SIZE // 8, count - line)))
        ahead = pointers - pointers[0]
        lines = max(1, int(np.searchsorted(ahead[1:], BATCH_SIZE, side="right")))
        entries = int(ahead[lines])
        try:
            batch = SparseTensor.csr(
                values.take(entries), inner.take(entries), ahead[: lines + 1], (lines, length)
            )
        except (ValueError, IndexError) as error:
            raise ValueError(f"counting from item {line} of 'indptr': {error}") from None
        yield batch
        pointers, line = pointers[lines:], line + lines
    for stream in streams:
        stream.finish()


def _spill_columns(archive: _npz.Archive, file: IO[bytes]) -> None:
    first = 0
    for columns in _compressed_lines(archive, archive.shape[1], archive.shape[0]):
        entries = columns.asformat("coo")
        col, row = entries._coords()
        axes = row, col + np.int64(first)
        _spill.append(file, SparseTensor("coo", entries.values, {"coords": axes}, archive.shape))
        first += columns.shape[0]


def _spill_coordinates(archive: _npz.Archive, file: IO[bytes]) -> None:
    streams = [_Stream(archive, name) for name in ("data", "row", "col")]
    while count := min(BATCH_SIZE, streams[0].left):
        values, row, col = (stream.take(count) for stream in streams)
        _spill.append(file, SparseTensor("coo", values, {"coords": (row, col)}, archive.shape))
    for stream in streams:
        stream.finish()


def row_runs(X: SparseTensor, size: int) -> Iterator[slice]:
    """Cut a CSR matrix into runs of at most `size` rows and, unless a row has more, entries."""
    pointers, start = X.indices["outer_indices"], 0
    while start < X.shape[0]:
        ahead = pointers[start + 1 : start + 1 + size] - pointers[start]
        stop = start + max(1, int(np.searchsorted(ahead, size, side="right")))
        yield slice(start, stop)
        start = stop


def _cut(tensor: Any) -> Iterator[Any]:
    """Yield the rows of a matrix that is already loaded or mapped."""
    if isinstance(tensor, SparseTensor):
        rows = tensor.asformat("csr")
        yield from (rows[run] for run in row_runs(rows, BATCH_SIZE))
        return
    step = max(1, BATCH_SIZE // max(1, tensor.shape[1]))
    for start in range(0, tensor.shape[0], step):
        yield np.asarray(tensor)[start : start + step]


def batches(path: str) -> Iterator[SparseTensor | NDArray[Any]]:
    """Yield every row of the file's matrix, as CSR or, from a dense file, as they are."""
    (rows, width), dtype = outline(path)
    kind = format_of(path)
    with tempfile.TemporaryFile() as file:
        if kind == "npy":
            yield from _cut(_npy.load(path, mapped=True))
        elif kind == "mtx":
            rest = _mtx.read(path, partial(_spill.append, file))
            spilled = _spill.in_row_order(file, dtype, range(rows), width)
            yield from spilled if isinstance(rest, SparseTensor) else _cut(rest)
        else:
            with _npz.opened(path) as archive:
                if archive.format == "csr":
                    yield from _compressed_lines(archive, rows, width)
                elif archive.format == "csc" or "row" in archive:
                    spill = _spill_columns if archive.format == "csc" else _spill_coordinates
                    spill(archive, file)
                    yield from _spill.in_row_order(file, dtype, range(rows), width)
                else:
                    yield from _cut(archive.tensor())
