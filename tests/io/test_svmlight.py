import gzip
import os
import pickle
import threading
import warnings
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import ctensor as ct
from ctensor.io import _svmlight_writer, _text

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*Text file input has been deprecated")

CLEAN = "1 1:0.5 3:2 # a note\n-1 2:-4e1\n0\n"
DENSE = [[0.5, 0, 2], [0, -40, 0], [0, 0, 0]]


@pytest.fixture
def write(tmp_path):
    def write(text, name="rows.svm"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_THREAD", 16)


def test_every_sample_file_reads_as_scikit_learn_reads_it(shared):
    warnings.filterwarnings("ignore", ".*zero_based")
    paths = sorted((shared / "data/svmlight").iterdir())
    assert len(paths) >= 9
    for path in paths:
        several = "multilabel" in path.name
        X, y, qid = load_svmlight_file(path, multilabel=several, query_id=True)
        data = ct.io.read_svmlight(path, dtype="float64")
        assert data.X.shape == X.shape, path
        assert data.X.values.tolist() == X.data.tolist(), path
        assert (data.X.to_scipy() != X).nnz == 0, path
        assert ([tuple(sorted(row)) for row in data.y] if several else list(data.y)) == list(y)
        assert data.qid.tolist() == qid.tolist() if len(qid) else data.qid is None
        assert ct.io.read_svmlight(path).X.values.tolist() == X.data.astype("float32").tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n-", "\n\ufeff-"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t \t"),
        CLEAN.upper(),
        "\n# top\n" + CLEAN.replace("\n", " \n\n  "),
        CLEAN.rstrip(),
        CLEAN.replace(" # a note", "#caf\xe9, 9:9"),
        CLEAN.replace("1 1:0.5 3:2", "+1.0 3:+2. 1:.5"),
        CLEAN.replace("3:2", "3:1.5 3:5D-1"),
    ],
)
def test_ordinary_forms_read_as_the_clean_file(write, text):
    X, y, qid = ct.io.read_svmlight(write(text, "donn\xe9es"), zero_based=False)
    assert (X.format, X.dtype, X.toarray().tolist()) == ("csr", np.float32, DENSE)
    assert (y.tolist(), qid) == ([1, -1, 0], None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("spam 1:1", "expected a numeric label.*'spam'"),
        ("1, 1:1", "expected a numeric label.*'1,'"),
        ("1;2:1", "expected a numeric label.*'1;2:1'"),
        ("1 2:2,75", "expected id:value, with a number that fits float32, found '2:2,75'"),
        ("1 2:1.25e+", ".*found '2:1.25e\\+'"),
        ("1 2:1e39", ".*fits float32, found '2:1e39'"),
        ("1 2: 3", ".*found '2:'"),
        ("1 2:", ".*found '2:'"),
        ("1 2:1:3", ".*found '2:1:3'"),
        ("1 2", "expected id:value, with an id .*found '2'"),
        ("1 -2:1", ".*found '-2:1'"),
        ("1 2.0:1", ".*found '2.0:1'"),
        (f"1 {2**63}:1", ".*found '9223372036854775808:1'"),
        ("1 cost:2 1:1", ".*found 'cost:2'"),
        ("1 1:1 qid:2", ".*found 'qid:2'"),
        ("1 qid:a", "expected qid: and an integer.*'qid:a'"),
        ("1 qid:2 1:1", "a qid, but earlier rows have none"),
        ("# old\r1 1:1\r", ".*carriage return alone"),
        ("1 1:1\0\0", r".*found '1:1\\x00\\x00'"),
    ],
)
def test_refusals(write, line, message):
    with pytest.raises(ValueError, match=r"rows\.svm, line 3: " + message):
        ct.io.read_svmlight(write(f"0 0:1\n\n{line}"))


def test_a_csv_file_is_not_taken_for_labels(write):
    with pytest.raises(ValueError, match="line 1: .*as in a CSV file"):
        ct.io.read_svmlight(write("1,2,3\n4,5,6\n"))
    assert ct.io.read_svmlight(write("1,2\n"), multilabel=True).y == [(1, 2)]


