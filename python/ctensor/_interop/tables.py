"""Columns and tables of pandas, polars and Arrow as the dense values of a tensor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor._interop import arrow
from ctensor._interop.columns import column_names, column_of, common_dtype, library_of, read_numbers


def to_array(obj: Any) -> NDArray[Any]:
    """Return the array that `obj` stands for, with NaN for a null. It may share its memory."""
    library, names = library_of(obj), column_names(obj)
    if names is None:
        if library == "pyarrow" and arrow.is_lists_of_numbers(obj):
            return arrow.read_lists(obj)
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
