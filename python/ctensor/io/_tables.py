"""What the readers of tables share: finding the columns that a model wants, and typing them."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctensor._extras import require
from ctensor._files import FileError

BLOCK_BYTES = 1 << 20
NUMBER_TYPES = ("bool", "int64", "float32", "float64")
# What pandas reads as missing, and so what was missing in training.
MISSING = frozenset(
    ("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None")
)
_ARROW_NUMBERS = ("int8", "int16", "int32", "int64", "uint", "halffloat", "float", "double")
# By decimal mark: what may stand between thousands.
_THOUSANDS = {".": r"[, '\x{a0}\x{202f}]", ",": r"[. '\x{a0}\x{202f}]"}
_GROUPED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # a fraction, or a number of thousands


def arrow(module: str = "") -> Any:
    """Import pyarrow, or one of its modules."""
    return require(f"pyarrow.{module}" if module else "pyarrow", "tables")


class Wanted(NamedTuple):
    """A column as a model takes it."""

    type: str  # one of NUMBER_TYPES, "text", "mixed", "records", "vectors" or "unused"
    categories: frozenset[Any] = frozenset()  # the values that it was fitted on; none for documents


class TableBatch(NamedTuple):
    """Some rows of a file, as Arrow arrays. Only what Arrow cannot hold is a list."""

    path: str
    rows_before: int
    size: int  # the bytes of the file that they stand for, where that is known
    names: list[str]  # as the file spells them
    inputs: list[Any]
    kept: list[Any]

    def error(self, row: int, column: object, problem: str) -> FileError:
        """Make the error for a cell. Rows count from 1, below the header."""
        return FileError(
            f"{self.path}, row {self.rows_before + row + 1}: column {column!r} {problem}"
        )


def _folded(name: str) -> str:
    return name.strip().casefold()


def _position(name: str, names: Sequence[str]) -> int:
    found = [i for i, own in enumerate(names) if own == name]
    found = found or [i for i, own in enumerate(names) if own.strip() == name.strip()]
    found = found or [i for i, own in enumerate(names) if _folded(own) == _folded(name)]
    if len(found) != 1:
        count = "several columns named" if found else "no column"
        raise ValueError(f"has {count} {name!r}; its columns are {list(names)!s:.300}")
    return found[0]


@dataclass(frozen=True)
class Request:
    """The columns to read: those that are `named`, or else all but the kept ones, in order."""

    named: dict[str, Wanted] = field(default_factory=dict)
    unnamed: tuple[Wanted, ...] = ()
    keep: tuple[str, ...] = ()
    decimal: str | None = None
    empty_rows: str | None = None

    @property
    def wanted(self) -> list[Wanted]:
        """How each input is to be read."""
        return [*self.named.values(), *self.unnamed]

    def likeness(self, names: Sequence[str]) -> int:
        """Count the names that are asked for."""
        return len({*map(_folded, names)} & {*map(_folded, (*self.named, *self.keep))})

    def positions(self, names: Sequence[str]) -> list[int]:
        """Find the inputs, and then the kept columns, among a file's."""
        kept = [_position(name, names) for name in self.keep]
        if self.named:
            inputs = [_position(name, names) for name in self.named]
            if len(set(inputs)) < len(inputs):
                raise ValueError(f"has one column for two of {list(self.named)!s:.300}")
            return inputs + kept
        inputs = [i for i in range(len(names)) if i not in kept or len(names) == 1]
        if len(inputs) > len(self.unnamed):  # pandas' row numbers, or a delimiter that ends a line
            inputs = [i for i in inputs if names[i].strip()]
        if len(inputs) != len(self.unnamed):
            raise ValueError(
                f"has the columns {[names[i] for i in inputs]!s:.200}, but the model takes "
                f"{len(self.unnamed)}, by position; choose one with --column, or set some aside "
                "with --keep"
            )
        return inputs + kept


class _BadCell(Exception):
    """Its arguments are the row, and what is wrong."""


def _first_failure(convert: Callable[[Any], Any], column: Any) -> int:
    """Find the first row that `convert` refuses, since Arrow does not say."""
    start, stop = 0, len(column)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            convert(column[start:middle])
            start = middle
        except ValueError:
            stop = middle
    return start


def _plain(column: Any) -> Any:
    """Return a column in one piece, without a dictionary, and its text as strings."""
    pa = arrow()
    if isinstance(column, list):
        return column
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if column.type in (pa.large_string(), pa.string_view(), pa.binary()):
        return column.cast(pa.string())
    return column


