import _thread
import operator
import signal
import threading
import time
from functools import partial

import numpy as np
import pytest

import ctensor as ct
from matrices import DTYPES, assert_product, dense_matrix, with_row_lengths
from operands import assert_is, forms, scrambled

DEEP = np.broadcast_to(np.ones(20_000), (2500, 20_000))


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


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.parametrize(
    ("left", "right", "count"),
    [
        (np.uint16(60_000), np.uint16(60_000), 1),
        (np.int16(-(2**15)), np.int16(2**15 - 1), 2),
        (np.int16(-(2**15)), np.int16(-(2**15)), 1),
        (np.int16(2**15 - 1), np.uint16(2**16 - 1), 1),
        (np.uint8(255), np.uint8(255), 66_051),
        (np.int8(-128), np.int8(-128), 2**17 - 1),
        (np.True_, np.uint16(2**16 - 1), 2**16 + 1),
    ],
)
def test_small_integers_are_exact_up_to_the_limit_and_then_refused(format, left, right, count):
    def product(terms):
        return ct.sparse(np.full((1, terms), left), format) @ ct.sparse(
            np.full((terms, 1), right), format
        )

    assert product(count).values.tolist() == [int(left) * int(right) * count]
    with pytest.raises(OverflowError, match=f"{int(left) * int(right) * (count + 1)}.*int64"):
        product(count + 1)


def test_a_sum_may_pass_the_limit_on_its_way():
    row = ct.sparse(np.array([30_000] * 4 + [-30_000] * 3, np.int16))
    assert row @ abs(row) == 30_000**2


def test_wide_integers_wrap_as_numpys_do():
    dense = np.full((2, 2), 2**30 + 1, np.int32)
    assert_is(ct.sparse(dense) @ ct.sparse(dense), dense @ dense)


@pytest.mark.parametrize(("dtype", "tiny"), [("f2", 1e-5), ("f4", 1e-30), ("c16", 1e-200)])
def test_sums_that_round_to_zero_are_not_stored(dtype, tiny):
    square = ct.sparse(np.full((40, 40), tiny, dtype))
    assert (square @ square).nnz == (square[:2, :2] @ square[:2, :2]).nnz == 0


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "c16"])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_rows_that_are_listed_and_rows_that_are_scanned(rng, dtype, is_sorted):
    """Rows from empty to full, over several blocks, with many sums that cancel."""
    a = with_row_lengths(rng, rng.integers(0, 4, 60) ** 3, 50, "i1").astype(dtype)
    b = with_row_lengths(rng, rng.integers(0, 15, 50) ** 3, 20_001, "i1").astype(dtype)
    b = ct.sparse(b).T.asformat("csr").T.asformat("csr") if is_sorted else shuffled(rng, b)
    expected = a @ b.to_scipy()
    for rows in (slice(None), slice(7, 8)):
        product = ct.sparse(a[rows]) @ b
        assert_is(product, expected[rows].toarray())
        assert product.nnz == expected[rows].count_nonzero()


def shuffled(rng, matrix):
    places = rng.permutation(matrix.shape[1])[matrix.indices]
    return ct.SparseTensor.csr(matrix.data, places, matrix.indptr, matrix.shape)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("cancelling", [slice(0, 150), slice(150, None), slice(0, 0)])
def test_a_result_whose_size_a_sample_misjudges(threads, cancelling):
    left, right = np.ones((300, 2)), np.ones((2, 3000))
    left[cancelling, 1] = -1
    left[::50] = 2
    ct.set_num_threads(threads)
    product = ct.sparse(left) @ ct.sparse(right)
    np.testing.assert_array_equal(product.toarray(), left @ right)
    assert product.nnz == np.count_nonzero(left @ right)


@pytest.mark.parametrize("columns", [1, 8], ids=["one full column", "no long row"])
@pytest.mark.parametrize("multiply", [operator.matmul, partial(ct.matmul_top_k, k=None)])
def test_a_product_beyond_any_memory_is_refused_from_a_sample(rng, columns, multiply):
    """Counting its entries would take many minutes."""
    rows = 1_000_000
    ids = rng.integers(columns, size=rows)
    one_hot = ct.SparseTensor.csr(np.ones(rows), ids, np.arange(rows + 1), (rows, columns))
    with pytest.raises(MemoryError, match=r"about (1e\+12|1.2e\+11|1.3e\+11) entries"):
        multiply(one_hot, one_hot.T)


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


@pytest.mark.parametrize(
    "multiply",
    [
        lambda a: a @ a,
        lambda a: ct.matmul_top_k(a, a, 3),
        lambda a: ct.matmul_masked(a, a, a),
        lambda a: ct.matmul_masked(DEEP, DEEP.T, a),
    ],
    ids=["whole", "top k", "masked", "masked dense"],
)
def test_ctrl_c_stops_a_long_product(multiply):
    ones = ct.sparse(np.ones((2500, 2500), np.int32))  # 1.6e10 terms
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.1, _thread.interrupt_main)
    timer.start()
    started = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            multiply(ones)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert time.process_time() - started < 3
