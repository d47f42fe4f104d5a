import numpy as np
import pytest

import ctensor as ct
from matrices import DTYPES, dense_matrix
from operands import assert_is, borrowed, forms


def assert_indexes_like_numpy(tensor, dense, key):
    actual, expected = tensor[key], dense[key]
    if isinstance(actual, ct.SparseTensor):
        assert_is(actual, expected)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def random_key(rng, shape):
    """Integers, slices, arrays of broadcastable shapes, masks, None and ... in any mix."""
    length = rng.integers(0, 5)
    key = []
    for side in shape[: rng.integers(0, len(shape) + 1) if rng.random() < 0.3 else None]:
        ends = [
            None if rng.random() < 0.3 else int(rng.integers(-side - 2, side + 3)) for _ in "ab"
        ]
        mask = np.zeros(side, bool)
        mask[rng.permutation(side)[:length]] = True
        choices = [slice(None), slice(*ends), slice(*ends, int(rng.choice([-3, -1, 2])))]
        if side:
            choices += [int(rng.integers(-side, side)), rng.integers(-side, side, length)]
            choices += [rng.integers(0, side, (3, 1)), *([mask] if side >= length else [])]
        key.append(choices[rng.integers(len(choices))])
    for extra in (None, ...) if len(key) == len(shape) else (None,):
        if rng.random() < 0.15:
            key.insert(rng.integers(len(key) + 1), extra)
    return tuple(key)


@pytest.mark.parametrize("shape", [(6, 8), (5, 1), (0, 3), (9,), (4, 5, 6), (3, 4, 2, 4)])
def test_random_keys_follow_numpy(rng, shape):
    dense = dense_matrix(rng, shape, "int32", 0.5)
    for tensor in forms(rng, dense):
        for _ in range(150 if dense.size > 1 else 15):
            assert_indexes_like_numpy(tensor, dense, random_key(rng, shape))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(rng, dtype):
    dense = dense_matrix(rng, (6, 40), dtype, 0.6)
    keys = [2, (2, 3), [4, 1, 1], np.s_[:, [5, 0, 5]], np.s_[1:4, 3:], ([0, 5], [39, 2])]
    for tensor in forms(rng, dense):
        for key in keys:
            assert_indexes_like_numpy(tensor, dense, key)
        np.testing.assert_array_equal(tensor.diagonal(), dense.diagonal(), strict=True)


def test_column_ranges_of_long_rows(rng):
    dense = dense_matrix(rng, (12, 300), "float32", np.tile([0, 0.5, 1, 1], 3)[:, None])
    for tensor in forms(rng, dense):
        for start, stop in [(0, 1), (0, 299), (1, 300), (70, 70), (70, 200), (299, 300)]:
            assert_indexes_like_numpy(tensor, dense, np.s_[:, start:stop])


@pytest.mark.parametrize("shape", [(6, 8), (0, 3), (9,), (4, 5, 6)])
def test_nonzero_leaves_out_stored_zeros_and_repeats(rng, shape):
    dense = dense_matrix(rng, shape, "int32", 0.5)
    for tensor in forms(rng, dense):
        np.testing.assert_array_equal(tensor.nonzero(), dense.nonzero(), strict=True)


def test_values_change_in_place_but_are_not_replaced():
    matrix = ct.sparse([[1, 0, 2]])
    matrix.values *= 2
    for other in (matrix.values + 1, matrix.values[::-1], matrix.values.view(float), [0, 0]):
        with pytest.raises(AttributeError, match=r"A\.values\[\.\.\.\] = new"):
            matrix.values = other
    assert matrix.toarray().tolist() == [[2, 0, 4]]


def test_kinds_of_result():
    matrix = ct.sparse(np.arange(12.0).reshape(3, 4))
    assert (matrix[1].format, matrix[1].shape, matrix[:, 1].shape) == ("coo", (4,), (3,))
    assert type(matrix[1, 2]) is np.float64
    assert type(matrix[[0, 1], [1, 2]]) is np.ndarray
    for key in (np.s_[1:], [2, 0], np.s_[:, [1]], np.ix_([0, 2], [1, 3]), np.s_[::2, 1:3]):
        assert matrix[key].format == "csr"
        assert matrix.asformat("csc")[key].format == "csc"


def test_keys_of_other_types(rng):
    class Two:
        def __index__(self):
            return 2

    dense = dense_matrix(rng, (5, 6), density=0.7)
    matrix = ct.sparse(dense)
    for key in (
        np.int8(-1),
        np.array(3),
        Two(),
        [],
        range(1, 4),
        np.array([3, 1], ">u2"),
        dense > 0,
    ):
        assert_indexes_like_numpy(matrix, dense, key)
    np.testing.assert_array_equal(matrix[matrix > 0], dense[dense > 0])
    assert_is(matrix[matrix[:, 0] > 0], dense[dense[:, 0] > 0])


