import itertools
import warnings

import numpy as np
import pytest
from sklearn.preprocessing import normalize

import ctensor as ct
from matrices import DTYPES, dense_matrix
from operands import assert_is, forms

SUMS = ["sum", "mean", "var", "std"]
PICKS = ["max", "min", "argmax", "argmin"]
COUNTS = ["count_nonzero", "any", "all"]


def assert_reduces_like_numpy(tensor, dense, name, **options):
    function = getattr(np, name)
    with warnings.catch_warnings(action="ignore"):
        expected = function(dense, **options)
        if name in SUMS and dense.dtype == np.float16:  # numpy sums these in float16
            expected = function(dense.astype(float), **options).astype(np.float16)
    actual = getattr(tensor, name)(**options)
    assert isinstance(actual, np.ndarray) == isinstance(expected, np.ndarray)
    if name in SUMS and actual.dtype.kind in "fc":
        slack = 8 * float(np.finfo(actual.dtype).eps)
        np.testing.assert_allclose(actual, expected, slack, 4 * slack, strict=True)
    else:
        np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_matrices(rng, dtype):
    dense = dense_matrix(rng, (6, 20), dtype, np.array([[0], [0.2], [0.5], [0.9], [1], [1]]))
    dense[5] = abs(dense[5]) + 1
    for matrix in (dense, dense[3:], dense[5:]):
        for tensor in forms(rng, matrix):
            for name, axis in itertools.product([*SUMS, *PICKS, *COUNTS], [None, 0, -1]):
                assert_reduces_like_numpy(tensor, matrix, name, axis=axis)


@pytest.mark.parametrize("shape", [(7,), (3, 4, 5), (2, 3, 1, 4), (4, 6), (2, 2000), (2, 900, 2)])
def test_any_rank_and_axes(rng, shape):
    dense = dense_matrix(rng, shape, "int16", min(0.7, 30 / np.prod(shape)))
    axes = range(len(shape))
    subsets = [s for n in range(len(shape) + 1) for s in itertools.combinations(axes, n)]
    for tensor in forms(rng, dense):
        for name, axis in itertools.product([*SUMS, "max", "min", *COUNTS], subsets):
            assert_reduces_like_numpy(tensor, dense, name, axis=axis)
        for name, axis in itertools.product(["sum", *PICKS], [None, *axes]):
            assert_reduces_like_numpy(tensor, dense, name, axis=axis, keepdims=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_ties_and_special_values(rng, dtype):
    pool = np.array([0, 0, -0.0, -1, -1, 1, np.inf, -np.inf, np.nan], dtype)
    for size, width in itertools.product(range(3, 10), (4, 40)):
        dense = rng.choice(pool[:size], (6, width))
        dense[0] = -1
        dense[1, :2] = -1
        for tensor in forms(rng, dense):
            for name, axis in itertools.product(PICKS, [None, 0, 1]):
                assert_reduces_like_numpy(tensor, dense, name, axis=axis)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 2000)])
def test_empty_axes(rng, shape):
    dense = np.zeros(shape)
    for tensor in forms(rng, dense):
        for name, axis in itertools.product([*SUMS, *COUNTS], [None, 0, 1]):
            assert_reduces_like_numpy(tensor, dense, name, axis=axis)
        for name in PICKS:
            assert_reduces_like_numpy(tensor, dense, name, axis=int(np.argmax(shape)))
            with pytest.raises(ValueError, match=f"{name} over an empty axis"):
                getattr(tensor, name)(axis=shape.index(0))


