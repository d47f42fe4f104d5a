import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import (
    DTYPES,
    FORMATS,
    INDEX_DTYPES,
    awkward_forms,
    dense_matrix,
    in_format,
    values,
    with_index_dtype,
    with_row_lengths,
)

csr, coo = ct.SparseTensor.csr, ct.SparseTensor.coo


def assert_holds(tensor, dense):
    np.testing.assert_array_equal(tensor.toarray(), dense, strict=True)


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("shape", [(12, 18), (0, 6), (6, 0), (600, 6), (6, 600)])
def test_every_pair_of_formats(rng, source, target, shape):
    for dtype, index in zip(DTYPES, INDEX_DTYPES * 5, strict=False):
        dense = dense_matrix(rng, shape, dtype, 0.2 if max(shape) < 100 else 0.01)
        a = with_index_dtype(in_format(dense, source), index)
        converted = a.asformat(target, (3, 2) if target == "block_sparse" else None)
        assert converted.format == target
        assert_holds(converted, dense)
        assert_holds(converted.T, dense.T)
        assert_holds(a.T.asformat(target), dense.T)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("longest", [4, 40, 2000])
def test_conversions_sort_and_sum_as_scipy_does(rng, threads, longest):
    ct.set_num_threads(threads)
    matrix = with_row_lengths(rng, rng.integers(0, longest, 200_000 // longest), 5000, "int64")
    for source in [matrix, matrix.tocoo(), matrix.T.tocsc(), matrix.tocsc()]:
        for target in ["csr", "csc"]:
            ours, theirs = ct.sparse(source)._canonical(target), source.copy().asformat(target)
            theirs.sum_duplicates()
            np.testing.assert_array_equal(ours.values, theirs.data)
            np.testing.assert_array_equal(ours.indices["inner_indices"], theirs.indices)
            np.testing.assert_array_equal(ours.indices["outer_indices"], theirs.indptr)
    blocks = ct.sparse(matrix).asformat("block_sparse", (4, 5))
    assert (blocks.asformat("coo").to_scipy() != matrix).nnz == 0


@pytest.mark.parametrize("shape", [(7,), (50, 3), (4, 5, 6), (2, 1, 3, 2, 2), (2**40, 2**40)])
def test_coordinates_sort_at_any_rank(rng, shape):
    indices = np.stack([rng.integers(0, side, 60) for side in shape], axis=1)[
        rng.integers(0, 60, 90)
    ]
    data = values(rng, 90, "int32")
    tidy = coo(data, indices, shape)._canonical()
    cells, inverse = np.unique(indices, axis=0, return_inverse=True)
    np.testing.assert_array_equal(tidy.indices["coo_indices"], cells)
    np.testing.assert_array_equal(tidy.values, np.bincount(inverse.ravel(), data))


def test_repeated_blocks_add_up(rng):
    blocks = values(rng, (3, 2, 2), "f8")
    a = ct.SparseTensor.block_sparse(blocks, [[1, 0], [0, 1], [1, 0]], (4, 4))
    dense = np.block([[0 * blocks[0], blocks[1]], [blocks[0] + blocks[2], 0 * blocks[0]]])
    assert_holds(a, dense)
    assert (a.nnz, a.block_shape) == (8, (2, 2))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_duplicates_add_as_numpy_adds(rng, dtype):
    data = values(rng, 2, dtype)
    a = csr(data, [1, 1], [0, 2], (1, 2))
    expected = np.array([[0, data[0] + data[1]]]).astype(dtype)
    assert_holds(a, expected)
    assert_holds(a.asformat("csc"), expected)


def test_many_duplicates_of_true_are_true():
    a = coo(np.ones(256, bool), np.zeros((256, 2), int), (1, 1))
    assert a.toarray().tolist() == a.asformat("csr").toarray().tolist() == [[True]]


@pytest.mark.parametrize("shape", [(5,), (3000,), (4, 2500), (3, 4, 5), (2, 0, 3)])
def test_from_dense_in_any_layout(rng, shape):
    dense = dense_matrix(rng, shape, "f4")
    for form in awkward_forms(dense).values():
        a = ct.sparse(form)
        assert (a.format, a.nnz) == ("csr" if len(shape) == 2 else "coo", np.count_nonzero(dense))
        assert_holds(a, dense)
        assert_holds(a.T, dense.T)


@pytest.mark.parametrize("shape", [(10**6,), (10**6, 1), (7, 150_001), (101, 3, 3331)])
def test_from_dense_on_several_threads(rng, shape):
    ct.set_num_threads(3)
    dense = dense_matrix(rng, shape, "i2", 0.05)
    listed = ct.sparse(dense).asformat("coo")
    np.testing.assert_array_equal(listed.indices["coo_indices"], np.argwhere(dense))
    np.testing.assert_array_equal(listed.values, dense[dense != 0])


def test_nan_is_stored_and_negative_zero_is_not():
    for dtype in ["f2", "f4", "f8", "c8", "c16"]:
        assert ct.sparse(np.array([-0.0, np.nan, 0], dtype)).nnz == 1


def test_astype_sums_duplicates_first():
    a = csr(np.array([0.6, 0.6, 1, -1]), [0, 0, 1, 1], [0, 4], (1, 2))
    assert a.astype("int").toarray().tolist() == [[1, 0]]
    assert a.astype(bool).toarray().tolist() == [[True, False]]
    assert a.astype("float").dtype == np.float32
    assert a.astype("double", copy=False) is a
    assert not np.shares_memory(a.astype("double").values, a.values)


@pytest.mark.parametrize("format", FORMATS)
def test_toarray_into_out(rng, format):
    dense = dense_matrix(rng, (4, 6))
    outs = awkward_forms(np.full((4, 6), np.nan))
    del outs["read-only"]
    for out in outs.values():
        assert in_format(dense, format).toarray(out) is out
        np.testing.assert_array_equal(out, dense)


@pytest.mark.parametrize(("side", "message"), [(10**6, "8e\\+03 GB"), (2**40, "overflows")])
def test_too_large_to_be_dense(side, message):
    with pytest.raises(MemoryError, match=rf"\({side}, {side}\).*{message}"):
        coo(np.ones(1), [[1, 2]], (side, side)).toarray()


def test_row_pointers_that_cannot_fit():
    with pytest.raises(MemoryError, match="shape"):
        coo([1.0], [[1, 2]], (2**40, 2**40)).asformat("csr")


def test_nothing_turns_dense_unasked():
    a = ct.sparse(np.eye(2))
    for tensor in [a, a.optimize()]:
        with pytest.raises(TypeError, match="toarray"):
            np.asarray(tensor)


@pytest.mark.parametrize("format", FORMATS)
def test_copies_and_pickles(rng, format):
    dense = dense_matrix(rng, (4, 6), "f4")
    plain = in_format(dense, format)
    a = ct.SparseTensor(format, plain.values, plain.indices, plain.shape, name="w")
    copies = [a.copy(), plain.copy(), copy.copy(a), copy.deepcopy(a)]
    copies += [pickle.loads(pickle.dumps(a, protocol)) for protocol in range(6)]
    for other in copies:
        assert_holds(other, dense)
        assert other.format == format
        assert other.name == (None if other is copies[1] else "w")
        assert not np.shares_memory(other.values, a.values)


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((4, 6), ("block_sparse", (3, 2)), r"\(3, 2\) do not tile .* \(4, 6\)"),
        ((4, 6), ("block_sparse", (0, 2)), "do not tile"),
        ((4, 6), ("csr", (2, 2)), "goes with 'block_sparse'"),
        ((4, 6), ("lil",), "not 'lil'"),
        ((2, 2, 2), ("csr",), r"needs a matrix, not shape \(2, 2, 2\)"),
    ],
)
def test_bad_conversions(shape, arguments, message):
    with pytest.raises(ValueError, match=message):
        ct.sparse(np.ones(shape)).asformat(*arguments)