def test_a_base_that_the_file_cannot_settle_warns_once_at_the_caller(write):
    with pytest.warns(UserWarning, match=r"rows\.svm: .*zero_based=") as caught:
        assert ct.io.read_svmlight(write(CLEAN)).X.toarray().tolist() == DENSE
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match="zero_based=") as caught:
        assert len(list(ct.io.iter_svmlight([write(CLEAN)] * 2, 1))) == 6
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("text", "options", "row"),
    [
        ("1 2:5", {"zero_based": True}, [0, 0, 5]),
        ("1 2:5", {"zero_based": False, "n_features": 3}, [0, 5, 0]),
        ("1 2:5", {"n_features": 2}, [0, 5]),
        ("1 2:5\n1 0:1", {}, [0, 0, 5]),
        ("\ufeff# made by hand\r\n\r\n# Zero-based indices\r\n1 2:5", {}, [0, 0, 5]),
        ("# ids are 1-based\n# Number of features: 3\n1 2:5", {}, [0, 5, 0]),
        ("# Column indices are one-based\n1 2:5", {"zero_based": True}, [0, 0, 5]),
        ("1", {}, []),
    ],
)
def test_what_settles_base_and_width(write, small_blocks, monkeypatch, text, options, row):
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_THREAD", 99 if "#" in text else 3)
    assert ct.io.read_svmlight(write(text), **options).X.toarray()[0].tolist() == row
    assert next(ct.io.iter_svmlight(write(text), 1, **options)).X.toarray()[0].tolist() == row


def test_a_comment_that_only_mentions_a_base_settles_nothing(write):
    with pytest.warns(UserWarning, match="zero_based="):
        ct.io.read_svmlight(write("# these are not zero-based\n1 2:5"))


def test_scikit_learns_zero_based_file_without_id_0_is_not_shifted(tmp_path):
    dump_svmlight_file(np.array([[0, 0, 3]]), [1], str(tmp_path / "rows"), comment="made here")
    assert ct.io.read_svmlight(tmp_path / "rows").X.toarray().tolist() == [[0, 0, 3]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"zero_based": False}, ValueError, "line 2: found id 0, but zero_based=False"),
        (
            {"n_features": 3},
            ValueError,
            "line 3: found id 3, .*width of 3 .n_features. the last is 2",
        ),
        ({"multilabel": False}, ValueError, "line 3: expected one label; pass multilabel=True"),
        ({"zero_based": "auto"}, TypeError, "zero_based must be True, False or None, not 'auto'"),
        ({"n_features": 2.5}, TypeError, "n_features must be an integer"),
        ({"n_features": -1}, ValueError, "n_features must be from 0"),
        ({"dtype": "complex64"}, TypeError, "dtype must be real"),
        ({"dtype": "uint8"}, ValueError, "line 3: .*an integer that fits uint8, found '3:256'"),
    ],
)
def test_options_that_do_not_fit(write, options, error, message):
    path = write("1 1:1\n1 0:1\n1,2 3:256\n")
    with pytest.raises(error, match=message):
        ct.io.read_svmlight(path, **options)
    with pytest.raises(error, match=message):
        list(ct.io.iter_svmlight(path, 2, **options))


def test_ids_past_32_bits(write, small_blocks):
    text = "1 1:1 2:2\n" * 9 + f"1 {2**31 + 5}:3 {2**40}:4\n1 7:5\n"
    X = ct.io.read_svmlight(write(text), zero_based=False).X
    assert X.shape == (11, 2**40)
    assert X.indices["inner_indices"].tolist() == [0, 1] * 9 + [2**31 + 4, 2**40 - 1, 6]
    assert ct.io.read_svmlight(write("1 0:1"), n_features=2**33).X.shape == (1, 2**33)


