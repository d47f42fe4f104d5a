import signal
import time

import numpy as np
import pytest

import ctensor as ct
from matrices import DTYPES, assert_product, dense_matrix
from operands import assert_is, forms, scrambled


def spread_out(dense, shape):
    """`dense` scattered over a larger shape, so that some axes are mostly unused."""
    large = np.zeros(shape, dense.dtype)
    steps = [max(side // used, 1) for side, used in zip(shape, dense.shape, strict=True)]
    view = large[:: steps[0], :: steps[1]][: dense.shape[0], : dense.shape[1]]
    view[...] = dense[: view.shape[0], : view.shape[1]]
    return large


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(6, 8, 4), (2, 0, 3), (0, 2, 2), (2, 2, 0), (1500, 4, 4), (4, 1500, 4), (4, 4, 1500)],
)
def test_every_pair_of_forms(rng, m, k, n):
    x, y = (spread_out(dense_matrix(rng, (4, 4), "i8", 0.6), shape) for shape in [(m, k), (k, n)])
    for a in forms(rng, x):
        for b in forms(rng, y):
            product = a @ b
            assert_is(product, x @ y)
            assert product.nnz == np.count_nonzero(x @ y)


@pytest.mark.parametrize("left", DTYPES)
def test_every_pair_of_dtypes(rng, left):
    for right in DTYPES:
        x, y = dense_matrix(rng, (5, 7), left, 0.5), dense_matrix(rng, (7, 6), right, 0.5)
        product = scrambled(rng, x, "csr") @ scrambled(rng, y, "csr")
        assert product.dtype == (ct.sparse(x) @ y).dtype
        assert_product(product.toarray(), x, y)


def test_small_integers_do_not_wrap():
    left = ct.sparse(np.array([[100, 101], [126, 0]], np.int8))
    right = ct.sparse(np.array([[1, 4], [1, 0]], np.int8))
    assert (left @ right).toarray().tolist() == [[201, 400], [126, 504]]


def test_nan_reaches_only_the_rows_that_store_its_column():
    product = ct.sparse(np.eye(2)) @ ct.sparse(np.array([[np.nan, np.inf], [1, 0]]))
    assert_is(product, np.array([[np.nan, np.inf], [1, 0]]))


def test_formats_of_results():
    rows = ct.sparse(np.eye(3))
    assert [(a @ b).format for a in (rows, rows.T) for b in (rows, rows.T)] == ["csr"] * 3 + ["csc"]


def test_vast_shapes():
    side = 2**40
    square = ct.SparseTensor.coo([2.0, 3.0], [[side - 1, 5], [5, side - 2]], (side, side))
    product = square @ square
    assert (product.shape, product.nnz, product[-1, -2]) == ((side, side), 1, 6)
    row = ct.SparseTensor.csr([2.0, 3.0], [1, side - 1], [0, 2], (1, side))
    assert (row @ row.T).toarray().tolist() == [[13]]
    assert (row.T @ row)[-1, 1] == 6


def test_ctrl_c_stops_a_long_product():
    def interrupt(*_):
        raise KeyboardInterrupt

    ones = ct.sparse(np.ones((2500, 2500), np.float32))  # 1.6e10 terms
    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    started = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            ones @ ones
    finally:
        signal.signal(signal.SIGALRM, before)
    assert time.process_time() - started < 3
