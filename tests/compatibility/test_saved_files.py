"""Files that released versions wrote. They are never regenerated: each must open for good."""

from pathlib import Path

import numpy as np
import pytest

import ctensor as ct

V1 = Path(__file__).parent / "v1"
DENSE = [[1.5, 0, 0, 2], [0, 0, -3, 0]]

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("format", ["coo", "csr", "csc", "block_sparse"])
def test_npz(format, mmap):
    a = ct.load(V1 / f"{format}.npz", mmap=mmap)
    assert (a.format, a.name, a.dtype) == (format, "poids \xe9", np.float32)
    assert all(indices.dtype == np.uint16 for indices in a.indices.values())
    assert a.toarray().tolist() == DENSE


def test_npz_of_rank_3():
    a = ct.load(V1 / "coo_rank_3.npz")
    assert (a.name, a.toarray().tolist()) == (None, [DENSE])


def test_npy_with_a_name():
    tensor = ct.load(V1 / "dense.npy")
    assert (tensor.name, tensor.tolist()) == ("poids \xe9", DENSE)


def test_svmlight_header():
    assert ct.io.read_svmlight(V1 / "rows.svm").X.toarray().tolist() == [[0, 1.5, 0]]


def test_svmlight_header_of_one_line():
    data = ct.io.read_svmlight(V1.with_name("v2") / "rows.svm")
    assert (data.X.toarray().tolist(), data.y.tolist()) == ([[0, 1.5, 0]], [1])
    assert data.weights.tolist() == [2]