def test_many_points_of_unsorted_entries(rng):
    dense = dense_matrix(rng, (4, 60), "int64", 0.7)
    key = rng.integers(0, 4, 200), rng.integers(0, 60, 200)
    for tensor in forms(rng, dense):
        assert_indexes_like_numpy(tensor, dense, key)


def test_runs_of_lines_share_memory(rng):
    rows = ct.sparse(dense_matrix(rng, (8, 8), density=0.8))
    for whole, part in [(rows, rows[2:5]), (rows.T, rows.T[:, 2:5])]:
        assert np.shares_memory(part.values, whole.values)
        assert np.shares_memory(part.indices["inner_indices"], whole.indices["inner_indices"])
    assert np.shares_memory(rows[3].values, rows.values)


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_picking_rows_does_not_read_the_others(format):
    dense = np.ones((100, 50))
    matrix, indices = borrowed(ct.sparse(dense, format))
    (indices["inner_indices"] if format == "csr" else indices["coo_indices"][:, 1])[500:] = -7
    for key in (3, [5, 1], np.s_[2:4], np.s_[2:4, 1:9], np.s_[[1, 2], ::2], (4, 4)):
        assert_indexes_like_numpy(matrix, dense, key)
    with pytest.raises(ValueError, match="overwritten"):
        matrix[[50]]


def test_unsorted_duplicates_in_a_column_slice():
    matrix = ct.SparseTensor.csr([1, 2, 4], [2, 0, 2], [0, 3], (1, 3))
    assert matrix[:, 1:].toarray().tolist() == [[0, 5]]


def test_empty_slice():
    assert_is(ct.sparse(np.eye(5))[4:1], np.zeros((0, 5)))


def test_vast_shapes():
    far, side = 2**31 + 5, 2**40
    row = ct.SparseTensor.csr([3.0, 7.0], [1, far], [0, 2], (1, side))
    assert row[0, far] == row[0][far] == 7
    assert row[:, [far, 0, 1, far]].toarray().tolist() == [[7, 0, 3, 7]]
    assert row[:, far - 1 : far + 1].toarray().tolist() == [[0, 7]]
    assert row[[0, 0]][1, far] == 7
    square = ct.SparseTensor.coo([3.0, 7.0], [[side - 1, 2], [5, far]], (side, side))
    assert square[-1, 2] == square[-1][2] == square[:, 2][-1] == 3
    assert square[np.ix_([5, -1], [2, far])].toarray().tolist() == [[0, 7], [3, 0]]
    assert square[5:, None].shape == (side - 5, 1, side)
    with pytest.raises(OverflowError, match="overflows"):
        square.reshape(-1)


def test_a_result_too_large_for_memory():
    with pytest.raises(MemoryError, match=r"shape \(1048576, 1048576\).*GB"):
        ct.sparse(np.ones((1, 2**20)))[np.zeros(2**20, int)]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (3, "index 3 is out of bounds for axis 0 with size 3"),
        ((0, -5), "index -5 is out of bounds for axis 1 with size 4"),
        ([0, 7], "index 7 is out of bounds for axis 0"),
        (np.array([2**64 - 1], np.uint64), "index 18446744073709551615 is out of bounds"),
        (2**70, "cannot fit"),
        ([2**70], "an index must be"),
        (1.0, "not 1.0"),
        ([1.5], "an index must be"),
        (True, "not True"),
        ("a", "not 'a'"),
        ((0, 0, 0), r"too many indices: 3 for a tensor of shape \(3, 4\)"),
        ((..., ...), "only one"),
        ([True, False], r"mask of shape \(2,\) does not match the \(3,\)"),
        (([0, 1], [0, 1, 2]), "lengths 2 and 3 .*ix_"),
        ((None,) * 31, "more than 32 axes"),
        (np.zeros((1,) * 32, int), "more than 32 axes"),
        (ct.sparse(np.ones(3)), "mask of bools, not of float64"),
        (ct.sparse(np.ones(2, bool)), "mask of shape"),
    ],
)
def test_bad_keys(key, message):
    with pytest.raises(IndexError, match=message):
        ct.sparse(np.ones((3, 4)))[key]


def test_assignment_says_what_to_do():
    matrix = ct.sparse(np.eye(2))
    with pytest.raises(TypeError, match=r"A\.values.*A \+ B.*SparseTensor\.coo"):
        matrix[0, 0] = 1
    with pytest.raises(TypeError, match="cannot change"):
        del matrix[0]


