"""The stages that pass a table's columns on, pick some, or mix them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor.features._inputs import (
    Frame,
    Table,
    as_array,
    as_numbers,
    as_table,
    columns_of,
    is_narrow,
    like_array,
)
from ctensor.features._stage import Recipe, Stage, Uses
from ctensor.features._steps import Final, is_partly_sparse


class Numbers(Stage):
    """Takes a table as it is, ahead of its steps."""

    def connect(self, uses: Uses) -> Uses:
        return uses if self._steps.keep_values else {}

    def run(self, inputs: Any) -> Table:
        return self._finish(as_table(inputs, self.input_width, self.input_names))


class Flatten(Stage):
    """Gives the only column of a table, as numpy.ravel does ahead of a text vectorizer."""

    def connect(self, uses: Uses) -> Uses:
        return uses

    def run(self, inputs: Any) -> Table:
        column: NDArray[Any] = as_table(inputs, 1, self.input_names)[:, 0]
        return column


class Picker:
    """Takes the ascending columns `kept` of a table, at a cost that follows its entries."""

    def __init__(self, kept: NDArray[np.int64], width: int) -> None:
        self.kept: list[int] = kept.tolist()
        self._index, self._takes_all = kept, len(kept) == width
        self._places = np.full(width, -1, np.int32)
        self._places[kept] = np.arange(len(kept))

    def __call__(self, table: Table) -> Any:
        if self._takes_all:
            return table
        if not isinstance(table, SparseTensor):
            return table[:, self._index] if isinstance(table, np.ndarray) else table[:, self.kept]
        table = table._canonical("csr")
        indices = table.indices
        places = self._places[indices["inner_indices"]]
        stays = np.flatnonzero(places >= 0)
        starts = stays.searchsorted(indices["outer_indices"])
        shape = table.shape[0], len(self.kept)
        return SparseTensor.csr(table.values[stays], places[stays], starts, shape)


class Selection(Stage):
    """Keeps the columns `kept`, as the feature selectors do.

    They first make one array of all columns, unless `set_output` asks for a `frame` and they are
    given one of pandas.
    """

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._pick = Picker(recipe["kept"], self.input_width)
        self._frame = recipe.get("frame")

    def origin(self, column: int) -> int:
        return self._pick.kept[column]

    def used(self) -> Iterable[int]:
        return self._pick.kept

    def connect(self, uses: Uses) -> Uses:
        return {self.origin(i): use for i, use in uses.items() if self._steps.keep_values}

    def run(self, inputs: Any) -> Table:
        table = as_table(inputs, self.input_width, self.input_names)
        kept = self._pick(table)
        if isinstance(table, Frame) and (not self._frame or table.is_polars()):
            kept = _in_one_dtype(kept, table)
        return self._finish(kept)


def _in_one_dtype(kept: Frame, whole: Frame) -> Table:
    """Return the `kept` columns as an array of the `whole` table would hold them."""
    if kept.has_sparse_columns():
        if is_partly_sparse(whole[:, whole.present()]):
            return like_array(kept, whole.array_dtype())
        return as_numbers(kept)
    if not any(is_narrow(one.dtype) for one in columns_of(kept)):
        return kept
    values = as_array(kept)
    return (
        values.astype(np.result_type(values, whole.array_dtype()))
        if is_narrow(values.dtype)
        else values
    )


class Projection(Stage):
    """Multiplies by `weights`, which has a row for each input column, as TruncatedSVD does."""

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._weights = recipe["weights"].reshape(self.input_width, self.width)

    def origin(self, column: int) -> None:
        return None

    def run(self, inputs: Any) -> Table:
        X = as_numbers(as_table(inputs, self.input_width, self.input_names))
        return self._finish(np.asarray(X @ self._weights))
