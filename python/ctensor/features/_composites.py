"""The stages that are made of other stages, and the way from any recipe to its stage."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor.features._encoders import Bins, Categories, Lookup
from ctensor.features._errors import CellError
from ctensor.features._imputer import Imputer
from ctensor.features._inputs import (
    NEVER,
    Frame,
    Table,
    as_array,
    as_sparse,
    as_table,
    columns_or_sparse,
    is_narrow,
    like_array,
)
from ctensor.features._numbers import Flatten, Numbers, Projection, Selection
from ctensor.features._sources import Documents, Records
from ctensor.features._stage import Recipe, Stage, Use, Uses
from ctensor.features._steps import Final


class Chain(Stage):
    """Feeds the `first` stage's result to the `second`, which also does the chain's steps."""

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        second = recipe["second"]
        self._first = first = build(recipe["first"], None)
        self._second = build({**second, "steps": second["steps"] + recipe["steps"]}, final)
        self.takes, self.input_width = first.takes, first.input_width
        self.input_names = first.input_names

    def origin(self, column: int) -> int | str | None:
        between = self._second.origin(column) if self._second.takes == "tables" else 0
        return self._first.origin(between) if isinstance(between, int) else None

    def used(self) -> Iterable[int]:
        return self._first.used()

    def connect(self, uses: Uses) -> Uses:
        return self._first.connect(self._second.connect(uses))

    def run(self, inputs: Any) -> Table:
        between = self._first.run(inputs)
        try:
            return self._second.run(between)
        except CellError as error:
            column = error.column if self._second.takes == "tables" else 0
            raise self._first.traced(error._in_column(column)) from None


class _Stacked(Stage):
    """Sets the results of its `parts` side by side. In a `frame`, each keeps its dtype."""

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        parts, steps = recipe["parts"], recipe["steps"]
        self._leaves_steps_to_parts = bool(final) and self._steps.keep_values
        if self._leaves_steps_to_parts:
            parts = [{**part, "steps": part["steps"] + steps} for part in parts]
        self._parts = [build(p, final if self._leaves_steps_to_parts else None) for p in parts]
        self._starts = [0, *accumulate(part.width for part in self._parts)]
        self._frame = recipe.get("frame")
        if self._starts[-1] != self.width:
            raise ValueError(f"its parts have {self._starts[-1]} columns, expected {self.width}")

    def _in_input(self, part: int, column: int | str | None) -> int | str | None:
        """Where the input has what is `column` to a part."""
        return column

    def origin(self, column: int) -> int | str | None:
        part = bisect_right(self._starts, column) - 1
        return self._in_input(part, self._parts[part].origin(column - self._starts[part]))

    def used(self) -> Iterable[int]:
        found = {self._in_input(i, c) for i, part in enumerate(self._parts) for c in part.used()}
        return sorted(column for column in found if isinstance(column, int))

    def connect(self, uses: Uses) -> Uses:
        uses = uses if self._steps.keep_values else {}
        needs = []
        for part, start in zip(self._parts, self._starts, strict=False):
            own = {at - start: use for at, use in uses.items() if 0 <= at - start < part.width}
            needs.append(part.connect(own))
        mine: dict[Any, Use] = {}
        for i, need in enumerate(needs):
            for column, use in need.items():
                at = self._in_input(i, column)
                mine[at] = use.beside(mine[at]) if at in mine else use
        if any(use.kind == "gaps" for use in mine.values()):  # another part may want numbers
            for i, (part, need) in enumerate(zip(self._parts, needs, strict=True)):
                for at in {self._in_input(i, c) for c in part.used() if c not in need}:
                    if at in mine and mine[at].kind == "gaps":
                        del mine[at]
        return mine

    def _stack(self, tables: list[Any]) -> Table:
        if self._leaves_steps_to_parts:
            return _ctensor.hstack(tables) if len(tables) > 1 else tables[0]
        any_sparse = any(isinstance(table, SparseTensor) for table in tables)
        if any_sparse:
            return self._finish(_ctensor.hstack([*map(self._as_sparse, tables, self._starts)]))
        if self._frame:
            return self._finish(_joined(tables).moved_to(self._frame))
        if any(isinstance(table, Frame) and table.has_sparse_columns() for table in tables):
            dtypes = (one if one.kind in "biuf" else float for one in map(_stacked_dtype, tables))
            return self._finish(like_array(_joined(tables), np.result_type(*dtypes)))
        return self._finish(np.hstack(list(map(_as_stacked, tables))))

    def _as_sparse(self, table: Table, start: int) -> SparseTensor:
        try:
            return as_sparse(table)
        except CellError as error:
            raise self.traced(error._in_column(start + error.column)) from None


def _joined(tables: list[Table]) -> Frame:
    columns = [column for table in tables for column in columns_or_sparse(table)]
    widening = [when for table in tables for when in _widening(table)]
    return Frame.of(columns, tables[0].shape[0]).with_widening(widening)


def _widening(table: Table) -> list[int]:
    return table.widening() if isinstance(table, Frame) else [NEVER] * table.shape[1]


def _stacked_dtype(table: Table) -> np.dtype[Any]:
    """What numpy.hstack makes of numbers. Where pandas gives it objects, those count as float64."""
    if not isinstance(table, Frame):
        return table.dtype
    dtypes = table.column_dtypes()
    if dtypes == {np.dtype(bool)}:
        return dtypes.pop()
    if table.shape[1] == 1:  # a lone sparse column takes the type of its fill, a Python number
        return np.dtype(float) if table.has_sparse_columns() else dtypes.pop()
    if table.has_sparse_columns():
        return np.result_type(*dtypes)
    mixed = np.dtype(bool) in dtypes and not table.is_polars()
    return np.dtype(float) if mixed else table.array_dtype()


def _as_stacked(table: Table) -> NDArray[Any]:
    if not isinstance(table, Frame):
        return as_array(table)
    values = as_array(table.with_widening([NEVER] * table.shape[1]))
    widens = is_narrow(values.dtype) and _stacked_dtype(table) == np.float64
    return values.astype(np.float64) if widens else values


class Union(_Stacked):
    """Gives every part the whole input, as FeatureUnion does."""

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        first = self._parts[0]
        self.takes, self.input_width = first.takes, first.input_width
        self.input_names = next(
            (part.input_names for part in self._parts if part.input_names), None
        )

    def run(self, inputs: Any) -> Table:
        if all(part.takes == "tables" for part in self._parts):
            inputs = as_table(inputs, self.input_width, self.input_names)
        elif isinstance(inputs, Iterator):
            inputs = list(inputs)
        return self._stack([part.run(inputs) for part in self._parts])


class Columns(_Stacked):
    """Gives each part its selection of a table, as ColumnTransformer does.

    A selection is a list of positions, or one position for a part that takes a bare column.
    """

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._selections = recipe["selections"]

    def _in_input(self, part: int, column: int | str | None) -> int | None:
        selection: int | list[int] = self._selections[part]
        if isinstance(selection, int):
            return selection
        if len(selection) == 1:
            return selection[0]
        return selection[column] if isinstance(column, int) else None

    def run(self, inputs: Any) -> Table:
        table = as_table(inputs, self.input_width, self.input_names)
        results = []
        for i, (part, selection) in enumerate(zip(self._parts, self._selections, strict=True)):
            try:
                results.append(part.run(table[:, selection]))
            except CellError as error:
                raise error._in_column(self._in_input(i, error.column)) from None
        return self._stack(results)


_KINDS: dict[str, type[Stage]] = {
    "bins": Bins,
    "categories": Categories,
    "chain": Chain,
    "columns": Columns,
    "documents": Documents,
    "flatten": Flatten,
    "imputer": Imputer,
    "lookup": Lookup,
    "numbers": Numbers,
    "projection": Projection,
    "records": Records,
    "selection": Selection,
    "union": Union,
}


def build(recipe: Recipe, final: Final) -> Stage:
    """Return the stage that `recipe` describes."""
    return _KINDS[recipe["kind"]](recipe, final)
