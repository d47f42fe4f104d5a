"""scipy's names: those that a SparseTensor has, and the help for those that it lacks."""

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import dense_matrix
from operands import assert_is, forms


@pytest.mark.parametrize(
    ("habit", "ours"),
    [
        ("indptr", "outer_indices"),
        ("data", r"A\.values"),
        ("tanh", r"numpy\.tanh\(A\)"),
        ("setdiag", "with_diagonal"),
        ("todense", r"toarray\(\)"),
        ("eliminate_zeros", "drop_zeros"),
        ("getnnz", r"A\.nnz"),
    ],
)
def test_a_scipy_habit_is_told_our_name(habit, ours):
    A = ct.sparse(np.eye(2))
    assert not hasattr(A, habit)
    with pytest.raises(AttributeError, match=f"'{habit}'.*{ours}"):
        getattr(A, habit)


def test_any_other_missing_attribute_is_a_plain_error():
    with pytest.raises(AttributeError, match="has no attribute 'colour'$"):
        _ = ct.sparse(np.eye(2)).colour


@pytest.mark.parametrize("method", ["tocsr", "tocsc", "tocoo"])
@pytest.mark.parametrize("source", ["csr", "csc", "coo"])
@pytest.mark.parametrize("options", [{}, {"copy": True}, {"copy": False}])
def test_conversions_give_scipys_arrays_and_share_as_it_does(method, source, options):
    S = sp.random_array((7, 5), density=0.4, format="csr", rng=0).asformat(source)
    A = ct.sparse(S, copy=True)
    ours, theirs = getattr(A, method)(**options), getattr(S, method)(**options)
    assert ours.format == theirs.format
    assert ours == A
    np.testing.assert_array_equal(ours.values, theirs.data)
    assert np.shares_memory(ours.values, A.values) == np.shares_memory(theirs.data, S.data)


def test_tocoo_of_every_form(rng):
    dense = dense_matrix(rng, (6, 8))
    for A in forms(rng, dense):
        assert_is(A.tocoo(), dense)
        assert_is(A.tocoo(copy=False), dense)


def test_tocoo_stays_in_step_when_scipy_sorts_in_place():
    S = sp.csr_array(([1.0, 2.0], [1, 0], [0, 2]))
    listed = ct.sparse(S).tocoo(copy=False)
    S.sort_indices()
    assert listed.toarray().tolist() == [[2, 1]]


def test_dot_and_multiply(rng):
    S = sp.random_array((6, 6), density=0.4, format="csr", rng=0)
    A, x = ct.sparse(S), rng.random(6)
    for other in [2, np.float32(2), x, x.tolist(), x[:, None], S.T]:
        ct.testing.assert_close(A.dot(other), S.dot(other))
        ct.testing.assert_close(A.multiply(other), S.multiply(other))


def test_scipy_masks_select_elements():
    S = sp.random_array((6, 6), density=0.4, format="csr", rng=0)
    A, dense = ct.sparse(S), S.toarray()
    for mask in [S > 0.5, sp.csc_matrix(S > 0.5), (S > 0.5).tolil()]:
        np.testing.assert_array_equal(A[mask], dense[dense > 0.5])
    rows = np.arange(6) % 2 == 0
    assert_is(A[sp.coo_array(rows), 1:], dense[rows, 1:])
    with pytest.raises(IndexError, match="mask of bools"):
        A[S]
