import csv
import gzip
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from anndata import AnnData
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import ctensor as ct
from ctensor import _serving
from ctensor._cli import _inputs, _outputs, main
from ctensor.io import _batches, _spill, _text
from onnx import TensorProto, helper
from served import CLASSES, classifier, export, reference


@pytest.fixture
def case(ctensor, monkeypatch):
    """The model on disk, with every size so small that the rows cross many borders."""
    monkeypatch.setattr(_inputs, "PART_BYTES", 20_000)
    monkeypatch.setattr(_inputs, "BATCH_BYTES", 7000)
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_THREAD", 9000)
    monkeypatch.setattr(_serving, "_ROWS_AT_ONCE", 23)
    monkeypatch.setattr(_spill, "_MAX_PARTS", 3)
    for module in _spill, _batches:
        monkeypatch.setattr(module, "BATCH_SIZE", 400)
    Path("model.onnx").write_bytes(classifier().model)
    ct.io.write_svmlight("rows.svm", classifier().X, np.zeros(600))
    return classifier()


def table(path="out.csv"):
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
        return list(csv.reader(file))


def assert_predicted(labels, scores, path="out.csv"):
    _, *rows = table(path)
    assert [row[0] for row in rows] == labels
    np.testing.assert_allclose(np.array([row[1:] for row in rows], float), scores, atol=1e-5)


def shuffled(X):
    coo, order = X.tocoo(), np.random.default_rng(0).permutation(X.nnz)
    return sp.coo_array((coo.data[order], (coo.row[order], coo.col[order])), X.shape)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.svm", lambda path, X: dump_svmlight_file(X, [0] * 600, path, comment="zero-based")),
        ("a.svm.bz2", lambda path, X: ct.io.write_svmlight(path, X, [(1, 2)] * 600)),
        ("a.mtx", lambda path, X: scipy.io.mmwrite(path, shuffled(X))),
        ("a.mtx", lambda path, X: scipy.io.mmwrite(path, X.toarray())),
        ("a.npz", ct.save),
        ("a.npz", lambda path, X: sp.save_npz(path, X.astype("float64"))),
        ("a.npz", lambda path, X: sp.save_npz(path, X.tocsc())),
        ("a.npz", lambda path, X: sp.save_npz(path, shuffled(X))),
        ("a.npz", lambda path, X: sp.save_npz(path, X.tobsr((3, 2)))),
        ("a.npy", lambda path, X: np.save(path, X.toarray())),
        ("a.h5ad", lambda path, X: AnnData(X).write_h5ad(path)),
    ],
)
def test_every_input_format_in_input_order(ctensor, case, name, write):
    write(name, case.X)
    assert ctensor(f"predict model.onnx {name} {name} -o out.csv") == ""
    assert table()[0] == ["output_label", *(f"output_probability_{c}" for c in CLASSES)]
    assert_predicted(case.labels * 2, np.tile(case.scores, (2, 1)))


def test_npy_output(ctensor, case):
    order = np.argsort(np.char.str_len(case.labels), kind="stable")  # the longest label comes last
    ct.save("a.npz", case.X[order])
    ctensor("predict model.onnx a.npz -o out.npy")
    records = np.load("out.npy")
    assert records["output_label"].tolist() == [case.labels[row] for row in order]
    np.testing.assert_allclose(records["output_probability"], case.scores[order], atol=1e-5)

    ctensor("predict model.onnx a.npz -o out.npy --select output_probability")
    ctensor("predict model.onnx a.npz -o out.csv.gz --select output_probability")
    in_csv = np.array(table("out.csv.gz")[1:], "float32")
    assert np.load("out.npy").tolist() == records["output_probability"].tolist() == in_csv.tolist()


def test_no_rows(ctensor, case):
    Path("empty.svm").write_text("")
    ct.save("empty.mtx", case.X[:0])
    ctensor("predict model.onnx empty.svm empty.mtx -o out.csv")
    ctensor("predict model.onnx empty.svm -o out.npy")
    assert [len(row) for row in table()] == [4]
    assert np.load("out.npy")["output_probability"].shape == (0, 3)