@pytest.mark.parametrize("shape", [(4, 6), (0, 2), (3, 2, 4)])
def test_iteration(rng, shape):
    dense = dense_matrix(rng, shape)
    for tensor in forms(rng, dense):
        assert len(tensor) == len(dense)
        for row, expected in zip([*tensor, *reversed(tensor)], [*dense, *dense[::-1]], strict=True):
            assert_is(row, expected)


def test_iteration_of_a_vector():
    assert list(ct.sparse(np.array([0, 2, 0]))) == [0, 2, 0]


@pytest.mark.parametrize("shape", [(6, 4), (2, 30), (0, 3)])
def test_diagonals(rng, shape):
    dense = dense_matrix(rng, shape, density=0.7)
    for tensor in forms(rng, dense):
        for offset in (0, 1, -2, 25, -99, 99):
            np.testing.assert_array_equal(tensor.diagonal(offset), dense.diagonal(offset))
        assert tensor.diagonal(-(2**63)).shape == tensor.diagonal(2**63 - 1).shape == (0,)
    with pytest.raises(ValueError, match=r"needs a matrix, not shape \(3,\)"):
        ct.sparse(np.ones(3)).diagonal()


@pytest.mark.parametrize("shape", [(4, 6), (24,), (2, 3, 4), (1, 24, 1)])
def test_reshape(rng, shape):
    dense = dense_matrix(rng, shape)
    for tensor in forms(rng, dense):
        for new in [(4, 6), (6, -1), (24,), -1, (2, 1, 3, 4), (4, 1, 6), [1, 24], np.array([3, 8])]:
            assert_is(tensor.reshape(new), dense.reshape(new))
        assert_is(tensor.reshape(3, 8), dense.reshape(3, 8))
        assert_is(np.reshape(tensor, (8, 3)), dense.reshape(8, 3))


def test_reshape_at_the_edges():
    assert_is(ct.sparse(np.zeros((0, 4))).reshape(2, -1, 2), np.zeros((2, 0, 2)))
    assert_is(ct.sparse(np.ones((1, 1))).reshape(1), np.ones(1))


def test_reshape_is_not_upset_when_the_owner_sorts_its_arrays():
    values, columns = np.array([1.0, 2.0]), np.array([1, 0], np.int32)
    flat = ct.SparseTensor.coo(values, columns[:, None], (2,)).reshape(1, 2)
    values[:], columns[:] = values[::-1].copy(), [0, 1]
    assert flat.toarray().tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.reshape(5), ValueError, r"shape \(2, 3\) into shape \(5,\)"),
        (lambda a: a.reshape(4, -1), ValueError, "cannot reshape"),
        (lambda a: a.reshape(0, -1), ValueError, "cannot reshape"),
        (lambda a: a.reshape(2**62, 2**62), ValueError, "cannot reshape"),
        (lambda a: a.reshape(-1, -1), ValueError, "one side of -1"),
        (lambda a: a.reshape(-2, -3), ValueError, "negative"),
        (lambda a: a.reshape(6, order="F"), ValueError, "order must be 'C', not 'F'"),
        (lambda a: a.reshape(6.0), TypeError, "integer"),
        (lambda a: a[:1, :1].reshape(()), ValueError, "1 axis or more"),
        (lambda a: a.reshape(), TypeError, "needs a shape"),
        (lambda a: a.reshape((1,) * 32 + (6,)), ValueError, "the most is 32"),
        (lambda a: a.transpose(0, 0), ValueError, r"each of the 2 axes once, not \(0, 0\)"),
        (lambda a: a.transpose(0), ValueError, "each of the 2 axes"),
        (lambda a: a.transpose(0, 2), np.exceptions.AxisError, "axis 2"),
    ],
)
def test_bad_shapes_and_axes(call, error, message):
    with pytest.raises(error, match=message):
        call(ct.sparse(np.ones((2, 3))))


@pytest.mark.parametrize("shape", [(4, 6), (2, 3, 4), (2, 3, 1, 4)])
def test_transpose(rng, shape):
    dense = dense_matrix(rng, shape)
    for tensor in forms(rng, dense):
        assert_is(tensor.transpose(), dense.T)
        assert_is(np.transpose(tensor), dense.T)
        for _ in range(8):
            axes = rng.permutation(len(shape))
            assert_is(tensor.transpose(axes), dense.transpose(axes))
            assert_is(tensor.transpose(*(axes - len(shape))), dense.transpose(axes))
