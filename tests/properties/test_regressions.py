"""Faults that the state machine has found, each at its smallest."""

import numpy as np
import pytest

import ctensor as ct


@pytest.mark.parametrize("owned", [False, True])
@pytest.mark.parametrize(("inner", "outer"), [("u2", "u2"), ("i4", "i8"), ("i8", "i4")])
def test_scipy_cannot_sort_shared_values_by_its_own_copy_of_the_indices(inner, outer, owned):
    indices = np.array([1, 0], inner), np.array([0, 2], outer)
    A = ct.SparseTensor.csr(np.array([2.0, 1.0]), *indices, (1, 2), copy=owned)
    assert A.to_scipy().max() == 2
    assert A.toarray().tolist() == [[1, 2]]


def test_torch_refusing_overwritten_indices_is_a_value_error():
    columns = np.array([1])
    A = ct.SparseTensor.csr([2.0], columns, np.array([0, 1]), (1, 2))
    columns[0] = 5
    with pytest.raises(ValueError, match="overwritten"):
        A.to_torch()
