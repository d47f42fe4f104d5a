"""The stages that look each value up among categories or bins."""

import math
import numbers
import reprlib
import warnings
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor import _ctensor
from ctensor.features._errors import CellError, CellTypeError
from ctensor.features._inputs import Table, as_array, as_table, columns_of, is_missing
from ctensor.features._stage import Recipe, Stage, Use, Uses, hashable, utf8
from ctensor.features._steps import Final, refuse, scaled_numbers

_TEXT, _NUMBER = (str, bytes), (numbers.Number, np.bool_)


def _other_spelling(category: Any) -> Any:
    """What tables of another kind hold for the same category."""
    if category is None or category is math.nan:
        return math.nan if category is None else None
    if isinstance(category, bytes):
        with suppress(UnicodeError):
            return category.decode()
    return utf8(category) if isinstance(category, str) else category


class _Feature:
    """One input column: the code of each of its `categories`, and that of an `unknown` value."""

    def __init__(self, feature: Recipe) -> None:
        self.categories = tuple(
            math.nan if key != key else hashable(key) for key in feature["categories"]
        )
        codes = dict(zip(self.categories, map(int, feature["columns"]), strict=True))
        self.codes = {**{_other_spelling(key): code for key, code in codes.items()}, **codes}
        self.unknown = feature["unknown"]
        present = [key for key in self.categories if key is not None and key is not math.nan]
        self._fits: Any = object
        if present and all(isinstance(key, _TEXT) for key in present):
            self._fits, self._expected = _TEXT, "text"
        elif present and all(isinstance(key, _NUMBER) for key in present):
            self._fits, self._expected = _NUMBER, "a number"

    def refuse_misfits(self, values: list[Any], column: int) -> None:
        """7 is no new category where "007" was trained, but a column that was read wrongly."""
        if not all(issubclass(kind, self._fits) for kind in set(map(type, values))):
            for row, value in enumerate(values):
                if not (isinstance(value, self._fits) or is_missing(value)):
                    problem = f"is {reprlib.repr(value)}, expected {self._expected} as in training"
                    raise CellTypeError(row, column, problem)


class _Encoder(Stage):
    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._on_unknown = {"error": "error", "warn": "warn", "ignore": None}[recipe["on_unknown"]]
        self._features = list(map(_Feature, recipe["features"]))

    def connect(self, uses: Uses) -> Uses:
        return {i: Use("categories", one.categories) for i, one in enumerate(self._features)}

    def _find_codes(self, inputs: Any) -> NDArray[np.int32]:
        """A row of codes for each feature."""
        table = as_table(inputs, self.input_width, self.input_names)
        codes = np.empty((len(self._features), table.shape[0]), np.int32)
        for i, (feature, column) in enumerate(zip(self._features, columns_of(table), strict=True)):
            values = list(column) if column.dtype.kind in "mM" else column.tolist()  # not as ints
            try:
                row = _ctensor._find_categories(
                    values, feature.codes, math.nan, feature.unknown, codes[i]
                )
            except TypeError as error:
                row = next((n for n, one in enumerate(values) if not isinstance(one, Hashable)), 0)
                problem = f"is {reprlib.repr(values[row])}, expected a category: {error}"
                raise CellTypeError(row, i, problem) from None
            if row >= 0:
                self._report_unknown(values, row, i)
        return codes

    def _report_unknown(self, values: list[Any], row: int, column: int) -> None:
        feature = self._features[column]
        feature.refuse_misfits(values, column)
        if self._on_unknown == "error":
            known = reprlib.repr(list(feature.categories))
            problem = f"is the unknown category {values[row]!r}, expected one of {known}"
            raise CellError(row, column, problem)
        if self._on_unknown:
            # The same words each time, or Python would remember a warning for every row.
            name = self.input_names[column] if self.input_names else column
            warnings.warn(f"column {name!r} has unknown categories", stacklevel=5)


class Categories(_Encoder):
    """Sets one column for each feature's value, as OneHotEncoder does. Code -1 sets none."""

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._output, self._done = self._steps.fused(0, recipe["single"])

    def origin(self, column: int) -> int | None:
        owners = (i for i, one in enumerate(self._features) if column in one.codes.values())
        return next(owners, None)

    def run(self, inputs: Any) -> Table:
        codes = self._find_codes(inputs)
        matrix = _ctensor._one_hot(codes.reshape(-1), len(codes), self._output)
        return matrix if self._done == self._steps.count else self._finish(matrix, self._done)


class Lookup(_Encoder):
    """Gives the row of `values` that a code names, as OrdinalEncoder and TargetEncoder do."""

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._each = self.width // len(self._features)
        self._values = recipe["values"].reshape(-1, self._each).astype(recipe["dtype"])

    def origin(self, column: int) -> int:
        return column // self._each

    def run(self, inputs: Any) -> Table:
        codes = np.ascontiguousarray(self._find_codes(inputs).T)
        return self._finish(self._values[codes].reshape(len(codes), self.width))


class Bins(Stage):
    """Numbers or marks the bin of each value, as KBinsDiscretizer does, by the inner `edges`."""

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._recipe, self._edges = recipe, recipe["edges"]
        self._ends = np.cumsum([len(edges) + 1 for edges in self._edges])
        self._starts = np.array([0, *self._ends[:-1]], np.int32)[:, None]

    def origin(self, column: int) -> int:
        return int(self._ends.searchsorted(column, "right")) if self._recipe["one_hot"] else column

    def run(self, inputs: Any) -> Table:
        table = as_table(inputs, self.input_width, self.input_names)
        X = as_array(scaled_numbers(table, self._recipe))
        dtype = self._recipe["dtype"] or ("float32" if X.dtype == np.float32 else "float64")
        X = X.astype(dtype, copy=False)
        refuse(X, ~np.isfinite(X), "a finite number")
        pairs = zip(self._edges, X.T, strict=True)
        codes = np.array([edges.searchsorted(column, "right") for edges, column in pairs], np.int32)
        if not self._recipe["one_hot"]:
            return self._finish(codes.T.astype(dtype))
        output, done = self._steps.fused(0, dtype == "float32")
        matrix = _ctensor._one_hot((codes + self._starts).reshape(-1), len(codes), output)
        return matrix if done == self._steps.count else self._finish(matrix, done)
