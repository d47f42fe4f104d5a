"""pandas' data frames with sparse columns, as `get_dummies(sparse=True)` gives them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._interop.columns import column_of, common_dtype, read_numbers
from ctensor._interop.sharing import allow_copy


def stores_no_zeros(dtype: Any) -> bool:
    """Whether a column of this dtype is sparse, with zeros in its gaps."""
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, int | float | np.number | np.bool_) and bool(fill == 0)


def is_sparse(frame: Any) -> bool:
    """Whether any column is sparse."""
    return any(map(stores_no_zeros, frame.dtypes))


def _entries(column: Any, name: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    what = f"column {name!r}"
    if stores_no_zeros(getattr(column, "dtype", None)):
        array = getattr(column, "array", column)
        return read_numbers(array.sp_values, what), array.sp_index.indices
    values = read_numbers(column, what)
    rows = np.flatnonzero(values) if values.dtype.kind in "biufc" else np.arange(len(values))
    return values[rows], rows


def join_columns(columns: list[Any], names: list[Any], rows: int) -> SparseTensor:
    """Return the CSC matrix of these columns. A sparse one is never made dense."""
    values, places = zip(*map(_entries, columns, names), strict=True)
    joined = np.concatenate(values, dtype=common_dtype(list(values), names))
    starts = np.cumsum([0, *map(len, places)])
    return SparseTensor.csc(joined, np.concatenate(places), starts, (rows, len(columns)))


def read(frame: Any, copy: bool | None) -> SparseTensor:
    """Join the columns: as CSC if all are sparse, and otherwise as CSR, like any dense matrix."""
    allow_copy(copy, "each column of a data frame has arrays of its own")
    names = list(frame.columns)
    columns = [column_of(frame, i, name) for i, name in enumerate(names)]
    matrix = join_columns(columns, names, len(frame))
    return matrix if all(map(stores_no_zeros, frame.dtypes)) else matrix.asformat("csr")