def test_numpy_functions_and_their_arguments(rng):
    dense = dense_matrix(rng, (4, 6), density=0.7) * 3
    matrix = ct.sparse(dense)
    for name in [*SUMS, *PICKS]:
        function = getattr(np, name)
        np.testing.assert_allclose(function(matrix), function(dense))
        out = np.empty_like(function(dense, axis=0))
        assert function(matrix, axis=0, out=out) is out
        np.testing.assert_allclose(out, function(dense, axis=0))
    assert_reduces_like_numpy(matrix, dense, "var", axis=1, ddof=1)
    for dtype in ("f4", "c16", "i1", "u8", "?"):
        assert_reduces_like_numpy(
            matrix.astype("i4"), dense.astype("i4"), "sum", axis=1, dtype=dtype
        )
    assert_reduces_like_numpy(matrix, dense, "sum", dtype="i8")
    assert_reduces_like_numpy(matrix, dense, "mean", dtype="f4")


def test_small_integers_do_not_wrap():
    assert ct.sparse(np.array([[200, 100]], np.uint8)).sum(axis=1).tolist() == [300]
    places = np.argwhere(np.ones((200, 200))).astype(np.int16)
    ones = ct.SparseTensor.coo(np.ones(40_000, np.int8), places, (200, 200))
    assert ones.sum(axis=1).tolist() == [200] * 200


def test_large_integers_stay_exact():
    dense = np.array([[2**63 + 1, 0, 2]], np.uint64)
    assert ct.sparse(dense).sum() == 2**63 + 3
    assert ct.sparse(dense).max() == 2**63 + 1
    assert ct.sparse(np.full((1, 4), 2**62)).mean() == 2.0**62


def test_variance_keeps_its_digits():
    assert ct.sparse(np.array([10001, 10002, 10003], np.float32)).var() == np.float32(2 / 3)


def test_float32_over_millions_of_rows():
    rows = 3_000_000
    tenths, pointers = np.full(rows, 0.1, np.float32), np.arange(rows + 1, dtype=np.int32)
    matrix = ct.SparseTensor.csr(tenths, pointers[1:] % 2, pointers, (rows, 2))
    assert matrix.sum() == np.float32(rows * float(tenths[0]))
    assert matrix.mean(axis=0).tolist() == [tenths[0] / 2] * 2
    np.testing.assert_allclose(matrix.var(axis=0), 0.0025, rtol=1e-6)


def test_long_runs(rng):
    dense = -1 - rng.random((2, 30_000))
    for hole in (None, 41_234):
        if hole:
            dense.flat[hole] = 0
        for name in PICKS:
            assert_reduces_like_numpy(ct.sparse(dense), dense, name)
        np.testing.assert_allclose(ct.sparse(dense).var(), dense.var(), rtol=1e-13)
    flat = ct.normalize(ct.sparse(dense.ravel()), "max")
    assert_is(flat, dense.ravel() / abs(dense).max())


@pytest.mark.parametrize("writeable", [True, False])
def test_the_callers_arrays_are_untouched(writeable):
    arrays = np.array([2, 1, 4]), np.array([1, 0, 1], np.int32), np.array([0, 2, 3], np.int32)
    for array in arrays:
        array.flags.writeable = writeable
    matrix = ct.SparseTensor.csr(*arrays, (2, 2))
    assert (matrix.sum(), matrix.max()) == (7, 4)
    assert [array.tolist() for array in arrays] == [[2, 1, 4], [1, 0, 1], [0, 2, 3]]


