"""scipy's names that a SparseTensor lacks."""

import numpy as np
import pytest

import ctensor as ct


@pytest.mark.parametrize(
    ("habit", "ours"),
    [
        ("indptr", "outer_indices"),
        ("data", r"A\.values"),
        ("tanh", r"numpy\.tanh\(A\)"),
        ("tocsr", r'asformat\("csr"\)'),
        ("todense", r"toarray\(\)"),
        ("multiply", r"A \* B"),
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
