import bz2
import gzip
import lzma
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import HashingVectorizer

import ctensor as ct
from ctensor._cli import main
from served import classifier

DENSE = [[0.1, 0, 0, 2], [0, 0, 3, 0]]


def facts(printed):
    return {line[:12].strip(): line[13:] for line in printed.splitlines()}


def test_info_on_tensors(ctensor):
    ct.save("a.npz", ct.SparseTensor.block_sparse([[[1, 2]]], [[0, 1]], (2, 4), name="w\x1b"))
    assert facts(ctensor("info a.npz")) == {
        "name": r"'w\x1b'",
        "format": "block_sparse",
        "shape": "(2, 4)",
        "dtype": "int64",
        "block shape": "(1, 2)",
        "stored": "2",
        "density": "0.25",
        "bytes": "32",
    }
    np.save("a.npy", DENSE)
    assert facts(ctensor("info a.npy"))["format"] == "dense"


def test_info_on_svmlight(ctensor):
    Path("rows").write_text("1,5 qid:1 2:1\n2 qid:4 3:1\n")
    found = facts(ctensor("info rows --zero-based"))
    assert (found["shape"], found["queries"]) == ("(2, 4)", "2")
    assert found["labels"] == "3 distinct, from 1 to 5, any number a row"
    assert "ctensor: warning: rows: " in (printed := ctensor("info rows"))
    assert "pass --one-based to confirm it, or --zero-based" in printed
    assert "line 2: found id 3, but with ids from 1 and a width of 2" in ctensor(
        "info rows --n-features 2", status=1
    )


def test_info_on_a_10x_folder_and_a_model(ctensor):
    ct.save("matrix.mtx", ct.sparse(np.array(DENSE)))
    Path("genes.tsv").write_text("a\nb\n")
    Path("barcodes.tsv").write_text("A\nC\nG\nT\n")
    assert facts(ctensor("info ."))["shape"] == "(4, 2)"
    Path("model.onnx").write_bytes(classifier().model)
    assert "'X': tensor(float) [None, 40]" in ctensor("info model.onnx")


def test_info_on_features(ctensor):
    ct.features.from_sklearn(HashingVectorizer(n_features=8)).save("words.features")
    assert facts(ctensor("info words.features")) == {"takes": "documents", "columns": "8"}


def test_svmlight_for_libsvm_has_no_comments(ctensor):
    Path("a.svm").write_text("7 0:1 2:3\n")
    ctensor("convert a.svm b.libsvm --no-header")
    assert Path("b.libsvm").read_text() == "7 1:1 3:3\n"


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (gzip.compress(b"1 1:1"), "end its name in .gz"),
        (bz2.compress(b"1 1:1"), "end its name in .bz2"),
        (lzma.compress(b"1 1:1"), "end its name in .xz"),
        (b"\x28\xb5\x2f\xfd", "Zstandard"),
        (b"PK\3\4", "zip archive"),
        (b"%%MatrixMarket matrix", "does not end in .mtx"),
    ],
    ids=["gzip", "bzip2", "xz", "zstd", "zip", "mtx"],
)
def test_a_file_under_the_wrong_name_is_recognised(ctensor, content, hint):
    Path("download").write_bytes(content)
    assert hint in ctensor("info download", status=1)


def test_a_chain_of_conversions_loses_nothing(ctensor):
    Path("a.svm").write_text("7 1:0.1 4:2\n-1 3:3\n")
    for line in (
        "a.svm b.npz --one-based --labels y.npy",
        "b.npz c.mtx.gz",
        "c.mtx.gz d.npy",
        "d.npy e.npz",
        "e.npz f.svm --labels y.npy",
        "f.svm g.txt.xz",
    ):
        assert ctensor(f"convert {line}") == ""
    X, y = load_svmlight_file("f.svm")
    for read in sp.load_npz("b.npz"), scipy.io.mmread("c.mtx.gz"), X:
        assert read.toarray().tolist() == np.load("d.npy").tolist() == DENSE
    assert y.tolist() == ct.io.read_svmlight("g.txt.xz").y.tolist() == [7, -1]


def test_convert_neither_drops_nor_makes_up(ctensor):
    Path("a.svm").write_text(rows := "7:0.5 qid:3 0:1\n")
    options = ""
    for name in "labels", "qid", "weights":
        assert f"--drop {name}" in ctensor(f"convert a.svm b.npz {options}", status=1)
        options += f" --{name} {name}.npy"
    ctensor(f"convert a.svm b.npz --dtype int8 {options}")
    assert ct.load("b.npz").dtype == np.int8
    for source in "a.svm", f"b.npz {options}":
        ctensor(f"convert {source} c.svm --no-header")
        assert Path("c.svm").read_text() == rows.replace("0:1", "1:1")

    assert "--labels FILE.npy" in ctensor("convert b.npz c.svm", status=1)
    ctensor("convert b.npz c.svm --drop labels")
    assert load_svmlight_file("c.svm", multilabel=True)[1] == [()]
    ctensor("convert c.svm d.mtx")
    ctensor("convert a.svm d.mtx --drop labels --drop qid --drop weights")


@pytest.mark.parametrize("output", ["b.svm", "b.npz --drop labels"])
def test_convert_writes_down_no_guess(ctensor, output):
    Path("a.svm").write_text("7 2:1\n")
    assert "--zero-based" in ctensor(f"convert a.svm {output}", status=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info absent.mtx", "absent.mtx: No such file or directory"),
        ("info bad.mtx", "bad.mtx, line 1: expected the banner"),
        ("convert a.npy a.xlsx", "a.xlsx: expected a name that ends in one of .npz"),
        ("convert a.npy absent/a.mtx", "absent/a.mtx: No such file or directory"),
        ("convert a.npy a.mtx --labels y.npy", "--labels needs svmlight"),
        ("convert a.npy a.svm --labels y.csv", "--labels must name an .npy file"),
        ("convert a.svm b.npy --labels ./b.npy", "b.npy is named for two purposes"),
        ("convert a.svm b.svm --labels a.npy", "the input has labels"),
        ("convert a.svm b.h5ad", "expected a name that ends in"),
        ("info a.npy --layer counts", "--layer is for .h5ad"),
        ("convert a.npy a.mtx --dtype int8", "0.1"),
        ("convert a.npy a.mtx --dtype huge", "huge"),
        ("convert a.svm a.mtx --labels absent/y.npy", "absent/y.npy: No such file"),
    ],
)
def test_errors_are_one_line_and_leave_nothing(ctensor, line, message):
    Path("bad.mtx").write_text("hello\n")
    Path("a.svm").write_text("7 0:1\n")
    np.save("a.npy", DENSE)
    assert message in ctensor(line, status=1)


def test_bad_usage_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["predict", "model.onnx", "rows"])
    assert capsys.readouterr().err.splitlines() == [
        "ctensor: error: the following arguments are required: -o/--output "
        "(see ctensor predict --help)"
    ]


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"ctensor {ct.__version__}\n"


def test_python_dash_m_passes_on_the_status(tmp_path):
    command = [sys.executable, "-m", "ctensor", "info", "absent.npz"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "ctensor: error: absent.npz: No such file or directory\n"
