"""Small ONNX models written as text, and checks of them against plain ONNX Runtime."""

import numpy as np
import onnx.parser
import onnxruntime
import scipy.sparse as sp

import ctensor as ct
import onnx

WIDTH = 12
onnxruntime.set_default_logger_severity(4)


def model(body, inputs=f"float[N, {WIDTH}] X", outputs="Y", opset=18, ml=3, **constants):
    """A serialised model whose nodes are `body`. Python floats among the constants are float32."""
    proto = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}, "ai.onnx.ml": {ml}, "com.microsoft": 1]>'
        f"graph ({inputs}) => ({outputs}) {{ {body} }}"
    )
    for name, value in constants.items():
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return proto.SerializeToString()


def ml_model(operator, outputs="Y", inputs=f"float[N, {WIDTH}] X", ml=3, **attributes):
    """A serialised model of one ai.onnx.ml node, whose attributes may be arrays."""
    body = f"{outputs} = ai.onnx.ml.{operator}(X)"
    proto = onnx.load_model_from_string(model(body, inputs, outputs, ml=ml))
    for name, value in attributes.items():
        value = value.ravel().tolist() if isinstance(value, np.ndarray) else value
        proto.graph.node[0].attribute.append(onnx.helper.make_attribute(name, value))
    return proto.SerializeToString()


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def rows(count=7, width=WIDTH, seed=1, dtype=np.float32):
    """A dense matrix that is mostly zeros, and whose row 2 is nothing else."""
    rng = np.random.default_rng(seed)
    dense = (rng.random((count, width)) < 0.4) * rng.standard_normal((count, width)) * 3
    dense[2:3] = 0
    return dense.astype(dtype)


def scrambled(dense):
    """`dense` as CSR that is unsorted and holds each entry as two duplicates."""
    row, column = (np.repeat(index, 2) for index in np.nonzero(dense[:, ::-1]))
    column = dense.shape[1] - 1 - column
    values = dense[row, column]
    values[::2] = 1
    values[1::2] -= 1
    pointers = np.searchsorted(row, np.arange(len(dense) + 1))
    return ct.SparseTensor.csr(values, column, pointers, dense.shape)


def one_thread():
    """ONNX Runtime's idle threads spin, which hundreds of sessions make felt."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def plain(serialized, **feed):
    return onnxruntime.InferenceSession(serialized, one_thread()).run(None, feed)


def as_array(output):
    """An output with ZipMap undone."""
    return np.array([[*row.values()] for row in output]) if isinstance(output, list) else output


def assert_same(actual, expected, tolerance=1e-5):
    """The same labels, and scores within `tolerance` of each output's scale."""
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert type(ours) is type(theirs)
        if isinstance(theirs, list):
            assert [list(row) for row in ours] == [list(row) for row in theirs]
        ours, theirs = as_array(ours), as_array(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind == "f":
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(ours, theirs)


def check(serialized, how="served sparse", X=None, **settings):
    """Assert how the input X is served, and that the answers are ONNX Runtime's."""
    X = rows() if X is None else X
    session = ct.onnx.InferenceSession(serialized, one_thread(), **settings)
    assert how in session.explain(), session.explain()
    assert "rewritten" not in session.explain(), session.explain()
    expected = plain(serialized, X=np.where(X == 0, X.dtype.type(settings.get("fill", 0)), X))
    assert_same(session.run(None, {"X": sp.coo_array(X.astype(np.float64))}), expected)
    if X.dtype != np.float16:
        assert_same(session.run(None, {"X": scrambled(X)}), expected)
    return session


def padded(dense, name="X"):
    """The feed of an exported graph."""
    return dict(zip([f"{name}_ids", f"{name}_values"], ct.sparse(dense).to_padded(), strict=True))


def check_export(serialized, X=None, tolerance=1e-5, fill=None):
    """Assert that the padded graph gives the original's answers, however its rows are padded."""
    X = rows() if X is None else X
    exported = ct.onnx.export_padded(serialized, fill=fill)
    session = onnxruntime.InferenceSession(exported.SerializeToString(), one_thread())
    expected = plain(serialized, X=np.where(X == 0, X.dtype.type(fill or 0), X))
    assert_same(session.run(None, padded(X)), expected, tolerance)
    ids, values = ct.sparse(X).to_padded(X.shape[1] + 2)
    order = np.random.default_rng(0).permutation(ids.shape[1])
    values = np.where(ids < 0, X.dtype.type(np.nan if X.dtype.kind == "f" else 7), values)
    feed = {"X_ids": ids[:, order], "X_values": values[:, order]}
    assert_same(session.run(None, feed), expected, tolerance)
    return session
