"""What an owner does to memory that a tensor shares."""

import pickle

import numpy as np
import pytest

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
    with pytest.raises(ValueError, match="overwritten.*1000000000"):
        pickle.dumps(A)


def test_overwritten_segments_are_not_pickled():
    segments = np.array([0, 1], "u2")
    sparsity = ct.Sparsity(segments, [3])
    segments[1] = 9
    with pytest.raises(ValueError, match="w1_segments"):
        pickle.dumps(sparsity)
