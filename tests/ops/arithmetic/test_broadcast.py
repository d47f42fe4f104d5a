"""Products of sparse tensors of different shapes, and work that needs no sort."""

import itertools

import numpy as np
import pytest

import ctensor as ct
from matrices import dense_matrix
from operands import assert_is, forms

SIDE = 2**40
VAST = ct.SparseTensor.coo([1.5, 2.0, 3.0], [[5, 5], [7, 9], [7, 5]], (SIDE, SIDE))
SHAPES = [(4, 6), (1, 6), (4, 1), (6,), (1, 1), (2, 1, 6), (2, 4, 1)]


def entries(A):
    listed = A.drop_zeros().asformat("coo")
    return dict(zip(map(tuple, listed.indices["coo_indices"]), listed.values, strict=True))


@pytest.mark.parametrize(("left", "right"), list(itertools.permutations(SHAPES, 2)))
@pytest.mark.parametrize("special", [2, np.inf])
def test_products_broadcast_as_numpys(rng, left, right, special):
    x, y = dense_matrix(rng, left, "f4", 0.6), dense_matrix(rng, right, "i2", 0.6)
    x.flat[0] = special
    with np.errstate(invalid="ignore"):
        for A, B in zip(forms(rng, x), itertools.cycle([*forms(rng, y)][::-1])):
            assert_is(A * B, x * y)
            assert_is(B * A, x * y)


def test_a_wide_factor_is_searched(rng):
    x = dense_matrix(rng, (2, 20_000), density=0.002)
    for A in forms(rng, x):
        for row in (x[1], x[:1]):
            assert_is(A * ct.sparse(row), x * row)
            assert_is(ct.sparse(row) * A, x * row)


def test_vast_products_cost_only_their_entries():
    row, column = VAST[5:6], VAST[:, 9:10]
    for factor in (row, row.asformat("csr"), VAST[5]):
        assert entries(VAST * factor) == entries(factor * VAST) == {(5, 5): 2.25, (7, 5): 4.5}
        assert entries(column.asformat("csc") * factor) == {(7, 5): 3}
    assert entries(VAST * column) == {(7, 9): 4, (7, 5): 6}
    assert entries((VAST > 0) & (row > 0)) == {(5, 5): True, (7, 5): True}
    assert VAST + VAST[:1] == VAST


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("threads", [1, 3])
def test_unsorted_lines_stay_in_order_unless_they_repeat_an_entry(rng, format, threads):
    ct.set_num_threads(threads)
    side, per_line = 600, 300
    inner = rng.permuted(np.tile(np.arange(side), (side, 1)), axis=1)[:, :per_line].ravel()
    values, outer = 1 + rng.random(len(inner)), np.arange(side + 1) * per_line
    build = getattr(ct.SparseTensor, format)
    A = build(values, inner, outer, (side, side))
    np.testing.assert_array_equal((A * 2).values, values * 2)
    np.testing.assert_array_equal(np.sqrt(A).values, np.sqrt(values))
    inner[-1] = inner[-per_line]
    A = build(values, inner, outer, (side, side))
    assert_is(np.sqrt(A), np.sqrt(A.toarray()))
