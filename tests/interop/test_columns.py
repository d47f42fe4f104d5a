"""Columns and tables of pandas, polars and Arrow keep their nulls and their digits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.preprocessing import MaxAbsScaler

import ctensor as ct

TIME = 1_700_000_001  # float32 lacks it
HUGE = 2**53 + 1  # and float64 this
CODED = pa.array([TIME, None]).dictionary_encode()

COLUMNS = {
    "arrow": pa.array([TIME, None]),
    "dictionary": pa.chunked_array([CODED]),
    "null in the dictionary": pa.DictionaryArray.from_arrays([0, 1], pa.array([TIME, None])),
    "nullable": pd.Series([TIME, None], dtype="Int64"),
    "category": pd.Series([TIME, None], dtype="category"),
    "objects": pd.Series([float(TIME), None], dtype=object),
    "arrow in pandas": pd.Series(CODED, dtype=pd.ArrowDtype(CODED.type)),
    "polars": pl.Series([TIME, None]),
}
TABLES = {
    "pandas": pd.DataFrame({"a": [TIME, None], "b": [True, False]}),
    "nullable": pd.DataFrame({"a": COLUMNS["nullable"], "b": np.float32([1, 0])}),
    "partly sparse": pd.DataFrame({"a": [TIME, None], "b": pd.arrays.SparseArray([1, 0])}),
    "polars": pl.DataFrame({"a": [TIME, None], "b": [True, False]}),
    "arrow": pa.table({"a": CODED, "b": [True, False]}),
    "arrow lists": pa.array([[TIME, 1], [None, 0]]),
    "polars lists": pl.Series([[TIME, 1], [None, 0]], dtype=pl.List(pl.Float64)),
    "polars arrays": pl.Series([[TIME, 1], [None, 0]], dtype=pl.Array(pl.Float64, 2)),
}


def assert_reads_as(obj, expected):
    for actual in (ct.Tensor(obj).numpy(), ct.sparse(obj).toarray()):
        np.testing.assert_array_equal(actual, np.array(expected), strict=True)


@pytest.mark.parametrize("name", COLUMNS)
def test_columns(name):
    assert_reads_as(COLUMNS[name], [TIME, np.nan])


@pytest.mark.parametrize("name", TABLES)
def test_tables(name):
    assert_reads_as(TABLES[name], [[TIME, 1], [np.nan, 0]])


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (pa.array([HUGE, None]), "would be rounded"),
        (pl.Series([HUGE, None]), "would be rounded"),
        (pd.DataFrame({"a": [HUGE], "b": [0.5]}), "column 'a' .* would be rounded"),
        (pa.array([[1], [2, 3]]), "row 1 is a vector of size 2, expected 1"),
        (pl.Series([[1], [2, 3]]), "row 1 is a vector of size 2, expected 1"),
        (pl.Series([[1], None]), "row 1 is null"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_no_tensor_holds(obj, message):
    with pytest.raises(ValueError, match=message):
        ct.Tensor(obj)


def vectors(*rows):
    lists = {"indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    fields = {"type": pa.int8(), "size": pa.int32(), **lists}
    return pa.array(
        [row and dict(zip(fields, row, strict=True)) for row in rows], pa.struct(fields)
    )


@pytest.mark.parametrize(
    "carrier",
    [
        lambda column: column,
        lambda column: pa.chunked_array([column[:1], column[1:]]),
        pl.from_arrow,
        lambda column: column.to_pandas(),
        lambda column: pd.Series(column, dtype=pd.ArrowDtype(column.type)),
    ],
    ids=["array", "chunks", "polars", "dicts", "arrow in pandas"],
)
def test_spark_vectors(carrier):
    rows = [(0, 3, [1], [9]), (0, 3, [0, 2], [TIME, 5]), (1, None, None, [0, 7, 0]), (0, 3, [], [])]
    column = carrier(vectors(*rows)[1:])
    assert ct.sparse(column).toarray().tolist() == [[TIME, 0, 5], [0, 7, 0], [0, 0, 0]]
    featurizer = ct.features.from_sklearn(MaxAbsScaler().fit([[TIME, 7, 5]]))
    assert featurizer.transform(column).toarray().tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (None, "is null"),
        ((0, 4, [], []), "is a vector of size 4, expected 3"),
        ((0, None, [], []), "is a sparse vector without a size"),
        ((0, 3, [3], [1]), "has the index 3, expected 0 to 2"),
        ((0, 3, [1], []), "has 1 indices for 0 values"),
        ((2, 3, [], []), "is a vector of type 2"),
    ],
)
def test_bad_vectors_are_named_by_row(row, message):
    with pytest.raises(ValueError, match=f"row 1 {message}"):
        ct.sparse(vectors((0, 3, [0], [1]), row))
