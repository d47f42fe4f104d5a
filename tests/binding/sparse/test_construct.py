import gc
import weakref

import numpy as np
import pytest

import ctensor as ct
from matrices import INDEX_DTYPES, awkward_forms

csr, csc, coo = ct.SparseTensor.csr, ct.SparseTensor.csc, ct.SparseTensor.coo
block_sparse = ct.SparseTensor.block_sparse
DENSE = [[0, 1, 2], [0, 0, 0], [3, 0, 0]]


def arrays(index=np.int32):
    return np.array([1.0, 2, 3]), np.array([1, 2, 0], index), np.array([0, 2, 2, 3], index)


def test_attributes():
    a = csr(*arrays(), (3, 4), name="a")
    assert (a.format, a.shape, a.dense_shape, a.ndim, a.name) == ("csr", (3, 4), (3, 4), 2, "a")
    assert (a.dtype, a.nnz, a.nbytes, a.density, a.block_shape) == ("f8", 3, 52, 0.25, None)
    assert csc(*arrays(), (3, 3)).toarray().T.tolist() == DENSE


@pytest.mark.parametrize("index", INDEX_DTYPES)
@pytest.mark.parametrize("copy", [None, False, True])
def test_arrays_are_shared_as_given(index, copy):
    given = arrays(index)
    a = csr(*given, (3, 3), copy=copy)
    for ours, theirs in zip([a.values, *a.indices.values()], given, strict=True):
        assert np.shares_memory(ours, theirs) == (not copy)
        assert ours.dtype == theirs.dtype
    assert a.toarray().tolist() == DENSE


@pytest.mark.parametrize("order", "CF")
def test_coordinates_are_shared_in_either_order(order):
    indices = np.array([[0, 1], [0, 2], [2, 0]], order=order)
    a = coo(np.array([1, 2, 3]), indices, (3, 3), copy=False)
    assert a.toarray().tolist() == a.T.toarray().T.tolist() == DENSE
    assert np.shares_memory(a.indices["coo_indices"], indices)
    np.testing.assert_array_equal(a.T.indices["coo_indices"], indices[:, ::-1])


def test_linear_coordinates():
    a = coo([1, 2, 3], [1, 2, 6], (3, 3))
    assert a.toarray().tolist() == DENSE
    assert a.indices["coo_indices"].tolist() == [[0, 1], [0, 2], [2, 0]]


def test_python_values_give_narrow_types():
    a = csr([1, 2.5], [0, 1], [0, 2], (1, 2))
    assert (a.dtype, a.indices["inner_indices"].dtype) == (np.float32, np.int32)
    assert csr([1, 2], [0, 1], [0, 2], (1, 2), dtype="double").dtype == np.float64


@pytest.mark.parametrize("index", ["i1", "u1", "i2", "u4", "u8"])
def test_other_integers_are_converted(index):
    a = csr(*arrays(index), (3, 3))
    assert a.indices["inner_indices"].dtype == np.int32
    assert a.toarray().tolist() == DENSE
    with pytest.raises(ValueError, match="copy=False, but inner_indices"):
        csr(*arrays(index), (3, 3), copy=False)


@pytest.mark.parametrize("which", range(3))
def test_awkward_arrays(which):
    given = list(arrays())
    for name, form in awkward_forms(given[which]).items():
        given[which] = form
        assert csr(*given, (3, 3)).toarray().tolist() == DENSE
        if name not in ("fortran", "read-only"):
            with pytest.raises(ValueError, match=["values", "inner", "outer"][which]):
                csr(*given, (3, 3), copy=False)


def test_read_only_stays_read_only():
    given = arrays()
    for array in given:
        array.flags.writeable = False
    a = csr(*given, (3, 3))
    assert not any(view.flags.writeable for view in [a.values, a.T.values, *a.indices.values()])


def test_own_indices_cannot_be_made_writable():
    a = ct.sparse(np.eye(3))
    a.values[0] = 5
    assert a.toarray()[0, 0] == 5
    for view in [*a.indices.values(), a.asformat("coo").indices["coo_indices"]]:
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 9
    with pytest.raises(ValueError, match="WRITEABLE"):
        a.indices["inner_indices"].flags.writeable = True


