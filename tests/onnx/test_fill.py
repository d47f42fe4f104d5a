"""Whether an absent entry is zero or missing, against XGBoost's own predictions."""

import numpy as np
import onnxmltools
import pytest
import scipy.sparse as sp
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType

import ctensor as ct
import onnx
from ctensor.onnx import InferenceSession

from .graphs import assert_same, model, normal, plain

RNG = np.random.default_rng(0)
PRESENT = RNG.random((400, 8)) < 0.3
FEATURES = {
    "one-hot": PRESENT * 1.0,
    "counts": PRESENT * RNG.integers(1, 4, PRESENT.shape),
    "weights": PRESENT * RNG.random(PRESENT.shape),
    "signed": PRESENT * RNG.normal(size=PRESENT.shape),
}
Y = PRESENT @ RNG.normal(size=8)
ONE_HOT = sp.csr_matrix(FEATURES["one-hot"], dtype=np.float32)


def boosted(training, method="hist"):
    booster = xgboost.XGBRegressor(n_estimators=5, max_depth=3, tree_method=method, n_jobs=1)
    types = [("X", FloatTensorType([None, 8]))]
    return booster.fit(training, Y), onnxmltools.convert_xgboost(booster, initial_types=types)


def after(body, trees, inputs="float[N, 8] A", **constants):
    """The nodes of `body`, which compute X, and then those of `trees`."""
    proto = onnx.load_model_from_string(model(body, inputs, "variable", **constants))
    proto.graph.node.extend(trees.graph.node)
    return proto


def predictions(session, **feed):
    return session.run(None, feed)[0].ravel()


@pytest.fixture(scope="module")
def on_sparse():
    return boosted(ONE_HOT)


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("features", FEATURES)
def test_the_default_is_right_or_refuses(features, dense, method):
    X = sp.csr_matrix(FEATURES[features], dtype=np.float32)
    training = X.toarray() if dense else X
    booster, proto = boosted(training, method)
    session, expected = InferenceSession(proto), booster.predict(training)
    if "refused" in session.explain():
        assert features != "one-hot"
        with pytest.raises(ValueError, match="XGBoost.*fill=np.nan.*fill=0"):
            session.run(None, {"X": X})
        with pytest.raises(ValueError, match="XGBoost.*fill=np.nan.*fill=0"):
            ct.dask.predict(proto, ct.dask.from_sparse(X, 150))
        np.testing.assert_allclose(
            predictions(session, X=X.toarray()), booster.predict(X.toarray()), atol=1e-5
        )
        session = InferenceSession(proto, fill=0 if dense else np.nan)
    np.testing.assert_allclose(predictions(session, X=X), expected, atol=1e-5)
    assert session.verify({"X": X}) < 1e-5


def test_the_reading_is_explained_and_used_everywhere(on_sparse):
    booster, proto = on_sparse
    session, X = InferenceSession(proto), ONE_HOT.copy()
    assert "read as missing (NaN), because the XGBoost model's thresholds" in session.explain()
    X.data[::5] = 0  # to XGBoost a stored zero is a number, not a missing one
    (on_dask,) = ct.dask.predict(proto, ct.dask.from_sparse(X, 150))
    ids, values = ct.sparse(X).to_padded()
    (exported,) = plain(
        ct.onnx.export_padded(proto).SerializeToString(), X_ids=ids, X_values=values
    )
    for actual in predictions(session, X=X), on_dask.compute(scheduler="sync"), exported:
        np.testing.assert_allclose(actual.ravel(), booster.predict(X), atol=1e-5)


def test_metadata_beats_the_thresholds_and_the_argument_beats_both(on_sparse):
    booster, proto = on_sparse[0], onnx.load_model_from_string(on_sparse[1].SerializeToString())
    onnx.helper.set_model_props(proto, {"ctensor.fill": "0"})
    for fill, why, rows in (None, "metadata", ONE_HOT.toarray()), (np.nan, "is given", ONE_HOT):
        session = InferenceSession(proto, fill=fill)
        assert why in session.explain()
        np.testing.assert_allclose(
            predictions(session, X=ONE_HOT), booster.predict(rows), atol=1e-5
        )
    onnx.helper.set_model_props(proto, {"ctensor.fill": "missing"})
    with pytest.raises(ValueError, match="'ctensor.fill' must be a number or 'nan', not 'missing'"):
        InferenceSession(proto)


def test_missing_values_pass_through_a_scale_and_a_choice_of_columns(on_sparse):
    booster, trees = on_sparse
    body = "T = Gather<axis = 1>(A, order) X = Mul(T, half)"
    session = InferenceSession(after(body, trees, order=np.arange(8)[::-1].copy(), half=0.5))
    actual = predictions(session, A=2 * ONE_HOT[:, ::-1])
    np.testing.assert_allclose(actual, booster.predict(ONE_HOT), atol=1e-5)


def test_trees_after_a_product_were_trained_on_dense_rows(on_sparse):
    proto = after("X = MatMul(A, W)", on_sparse[1], W=np.eye(8, dtype=np.float32))
    expected = on_sparse[0].predict(ONE_HOT.toarray())
    np.testing.assert_allclose(predictions(InferenceSession(proto), A=ONE_HOT), expected, atol=1e-5)
    with pytest.raises(ValueError, match="cannot take fill=nan to its trees past MatMul"):
        InferenceSession(proto, fill=np.nan).run(None, {"A": ONE_HOT})


@pytest.mark.parametrize("fill", [None, np.nan])
def test_missing_values_cannot_pass_a_normalizer(on_sparse, fill):
    session = InferenceSession(after("X = ai.onnx.ml.Normalizer(A)", on_sparse[1]), fill=fill)
    with pytest.raises(ValueError, match="Normalizer.*export the trees by themselves"):
        session.run(None, {"A": ONE_HOT})


def test_each_input_has_its_own_reading(on_sparse):
    booster, trees = on_sparse
    inputs, W = "float[N, 8] X, float[N, 8] B", normal(8, 2)
    proto = after("Z = MatMul(B, W)", trees, inputs, W=W)
    proto.graph.output.add(name="Z")
    actual = InferenceSession(proto).run(None, {"X": ONE_HOT, "B": ONE_HOT})
    assert_same(actual, [booster.predict(ONE_HOT)[:, None], ONE_HOT @ W])


def test_a_fill_that_cannot_reach_the_model_is_refused(on_sparse):
    body = "X = ai.onnx.ml.OneHotEncoder<cats_int64s = [0, 1, 2, 3, 4, 5, 6, 7]>(A)"
    proto, feed = after(body, on_sparse[1], "int64[N] A"), {"A": np.arange(8)}
    with pytest.raises(ValueError, match="fill=nan cannot reach the zeros that OneHotEncoder"):
        InferenceSession(proto, fill=np.nan)
    with pytest.raises(ValueError, match="OneHotEncoder gives zeros to an XGBoost model.*fill=0"):
        InferenceSession(proto).run(None, feed)
    assert_same(
        InferenceSession(proto, fill=0).run(None, feed), plain(proto.SerializeToString(), **feed)
    )
    with pytest.raises(ValueError, match="fill=1 cannot reach the model"):
        InferenceSession(model("Y = Identity(X)", "string[N] X"), fill=1)
