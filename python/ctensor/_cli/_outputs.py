"""Writing a model's outputs, after any kept columns, as .csv, .parquet or .npy.

Each format has `encode`, which prepares a batch and can run on a worker, and `write`, which takes
the encoded batches in order. There is always one at least, if only to give the columns.
"""

import csv
import io
import math
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ctensor import _ctensor
from ctensor._serving import Output
from ctensor.io._tables import arrow

Kept = dict[str, Any]  # Arrow arrays

_ROW_GROUP_BYTES = 4 << 20
_FORMULA_STARTS = ("=", "+", "-", "@", "'", "\t", "\r", "\n")
_NUMBER_OR_DATE = re.compile(r"[.$]?\d[\d\s.,:/%eE+-]*")
_PLAIN_NUMBER = re.compile(r"(0|[1-9]\d{0,10})(\.\d{0,3}[1-9])?")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]|^$|^ | $')  # whichever separator a spreadsheet expects


def _quoted(text: str) -> bytes:
    if not _NEEDS_QUOTES.search(text):
        return text.encode()
    csv.writer(cell := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="").writerow([text])
    return cell.getvalue().encode()


@lru_cache(maxsize=4096)
def text_cell(text: str) -> bytes:
    """Quote text for CSV, after an apostrophe if a spreadsheet would run or rewrite it."""
    bare = text.lstrip(" ")
    rewritten = _NUMBER_OR_DATE.fullmatch(bare) and not _PLAIN_NUMBER.fullmatch(text)
    return _quoted("'" + text if rewritten or bare.startswith(_FORMULA_STARTS) else text)


def kept_cell(value: object) -> bytes:
    """Quote a kept value. It is a key to join on, so only a formula gets an apostrophe."""
    text = "" if value is None else str(value)
    is_formula = text.lstrip(" ").startswith(_FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(text)
    return _quoted("'" + text if is_formula else text) if text else b""


def _as_matrix(values: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _distinct(titles: list[str]) -> list[str]:
    title, count = Counter(titles).most_common(1)[0]
    if count > 1:
        raise ValueError(f"two columns would be named {title!r}; change --keep or --select")
    return titles


def _titles(outputs: list[Output], kept: Kept) -> list[str]:
    """Name the columns of a flat table."""
    titles = list(kept)
    for name, values, classes in outputs:
        count = _as_matrix(values).shape[1]
        is_single = count == 1 and not classes
        titles += [name] if is_single else [f"{name}_{key}" for key in classes or range(count)]
    return _distinct(titles)


class Csv:
    """A header, then a line for each row."""

    @staticmethod
    def _cells(values: NDArray[Any]) -> list[bytes]:
        if values.dtype.kind in "OUT":
            return [b",".join(map(text_cell, map(str, row))) for row in values.tolist()]
        columns = tuple(np.ascontiguousarray(values.T))
        return _ctensor._print_columns(columns, len(values), b",").tobytes().splitlines()

    def encode(self, outputs: list[Output], kept: Kept) -> tuple[list[str], bytes]:
        """Return the titles and the lines."""
        parts = [list(map(kept_cell, column.to_pylist())) for column in kept.values()]
        parts += [self._cells(_as_matrix(output.values)) for output in outputs]
        return _titles(outputs, kept), b"\n".join([*map(b",".join, zip(*parts, strict=True)), b""])

    def write(self, file: IO[bytes], batches: Iterable[tuple[list[str], bytes]]) -> None:
        """Write the header and the batches."""
        for number, (titles, lines) in enumerate(batches):
            if number == 0:
                file.write(b",".join(map(text_cell, titles)) + b"\n")
            file.write(lines)


def _conformed(table: Any, schema: Any) -> Any:
    """Give a batch the types of the first, unless that would change a kept value."""
    for at, (field, column) in enumerate(zip(schema, table.columns, strict=True)):
        if column.type == field.type:
            continue
        cast = None
        with suppress(ValueError, NotImplementedError):
            cast = column.cast(field.type)
        if cast is None or (column.type == "string" and not cast.cast("string").equals(column)):
            raise ValueError(
                f"--keep {field.name} changes from {field.type} to {column.type}, which one "
                "Parquet file cannot hold; write .csv"
            )
        table = table.set_column(at, field, cast)
    return table


class Parquet:
    """The columns that a CSV file would have, each with its own type."""

    def encode(self, outputs: list[Output], kept: Kept) -> Any:
        """Return an Arrow table."""
        pa, columns = arrow(), list(kept.values())
        for column in chain.from_iterable(_as_matrix(output.values).T for output in outputs):
            is_text = column.dtype.kind in "OUT"
            columns.append(pa.array(map(str, column), "string") if is_text else pa.array(column))
        return pa.table(columns, _titles(outputs, kept))

    def write(self, file: IO[bytes], batches: Iterator[Any]) -> None:
        """Gather the batches into row groups."""
        pa, group = arrow(), [next(batches)]
        schema, size = group[0].schema, group[0].nbytes
        with arrow("parquet").ParquetWriter(file, schema) as writer:
            for table in batches:
                if size >= _ROW_GROUP_BYTES:
                    writer.write_table(pa.concat_tables(group))
                    group, size = [], 0
                group.append(_conformed(table, schema))
                size += table.nbytes
            writer.write_table(pa.concat_tables(group))


def _kept_array(name: str, column: Any) -> NDArray[Any]:
    if column.null_count or column.type.num_fields:
        found = "a null" if column.null_count else column.type
        raise ValueError(f"--keep {name} has {found}, which .npy cannot hold; write .parquet")
    array: NDArray[Any] = column.to_numpy(zero_copy_only=False)
    return array


class Npy:
    """The one output's array, or records with a field for each output."""

    def encode(self, outputs: list[Output], kept: Kept) -> NDArray[Any]:
        """Return the array, with text at the width of this batch's longest."""
        names = _distinct([*kept, *(output.name for output in outputs)])
        arrays = [*map(_kept_array, kept, kept.values()), *(output.values for output in outputs)]
        arrays = [array.astype(str) if array.dtype == object else array for array in arrays]
        if len(arrays) == 1:
            return arrays[0]
        fields = [(name, a.dtype, a.shape[1:]) for name, a in zip(names, arrays, strict=True)]
        records = np.empty(len(arrays[0]), fields)
        for name, array in zip(names, arrays, strict=True):
            records[name] = array
        return records

    @staticmethod
    def _replay(spool: IO[bytes]) -> Iterator[NDArray[Any]]:
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield np.load(spool)

    def write(self, file: IO[bytes], batches: Iterator[Any]) -> None:
        """Spool the batches, since the header needs their number of rows and longest text."""
        first = next(batches)
        rows, dtype = 0, first.dtype
        with tempfile.TemporaryFile() as spool:
            for batch in chain([first], batches):
                np.save(spool, batch)
                rows, dtype = rows + len(batch), np.promote_types(dtype, batch.dtype)
            shape, descr = (rows, *first.shape[1:]), npy.dtype_to_descr(dtype)
            npy.write_array_header_1_0(
                file, {"descr": descr, "fortran_order": False, "shape": shape}
            )
            for batch in self._replay(spool):
                file.write(batch.astype(dtype).tobytes())


Writer = Csv | Parquet | Npy