def test_a_conversion_survives_scipy_sorting_the_source_in_place():
    matrix = sp.csr_array((np.array([2.0, 1, 4]), [1, 0, 1], [0, 2, 3]), (2, 2))
    a = ct.sparse(matrix)
    derived = [a, a.T.T, a.asformat("coo"), a.astype("f4"), a.copy()]
    matrix.sort_indices()
    for tensor in derived:
        assert tensor.toarray().tolist() == [[1, 2], [0, 4]]


@pytest.mark.parametrize("index", ["i4", "i8"])
@pytest.mark.parametrize("format", ["csr", "csc"])
def test_coordinates_that_are_grouped_or_nearly_so(rng, format, index):
    lines, others = np.sort(rng.integers(3, 90, 400)), rng.integers(0, 100, 400)
    for stray in None, 1, 398:
        keys = lines.copy()
        if stray:
            keys[stray] = 50
        coords = np.array([keys, others] if format == "csr" else [others, keys], index)
        S = sp.coo_array((rng.integers(1, 9, 400), tuple(coords)), (100, 100))
        expected = S.asformat(format)
        for A in (
            ct.sparse(S),
            ct.sparse(S, copy=True),
            ct.SparseTensor.coo(S.data, coords.T.copy(), S.shape),
        ):
            result = A.asformat(format)
            np.testing.assert_array_equal(result.values, expected.data)
            np.testing.assert_array_equal(result.indices["inner_indices"], expected.indices)
            np.testing.assert_array_equal(result.indices["outer_indices"], expected.indptr)


@pytest.mark.parametrize("block", [(2, 2), (2, 3), (2, 1), (1, 2), (3, 4)])
@pytest.mark.parametrize("density", [0.0002, 0.05])
@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_are_scipys(rng, threads, block, density):
    ct.set_num_threads(threads)
    S = sp.random_array((1800, 1200), density=density, format="csr", dtype="f4", rng=rng)
    result, expected = ct.sparse(S).asformat("block_sparse", block), S.tobsr(block)
    expected.sort_indices()
    np.testing.assert_array_equal(result.values, expected.data)
    np.testing.assert_array_equal(result.indices["inner_indices"], expected.indices)
    np.testing.assert_array_equal(result.indices["outer_indices"], expected.indptr)
