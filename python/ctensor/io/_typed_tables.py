"""Parquet and JSON Lines files, whose values have types of their own."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ctensor._files import FileError, naming_errors, reading
from ctensor.io import _tables
from ctensor.io._tables import NUMBER_TYPES, Request, TableBatch, Typer, Wanted, arrow
from ctensor.io._text import Text

PARQUET_ROWS = 4096
_JSON_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64"}
_SAMPLE_ROWS = 100
# As an Arrow struct, each record would have every key of its batch.
_AS_LISTS = ("records", "mixed")


def parquet_batches(path: str, request: Request) -> Iterator[TableBatch]:
    """Yield the rows, in one batch at least."""
    parquet, typer = arrow("parquet"), Typer(path, request)
    with reading(path) as file, naming_errors(path):
        reader = parquet.ParquetFile(file, buffer_size=_tables.BLOCK_BYTES, pre_buffer=False)
        schema, rows = reader.schema_arrow, reader.metadata.num_rows
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        present = [n for n in schema.names if request.named or n not in index or n in request.keep]
        names = [present[i] for i in request.positions(present)]
        size, distinct = os.path.getsize(path), list(dict.fromkeys(names))
        blocks = reader.iter_batches(PARQUET_ROWS, columns=distinct, use_threads=False)
        for block in blocks if rows else [schema.empty_table()]:
            yield typer(names, list(map(block.column, names)), size * len(block) // max(1, rows))


def _objects(lines: list[str], path: str, before: int) -> Iterator[dict[str, Any]]:
    for row, line in enumerate(lines, before + 1):
        try:
            found, cause = json.loads(line), ""
        except json.JSONDecodeError as error:
            found, cause = None, f" ({error.msg}: character {error.colno})"
        if not isinstance(found, dict):
            raise FileError(
                f"{path}, row {row}: expected a JSON object on each line, found {line!r:.60}{cause}"
            )
        yield found


def _first_values(objects: Iterator[dict[str, Any]], request: Request) -> dict[str, Any]:
    """Return a value of each key, from as few rows as show all that are asked for."""
    values: dict[str, Any] = {}
    asked = len({*request.named, *request.keep})
    for number, found in enumerate(objects, 1):
        values |= {key: value for key, value in found.items() if values.get(key) is None}
        shown = [key for key, value in values.items() if value is not None]
        if number >= _SAMPLE_ROWS and request.likeness(shown) >= asked:
            break
    return values


def _is_null(value: Any, wanted: Wanted) -> bool:
    """json.dumps writes pandas' missing text as NaN."""
    return value is None or (wanted.type == "text" and value != value)


def _json_type(value: Any, wanted: Wanted, kept: bool) -> str | None:
    """Choose the type to parse a key as, so that Arrow infers no dates. None if it is not plain."""
    if wanted.type in _AS_LISTS:
        return None
    if _is_null(value, wanted):
        return "string"
    found = _JSON_TYPES.get(type(value))
    may_have_fractions = found == "int64" and wanted.type.startswith("float") and not kept
    return "float64" if may_have_fractions else found


def _json_columns(lines: list[str], types: dict[str, str | None]) -> dict[str, Any]:
    """Parse the keys that hold plain values; none if a line is bad or a value changes its type."""
    pa, reader = arrow(), arrow("json")
    schema = pa.schema([(name, kind) for name, kind in types.items() if kind])
    content = "\n".join(lines).encode()
    try:
        table = reader.read_json(
            pa.BufferReader(content),
            reader.ReadOptions(use_threads=False, block_size=len(content) + 1),
            reader.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
    except ValueError:
        return {}
    return dict(zip(schema.names, table.columns, strict=True)) if len(table) == len(lines) else {}


def _json_cells(cells: list[Any], wanted: Wanted) -> Any:
    """Make a column. Numbers of several types become text, which is read as in a CSV file."""
    if wanted.type in _AS_LISTS:
        return cells
    cells = [None if _is_null(cell, wanted) else cell for cell in cells]
    with suppress(ValueError, TypeError, OverflowError):
        return arrow().array(cells)
    if wanted.type not in (*NUMBER_TYPES, "unused"):
        return cells
    texts = [cell if isinstance(cell, str | None) else json.dumps(cell) for cell in cells]
    return arrow().array(texts, "string")


def json_batches(path: str, request: Request) -> Iterator[TableBatch]:
    """Yield the rows. The first block shows how the keys are spelled."""
    text, typer, pa = Text.at(path), Typer(path, request), arrow()
    wanted = [*request.wanted, *[Wanted("unused")] * len(request.keep)]
    names: list[str] = []
    with text.naming_errors():
        for lines in text.lines(_tables.BLOCK_BYTES):
            if not (lines := [line for line in lines if line and not line.isspace()]):
                continue
            values = _first_values(_objects(lines, path, typer.rows), request)
            names = names or [list(values)[i] for i in request.positions(list(values))]
            pairs = list(zip(names, wanted, strict=True))
            kept = names[len(request.wanted) :]
            types = {n: _json_type(values.get(n), one, n in kept) for n, one in pairs[::-1]}
            columns = _json_columns(lines, types)
            if rest := [pair for pair in pairs[::-1] if pair[0] not in columns]:
                objects = list(_objects(lines, path, typer.rows))
                for name, one in rest:
                    columns[name] = _json_cells([row.get(name) for row in objects], one)
            size = sum(map(len, lines)) if text.length() else 0
            yield typer(names, [columns[name] for name in names], size)
        if not names:
            blanks = [*map(str, range(len(wanted)))]
            yield typer(blanks, [pa.nulls(0)] * len(wanted), 0)