def test_an_owner_lives_as_long_as_its_views():
    given = arrays()
    alive = weakref.ref(given[0])
    view, own = csr(*given, (3, 3)).T.values, ct.sparse(np.eye(3)).indices["inner_indices"]
    del given
    gc.collect()
    assert (view.tolist(), own.tolist()) == ([1, 2, 3], [0, 1, 2])
    del view
    assert alive() is None


def test_blocks_in_row_major_order_are_shared():
    blocks = np.arange(8.0).reshape(2, 2, 2)
    a = ct.SparseTensor("block_sparse", blocks, {"block_indices": [[0, 1], [1, 0]]}, (4, 4))
    assert np.shares_memory(a.values, blocks)
    assert a.toarray()[:2, 2:].tolist() == blocks[0].tolist()
    with pytest.raises(ValueError, match="row-major order"):
        block_sparse(blocks, [[1, 0], [0, 1]], (4, 4), copy=False)


def test_huge_shapes_work():
    column = 2**31 + 5
    assert csr([1.0], [column], [0, 1], (1, 2**32)).indices["inner_indices"].tolist() == [column]
    assert coo([1.0], [[column, 7]], (2**40, 2**40)).density == 2.0**-80


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 2)])
def test_nothing_stored(shape):
    made = [csr([], [], [0] * (shape[0] + 1), shape), coo([], [], shape)]
    made.append(block_sparse(np.zeros((0, 1, 1)), [], shape))
    for a in made:
        assert (a.nnz, a.density) == (0, 0)
        np.testing.assert_array_equal(a.toarray(), np.zeros(shape))


ONES = np.ones(5)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda: csr([1.0], [4], [0, 1], (1, 4)),
            ValueError,
            "column 4 at position 0.* 4.*1-based",
        ),
        (lambda: csr([1.0, 1], [0, -1], [0, 2], (1, 4)), ValueError, "-1 at position 1.*below 4$"),
        (lambda: csc([1.0], [2 * 10**9], [0, 1], (4, 1)), ValueError, "row 2000000000 at"),
        (lambda: csr([1.0], [0], [0, 1], (1, 0)), ValueError, "column 0 .* below 0"),
        (lambda: csr(ONES, [0] * 5, [0, 3, 2, 5], (3, 3)), ValueError, "row 1 runs from 3 to 2"),
        (lambda: csr(ONES, [0] * 5, [0, 6], (1, 3)), ValueError, "ends at 6, .* 5 entries"),
        (lambda: csr(ONES, [0] * 5, [0, 4], (1, 3)), ValueError, "ends at 4, .* 5 entries"),
        (lambda: csr(ONES, [0] * 5, [1, 6], (1, 3)), ValueError, "start at 0, not 1.*1-based"),
        (lambda: csr(ONES, [0] * 5, [0, 5], (2, 3)), ValueError, "2 items, .* 2 rows"),
        (lambda: csr(ONES, [0] * 4, [0, 4], (1, 3)), ValueError, "5 items but .* 4 items"),
        (lambda: csr([1.0], [2**32 + 1], [0, 1, 1, 1], (3, 3)), ValueError, "4294967297"),
        (lambda: csr([1.0], np.uint64([2**63]), [0, 1], (1, 3)), ValueError, str(2**63)),
        (lambda: csr([1.0], [1.9999999], [0, 1], (1, 3)), TypeError, "inner_indices .* integers"),
        (lambda: csr([1.0], [True], [0, 1], (1, 3)), TypeError, "not bool"),
        (lambda: csr([1.0], [[0]], [0, 1], (1, 3)), ValueError, "one axis"),
        (lambda: csr([1.0], 0, [0, 1], (1, 3)), ValueError, "inner_indices must have shape"),
        (lambda: csr([[1.0]], [0], [0, 1], (1, 3)), ValueError, r"\(nnz,\), not \(1, 1\)"),
        (lambda: csr(["a"], [0], [0, 1], (1, 3)), TypeError, "values must be bool"),
        (lambda: csr([1.0], [0], [0, 1], (1, 3, 1)), ValueError, "2 sides"),
        (lambda: csr([1.0], [0], [0, 1], (1, -3)), ValueError, "negative"),
        (lambda: csr([1.0], [0], [0, 1], (1, 3.0)), TypeError, "integer, not float"),
        (lambda: csr([1.0], [0], [0, 1], (1, 2**63)), OverflowError, "64 bits"),
        (lambda: csr([1.0], [0], [0, 1], None), TypeError, "sequence of integers"),
        (lambda: csr([1.0], [0], [0, 1], (1, 3), name=3), TypeError, "name"),
        (lambda: csr([1.0], [0], [0, 1], (1, 3), copy="no"), TypeError, "copy"),
        (lambda: csr(ONES[:1], [0], [0, 1], (1, 3), copy=False), ValueError, "not an array"),
        (lambda: coo([1.0], [[0, 3]], (3, 3)), ValueError, "axis 1 index 3 at position 0"),
        (lambda: coo(ONES, np.zeros((2, 5), int), (3, 3)), ValueError, "transpose them"),
        (lambda: coo(ONES, [[0, 0]], (3, 3)), ValueError, "5 items .* indices for 1"),
        (lambda: coo(ONES, [0], (3, 3)), ValueError, "5 items .* indices for 1"),
        (lambda: coo([1.0], [9], (3, 3)), ValueError, "linear index 9 .* below 9"),
        (lambda: coo([1.0], [9], (2**40, 2**40)), OverflowError, "overflow"),
        (lambda: coo(ONES[:1], np.array([1]), (3, 3), copy=False), ValueError, "linear"),
        (lambda: coo([1.0], [0], ()), ValueError, "1 side or more"),
        (lambda: coo([], [], (1,) * 33), ValueError, "at most 32"),
        (lambda: block_sparse(np.ones((1, 2, 2)), [[2, 0]], (4, 4)), ValueError, "below 2"),
        (lambda: block_sparse(np.ones((1, 2, 2)), [[0, 0]], (5, 4)), ValueError, "do not tile"),
        (lambda: block_sparse(np.ones((1, 0, 2)), [[0, 0]], (4, 4)), ValueError, "do not tile"),
        (lambda: block_sparse(ONES, [[0, 0]], (4, 4)), ValueError, "blocks, height, width"),
        (lambda: ct.SparseTensor("csr", [], {"coo_indices": []}, (1, 1)), ValueError, "keys"),
        (lambda: ct.SparseTensor("coo", [], [], (1, 1)), TypeError, "mapping"),
        (lambda: ct.SparseTensor(None, [], {}, (1, 1)), TypeError, "format"),
    ],
)
def test_bad_structure_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("position", [0, 8191, 8192, 99_999])
def test_one_bad_index_among_many_is_found(position):
    inner = np.arange(100_000)
    inner[position] = 100_000
    with pytest.raises(ValueError, match=f"100000 at position {position} "):
        csr(np.ones(100_000), inner, [0, 100_000], (1, 100_000))