def test_a_base_that_nothing_settles_is_refused(ctensor, case):
    ct.io.write_svmlight("a.svm", case.X, np.zeros(600), header=False, zero_based=True)
    Path("b.svm").write_text("1 0:0\n")
    for inputs in "a.svm", "b.svm a.svm", "rows.svm a.svm":
        refusal = ctensor(f"predict model.onnx {inputs} -o out.csv", status=1)
        assert "a.svm: no id 0" in refusal
        assert "--zero-based" in refusal
    assert ctensor("predict model.onnx a.svm -o out.csv --zero-based") == ""
    assert_predicted(case.labels, case.scores)


def test_a_model_that_mixes_rows_gets_one_batch_or_none(ctensor):
    Path("mix.onnx").write_bytes(one_node_model("Softmax", ["x"], [None, None], axis=0))
    np.save("a.npy", np.ones((2, 1)))
    ctensor("predict mix.onnx a.npy -o out.npy")
    assert np.load("out.npy").tolist() == [[0.5], [0.5]]
    assert "in one batch" in ctensor("predict mix.onnx a.npy a.npy -o out.npy", status=1)


def test_xgboost_needs_no_fill_unless_it_leaves_doubt(ctensor, rng):
    present = sp.csr_array(rng.random((200, 6)) < 0.4, dtype="float32")
    for X, option in (present, ""), (present * rng.random((200, 6), "float32"), "--fill nan"):
        X, y = sp.csr_array(X), present.toarray()[:, 0]
        fitted = XGBClassifier(n_estimators=3, n_jobs=1).fit(X, y)
        model = convert_xgboost(fitted, initial_types=[("X", FloatTensorType([None, 6]))])
        Path("trees.onnx").write_bytes(model.SerializeToString())
        ct.save("a.npz", X)
        command = "predict trees.onnx a.npz -o out.npy --select probabilities "
        assert not option or option in ctensor(command, status=1)
        ctensor(command + option)
        np.testing.assert_allclose(np.load("out.npy"), fitted.predict_proba(X), atol=1e-5)


def test_h5ad_with_a_layer_and_kept_columns(ctensor, case):
    obs = pd.DataFrame({"donor": pd.Categorical(["a", None] * 300)}, [f"c{i}" for i in range(600)])
    AnnData(2 * case.X, obs, layers={"counts": case.X.tocsc()}).write_h5ad("a.h5ad")
    ctensor("predict model.onnx a.h5ad --layer counts --keep obs_names --keep donor -o out.csv")
    assert [row[:3] for row in table()[1:]] == [
        [f"c{i}", "" if i % 2 else "a", label] for i, label in enumerate(case.labels)
    ]
    assert "no column 'age'" in ctensor("predict model.onnx a.h5ad --keep age -o x.csv", status=1)


@pytest.mark.posix
def test_input_from_a_pipe(ctensor, case):
    os.mkfifo("pipe")
    assert "--zero-based or --one-based" in ctensor("predict model.onnx pipe -o out.csv", status=1)
    threading.Thread(target=Path("pipe").write_bytes, args=[Path("rows.svm").read_bytes()]).start()
    ctensor("predict model.onnx pipe -o out.csv --one-based")
    assert_predicted(case.labels, case.scores)


def test_lines_of_text(ctensor, case, monkeypatch):
    monkeypatch.setattr(_text, "MAX_LINE_BYTES", 50_000)
    lines = ["cheap pills now", "", "lunch at the caf\xe9?", "now\x0ccheap\u2028pills"] * 500
    vectorizer = TfidfVectorizer().fit(lines)
    dense = vectorizer.transform(lines).toarray()
    model = export(LogisticRegression().fit(dense, ["a", "b", "c", "a"] * 500), dense.shape[1])
    Path("text.onnx").write_bytes(model)
    ct.features.from_sklearn(vectorizer).save("words")
    stray = "\n".join(lines).replace(" pills", "\rpills")
    for content in stray + "\n", "\ufeff" + "\r\n".join(lines), "\r".join(lines):
        Path("mail.txt").write_bytes(content.encode())
        ctensor("predict text.onnx mail.txt --features words -o out.csv")
        assert_predicted(*reference(model, dense))

    assert "give --features" in ctensor("predict text.onnx mail.txt -o x.csv", status=1)
    command = "predict model.onnx mail.txt --features words -o x.csv"
    assert "words has 7 columns, but the model takes 40" in ctensor(command, status=1)
    for content, found in (
        (b"fine\n" * 9000 + b"caf\xe9\n", "line 9001: expected UTF-8 text, found the byte 0xe9"),
        ("fine\n".encode("utf-16-le"), "line 1: expected UTF-8 text, found the byte 0x00"),
        (b"fine\n" + b"a" * 60_000, "line 2: longer than the limit of 50000 bytes"),
    ):
        Path("mail.txt").write_bytes(content)
        assert f"mail.txt, {found}" in ctensor(command.replace("model", "text"), status=1)


