"""Duplicates add up to their true total, or raise."""

import numpy as np
import pytest

import ctensor as ct
from matrices import FORMATS

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def one_cell(values, format, side=2):
    """A square matrix with all of `values` at [1, 1]."""
    count = len(values)
    if format == "coo":
        return ct.SparseTensor.coo(values, np.ones((count, 2), int), (side, side))
    indices = {"inner_indices": np.ones(count, int), "outer_indices": [0, 0, count]}
    values = values.reshape(-1, 1, 1) if format == "block_sparse" else values
    return ct.SparseTensor(format, values, indices, (2, 2))


READINGS = [
    lambda A: A.toarray()[1, 1],
    lambda A: A[1, 1],
    lambda A: A[[0, 1], [0, 1]][1],
    lambda A: A.diagonal()[1],
    lambda A: A.drop_zeros().values[0],
    lambda A: A.max(),
    lambda A: (+A).values.flat[0],
    lambda A: A.asformat("csc" if A.format == "csr" else "csr").values[0],
]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_total_that_does_not_fit_is_refused(dtype, format):
    limits = np.iinfo(dtype)
    for values in [[limits.max, 1], *([[limits.min, -1]] if limits.min else [])]:
        A = one_cell(np.array(values, dtype), format)
        for read in READINGS:
            with pytest.raises(OverflowError, match=f"duplicate .* {np.dtype(dtype)}"):
                read(A)
        if limits.bits < 64:
            assert A.astype("int64")[1, 1] == A.sum() == sum(values)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", INTEGERS[:4])
def test_a_total_that_fits_may_overflow_on_the_way(dtype, format):
    most = np.iinfo(dtype).max
    A = one_cell(np.array([most, most, -most], dtype), format)
    assert [read(A) for read in READINGS] == [most] * len(READINGS)


def test_the_error_gives_the_total_and_the_cure():
    A = one_cell(np.ones(300, "uint8"), "coo", side=2**40)
    with pytest.raises(OverflowError, match=r"add up to 300, .*astype\('int64'\)"):
        A.max()


@pytest.mark.parametrize("format", FORMATS)
def test_float16_counts_do_not_stall(format):
    A = one_cell(np.ones(3000, "float16"), format)
    assert [read(A) for read in READINGS] == [3000] * len(READINGS)


@pytest.mark.parametrize(
    ("dtype", "most"), [("i1", 127), ("u1", 255), ("i2", 32767), ("f2", 65504)]
)
def test_from_rows_counts_up_to_the_limit_and_no_further(dtype, most):
    assert ct.from_rows([[0], [2] * most], 3, dtype=dtype)[1, 2] == most
    beyond = most + (16 if dtype == "f2" else 1)
    with pytest.raises(OverflowError, match=rf"rows\[1\]\[2\] is {beyond}"):
        ct.from_rows([[0], [2] * beyond], 3, dtype=dtype)
