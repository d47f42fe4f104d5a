"""pandas' data frames of sparse columns, as `get_dummies(sparse=True)` gives them."""

from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor
from ctensor._interop.sharing import allow_copy


def is_sparse(frame: Any) -> bool:
    """Whether every column is sparse, with zeros in its gaps."""
    fills = [getattr(dtype, "fill_value", None) for dtype in frame.dtypes]
    return bool(fills) and all(
        isinstance(fill, int | float | np.number) and fill == 0 for fill in fills
    )


def read(frame: Any, copy: bool | None) -> SparseTensor:
    """Join the columns into a CSC matrix."""
    allow_copy(copy, "each column of a data frame has arrays of its own")
    columns = [column.array for _, column in frame.items()]
    values = np.concatenate([column.sp_values for column in columns])
    rows = np.concatenate([column.sp_index.indices for column in columns])
    starts = np.cumsum([0, *(column.npoints for column in columns)])
    return SparseTensor.csc(values, rows, starts, frame.shape)