def test_empty_file(write):
    X, y, qid = ct.io.read_svmlight(write(""), n_features=4)
    assert (X.shape, y.shape, qid) == ((0, 4), (0,), None)
    assert list(ct.io.iter_svmlight(write("# nothing\n"), 5)) == []


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["rows.svm", "rows.svm.gz"])
def test_batches_add_up_to_the_whole(tmp_path, rng, monkeypatch, threads, name):
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_THREAD", 20_000)
    ct.set_num_threads(threads)
    X = sp.random_array((1000, 500), density=0.03, format="csr", dtype="float32", rng=rng)
    y, qid = rng.random(1000), np.arange(1000) // 7
    ct.io.write_svmlight(tmp_path / name, X, y, qid=qid)
    whole = ct.io.read_svmlight(tmp_path / name)
    batches = list(ct.io.iter_svmlight([tmp_path / name] * 2, 300))
    assert [batch.X.shape for batch in batches] == [(300, 500)] * 6 + [(200, 500)]
    for parts in [whole, whole], batches:
        assert (sp.vstack([part.X.to_scipy() for part in parts]) != sp.vstack([X, X])).nnz == 0
        assert np.concatenate([part.y for part in parts]).tolist() == y.tolist() * 2
        assert np.concatenate([part.qid for part in parts]).tolist() == qid.tolist() * 2


def test_a_late_row_settles_the_first_batch(write, small_blocks):
    path = write("1,2 1:1\n" * 20 + "3 2:1\n" * 20 + "4 0:1 5:1\n")
    batches = list(ct.io.iter_svmlight(path, 21))
    assert batches[0].X.toarray()[0].tolist() == [0, 1, 0, 0, 0, 0]
    assert batches[0].y == [(1, 2)] * 20 + [(3,)]


@pytest.mark.parametrize(
    ("text", "options"), [("1 2:5", {"n_features": 4}), ("# Number of features: 4\n1 2:5", {})]
)
def test_a_known_width_that_both_bases_fit_is_refused(write, text, options):
    for read in ct.io.read_svmlight, partial(ct.io.iter_svmlight, batch_rows=1):
        with pytest.raises(ValueError, match=r"rows\.svm: .*zero_based=True .*zero_based=False"):
            read(write(text), **options)


@pytest.mark.parametrize("sure", ["1 0:1", "# one-based\n1 1:1", "# zero-based\n1 1:1", "1 4:1"])
def test_one_file_does_not_speak_for_another(write, sure):
    paths = [write(sure, "a"), write("1 2:1", "b")]
    for order in paths, paths[::-1]:
        with pytest.raises(ValueError, match=r"\Wb: no id 0"):
            ct.io.iter_svmlight(order, 5, n_features=4 if "4" in sure else None)


def test_joined_files_must_agree(write, tmp_path):
    for zero_based in True, False:
        ct.io.write_svmlight(tmp_path / str(zero_based), [[0, 7, 0]], [1], zero_based=zero_based)
    zero, one = (tmp_path / "True").read_bytes(), (tmp_path / "False").read_bytes()
    assert ct.io.read_svmlight(write(one + one)).X.toarray().tolist() == [[0, 7, 0]] * 2
    for joined in zero + one, one + zero:
        with pytest.raises(ValueError, match="line 3: .*were two files joined"):
            ct.io.read_svmlight(write(joined))


@pytest.mark.parametrize(
    "text",
    [
        "1:0.5 0:3 4:1\n0:2 0:7 2:5\n",
        "-1:2 0:1\n1:3 4:1\n",
        "1.5:2 0:1 4:2\n",
        "1:2 qid:1 0:1 4:1\n",
    ],
)
def test_row_weights_read_as_xgboost_reads_them(write, text):
    theirs = xgboost.DMatrix(f"{write(text)}?format=libsvm")
    for data in ct.io.read_svmlight(write(text)), *ct.io.iter_svmlight(write(text), 9):
        data = pickle.loads(pickle.dumps(data))
        assert data.X.toarray().tolist() == theirs.get_data().toarray().tolist()
        assert data.y.tolist() == theirs.get_label().tolist()
        assert data.weights.tolist() == theirs.get_weight().tolist()


