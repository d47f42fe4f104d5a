"""Writing a model's outputs as .csv or .npy.

Each format has `encode`, which turns a batch into bytes or an array and can run on a worker, and
`write`, which takes the encoded batches in order.
"""

import math
import re
import tempfile
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ctensor import _ctensor
from ctensor._serving import Output

_FORMULA_STARTS = ("=", "+", "-", "@", "'", "\t", "\r", "\n")
_NUMBER_OR_DATE = re.compile(r"[.$]?\d[\d\s.,:/%eE+-]*")
_PLAIN_NUMBER = re.compile(r"(0|[1-9]\d{0,10})(\.\d{0,3}[1-9])?")


@lru_cache(maxsize=4096)
def text_cell(text: str) -> bytes:
    """Quote text for CSV, after an apostrophe if a spreadsheet would run or rewrite it."""
    bare = text.lstrip(" ")
    rewritten = _NUMBER_OR_DATE.fullmatch(bare) and not _PLAIN_NUMBER.fullmatch(text)
    if rewritten or bare.startswith(_FORMULA_STARTS):
        text = "'" + text
    if re.search(r'[,;"\t\r\n]|^$|^ | $', text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode()


def _as_matrix(values: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(len(values), math.prod(values.shape[1:]))


class Csv:
    """A header, then a line for each row."""

    @staticmethod
    def _titles(output: Output) -> list[str]:
        count = _as_matrix(output.values).shape[1]
        if count == 1 and not output.classes:
            return [output.name]
        return [f"{output.name}_{key}" for key in output.classes or range(count)]

    @staticmethod
    def _cells(values: NDArray[Any]) -> list[bytes]:
        if values.dtype.kind in "OUT":
            return [b",".join(map(text_cell, row)) for row in values.tolist()]
        columns = tuple(np.ascontiguousarray(values.T))
        return _ctensor._print_columns(columns, len(values), b",").tobytes().splitlines()

    def encode(self, outputs: list[Output]) -> bytes:
        """Return the lines."""
        parts = [self._cells(_as_matrix(output.values)) for output in outputs]
        return b"\n".join([*map(b",".join, zip(*parts, strict=True)), b""])

    def write(self, file: IO[bytes], outline: list[Output], batches: Iterable[bytes]) -> None:
        """Write the header and the batches."""
        titles = [title for output in outline for title in self._titles(output)]
        file.write(b",".join(map(text_cell, titles)) + b"\n")
        for batch in batches:
            file.write(batch)


class Npy:
    """The one output's array, or records with a field for each output."""

    def encode(self, outputs: list[Output]) -> NDArray[Any]:
        """Return the array, with text at the width of this batch's longest."""
        arrays = [o.values.astype(str) if o.values.dtype == object else o.values for o in outputs]
        if len(arrays) == 1:
            return arrays[0]
        fields = [(o.name, a.dtype, a.shape[1:]) for o, a in zip(outputs, arrays, strict=True)]
        records = np.empty(len(arrays[0]), fields)
        for output, array in zip(outputs, arrays, strict=True):
            records[output.name] = array
        return records

    @staticmethod
    def _replay(spool: IO[bytes]) -> Iterator[NDArray[Any]]:
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield np.load(spool)

    def write(self, file: IO[bytes], outline: list[Output], batches: Iterable[Any]) -> None:
        """Spool the batches, since the header needs their number of rows and longest text."""
        empty = self.encode(outline)
        rows, dtype = 0, empty.dtype
        with tempfile.TemporaryFile() as spool:
            for batch in batches:
                np.save(spool, batch)
                rows, dtype = rows + len(batch), np.promote_types(dtype, batch.dtype)
            shape, descr = (rows, *empty.shape[1:]), npy.dtype_to_descr(dtype)
            npy.write_array_header_1_0(
                file, {"descr": descr, "fortran_order": False, "shape": shape}
            )
            for batch in self._replay(spool):
                file.write(batch.astype(dtype).tobytes())
