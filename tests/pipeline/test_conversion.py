"""A converted pipeline answers as the original does, on rows that the conversion never saw."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, svm
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

import ctensor as ct
from ctensor.pipeline._comparison import difference

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FEW = {"n_estimators": 6, "n_jobs": 1, "random_state": 0}
LIGHT = {**FEW, "verbose": -1, "min_child_samples": 5}
METHODS = ("predict", "predict_proba", "decision_function", "transform")
STRUCT = pa.struct(dict.fromkeys(["spent", "age", "calls"], pa.float64()))


def customers(rows=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "plan": rng.choice(np.array(["basic", "team", "007", np.nan], object), rows),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 200, rows)),
            "calls": rng.poisson(1.0, rows),
            "spent": rng.lognormal(size=rows),
        }
    )
    score = (frame.plan == "team") + (frame.calls == 0) + np.sin(frame.age.fillna(8) / 5)
    return frame, (score + rng.normal(0, 0.3, rows)).to_numpy()


TABLE, SCORE = customers()
LABELS = {
    "two": (SCORE > 0.5).astype(int),
    "bools": SCORE > 0.5,
    "names": np.array(["low", "middle", "high"])[np.digitize(SCORE, [0, 1])],
    "three": np.digitize(SCORE, [0, 1]),
    "values": SCORE,
    "pairs": np.column_stack([SCORE, TABLE.spent / 1e4]),
}


def features(sparse=True, gaps=False):
    numbers = make_pipeline(None if gaps else SimpleImputer(), pre.StandardScaler(with_mean=False))
    return make_column_transformer(
        (numbers, ["age", "calls", "spent"]),
        (pre.OneHotEncoder(handle_unknown="ignore"), ["plan"]),
        sparse_threshold=float(sparse),
    )


def assert_answers(p, fitted, rows, served=None):
    for method in METHODS:
        assert hasattr(p, method) == hasattr(fitted, method)
        if hasattr(fitted, method):
            expected = getattr(fitted, method)(rows)
            actual = getattr(p, method)(rows if served is None else served)
            assert actual.shape == expected.shape
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, atol=2e-5)
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)


def converted(pipeline, X=TABLE, y=LABELS["two"]):
    fitted = clone(pipeline).fit(X[:300], y[:300])
    p = ct.pipeline.from_sklearn(fitted, X[:20])
    assert_answers(p, fitted, X)
    return p, fitted


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (LogisticRegression(), "names"),
        (LogisticRegression(), "bools"),
        (svm.LinearSVC(), "two"),
        (svm.SVC(), "two"),
        (linear_model.Ridge(), "values"),
        (ensemble.RandomForestClassifier(**FEW), "two"),  # six voters often tie
        (XGBClassifier(**FEW), "three"),
        (XGBRegressor(**FEW), "values"),
        (XGBRegressor(**FEW), "pairs"),
        (LGBMClassifier(**LIGHT), "names"),
        (LGBMClassifier(**LIGHT), "bools"),
        (LGBMRegressor(**LIGHT), "values"),
        (KMeans(3, random_state=0), "two"),
        (PCA(2), "two"),
        (make_pipeline(PCA(3), XGBClassifier(**FEW)), "two"),
        (GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2), "two"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_models(model, labels):
    p, fitted = converted(make_pipeline(features(), model), y=LABELS[labels])
    assert hasattr(p, "classes_") == hasattr(fitted, "classes_")
    if hasattr(p, "classes_"):
        np.testing.assert_array_equal(p.classes_, fitted.classes_, strict=True)
    for (name, empty), full in zip(p.run([]).items(), p.run(TABLE).values(), strict=True):
        assert (empty.shape, empty.dtype) == ((0, *full.shape[1:]), full.dtype), name


@pytest.mark.parametrize(
    ("model", "sparse", "fill"),
    [
        (XGBClassifier(**FEW), True, "nan"),
        (XGBClassifier(**FEW), False, "0"),
        (XGBClassifier(missing=0, **FEW), False, "nan"),
        (LGBMClassifier(**LIGHT), True, "0"),
        (LGBMClassifier(zero_as_missing=True, **LIGHT), False, "nan"),
        (ensemble.HistGradientBoostingClassifier(max_iter=6), False, "0"),
        (ensemble.RandomForestClassifier(**FEW), False, "0"),
    ],
    ids=lambda value: str(value)[:4],
)
def test_absent_and_missing_mean_what_they_did_in_training(model, sparse, fill):
    p, fitted = converted(make_pipeline(features(sparse, gaps=True), model))
    assert p.session.get_modelmeta().custom_metadata_map["ctensor.fill"] == fill
    assert_answers(p, fitted, TABLE.assign(spent=np.nan))  # training had no gaps there


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(**FEW),
        XGBClassifier(missing=2, **FEW),
        XGBClassifier(missing=0, **FEW),
        LGBMClassifier(zero_as_missing=True, **LIGHT),
    ],
    ids=["stored zeros", "another marker", "zero", "zero_as_missing"],
)
def test_stored_zeros_and_markers(model):
    records = [
        {"calls": row.calls, **({} if row.id % 3 else {"a": 1})} for row in TABLE.itertuples()
    ]
    converted(make_pipeline(DictVectorizer(), model), records)


@pytest.mark.parametrize(
    "model",
    [LGBMClassifier(**LIGHT), ensemble.HistGradientBoostingClassifier(max_iter=6)],
    ids=type,
)
def test_trees_of_float64_tell_apart_what_float32_does_not(model):
    seconds = 1.7e9 + np.arange(600.0)[:, None] % 100
    converted(model, seconds, seconds[:, 0] % 20 < 10)


def test_a_linear_model_whose_terms_cancel_gets_float64():
    X = 1.7e9 + np.random.default_rng(0).random((600, 2))
    p, _ = converted(linear_model.LinearRegression(), X, X[:, 0] - X[:, 1])
    assert p.featurizer.transform(X).dtype == np.float64


@pytest.mark.parametrize(
    "vectorizer", [TfidfVectorizer(sublinear_tf=True), HashingVectorizer(n_features=16)], ids=type
)
@pytest.mark.parametrize("model", [LogisticRegression(), XGBClassifier(**FEW)], ids=type)
def test_text(vectorizer, model):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"é{i}" for i in rng.zipf(1.3, 8) % 40) for _ in range(600)]
    p, _ = converted(
        make_pipeline(vectorizer, model), texts, np.array(["é3" in t for t in texts]) * 1
    )
    with pytest.raises(ValueError, match=r"inputs\[1\] is None"):
        p.predict(["text", None])


@pytest.mark.parametrize("dtypes", [{}, {"age": "f4", "calls": "i2", "spent": "f4"}], ids=len)
def test_any_kind_of_table_gets_the_bits_of_training(dtypes):
    frame = TABLE.astype(dtypes)
    p, fitted = converted(make_pipeline(features(), XGBClassifier(**FEW)), frame)
    arrow = pa.Table.from_pandas(frame)
    typed = [
        {**row, "spent": float(str(spent))}
        for row, spent in zip(arrow.to_pylist(), frame.spent.to_numpy(), strict=True)
    ]
    expected = fitted[0].transform(frame).toarray().astype(np.float32)
    for table in (arrow, pl.from_arrow(arrow), typed, arrow.to_pydict(), frame.to_numpy()):
        np.testing.assert_array_equal(p.featurizer.transform(table).toarray(), expected)
    assert_answers(p, fitted, frame[:1], typed[0])
    assert_answers(p, fitted, frame[:1], frame.iloc[0])
    categorical = pl.from_arrow(arrow).cast({"plan": pl.Categorical})
    assert_answers(p, fitted, frame, categorical.to_arrow(compat_level=pl.CompatLevel.newest()))


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(enable_categorical=True, **FEW),
        LGBMClassifier(**LIGHT),
        ensemble.HistGradientBoostingClassifier(max_iter=6),
    ],
    ids=type,
)
@pytest.mark.parametrize("bare", [True, False])
def test_a_booster_with_categorical_columns(model, bare):
    if not bare:
        columns = make_column_transformer((pre.StandardScaler(), ["age"]), remainder="passthrough")
        model = make_pipeline(columns.set_output(transform="pandas"), model)
    frame = TABLE.astype({"plan": "category", "calls": "category"}).rename(columns={"id": "an id"})
    frame["calls"] = frame.calls.cat.rename_categories(lambda calls: 10 * calls + 5)
    p, fitted = converted(model, frame)
    rows = pa.Table.from_pandas(frame[frame.columns[::-1]])
    assert_answers(p, fitted, frame, rows)
    assert_answers(p, fitted, frame, rows.to_pylist())


def test_histogram_boosting_on_many_categories_and_new_ones():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=3000), 3 * rng.integers(0, 70, 3000)])
    X[::9, 1] = np.nan
    y = np.sin(np.nan_to_num(X[:, 1], nan=5)) + X[:, 0] / 9
    fitted = ensemble.HistGradientBoostingRegressor(max_iter=4, categorical_features=[1]).fit(X, y)
    p = ct.pipeline.from_sklearn(fitted, X[:5])
    X[::7, 1] = 1
    assert_answers(p, fitted, X)
    dense = p.featurizer.transform(X).toarray()
    np.testing.assert_allclose(p.session.run(None, {"X": dense})[0][:, 0], p.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(objective="multi:softmax", **FEW),
        ensemble.VotingClassifier(
            [(f"{C}", LogisticRegression(C=C)) for C in (1, 9)], voting="soft"
        ),
    ],
    ids=type,
)
def test_what_the_converters_alone_get_wrong_or_refuse(model):
    fitted = make_pipeline(features(), model).fit(TABLE, LABELS["three"])
    p = ct.pipeline.from_sklearn(fitted, TABLE[:20])
    np.testing.assert_array_equal(p.predict(TABLE), fitted.predict(TABLE))
    np.testing.assert_allclose(p.predict_proba(TABLE), fitted.predict_proba(TABLE), atol=1e-5)


def test_scores_that_would_differ_are_left_out():
    """skl2onnx divides these by their sum."""
    fitted = make_pipeline(features(), OneVsRestClassifier(svm.LinearSVC()))
    p = ct.pipeline.from_sklearn(fitted.fit(TABLE, LABELS["names"]), TABLE[:20])
    np.testing.assert_array_equal(p.predict(TABLE), fitted.predict(TABLE))
    with pytest.raises(AttributeError, match="no decision_function: .* differs in 20 of 20 rows"):
        p.decision_function(TABLE)


def test_a_bare_estimator_takes_matrices_and_spark_vectors():
    X = sp.random_array((600, 30), density=0.2, format="csr", rng=0)
    p, fitted = converted(XGBClassifier(**FEW), X)
    rows = [X[[i]] for i in range(5)]
    vectors = [{"type": 0, "size": 30, "indices": row.indices, "values": row.data} for row in rows]
    assert_answers(p, fitted, X[:5], pa.array(vectors))
    assert_answers(p, fitted, X, ct.sparse(X))


def test_early_stopping():
    X, y = TABLE[["age", "calls", "spent"]], LABELS["three"]
    model = XGBClassifier(n_estimators=30, learning_rate=1, early_stopping_rounds=2, n_jobs=1)
    model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    assert model.best_iteration < 27
    assert_answers(ct.pipeline.from_sklearn(model, X[:20]), model, X)


@pytest.mark.parametrize("sparse", [True, False])
def test_features_alone_need_no_session(sparse):
    fitted = features(sparse).fit(TABLE)
    p = ct.pipeline.from_sklearn(fitted, TABLE)
    assert p.session is None
    assert isinstance(p.transform(TABLE), ct.SparseTensor if sparse else np.ndarray)
    expected = sp.csr_array(fitted.transform(TABLE)).toarray().astype(np.float32)
    np.testing.assert_array_equal(p.run(TABLE)["transformed"], expected)


def test_the_sample_is_left_as_it_was():
    X = TABLE[["calls", "spent"]].to_numpy()
    fitted = make_pipeline(pre.StandardScaler(copy=False), LogisticRegression())
    fitted.fit(X.copy(), LABELS["two"])
    ct.pipeline.from_sklearn(fitted, sample := X.copy())
    np.testing.assert_array_equal(sample, X)


@pytest.mark.parametrize(
    ("value", "problem"),
    [(None, "is missing"), (1e300, "is infinite or too large"), ("a lot", "is 'a lot'")],
)
def test_a_value_that_the_model_cannot_take_never_becomes_a_label(value, problem):
    frame = TABLE.fillna({"age": 30})
    p, _ = converted(make_pipeline(features(gaps=True), LogisticRegression()), frame)
    rows = frame[:4].to_dict("records")
    rows[2]["spent"] = value
    with pytest.raises(ct.features.CellError, match=f"row 2 of column 'spent' {problem}"):
        p.predict(rows)
    with pytest.raises(ValueError, match="no column 'plan'"):
        p.predict(frame.drop(columns="plan"))
    with pytest.raises(ValueError, match="no column 'plan': rename its column 'Plan '"):
        p.predict(frame.rename(columns={"plan": "Plan "}))
    with pytest.raises(ValueError, match="no column 'age'"):
        p.predict({})
    with pytest.raises(TypeError, match="table in memory, not a LazyFrame"):
        p.predict(pl.from_pandas(frame).lazy())


def test_a_null_in_a_record_is_named_by_its_field():
    records = TABLE[["calls", "spent"]].to_dict("records")
    p, _ = converted(make_pipeline(DictVectorizer(), LogisticRegression()), records)
    with pytest.raises(ValueError, match="row 0 of column 'spent' is missing"):
        p.predict({"calls": 1, "spent": None})


@pytest.mark.parametrize("in_table", [False, True])
def test_a_null_in_a_struct_is_the_gap_that_training_had(in_table):
    records = [
        {"spent": row.spent, "age": row.age if row.age > 0 else None}
        | ({"calls": row.calls} if row.calls else {})
        for row in TABLE.itertuples()
    ]
    first, X, structs = DictVectorizer(), records, pa.array(records, STRUCT)
    if in_table:
        first, X = make_column_transformer((first, "r")), pd.DataFrame({"r": records})
    model = make_pipeline(first, SimpleImputer(), LogisticRegression()).fit(X, LABELS["two"])
    p = pickle.loads(pickle.dumps(ct.pipeline.from_sklearn(model, X[:100])))
    for column in structs, pl.Series(structs), pd.Series(structs, dtype=pd.ArrowDtype(STRUCT)):
        assert_answers(p, model, X, {"r": column} if in_table else column)


def test_a_null_in_a_field_that_training_always_had_is_missing():
    records = TABLE[["calls", "spent"]].to_dict("records")
    p, _ = converted(make_pipeline(DictVectorizer(), LogisticRegression()), records)
    with pytest.raises(ValueError, match="row 1 of column 'spent' is missing"):
        p.predict(pa.array([{"calls": 1, "spent": 2.0}, {"calls": 1}]))


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
def test_labels_follow_the_scores_where_probabilities_saturate(loss):
    X, y = TABLE[["calls", "spent"]].to_numpy() * 50, LABELS["three"]
    fitted = linear_model.SGDClassifier(loss=loss, random_state=0).fit(X, y)
    X = np.random.default_rng(0).normal(0, 100, (500, 2))
    assert (fitted.predict_proba(X).argmax(axis=1) != fitted.predict(X)).any()
    assert_answers(ct.pipeline.from_sklearn(fitted, X[:1]), fitted, X)


def test_equal_probabilities_are_no_tie_if_the_scores_differ():
    answers = {"predict": np.array([1]), "predict_proba": np.array([[0.5, 0.5, 0]])}
    assert difference(np.array([0]), answers, "predict", "label") is None
    answers["decision_function"] = np.array([[50.0, 90, -9]])
    assert difference(np.array([0]), answers, "predict", "label")


class Doubled(pre.StandardScaler):
    def transform(self, X):
        return 2 * super().transform(X)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([LGBMClassifier(linear_tree=True, **LIGHT)], "'lgbmclassifier' .* differs in"),
        ([Doubled(), LogisticRegression()], r"'doubled' \(Doubled\) cannot be exported"),
        ([pre.FunctionTransformer(np.sort), svm.SVC()], "'functiontransformer' .*ufunc"),
        (
            [make_column_transformer((pre.PowerTransformer(), [0])), svm.SVC()],
            "'columntransformer-2' .* PowerTransformer",
        ),
        (
            [CalibratedClassifierCV(XGBClassifier(**FEW), cv=2)],
            "XGBClassifier in it must be a step",
        ),
        ([CalibratedClassifierCV(method="isotonic", cv=2)], "does not interpolate"),
        ([pre.QuantileTransformer(), svm.SVC()], "'quantiletransformer' .* n_quantiles=100"),
        ([PCA(2), pre.FunctionTransformer(np.cbrt), svm.SVC()], "'functiontransformer' .*export"),
        (
            [CalibratedClassifierCV(ensemble.HistGradientBoostingClassifier(max_iter=2), cv=2)],
            "thresholds of the HistGradientBoostingClassifier in it",
        ),
    ],
)
def test_what_would_differ_is_refused_by_name(steps, message):
    fitted = make_pipeline(features(sparse=False), *steps).fit(TABLE, LABELS["two"])
    with pytest.raises(ValueError, match=message):
        ct.pipeline.from_sklearn(fitted, TABLE)


def test_wrapped_trees_that_split_off_gaps_are_refused_by_name():
    X, y = TABLE[["age"]], TABLE.age.isna() | (TABLE.age < 50)
    fitted = ensemble.BaggingClassifier(n_estimators=2, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="BaggingClassifier cannot be matched"):
        ct.pipeline.from_sklearn(fitted, X)


def test_features_inside_a_wrapper_are_refused_by_name():
    inner = make_pipeline(features(), LogisticRegression())
    fitted = CalibratedClassifierCV(inner, cv=2).fit(TABLE, LABELS["two"])
    with pytest.raises(ValueError, match="CalibratedClassifierCV cannot .*'plan'.* ahead of it"):
        ct.pipeline.from_sklearn(fitted, TABLE)


def test_it_is_the_whole_original_that_is_compared():
    fitted = make_pipeline(features(), LogisticRegression()).fit(TABLE, LABELS["two"])
    cautious = type("Cautious", (type(fitted),), {"predict": lambda self, X: np.zeros(len(X), int)})
    with pytest.raises(ValueError, match="its predict differs"):
        ct.pipeline.from_sklearn(cautious(fitted.steps), TABLE)


def test_a_large_target_hides_no_error_in_a_small_one():
    expected = {"predict": np.array([[1e6, 0.1], [2e6, 0.2]])}
    assert difference(expected["predict"] + [1, 0], expected, "predict", "prediction") is None
    assert difference(expected["predict"] + [0, 0.01], expected, "predict", "prediction")


def test_the_step_that_differs_is_the_one_named():
    """An attribute changes what this step does, in a way that no converter can see."""
    fitted = make_pipeline(features(), pca := PCA(2), LogisticRegression()).fit(
        TABLE, LABELS["two"]
    )
    pca.transform = lambda X: -PCA.transform(pca, X)
    with pytest.raises(ValueError, match=r"step 'pca' \(PCA\) .* transform differs in 600 of 600"):
        ct.pipeline.from_sklearn(fitted, TABLE)


def test_bad_arguments():
    X = TABLE[["calls", "spent"]]
    fitted = LGBMClassifier(**LIGHT).fit(X, LABELS["two"])
    with pytest.raises(TypeError, match="not Booster"):
        ct.pipeline.from_sklearn(fitted.booster_, X)
    with pytest.raises(TypeError, match="sample must be some rows"):
        ct.pipeline.from_sklearn(fitted, None)
    with pytest.raises(ValueError, match="sample has no rows"):
        ct.pipeline.from_sklearn(fitted, X[:0])
    with pytest.raises(ValueError, match="trained on the columns"):
        ct.pipeline.from_sklearn(fitted, X[["spent", "calls"]])
    with pytest.raises(ValueError, match="not fitted"):
        ct.pipeline.from_sklearn(LogisticRegression(), X)
