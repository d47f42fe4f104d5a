"""Whole pipelines, whose inputs are text or the columns of a table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import ctensor as ct
from ctensor.onnx import InferenceSession

from .graphs import assert_same, model, plain

TEXTS = np.array([[f"w{i} w{i % 7} w{i % 3}" * (i % 5 > 0)] for i in range(40)], object)
TABLE = pd.DataFrame({"city": ["Oslo", "Lima", np.nan] * 5, "age": np.arange(15.0)}).astype(
    {"city": object}
)


@pytest.fixture(scope="module")
def on_text():
    steps = TfidfVectorizer(), Ridge()
    fitted = make_pipeline(*steps).fit(TEXTS[:, 0], np.arange(40))
    types, options = [("text", StringTensorType([None, 1]))], {TfidfVectorizer: {"locale": "C"}}
    return to_onnx(fitted, initial_types=types, options=options).SerializeToString()


@pytest.fixture(scope="module")
def on_table():
    columns = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["age"]))
    fitted = make_pipeline(columns, Ridge()).fit(TABLE, np.arange(15) % 3)
    types = [("city", StringTensorType([None, 1])), ("age", FloatTensorType([None, 1]))]
    return fitted, to_onnx(fitted, initial_types=types).SerializeToString()


def test_the_dense_rows_of_a_text_pipeline_are_explained_and_bounded(on_text):
    lines = InferenceSession(on_text).explain().splitlines()
    assert "passed to ONNX Runtime as it is" in lines[0]
    width = int(lines[1].removeprefix("TfIdfVectorizer makes ").split()[0])
    assert width == len(TfidfVectorizer().fit(TEXTS[:, 0]).vocabulary_)
    assert lines[2].startswith("Rows are independent")
    for count in 1, 7:
        session = InferenceSession(on_text, max_dense_bytes=4 * width * count)
        assert_same(session.run(None, {"text": TEXTS}), plain(on_text, text=TEXTS))
        assert session.verify({"text": TEXTS}) < 1e-4
    with pytest.raises(MemoryError, match="even one row.*TfIdfVectorizer makes dense rows"):
        InferenceSession(on_text, max_dense_bytes=4 * width - 1).run(None, {"text": TEXTS})


def test_the_dense_rows_of_a_table_are_explained_and_bounded(on_table):
    fitted, serialized = on_table
    session = InferenceSession(serialized, max_dense_bytes=30)
    assert "served sparse" not in session.explain()
    assert "OneHotEncoder makes 3 dense columns" in session.explain()
    feed = {name: TABLE[[name]] for name in TABLE}
    for age in feed["age"], ct.sparse(feed["age"]):
        (actual,) = session.run(None, feed | {"age": age})
        np.testing.assert_allclose(actual[:, 0], fitted.predict(TABLE), atol=1e-5)
    with pytest.raises(MemoryError, match="OneHotEncoder makes dense rows"):
        InferenceSession(serialized, max_dense_bytes=11).run(None, feed)


def test_a_gap_is_the_category_that_gaps_were_in_training(on_table):
    fitted, serialized = on_table
    arrow, session = pa.Table.from_pandas(TABLE[["city"]]), InferenceSession(serialized)
    coded = pa.table({"city": arrow["city"].dictionary_encode()})
    lists = [[city] for city in arrow["city"].to_pylist()]
    for city in arrow, coded, lists, *(TABLE[["city"]].astype(t) for t in ("category", "string")):
        (actual,) = session.run(None, {"city": city, "age": TABLE[["age"]]})
        np.testing.assert_allclose(actual[:, 0], fitted.predict(TABLE), atol=1e-5)


def test_bytes_are_decoded_and_missing_text_is_refused():
    session, words = InferenceSession(model("Y = Identity(X)", "string[N] X")), ["é", "c", ""]
    encoded = [word.encode() for word in words]
    for feed in encoded, np.array(encoded), np.array(words), pa.array(encoded), ct.Tensor(words):
        assert session.run(None, {"X": feed})[0].tolist() == words
    with pytest.raises(ValueError, match=r"'X' takes UTF-8, not b'\\xff'"):
        session.run(None, {"X": [b"\xff"]})
    for gap in None, np.nan, pd.NA:
        with pytest.raises(ValueError, match="'X' takes text, but was fed a missing value"):
            session.run(None, {"X": ["a", gap]})


def test_a_null_among_numbers_is_nan():
    session = InferenceSession(model("Y = Identity(X)", "double[N] X"))
    coded = pa.chunked_array([pa.array([5.0, None, 7.0]).dictionary_encode()])
    for feed in coded, pd.array([5, None, 7]), np.ma.masked_equal([5, 6, 7], 6):
        assert_same(session.run(None, {"X": feed}), [np.array([5, np.nan, 7])])
