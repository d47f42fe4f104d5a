import collections
import types

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctensor as ct

COLUMNS = st.integers(0, 5)


@given(st.lists(st.dictionaries(COLUMNS, st.integers(-9, 9)) | st.lists(COLUMNS)))
def test_rows_of_both_kinds(rows):
    expected = np.zeros((len(rows), 6))
    for i, row in enumerate(rows):
        for column, value in collections.Counter(row).items():
            expected[i, column] = value
    matrix = ct.from_rows(iter(rows), 6)
    assert matrix.format == "csr"
    np.testing.assert_array_equal(matrix.toarray(), expected)
    rebuilt = ct.SparseTensor("csr", matrix.values, matrix.indices, matrix.shape)
    assert matrix._is_canonical == rebuilt._is_canonical


def test_kinds_of_row():
    counts = {2: 1, 0: 1}
    rows = [
        (2, 0),
        {0, 2},
        range(0, 3, 2),
        np.array([2, 0], "u1"),
        ct.Tensor([0, 2]),
        iter([np.int8(0), 2]),
        collections.Counter(counts),
        types.MappingProxyType(counts),
        pd.Series(counts),
    ]
    assert ct.from_rows(rows, 3).toarray().tolist() == [[1, 0, 1]] * len(rows)


@pytest.mark.parametrize(
    ("rows", "dtype", "expected"),
    [
        ([{0: 1}], None, "int64"),
        ([{0: 1}, {0: 0.5}], None, "float32"),
        ([{0: np.float64(1)}], None, "float64"),
        ([{0: True}], None, "bool"),
        ([[0]], None, "float32"),
        ([], None, "float32"),
        ([[0], {0: 2.0}], "int", "int32"),
        ([[0]], "complex128", "complex128"),
    ],
)
def test_dtypes(rows, dtype, expected):
    matrix = ct.from_rows(rows, 1, dtype=dtype)
    assert matrix.dtype == expected
    assert matrix.values[:1].tolist() == [1] * min(1, len(rows))


def test_integers_that_a_double_cannot_hold_stay_exact():
    numbers = [2**53 + 1, -(2**53) - 1, 2**63 - 1, 2**53 - 1]
    assert ct.from_rows([dict(enumerate(numbers))], 4).values.tolist() == numbers


def test_columns_past_int32():
    assert ct.from_rows([[2**31 + 5]], 2**40).indices["inner_indices"].tolist() == [2**31 + 5]
    assert ct.from_rows([[5]], 6).indices["inner_indices"].dtype == np.int32


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([[0], [4]], ValueError, r"rows\[1\] has column 4, but n_cols is 4.*1-based"),
        ([{-1: 1}], ValueError, "column -1"),
        ([[2**64 + 1]], ValueError, str(2**64 + 1)),
        ([[1.9999999]], TypeError, "1.9999999.*integers"),
        ([np.array([True, False])], TypeError, "True.*integers"),
        ([[(0, 2)]], TypeError, r"pairs, pass dict\(row\)"),
        ([{"age": 1}], TypeError, "'age'"),
        ([{2: None}], TypeError, r"rows\[0\]\[2\] must be a number"),
        ([types.MappingProxyType({2: "1"})], TypeError, r"rows\[0\]\[2\] must be a number"),
        ([{}, {3: 300}], OverflowError, r"rows\[1\]\[3\] is 300.*int8"),
        ([1, 2], TypeError, r"rows\[0\] must be"),
        (["12"], TypeError, r"rows\[0\] must be"),
        ({0: 1.0}, TypeError, "a list of rows"),
        ((1 / 0 for _ in "a"), ZeroDivisionError, "division"),
        ([(1 / 0 for _ in "a")], ZeroDivisionError, "division"),
    ],
)
def test_bad_rows(rows, error, message):
    with pytest.raises(error, match=message):
        ct.from_rows(rows, 4, dtype="int8")


def test_negative_width():
    with pytest.raises(ValueError, match="n_cols.*-1"):
        ct.from_rows([], -1)


def test_the_values_of_a_sparse_row_are_not_taken_for_ids():
    with pytest.raises(TypeError, match=r"rows\[0\] is a sparse tensor.*vstack"):
        ct.from_rows(ct.sparse([[1, 0, 2]]), 3)