@pytest.mark.parametrize("text", ["1:2 3:4\n", "1:2 3:4\n0 3:1\n", "0 3:1\n1:2 3:4\n"])
def test_a_pair_that_may_be_a_weight_or_a_feature(write, text):
    read, row = partial(ct.io.read_svmlight, write(text), zero_based=True), int(text[0] == "0")
    with pytest.raises(ValueError, match="weighted=True or weighted=False"):
        read()
    data = read(weighted=True)
    assert (data.X[row].toarray().ravel().tolist(), data.weights[row]) == ([0, 0, 0, 4], 2)
    for data in read(weighted=False), read(multilabel=True):
        assert (data.X[row].toarray().ravel().tolist(), data.y[row]) == ([0, 2, 0, 4], ())
        assert data.weights is None


@pytest.mark.parametrize("counts", ["2 8 4\n", "\ufeff2\t8\r\n", "# tags\n\n2 8 4\n"])
def test_a_line_of_counts(write, counts):
    path = write(counts + "0,3 0:1\n4:2\n")
    for data in ct.io.read_svmlight(path), *ct.io.iter_svmlight(path, 9):
        assert data.X.toarray().tolist() == [[1] + [0] * 7, [0, 0, 0, 0, 2, 0, 0, 0]]
        assert data.y == [(0, 3), ()]
    with pytest.raises(ValueError, match="declares 2 rows, but it holds 1"):
        ct.io.read_svmlight(write(counts + "0,3 0:1\n"))


def test_ids_as_r_prints_them(write):
    X = ct.io.read_svmlight(write("1 0:1 1e+05:2\n")).X
    assert (X.shape, X[0, 100_000]) == ((1, 100_001), 2)


@pytest.mark.parametrize("label", [2**53 + 1, -(2**62) - 1, 2**64 - 1])
def test_a_label_that_float64_rounds_is_refused(write, tmp_path, label):
    with pytest.raises(ValueError, match=f"line 2: .*float64 holds exactly, found '{label}'"):
        ct.io.read_svmlight(write(f"{2**60} 0:1\n{label} 0:1\n"))
    for y in [label], [(0.5, label)], np.array([label]):
        with pytest.raises(ValueError, match=f"y holds {label}"):
            ct.io.write_svmlight(tmp_path / "out", [[1]], y)


@pytest.mark.parametrize("weights", [None, [0.5, 2]])
def test_xgboost_reads_what_is_written(tmp_path, weights):
    X, path = [[0, 1.5, 0], [0, 0, 2]], tmp_path / "rows.svm"
    ct.io.write_svmlight(path, X, [0, 1], weights=weights, zero_based=True)
    theirs, ours = xgboost.DMatrix(f"{path}?format=libsvm"), ct.io.read_svmlight(path)
    assert theirs.get_data().toarray().tolist() == ours.X.toarray().tolist() == X
    assert theirs.get_label().tolist() == ours.y.tolist() == [0, 1]
    assert theirs.get_weight().tolist() == (weights or [])
    assert ours.weights.tolist() == weights if weights else ours.weights is None


def test_labels_may_mix_numbers_and_tuples(tmp_path):
    ct.io.write_svmlight(tmp_path / "rows", np.eye(3), [3, (1, 2), ()])
    assert ct.io.read_svmlight(tmp_path / "rows").y == [(3,), (1, 2), ()]


def test_shards_must_agree(write):
    zero, one = write("# zero-based\n1 qid:1 1:1", "a"), write("# one-based\n1 1:1", "b")
    with pytest.raises(ValueError, match="a: its ids are zero-based, and those of .*b one-based"):
        ct.io.iter_svmlight([zero, one], 5)
    with pytest.raises(ValueError, match="b, line 2: no qid, but earlier rows have one"):
        list(ct.io.iter_svmlight([zero, one], 5, zero_based=True))
    with pytest.raises(ValueError, match="batch_rows must be from 1"):
        ct.io.iter_svmlight(zero, 0)
    with pytest.raises(ValueError, match="at least one file"):
        ct.io.iter_svmlight([], 1)


