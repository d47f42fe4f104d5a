"""ct.sparse of the tuples that scipy's constructors take."""

from array import array
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import dense_matrix

DENSE = dense_matrix(np.random.default_rng(0), (4, 6))


@pytest.mark.parametrize("format", ["csr", "csc", "bsr"])
def test_three_arrays(format):
    matrix = sp.bsr_array(DENSE, blocksize=(2, 3)).asformat(format)
    parts, asked = (matrix.data, matrix.indices, matrix.indptr), {"csc": "csc"}.get(format)
    tensor = ct.sparse(parts, asked, shape=DENSE.shape, copy=False)
    assert tensor.format == format.replace("bsr", "block_sparse")
    assert np.shares_memory(tensor.values, matrix.data)
    np.testing.assert_array_equal(tensor.toarray(), DENSE, strict=True)
    np.testing.assert_array_equal(ct.sparse(parts, asked).toarray(), type(matrix)(parts).toarray())


@pytest.mark.parametrize("shape", [None, (5, 7)])
@pytest.mark.parametrize("pack", [tuple, list, np.array])
@pytest.mark.parametrize("format", [None, "csr", "csc"])
def test_coordinates(shape, pack, format):
    parts = np.array([1.5, 2, 4]), pack([[3, 0, 3], [1, 2, 1]])
    tensor = ct.sparse(parts, format, shape=shape)
    assert tensor.format == (format or "coo")
    np.testing.assert_array_equal(tensor.toarray(), sp.coo_array(parts, shape).toarray())


def test_other_ranks_and_containers():
    assert ct.sparse(([7], ([1], [0], [2]))).toarray().shape == (2, 1, 3)
    assert ct.sparse(([7], ([1],))).toarray().tolist() == [0, 7]
    assert ct.sparse(([], ([], [])), shape=(3, 4)).equals(np.zeros((3, 4)))
    assert ct.sparse(([0.1], ([0], [0])), dtype="float64").values.tolist() == [0.1]
    grown = array("d", [0.1]), array("i", [1]), range(2)
    assert ct.sparse(grown, shape=(1, 2)).toarray().tolist() == [[0, 0.1]]


@pytest.mark.parametrize("values", [np.ones(2, bool), np.int8([100, 100]), np.float32([1, 1e-9])])
def test_duplicates_add_up_in_the_dtype_asked_for(values):
    parts = values, ([0, 0], [1, 1])
    assert ct.sparse(parts, dtype="float64") == sp.csr_array(parts, dtype="float64")
    with pytest.raises(ValueError, match="copy=False"):
        ct.sparse((values, np.zeros((2, 2), int)), dtype="float64", copy=False)


@pytest.mark.parametrize("shape", [(3, 4), (5,), (2, 3, 4), (np.int64(2), 0)])
def test_a_shape_is_never_data(shape):
    with pytest.raises(TypeError, match=r"could be a shape.*or a vector"):
        ct.sparse(shape)


def test_three_arrays_of_one_length_need_a_shape():
    parts = [1.0, 2, 3], [0, 1, 0], [0, 2, 3]
    with pytest.raises(TypeError, match="shape= for the first, or a list"):
        ct.sparse(parts)
    assert ct.sparse(parts, shape=(2, 2)).toarray().tolist() == [[1, 2], [3, 0]]


@pytest.mark.parametrize("data", [(0.5, 0), (-1, 2), ((1, 0), (0, 2)), ((1,), (2,), (3,))])
def test_tuples_that_scipy_refuses_are_dense(data):
    with pytest.raises((TypeError, ValueError)):
        sp.csr_array(data)
    assert ct.sparse(data).equals(np.array(data))


@pytest.mark.parametrize(
    ("parts", "shape", "message"),
    [
        (([1], ([2], [0])), (2, 2), "index 2 at position 0 is out of range"),
        (([1, 2], ([0], [0])), (2, 2), "2 items"),
        (([1], ([0.5], [0])), None, "integers"),
        (([], ([], [])), None, "shape="),
        (([1], [0], [0, 1]), (3, 3), "one more than the 3 rows"),
        ((1, ([0], [0])), (2, 2), r"expected the tuple \(values, \(rows"),
        (np.eye(2), (1, 4), r"shape is \(1, 4\), but the ndarray has \(2, 2\)"),
    ],
)
def test_bad_parts(parts, shape, message):
    with pytest.raises(ValueError, match=message):
        ct.sparse(parts, shape=shape)


@pytest.mark.parametrize("path", ["counts.npz", Path("counts.npz")])
def test_a_path_is_sent_to_load(path):
    with pytest.raises(TypeError, match=r"counts\.npz.*ctensor\.load"):
        ct.sparse(path)
