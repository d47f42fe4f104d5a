"""What `predict` must know of a model before it cuts the rows and caches the session."""

import numpy as np
import onnx.parser
import pytest
from scipy.special import softmax

import ctensor as ct
import onnx

ROWS = np.random.default_rng(0).integers(-9, 9, (11, 6)).clip(0).astype("float32")
W = np.linspace(-0.1, 0.1, 18, dtype="float32").reshape(6, 3)


def layer(then="Identity", weights=W):
    proto = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]>'
        f"g (float[N, 6] X) => (float[N, 3] Y) {{ T = MatMul(X, W) Y = {then}(T) }}"
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "W"))
    return proto


def test_a_model_that_mixes_rows_gets_them_all_at_once():
    mixing, many = layer("Softmax<axis = 0>"), np.tile(ROWS, (500, 1))
    X = ct.dask.from_sparse(many, 1000)
    with pytest.raises(ValueError, match=r"Softmax, which may mix rows.*rechunk"):
        ct.dask.predict(mixing, X)
    actual = ct.dask.predict(mixing, X.rechunk({0: -1}))[0].compute(scheduler="sync")
    np.testing.assert_allclose(actual, softmax(many @ W, axis=0), rtol=1e-3)


def test_new_weight_files_serve_new_jobs_and_never_old_ones(tmp_path):
    def save(weights):
        (tmp_path / "weights.bin").unlink(missing_ok=True)
        settings = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
        onnx.save(layer(weights=weights), tmp_path / "model.onnx", **settings)
        return ct.dask.predict(tmp_path / "model.onnx", ct.dask.from_sparse(ROWS, 4))[0]

    jobs = [save(factor * W) for factor in range(1, 7)]
    np.testing.assert_allclose(jobs[-1].compute(scheduler="sync"), 6 * ROWS @ W, atol=1e-5)
    np.testing.assert_allclose(jobs[-2].compute(scheduler="sync"), 5 * ROWS @ W, atol=1e-5)
    with pytest.raises(OSError, match="no longer the model that this job began with"):
        jobs[0].compute(scheduler="sync")  # its session has left the cache
