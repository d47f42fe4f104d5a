"""Pickles that released versions wrote. They are never regenerated: each must open for good."""

import io
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

import ctensor as ct
from public_names import public_names

V1 = Path(__file__).parent / "v1"
DENSE = [[1.5, 0, 0, 2], [0, 0, -3, 0]]
PUBLIC = {name.replace("ct", "ctensor", 1) for name, _ in public_names()}


class PublicUnpickler(pickle.Unpickler):
    """Fails on a name of ctensor's that a later version would be free to drop."""

    def find_class(self, module, name):
        if module.startswith("ctensor"):
            assert f"{module}.{name}" in PUBLIC
        return super().find_class(module, name)


@pytest.fixture(scope="module", params=["as released", "as written now"])
def stored(request):
    content = (V1 / "objects.pickle").read_bytes()
    if request.param == "as written now":
        content = pickle.dumps(pickle.loads(content))
    return PublicUnpickler(io.BytesIO(content)).load()


def test_dense(stored):
    tensor = stored["tensor"]
    assert (tensor.name, tensor.dtype, tensor.tolist()) == ("poids \xe9", np.float32, DENSE)
    assert (stored["strings"].name, stored["strings"].tolist()) == (None, ["a", "\xe9"])


@pytest.mark.parametrize("key", ["coo", "coo by axis", "csr", "csc", "block_sparse"])
def test_sparse(stored, key):
    a = stored[key]
    assert (a.format, a.dtype, a.toarray().tolist()) == (key.split()[0], np.float32, DENSE)
    assert a.name == ("poids \xe9" if key == "coo" else None)


def test_plan(stored):
    assert (stored["plan"] @ np.float32([1, 2, 3, 4])).tolist() == [9.5, -9]


def test_sparsity(stored):
    assert stored["sparsity"] == ct.Sparsity([0, 2, 3], [0, 1, 1], (1, 2))


def test_tflite_layer(stored):
    assert stored["layer"]([[1.0, 2, 3, 4]]).tolist() == [[10.5, 0]]


def test_wasmcloud_message(stored):
    message = stored["message"]
    assert (message.flags, message.to_tensor().tolist()) == (3, DENSE)


def test_featurizer(stored):
    matrix = stored["featurizer"].transform(["to be or not to be", "Not"])
    half = math.sqrt(0.5)
    np.testing.assert_allclose(matrix.toarray(), [[half, 0, half], [0, 0, 0]], rtol=1e-6)


def test_what_the_readers_return(stored):
    rows, cells = stored["svmlight"], stored["10x"]
    assert (rows.X.toarray().tolist(), rows.y.tolist(), rows.qid) == (DENSE, [1, -1], None)
    assert (cells.X.toarray().tolist(), cells.barcodes) == (DENSE, ["AC", "GT"])


def test_what_the_second_release_added():
    with open(V1.with_name("v2") / "objects.pickle", "rb") as file:
        stored = PublicUnpickler(file).load()
    assert stored["pipeline"].predict({"city": "Oslo", "price": 15}).tolist() == ["yes"]
    assert stored["featurizer"].get_feature_names_out()[1] == "ordinalencoder__city"
    assert stored["svmlight"].weights.tolist() == [2]
