"""Columns and tables of pandas, polars and Arrow as the dense values of a tensor."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor._interop import arrow
from ctensor._interop.columns import (
    column_names,
    column_of,
    common_dtype,
    library_of,
    read_column,
    read_numbers,
)


def _rows_of_polars(lists: Any) -> NDArray[Any]:
    """As Python's lists, their float64 values would become float32."""
    lengths = lists.cast(sys.modules["polars"].List(lists.dtype.inner)).list.len()
    width = arrow.common_width(read_column(lengths))
    items = read_numbers(lists.explode(), "the column")
    return items[: len(lists) * width].reshape(len(lists), width)  # an empty list may give a null


def to_array(obj: Any) -> NDArray[Any]:
    """Return the array that `obj` stands for, with NaN for a null. It may share its memory."""
    library, names = library_of(obj), column_names(obj)
    if names is None:
        if library == "pyarrow" and arrow.is_lists_of_numbers(obj):
            return arrow.read_lists(obj)
        if library == "polars" and hasattr(obj.dtype, "inner") and obj.dtype.inner.is_numeric():
            return _rows_of_polars(obj)
        return read_numbers(obj, "the column")
    if library == "pandas" and len(dtypes := set(obj.dtypes)) == 1:
        (dtype,) = dtypes
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return np.asarray(obj)
    columns = [
        read_numbers(column_of(obj, i, name), f"column {name!r}") for i, name in enumerate(names)
    ]
    if all(values.dtype.kind in "OUS" for values in columns):
        return np.array(columns, object).reshape(len(names), len(obj)).T
    return np.array(columns, common_dtype(columns, names)).T