def test_a_vast_square():
    side = 2**40
    square = ct.SparseTensor.coo(np.array([3.0, 4.0]), [[side - 1, 2], [side - 1, 7]], (side, side))
    assert (square.sum(), square.max(), square.min(), square.count_nonzero()) == (7, 4, 0, 2)
    assert ct.normalize(square).values.tolist() == [0.6, 0.8]
    assert ct.top_k(square, 1).values.tolist() == [4]
    for name in ("mean", "var", "argmax"):
        with pytest.raises(OverflowError, match=f"{name} needs the number of elements.*overflows"):
            getattr(square, name)()
    with pytest.raises(MemoryError, match="GB"):
        square.sum(axis=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.sum(axis=2), np.exceptions.AxisError, "axis 2 is out of bounds"),
        (lambda a: a.sum(axis=1.0), TypeError, "axis must be an integer, not float"),
        (lambda a: a.sum(axis=(0, -2)), ValueError, "repeats"),
        (lambda a: a.argmax(axis=(0,)), TypeError, "not tuple"),
        (lambda a: a.sum(0, out=np.empty(2)), ValueError, r"shape \(3,\), not \(2,\)"),
        (lambda a: a.sum(0, out=[]), TypeError, "out must be an ndarray"),
        (lambda a: a.max(dtype=float), TypeError, "dtype"),
        (lambda a: ct.normalize(a, "l3"), ValueError, "'l1', 'l2' or 'max', not 'l3'"),
        (lambda a: ct.normalize(a, axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda a: ct.normalize(a[None]), ValueError, r"not of shape \(1, 2, 3\)"),
        (lambda a: ct.top_k(a, -1), ValueError, "k must be at least 0, not -1"),
        (lambda a: ct.top_k(a, 1.5), TypeError, "integer"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(ct.sparse(np.eye(2, 3)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_normalize_follows_scikit_learn(rng, dtype, norm):
    dense = dense_matrix(rng, (4, 20), dtype, np.array([[0], [0.2], [0.5], [1]]))
    result = dtype if dtype.kind in "fc" else np.dtype(float)
    magnitudes = abs(dense.astype(complex))
    for axis in (0, 1):
        phases = np.sign(dense.astype(np.result_type(result, float)))
        expected = (normalize(magnitudes, norm, axis=axis) * phases).astype(result)
        for tensor in forms(rng, dense):
            assert_is(ct.normalize(tensor, norm, axis), expected, 4 * float(np.finfo(result).eps))


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_normalize_neither_overflows_nor_underflows(rng, norm):
    row = np.array([3.0, -4.0, 0])
    unit = row / (5 if norm == "l2" else 7)
    for dtype, scales in [("f8", [4e307, 1e-200, 1, 2.0**-1070]), ("f4", [2.0**125, 2.0**-145, 1])]:
        dense = np.outer(scales, row).astype(dtype)
        for tensor in forms(rng, dense):
            expected = np.tile(unit, (len(scales), 1)).astype(dtype)
            assert_is(ct.normalize(tensor, norm), expected, 2 * float(np.finfo(dtype).eps))


def top_k_by_sorting(dense, k):
    kept = np.zeros_like(dense)
    for row, source in zip(kept, dense, strict=True):
        places = np.flatnonzero(source)[::-1]
        best = places[np.argsort(source[places], kind="stable")[::-1][:k]]
        row[best] = source[best]
    return kept


@pytest.mark.parametrize("dtype", DTYPES)
def test_top_k(rng, dtype):
    dense = dense_matrix(rng, (6, 30), dtype, rng.random((6, 1)))
    if dtype.kind == "f":
        dense[0, ::7], dense[1, ::3], dense[2] = np.nan, np.inf, -abs(dense[2])
    for tensor in forms(rng, dense):
        for k in (0, 1, 3, 12, 2**62):
            assert_is(ct.top_k(tensor, k), top_k_by_sorting(dense, k))
        assert_is(ct.top_k(tensor, 2, axis=0), top_k_by_sorting(dense.T, 2).T)
        assert_is(ct.top_k(tensor[3], 2), top_k_by_sorting(dense, 2)[3])
        assert ct.top_k(tensor, 2).format == tensor.format.replace("block_sparse", "csr")


def test_columns_of_a_wide_batch(rng):
    dense = np.zeros((4, 5000))
    dense[:, ::700] = dense_matrix(rng, (4, 8), density=0.8)
    assert_is(ct.top_k(dense, 2, axis=0), top_k_by_sorting(dense.T, 2).T)
    assert_is(ct.normalize(dense, axis=0), normalize(dense, axis=0), 1e-15)
