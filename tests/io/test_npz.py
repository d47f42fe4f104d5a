import io
import os
import tracemalloc
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
import scipy
import scipy.sparse as sp

import ctensor as ct

FORMATS = ["coo", "csr", "csc", "block_sparse"]
DENSE = np.array([[1, 0, 0, 2, 0, 0], [0, 0, 3, 0, 0, 0], [0] * 6, [4, 0, 0, 0, 0, 5]], "float32")

SCIPY_SAVES_ANY_RANK = np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"

both_ways = pytest.mark.parametrize("mmap", [False, True])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "matrix.npz"


def sample(format, index_dtype="int32", name=None):
    a = ct.sparse(DENSE).asformat(format, (2, 3) if format == "block_sparse" else None)
    indices = {key: array.astype(index_dtype) for key, array in a.indices.items()}
    return ct.SparseTensor(format, a.values, indices, a.shape, name=name)


def csr_members(**changes):
    members = {"format": b"csr", "shape": [1, 4], "data": [1.0], "indices": [3], "indptr": [0, 1]}
    return {key: value for key, value in (members | changes).items() if value is not None}


@both_ways
@pytest.mark.parametrize("index_dtype", ["uint16", "int32", "int64"])
@pytest.mark.parametrize("format", FORMATS)
def test_ours_round_trip_and_scipy_reads_them(path, format, index_dtype, mmap):
    ct.save(path, sample(format, index_dtype, name="poids \xe9\0"))
    a = ct.load(path, mmap=mmap)
    assert (a.format, a.name, a.dtype) == (format, "poids \xe9\0", np.float32)
    assert {array.dtype.name for array in a.indices.values()} == {index_dtype}
    assert a.toarray().tolist() == sp.load_npz(path).toarray().tolist() == DENSE.tolist()
    assert a.values.flags.writeable != mmap


@both_ways
@pytest.mark.parametrize("shape", [(5,), (2, 3, 4), (0, 3), (3, 0)])
@pytest.mark.parametrize("dtype", ["bool", "int8", "complex128"])
def test_other_ranks_and_dtypes(path, rng, shape, dtype, mmap):
    dense = rng.integers(0, 2, shape).astype(dtype)
    ct.save(path, ct.sparse(dense))
    by_scipy = [sp.load_npz(path)] if len(shape) == 2 or SCIPY_SAVES_ANY_RANK else []
    for read in ct.load(path, mmap=mmap), *by_scipy:
        assert read.dtype == dtype
        assert np.array_equal(read.toarray(), dense)


@both_ways
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    "matrix",
    [
        *(sp.csr_array(DENSE).asformat(kind) for kind in ("csr", "csc", "coo", "dia")),
        sp.csr_matrix(DENSE),
        sp.bsr_array(DENSE, blocksize=(2, 2)),
        sp.dia_array((np.arange(1, 19).reshape(2, 9), [-2, 3]), shape=(4, 6)),
        sp.csr_array(DENSE[0]),
        *map(sp.coo_array, [DENSE[0], DENSE.reshape(2, 3, 4)] if SCIPY_SAVES_ANY_RANK else []),
        sp.csr_array((3, 2)),
    ],
    ids=lambda matrix: f"{matrix.format}{matrix.ndim}",
)
def test_all_that_scipy_writes(path, matrix, compressed, mmap):
    sp.save_npz(path, matrix, compressed=compressed)
    a = ct.load(path, mmap=mmap)
    assert a.dtype == matrix.dtype
    assert np.array_equal(a.toarray(), matrix.toarray())


@pytest.mark.parametrize("format", FORMATS)
def test_mapped_arrays_are_the_files_own_aligned_pages(path, format):
    ct.save(path, sample(format))
    a = ct.load(path, mmap=True)
    for array in a.values, *(a._coords() if format == "coo" else a.indices.values()):
        assert array.ctypes.data % 64 == 0
    with open(path, "r+b") as file:
        file.seek(file.read().index(a.values.tobytes()))
        file.write(np.float32(9).tobytes())
    assert a.toarray()[0, 0] == 9


def test_a_mapped_tensor_outlives_its_file_being_replaced(path):
    ct.save(path, sample("csr"))
    first, a = path.read_bytes(), ct.load(path, mmap=True)
    on_windows = pytest.raises(PermissionError, match="mmap=True")
    with on_windows if os.name == "nt" else nullcontext():
        ct.save(path, a)
    assert path.read_bytes() == first
    with on_windows if os.name == "nt" else nullcontext():
        ct.save(path, sp.eye_array(1))
    assert a.toarray().tolist() == DENSE.tolist()


@both_ways
@pytest.mark.parametrize(
    ("members", "message"),
    [
        (csr_members(indices=[4]), "4"),
        (csr_members(indices=[1.5]), "float64"),
        (csr_members(indptr=[0, 2]), "2"),
        (csr_members(data=None), "found no array 'data'"),
        (csr_members(data=np.array([print], object)), "holds pickled Python objects"),
        (csr_members(format=b"lil"), "expected format .* found 'lil'"),
        (csr_members(shape=[1.0, 4.0]), "expected a shape of integers"),
        (csr_members(ctensor_version=[2]), "layout version 2, but this ctensor reads only 1"),
        (csr_members(format=b"dia", offsets=[0]), "format dia cannot have"),
        ({"arr_0": DENSE}, r"expected a sparse matrix, .*\['arr_0'\]"),
    ],
)
def test_bad_contents_name_the_file_and_the_cause(path, members, message, mmap):
    np.savez(path, **members)
    with pytest.raises(ValueError, match=rf"matrix\.npz: .*{message}"):
        ct.load(path, mmap=mmap)


