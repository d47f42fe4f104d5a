"""Checking the inputs of `predict` against the model, and cutting them into parts."""

import os
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ctensor._cli._reading import layer_option
from ctensor._cli._scorers import Runs, Scorer
from ctensor._files import FileError, check_unchanged
from ctensor._serving import check_width
from ctensor.io import _h5ad, _svmlight
from ctensor.io._formats import (
    CSV,
    H5AD,
    LINES,
    PARQUET,
    Format,
    MatrixFormat,
    TableFormat,
    find_format,
    outline,
)
from ctensor.io._svmlight_ids import Layout, Mapper, Options, survey
from ctensor.io._tables import Request, TableBatch, Wanted, arrow
from ctensor.io._text import Text, suffixes

PART_BYTES = 16 << 20
BATCH_BYTES = 1 << 20
_NOT_READ = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save the sheet as CSV"),
    **dict.fromkeys((".feather", ".arrow", ".orc", ".avro", ".pkl"), "save the table as Parquet"),
    **dict.fromkeys((".zip", ".zst", ".7z"), "unpack it, or compress it as .gz, .bz2 or .xz"),
}


class Scored(NamedTuple):
    """A batch's outputs, its kept columns, and how many bytes of input it stands for."""

    runs: Runs
    kept: list[Any]
    size: int = 0


