"""Files that are cut or changed, and saves that must not lose anything."""

import os
import subprocess
import sys

import numpy as np
import pytest

import ctensor as ct
from ctensor.io import _batches, _npy, _text
from ctensor.io._formats import find_format

DENSE = [[1.5, 0], [0, 1234.5]]


def save(path, dense):
    if path.suffix == ".svm":
        ct.io.write_svmlight(path, dense, np.ones(len(dense)))
    else:
        ct.save(path, dense if path.stem == "dense" else ct.sparse(dense))


@pytest.mark.parametrize("name", ["a.mtx", "dense.mtx", "a.svm"])
def test_our_text_files_are_refused_wherever_they_are_cut(tmp_path, name):
    save(path := tmp_path / name, DENSE)
    whole = path.read_bytes()
    readers = [ct.load]
    if name == "a.svm":
        readers = [ct.io.read_svmlight, lambda path: list(ct.io.iter_svmlight(path, 1))]
    for length in range(whole.index(b"\n"), len(whole)):
        path.write_bytes(whole[:length])
        for read in readers:
            with pytest.raises(ValueError, match=name):
                read(path)


@pytest.mark.parametrize("rows", [10, 20_000, 40_000])
@pytest.mark.parametrize("name", ["a.svm", "a.npz", "dense.npy"])
def test_a_file_written_again_while_it_is_read(tmp_path, monkeypatch, name, rows):
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_THREAD", 1000)
    monkeypatch.setattr(_batches, "BATCH_SIZE", 800)
    save(path := tmp_path / name, np.full((rows, 1), 2.5))
    later = path.read_bytes()
    save(path, np.full((20_000, 1), 1.5))
    os.utime(path, (0, 0))
    is_text = name == "a.svm"
    batches = ct.io.iter_svmlight(path, 9) if is_text else find_format(path).batches(str(path))
    next(batches)
    path.write_bytes(later)
    with pytest.raises(ValueError, match=f"{name}: changed after it was opened"):
        list(batches)


def test_a_file_replaced_between_two_passes(tmp_path):
    save(path := tmp_path / "a.svm", DENSE)
    batches = ct.io.iter_svmlight(path, 1)
    save(path, [[1, 2]])
    with pytest.raises(ValueError, match="changed after it was opened"):
        next(batches)


@pytest.mark.parametrize("dtype", ["<f4", ">i8"])
def test_a_column_major_file_in_batches(tmp_path, rng, monkeypatch, dtype):
    monkeypatch.setattr(_npy, "_PANEL_ITEMS", 20)
    np.save(tmp_path / "a.npy", dense := np.asfortranarray(rng.integers(9, size=(17, 3)), dtype))
    assert np.vstack(list(_npy.batches(str(tmp_path / "a.npy")))).tolist() == dense.tolist()


@pytest.mark.parametrize("name", ["a.npz", "a.mtx", "a.svm"])
@pytest.mark.parametrize("format", ["csr", "coo"])
def test_indices_that_were_changed_are_not_saved(tmp_path, name, format):
    columns, values = np.array([0, 2], np.int32), [1.0, 2.0]
    indices = {"inner_indices": columns, "outer_indices": np.array([0, 2], np.int32)}
    indices = indices if format == "csr" else {"coords": (0 * columns, columns)}
    a, path = ct.SparseTensor(format, values, indices, (1, 3)), tmp_path / name
    path.write_text("earlier")
    columns += 1
    with pytest.raises(ValueError, match="overwritten after"):
        ct.io.write_svmlight(path, a, [1]) if name == "a.svm" else ct.save(path, a)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("name", ["dense.npy", "dense.mtx", "a.svm"])
def test_python_floats_keep_their_digits(tmp_path, name):
    save(path := tmp_path / name, rows := [[1700000001.5, 0.1, 1e300]])
    read = ct.io.read_svmlight(path, dtype="f8").X.toarray() if name == "a.svm" else ct.load(path)
    assert read.tolist() == rows


@pytest.mark.posix
def test_a_write_protected_file_is_kept():
    script = """if True:
        import os, pathlib, tempfile, ctensor.io
        if os.geteuid() == 0:
            os.seteuid(65534)
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "a.npy")
            path.write_text("earlier")
            path.chmod(0o400)
            try:
                ctensor.save(path, [1])
            except PermissionError as error:
                print(error.filename == str(path), path.read_text(), os.listdir(folder))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "True earlier ['a.npy']\n", done.stderr
