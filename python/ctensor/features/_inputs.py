"""Batches as the stages see them: a list of items, a Frame, an array or a sparse matrix."""

import math
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor._interop import arrow, is_sparse, pandas, sparse
from ctensor._interop.columns import column_names, column_of, library_of, read_column
from ctensor.features._errors import CellError, CellTypeError

_Matrix = TypeVar("_Matrix", NDArray[Any], SparseTensor)

NONE, NAN = 1, 2  # the kinds of gap

# When a column makes scikit-learn widen a float32 table. With numpy's dtypes it never does. Polars
# and pandas' sparse dtypes do for estimators that ask for floats. pandas' nullable dtypes always
# do, and its Arrow dtypes until a ufunc turns them into numpy's.
NEVER, IN_POLARS, WHILE_SPARSE, UNTIL_UFUNC, ALWAYS = range(5)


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
    items: Iterable[Any] = read_column(inputs).tolist() if hasattr(inputs, "__array__") else inputs
    return items


class Frame:
    """Some of the columns of a table, indexed as a matrix is: [:, i] and [:, [i, j]].

    A column is read when it is used, so one that the table lacks is an error only then.
    """

    __slots__ = ("_positions", "_source", "dtypes", "names", "shape", "widens")

    def __init__(
        self, source: Any, rows: int, names: Sequence[Any], positions: Mapping[Any, int]
    ) -> None:
        self._source, self._positions = source, positions
        self.names, self.shape = names, (rows, len(names))
        # What training saw, where that is known: the narrow dtypes, and `widening`, by name.
        self.dtypes: Mapping[Any, np.dtype[Any]] = {}
        self.widens: Mapping[Any, int] | None = None

    @staticmethod
    def of(columns: list[NDArray[Any]], rows: int) -> "Frame":
        """Return a frame of vectors that keep their own dtypes."""
        names = range(len(columns))
        frame = Frame(columns, rows, names, {name: name for name in names})
        frame.widens = {}
        return frame

    def with_names(self, names: Sequence[Any]) -> "Frame":
        """Return those columns of the table."""
        frame = Frame(self._source, self.shape[0], names, self._positions)
        frame.dtypes, frame.widens = self.dtypes, self.widens
        return frame

    def __getitem__(self, key: tuple[slice, int | list[int]]) -> Any:
        if isinstance(key[1], list):
            return self.with_names([self.names[i] for i in key[1]])
        return self._column(self.names[key[1]])

    def _column(self, name: Any) -> Any:
        if name not in self._positions:
            raise _no_column(name, list(self._positions))
        column = column_of(self._source, self._positions[name], name)
        if name in self.dtypes and not is_sparse_column(column):
            return as_fitted(read_column(column), self.dtypes[name])
        return column

    def columns(self) -> list[Any]:
        """Return each column in its library's own type."""
        return [self._column(name) for name in self.names]

    def present(self) -> list[int]:
        """Return the positions of the columns that the table has."""
        return [i for i, name in enumerate(self.names) if name in self._positions]

    def whole(self) -> Any:
        """Return the pandas frame, if this is all of one and in its order."""
        is_all = self.shape[1] == len(self._positions) and self.names == list(self._positions)
        return self._source if is_all and hasattr(type(self._source), "iloc") else None

    def widening(self) -> list[int]:
        """Return when each column widens the table, from NEVER to ALWAYS."""
        if self.widens is not None:
            return [self.widens.get(name, NEVER) for name in self.names]
        if (library := library_of(self._source)) == "pandas":
            return [
                _widening_in_pandas(self._column(name)) if name in self._positions else NEVER
                for name in self.names
            ]
        return [IN_POLARS if library == "polars" else NEVER] * self.shape[1]

    def with_widening(self, widening: Iterable[int]) -> "Frame":
        """Return the same columns, with another `widening`."""
        frame = self.with_names(self.names)
        frame.widens = dict(zip(self.names, widening, strict=True))
        return frame

    def moved_to(self, library: str) -> "Frame":
        """Return the columns as "polars" or "pandas" would hold them."""
        if library == "polars":
            return self.with_widening([IN_POLARS] * self.shape[1])
        return self.with_widening(NEVER if when == IN_POLARS else when for when in self.widening())

    def has_sparse_columns(self) -> bool:
        """Whether any column is one of pandas' sparse arrays."""
        return any(map(is_sparse_column, self.columns()))

    def is_polars(self) -> bool:
        """Whether scikit-learn has a frame of polars here, or had one in training."""
        return IN_POLARS in self.widening()

    def column_dtypes(self) -> set[np.dtype[Any]]:
        """Return the dtypes of all columns, read or not, as training had them if that is known."""
        if self.dtypes:
            return {self.dtypes.get(name, np.dtype(float)) for name in self.names}
        columns = columns_or_sparse(self[:, self.present()])
        return {getattr(column, "sp_values", column).dtype for column in columns}

    def array_dtype(self) -> np.dtype[Any]:
        """Return the dtype of one array of all columns. Text counts as float64."""
        dtypes = self.column_dtypes()
        if _is_nullable(self) or any(dtype.kind not in "biuf" for dtype in dtypes):
            return np.dtype(float)
        return np.result_type(*dtypes)

    def scaled_widely(self, fitted_single: bool | None) -> bool:
        """Whether a scaler computes on these columns in float64 even if they are float32.

        scikit-learn does so for every table but a pandas frame of numpy's dtypes. Such a table may
        be a copy of the frame that was trained on, so the scaler's own dtype decides if it has one.
        """
        if self.widens is not None:
            return any(self.widening())
        library = library_of(self._source)
        if library == "pandas" and not any(self.widening()):
            return False
        return library in ("pandas", "polars") if fitted_single is None else not fitted_single


