from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from dask.sizeof import sizeof

import ctensor as ct
from served import classifier

DENSE = np.random.default_rng(0).integers(-9, 9, (11, 6)).clip(0).astype("float32")
RIGHT = np.arange(18, dtype="float32").reshape(6, 3)


@pytest.fixture
def X():
    return ct.dask.from_sparse(sp.coo_array(DENSE), 4)


def test_chunks_are_csr_views():
    A = ct.sparse(DENSE)
    X = ct.dask.from_sparse(A, 4)
    assert (X.chunks, X.dtype) == (((4, 4, 3), (6,)), np.float32)
    chunk = X.dask[X.name, 1, 0]
    assert np.shares_memory(chunk.values, A.values)
    assert sizeof(chunk) == chunk.nbytes
    assert X.name == ct.dask.from_sparse(A.copy(), 4).name != ct.dask.from_sparse(A * 2, 4).name
    assert ct.dask.from_sparse(A[:0], 4).compute().shape == (0, 6)


@pytest.mark.parametrize(
    "expression",
    [
        "X",
        "X[2:9]",
        "X[::-3, 1:4]",
        "X[[9, 0, 5, 5]]",
        "X[:, [4, 1]]",
        "X[DENSE[:, 0] > 0]",
        "X[5]",
        "np.concatenate([X, X[:3]])",
        "np.concatenate([X, X], axis=1)",
        "np.vstack([X, X])",
        "X.T",
        "X * 2",
        "np.log1p(X + X)",
        "X.astype('float64')",
    ],
)
@pytest.mark.parametrize("chunks", [(4, 6), (3, 4)])
def test_what_stays_sparse(X, expression, chunks):
    lazy = eval(expression, globals(), {"X": X.rechunk(chunks)})
    result, expected = lazy.compute(), eval(expression, globals(), {"X": DENSE})
    assert type(result) is type(lazy._meta) is ct.SparseTensor
    assert result.dtype == lazy.dtype == expected.dtype
    np.testing.assert_allclose(result.toarray(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "expression",
    [
        "X.sum()",
        "X.sum(axis=0)",
        "X.sum(axis=1, keepdims=True)",
        "X.sum(axis=-1, dtype='float64')",
        "(X.astype('int8') * 14).sum(axis=0)",
        "X.mean(axis=0)",
        "X.max(axis=1)",
        "X.min()",
        "X @ RIGHT",
        "X @ RIGHT[:, 1]",
        "DENSE.T @ X",
        "X.T @ DENSE[:, 0]",
        "X.dot(RIGHT)",
        "np.tensordot(X, DENSE, axes=(0, 0))",
    ],
)
@pytest.mark.parametrize("chunks", [(4, 6), (3, 4)])
def test_what_comes_out_dense(X, expression, chunks):
    lazy = eval(expression, globals(), {"X": X.rechunk(chunks)})
    result, expected = lazy.compute(), eval(expression, globals(), {"X": DENSE})
    assert type(lazy._meta) is np.ndarray
    assert result.dtype == lazy.dtype == expected.dtype
    np.testing.assert_allclose(result, expected, rtol=1e-6, strict=True)


def test_sparse_times_sparse_stays_sparse(X):
    assert (X.T @ X).compute().toarray().tolist() == (DENSE.T @ DENSE).tolist()
    assert (X @ ct.sparse(RIGHT)).compute().toarray().tolist() == (DENSE @ RIGHT).tolist()


def test_dasks_own_constructor_keeps_chunks_sparse():
    assert da.from_array(ct.sparse(DENSE), (4, 3)).compute() == ct.sparse(DENSE)


def test_nothing_turns_dense_unasked(X):
    for attempt in (
        lambda: (X + 1).compute(),
        lambda: np.asarray(X),
        lambda: np.sort(X.compute()),
    ):
        with pytest.raises((TypeError, ValueError), match=r"toarray\(\)"):
            attempt()


def test_svmlight_is_split_by_byte_range_with_one_base_and_width(tmp_path):
    paths = [tmp_path / "a.svm", tmp_path / "b.svm.gz", tmp_path / "empty.svm"]
    narrow = np.pad(DENSE[:, 1:4], [(0, 0), (1, 2)])
    for path, rows in zip(paths, [narrow, DENSE, DENSE[:0]], strict=True):
        ct.io.write_svmlight(path, rows, np.zeros(len(rows)), zero_based=True, header=False)
    for chunk_bytes, chunks in (1, 13), (30, 5), (10**6, 3):
        X = ct.dask.read(paths, zero_based=True, chunk_bytes=chunk_bytes)
        assert (X.shape, X.dtype, X.npartitions >= chunks) == ((22, 6), np.float32, True)
        assert X.compute().toarray().tolist() == np.vstack([narrow, DENSE]).tolist()
    with pytest.raises(ValueError, match=r"a\.svm: no id 0"):
        ct.dask.read(paths)
    with pytest.warns(UserWarning, match="zero_based=") as caught:
        assert ct.dask.read(paths[0], chunk_bytes=9, dtype="int8").dtype == np.int8
    assert len(caught) == 1


def test_an_error_in_a_byte_range_gives_the_line_in_the_file(tmp_path):
    (path := tmp_path / "a.svm").write_text("1 0:1\n\n" * 40 + "1 2:x\n")
    with pytest.raises(ValueError, match=r"a\.svm, line 81: .*'2:x'"):
        ct.dask.read(path, chunk_bytes=50).compute()


def test_matrix_files_are_a_chunk_each(tmp_path):
    paths = [tmp_path / name for name in ("a.npz", "b.mtx.gz", "c.npy")]
    for path, tensor in zip(
        paths, [sp.csc_array(DENSE), sp.coo_array(DENSE[:3]), DENSE], strict=True
    ):
        ct.save(path, tensor)
    X = ct.dask.read(paths)
    assert (X.chunks, X.dtype) == (((11, 3, 11), (6,)), np.float64)
    assert X.compute().toarray().tolist() == np.vstack([DENSE, DENSE[:3], DENSE]).tolist()

    ct.save(paths[2], DENSE.T)
    with pytest.raises(ValueError, match=r"c\.npy: has 11 columns, but .*a\.npz has 6"):
        ct.dask.read(paths)
    with pytest.raises(ValueError, match=r"c\.npy: changed after it was opened"):
        X.compute()
    with pytest.raises(ValueError, match=r"a\.npz is not svmlight"):
        ct.dask.read(paths, zero_based=True)


def test_a_pattern_gives_its_files_in_natural_order(tmp_path):
    for name, value in ("day10", 10), ("day2", 2), ("day[2]", 0):
        (tmp_path / f"{name}.svm").write_text(f"1 0:{value}\n")
    X = ct.dask.read([tmp_path / "day[0-9]*.svm", tmp_path / "day[2].svm"])
    assert X.compute().toarray().tolist() == [[2], [10], [0]]
    with pytest.raises(FileNotFoundError, match=r"night\*"):
        ct.dask.read(tmp_path / "night*")


def test_a_matrix_that_was_replaced_by_one_of_its_shape_is_refused(tmp_path):
    ct.save(path := tmp_path / "a.npz", sp.csr_array(DENSE))
    X = ct.dask.read(path)
    ct.save(path, sp.csr_array(DENSE + 1))
    with pytest.raises(ValueError, match=r"a\.npz: changed after it was opened"):
        X.compute()


def test_a_rewritten_file_is_a_new_array(tmp_path):
    (path := tmp_path / "a.svm").write_text("1 0:1\n")
    X = ct.dask.read(path)
    path.write_text("1 0:1\n1 0:2\n")
    assert ct.dask.read(path).name != X.name
    with pytest.raises(ValueError, match="changed after it was opened"):
        X.compute()


@pytest.mark.parametrize("chunks", [((250, 0, 350), (40,)), (170, 15)])
def test_predict_gives_an_array_for_each_output(chunks):
    case = classifier()
    for X in ct.dask.from_sparse(case.X, 100), da.from_array(case.X.toarray()):
        labels, scores = ct.dask.predict(case.model, X.rechunk(chunks))
        assert (labels.shape, scores.shape, scores.dtype) == ((600,), (600, 3), np.float32)
        assert labels.compute().tolist() == case.labels
        np.testing.assert_allclose(scores.compute(), case.scores, atol=1e-5)


def test_bad_arguments(X):
    with pytest.raises(ValueError, match="chunk_rows must be from 1"):
        ct.dask.from_sparse(DENSE, 0)
    with pytest.raises(ValueError, match="A must be a matrix"):
        ct.dask.from_sparse(DENSE[0], 1)
    with pytest.raises(TypeError, match="X must be a dask array"):
        ct.dask.predict(classifier().model, DENSE)
    with pytest.raises(TypeError, match="model must be a path, bytes or .*, not int"):
        ct.dask.predict(3, X)
    with pytest.raises(FileNotFoundError, match="absent"):
        ct.dask.predict(Path("absent.onnx"), X)
    with pytest.raises(ValueError, match="X has 6 columns, but the model takes 40"):
        ct.dask.predict(classifier().model, X)
