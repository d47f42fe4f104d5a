"""What the formats share to give a matrix's rows in batches, in order and in bounded memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor.io import _spill
from ctensor.io._spill import BATCH_SIZE

Batch = SparseTensor | NDArray[Any]  # CSR, or rows of a dense file


class Outline(NamedTuple):
    """What a file's header says about its matrix."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Stream:
    """A stored one-dimensional array, which `read(start, count)` is asked for in order."""

    def __init__(
        self, name: str, shape: tuple[int, ...], read: Callable[[int, int], NDArray[Any]]
    ) -> None:
        if len(shape) != 1:
            raise ValueError(f"'{name}' must have one dimension, not shape {shape}")
        self.name, self.length, self.left, self._read = name, shape[0], shape[0], read

    def take(self, count: int) -> NDArray[Any]:
        """Return the next `count` items."""
        if not 0 <= count <= self.left:
            raise ValueError(
                f"the indices call for {count} more of '{self.name}'; {self.left} are left"
            )
        self.left -= count
        return self._read(self.length - self.left - count, count)

    def finish(self) -> None:
        """Refuse items that nothing took."""
        if self.left:
            raise ValueError(f"'{self.name}' has {self.left} more items than the rest calls for")


def check_length(name: str, shape: Sequence[int], length: int, reason: str) -> None:
    """Refuse an array by its header, before its data is read or inflated."""
    if tuple(shape) != (length,):
        raise ValueError(f"'{name}' has shape {tuple(shape)}; expected ({length},) from {reason}")


def check_last_pointer(pointers: Any, entries: int) -> None:
    """Refuse row pointers that do not span the entries, before those are read."""
    if pointers[-1] != entries:
        raise ValueError(f"'indptr' ends at {pointers[-1]}, but 'data' has {entries} items")


def _compressed_lines(streams: Sequence[Stream], count: int, length: int) -> Iterator[SparseTensor]:
    """Yield the `count` rows of a CSR matrix, or the columns of a CSC one as rows."""
    values, inner, outer = streams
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


def _entries_of_columns(streams: Sequence[Stream], shape: Sequence[int]) -> Iterator[SparseTensor]:
    first = 0
    for columns in _compressed_lines(streams, shape[1], shape[0]):
        entries = columns.asformat("coo")
        col, row = entries._coords()
        yield SparseTensor("coo", entries.values, {"coords": (row, col + np.int64(first))}, shape)
        first += columns.shape[0]


def _entries(streams: Sequence[Stream], shape: Sequence[int]) -> Iterator[SparseTensor]:
    while count := min(BATCH_SIZE, streams[0].left):
        values, row, col = (stream.take(count) for stream in streams)
        yield SparseTensor("coo", values, {"coords": (row, col)}, shape)
    for stream in streams:
        stream.finish()


def streamed(format: str, streams: Sequence[Stream], matrix: Outline) -> Iterator[SparseTensor]:
    """Yield the rows of "csr" or "csc" (data, indices, indptr), or of "coo" (data, row, col)."""
    rows, width = matrix.shape
    if format == "csr":
        yield from _compressed_lines(streams, rows, width)
        return
    with tempfile.TemporaryFile() as file:
        read = _entries if format == "coo" else _entries_of_columns
        for entries in read(streams, matrix.shape):
            _spill.append(file, entries)
        yield from _spill.in_row_order(file, matrix.dtype, range(rows), width)


def dense_runs(shape: Sequence[int], size: int = 0) -> Iterator[slice]:
    """Cut a dense matrix into runs of rows with about `size` items."""
    step = max(1, (size or BATCH_SIZE) // max(1, shape[1]))
    return (slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step))


def row_runs(X: SparseTensor, size: int) -> Iterator[slice]:
    """Cut a CSR matrix into runs of at most `size` rows and, unless a row has more, entries."""
    pointers, start = X.indices["outer_indices"], 0
    while start < X.shape[0]:
        ahead = pointers[start + 1 : start + 1 + size] - pointers[start]
        stop = start + max(1, int(np.searchsorted(ahead, size, side="right")))
        yield slice(start, stop)
        start = stop


def cut(matrix: Batch) -> Iterator[Batch]:
    """Yield the rows of a matrix that is in memory."""
    if isinstance(matrix, SparseTensor):
        rows = matrix.asformat("csr")
        return (rows[run] for run in row_runs(rows, BATCH_SIZE))
    return (matrix[run] for run in dense_runs(matrix.shape))


def regrouped(
    blocks: Iterable[Any], rows: int, length: Callable[[Any], int]
) -> Iterator[list[tuple[Any, slice]]]:
    """Yield the runs of consecutive blocks that make up each batch of `rows` rows."""
    parts, missing = [], rows
    for block in blocks:
        start = 0
        while start < length(block):
            run = slice(start, min(start + missing, length(block)))
            parts.append((block, run))
            start, missing = run.stop, missing - (run.stop - start)
            if not missing:
                yield parts
                parts, missing = [], rows
    if parts:
        yield parts