def _bare(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _as_categories(column: Any, categories: frozenset[Any]) -> Any:
    """Spell each cell of a CSV file as it was fitted, whatever its spaces and accents' form."""
    spellings = {_bare(k): k for k in sorted(k for k in categories if isinstance(k, str))}

    def category(text: str) -> str | None:
        if text in categories:
            return text
        bare = _bare(text)
        if bare in categories:
            return bare
        return spellings.get(bare, None if bare in MISSING else bare)

    encoded = column.dictionary_encode()
    distinct = list(map(category, encoded.dictionary.to_pylist()))
    return arrow().array(distinct, "string").take(encoded.indices)


class Typer:
    """Gives the columns of one file, batch after batch, the types that were asked for.

    `delimiter` is that of a CSV file, in which everything is text.
    """

    def __init__(self, path: str, request: Request, delimiter: str | None = None) -> None:
        self._path, self._request, self._delimiter = path, request, delimiter
        self._decimal = request.decimal if delimiter else "."
        self._groups_digits = bool(delimiter and request.decimal)
        self.rows = 0

    def __call__(self, names: Sequence[str], columns: Sequence[Any], size: int) -> TableBatch:
        """Take the columns that `Request.positions` found, and their names in the file."""
        pa, wanted = arrow(), self._request.wanted
        columns, count = list(map(_plain, columns)), len(wanted)
        batch = TableBatch(self._path, self.rows, size, [name.strip() for name in names], [], [])
        numbers = [i for i in range(count) if wanted[i].type in NUMBER_TYPES]
        for i in numbers:
            columns[i] = _trimmed(columns[i]) if columns[i].type == pa.string() else columns[i]
        if self._decimal is None:
            self._settle_marks([columns[i] for i in numbers])
        for i in range(count):
            try:
                columns[i] = self._typed(columns[i], wanted[i])
            except _BadCell as bad:
                raise batch.error(bad.args[0], batch.names[i], bad.args[1]) from None
        self.rows += len(columns[0])
        return batch._replace(inputs=columns[:count], kept=columns[count:])

    def _settle_marks(self, columns: Sequence[Any]) -> None:
        """Take the marks from the first numbers that can be read only one way.

        Failing those, a point is the decimal mark, except between semicolons.
        """

        def found(pattern: str, but: str = "^$") -> bool:
            pc = arrow("compute")
            hits = (text.filter(_matches(text, pattern)) for text in columns)
            return any(pc.any(pc.invert(_matches(text, but))).as_py() for text in hits)

        if not found("[.,]"):
            return
        for mark in ".,":
            self._groups_digits = found(_with_thousands(mark, rf"[{mark}]\d+"))
            if self._groups_digits or found(rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$", _GROUPED):
                self._decimal = mark
                return
        if self._delimiter != ";" and not found(","):
            self._decimal = "."

    def _typed(self, column: Any, wanted: Wanted) -> Any:
        pa = arrow()
        if isinstance(column, list) and wanted.type in ("text", "vectors"):
            fits = str if wanted.type == "text" else list | dict
            row = next((i for i, v in enumerate(column) if not isinstance(v, fits | None)), 0)
            raise _BadCell(row, f"is {column[row]!r:.60}, expected {wanted.type}")
        if wanted.type not in (*NUMBER_TYPES, "text"):
            if self._delimiter and wanted.type != "unused":
                kind = "values of several types" if wanted.type == "mixed" else wanted.type
                raise _BadCell(0, f"must hold {kind}, which need Parquet or JSON Lines")
            return column
        if column.null_count == len(column):
            return pa.nulls(len(column), "string" if wanted.type == "text" else wanted.type)
        is_text = column.type == pa.string()
        if wanted.type == "text" and is_text:
            loose = self._delimiter and wanted.categories
            return _as_categories(column, wanted.categories) if loose else column
        if wanted.type != "text":
            if is_text:
                return self._numbers(column, wanted.type)
            if pa.types.is_decimal(column.type):
                return self._numbers(column.cast("string"), wanted.type)
            if column.type == pa.bool_() or str(column.type).startswith(_ARROW_NUMBERS):
                return column
        row = arrow("compute").index(column.is_valid(), True).as_py()
        expected = "text" if wanted.type == "text" else "a number"
        raise _BadCell(row, f"is {column[row].as_py()!r:.60} ({column.type}), expected {expected}")

    def _numbers(self, text: Any, type: str) -> Any:
        pc = arrow("compute")
        if self._decimal is None:  # every mark so far could stand between thousands
            row = pc.index(_matches(text, _GROUPED), True).as_py()
            if row >= 0:
                raise _BadCell(
                    row, f"is '{text[row]}', a fraction or thousands; give the mark with --decimal"
                )

        def convert(cells: Any) -> Any:
            if self._groups_digits and self._decimal:
                cells = _ungrouped(cells, self._decimal)
            if self._decimal == ",":
                cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
            return _parsed(cells, type)

        try:
            return convert(text)
        except ValueError:
            row = _first_failure(convert, text)
        expected = {"bool": "true or false", "int64": "an integer"}.get(type, "a number")
        expected += " with a decimal comma, as others have" if self._decimal == "," else ""
        if self._delimiter and self._decimal and not self._groups_digits:
            grouped = _matches(text[row], _with_thousands(self._decimal)).as_py()
            expected += f"; to read thousands, give --decimal {self._decimal}" if grouped else ""
        raise _BadCell(row, f"is {text[row].as_py()!r:.60}, expected {expected}")


def _matches(text: Any, pattern: str) -> Any:
    return arrow("compute").match_substring_regex(text, pattern)


def _trimmed(text: Any) -> Any:
    pa, pc = arrow(), arrow("compute")
    text = pc.utf8_trim(text, " \t\N{NO-BREAK SPACE}")
    return pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)


def _with_thousands(decimal: str, fraction: str = "") -> str:
    """Return the pattern of a number whose digits are in groups."""
    fraction = fraction or rf"([{decimal}]\d*)?"
    return rf"^[+-]?[1-9]\d{{0,2}}({_THOUSANDS[decimal]}\d{{3}})+{fraction}$"


def _ungrouped(text: Any, decimal: str) -> Any:
    pc = arrow("compute")
    bare = pc.replace_substring_regex(text, _THOUSANDS[decimal], "")
    return pc.if_else(_matches(text, _with_thousands(decimal)), bare, text)


def _parsed(text: Any, type: str) -> Any:
    """Parse numbers. pandas writes integers beside gaps as 3.0, and flags as True."""
    pc = arrow("compute")
    try:
        return text.cast("float64" if type == "float32" else type).cast(type)
    except ValueError:
        for word, digit in ("true", "1"), ("false", "0"):
            text = pc.replace_substring_regex(text, f"(?i)^{word}$", digit)
    if type in ("int64", "bool"):
        text = pc.replace_substring_regex(text, r"^\+?(-?\d+)(\.0*)?$", r"\1")
        return text.cast(type)
    return text.cast("float64").cast(type)
