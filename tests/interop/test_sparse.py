"""ct.sparse, and sparse exchange with scipy, torch and pydata/sparse."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sparse as pydata
import torch
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import ctensor as ct
from matrices import DTYPES, FORMATS, INDEX_DTYPES, dense_matrix, in_format, with_index_dtype

pytestmark = pytest.mark.filterwarnings("error", "ignore:Sparse .* tensor support is in beta")
DENSE = dense_matrix(np.random.default_rng(0), (4, 6))


def arrays(matrix):
    """The values, then the index arrays, of any of the libraries' sparse tensors."""
    if isinstance(matrix, ct.SparseTensor):
        return [
            matrix.values,
            *(matrix._coords() if matrix.format == "coo" else matrix.indices.values()),
        ]
    if not isinstance(matrix, torch.Tensor):
        return [
            matrix.data,
            *(matrix.coords if hasattr(matrix, "coords") else (matrix.indices, matrix.indptr)),
        ]
    if matrix.layout == torch.sparse_coo:
        return [matrix._values().numpy(), *matrix._indices().numpy()]
    names = (
        ["row_indices", "ccol_indices"]
        if matrix.layout == torch.sparse_csc
        else ["col_indices", "crow_indices"]
    )
    return [getattr(matrix, name)().numpy() for name in ["values", *names]]


def shares(a, b):
    return [np.shares_memory(x, y) for x, y in zip(arrays(a), arrays(b), strict=True)]


def assert_shared_by_default(foreign, expected, format):
    for copy in (None, False, True):
        tensor = ct.sparse(foreign, copy=copy)
        assert (tensor.format, set(shares(tensor, foreign))) == (format, {not copy})
        np.testing.assert_array_equal(tensor.toarray(), expected, strict=True)


def assert_converted(foreign, expected):
    np.testing.assert_array_equal(ct.sparse(foreign).toarray(), expected, strict=True)
    with pytest.raises(ValueError, match="copy=False"):
        ct.sparse(foreign, copy=False)


def test_dense_input():
    for dense in (DENSE, ct.Tensor(DENSE), memoryview(DENSE), torch.from_numpy(DENSE)):
        assert_converted(dense, DENSE)
    assert [ct.sparse(np.ones((2,) * rank)).format for rank in (1, 2, 3)] == ["coo", "csr", "coo"]
    assert ct.sparse([[0.1]], dtype="double").values.tolist() == [0.1]


def test_format_dtype_and_copy():
    matrix = ct.SparseTensor.coo([200, -100, 1], [[0, 1], [0, 1], [1, 0]], (2, 2), name="m")
    assert ct.sparse(matrix, "coo", dtype="int64", copy=False) is matrix
    for format in FORMATS:
        result = ct.sparse(matrix, format, dtype="int8", copy=True)
        assert (result.format, result.dtype, result.name) == (format, np.int8, "m")
        assert result.toarray().tolist() == [[0, 100], [1, 0]]
    for options in ({"format": "csr"}, {"dtype": "float"}):
        with pytest.raises(ValueError, match="copy=False"):
            ct.sparse(matrix, copy=False, **options)
    with pytest.raises(OverflowError, match="200"):
        ct.sparse(ct.from_rows([[0] * 200], 1), dtype="int8")
    with pytest.raises(TypeError, match="copy must be"):
        ct.sparse(matrix, copy="yes")