def test_one_array_for_each_axis():
    rows, columns = np.int32([1, 0]), np.int32([2, 0])
    a = ct.SparseTensor("coo", np.float32([5, 7]), {"coords": [rows, columns]}, (2, 3), copy=False)
    assert a.toarray().tolist() == [[7, 0, 0], [0, 0, 5]]
    assert np.shares_memory(a.to_scipy().col, columns)
    assert ct.SparseTensor("coo", [5, 7], {"coords": (rows, [2, 0])}, (2, 3)) == a
    for coords, error, message in [
        (3, TypeError, "one array for each axis, not int"),
        ([rows], ValueError, "1 arrays, but dense_shape has 2"),
        ([rows, columns[:1]], ValueError, "1"),
        ([rows, columns.astype(np.int64)], ValueError, "differ in dtype"),
    ]:
        with pytest.raises(error, match=message):
            ct.SparseTensor("coo", a.values, {"coords": coords}, (2, 3), copy=False)


def test_an_array_in_the_place_of_the_format():
    with pytest.raises(TypeError, match=r"ctensor\.sparse converts"):
        ct.SparseTensor(np.eye(2))


@pytest.mark.parametrize("kind", [list, np.array])
def test_a_tuple_of_axes_is_never_read_as_entries(kind):
    rows, columns = kind([0, 1]), kind([2, 0])
    with pytest.raises(ValueError, match="column_stack"):
        ct.SparseTensor.coo([5, 7], (rows, columns), (3, 3))
    for pairs in [np.column_stack((rows, columns)), ((0, 2), (1, 0))]:
        assert ct.SparseTensor.coo([5, 7], pairs, (3, 3))[0, 2] == 5