def test_features_that_take_a_matrix(ctensor, case):
    weights = TfidfTransformer().fit(case.X)
    ct.features.from_sklearn(weights).save("weights")
    ct.save("a.npz", case.X)
    Path("a.txt").write_text("words\n")
    refusal = ctensor("predict model.onnx a.txt --features weights -o out.csv", status=1)
    assert "a.txt, line 1: expected a numeric label" in refusal
    ctensor("predict model.onnx a.npz --features weights -o out.csv")
    assert_predicted(*reference(case.model, weights.transform(case.X).toarray()))


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        *((text, text) for text in ("ham", "a,b", 'a "b"', "a\nb", " a", "", "0", "2.5", "3d")),
        *((text, f"'{text}") for text in ("=1+1", "+a", "-1", "@a", "\t=a", " =a", "'a")),
        *((text, f"'{text}") for text in ("007", "1-2", "1e5", "2.50", "1" * 16)),
    ],
)
def test_text_stays_text_in_a_spreadsheet(label, cell):
    assert list(csv.reader([_outputs.text_cell(label).decode()])) == [[cell]]


def one_node_model(operator, inputs, output_shape, **attributes):
    def value(name, shape):
        return helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape)

    node = helper.make_node(operator, inputs, ["=y"], **attributes)
    inputs = [value(name, [None, None]) for name in inputs]
    graph = helper.make_graph([node], "g", inputs, [value("=y", output_shape)])
    opsets = [helper.make_opsetid("", 13)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def test_a_model_of_any_width_with_doubles_and_a_fill(ctensor):
    Path("same.onnx").write_bytes(one_node_model("Identity", ["x"], [None, None]))
    Path("rows").write_text("1 0:0.1\n1 1:1e300\n")
    ctensor("predict same.onnx rows -o out.csv --fill nan")
    assert table() == [["'=y_0", "'=y_1"], ["0.1", "nan"], ["nan", "1e+300"]]
    np.save("wide.npy", np.ones((1, 3)))
    printed = ctensor("predict same.onnx wide.npy -o out.csv --fill nan", status=1)
    assert "--fill nan cannot reach the model, since dense rows" in printed
    ctensor("predict same.onnx wide.npy rows -o out.csv")
    assert table()[1:] == [["1", "1", "1"], ["0.1", "0", "0"], ["0", "1e+300", "0"]]
    np.save("narrow.npy", np.ones((1, 2)))
    command = "predict same.onnx wide.npy narrow.npy -o out.csv"
    assert "narrow.npy has 2 columns, but earlier input has 3" in ctensor(command, status=1)


def test_values_that_an_integer_model_cannot_hold_are_not_truncated(ctensor):
    fitted = LogisticRegression().fit([[0], [1]], [0, 1])
    Path("counts.onnx").write_bytes(to_onnx(fitted, np.zeros((1, 1), "int64")).SerializeToString())
    ct.save("whole.npz", ct.sparse([[0.0], [3.0]]))
    ctensor("predict counts.onnx whole.npz -o out.csv")
    assert [row[0] for row in table()[1:]] == ["0", "1"]
    ct.save("half.npz", ct.sparse([[0.5]]))
    assert "cannot hold 0.5" in ctensor("predict counts.onnx half.npz -o x.csv", status=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.onnx late.svm", "late.svm, line 602: expected id:value"),
        ("model.onnx wide.svm", "wide.svm, line 602: found id 41"),
        ("model.onnx table --one-based", "as in a CSV file"),
        ("model.onnx groups", "as in a file of labels"),
        ("model.onnx short.svm", "declares 600 rows, but it holds 599"),
        ("model.onnx rows.svm --keep id", "no named columns"),
        (
            "model.onnx turned.mtx",
            "turned.mtx has 600 columns, but the model takes 40; is it trans",
        ),
        ("model.onnx cut.mtx", "cut.mtx: cut short"),
        ("model.onnx vector.npy", "vector.npy: expected a numeric matrix"),
        ("model.onnx rows.svm absent.svm", "absent.svm: No such file"),
        ("model.onnx rows.svm --select score", "outputs are output_label, output_probability"),
        ("model.onnx rows.svm --n-features 9", "--n-features has 9 columns"),
        ("model.onnx rows.svm --scheduler no-port", "missing port number"),
        ("model.onnx rows.svm --features absent", "absent: No such file"),
        ("model.onnx out.csv", "out.csv is both an input and the output"),
        ("model.onnx .", ".: Is a directory"),
        ("rows.svm rows.svm", "rows.svm"),
        ("two.onnx rows.svm", "must have one input"),
        ("total.onnx rows.svm", "'=y' does not have one item for each input row"),
    ],
)
def test_errors_leave_the_earlier_output(ctensor, case, line, message):
    rows = Path("rows.svm").read_text()
    Path("late.svm").write_text(rows + "1 2:2,5\n")
    Path("wide.svm").write_text(rows + "1 41:1\n")
    Path("table").write_text("1,2,3\n")
    Path("groups").write_text("12\n19\n")
    Path("short.svm").write_text("".join(rows.splitlines(keepends=True)[:-1]))
    Path("two.onnx").write_bytes(one_node_model("Add", ["a", "b"], None))
    Path("total.onnx").write_bytes(one_node_model("ReduceSum", ["x"], None, keepdims=0))
    ct.save("turned.mtx", case.X.T)
    ct.save("cut.mtx", case.X)
    os.truncate("cut.mtx", Path("cut.mtx").read_text().index("\n300 "))
    np.save("vector.npy", np.ones(40))
    Path("out.csv").write_text("earlier")
    assert message in ctensor(f"predict {line} -o out.csv", status=1)
    assert Path("out.csv").read_text() == "earlier"