@dataclass(frozen=True)
class MatrixPart:
    """A file that holds a matrix."""

    text: Text
    format: MatrixFormat
    shape: tuple[int, ...]
    layer: str | None
    keep: list[str]

    def _kept(self, run: slice) -> list[Any]:
        if not self.keep:
            return []
        columns = map(arrow().array, _h5ad.cell_columns(self.text.path, self.keep, run, self.layer))
        return [one.cast("string") if one.type == arrow().null() else one for one in columns]

    def score(self, scorer: Scorer, names: list[str]) -> Iterator[Scored]:
        """Yield one batch at least."""
        path, start = self.text.path, 0
        check_unchanged(path, self.text.stamp)
        batches = self.format.batches(path, **layer_option(path, self.layer))
        for X in batches if self.shape[0] else [np.zeros(self.shape)]:
            run, size = slice(start, start + X.shape[0]), os.path.getsize(path) * X.shape[0]
            yield Scored(scorer.run(X, names), self._kept(run), size // max(1, self.shape[0]))
            start = run.stop


@dataclass(frozen=True)
class LinesPart:
    """Lines of svmlight, or documents if there is no layout."""

    text: Text
    layout: Layout | None

    def score(self, scorer: Scorer, names: list[str]) -> Iterator[Scored]:
        """Yield the batches, then an empty one that stands for all the bytes."""
        batches: Iterator[Any] = self.text.lines(BATCH_BYTES)
        if self.layout:
            batches = _svmlight.features(self.text, self.layout, scorer.dtype, BATCH_BYTES)
        yield from (Scored(scorer.run(inputs, names), []) for inputs in batches)
        empty: Any = np.zeros((0, self.layout.width)) if self.layout else []
        size = self.text.length() or (self.text.stamp or [0])[0]
        yield Scored(scorer.run(empty, names), [], size)


@dataclass(frozen=True)
class TablePart:
    """A batch of a table. A row may span lines, so only one reader can cut a table."""

    batch: TableBatch
    vectors: bool

    def score(self, scorer: Scorer, names: list[str]) -> Iterator[Scored]:
        """Yield the batch."""
        yield Scored(
            scorer.run_table(self.batch, names, self.vectors), self.batch.kept, self.batch.size
        )


Part = MatrixPart | LinesPart | TablePart


def _request(arguments: Namespace, scorer: Scorer) -> Request:
    named, column = scorer.named, arguments.column
    unnamed = () if named else scorer.unnamed()
    if column is not None:
        wanted = [*named.values(), *unnamed]
        if len(wanted) != 1 and (named or scorer.takes != "tables"):
            raise ValueError(f"--column does not apply: the model reads {len(wanted)} columns")
        named = {column: Wanted("vectors") if scorer.takes == "tables" and not named else wanted[0]}
    keep = tuple(arguments.keep)
    return Request(named, () if named else unnamed, keep, arguments.decimal, arguments.empty_rows)


class _ColumnOrder:
    """Notices a file that is read by position, but whose names show another order."""

    def __init__(self, model: dict[int, str]) -> None:
        self._known = {at: (name, "the model") for at, name in model.items()}

    def check(self, path: str, names: list[str]) -> None:
        present = set(names)
        for at, own in enumerate(names):
            name, source = self._known.setdefault(at, (own, path))
            if name != own and name in present:
                raise FileError(
                    f"{path}: has {own!r} where {source} has {name!r}; "
                    "these columns are read by position, so they must be in the same order"
                )


def _refuse_prose(text: Text, weighted: bool | None) -> None:
    """Say what else the file may be if its first lines are not svmlight."""
    try:
        if text.can_reread():
            survey(text, blocks=1, weighted=weighted)
    except FileError as error:
        if "numeric label" not in str(error):
            raise
        hint = "a table's name ends in .csv or .tsv; for lines of text, give --features"
        raise FileError(f"{error} ({hint})") from None


class Inputs:
    """The input files. Making this checks all that their names and headers show."""

    def __init__(self, arguments: Namespace, scorer: Scorer, mapper: Mapper) -> None:
        self._arguments, self._scorer = arguments, scorer
        self._width = scorer.width if arguments.n_features is None else arguments.n_features
        check_width(scorer.width, (None, self._width), "--n-features")
        paths = map(os.path.abspath, arguments.inputs) if arguments.scheduler else arguments.inputs
        self._files = [(Text.at(path), self._format_of(path)) for path in paths]
        self.size = sum((text.stamp or [0])[0] for text, _ in self._files)
        self._matrices, self._lines, self._layout = {}, {}, None
        self._order = _ColumnOrder(scorer.names_by_position)
        for text, format in self._files:
            if not isinstance(format, TableFormat):
                self._check_kind(text.path, format)
            if isinstance(format, MatrixFormat):
                self._matrices[text] = self._matrix(text, format)
            elif not isinstance(format, TableFormat):
                self._lines[text] = text.split(PART_BYTES)
        if self._lines and scorer.takes == "tables":
            _refuse_prose(next(iter(self._lines)), arguments.weighted)
            options = Options(self._width, arguments.zero_based, arguments.weighted, False)
            texts = [part for parts in self._lines.values() for part in parts]
            self._layout = options.settle(texts, mapper)

    def _format_of(self, path: str) -> Format | None:
        """Go by the name. Text of no known format is a table where nothing else would do."""
        format, scorer = find_format(path), self._scorer
        if (suffix := suffixes(path)[0]) in _NOT_READ:
            raise ValueError(f"{path}: {suffix} files are not read: {_NOT_READ[suffix]}")
        if format is PARQUET and os.path.isdir(path):
            raise ValueError(f"{path} is a folder: give the Parquet files in it")
        has_text = any(wanted.type == "text" for wanted in scorer.named.values())
        needs_table = scorer.takes == "columns" or has_text or self._arguments.column
        return CSV if needs_table and format in (None, LINES) else format

    def _check_kind(self, path: str, format: object) -> None:
        takes, arguments = self._scorer.takes, self._arguments
        if takes != "tables" and (isinstance(format, MatrixFormat) or takes != "documents"):
            wanted = "a table" if takes == "columns" else f"{takes}"
            raise ValueError(f"{path} cannot be given to a model that takes {wanted}")
        if arguments.column or (arguments.keep and format is not H5AD):
            raise ValueError(f"{path} has no named columns for --column or --keep")
        layer_option(path, arguments.layer)

    def _matrix(self, text: Text, format: MatrixFormat) -> MatrixPart:
        layer = self._arguments.layer
        shape = outline(text.path, **layer_option(text.path, layer)).shape
        check_width(self._scorer.width, shape, text.path)
        if self._width not in (None, shape[1]):
            raise ValueError(
                f"{text.path} has {shape[1]} columns, but earlier input has {self._width}"
            )
        self._width = shape[1]
        if format is H5AD:
            self._order.check(text.path, _h5ad.gene_names(text.path, layer))
        return MatrixPart(text, format, shape, layer, self._arguments.keep)

    def _table_parts(self, path: str, format: TableFormat) -> Iterator[Part]:
        request = _request(self._arguments, self._scorer)
        vectors = Wanted("vectors") in request.wanted
        for batch in format.batches(path, request):
            self._order.check(path, batch.names[: len(request.unnamed)])
            yield TablePart(batch, vectors)

    def parts(self) -> Iterator[Part]:
        """Yield the parts in order. Tables are read as their parts are asked for."""
        for text, format in self._files:
            if isinstance(format, TableFormat):
                yield from self._table_parts(text.path, format)
            elif text in self._matrices:
                yield self._matrices[text]
            else:
                yield from (LinesPart(part, self._layout) for part in self._lines[text])


class RowCounter:
    """Notices svmlight that was cut short, which no one part of a long file can."""

    def __init__(self) -> None:
        self._rows = 0

    def add(self, part: Part, rows: int) -> None:
        """Count the rows of a part that is done."""
        if isinstance(part, LinesPart) and part.layout and (text := part.text).stop:
            self._rows = rows + (self._rows if text.start else 0)
            if text.stop == os.path.getsize(text.path):
                header = survey(text, blocks=0, weighted=part.layout.options.weighted).header
                header.check_rows(text.path, self._rows)
