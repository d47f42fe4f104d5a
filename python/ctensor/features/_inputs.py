"""Reading batches out of lists, numpy, pandas and Arrow, without importing the last two."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._interop import is_sparse, sparse


def _column_names(inputs: Any) -> list[Any] | None:
    """The names of the columns of an Arrow table, a data frame, a dict or a record array."""
    if isinstance(inputs, np.ndarray):
        return None if inputs.dtype.names is None else list(inputs.dtype.names)
    if isinstance(inputs, Mapping):
        return list(inputs)
    # Asking the type keeps a data frame's columns from passing for attributes.
    for attribute in ("column_names", "columns"):
        if hasattr(type(inputs), attribute):
            names = getattr(inputs, attribute)
            return list(names.tolist() if hasattr(names, "tolist") else names)
    return None


def as_items(inputs: Any, what: str) -> Iterable[Any]:
    """Return the Python objects in a batch of `what`, such as "documents"."""
    if type(inputs) is list:
        return inputs
    if isinstance(inputs, (str, bytes, bytearray)):
        raise TypeError(
            f"inputs must be a list of {what}, not the single string {reprlib.repr(inputs)}: "
            "put it in a list"
        )
    if len(shape := getattr(inputs, "shape", (0,))) != 1:
        raise ValueError(f"inputs has shape {shape}, expected one column of {what}")
    if isinstance(inputs, (Mapping, Set)) or not isinstance(inputs, Iterable):
        raise TypeError(f"inputs must be a list of {what}, not {type(inputs).__name__}")
    if getattr(getattr(inputs, "dtype", None), "storage", None) == "pyarrow":
        column: Any = getattr(inputs, "array", inputs)
        inputs = column.__arrow_array__()  # pandas' own way is far slower for a few items
    if hasattr(type(inputs), "to_pylist"):
        inputs = inputs.to_pylist()
    elif hasattr(inputs, "__array__"):
        inputs = (inputs if isinstance(inputs, np.ndarray) else column_array(inputs)).tolist()
    items: Iterable[Any] = inputs
    return items


def column_array(column: Any) -> NDArray[Any]:
    """Return a table's column with NaN for a missing number, as scikit-learn sees it."""
    if isinstance(column, (list, tuple)):
        return np.fromiter(column, object, len(column))
    dtype: Any = getattr(column, "dtype", None)
    if hasattr(dtype, "na_value") and dtype.kind in "biuf":
        column = column.to_numpy(dtype=object, na_value=np.nan)
    return np.asarray(getattr(column, "array", column))  # numpy is slow to size up a Series


class Frame:
    """Some of the named columns of a table, indexed as a matrix is: [:, i] and [:, [i, j]]."""

    def __init__(self, source: Any, rows: int, names: Sequence[Any], present: Set[Any]) -> None:
        self._source, self._present = source, present
        self.names = names
        self.shape = (rows, len(names))

    def with_names(self, names: Sequence[Any]) -> "Frame":
        """Return those columns of the table. One that it lacks is an error only once it is used."""
        return Frame(self._source, self.shape[0], names, self._present)

    def __getitem__(self, key: tuple[slice, int | list[int]]) -> Any:
        if isinstance(key[1], list):
            return self.with_names([self.names[i] for i in key[1]])
        name = self.names[key[1]]
        if name not in self._present:
            found = reprlib.repr(sorted(self._present, key=str))
            raise ValueError(f"inputs has no column {name!r}, only {found}")
        return self._source[name]


Table: TypeAlias = Frame | SparseTensor | NDArray[Any]


class _NamedRows:
    """The columns of a list of dicts, such as a JSON request holds."""

    def __init__(self, rows: list[Any]) -> None:
        self._rows = rows

    def __getitem__(self, name: Any) -> list[Any]:
        for position, row in enumerate(self._rows):
            if not isinstance(row, Mapping) or name not in row:
                found = f"inputs[{position}] is {reprlib.repr(row)}"
                raise ValueError(f"{found}, expected a dict with the key {name!r}")
        return [row[name] for row in self._rows]


def _count_rows(columns: Mapping[Any, Any]) -> int:
    for name, column in columns.items():
        if isinstance(column, (str, bytes)) or not hasattr(column, "__len__"):
            raise TypeError(
                f"inputs[{name!r}] is {reprlib.repr(column)}, expected a list of values"
            )
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns of inputs differ in length: {lengths}")
    return max(lengths.values(), default=0)


def _read_table(inputs: Any, width: int) -> Table:
    if isinstance(inputs, (Frame, SparseTensor)):
        return inputs
    if (names := _column_names(inputs)) is not None:
        if len(present := set(names)) < len(names):
            repeated = Counter(names).most_common(1)[0][0]
            raise ValueError(f"inputs has several columns named {repeated!r}")
        count = _count_rows(inputs) if isinstance(inputs, Mapping) else len(inputs)
        return Frame(inputs, count, names, present)
    if is_sparse(inputs):
        return sparse(inputs)
    if hasattr(inputs, "__array__"):
        return np.asarray(inputs)
    rows = list(as_items(inputs, "rows"))
    if rows and isinstance(rows[0], Mapping):
        return Frame(_NamedRows(rows), len(rows), list(rows[0]), rows[0].keys())
    return _stack_rows(rows, width)


def _check_row(row: Any, position: int, width: int) -> None:
    if isinstance(row, (str, bytes, Mapping)) or not hasattr(row, "__len__") or len(row) != width:
        raise ValueError(
            f"inputs[{position}] is {reprlib.repr(row)}, expected a row of {width} values"
        )


def _stack_rows(rows: list[Any], width: int) -> NDArray[Any]:
    if not (set(map(type, rows)) <= {list, tuple} and set(map(len, rows)) <= {width}):
        for position, row in enumerate(rows):
            _check_row(row, position, width)
    cells = np.fromiter(chain.from_iterable(rows), object, len(rows) * width)
    return cells.reshape(len(rows), width)


def as_table(inputs: Any, width: int, names: Sequence[str] | None) -> Table:
    """Return `inputs` with the `width` columns of training: by name, if both sides have names."""
    table = _read_table(inputs, width)
    if names and isinstance(table, Frame) and any(isinstance(name, str) for name in table.names):
        return table.with_names(names)
    if len(table.shape) != 2 or table.shape[1] != width:
        raise ValueError(f"inputs has shape {table.shape}, expected a table of {width} columns")
    return table


def _as_floats(array: NDArray[Any], what: str) -> NDArray[Any]:
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{what} must hold real numbers, not {array.dtype}")
    try:
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must hold real numbers: {error}") from None


def as_matrix(table: Table) -> SparseTensor:
    """Return the numbers in a table."""
    if isinstance(table, Frame):
        columns = [
            _as_floats(column_array(table[:, i]), f"column {name!r}")
            for i, name in enumerate(table.names)
        ]
        return sparse(np.column_stack(columns))
    return table if isinstance(table, SparseTensor) else sparse(_as_floats(table, "inputs"))