def is_sparse_column(column: Any) -> bool:
    """Whether it is one of pandas' sparse arrays."""
    return hasattr(column, "sp_values")


def _widening_in_pandas(column: Any) -> int:
    if isinstance(column.dtype, np.dtype) or column.dtype.kind not in "biuf":
        return NEVER
    if hasattr(column.dtype, "pyarrow_dtype"):
        return UNTIL_UFUNC
    return WHILE_SPARSE if is_sparse_column(column) and column.dtype.kind != "b" else ALWAYS


def _no_column(name: Any, names: list[Any]) -> ValueError:
    for other in names:
        if str(other).strip().casefold() == str(name).strip().casefold():
            return ValueError(f"inputs has no column {name!r}: rename its column {other!r}")
    return ValueError(f"inputs has no column {name!r}, only {reprlib.repr(sorted(names, key=str))}")


Table: TypeAlias = Frame | SparseTensor | NDArray[Any]


def as_fitted(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return values in the dtype of training, if that holds them. Python's floats are rounded."""
    if values.dtype == dtype or values.dtype.kind not in "biufO":
        return values
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        cast = values.astype(dtype)
        if dtype.kind == "f" and values.dtype == object:
            return cast
        if np.array_equal(cast, values, equal_nan=dtype.kind == "f"):
            return cast
    return values


class _NamedRows:
    """The columns of a list of dicts, such as a JSON request holds."""

    def __init__(self, rows: list[Any]) -> None:
        self._rows, self._are_plain = rows, set(map(type, rows)) == {dict}

    def __getitem__(self, name: Any) -> list[Any]:
        if self._are_plain:  # a defaultdict, for one, would make up what it lacks
            with suppress(KeyError):
                return [row[name] for row in self._rows]
        for position, row in enumerate(self._rows):
            if not isinstance(row, Mapping) or name not in row:
                problem = f"is {reprlib.repr(row)}, expected a dict with the key {name!r}"
                raise ValueError(f"inputs[{position}] {problem}")
        return [row[name] for row in self._rows]


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, (str, bytes, Mapping))


def _frame(source: Any, rows: int, names: list[Any]) -> Frame:
    if len(positions := dict(zip(names, range(len(names)), strict=True))) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"inputs has several columns named {repeated!r}")
    return Frame(source, rows, names, positions)