@pytest.mark.posix
def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(ValueError, match="only once, so n_features and zero_based must be given"):
        ct.io.iter_svmlight(pipe, 9)
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    (batch,) = ct.io.iter_svmlight(pipe, 9, n_features=3, zero_based=False)
    assert batch.X.toarray().tolist() == DENSE


@pytest.mark.parametrize("dtype", [*"?bhilBHILefd"])
def test_written_numbers_keep_their_bits(tmp_path, rng, dtype):
    a = np.frombuffer(rng.bytes(2000 * np.dtype(dtype).itemsize), dtype).reshape(40, 50)
    a = a.view("u1") > 99 if dtype == "?" else np.where(a == a, a, 0).astype(dtype)
    X, y = ct.sparse(a), rng.standard_normal(40).astype("float32")
    ct.io.write_svmlight(tmp_path / "rows", X, y)
    data = ct.io.read_svmlight(tmp_path / "rows", dtype=dtype)
    assert data.X.values.tobytes() == X.values.tobytes()
    assert data.y.tolist() == y.tolist()


cells = st.dictionaries(st.integers(0, 5), st.floats(allow_nan=False).filter(bool))


@given(
    st.lists(st.tuples(cells, st.lists(st.integers(0, 9), max_size=2)), min_size=1), st.booleans()
)
def test_scikit_learn_reads_what_is_written(tmp_path_factory, rows, zero_based):
    path = tmp_path_factory.getbasetemp() / "written.svm"
    X = np.array([[row.get(j, 0.0) for j in range(6)] for row, _ in rows])
    y = [tuple(sorted(labels)) for _, labels in rows]
    ct.io.write_svmlight(path, X, y, zero_based=zero_based)
    theirs = load_svmlight_file(path, n_features=6, zero_based=zero_based, multilabel=True)
    for read_X, read_y in theirs, ct.io.read_svmlight(path, dtype="float64", multilabel=True)[:2]:
        assert (read_X.toarray().tolist(), read_y) == (X.tolist(), y)


def test_a_file_that_was_cut_in_its_header_is_not_empty(tmp_path):
    (path := tmp_path / "a.svm").write_text("# Column indices are one-based; 2 rows of 4 fea")
    with pytest.raises(ValueError, match="cut short"):
        ct.io.read_svmlight(path)


def test_written_rows_are_sorted_summed_and_short(tmp_path):
    X = ct.SparseTensor.csr([1, 0.1, 4], [2, 0, 2], [0, 3, 3], (2, 4))
    ct.io.write_svmlight(tmp_path / "rows.gz", X, [1, -1], qid=[7, 8], header=False)
    assert gzip.decompress((tmp_path / "rows.gz").read_bytes()) == b"1 qid:7 1:0.1 3:5\n-1 qid:8\n"


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"y": [1]}, ValueError, r"each of the 2 rows of X; it has shape \(1,\)"),
        ({"y": np.ones((2, 2))}, ValueError, r"it has shape \(2, 2\)"),
        ({"y": ["ham", "spam"]}, TypeError, "y must hold real numbers"),
        ({"y": None}, TypeError, "y must have a label, .* but is a NoneType"),
        ({"weights": [1]}, ValueError, "weights must be 2 real numbers"),
        ({"weights": [1, 1], "y": [(), 1]}, ValueError, "exactly one label"),
        ({"X": np.ones((2, 0)), "y": [(), ()]}, ValueError, "needs a column"),
        ({"qid": [1]}, ValueError, r"qid must have shape \(2,\)"),
        ({"qid": [1.5, 2]}, TypeError, "qid must hold integers"),
        ({"X": np.ones(2)}, ValueError, "X must be a matrix"),
        ({"X": np.eye(2) * 1j}, TypeError, "X must hold real numbers"),
        ({"X": np.ones((2, 2**16))}, ValueError, "row 0 of X takes .* over the limit"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, monkeypatch, change, error, message):
    monkeypatch.setattr(_svmlight_writer, "MAX_LINE_BYTES", 1000)
    with pytest.raises(error, match=message):
        ct.io.write_svmlight(tmp_path / "rows", **{"X": np.eye(2), "y": [1, 2], **change})
    assert not list(tmp_path.iterdir())
