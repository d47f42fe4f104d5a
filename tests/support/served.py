"""A small fitted model and its data, for the tests of the command line and of Dask."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import onnxruntime
import scipy.sparse as sp
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

CLASSES = ["ham", "spam, tinned", "\xe9t\xe9"]


def export(estimator, width):
    return to_onnx(estimator, np.zeros((1, width), "float32")).SerializeToString()


def reference(model, dense):
    """What plain ONNX Runtime makes of the rows: labels, and a matrix of probabilities."""
    labels, rows = onnxruntime.InferenceSession(model).run(None, {"X": dense.astype("float32")})
    return labels.tolist(), np.array([list(row.values()) for row in rows])


@cache
def classifier():
    """The rows use neither the first nor the last column, so svmlight cannot tell their base."""
    rng = np.random.default_rng(0)
    dense = sp.random_array((600, 40), density=0.2, dtype="float32", rng=rng).toarray()
    dense[:, [0, -1]] = dense[[5, -1]] = 0
    y = np.array(CLASSES)[(dense @ rng.standard_normal((40, 3))).argmax(axis=1)]
    model = export(LogisticRegression().fit(dense, y), 40)
    labels, scores = reference(model, dense)
    return SimpleNamespace(X=sp.csr_array(dense), model=model, labels=labels, scores=scores)