def _read_dict(inputs: Mapping[Any, Any], by_name: bool) -> Frame:
    """A dict holds columns if all its values are sequences, and otherwise one row."""
    if inputs and all(map(_is_sequence, inputs.values())):
        lengths = {name: len(column) for name, column in inputs.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns of inputs differ in length: {lengths}")
        return _frame(inputs, max(lengths.values()), list(inputs))
    if not by_name and len(inputs) > 1:
        raise ValueError(
            "inputs is a dict, but training had no column names: pass [[first, second, ...]]"
        )
    return _frame({name: [value] for name, value in inputs.items()}, 1, list(inputs))


def _read_matrix(column: Any) -> Table | None:
    """Of a sparse matrix, or of a column of vectors."""
    try:
        if is_sparse(column):
            return sparse(column)
        is_lists = library_of(column) == "pyarrow" and arrow.is_lists_of_numbers(column)
        return arrow.read_lists(column) if is_lists else None
    except arrow.RowError as error:
        raise CellError(error.args[0], None, error.args[1]) from None


def _read_table(inputs: Any, width: int, by_name: bool) -> Table:
    if isinstance(inputs, Mapping):
        return _read_dict(inputs, by_name)
    library = library_of(inputs)
    if library and not hasattr(inputs, "__len__"):
        kind = type(inputs).__name__
        raise TypeError(f"inputs must be a table in memory, not a {kind}: pass each of its batches")
    if (names := column_names(inputs)) is not None:
        return _frame(inputs, len(inputs), names)
    if library == "pandas" and by_name and _is_one_row(inputs):
        return _read_dict(dict(inputs), by_name)
    if (matrix := _read_matrix(inputs)) is not None:
        return np.empty((0, width)) if library and not len(inputs) else matrix
    if hasattr(inputs, "__array__"):
        array = read_column(inputs)
        if not (array.ndim == 1 and array.dtype == object and all(map(_is_row, array[:1]))):
            return array
    rows = list(as_items(inputs, "rows"))
    if rows and isinstance(rows[0], Mapping):
        return _frame(_NamedRows(rows), len(rows), list(rows[0]))
    return _stack_rows(rows, width)


def _is_one_row(series: Any) -> bool:
    """As `frame.iloc[0]` is. A column of dicts or of vectors is not, whatever its index."""
    named = getattr(getattr(series, "index", None), "inferred_type", None) == "string"
    return named and not all(map(_is_row, series))


def _is_row(value: Any) -> bool:
    return isinstance(value, Mapping) or _is_sequence(value)


def _stack_rows(rows: list[Any], width: int) -> NDArray[Any]:
    if not (set(map(type, rows)) <= {list, tuple} and set(map(len, rows)) <= {width}):
        for position, row in enumerate(rows):
            if not _is_sequence(row) or len(row) != width:
                problem = f"is {reprlib.repr(row)}, expected a row of {width} values"
                raise CellError(position, None, problem)
        if all(isinstance(row, np.ndarray) and row.dtype.kind in "biuf" for row in rows):
            return np.array(rows)
    cells = np.fromiter(chain.from_iterable(rows), object, len(rows) * width)
    return cells.reshape(len(rows), width)


def _has_names(frame: Frame) -> bool:
    """pandas numbers the columns that have none."""
    return not frame.names or any(isinstance(name, str) for name in frame.names)


def as_table(inputs: Any, width: int, names: Sequence[str] | None) -> Table:
    """Return `inputs` with the `width` columns of training: by name, if both sides have names."""
    if type(inputs) is Frame or type(inputs) is SparseTensor:
        table: Table = inputs
    else:
        table = _read_table(inputs, width, bool(names))
        if names and isinstance(table, Frame) and _has_names(table):
            return table.with_names(names)
    if len(table.shape) != 2 or table.shape[1] != width:
        raise ValueError(f"inputs has shape {table.shape}, expected a table of {width} columns")
    return table


def columns_of(table: Table) -> list[NDArray[Any]]:
    """Return each column of a table as a vector."""
    if isinstance(table, Frame):
        return [read_column(column) for column in table.columns()]
    return list((table.toarray() if isinstance(table, SparseTensor) else table).T)


def columns_or_sparse(table: Table) -> list[Any]:
    """`columns_of`, but a frame's sparse columns stay as they are."""
    if not isinstance(table, Frame):
        return columns_of(table)
    return [one if is_sparse_column(one) else read_column(one) for one in table.columns()]


def like_array(frame: Frame, dtype: np.dtype[Any]) -> Frame:
    """Return what is computed as a dense array of `dtype` is, with most sparse columns kept so."""
    first, *rest = columns_or_sparse(frame)
    columns = [_cast(column, dtype) for column in (read_column(first), *rest)]
    return Frame.of(columns, frame.shape[0])


def _cast(column: Any, dtype: np.dtype[Any]) -> Any:
    if is_sparse_column(column):
        return column.astype(type(column.dtype)(dtype, dtype.type(column.fill_value)))
    return column.astype(dtype, copy=False) if column.dtype.kind in "biuf" else column


def is_missing(value: object) -> bool:
    """Whether it is None, NaN or `pandas.NA`."""
    is_nan = isinstance(value, (float, np.floating)) and math.isnan(value)
    return is_nan or value is None or type(value).__name__ == "NAType"


def find_gaps(values: NDArray[Any]) -> NDArray[np.uint8] | None:
    """Return NONE, NAN or 0 for each of an array's objects. None if all would be 0."""
    gaps = np.empty(values.size, np.uint8)
    if _ctensor._find_gaps(values.ravel("F").tolist(), gaps):
        return gaps.reshape(values.shape, order="F")
    return None


def as_array(table: Table) -> NDArray[Any]:
    """Return a table's values, as objects unless all columns have dtypes of numbers."""
    if not isinstance(table, Frame):
        return table.toarray() if isinstance(table, SparseTensor) else table
    columns = columns_of(table)
    numeric = all(column.dtype.kind in "biuf" for column in columns)
    return _widened(np.array(columns, None if numeric else object).T, table)


def is_narrow(dtype: np.dtype[Any], kinds: str = "biuf") -> bool:
    """Whether it is of one of the `kinds`, and smaller than Python's numbers."""
    return dtype.kind in kinds and dtype.itemsize < 8


def _is_nullable(frame: Frame) -> bool:
    return any(when >= UNTIL_UFUNC for when in frame.widening())


def _widened(values: _Matrix, source: Frame) -> _Matrix:
    narrow = is_narrow(values.dtype, "iuf")
    return values.astype(np.float64) if narrow and _is_nullable(source) else values


def _real(values: NDArray[Any], column: int | None) -> NDArray[Any]:
    """`values` are the table's `column`, or the whole table. A null becomes NaN."""
    if values.dtype.kind in "biuf":
        return values
    if values.dtype == object:
        with suppress(TypeError, ValueError, OverflowError):
            return values.astype(np.float64)
    gaps = find_gaps(values) if values.dtype == object else None
    numbers = np.full(values.shape, np.nan)
    for place, value in np.ndenumerate(values):
        if gaps is None or not gaps[place]:
            numbers[place] = _number(value, place[0], place[1] if column is None else column)
    return numbers


def _number(value: Any, row: int, column: int) -> float:
    if not isinstance(value, (np.datetime64, np.timedelta64, np.complexfloating, np.ndarray)):
        with suppress(TypeError, ValueError, OverflowError):
            return float(value)
    shown = reprlib.repr(str(value) if isinstance(value, str) else value)
    raise CellTypeError(row, column, f"is {shown}, expected a real number")


def as_numbers(table: Table) -> NDArray[Any] | SparseTensor:
    """Return a table's numbers in scikit-learn's dtype. A frame's sparse columns stay sparse."""
    if not isinstance(table, Frame):
        return table if isinstance(table, SparseTensor) else _real(table, None)
    given = table.columns()
    if any(is_sparse_column(column) for column in given):
        kept = [
            column if is_sparse_column(column) else _real(read_column(column), i)
            for i, column in enumerate(given)
        ]
        matrix = pandas.join_columns(kept, list(table.names), table.shape[0])
        return _widened(matrix.asformat("csr"), table)
    columns = [_real(read_column(column), i) for i, column in enumerate(given)]
    # The order in memory decides the order of a row's sum, so it is the one that pandas gives.
    whole = None if columns[0].flags.contiguous else table.whole()
    if whole is not None and {column.dtype for column in given} == {columns[0].dtype}:
        return _real(np.asarray(whole), None)
    return _widened(np.array(columns).T, table)


def as_sparse(table: Table) -> SparseTensor:
    """Return a table's numbers, without the zeros of a dense one."""
    numbers = as_numbers(table)
    return numbers if isinstance(numbers, SparseTensor) else _ctensor._from_dense(numbers)