def test_an_unknown_output_format(ctensor, case):
    assert ".csv or .npy" in ctensor("predict model.onnx rows.svm -o out.xlsx", status=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [40, 1]}, "column 40"),
        ({"indptr": [1, 1, 2]}, "must start at 0"),
        ({"indptr": [0, 2, 1]}, "must not decrease"),
        ({"indptr": [0, 1, 3]}, "call for 3 more of 'data'"),
        ({"indptr": [0, 1, 1]}, "'data' has 1 more"),
        ({"data": [[1.0, 2.0]]}, "'data' must have one dimension"),
    ],
)
def test_a_streamed_npz_is_checked_in_full(ctensor, case, change, message):
    members = {"data": [1.0, 2.0], "indices": [0, 1], "indptr": [0, 1, 2], **change}
    np.savez("a.npz", format="csr", shape=[2, 40], **members)
    printed = ctensor("predict model.onnx a.npz -o out.csv", status=1)
    assert "a.npz: " in printed
    assert message in printed


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.posix
def test_a_signal_leaves_no_output(case, tmp_path, number):
    os.mkfifo("pipe")
    before, main_thread = set(tmp_path.iterdir()), threading.get_ident()

    def feed_then_signal():
        with open("pipe", "wb") as pipe:
            pipe.write(Path("rows.svm").read_bytes())
            pipe.flush()
            signal.pthread_kill(main_thread, number)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=feed_then_signal, daemon=True).start()
    with pytest.raises(SystemExit, match=str(128 + number)):
        sys.exit(main(["predict", "model.onnx", "pipe", "--one-based", "-o", "out.csv"]))
    signal.signal(signal.SIGINT, handler)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.posix
def test_a_terminal_gets_a_progress_bar(case, monkeypatch):
    termios = pytest.importorskip("termios")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as shown:
        monkeypatch.setattr(sys, "stderr", stderr)
        assert main(["predict", "model.onnx", "rows.svm", "-o", "out.csv"]) == 0
        assert b"%|" in shown.read(4096)
    assert_predicted(case.labels, case.scores)
