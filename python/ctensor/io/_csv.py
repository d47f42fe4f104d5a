"""CSV and TSV files as people save them. pyarrow parses them, a block of lines at a time."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from ctensor._files import FileError
from ctensor.io import _tables
from ctensor.io._tables import Request, TableBatch, Typer, arrow
from ctensor.io._text import Text, suffixes

MAX_ROW_BYTES = 16 << 20
_TITLE_LINES = 20
_LINE = re.compile(r"([^\r\n]+)(?:\r\n?|\n|$)")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    end: int


def _quotes_first(text: str, delimiter: str) -> str:
    """Move the spaces before a quoted field into it, since parsers would keep its quotes."""
    if f'{delimiter} "' not in text and f'" {delimiter}' not in text:
        return text
    end = f"{re.escape(delimiter)}\r\n"
    opening, inside = f'(?<![^{end}])( *+)"', '([^"]*+(?:""[^"]*+)*+)'
    closing = rf'(?:(") *+(?![^{end}])|\Z)'  # a block may end inside a field
    return re.sub(opening + inside + closing, r'"\1\2\3', text)


def _candidates(top: str, delimiters: str) -> Iterator[_Header]:
    """Yield each way to take one of the first lines for the header."""
    for line in islice(_LINE.finditer(top), _TITLE_LINES):
        ways = []
        for delimiter in delimiters:
            with suppress(csv.Error):
                names = next(csv.reader([_quotes_first(line[1], delimiter)], delimiter=delimiter))
                ways.append(_Header(names, delimiter, line.end()))
        ways = [way for way in ways if len(way.names) > 1] or ways[:1]
        yield from (way for way in ways if any(map(str.strip, way.names)))


def _check_names(names: list[str]) -> None:
    """Where no name is known, make sure that a row or a title is not taken for the header."""
    counted = [name.strip() for name in names if _NUMBER.fullmatch(name)]
    if counted != list(map(str, range(len(counted)))):  # which are pandas' names
        raise ValueError(f"expected a header, found the numbers {counted!s:.100}")
    filled = [name for name in names if name.strip()]
    if len(filled) == 1 and not re.fullmatch(r"\s*\w+\s*", filled[0]):
        raise ValueError(f"is {filled[0]!r:.100} the header? Name the column with --column")


def _below_title(candidates: list[_Header], columns: int) -> _Header:
    """Choose a header by its form: a title has fewer fields than the rows, or only one filled."""
    forms = [(way.delimiter, len(way.names)) for way in candidates]
    common = max(reversed(forms), key=forms.count)
    if common[1] == 1 or forms[0][1] == columns:
        common = forms[0]
    alike = [way for way, form in zip(candidates, forms, strict=True) if form == common]
    return next((way for way in alike if columns == 1 or any(way.names[1:])), alike[0])


def _find_header(top: str, delimiters: str, request: Request) -> _Header:
    candidates = list(_candidates(top, delimiters))
    if not candidates:
        raise ValueError("expected a header, but it is empty")
    best = max(candidates, key=lambda way: request.likeness(way.names))
    if not request.likeness(best.names):
        best = _below_title(candidates, len(request.unnamed))
    request.positions(best.names)
    if not request.named and not request.keep:
        _check_names(best.names)
    return best


class _Parser:
    """Parses the rows below one header into columns of text."""

    def __init__(self, path: str, header: _Header, request: Request, typer: Typer) -> None:
        self._path, self._header, self._request, self._typer = path, header, request, typer
        self.positions = request.positions(header.names)
        # A row that is too long, and that the parser reaches unless a quote is still open.
        self._sentinel = "\0" + header.delimiter * len(header.names)

    def parse(self, text: str) -> Any:
        """Return a table, or None if the text ends inside quotes."""
        pa, reader, delimiter, misfits = arrow(), arrow("csv"), self._header.delimiter, []
        text = _quotes_first(text, delimiter)

        def set_aside(row: Any) -> str:
            if row.text.strip(" \t" + delimiter):
                misfits.append(row)
            return "skip"

        content = f"{text}\n{self._sentinel}\n".encode()
        names = list(map(str, range(len(self._header.names))))
        table = reader.read_csv(
            pa.BufferReader(content),
            reader.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            reader.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            reader.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        if not misfits or misfits.pop().text != self._sentinel:
            return None
        if misfits:
            row = misfits[0]
            raise FileError(
                f"{self._path}, row {self._typer.rows + row.number}: has {row.actual_columns} "
                f"fields, but the header has {row.expected_columns}: {row.text!r:.100}"
            )
        if '"' in text and table.num_rows < text.count("\n"):
            self._refuse_stray_quotes(text)
        if len(names) == 1:  # blank lines were skipped, so an empty field was in quotes and is data
            spaces = arrow("compute").match_substring_regex(table.column(0), r"\A[ \t]+\z")
            return self._without_empty(table, spaces)
        table = self._without_headers(table)
        return self._without_empty(table, self._rows_of(table, [""] * len(names)))

    def _refuse_stray_quotes(self, text: str) -> None:
        """A quote that merely starts a field would take in the rows up to the next quote."""
        rows = csv.reader(io.StringIO(text, ""), delimiter=self._header.delimiter, strict=True)
        try:
            before = 0
            for row in rows:
                before += bool(row)
        except csv.Error as error:
            if "expected after" in str(error):  # and not the csv module's own limit on a field
                raise self.unclosed(before) from None

    def unclosed(self, rows: int = 0) -> FileError:
        """Make the error for a quote that opens some rows further on."""
        return FileError(
            f"{self._path}, from row {self._typer.rows + rows + 1}: a quote is never closed, "
            "or text follows the closing one"
        )

    def _rows_of(self, table: Any, cells: list[str]) -> Any:
        """Mark the rows that are these cells."""
        pc, found = arrow("compute"), True
        for column, cell in zip(table.columns, cells, strict=True):
            found = pc.and_(found, pc.equal(pc.utf8_trim_whitespace(column), cell.strip()))
            if not pc.any(found).as_py():
                break
        return found

    def _without_headers(self, table: Any) -> Any:
        """Drop the headers of joined files, unless they could be rows of numbers."""
        pc, names = arrow("compute"), self._header.names
        if _NUMBER.fullmatch(names[-1]) or not pc.any(again := self._rows_of(table, names)).as_py():
            return table
        return table.filter(pc.invert(again))

    def _without_empty(self, table: Any, empty: Any) -> Any:
        """Drop the empty rows that spreadsheets write, unless they could be data."""
        pc, choice = arrow("compute"), self._request.empty_rows
        if choice == "score" or not pc.any(empty).as_py():
            return table
        if choice is None and len(self._request.wanted) == table.num_columns:
            raise FileError(
                f"{self._path}, row {self._typer.rows + pc.index(empty, True).as_py() + 1}: every "
                "field is empty, so it is a blank row, or one of missing values; give "
                "--empty-rows skip or --empty-rows score"
            )
        return table.filter(pc.invert(empty))


def _unpadded_column(column: Any) -> Any:
    """Drop the space after the delimiter, from a column that has it in every row."""
    pc = arrow("compute")
    if not pc.all(pc.starts_with(column, " ")).as_py():
        return column
    return pc.utf8_slice_codeunits(column, 1)


def batches(path: str, request: Request) -> Iterator[TableBatch]:
    """Yield the rows, in one batch at least."""
    text = Text.at(path)
    blocks, inputs = text.decoded(_tables.BLOCK_BYTES), len(request.wanted)
    with text.naming_errors():
        top = next(blocks, "")
        header = _find_header(top, ",;\t|" if suffixes(path)[0] == ".csv" else "\t,;|", request)
        typer = Typer(path, request, header.delimiter)
        parser, held = _Parser(path, header, request, typer), ""
        names = [header.names[i] for i in parser.positions]
        # A space after the header's delimiter is the writer's, unless the model was fitted on it.
        padded = [
            i for i, name in enumerate(names) if name[:1] == " " and name not in request.named
        ]
        for block in chain([top[header.end :]], blocks):
            if (table := parser.parse(held := held + block)) is not None:
                columns = [table.column(i) for i in parser.positions]
                for i in {*padded, *range(inputs, len(columns))}:
                    columns[i] = _unpadded_column(columns[i])
                yield typer(names, columns, len(held) if text.length() else 0)
                held = ""
            elif len(held) > MAX_ROW_BYTES:
                break
        if held:
            raise parser.unclosed()
