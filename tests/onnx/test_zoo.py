"""Every model of the zoo against plain ONNX Runtime on the same file."""

import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp

import ctensor as ct

from .graphs import assert_same, one_thread, padded
from .zoo import ZOO, export

WIDTH = 200
WITH_KERNELS = ["SVC, polynomial", "SVC, sigmoid", "SVC, RBF", "SVR, RBF", "OneClassSVM"]


def counts(rows, seed):
    """Word counts in which each of four classes has its favourite columns, and some have none."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 4
    rates = np.where(np.arange(WIDTH) % 4 == y[:, None], 0.3, 0.06)
    rates[:, 160:] *= seed
    return sp.csr_matrix(rng.poisson(rates).astype(np.float32)), y


@pytest.mark.parametrize("name", ZOO)
def test_gives_what_onnxruntime_gives(name):
    model = export(name, *counts(120, seed=0))
    fill = 0 if "XGBoost" in name else None
    session = ct.onnx.InferenceSession(model, one_thread(), fill=fill)
    plain = onnxruntime.InferenceSession(model, one_thread())
    X = sp.vstack([counts(40, seed=1)[0], sp.csr_matrix((1, WIDTH))], "csr")
    dense = X.toarray().astype(np.float64 if "float64" in name else np.float32)
    if "batch of 1" in name:
        expected = [np.vstack([plain.run(None, {"X": row[None]})[0] for row in dense])]
    else:
        expected = plain.run(None, {"X": dense})

    assert "served sparse" in session.explain()
    assert "Rows are independent" in session.explain() or "batch of 1" in name
    assert_same(session.run(None, {"X": ct.sparse(X)}), expected)
    assert_same(session.run(None, {"X": X[3]}), plain.run(None, {"X": dense[3:4]}))
    assert_same(session.run(None, {"X": X[:0]}), [output[:0] for output in expected])

    if name in WITH_KERNELS:
        with pytest.raises(ValueError, match="SVM.* has no padded form"):
            ct.onnx.export_padded(model)
        return
    exported = ct.onnx.export_padded(model, fill=fill).SerializeToString()
    if "batch of 1" in name:  # its Reshape names the number of rows
        dense, expected = dense[:1], [expected[0][:1]]
    actual = onnxruntime.InferenceSession(exported, one_thread()).run(None, padded(dense))
    assert_same(actual, expected, 1e-4)
