"""Validation finds out whether entries are in order. It looks at 4,096 of them at a time."""

import numpy as np
import pytest

import ctensor as ct

CHUNK = 4096


@pytest.mark.parametrize("index", ["u2", "i4", "i8"])
@pytest.mark.parametrize("place", [1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK, 3 * CHUNK - 1])
@pytest.mark.parametrize("row_starts", [[], [0], [0, 0, 0], [-1], [1], [-1, 0, 0, 1]])
def test_a_repeated_column_counts_unless_a_row_starts_there(index, place, row_starts):
    columns = np.arange(3 * CHUNK, dtype=index)
    columns[place] = columns[place - 1]
    outer = np.array([0, *(place + shift for shift in row_starts), len(columns)], index)
    A = ct.SparseTensor.csr(np.ones(len(columns)), columns, outer, (len(outer) - 1, len(columns)))
    assert A._is_canonical == A.copy()._is_canonical == (0 in row_starts)
    assert A.max() == (1 if 0 in row_starts else 2)
