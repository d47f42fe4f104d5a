"""eye_array, diags_array, kron, block_array and block_diag, against scipy and numpy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import ctensor as ct
from matrices import DTYPES, FORMATS, dense_matrix, in_format
from operands import scrambled

RESULTS = pytest.mark.parametrize("format", [None, *FORMATS])


def assert_built(result, dense, format):
    assert result.format == (format or "csr")
    np.testing.assert_array_equal(result.toarray(), dense, strict=True)
    assert result.nnz == np.count_nonzero(dense)
    afresh = ct.SparseTensor(result.format, result.values, result.indices, result.shape, copy=True)
    assert afresh._is_canonical or not result._is_canonical


@RESULTS
def test_eye_array(format):
    for m, n, k in (3, None, 0), (2, 5, 1), (5, 2, -4), (2, 3, 3), (0, 0, 0), (5000, 3, -4998):
        assert_built(ct.eye_array(m, n, k=k, format=format), np.eye(m, n, k), format)
    for dtype in DTYPES:
        assert_built(ct.eye_array(2, dtype=dtype, format=format), np.eye(2, dtype=dtype), format)


@RESULTS
def test_random_diagonals(rng, format):
    for _ in range(60):
        m, n = rng.integers(1, 9, 2)
        offsets = rng.permutation(range(-m, n + 1))[: rng.integers(1, 6)]
        lengths = [rng.choice([1, min(m + k, n - k, m, n), 9]) for k in offsets]
        diagonals = [rng.integers(-2, 3, length).astype("f4") for length in lengths]
        options = {"offsets": offsets, "shape": (m, n)}
        expected = sp.diags_array(diagonals, **options).toarray()
        assert_built(ct.diags_array(diagonals, **options, format=format), expected, format)


def test_long_diagonals_on_threads(rng):
    offsets, shape = [1, -70_000, 0, 30_000, -1], (100_000, 60_000)
    diagonals = rng.random((5, 100_000))[:, ::-1]
    expected = sp.diags_array(diagonals, offsets=offsets, shape=shape)
    assert ct.diags_array(diagonals, offsets=offsets, shape=shape) == expected


def test_a_tall_diagonal_has_no_row_pointers():
    expected = ct.SparseTensor.coo([1, 1], [[3, 0], [4, 1]], (10**12, 2))
    assert ct.eye_array(10**12, 2, k=-3) == expected


@pytest.mark.parametrize("side", [2.0, (2, 2)])
def test_sides_are_integers(side):
    with pytest.raises(TypeError, match="shape must be two integers"):
        ct.eye_array(side)


def test_defaults_of_diags_array():
    assert_built(ct.diags_array([0.1, 2], offsets=-1), np.diag([0.1, 2], -1), None)
    assert_built(ct.diags_array(np.array([1, 2], ">i2")), np.diag(np.int16([1, 2])), None)
    assert ct.diags_array([1, -2], offsets=[0, 1], shape=(1, 2), dtype="f4").dtype == np.float32
    assert ct.diags_array([], offsets=[], shape=(2, 2)).nnz == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ct.eye_array(-1)", "negative"),
        ("ct.eye_array(2, k=3)", "offset 3 lies outside"),
        ("ct.eye_array(2, k=-3, format='csc')", "offset -3 lies outside"),
        ("ct.eye_array(2, format='dia')", "format"),
        ("ct.diags_array([1, 2], shape=(3, 3))", "takes 3 values, or one for all, not 2"),
        ("ct.diags_array([1, 2], offsets=[1, 1], shape=(3, 3))", "offset 1 is given twice"),
        ("ct.diags_array([[1], [2]])", "1 offsets need as many"),
        ("ct.diags_array([], offsets=[])", "shape must be given"),
        ("ct.block_array([A, A])", "list of rows"),
        ("ct.block_array([[A, A], [A]])", "one length"),
        ("ct.block_array([[A, A.T]])", r"blocks\[0\]\[1\] has shape \(3, 2\).*has 2 rows"),
        ("ct.block_array([[A], [A.T]])", r"blocks\[1\]\[0\].*has 3 columns"),
        ("ct.block_diag([])", "at least one"),
        ("ct.block_diag([A, A[None]])", r"mats\[1\] must be a matrix"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        eval(call, {"ct": ct, "A": ct.sparse(np.ones((2, 3)))})


def test_sizes_past_memory_are_refused():
    with pytest.raises(MemoryError):
        ct.eye_array(2**50)
    with pytest.raises(MemoryError):
        ct.kron(*[ct.sparse(np.ones((1, 10**6), np.float32))] * 2)
    vast = ct.SparseTensor.coo([2], [[1, 1]], (2**40, 2**40))
    with pytest.raises(OverflowError, match="64 bits"):
        ct.kron(vast, vast)
    assert ct.kron(vast, [[0, 3]])[1, 3] == 6


@pytest.mark.parametrize("dtype", DTYPES)
def test_kron_of_every_dtype(rng, dtype):
    for other in dtype, "int8":
        a, b = dense_matrix(rng, (4, 6), dtype), dense_matrix(rng, (2, 3), other)
        result, expected = ct.kron(a, b), np.kron(a, b)
        np.testing.assert_allclose(result.toarray(), expected, rtol=1e-6, strict=True)


@RESULTS
def test_kron_of_every_form(rng, format):
    a, b = dense_matrix(rng, (4, 6), "int64"), dense_matrix(rng, (4, 6), "int64")
    for stored in "csr", "csc", "coo":
        result = ct.kron(scrambled(rng, a, stored), sp.csc_matrix(b), format)
        assert_built(result, np.kron(a, b), format)
    assert_built(ct.kron(np.ones((0, 2)), b, format), np.ones((0, 12)), format)


def test_kron_of_other_ranks_and_sizes(rng):
    cube = dense_matrix(rng, (4, 6), "int64").reshape(2, 3, 4)
    for a, b in (cube, cube[0]), (cube[0, 0], cube), (cube[0, 0], cube[1, 1]):
        assert_built(ct.kron(a, b), np.kron(a, b), "coo")
    assert_built(ct.kron([0.1, 2], [[3]]), np.kron([0.1, 2], [[3]]), None)
    assert ct.kron([[1e-200]], [[1e-200]]).nnz == 0
    big = sp.random_array((60, 50), density=0.2, rng=0)
    assert ct.kron(big, big) == sp.kron(big, big)


@RESULTS
def test_block_array(rng, format):
    for _ in range(20):
        heights, widths = rng.integers(1, 4, 3), rng.integers(1, 4, 3)
        dense = [[dense_matrix(rng, (h, w), "float32") for w in widths] for h in heights]
        forms = [ct.sparse, sp.csc_array, sp.coo_matrix, np.array, lambda _: None, lambda _: None]
        blocks = [[forms[rng.integers(6)](block) for block in row] for row in dense]
        theirs = [
            [None if ours is None else sp.coo_array(b) for ours, b in zip(*rows, strict=True)]
            for rows in zip(blocks, dense, strict=True)
        ]
        expected = sp.block_array(theirs).toarray()
        assert_built(ct.block_array(blocks, format=format), expected, format)


@RESULTS
def test_block_diag(rng, format):
    a = dense_matrix(rng, (4, 6), "int16")
    mats = [*(in_format(a, stored, (1, 1)) for stored in FORMATS), np.ones((0, 2)), 0.1, [1, 2]]
    expected = scipy.linalg.block_diag(*[a] * len(FORMATS), *mats[-3:])
    assert_built(ct.block_diag(iter(mats), format), expected, format)


def test_dtypes_of_blocks():
    flags = ct.sparse(np.eye(2, dtype=bool))
    assert ct.block_array([[flags, None], [None, flags]]).dtype == bool
    assert ct.block_array([[flags]], dtype="int8").dtype == np.int8
    assert ct.block_array([[None]]).shape == (0, 0)
    assert ct.block_diag([flags, flags], dtype="float32").dtype == np.float32


def test_block_diag_finds_an_index_that_would_land_in_the_next_block():
    source = sp.eye_array(2, format="csr")
    tensor = ct.sparse(source)
    source.indices[1] = 2
    with pytest.raises(ValueError, match="out of range"):
        ct.block_diag([tensor, np.eye(2)])


def test_vast_blocks_cost_only_their_entries():
    vast, small = ct.SparseTensor.coo([2], [[1, 3]], (2**40, 2**40)), ct.sparse([[0, 0.5]])
    for joined in ct.block_diag([vast, small]), ct.block_array([[vast, None], [None, small]]):
        assert (joined.format, joined.shape, joined.nnz) == ("coo", (2**40 + 1, 2**40 + 2), 2)
        assert (joined[1, 3], joined[-1, -1]) == (2, 0.5)
