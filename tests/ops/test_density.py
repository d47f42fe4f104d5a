import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctensor as ct
from ctensor.testing.strategies import sparse_tensors
from matrices import FORMATS, in_format, with_index_dtype


def binned(dense, row_step, col_step):
    present = np.atleast_2d(dense != 0)
    rows, cols = present.shape[-2:]
    counts = np.zeros((-(-rows // row_step), -(-cols // col_step)), np.int64)
    *_, i, j = np.nonzero(present)
    np.add.at(counts, (i // row_step, j // col_step), 1)
    return counts


@given(sparse_tensors(), st.integers(1, 9), st.integers(1, 9))
def test_counts_match_numpy(A, row_step, col_step):
    expected = binned(A.toarray(), row_step, col_step)
    np.testing.assert_array_equal(A._bin(row_step, col_step), expected, strict=True)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("threads", [1, 3])
def test_large_tensors(format, threads):
    dense = ct.random((600, 1500), 0.4, seed=0).toarray()
    ct.set_num_threads(threads)
    np.testing.assert_array_equal(in_format(dense, format)._bin(7, 49), binned(dense, 7, 49))


def test_cells_start_exactly_at_multiples_of_the_step():
    step = 3**25
    edges = [k * step + d for k in range(1, 200) for d in (-1, 0)]
    counts = ct.SparseTensor.coo(np.ones(len(edges)), edges, (200 * step,))._bin(1, step)
    assert counts.tolist() == [[1, *[2] * 198, 1]]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("bad", [-1, 2**31 - 1])
def test_overwritten_indices_raise(format, bad):
    for key in in_format(np.ones((4, 6)), format).indices:
        A = with_index_dtype(in_format(np.ones((4, 6)), format), np.int32)
        A.indices[key][1] = bad
        with pytest.raises(ValueError, match="overwritten"):
            A._bin(1, 1)


def test_bad_steps():
    with pytest.raises(ValueError, match="steps must be positive"):
        ct.random((3, 3), 0.5)._bin(0, 1)
    with pytest.raises(MemoryError):
        ct.random((2**30, 2**30), 0, format="coo")._bin(1, 1)
