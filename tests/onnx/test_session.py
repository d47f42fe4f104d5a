"""The session's interface: feeds, chunks, files, errors and threads."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp

import ctensor as ct
import onnx
from ctensor.onnx import InferenceSession
from matrices import FORMATS, awkward_forms, in_format

from .graphs import WIDTH, assert_same, check, ml_model, model, normal, plain, rows

W, X = normal(WIDTH, 3), rows(8)
LINEAR = model("Y = MatMul(X, W) Z = Softmax(Y)", outputs="float[N, 3] Y, float[N, 3] Z", W=W)
BLOCKED = model("T = Softmax(X) Y = MatMul(T, W)", W=W)
ROW_BYTES = 4 * WIDTH


@pytest.fixture(scope="module")
def session():
    return InferenceSession(LINEAR)


@pytest.mark.parametrize("serialized", [LINEAR, BLOCKED])
def test_every_kind_of_sparse_feed(serialized):
    whole = X.round()
    feeds = [in_format(whole, format) for format in FORMATS]
    feeds += [sp.csr_matrix(whole), sp.lil_array(whole)]
    feeds += [ct.sparse(whole.astype(dtype)) for dtype in ("float64", "float16", "int8", "int64")]
    session = InferenceSession(serialized)
    for feed in feeds:
        assert_same(session.run(None, {"X": feed}), plain(serialized, X=whole))


@pytest.mark.parametrize("serialized", [LINEAR, BLOCKED], ids=["served", "made dense"])
def test_a_torch_feed(serialized):
    import torch

    feed = {"X": torch.tensor(X).to_sparse()}
    assert_same(InferenceSession(serialized).run(None, feed), plain(serialized, X=X))


def test_duplicates_add_up_in_the_feeds_own_type(session):
    twice = ct.SparseTensor.csr(np.array([True, True]), [4, 4], [0, 2], (1, WIDTH))
    np.testing.assert_array_equal(session.run(["Y"], {"X": twice})[0], W[4:5])


def test_a_dense_feed_gives_the_very_bits_of_onnxruntime(session):
    feeds = [X, X.tolist(), X.astype(np.float64), ct.Tensor(X), *awkward_forms(X).values()]
    for feed in [*feeds, onnxruntime.OrtValue.ortvalue_from_numpy(X)]:
        assert_same(session.run(None, {"X": feed}), plain(LINEAR, X=X), tolerance=0)
    assert session.verify({"X": X}) == 0


def test_outputs_come_in_the_order_asked_for(session):
    Y, Z = plain(LINEAR, X=X)
    for names, expected in [
        (["Z", "Y"], [Z, Y]),
        (("Y",), [Y]),
        (["Z"], [Z]),
        ([], [Y, Z]),
        (["Z", "Y", "Z"], [Z, Y, Z]),
    ]:
        actual = session.run(names, {"X": ct.sparse(X)}, onnxruntime.RunOptions())
        assert_same(actual, expected)


def test_inputs_and_outputs_are_described_as_by_onnxruntime():
    serialized = model(
        "Y = ai.onnx.ml.ZipMap<classlabels_int64s = [2, 1]>(X) Z = Identity(S)",
        "float[N, 2] X, string[?] S, optional(float[3]) unused",
        "seq(map(int64, float)) Y, string[?] Z",
    )
    ours, theirs = InferenceSession(serialized), onnxruntime.InferenceSession(serialized)
    for method in "get_inputs", "get_outputs":
        a, b = ([(v.name, v.type, v.shape) for v in getattr(s, method)()] for s in (ours, theirs))
        assert a == b
    strings = np.array(["ab", "c"], np.dtypes.StringDType())
    actual = ours.run(None, {"X": ct.sparse(X[:, :2]), "S": strings})
    assert_same(actual, plain(serialized, X=X[:, :2].copy(), S=strings.astype(object)))
    assert "S, tensor(string) [None]: passed to ONNX Runtime as it is" in ours.explain()
    with pytest.raises(TypeError, match=r"'S' takes tensor\(string\), not a sparse tensor"):
        ours.run(None, {"X": X[:, :2], "S": ct.sparse(X)})


@pytest.mark.parametrize(
    ("names", "feed", "error", "message"),
    [
        (None, {"X": ct.sparse(X[:, :5])}, ValueError, "'X' takes 12 columns, but was fed 5"),
        (None, {"X": rows(width=13)}, ValueError, "'X' takes 12 columns, but was fed 13"),
        (None, {"X": ct.sparse(X[0])}, ValueError, r"shape \['N', 12\], but was fed shape \[12\]"),
        (None, {"x": ct.sparse(X)}, ValueError, r"no input 'x', only \['X'\]"),
        (None, {}, ValueError, "'X' is missing"),
        (None, ct.sparse(X), TypeError, r"dict with the keys \['X'\], not SparseTensor"),
        (None, {"X": ct.sparse(X * 1j)}, TypeError, "takes float32, but was fed complex64"),
        (None, {"X": ["some text"]}, TypeError, "takes float32, but was fed <U9"),
        (None, {"X": None}, TypeError, "takes float32, but was fed object"),
        (None, {"X": ct.sparse(np.eye(WIDTH) * 1e99)}, ValueError, "cannot hold 1e.99"),
        (["y"], {"X": X}, ValueError, r"no output 'y', only \['Y', 'Z'\]"),
        ("Y", {"X": X}, TypeError, "output_names must be a list"),
    ],
)
def test_bad_calls_are_refused(session, names, feed, error, message):
    with pytest.raises(error, match=message):
        session.run(names, feed)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model": 3}, TypeError, "model must be a path, bytes or an onnx.ModelProto, not int"),
        ({"sess_options": {}}, TypeError, "sess_options must be"),
        ({"fill": "nan"}, TypeError, "fill must be a number, not str"),
        ({"max_dense_bytes": None}, TypeError, "max_dense_bytes must be a number"),
        ({"max_dense_bytes": -1}, ValueError, "must not be negative, but is -1"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        InferenceSession(**{"model": LINEAR} | arguments)


def test_an_integer_input_refuses_fractions_and_a_fill_of_nan():
    serialized = model("Y = MatMul(X, W)", f"int64[N, {WIDTH}] X", W=W.astype(np.int64))
    with pytest.raises(ValueError, match="takes int64, which cannot hold 0.5"):
        InferenceSession(serialized).run(None, {"X": ct.sparse(np.eye(WIDTH) / 2)})
    with pytest.raises(ValueError, match="takes int64, not fill=nan"):
        InferenceSession(serialized, fill=np.nan).run(None, {"X": ct.sparse(X.round())})


@pytest.mark.parametrize("inputs", ["float[N, M] X", "float[] X"])
def test_a_width_that_only_the_weights_tell_is_checked(inputs):
    attributes = {"coefficients": W.T, "intercepts": [0.0] * 3, "classlabels_ints": [0, 1, 2]}
    session = check(ml_model("LinearClassifier", "L, Y", inputs, **attributes))
    for width in 11, 13:
        with pytest.raises(ValueError, match=f"'X' takes 12 columns, but was fed {width}"):
            session.run(None, {"X": ct.sparse(rows(width=width))})


@pytest.mark.parametrize("serialized", [LINEAR, BLOCKED])
def test_nothing_stored_and_no_rows(serialized):
    for count in 0, 3:
        zeros = np.zeros((count, WIDTH), np.float32)
        actual = InferenceSession(serialized).run(None, {"X": ct.sparse(zeros)})
        assert_same(actual, plain(serialized, X=zeros))


def test_no_columns():
    session = InferenceSession(model("Y = MatMul(X, W)", "float[N, 0] X", W=W[:0]))
    assert_same(session.run(None, {"X": ct.sparse(X[:, :0])}), [np.zeros((8, 3), np.float32)])


TWO = f"float[N, {WIDTH}] A, float[N, 3] B"


@pytest.mark.parametrize(
    "body",
    [
        "T = MatMul(A, W) Y = Add(T, B)",
        "T = Concat<axis = 1>(A, B) Y = MatMul(T, V)",
        "U = Softmax(B) T = Concat<axis = 1>(U, A) Y = MatMul(T, V)",
        "T = Concat<axis = 1>(B, A) Y = Softmax(T)",
    ],
)
def test_any_of_several_inputs_may_be_the_sparse_ones(body):
    serialized = model(body, TWO, W=W, V=normal(WIDTH + 3, 2))
    A, B = X, rows(8, 3, seed=3)
    session = InferenceSession(serialized, max_dense_bytes=3 * ROW_BYTES)
    for a in A, ct.sparse(A):
        for b in B, sp.csc_array(B):
            assert_same(session.run(None, {"B": b, "A": a}), plain(serialized, A=A, B=B))
    assert session.run(None, {"A": ct.sparse(A[:0]), "B": B[:0]})[0].shape[0] == 0


def test_feeds_of_different_lengths_run_whole():
    serialized = model("T = Softmax(A) U = MatMul(T, W) Y = Add(U, B)", TWO, W=W)
    feed = {"A": ct.sparse(X), "B": W[:1]}
    assert_same(InferenceSession(serialized).run(None, feed), plain(serialized, A=X, B=W[:1]))
    with pytest.raises(MemoryError, match="feeds with different numbers of rows"):
        InferenceSession(serialized, max_dense_bytes=ROW_BYTES).run(None, feed)


def test_an_initializer_that_is_an_input_may_be_overridden():
    serialized = model("Y = MatMul(X, W)", f"float[N, {WIDTH}] X, float[{WIDTH}, 3] W", W=W)
    session = check(serialized)
    assert [value.name for value in session.get_inputs()] == ["X"]
    assert_same(session.run(None, {"X": ct.sparse(X), "W": -W}), [X @ -W])


def test_metadata_and_providers_are_those_of_onnx_runtime():
    proto = onnx.load_from_string(LINEAR)
    proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", 7
    proto.doc_string, proto.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(proto, {"classes": "a,b,c"})
    arguments = proto.SerializeToString(), None, ["CPUExecutionProvider"]
    ours, theirs = InferenceSession(*arguments), onnxruntime.InferenceSession(*arguments)
    for name in "producer_name", "domain", "version", "description", "graph_description":
        assert getattr(ours.get_modelmeta(), name) == getattr(theirs.get_modelmeta(), name)
    assert ours.get_modelmeta().custom_metadata_map == {"classes": "a,b,c"}
    assert ours.get_providers() == theirs.get_providers()


def test_an_input_that_is_declared_sparse_is_handed_over_sparse():
    body = "Y = com.microsoft.SparseToDenseMatMul(X, W)"
    session = InferenceSession(model(body, f"sparse_tensor(float[8, {WIDTH}]) X", W=W))
    assert_same(session.run(None, {"X": ct.sparse(X)}), [X @ W])


@pytest.mark.parametrize(("sides", "shape"), [("N, 2, 12", (4, 2, WIDTH)), ("12", (WIDTH,))])
def test_sparse_tensors_of_other_ranks_are_made_dense(sides, shape):
    serialized, dense = model("Y = MatMul(X, W)", f"float[{sides}] X", W=W), np.resize(X, shape)
    session = InferenceSession(serialized, max_dense_bytes=3 * ROW_BYTES)
    assert "made dense, because it is not a matrix" in session.explain()
    assert_same(session.run(None, {"X": ct.sparse(dense)}), plain(serialized, X=dense))


@pytest.mark.parametrize(
    "body",
    [
        "Y = MatMul(X, W)",
        "T = Reshape(X, flat) Y = MatMul(T, W)",
        "T = MatMul(X, W) Y = Reshape(T, flat)",
        "T = MatMul(X, W) Y = ReduceMax<keepdims = 0>(T)",
        "Y = Softmax(X)",
    ],
)
def test_a_model_exported_for_one_row_takes_any_number(body):
    serialized = model(body, f"float[1, {WIDTH}] X", W=W, flat=[1, -1])
    session = InferenceSession(serialized)
    assert ("served sparse" in session.explain()) == ("Softmax" not in body)
    singly = [plain(serialized, X=row[None])[0] for row in X]
    assert_same(session.run(None, {"X": ct.sparse(X[:1])}), singly[:1])
    assert_same(session.run(None, {"X": ct.sparse(X)}), [np.concatenate(np.atleast_1d(*singly))])
    assert session.verify({"X": ct.sparse(X)}) < 1e-5


def test_rows_that_run_one_at_a_time_need_feeds_of_one_length():
    inputs = f"float[1, {WIDTH}] A, float[1, 3] B"
    session = InferenceSession(model("T = Softmax(A) Y = Concat<axis = 1>(T, B)", inputs))
    with pytest.raises(ValueError, match=r"same number of rows, not \[2, 8\]"):
        session.run(None, {"A": ct.sparse(X), "B": W[:2]})


@pytest.mark.parametrize("body", ["Y = MatMul(X, W)", "Y = Softmax(X)"])
def test_a_larger_fixed_batch_is_kept_to(body):
    session = check(model(body, f"float[8, {WIDTH}] X", W=W), "a fixed batch size", X=X)
    with pytest.raises(ValueError, match=r"takes shape \[8, 12\], but was fed shape \[3, 12\]"):
        session.run(None, {"X": ct.sparse(X[:3])})


CONSTANTS = {
    "W": W,
    "zero": [0],
    "one": [1],
    "last": [-1],
    "least": [-(2**62)],
    "first": 0,
    "thirds": [-1, 3, 4],
    "across": [WIDTH, -1],
    "row": W[:, 0],
    "unit": np.ones(WIDTH, np.float32),
}


@pytest.mark.parametrize(
    "body",
    [
        "Y = MatMul(T, W)",
        "Y = Transpose(T)",
        "Y = Reshape(T, thirds)",
        "Y = Identity(W)",
        "U, Y = TopK(T, one)",
        "Y = Slice(T, one, last, one, one)",
        "Y = BatchNormalization(T, row, row, row, unit)",
        "U = ArgMax<axis = 1>(T) Y = ai.onnx.ml.ArrayFeatureExtractor(row, U)",
        "U = ArgMax<axis = 1>(T) Y = ai.onnx.ml.OneHotEncoder<cats_int64s = [0, 5]>(U)",
        """U = ArgMax<axis = 1>(T)
           Y = ai.onnx.ml.LabelEncoder<keys_int64s = [0], values_strings = ["a"]>(U)""",
        """S = Shape(T) R = Gather(S, first) U = Unsqueeze(R, zero) V = Concat<axis = 0>(U, last)
           Y = Reshape(T, V)""",
        "S = Shape(T) R = Slice(S, zero, one) Y = ConstantOfShape(R)",
    ],
)
def test_independent_rows_run_in_chunks(body):
    serialized = model(f"T = Softmax(X) {body}", **CONSTANTS)
    check(serialized, "Rows are independent", X=X, max_dense_bytes=3 * ROW_BYTES)


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        ("Y = Softmax<axis = 0>(T)", "Softmax"),
        ("U = Transpose(T) Y = Softmax(U)", "Softmax"),
        ("U = ReduceMean(T, zero) Y = Sub(T, U)", "ReduceMean"),
        ("Y = Gemm<transB = 1>(T, T)", "Gemm"),
        ("Y = CumSum(T, first)", "CumSum"),
        ("Y = Slice(T, last, least, zero, last)", "Slice"),
        ("Y = Reshape(T, across)", "Reshape"),
        ("Y = Concat<axis = 0>(T, T)", "Concat"),
        ("U = ArgMax<axis = 1, keepdims = 0>(T) V = Mod(U, one) Y = Gather(T, V)", "Gather"),
        ("S = Shape<end = 1>(T) U = Cast<to = 1>(S) Y = Div(T, U)", "Cast"),
        ("Y = Shape(T)", "an output that is a shape"),
        ("U = Unsqueeze(T, one) Y = Squeeze(U)", "Squeeze"),
    ],
)
def test_rows_that_may_mix_run_whole_or_not_at_all(body, culprit):
    serialized = model(f"T = Softmax(X) {body}", **CONSTANTS)
    check(serialized, f"cannot run in chunks, because of {culprit}", X=X)
    message = (
        f"needs 384 bytes.* allows 383 bytes.*Softmax has no sparse form.*because of {culprit}"
    )
    with pytest.raises(MemoryError, match=message):
        InferenceSession(serialized, max_dense_bytes=383).run(None, {"X": ct.sparse(X)})


def test_not_even_one_row_fits():
    huge = ct.SparseTensor.csr(np.ones(1, np.float32), [2**33], [0, 1], (1, 2**34))
    session = InferenceSession(model("Y = Softmax(X)", "float[N, M] X"))
    with pytest.raises(MemoryError, match="even one row needs 65,536.0 MiB.*allows 256.0 MiB"):
        session.run(None, {"X": huge})


def test_a_large_batch_is_never_dense_at_once():
    width = 2**16
    A = sp.random_array((600, width), density=1e-3, format="csr", dtype=np.float32, rng=0)
    session = InferenceSession(model("Y = ReduceMax(X, one)", f"float[N, {width}] X", one=[1]))
    tracemalloc.start()
    (result,) = session.run(None, {"X": A})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20
    np.testing.assert_array_equal(result[:, 0], A.max(axis=1).toarray())


def test_chunks_of_zipmap_rows_are_joined():
    labels = str(list("zyxwvuéàabcd")).replace("'", '"')
    body = f"T = Softmax(X) Y = ai.onnx.ml.ZipMap<classlabels_strings = {labels}>(T)"
    check(model(body), "made dense", max_dense_bytes=2 * ROW_BYTES)
    check(model(body.replace("T = Softmax(X)", "T = MatMul(X, W)"), W=normal(WIDTH, WIDTH)))


def test_two_outputs_of_one_value_are_two_arrays():
    body = "T = MatMul(X, W) U = Softmax(T) Y = Identity(U) Z = Cast<to = 1>(U)"
    session = check(model(body, outputs="Y, Z", W=W))
    assert not np.shares_memory(*session.run(None, {"X": ct.sparse(X)}))


def test_a_scalar_input_takes_what_onnxruntime_takes():
    inputs = f"float[N, {WIDTH}] X, float heat"
    session = InferenceSession(model("T = MatMul(X, W) Y = Div(T, heat)", inputs, W=W))
    for heat in 2, [2], np.float32([[2]]):
        assert_same(session.run(None, {"X": ct.sparse(X), "heat": heat}), [X @ W / 2])


def test_a_constant_column_beside_the_matrix():
    body, ones = "T = Concat<axis = 1>(one, X) Y = MatMul(T, V)", np.ones((8, 1), np.float32)
    V = normal(WIDTH + 1, 2)
    session = check(model(body, f"float[1, {WIDTH}] X", one=ones[:1], V=V), X=X[:1])
    assert_same(session.run(None, {"X": ct.sparse(X)}), [np.hstack([ones, X]) @ V])


def test_threads_share_a_session():
    body = "T = Gather<axis = 1>(X, few) Y = Softmax(T) Z = MatMul(X, W)"
    serialized = model(body, outputs="Y, Z", few=[3, 1, 8], W=W)
    session = InferenceSession(serialized, max_dense_bytes=120)

    def hammer(seed):
        dense = rows(1 + seed, seed=seed)
        expected = plain(serialized, X=dense)
        for i in range(10):
            assert_same(session.run(None, {"X": ct.sparse(dense) if i % 9 else dense}), expected)

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(hammer, range(32)))
