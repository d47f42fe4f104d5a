"""The stages that are made of other stages, and the way from any recipe to its stage."""

import reprlib
from collections.abc import Iterator
from typing import Any

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor.features._inputs import Frame, Table, as_table
from ctensor.features._sources import Categories, Documents, Numbers, Records, TableStage
from ctensor.features._stage import Recipe, Stage


class Chain(Stage):
    """Feeds the `first` stage's matrix to the `second`."""

    def __init__(self, recipe: Recipe, final: bool) -> None:
        super().__init__(recipe, final)
        self._first = build(recipe["first"], final=False)
        self._second = build(recipe["second"], final=False)
        self.takes = self._first.takes

    def run(self, inputs: Any) -> SparseTensor:
        return self._reweigh(self._second.run(self._first.run(inputs)))


class _Stacked(Stage):
    """Sets the matrices of its `parts` side by side."""

    def __init__(self, recipe: Recipe, final: bool) -> None:
        super().__init__(recipe, final)
        self._parts = [build(part, final and not self._steps) for part in recipe["parts"]]
        if (width := sum(part.width for part in self._parts)) != self.width:
            raise ValueError(f"its parts have {width} columns in all, expected {self.width}")

    def _stack(self, matrices: list[SparseTensor]) -> SparseTensor:
        stacked = _ctensor.hstack(matrices)
        return self._reweigh(stacked) if self._steps else stacked


class Union(_Stacked):
    """Gives every part the whole input, as FeatureUnion does."""

    def __init__(self, recipe: Recipe, final: bool) -> None:
        super().__init__(recipe, final)
        self.takes = self._parts[0].takes

    def run(self, inputs: Any) -> SparseTensor:
        if isinstance(inputs, Iterator):
            inputs = list(inputs)
        return self._stack([part.run(inputs) for part in self._parts])


class Columns(_Stacked, TableStage):
    """Gives each part its selection of a table, as ColumnTransformer does.

    A selection is a list of positions, or one position for a part that takes a bare column.
    """

    def __init__(self, recipe: Recipe, final: bool) -> None:
        super().__init__(recipe, final)
        self._selections = recipe["selections"]

    def run(self, inputs: Any) -> SparseTensor:
        table = as_table(inputs, *self._columns)
        matrices = []
        for part, selection in zip(self._parts, self._selections, strict=True):
            selected = table[:, selection]
            try:
                matrices.append(part.run(selected))
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"in {_name_columns(table, selection)}: {error}") from None
        return self._stack(matrices)


def _name_columns(table: Table, selection: int | list[int]) -> str:
    names = table.names if isinstance(table, Frame) else range(table.shape[1])
    if isinstance(selection, int):
        return f"column {names[selection]!r}"
    return f"columns {reprlib.repr([names[i] for i in selection])}"


_KINDS: dict[str, type[Stage]] = {
    "categories": Categories,
    "chain": Chain,
    "columns": Columns,
    "documents": Documents,
    "numbers": Numbers,
    "records": Records,
    "union": Union,
}


def build(recipe: Recipe, final: bool) -> Stage:
    """Return the stage that `recipe` describes."""
    return _KINDS[recipe["kind"]](recipe, final)
