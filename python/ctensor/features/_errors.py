"""Errors that say which cell of the inputs is at fault."""

import re
from typing import Any, Self


class CellError(ValueError):
    """A value of the inputs cannot be taken.

    `row` counts from 0. `column` is a name, a position if there were no names in training, or None
    if the inputs are one column. `problem` ends a sentence: "is nan, expected a finite number".
    """

    def __init__(self, row: int, column: Any, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        if self.column is None:
            return f"inputs[{self.row}] {self.problem}"
        return f"row {self.row} of column {self.column!r} {self.problem}"

    def _in_column(self, column: Any) -> Self:
        return type(self)(self.row, column, self.problem)


class CellTypeError(CellError, TypeError):
    """The value is of the wrong type."""


def located(error: Exception) -> Exception:
    """Return an error of the extension as a CellError, if its message starts with a row."""
    if found := re.fullmatch(r"row (\d+) has (\S+) in column (\d+)(, .*)", str(error)):
        return CellError(int(found[1]), int(found[3]), f"is {found[2]}{found[4]}")
    if isinstance(error, TypeError) and (
        found := re.fullmatch(r"inputs\[(\d+)\] (.*)", str(error))
    ):
        return CellTypeError(int(found[1]), None, found[2])
    return error
