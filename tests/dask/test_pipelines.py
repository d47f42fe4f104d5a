"""`predict` with a ct.pipeline, on raw rows in any Dask collection."""

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import ctensor as ct
import dask

TABLE = pd.DataFrame({"city": ["Oslo", "Lima", np.nan] * 10, "price": np.arange(30.0)})
TEXTS = [f"{city} w{i % 4}" for i, city in enumerate(TABLE.city)]
LABELS = np.where(TABLE.city == "Oslo", "north", "south")


def converted(model, rows, labels=LABELS):
    return ct.pipeline.from_sklearn(model.fit(rows, labels), rows), model


@pytest.fixture(scope="module")
def table_model():
    columns = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["price"]))
    return converted(make_pipeline(columns, LogisticRegression()), TABLE)


def assert_answers(outputs, fitted, rows, scheduler="sync"):
    labels, probabilities = dask.compute(*outputs, scheduler=scheduler)
    np.testing.assert_array_equal(labels, fitted.predict(rows), strict=True)
    np.testing.assert_allclose(probabilities, fitted.predict_proba(rows), atol=1e-5)


def test_tables(table_model):
    p, fitted = table_model
    frame = dd.from_pandas(TABLE, 3)
    assert_answers(ct.dask.predict(p, frame), fitted, TABLE)
    assert_answers(ct.dask.predict(p, frame[frame.price > 15]), fitted, TABLE[16:])
    assert_answers(ct.dask.predict(p, db.from_sequence(TABLE.to_dict("records"), 7)), fitted, TABLE)


def test_text():
    p, fitted = converted(make_pipeline(TfidfVectorizer(), LogisticRegression()), TEXTS)
    array = da.from_array(np.array(TEXTS, object), 7)
    for texts in (array, db.from_sequence(TEXTS, 7), dd.from_pandas(pd.Series(TEXTS), 3)):
        assert_answers(ct.dask.predict(p, texts), fitted, TEXTS)
    assert [output.shape for output in ct.dask.predict(p, array)] == [(30,), (30, 2)]
    with pytest.raises(ValueError, match="but the pipeline takes documents"):
        ct.dask.predict(p, ct.dask.from_sparse(p.featurizer.transform(TEXTS), 7))


def test_matrices():
    X = sp.random_array((90, 6), density=0.4, format="csr", rng=0)
    p, fitted = converted(XGBClassifier(n_estimators=4, n_jobs=1), X, X[:, 0].toarray() > 0)
    for rows in (ct.dask.from_sparse(X, 40), da.from_array(X.toarray(), (40, 4))):
        assert_answers(ct.dask.predict(p, rows), fitted, X)


def test_a_file_is_sent_to_the_workers(table_model, tmp_path):
    p, fitted = table_model
    p.save(path := tmp_path / "cities.pipeline")
    outputs = ct.dask.predict(path, dd.from_pandas(TABLE, 3))
    path.unlink()
    with Client(processes=False, dashboard_address=None, set_as_default=False) as client:
        assert_answers(outputs, fitted, TABLE, client)


def test_what_is_refused(table_model):
    p, _ = table_model
    with pytest.raises(TypeError, match="must be a dask array, data frame or bag, not DataFrame"):
        ct.dask.predict(p, TABLE)
    with pytest.raises(ValueError, match="takes 2 columns"):
        ct.dask.predict(p, da.ones((4, 3)))
    with pytest.raises(ValueError, match="fill is for ONNX models"):
        ct.dask.predict(p, da.ones((4, 2)), fill=0)
    gaps = dd.from_pandas(TABLE.replace(12.0, np.nan), 3)
    with pytest.raises(ValueError, match="row 2 of column 'price' is missing.* chunk 1"):
        ct.dask.predict(p, gaps)[0].compute(scheduler="sync")
