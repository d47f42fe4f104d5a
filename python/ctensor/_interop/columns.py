"""The one reader of pandas, polars and Arrow columns. It imports none of those libraries.

Their own `__array__` cannot be trusted: it may turn a null into another category, round integers
that have a gap, or give Python objects for a frame of float and bool columns.
"""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_EXACT_IN_FLOAT64 = 2**53


def library_of(obj: object) -> str | None:
    """Return "pandas", "polars" or "pyarrow" for an object of that library or of a subclass."""
    for kind in type(obj).__mro__:
        if (library := kind.__module__.partition(".")[0]) in ("pandas", "polars", "pyarrow"):
            return library
    return None


def column_names(table: Any) -> list[Any] | None:
    """The names of the columns of a data frame, an Arrow table, a dict or a record array."""
    if isinstance(table, np.ndarray):
        return None if table.dtype.names is None else list(table.dtype.names)
    # Asking the type keeps a data frame's columns from passing for attributes.
    for attribute in ("column_names", "columns"):
        if hasattr(type(table), attribute):
            names = getattr(table, attribute)
            return list(names.tolist() if hasattr(names, "tolist") else names)
    return list(table) if isinstance(table, Mapping) else None


def column_of(table: Any, position: int, name: Any) -> Any:
    """A table's column, in its library's own type."""
    if hasattr(type(table), "_get_column_array"):  # making a Series takes 20 times as long
        return table._get_column_array(position)
    if hasattr(type(table), "iloc"):
        return table.iloc[:, position]
    return table.column(position) if hasattr(type(table), "column_names") else table[name]


def read_column(column: Any) -> NDArray[Any]:
    """Return a column as a vector, which may share its memory.

    Numbers keep their dtype, except that a null makes them floats with NaN. Anything else is
    objects, where a null is None, NaN or `pandas.NA`, and so are integers that floats would round.
    """
    if type(column) is np.ndarray:
        return column
    if isinstance(column, (list, tuple)):
        return _objects(column)
    if isinstance(column, np.ma.MaskedArray):
        return _with_nulls(column.data, np.ma.getmaskarray(column))
    library = library_of(column)
    return _READERS[library](column) if library else np.asarray(column)


def _objects(items: Any) -> NDArray[Any]:
    return np.fromiter(items, object, len(items))


def _first_rounded(values: NDArray[Any]) -> int | None:
    """The first integer that float64 cannot hold."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return None
    large = values[(values > _EXACT_IN_FLOAT64) | (values < -_EXACT_IN_FLOAT64)]
    return next((value for value in large.tolist() if float(value) != value), None)


def _with_nulls(values: NDArray[Any], nulls: NDArray[Any]) -> NDArray[Any]:
    if not nulls.any():
        return values
    if values.dtype.kind in "biu" and _first_rounded(values[~nulls]) is None:
        values = values.astype(np.float64)
    elif values.dtype.kind in "fc":
        values = values.copy()
    else:
        values = values.astype(object)
    values[nulls] = np.nan
    return values


def _read_pandas(column: Any) -> NDArray[Any]:
    array = getattr(column, "array", column)
    dtype = array.dtype
    if getattr(dtype, "storage", None) == "pyarrow":
        return _read_arrow(array.__arrow_array__())
    if hasattr(array, "sp_values") and dtype.kind == "f":
        return np.asarray(array, dtype.subtype)  # a Python number as the fill would widen it
    if dtype.name == "category":
        if not len(categories := read_column(array.categories)):
            return np.full(len(array), np.nan)
        return _with_nulls(categories[array.codes], array.codes < 0)
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf" and dtype.na_value is not np.nan:
        return _with_nulls(array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())
    return np.asarray(array)


def _read_polars(column: Any) -> NDArray[Any]:
    if column.dtype.is_integer() and column.has_nulls():
        return _with_nulls(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if str(column.dtype) == "Boolean" and column.has_nulls():
        column = column.cast(float)
    values: NDArray[Any] = (
        _objects(column.to_list()) if column.dtype.is_nested() else column.to_numpy()
    )
    return values


def plain_arrow(column: Any) -> Any:
    """An Arrow column without its dictionary or extension type."""
    if hasattr(column.type, "storage_type"):
        return plain_arrow(column.cast(column.type.storage_type))
    if not hasattr(column.type, "index_type"):
        return column
    from pyarrow import dictionary, large_string, types

    if types.is_string_view(column.type.value_type):  # polars' categories, which cannot be taken
        column = column.cast(dictionary(column.type.index_type, large_string()))
    return column.cast(column.type.value_type)


def _read_arrow(column: Any) -> NDArray[Any]:
    from pyarrow import types

    column = plain_arrow(column)
    if types.is_nested(column.type):
        return _objects(column.to_pylist())
    if column.null_count and (types.is_integer(column.type) or types.is_boolean(column.type)):
        filled = column.fill_null(False if types.is_boolean(column.type) else 0)
        return _with_nulls(_read_arrow(filled), _read_arrow(column.is_null()))
    values: NDArray[Any] = column.to_numpy(zero_copy_only=False)
    return values


_READERS = {"pandas": _read_pandas, "polars": _read_polars, "pyarrow": _read_arrow}


def read_numbers(column: Any, what: str) -> NDArray[Any]:
    """`read_column`, but objects that are all numbers or nulls get a dtype that holds them."""
    values = read_column(column)
    if values.dtype != object or values.ndim != 1:
        return values
    items = values.tolist()
    nulls = np.array([item is None or type(item).__name__ == "NAType" for item in items], bool)
    present = values[~nulls].tolist()
    if not all(isinstance(item, (int, float, complex, np.number, np.bool_)) for item in present):
        return values
    numbers = np.array(present)
    if numbers.dtype.kind not in "biu" or nulls.any():
        whole = (int(item) for item in present if isinstance(item, (int, np.integer)))
        _refuse_rounding(next((item for item in whole if float(item) != item), None), what)
    spread = np.zeros(len(values), np.float64 if numbers.dtype == object else numbers.dtype)
    spread[~nulls] = numbers
    return _with_nulls(spread, nulls)


def _refuse_rounding(value: int | None, what: str) -> None:
    if value is not None:
        raise ValueError(
            f"{what} holds {value}, which would be rounded beside floats or nulls: "
            "cast it to float64 first, or read it by itself and without nulls"
        )


def common_dtype(columns: list[NDArray[Any]], names: list[Any]) -> np.dtype[Any]:
    """The dtype that holds every column's numbers. Where none does, raise ValueError."""
    for values, name in zip(columns, names, strict=True):
        if values.dtype.kind not in "biufc":
            raise TypeError(f"column {name!r} must hold numbers, not {reprlib.repr(values)}")
    dtype = np.result_type(*{values.dtype for values in columns})
    if dtype.kind in "fc":
        for values, name in zip(columns, names, strict=True):
            _refuse_rounding(_first_rounded(values), f"column {name!r}")
    return dtype
