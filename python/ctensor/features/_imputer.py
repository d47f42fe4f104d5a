"""The stage that fills gaps and marks them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor.features._inputs import NAN, NONE, Table, as_array, as_numbers, as_table, find_gaps
from ctensor.features._numbers import Picker
from ctensor.features._stage import Recipe, Stage, Use, Uses
from ctensor.features._steps import (
    Final,
    Steps,
    as_floats,
    is_partly_sparse,
    refuse,
    scaled_numbers,
)

_Array = NDArray[Any]


class Imputer(Stage):
    """Does the work of SimpleImputer and of MissingIndicator.

    It gives the columns `kept`, with `fills` in place of the value `missing`, and then a mark for
    each gap in the columns `marked`. It `reads` "floats", "numbers" in their own dtype,
    "objects" or "anything". With `only_marked`, a gap in any other column is an error.
    """

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._recipe, self._missing = recipe, recipe["missing"]
        self._keep = Picker(recipe["kept"], self.input_width)
        self._mark = Picker(recipe["marked"], self.input_width)
        self._origins = self._keep.kept + self._mark.kept
        self._fills = np.zeros(self.input_width, recipe["dtype"])
        self._fills[recipe["kept"]] = recipe["fills"]
        self._fills_nulls = self._missing is None or self._missing != self._missing
        # For each column, the kind of gap that went through in training and became a category.
        self._passing = np.zeros(self.input_width, np.uint8)
        check = {"name": "refuse_infinity" if self._fills_nulls else "refuse_nan"}
        self._check = Steps([check], self.input_width, None)

    def origin(self, column: int) -> int:
        return self._origins[column]

    def connect(self, uses: Uses) -> Uses:
        mine: Uses = {}
        if self._fills.dtype == object:  # where only gaps matter, any value will do as text
            for i, fill in enumerate(self._fills.tolist()):
                if isinstance(fill, str) or (self._fills_nulls and i not in self._keep.kept):
                    mine[i] = Use("gaps")
        for i, use in uses.items():
            if self._steps.keep_values and i < len(self._keep.kept):
                mine[self._origins[i]] = self._learn(self._origins[i], use)
        return mine

    def _learn(self, column: int, use: Use) -> Use:
        """None and NaN are both filled, unless training took one of them for a category."""
        other, gap = (math.nan, NAN) if self._missing is None else (None, NONE)
        if other in use.categories and self._recipe["reads"] == "objects":
            self._passing[column] = gap
            if self._fills_nulls and self._fills[column] not in use.categories:
                self._fills[column] = other  # then that was the only kind of gap in training
        if self._fills_nulls or use.kind != "categories":
            return use
        return use._replace(categories=(*use.categories, self._missing))

    def run(self, inputs: Any) -> Table:
        table = as_table(inputs, self.input_width, self.input_names)
        X = self._read(table)
        if isinstance(X, SparseTensor):
            if self._missing != 0 and not self._recipe["only_marked"]:
                filled = self._run_sparse(X._canonical("csr"))
                return self._finish(filled, as_dense=is_partly_sparse(table))
            X = X.toarray()
        gaps = self._find(X)
        if self._recipe["only_marked"]:
            new = gaps.copy()
            new[:, self._mark.kept] = False
            refuse(X, new, "a value, since training had no gap in this column")
        parts = []
        if self._keep.kept:
            parts.append(self._keep(np.where(gaps, self._fills_for(X), X) if gaps.any() else X))
        if self._mark.kept or not parts:
            parts.append(self._mark(gaps))
        return self._finish(np.hstack(parts) if len(parts) > 1 else parts[0])

    def _read(self, table: Table) -> _Array | SparseTensor:
        reads = self._recipe["reads"]
        if reads == "objects":
            return as_array(table).astype(object, copy=False)
        if reads == "anything" and not isinstance(table, SparseTensor):
            array = as_array(table)
            return array if array.dtype.kind in "biuf" else array.astype(object, copy=False)
        X = scaled_numbers(table, self._recipe) if reads == "floats" else as_numbers(table)
        self._check.apply(X)
        if isinstance(X, SparseTensor):
            return X if X.dtype.kind == "f" or reads == "numbers" else X.astype(np.float64)
        if self._fills.dtype.kind in "iu" and X.dtype.kind == "f" and reads == "numbers":
            return as_array(table)  # as floats, large integers would lose digits
        return as_floats(X) if reads == "floats" else X

    def _find(self, X: _Array) -> _Array:
        if X.dtype != object:
            return np.asarray(np.isnan(X) if self._fills_nulls else self._missing == X)
        gaps = find_gaps(X)
        nulls = np.zeros_like(X, bool) if gaps is None else (gaps != 0) & (gaps != self._passing)
        if self._fills_nulls:
            return nulls
        refuse(X, nulls, f"a value or {self._missing!r}")
        return np.asarray(self._missing == X)

    def _fills_for(self, X: _Array | SparseTensor) -> _Array:
        return self._fills.astype(X.dtype, copy=False) if X.dtype.kind in "fO" else self._fills

    def _run_sparse(self, X: SparseTensor) -> SparseTensor:
        gaps, parts = self._find(X.values), []
        if self._keep.kept:
            fills = self._fills_for(X)[X.indices["inner_indices"]]
            parts.append(self._keep(X._with_values(np.where(gaps, fills, X.values))))
        if self._mark.kept or not parts:
            parts.append(self._mark(X._with_values(gaps) > 0))
        return _ctensor.hstack(parts)
