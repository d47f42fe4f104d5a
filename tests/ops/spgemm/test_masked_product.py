import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import DTYPES, awkward_forms, dense_matrix
from operands import assert_is, forms, scrambled


def assert_masked(actual, product, mask, rtol=0):
    assert_is(actual, np.where(mask != 0, product, np.zeros_like(product)), rtol)


def test_every_form(rng):
    x, y = dense_matrix(rng, (6, 8), "i8", 0.5), dense_matrix(rng, (8, 10), "i8", 0.5)
    mask = dense_matrix(rng, (6, 10), "i4", 0.5)
    for a, places in zip(forms(rng, x), forms(rng, mask), strict=True):
        assert_masked(ct.matmul_masked(x, y, places), x @ y, mask)
        for b in [*forms(rng, y), ct.sparse(y).optimize(), sp.csr_array(y)]:
            assert_masked(ct.matmul_masked(a, b, places), x @ y, mask)
    assert_masked(ct.matmul_masked(x.tolist(), ct.Tensor(y), mask), x @ y, mask)


@pytest.mark.parametrize("left", DTYPES)
def test_every_pair_of_dtypes(rng, left):
    mask = rng.random((5, 6)) < 0.6
    for right in DTYPES:
        x = dense_matrix(rng, (5, 7), "u1", 0.5).astype(left)
        y = dense_matrix(rng, (7, 6), "u1", 0.5).astype(right)
        x, y = (m * (1 + 2j) if m.dtype.kind == "c" else m for m in (x, y))
        product, a = ct.sparse(x) @ y, scrambled(rng, x, "csr")
        for operands in [(x, y), (a, scrambled(rng, y, "csr")), (a, scrambled(rng, y, "csc"))]:
            assert_masked(ct.matmul_masked(*operands, ct.sparse(mask)), product, mask)


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize(("a_density", "mask_density"), [(0.9, 0.01), (0.2, 0.9)])
def test_either_way_from_either_format(rng, format, a_density, mask_density):
    """A few places are taken by dots, and many by rows. Infinities meet only stored entries."""
    x = dense_matrix(rng, (200, 60), "i1", a_density).astype("f4")
    y = dense_matrix(rng, (60, 300), "i1", 0.4).astype("f4")
    x[3, 4], y[5, ::3], y[6, ::7] = np.inf, -np.inf, np.nan
    mask = rng.random((200, 300)) < mask_density
    product = (sp.csr_array(x) @ sp.csr_array(y)).toarray()
    found = ct.matmul_masked(ct.sparse(x), ct.sparse(y, format), ct.sparse(mask))
    assert_masked(found, product, mask)


def test_a_product_of_zero_is_stored_for_dense_operands_only():
    """Attention needs a score for each edge, and a factorisation an error for each rating."""
    x, mask = (
        np.array([[1.0, 0], [0, 2]]),
        ct.SparseTensor.csr([5, 5, 0, 5], [0, 1] * 2, [0, 2, 4], (2, 2)),
    )
    assert ct.matmul_masked(x, x, mask).values.tolist() == [1, 0, 4]
    assert ct.matmul_masked(ct.sparse(x), ct.sparse(x), mask).values.tolist() == [1, 4]


def test_triangles(rng):
    edges = np.tril(rng.random((80, 80)) < 0.2, -1).astype(int)
    lower, graph = ct.sparse(edges), edges + edges.T
    assert ct.matmul_masked(lower, lower, lower).sum() == np.trace(graph @ graph @ graph) // 6


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_dense_operands_of_any_depth(rng, dtype):
    mask = rng.random((20, 30)) < 0.4
    for depth in [*range(36), 48, 64, 100, 128, 300]:
        x, y = (rng.integers(-9, 9, (rows, depth)).astype(dtype) for rows in mask.shape)
        for right in (y.T, y.T.copy()):
            assert_masked(ct.matmul_masked(x, right, ct.sparse(mask)), x @ y.T, mask)


@pytest.mark.parametrize("density", [0.002, 0.5])
def test_dense_operands_in_any_layout(rng, density):
    x, y = rng.standard_normal((40, 70)), rng.standard_normal((70, 500))
    mask = rng.random((40, 500)) < density
    for left, right in zip(awkward_forms(x).values(), awkward_forms(y).values(), strict=True):
        assert_masked(ct.matmul_masked(left, right, ct.sparse(mask)), x @ y, mask, 1e-12)


def test_a_list_keeps_its_digits_beside_float64():
    assert ct.matmul_masked([[1700000001.5]], np.ones((1, 1)), [[1]]).values[0] == 1700000001.5


@pytest.mark.parametrize("wrap", [np.asarray, ct.sparse])
@pytest.mark.parametrize(("dtype", "value", "depth"), [("u2", 60_000, 3), ("u1", 255, 70_000)])
def test_small_integers_are_exact_or_refused(wrap, dtype, value, depth):
    counts = wrap(np.array([[value, 1]] * depth, dtype))
    assert ct.matmul_masked(counts.T, counts, [[0, 1], [0, 0]]).values.tolist() == [value * depth]
    with pytest.raises(OverflowError, match=str(value * value * depth)):
        ct.matmul_masked(counts.T, counts, np.eye(2))


def test_vast_shapes():
    side = 2**40
    square = ct.SparseTensor.coo([2.0, 3, 4], [[side - 1, 5], [5, 8], [5, side - 2]], (side, side))
    mask = ct.SparseTensor.coo([7, 7], [[side - 1, side - 2], [4, 4]], (side, side))
    expected = ct.SparseTensor.coo([8.0], [[side - 1, side - 2]], (side, side))
    assert ct.matmul_masked(square, square, mask) == expected
    wide = np.broadcast_to(np.arange(3.0)[:, None], (3, side))
    mask = ct.SparseTensor.csr([1], [side - 1], [0, 1], (1, side))
    assert ct.matmul_masked(np.ones((1, 3)), wide, mask) == mask * 3.0


@pytest.mark.parametrize("wrap", [np.asarray, ct.sparse])
@pytest.mark.parametrize(("m", "n", "p"), [(0, 3, 4), (3, 0, 4), (3, 4, 0)])
def test_empty_operands(wrap, m, n, p):
    found = ct.matmul_masked(wrap(np.ones((m, n))), wrap(np.ones((n, p))), np.ones((m, p)))
    assert_is(found, np.zeros((m, p)))


@pytest.mark.parametrize("wrap", [np.asarray, ct.sparse])
def test_refusals(wrap):
    a, mask = wrap(np.ones((2, 3))), ct.sparse(np.eye(2))
    with pytest.raises(ValueError, match=r"A of shape \(2, 3\) and B of shape \(2, 3\)"):
        ct.matmul_masked(a, a, mask)
    with pytest.raises(ValueError, match=r"mask must have the product's shape \(3, 3\)"):
        ct.matmul_masked(a.T, a, mask)
    with pytest.raises(ValueError, match="A must be a matrix"):
        ct.matmul_masked(a[0], a.T, mask)
    with pytest.raises(TypeError, match="only B is sparse"):
        ct.matmul_masked(np.eye(2), mask, mask)
