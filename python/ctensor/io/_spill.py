"""Putting entries in row order in bounded memory, by way of temporary files."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor

BATCH_SIZE = 1 << 19  # entries plus rows
_MAX_PARTS = 64  # open files, of which macOS allows 256


def _record(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("row", np.int64), ("col", np.int64), ("value", dtype)])


def append(file: IO[bytes], entries: SparseTensor) -> None:
    """Add the entries of a COO matrix to a spill file."""
    records = np.empty(len(entries.values), _record(entries.dtype))
    records["row"], records["col"] = entries._coords()
    records["value"] = entries.values
    file.write(records.data)


def _read(file: IO[bytes], record: np.dtype[Any], count: int) -> NDArray[Any]:
    return np.frombuffer(file.read(count * record.itemsize), record)


def _deal(file: IO[bytes], record: np.dtype[Any], first: int, step: int, parts: list[Any]) -> None:
    """Move each record to the part for its run of `step` rows."""
    while len(records := _read(file, record, BATCH_SIZE)):
        owners = ((records["row"] - first) // step).astype(np.uint8)
        ordered = records.take(np.argsort(owners, kind="stable"))
        ends = np.cumsum(np.bincount(owners, minlength=len(parts)))
        for part, (start, stop) in zip(parts, pairwise([0, *ends]), strict=True):
            part.write(ordered[start:stop].data)
    file.truncate(0)


def in_row_order(
    file: IO[bytes], dtype: np.dtype[Any], rows: range, width: int
) -> Iterator[SparseTensor]:
    """Yield `rows` as CSR batches, from a spill file that holds their entries in any order."""
    record = _record(dtype)
    count = file.tell() // record.itemsize
    file.seek(0)
    if count + len(rows) <= BATCH_SIZE or len(rows) == 1:
        records = _read(file, record, count)
        axes = records["row"] - rows.start, records["col"]
        entries = SparseTensor("coo", records["value"], {"coords": axes}, (len(rows), width))
        yield entries.asformat("csr")
        return
    step = -(-len(rows) // min(_MAX_PARTS, 2 * (count + len(rows)) // BATCH_SIZE))
    runs = [rows[start : start + step] for start in range(0, len(rows), step)]
    with ExitStack() as stack:
        parts = [stack.enter_context(tempfile.TemporaryFile()) for _ in runs]
        _deal(file, record, rows.start, step, parts)
        for part, run in zip(parts, runs, strict=True):
            yield from in_row_order(part, dtype, run, width)
            part.close()
