"""trace and with_diagonal."""

import numpy as np
import pytest

import ctensor as ct
from matrices import DTYPES, dense_matrix, values
from operands import assert_is, forms

VAST = ct.SparseTensor.coo([1.5, 2, 4], [[5, 5], [7, 9], [5, 5]], (2**40, 2**40))


@pytest.mark.parametrize("dtype", DTYPES)
def test_trace(rng, dtype):
    dense = dense_matrix(rng, (6, 8), dtype, density=0.7)
    for A in forms(rng, dense):
        for offset in (-9, -2, 0, 3, 8):
            np.testing.assert_allclose(A.trace(offset), dense.trace(offset), 1e-3, strict=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "c16"])
@pytest.mark.parametrize("shape", [(6, 8), (8, 4), (1, 1)])
def test_with_diagonal(rng, shape, dtype):
    dense = dense_matrix(rng, shape, dtype, density=0.5)
    for A in forms(rng, dense):
        for k in range(1 - shape[0], shape[1]):
            on = np.eye(*shape, k, dtype=bool)
            for new in (0, 1, dense_matrix(rng, on.sum(), dtype, density=0.7)):
                expected = dense.copy()
                expected[on] = new
                result = A.with_diagonal(new, k)
                assert_is(result, expected)
                assert result.format == ("csr" if A.block_shape else A.format)
                stored = result.tocoo()
                rows, columns = stored.indices["coo_indices"].T
                assert stored.values[columns - rows == k].all()
        np.testing.assert_array_equal(A.toarray(), dense)


def test_a_new_diagonal_keeps_its_digits(rng):
    new = values(rng, 3, "f8")
    assert ct.sparse(np.eye(3)).with_diagonal(new.tolist()).diagonal().tolist() == new.tolist()


def test_vast_and_empty_matrices():
    assert (VAST.trace(), VAST.trace(2), VAST.trace(-2)) == (5.5, 2, 0)
    assert VAST.with_diagonal(0).values.tolist() == [2]
    assert VAST.with_diagonal([3], k=2**40 - 1)[0, -1] == 3
    with pytest.raises(MemoryError):
        VAST.with_diagonal(1)
    for A in forms(np.random.default_rng(0), np.zeros((0, 4))):
        assert A.trace() == 0
        assert A.with_diagonal(1).shape == A.with_diagonal([]).shape == (0, 4)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1, 2],), ValueError, r"shape \(3,\).* not \(2,\)"),
        (([1, 2, 3], 1), ValueError, r"shape \(2,\).* not \(3,\)"),
        ((1, 3), ValueError, "k is 3"),
        ((1, -3), ValueError, "k is -3"),
        ((0.5,), ValueError, "not a whole number"),
        ((300,), OverflowError, "does not fit int8"),
        (("1",), TypeError, "number"),
    ],
)
def test_bad_diagonals(arguments, error, message):
    with pytest.raises(error, match=message):
        ct.sparse(np.eye(3, dtype="i1")).with_diagonal(*arguments)


def test_only_matrices_have_diagonals():
    for call in (ct.SparseTensor.trace, lambda A: A.with_diagonal(0)):
        with pytest.raises(ValueError, match="needs a matrix"):
            call(ct.sparse([1, 2]))
