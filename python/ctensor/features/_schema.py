"""The columns that a featurizer reads, and their types in training."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from ctensor._ctensor import SparseTensor
from ctensor._interop.columns import read_column
from ctensor.features._inputs import Frame, Table, as_fitted, as_table, is_narrow
from ctensor.features._stage import Recipe, Stage, Use, Uses


class Column(NamedTuple):
    """A column of the tables that a Featurizer takes.

    `name` is None if training had no names. `type` is "text", "bool", "int64", "float32",
    "float64", "records", or "mixed" for categories of several types. `categories` is empty unless
    the column is encoded by them.
    """

    name: str | None
    position: int
    type: str
    categories: tuple[Any, ...]


def _type_of_categories(categories: tuple[Any, ...]) -> str:
    present = [key for key in categories if key is not None and key == key]
    kinds = {"text": (str, bytes), "bool": bool, "int64": int, "float64": numbers.Real}
    for name, kind in kinds.items():
        if all(isinstance(key, kind) for key in present):  # type: ignore[arg-type]
            return name
    return "mixed"


def _type_of(use: Use | None, dtype: np.dtype[Any] | None) -> str:
    if dtype is not None and dtype.name in ("bool", "float32"):
        return dtype.name
    if use is None:
        return "float64"
    if use.kind == "categories":
        return _type_of_categories(use.categories)
    return "records" if use.kind == "records" else "text"


class Schema:
    """What is known of the tables that `stage` was trained on.

    The estimators tell how each column is used. Only a sample tells which had dtypes narrower than
    Python's numbers, on which scikit-learn's rounding depends. `of_sample` records that.
    """

    def __init__(self, stage: Stage, sampled: Recipe | None) -> None:
        self._stage = stage
        self._uses: Uses = stage.connect({})
        dtypes = sampled["dtypes"] if sampled else []
        self._everywhere = np.dtype(dtypes) if isinstance(dtypes, str) else None
        pairs = [] if isinstance(dtypes, str) else dtypes
        self._dtypes = {position: np.dtype(name) for position, name in pairs}
        self._widening = dict(sampled["widens"]) if sampled else {}
        self.is_narrow = bool(dtypes)

    def of_sample(self, sample: Any) -> Recipe:
        """Return the `sampled` argument for this sample."""
        table = as_table(sample, self._stage.input_width, self._stage.input_names)
        if not isinstance(table, Frame):
            return {"dtypes": table.dtype.name if is_narrow(table.dtype) else [], "widens": []}
        dtypes = {i: read_column(table[:, i]).dtype for i in table.present()}
        return {
            "dtypes": [[i, dtype.name] for i, dtype in dtypes.items() if is_narrow(dtype)],
            "widens": [[i, when] for i, when in enumerate(table.widening()) if when],
        }

    def as_fitted(self, inputs: Any) -> Table:
        """Return the inputs as a table with the dtypes of training, where they fit those."""
        table = as_table(inputs, self._stage.input_width, self._stage.input_names)
        if isinstance(table, Frame):
            dtypes = self._dtypes or dict.fromkeys(range(table.shape[1]), self._everywhere)
            table.dtypes = {
                table.names[i]: dtype for i, dtype in dtypes.items() if dtype is not None
            }
            table.widens = {table.names[i]: when for i, when in self._widening.items()}
        elif not isinstance(table, SparseTensor) and table.dtype == object:
            if self._everywhere is not None:
                return as_fitted(table, self._everywhere)
            return self.as_fitted(Frame.of(list(table.T), len(table)))
        return table

    def columns(self) -> tuple[Column, ...]:
        """Return the columns that are read."""
        names, columns = self._stage.input_names, []
        for i in self._stage.used():
            use = self._uses.get(i)
            kind = _type_of(use, self._dtypes.get(i, self._everywhere))
            categories = tuple(dict.fromkeys(use.categories)) if use else ()
            columns.append(Column(names[i] if names else None, i, kind, categories))
        return tuple(columns)
