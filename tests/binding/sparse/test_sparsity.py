import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct


@pytest.mark.parametrize("block", [(), (16, 1), (1, 4), (4, 4), (2, 3)])
def test_weights_are_shared_and_multiplied_as_they_are(rng, block):
    dense = (rng.standard_normal((32, 24)) * (rng.random((32, 24)) < 0.1)).astype(np.float32)
    stored = sp.bsr_array(dense, blocksize=block or (1, 1))
    values = stored.data.ravel()
    segments, indices = stored.indptr.astype(np.uint16), stored.indices.astype(np.uint16)
    sparsity = ct.Sparsity(segments, indices, list(block))
    weights = ct.SparseTensor.from_sparsity(values, sparsity, dense.shape, name="w", copy=False)

    assert (weights.block_shape, weights.name, sparsity.block_size) == (block or None, "w", block)
    assert np.shares_memory(weights.values, values)
    assert np.shares_memory(weights.indices["outer_indices"], segments)
    assert np.shares_memory(weights.indices["inner_indices"], indices)
    assert np.shares_memory(weights.to_sparsity().w1_indices, indices)
    x, bias = rng.standard_normal((3, 24), np.float32), rng.standard_normal(32, np.float32)
    np.testing.assert_allclose(
        ct.fully_connected(x, weights, bias, "relu"), np.maximum(x @ dense.T + bias, 0), atol=1e-5
    )
    assert ct.sparse(stored if block else stored.tocsr()).to_sparsity() == sparsity


def test_value_semantics():
    sparsity = ct.Sparsity([0, 1], np.array([3], ">i4"), (2, 1))
    assert sparsity.w1_segments.dtype == sparsity.w1_indices.dtype == np.uint16
    assert pickle.loads(pickle.dumps(sparsity)) == sparsity
    assert repr(sparsity) == "Sparsity(w1_segments=[0 1], w1_indices=[3], block_size=(2, 1))"
    for other in (
        ct.Sparsity([0, 1], [3]),
        ct.Sparsity([0, 1], [2], (2, 1)),
        ct.Sparsity([0], []),
        1,
    ):
        assert sparsity != other


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([], []), ValueError, "start with 0"),
        (([1, 1], [0]), ValueError, "start with 0"),
        (([0, 3, 2, 5], [0] * 5), ValueError, "row 1 runs from 3 to 2"),
        (([0, 1], [0, 0]), ValueError, "ends at 1, but w1_indices has 2"),
        (([0, 1], [65536]), OverflowError, r"w1_indices\[0\] is 65536"),
        (([0, 1], [-1]), OverflowError, r"w1_indices\[0\] is -1"),
        (([0, 1], [1.0]), TypeError, "w1_indices must hold integers"),
        (([[0, 1]], [0]), ValueError, "w1_segments must be 1-D"),
        (([0], [], (16,)), ValueError, r"block_size.*\(16,\)"),
        (([0], [], (0, 1)), ValueError, "block_size"),
    ],
)
def test_bad_structure(arguments, error, message):
    with pytest.raises(error, match=message):
        ct.Sparsity(*arguments)


@pytest.mark.parametrize(
    ("values", "shape", "message"),
    [
        (np.ones(2), (3, 4), "dense_shape has 3 rows, but w1_segments describes 1"),
        (np.ones(3), (2, 4), "values has 3 items.*need 2"),
        (np.ones(2), (2, 3), "3"),
        (np.ones(2), (2, 4, 1), "dense_shape"),
        (np.ones(4)[::2], (2, 4), "copy=False.*values"),
    ],
)
def test_values_or_shape_that_do_not_match(values, shape, message):
    with pytest.raises(ValueError, match=message):
        ct.SparseTensor.from_sparsity(values, ct.Sparsity([0, 1], [3], (2, 1)), shape, copy=False)


def test_copy_and_dtype():
    values, sparsity = np.array([2.0]), ct.Sparsity([0, 1], [1])
    weights = ct.SparseTensor.from_sparsity(values, sparsity, (1, 2), copy=True)
    assert weights.toarray().tolist() == [[0, 2]]
    assert not np.shares_memory(weights.values, values)
    assert not np.shares_memory(weights.indices["inner_indices"], sparsity.w1_indices)
    assert ct.SparseTensor.from_sparsity(values, sparsity, (1, 2), dtype="int").dtype == np.int32


def test_limits_of_uint16():
    assert ct.from_rows([range(1, 65536)], 65536).to_sparsity().w1_indices[-1] == 65535
    with pytest.raises(OverflowError, match="w1_segments would hold 65536"):
        ct.from_rows([range(65536)], 65536).to_sparsity()
    with pytest.raises(OverflowError, match="w1_indices would hold 65536"):
        ct.from_rows([[65536]], 65537).to_sparsity()


@pytest.mark.parametrize("format", ["coo", "csc"])
def test_formats_whose_values_are_in_another_order(format):
    with pytest.raises(ValueError, match="asformat"):
        ct.sparse(np.eye(2), format).to_sparsity()
