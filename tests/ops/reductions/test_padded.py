import numpy as np
import pytest

import ctensor as ct
from matrices import DTYPES, dense_matrix
from operands import forms


def in_order(tensor):
    return tensor.asformat("csc").asformat("coo")


def padded_by_sorting(tensor, width, ranked):
    rows = in_order(tensor)
    places, stored = rows.indices["coo_indices"], rows.values
    ids, values = np.full((rows.shape[0], width), -1), np.zeros((rows.shape[0], width), rows.dtype)
    for row in range(rows.shape[0]):
        chosen = np.flatnonzero(places[:, 0] == row)
        if ranked:  # a stable sort of the reversed row, reversed, puts the first of equals first
            chosen = chosen[::-1][np.argsort(stored[chosen][::-1], kind="stable")][::-1][:width]
        ids[row, : len(chosen)], values[row, : len(chosen)] = places[chosen, 1], stored[chosen]
    return ids, values


def assert_pair(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_form(rng, dtype):
    dense = dense_matrix(rng, (8, 30), dtype, 0.4)
    dense[2] = 0
    for tensor in forms(rng, dense):
        longest = np.bincount(in_order(tensor).indices["coo_indices"][:, 0]).max()
        assert_pair(tensor.to_padded(), padded_by_sorting(tensor, longest, False))
        assert_pair(tensor.to_padded(33), padded_by_sorting(tensor, 33, False))
        assert_pair(tensor.to_padded(ranked=True), padded_by_sorting(tensor, longest, True))
        for width in (0, 1, 4, 33):
            expected = padded_by_sorting(tensor, width, True)
            assert_pair(tensor.to_padded(width, ranked=True), expected)


def test_rank_order():
    row = ct.SparseTensor.csr([-1, 2, np.nan, 0, 2, np.inf, np.nan], range(1, 8), [0, 7], (1, 9))
    assert row.to_padded(8, ranked=True)[0].tolist() == [[3, 7, 6, 2, 5, 4, 1, -1]]


def test_a_vector_gives_vectors():
    ids, values = ct.sparse([0, 1, 0, 5]).to_padded(3, ranked=True)
    assert (ids.tolist(), values.tolist()) == ([3, 1, -1], [5, 1, 0])


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3, 3)])
def test_nothing_stored(shape):
    empty = ct.sparse(np.zeros(shape))
    assert [part.shape for part in empty.to_padded()] == [(shape[0], 0)] * 2
    assert empty.to_padded(2, ranked=True)[0].tolist() == [[-1, -1]] * shape[0]


def test_the_arrays_are_the_callers_own():
    tensor = ct.sparse(np.ones((2, 2)))
    for part in tensor.to_padded():
        part[...] = 7
    assert tensor.toarray().tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda a: a.to_padded(1), ValueError, "row 1 has 2 entries, more than width=1"),
        (lambda a: a.to_padded(-1), ValueError, "width must be at least 0, not -1"),
        (lambda a: a.to_padded(1.5), TypeError, "width must be an integer or None"),
        (lambda a: a.to_padded(True), TypeError, "width must be an integer or None"),
        (lambda a: a.to_padded(2**50), MemoryError, "do not fit"),
        (lambda a: a.reshape((1, 2, 2)).to_padded(), ValueError, r"not shape \(1, 2, 2\)"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(ct.sparse([[1, 0], [2, 3]]))
