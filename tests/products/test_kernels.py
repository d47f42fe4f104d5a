"""Matrices shaped to reach the kernels that only certain statistics or sizes select."""

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import assert_product, dense_matrix, values, with_index_dtype, with_row_lengths

FLOATS = ["float32", "float64"]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [1, 2, 5, 7, 15, 40])
@pytest.mark.parametrize("regular", [True, False])
def test_many_rows(rng, isa, dtype, length, regular):
    lengths = np.full(5000, length) if regular else rng.integers(0, 2 * length + 1, 5000)
    lengths[[2500, 2501]] = 0, 2 * length
    matrix = with_row_lengths(rng, lengths, 900, dtype)
    x, left = values(rng, 900, dtype), values(rng, 5000, dtype)
    assert_product(ct.sparse(matrix) @ x, matrix, x)
    assert_product(left @ ct.sparse(matrix), matrix.T, left)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [4, 60])
def test_a_matrix_larger_than_the_cache(rng, isa, dtype, length):
    matrix = with_row_lengths(rng, np.full(1_700_000 // length, length), 5000, "int8")
    matrix = sp.csr_array((matrix.data.astype(dtype), matrix.indices, matrix.indptr), matrix.shape)
    a, x = ct.sparse(matrix), values(rng, 5000, "int8").astype(dtype)
    for operand in (a, a.optimize()):
        np.testing.assert_array_equal(operand @ x, matrix @ x, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [64, 150])
def test_an_operand_larger_than_the_cache(rng, isa, dtype, width):
    matrix = with_row_lengths(rng, rng.integers(0, 20, 300), 40_000, dtype)
    x = np.resize(values(rng, 10_007, dtype), (40_000, width))
    assert_product(ct.sparse(matrix) @ x, matrix, x)


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "complex64"])
def test_long_rows_with_uint16_indices(rng, isa, dtype):
    dense = dense_matrix(rng, (200, 300), dtype, density=0.5)
    dense[7, 3:] = 0
    a, x = with_index_dtype(ct.sparse(dense, "csr"), np.uint16), values(rng, 300, "float32")
    assert_product(a @ x, dense, x)


@pytest.mark.parametrize("column", [300, 65535])
def test_a_uint16_index_that_went_bad_is_reported(isa, column):
    columns = np.tile(np.arange(300, dtype=np.uint16), 100)
    a = ct.SparseTensor.csr(np.ones(30_000, "f4"), columns, np.arange(101) * 300, (100, 300))
    columns[12_345] = column
    with pytest.raises(ValueError, match=str(column)):
        a @ np.ones(300, "f4")


@pytest.mark.parametrize("length", [1, 2, 20])
def test_a_burst_of_short_products_keeps_its_bits(rng, length):
    """Calls that follow closely move between one thread and several as they go."""
    lengths = np.full(20_000 // length, length)
    lengths[::1000] += 1
    a = ct.sparse(with_row_lengths(rng, lengths, 500, "float32"))
    x = values(rng, 500, "float32") * (rng.random(500) < 0.5)
    for operand in (a, a.optimize()):
        ct.set_num_threads(1)
        expected = (operand @ x).tobytes()
        ct.set_num_threads(3)
        assert {(operand @ x).tobytes() for _ in range(300)} == {expected}