@pytest.mark.parametrize("flavour", ["array", "matrix"])
@pytest.mark.parametrize("name", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_from_scipy(name, flavour):
    matrix = getattr(sp, f"{name}_{flavour}")(
        DENSE, **({"blocksize": (2, 3)} if name == "bsr" else {})
    )
    if name in ("dia", "dok", "lil"):
        assert_converted(matrix, DENSE)
    else:
        assert_shared_by_default(matrix, DENSE, name.replace("bsr", "block_sparse"))


def test_scipy_arrays_of_other_ranks():
    for dense in (DENSE.ravel(), DENSE.reshape(2, 3, 4)):
        assert_shared_by_default(sp.coo_array(dense), dense, "coo")
        np.testing.assert_array_equal(ct.sparse(dense).to_scipy().toarray(), dense)
    vector = sp.csr_array(DENSE.ravel())
    assert np.shares_memory(ct.sparse(vector, copy=False).values, vector.data)
    np.testing.assert_array_equal(ct.sparse(vector).toarray(), DENSE.ravel())


def test_foreign_indices_are_checked():
    for matrix in (sp.csr_array(DENSE), torch.from_numpy(DENSE).to_sparse_csr(), pydata.COO(DENSE)):
        arrays(matrix)[1][0] = 99
        with pytest.raises(ValueError, match="99"):
            ct.sparse(matrix)


def test_scipy_has_no_float16():
    with pytest.raises(TypeError, match="astype"):
        ct.sparse(DENSE, dtype="float16").to_scipy()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("shape", [(0, 3), (4, 0), (4, 6)])
def test_nothing_stored(format, shape):
    tensor = in_format(np.zeros(shape), format)
    for foreign in (tensor.to_scipy(), tensor.to_torch()):
        back = ct.sparse(foreign)
        assert (back.format, back.shape, back.nnz, back.block_shape) == (
            format,
            shape,
            0,
            tensor.block_shape,
        )


@pytest.mark.parametrize("name", ["coo", "csr", "csc", "bsr", "bsc"])
def test_from_torch(name):
    block = (2, 3) if name.startswith("b") else None
    matrix = torch.from_numpy(DENSE).to_sparse(
        layout=getattr(torch, f"sparse_{name}"), blocksize=block
    )
    if name == "bsc":
        assert_converted(matrix, DENSE)
    else:
        assert_shared_by_default(matrix, DENSE, name.replace("bsr", "block_sparse"))
    with pytest.raises(TypeError, match="detach"):
        ct.sparse(matrix.requires_grad_())


def test_torch_batch_and_dense_dimensions():
    cube = np.stack([DENSE, 2 * DENSE])
    source = torch.from_numpy(cube)
    for matrix in (source.to_sparse(1), source.to_sparse_csr(), source.to_sparse_csr(dense_dim=1)):
        assert_converted(matrix, cube)
    repeated = torch.sparse_coo_tensor([[1, 0, 1]], [1, 2, 4], (2,), check_invariants=True)
    assert ct.sparse(repeated).toarray().tolist() == [2, 5]


@pytest.mark.parametrize("format", FORMATS)
def test_every_dtype_goes_through_torch(rng, format):
    for dtype in DTYPES:
        dense = dense_matrix(rng, (4, 6), dtype)
        back = ct.sparse(in_format(dense, format).to_torch())
        np.testing.assert_array_equal(back.toarray(), dense, strict=True)


def test_from_pydata():
    cube = DENSE.reshape(2, 3, 4)
    assert_shared_by_default(pydata.COO(cube), cube, "coo")
    for format in ("csr", "csc"):
        matrix = pydata.GCXS.from_scipy_sparse(sp.csr_array(DENSE).asformat(format))
        assert_shared_by_default(matrix, DENSE, format)
    assert_converted(pydata.DOK((2,), {(1,): 3.0}), np.array([0, 3.0]))
    with pytest.raises(ValueError, match="fill_value is 1"):
        ct.sparse(pydata.COO.from_numpy(DENSE, fill_value=1))


def test_to_pydata():
    tensor = ct.sparse(DENSE.reshape(2, 3, 4))
    coo = pydata.COO(tensor.indices["coo_indices"].T, tensor.values, tensor.shape)
    assert all(shares(tensor, coo))
    np.testing.assert_array_equal(coo.todense(), tensor.toarray())
    for format in ("csr", "csc"):
        tensor = ct.sparse(DENSE, format)
        assert all(shares(tensor, pydata.GCXS.from_scipy_sparse(tensor.to_scipy(copy=False))))


def test_from_pandas():
    dummies = pd.get_dummies(pd.Series(["b", "a", "b"]), sparse=True)
    assert_converted(dummies, np.array([[0, 1], [1, 0], [0, 1]], bool))
    assert ct.sparse(dummies).format == "csc"
    for frame in (pd.DataFrame(DENSE), pd.DataFrame(DENSE).astype(pd.SparseDtype(float, 1.0))):
        assert_converted(frame, DENSE)


def test_a_partly_sparse_frame_counts_as_sparse(tmp_path):
    frame = pd.DataFrame({"a": [1.5, 0], "b": pd.arrays.SparseArray([0, 2])})
    ct.save(tmp_path / "a.npz", frame)
    assert ct.load(tmp_path / "a.npz").values.tolist() == [1.5, 2]


@pytest.mark.parametrize("sparse_columns", [[0], [0, 1]])
def test_a_frame_with_sparse_columns_is_a_sparse_operand(sparse_columns):
    dense = np.array([[1.0, 0], [2, 3]])
    frame = pd.DataFrame(dense).astype(dict.fromkeys(sparse_columns, pd.SparseDtype(float, 0)))
    A = ct.sparse(dense.T)
    for product in A @ frame, A.optimize() @ frame, np.dot(A, frame), ct.matmul_top_k(A, frame, 2):
        assert product.toarray().tolist() == [[5, 6], [6, 9]]
    assert (A * frame).toarray().tolist() == (frame * A).toarray().tolist() == [[1, 0], [0, 9]]
    assert (A - frame).toarray().tolist() == [[0, 2], [-2, 0]]
    assert ct.Tensor(frame).equals(dense)


@pytest.mark.parametrize("convert", [sp.csr_array, lambda dense: ct.sparse(dense).optimize()])
def test_numpys_dot_takes_other_sparse_operands(convert):
    dense = np.array([[1.0, 0], [2, 3]])
    assert np.dot(ct.sparse(dense), convert(dense)).equals(dense @ dense)


def test_a_dense_frame_is_a_dense_operand():
    A, frame = ct.sparse([[1.0, 2]]), pd.DataFrame([[3.0], [4]])
    assert (A @ frame).tolist() == [[11]]
    assert (frame.T * A).toarray().tolist() == [[3, 8]]


def test_a_frame_too_large_to_be_dense_is_an_operand():
    matrix = sp.csc_array((np.ones(200), np.arange(200), np.arange(201)), (2**30, 200))
    frame, A = pd.DataFrame.sparse.from_spmatrix(matrix.astype(int)), ct.sparse(matrix)
    assert A * frame == A
    assert (A.T @ frame).equals(np.eye(200))


def test_from_a_plan(tmp_path):
    plan = ct.sparse(DENSE).optimize()
    assert_converted(plan, DENSE)
    ct.save(tmp_path / "a.npz", plan)
    assert np.allclose(ct.load(tmp_path / "a.npz"), plan)


@pytest.mark.parametrize(
    "foreign", [sp.csr_array, pydata.COO, lambda dense: torch.tensor(dense).to_sparse_csr()]
)
def test_other_libraries_tensors_are_sparse_operands(foreign):
    dense = np.array([[1.0, 0], [2, 3]])
    ours, theirs = ct.sparse(dense), foreign(dense)
    assert ours == theirs
    assert ours + theirs == ours * 2
    assert ours @ theirs == ours @ ours
    with pytest.raises(TypeError, match=r"data is sparse.*toarray"):
        ct.Tensor(theirs)


# ---- What scipy and torch do with an export never reaches the tensor ----

EXPORTS = pytest.mark.parametrize("export", [ct.SparseTensor.to_scipy, ct.SparseTensor.to_torch])


@EXPORTS
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("index", [None, *INDEX_DTYPES])
def test_exports_copy_unless_told_to_share(export, format, index):
    tensor = in_format(DENSE, format)
    tensor = with_index_dtype(tensor, index) if index else tensor
    for copy in None, True:
        assert not any(shares(tensor, export(tensor, copy=copy)))
        assert ct.sparse(export(tensor, copy=copy)).equals(DENSE)
    needs_int64 = format == "coo" and export.__name__ == "to_torch"
    if index == np.uint16 or (needs_int64 and index != np.int64):
        with pytest.raises(ValueError, match=r"copy=False.*int"):
            export(tensor, copy=False)
    else:
        assert all(shares(tensor, export(tensor, copy=False)))
    with pytest.raises(TypeError, match="copy must be"):
        export(tensor, copy="no")


@EXPORTS
def test_a_tensor_made_with_copy_false_goes_on_sharing(export):
    source = sp.csr_array(DENSE)
    tensor = ct.sparse(source, copy=False)
    assert all(shares(source, export(tensor)))
    assert not any(shares(source, export(tensor, copy=True)))
    assert not any(shares(source, export(tensor[:])))
    source.indices.flags.writeable = False
    assert not any(shares(source, export(ct.sparse(source, copy=False))))


@EXPORTS
@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.parametrize("copy", [None, False])
def test_overwritten_indices_never_leave(export, format, copy):
    source = torch.from_numpy(DENSE).to_sparse(layout=getattr(torch, f"sparse_{format}"))
    tensor = ct.sparse(source)
    arrays(source)[1][0] = 10**9
    with pytest.raises(ValueError, match="1000000000"):
        export(tensor, copy=copy)


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.parametrize(
    "change",
    [
        "S.eliminate_zeros()",
        "S.sum_duplicates()",
        "S *= 2",
        "S.setdiag(7)",
        "S.resize(2, 2)",
        "normalize(S, copy=False)",
    ],
)
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_scipy_changes_its_array_alone(format, change):
    borrowed = ct.sparse(sp.csr_array(DENSE).asformat(format))
    borrowed.values[::3] = 0
    for tensor in borrowed, borrowed * 2, borrowed @ borrowed.T, borrowed[1:]:
        before = tensor.toarray()
        ours, theirs = tensor.to_scipy(), sp.csr_array(before).asformat(tensor.format)
        for matrix in ours, theirs:
            exec(change, {"S": matrix, "normalize": normalize})
        np.testing.assert_allclose(ours.toarray(), theirs.toarray(), rtol=1e-6)
        assert tensor.equals(before)


def test_scikit_learn_gets_what_it_assumes():
    """Its loops want writable int32 indices, and take each entry for a whole element."""
    wide = with_index_dtype(ct.from_rows([[2, 0, 2], [1], [1, 1], [0, 2]], 3), np.int64)
    matrix, dense, labels = wide.to_scipy(), wide.toarray(), [0, 1, 1, 0]
    np.testing.assert_allclose(normalize(matrix).toarray(), normalize(dense))
    assert LinearSVC().fit(matrix, labels).predict(matrix).tolist() == labels
    clusters = KMeans(2, random_state=0).fit(dense)
    assert clusters.predict(matrix).tolist() == clusters.labels_.tolist()


def test_shared_arrays_stay_in_step_when_scipy_sorts_them():
    values = np.array([2.0, 1, *range(8)])[:2]
    tensor = ct.SparseTensor.csr(values, np.int32([1, 0]), np.int32([0, 2]), (1, 2))
    matrix = tensor.to_scipy(copy=False)
    matrix.sort_indices()
    assert tensor.toarray().tolist() == matrix.toarray().tolist() == [[1, 2]]


@pytest.mark.parametrize("change", ["T.zero_()", "T.mul_(2)", "T.mul_(eye)", "T.add_(eye)"])
def test_torch_changes_its_tensor_alone(change):
    tensor = ct.sparse(DENSE)
    doubled, eye = tensor * 2, torch.eye(4, 6, dtype=torch.from_numpy(DENSE).dtype)
    ours, theirs = doubled.to_torch(), torch.from_numpy(2 * DENSE)
    exec(change, {"T": ours, "eye": eye.to_sparse_csr()})
    exec(change, {"T": theirs, "eye": eye})
    assert torch.equal(ours.to_dense(), theirs)
    assert tensor.equals(DENSE)
    assert doubled.equals(2 * DENSE)


def test_torch_gets_sorted_rows_and_no_read_only_memory():
    unsorted = ct.from_rows([[2, 0, 2]], 3)
    assert unsorted.to_torch().values().tolist() == [1, 2]
    with pytest.raises(ValueError, match="sorted"):
        unsorted.to_torch(copy=False)
    source = sp.csr_array(DENSE)
    source.data.flags.writeable = False
    with pytest.raises(ValueError, match="writable"):
        ct.sparse(source).to_torch(copy=False)


def test_indices_that_torch_overwrites_cause_no_stray_access():
    tensor = ct.sparse(DENSE)
    tensor.to_torch(copy=False).col_indices()[0] = 2**30
    with pytest.raises(ValueError, match=str(2**30)):
        tensor.asformat("csc")


def test_torch_cannot_take_away_memory_that_a_tensor_uses():
    for share in ct.Tensor, lambda x: ct.SparseTensor.coo(x, np.arange(len(x)), x.shape):
        resized, replaced = torch.ones(10**6), torch.ones(10**6)
        tensors = share(resized), share(replaced)
        with pytest.raises(RuntimeError, match="resiz"):
            resized.resize_(10**7)
        replaced.set_(torch.zeros(1))
        assert [np.sum(tensor) for tensor in tensors] == [10**6] * 2