@both_ways
def test_cut_files(path, mmap):
    ct.save(path, sample("csr"))
    whole = path.read_bytes()
    for length in 0, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"matrix\.npz: .*cut short"):
            ct.load(path, mmap=mmap)


@both_ways
@pytest.mark.parametrize(
    ("vast", "changes"),
    [
        *(
            (names, {})
            for names in ("data", "indices", "indptr", "data indices", "shape", "format")
        ),
        ("row", {"format": b"coo", "col": [0]}),
        ("coords", {"format": b"coo"}),
        ("offsets", {"format": b"dia", "data": [[1.0]]}),
    ],
)
def test_lengths_are_compared_before_anything_is_inflated(path, vast, changes, mmap):
    np.savez_compressed(
        path, **csr_members(**changes, **dict.fromkeys(vast.split(), np.zeros(500_000, "int32")))
    )
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"'{vast.split()[0]}'"):
        ct.load(path, mmap=mmap)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.filterwarnings("ignore:.*Python 2")
def test_a_header_from_python_2(tmp_path):
    np.save(path := tmp_path / "old.npy", DENSE)
    path.write_bytes(path.read_bytes().replace(b"(4, 6), }  ", b"(4L, 6L), }"))
    assert b"4L" in path.read_bytes()
    assert ct.load(path).tolist() == DENSE.tolist()


@both_ways
def test_a_header_that_claims_terabytes(path, mmap):
    np.savez(path, **csr_members(data=None))
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("data.npy", header.getvalue())
    with pytest.raises(ValueError, match="needs 8000000000000 bytes, but 0 are left"):
        ct.load(path, mmap=mmap)


@pytest.mark.filterwarnings("ignore")
@both_ways
@pytest.mark.parametrize("compressed", [False, True])
def test_any_damaged_byte_gives_an_error_that_names_the_file_or_a_tensor(
    path, rng, mmap, compressed
):
    sp.save_npz(path, sp.csr_array(DENSE), compressed=compressed)
    whole, refusals = path.read_bytes(), []
    for position in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[position] ^= rng.integers(1, 256)
        path.write_bytes(damaged)
        try:
            a = ct.load(path, mmap=mmap)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert (mmap and not compressed) or a.toarray().tolist() == DENSE.tolist()
    assert len(refusals) > 100
    assert all(message.startswith(f"{path}: ") for message in refusals)


@both_ways
@pytest.mark.parametrize(
    "array",
    [
        DENSE,
        DENSE.T,
        DENSE[:, ::2],
        DENSE.astype(">f8"),
        np.array(3),
        np.ones((0, 2)),
        np.array([["a", "\xe9t\xe9"]]),
    ],
)
@pytest.mark.parametrize("name", [None, "", "x\udc80"])
def test_dense_files(tmp_path, array, name, mmap):
    path = tmp_path / "dense.npy"
    ct.save(path, ct.Tensor(array, name=name))
    tensor = ct.load(path, mmap=mmap)
    assert (type(tensor), tensor.name, tensor.shape) == (ct.Tensor, name, array.shape)
    assert tensor.tolist() == np.load(path).tolist() == array.tolist()
    if array.dtype.kind != "U":
        assert (tensor.dtype, tensor.numpy().flags.writeable) == (array.dtype, not mmap)


@both_ways
def test_bad_dense_files(tmp_path, mmap):
    path = tmp_path / "dense.npy"
    np.save(path, np.array([print], object))
    with pytest.raises(ValueError, match=r"dense\.npy: holds pickled"):
        ct.load(path, mmap=mmap)
    np.save(path, DENSE)
    whole = path.read_bytes()
    for content, message in (whole[:-1], "cut short"), (whole.replace(b"Y\1", b"Y\7"), "found 7"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"dense\.npy: .*{message}"):
            ct.load(path, mmap=mmap)


def test_names_and_tensors_that_do_not_go_together(tmp_path):
    with pytest.raises(TypeError, match=r"toarray\(\)"):
        ct.save(tmp_path / "a.npy", sample("csr"))
    with pytest.raises(TypeError, match=r"path must be a str or os\.PathLike, not SparseTensor"):
        ct.save(sample("csr"), tmp_path / "a.npz")
    with pytest.raises(TypeError, match=r"save to \.npy"):
        ct.save(tmp_path / "a.npz", DENSE)
    with pytest.raises(ValueError, match="end in a NUL"):
        ct.save(tmp_path / "a.npy", ["a\0"])
    with pytest.raises(ValueError, match=r"only text formats can end in \.gz"):
        ct.save(tmp_path / "a.npz.gz", sample("csr"))
    with pytest.raises(ValueError, match=r"a\.svm: expected .* ctensor\.io\.read_svmlight"):
        ct.load(tmp_path / "a.svm")
    with pytest.raises(FileNotFoundError, match=r"a\.npz"):
        ct.load(tmp_path / "a.npz")
    assert not list(tmp_path.iterdir())
