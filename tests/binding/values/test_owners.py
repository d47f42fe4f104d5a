"""What an owner does to memory that a tensor shares."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct

SHARERS = {
    "Tensor": ct.Tensor,
    "Tensor of a view": lambda a: ct.Tensor(a[2:]),
    "view of a Tensor": lambda a: ct.Tensor(a).T[1:],
    "Tensor of a memoryview": lambda a: ct.Tensor(memoryview(a)),
    "frombuffer": lambda a: ct.frombuffer(a, "u1", -1),
    "values": lambda a: ct.SparseTensor.coo(a, np.arange(8), (8,)),
    "indices": lambda a: ct.SparseTensor.coo(np.ones(8), a, (8,)).T,
    "Sparsity": lambda a: ct.Sparsity([0, 8], a),
}


@pytest.mark.parametrize("name", SHARERS)
def test_numpy_cannot_resize_what_is_shared(name):
    array = np.arange(8, dtype="u2")
    sharer = SHARERS[name](array)
    with pytest.raises(ValueError, match="cannot resize"):
        array.resize(1, refcheck=False)
    del sharer
    array.resize(1, refcheck=False)
    assert array.shape == (1,)


@pytest.mark.parametrize("format", ["coo", "csr"])
def test_overwritten_indices_are_not_pickled(format):
    columns = np.array([0, 2])
    indices = {"inner_indices": columns, "outer_indices": [0, 2]}
    indices = {"coords": [np.zeros(2, int), columns]} if format == "coo" else indices
    A = ct.SparseTensor(format, [1.0, 2.0], indices, (1, 3))
    columns[1] = 10**9
    with pytest.raises(ValueError, match=r"overwritten.*1000000000"):
        pickle.dumps(A)


def test_overwritten_segments_are_not_pickled():
    segments = np.array([0, 1], "u2")
    sparsity = ct.Sparsity(segments, [3])
    segments[1] = 9
    with pytest.raises(ValueError, match="w1_segments"):
        pickle.dumps(sparsity)


def test_numpy_cannot_resize_what_a_tensor_made():
    for view in (t := ct.Tensor([1.0, 2])).numpy(), (A := ct.sparse(t) * 2).values:
        while isinstance(view, np.ndarray):
            with pytest.raises(ValueError, match="cannot resize"):
                view.resize(0, refcheck=False)
            view = view.base
    assert A.sum() == 2 * t.sum() == 6


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_converted_values_stay_in_step_when_scipy_sorts(dtype):
    S = sp.csr_array(([1.0, 2.0], [1, 0], [0, 2]))
    A = ct.SparseTensor.csr(S.data, S.indices, S.indptr, S.shape, dtype=dtype)
    S.sort_indices()
    assert A.toarray().tolist() == [[2, 1]]


@pytest.mark.parametrize("key", [1, slice(1, 2)])
def test_rows_stay_when_scipy_adds_up_duplicates(key):
    S = sp.csr_array(([1.0, 2, 7, 9], [0, 0, 0, 1], [0, 2, 3, 4]))
    row = ct.sparse(S)[key]
    assert S.max() == 9  # which moves the entries
    assert row.toarray().ravel().tolist() == [7, 0]
