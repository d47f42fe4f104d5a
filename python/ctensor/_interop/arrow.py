"""Arrow columns that hold a vector in each row: Spark's structs, and lists of numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._extras import require
from ctensor._interop.columns import library_of, plain_arrow, read_column
from ctensor._interop.sharing import allow_copy

# The fields of Spark's VectorUDT. Type 0 is sparse. Type 1 is dense, and has only values.
_SPARK_FIELDS = {"type", "size", "indices", "values"}


class RowError(ValueError):
    """A row is no vector of the matrix. The arguments are the row and what is wrong with it."""

    def __str__(self) -> str:
        return "row {} {}".format(*self.args)


def is_sparse(column: Any) -> bool:
    """Whether this column of Arrow, polars or pandas holds Spark's vectors."""
    library = library_of(column)
    if library == "polars":
        return {field.name for field in getattr(column.dtype, "fields", ())} == _SPARK_FIELDS
    if library == "pandas":  # `read_parquet` makes a dict of each
        first = column.iloc[0] if column.dtype.kind == "O" and len(column) else None
        return isinstance(first, dict) and first.keys() == _SPARK_FIELDS
    kind = getattr(column.type, "storage_type", column.type)
    return kind.num_fields == 4 and {kind.field(i).name for i in range(4)} == _SPARK_FIELDS


def is_lists_of_numbers(column: Any) -> bool:
    """Whether each row is a list of numbers."""
    from pyarrow import types

    kind = getattr(column.type, "storage_type", column.type)
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return False
    return bool(types.is_integer(kind.value_type) or types.is_floating(kind.value_type))


def _refuse_first(bad: NDArray[Any], problem: str, *figures: NDArray[Any]) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise RowError(row, problem.format(*(figure[row] for figure in figures)))


def _in_arrow(vectors: Any) -> Any:
    if (library := library_of(vectors)) == "pyarrow":
        return vectors
    pa = require("pyarrow", "tables")
    if library == "polars":
        return vectors.to_arrow()
    lists = {"indices": pa.list_(pa.int64()), "values": pa.list_(pa.float64())}
    kind = pa.struct({"type": pa.int64(), "size": pa.int64(), **lists})
    return pa.array(vectors, kind if vectors.dtype == object else None)


def _one_piece(column: Any) -> Any:
    column = plain_arrow(column)
    column = column.combine_chunks() if hasattr(column, "chunks") else column
    _refuse_first(read_column(column.is_null()), "is null, expected a vector")
    return column


def _lengths(lists: Any) -> NDArray[np.int64]:
    return read_column(lists.value_lengths().fill_null(0)).astype(np.int64)


def common_width(sizes: NDArray[Any]) -> int:
    """Return the size that every row's vector has, or raise RowError. A null's size is NaN."""
    _refuse_first(np.isnan(sizes), "is null, expected a vector")
    width = int(sizes[0]) if len(sizes) else 0
    _refuse_first(sizes != width, f"is a vector of size {{}}, expected {width} as in row 0", sizes)
    return width


def read_lists(column: Any) -> NDArray[Any]:
    """Return lists of one length as the rows of a dense matrix."""
    column = _one_piece(column)
    return read_column(column.flatten()).reshape(len(column), common_width(_lengths(column)))


def read(column: Any, copy: bool | None) -> SparseTensor:
    """Return Spark's vectors as the rows of a CSR matrix. Dense ones give their non-zeros."""
    allow_copy(copy, "Arrow keeps the vectors in another layout")
    column = _one_piece(_in_arrow(column))
    kinds, indices, lists = (column.field(name) for name in ("type", "indices", "values"))
    kinds = read_column(kinds)
    _refuse_first((kinds != 0) & (kinds != 1), "is a vector of type {}, expected 0 or 1", kinds)
    dense, lengths, listed = kinds == 1, _lengths(lists), _lengths(indices)
    unequal = listed != np.where(dense, 0, lengths)
    _refuse_first(unequal, "has {} indices for {} values, expected as many", listed, lengths)
    sizes = np.where(dense, lengths, read_column(column.field("size").fill_null(-1)))
    _refuse_first(sizes < 0, "is a sparse vector without a size, expected one")
    width = common_width(sizes)

    values, columns = read_column(lists.flatten()), read_column(indices.flatten())
    starts = np.concatenate([[0], np.cumsum(lengths)])
    if dense.any():
        from_dense, given = np.repeat(dense, lengths), columns
        columns = np.empty(len(values), given.dtype)
        columns[~from_dense], columns[from_dense] = given, np.tile(np.arange(width), dense.sum())
        kept = ~from_dense | (values != 0)
        starts = np.concatenate([[0], np.cumsum(kept)])[starts]
        values, columns = values[kept], columns[kept]
    if len(outside := np.flatnonzero(~((columns >= 0) & (columns < width)))):
        row = int(np.searchsorted(starts, outside[0], "right")) - 1
        raise RowError(row, f"has the index {columns[outside[0]]}, expected 0 to {width - 1}")
    return SparseTensor.csr(values, columns, starts, (len(column), width))
