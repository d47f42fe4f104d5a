"""Compositions of estimators, and what is refused."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MaxAbsScaler,
    Normalizer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)

import ctensor as ct
from features.matching import AWKWARD, PROSE, assert_matches, assert_same

DOCUMENTS = PROSE[:8] + AWKWARD

ON_TEXT = {
    "steps": make_pipeline(
        FunctionTransformer(), CountVectorizer(), "passthrough", MaxAbsScaler(), Normalizer("max")
    ),
    "threshold": make_pipeline(CountVectorizer(), Normalizer("l1"), Binarizer(threshold=0.1)),
    "nested": make_pipeline(make_pipeline(CountVectorizer()), make_pipeline(TfidfTransformer())),
    "union": FeatureUnion(
        [("words", TfidfVectorizer()), ("no", "drop"), ("chars", CountVectorizer(analyzer="char"))],
        transformer_weights={"chars": 0.25},
    ),
    "union, then steps": make_pipeline(
        make_union(HashingVectorizer(n_features=64), TfidfVectorizer()), Normalizer()
    ),
    "text, then union": make_pipeline(
        CountVectorizer(),
        FeatureUnion([("same", "passthrough"), ("any", Binarizer()), ("idf", TfidfTransformer())]),
        Normalizer(),
    ),
    "text, then columns": make_pipeline(
        CountVectorizer(),
        make_column_transformer((Binarizer(), slice(50)), (Normalizer(), [70, 60])),
    ),
}


@pytest.mark.parametrize("name", ON_TEXT)
def test_compositions_on_text(name):
    fitted = ON_TEXT[name].fit(DOCUMENTS[4:])
    featurizer = assert_matches(fitted, DOCUMENTS)
    assert_same(featurizer.transform(iter(DOCUMENTS)), fitted.transform(DOCUMENTS))


def test_steps_that_need_no_fit():
    pipeline = make_pipeline(
        HashingVectorizer(), make_union(Binarizer(), "passthrough"), Normalizer()
    )
    actual = ct.features.from_sklearn(pipeline).transform(DOCUMENTS)
    assert_same(actual, pipeline.fit_transform(DOCUMENTS))


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "review": DOCUMENTS[:12],
            "city": rng.choice(["Oslo", "Lima", "Pune"], 12),
            "tags": [{"stars": int(stars)} for stars in rng.integers(0, 5, 12)],
            "price": rng.random(12) - 0.3,
            "age": rng.integers(0, 3, 12),
            "member": rng.random(12) < 0.5,
        }
    )


def everything(**options):
    parts = [
        ("text", TfidfVectorizer(), "review"),
        ("city", OneHotEncoder(), ["city", "age"]),
        ("tags", DictVectorizer(), "tags"),
        ("none", Normalizer(), []),
        ("scaled", MaxAbsScaler(), make_column_selector(dtype_include=float)),
    ]
    return ColumnTransformer(parts, transformer_weights={"city": 3}, **options)


def selecting(*columns):
    return make_column_transformer(*(("passthrough", [column]) for column in columns))


ON_TABLES = {
    "remainder dropped": everything(),
    "remainder kept": everything(remainder="passthrough", sparse_threshold=0),
    "remainder transformed": make_pipeline(everything(remainder=Binarizer()), Normalizer("l1")),
    "positions and masks": make_column_transformer(
        (HashingVectorizer(), 0), (Normalizer(), [-2, 3]), (OneHotEncoder(), np.arange(6) == 1)
    ),
    "nested": make_column_transformer(
        (make_column_transformer((OneHotEncoder(), [1])), ["age", "city"]), ("drop", ["price"])
    ),
    "selected, then encoded": make_pipeline(
        selecting("city", "age").set_output(transform="pandas"), make_union(OneHotEncoder())
    ),
    "selected, then chained": make_pipeline(
        selecting("age", "price"), make_pipeline(Binarizer(), OneHotEncoder())
    ),
}


@pytest.mark.parametrize("name", ON_TABLES)
def test_compositions_on_tables(frame, name):
    fitted = ON_TABLES[name].fit(frame)
    featurizer = assert_matches(fitted, frame)
    for table in (pa.Table.from_pandas(frame), frame.to_numpy(), frame[frame.columns[::-1]]):
        assert_same(featurizer.transform(table), fitted.transform(frame))


def test_dropped_columns_may_be_left_out(frame):
    assert_matches(everything().fit(frame), frame.drop(columns="member"))


def test_errors_name_the_column(frame):
    featurizer = ct.features.from_sklearn(everything().fit(frame))
    with pytest.raises(ValueError, match="row 0 of column 'review' is nan"):
        featurizer.transform(frame.assign(review=np.nan))
    with pytest.raises(TypeError, match="row 0 of column 'price' is 'free', expected a real"):
        featurizer.transform(frame.assign(price="free").to_numpy())


def test_the_estimator_is_copied():
    vectorizer = TfidfVectorizer().fit(PROSE)
    expected, featurizer = vectorizer.transform(PROSE), ct.features.from_sklearn(vectorizer)
    vectorizer.idf_[::2] = 0
    vectorizer.vocabulary_.clear()
    assert_same(featurizer.transform(PROSE), expected)
    assert repr(featurizer) == f"<Featurizer: documents to {expected.shape[1]:,} columns>"


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        *(
            (HashingVectorizer(**{option: str.lower}), rf"HashingVectorizer\({option}=.*function")
            for option in ("preprocessor", "tokenizer", "analyzer", "strip_accents")
        ),
        (HashingVectorizer(input="filename"), "input='filename'"),
        (HashingVectorizer(analyzer="line"), "analyzer='line'"),
        (HashingVectorizer(strip_accents="all"), "strip_accents='all'"),
        (HashingVectorizer(token_pattern=None), "token_pattern=None"),
        (HashingVectorizer(token_pattern="(a)(b)"), "token_pattern.*more than one group"),
        (HashingVectorizer(ngram_range=(0, 1)), r"ngram_range=\(0, 1\)"),
        (HashingVectorizer(norm="l3"), "norm='l3'"),
        (CountVectorizer(dtype=np.uint8).fit(PROSE), r"CountVectorizer\(dtype=.*uint8"),
        (DictVectorizer(dtype=int), r"DictVectorizer\(dtype=.*int"),
        (FeatureHasher(dtype=np.int32), r"FeatureHasher\(dtype="),
        (Binarizer(threshold=-1).fit([[0]]), r"Binarizer\(threshold=-1\).*dense"),
        (FunctionTransformer(np.sort), r"FunctionTransformer\(func="),
        (FunctionTransformer(np.add), r"FunctionTransformer\(func=.*one argument"),
        (FunctionTransformer(np.exp, kw_args={"dtype": "f4"}), r"FunctionTransformer\(kw_args="),
        (FunctionTransformer(np.ravel).fit(np.ones((1, 2))), "mix the rows"),
        (OneHotEncoder().fit([[datetime.date(2020, 1, 2)]]), "category datetime.date"),
        (OneHotEncoder().fit(np.array([[1]], "M8[ns]")), "category np.datetime64"),
        (FeatureUnion([("a", "drop")]), "drops everything"),
        (
            FeatureUnion([("a", FeatureHasher(2))], transformer_weights={"a": [1, 2]}),
            "transformer_weights=",
        ),
        (
            make_pipeline(FeatureHasher(8), MaxAbsScaler().fit([[1, 2]])),
            "MaxAbsScaler was fitted on 2 columns, but the step before it gives 8",
        ),
        (make_pipeline(FeatureHasher(), HashingVectorizer()), "HashingVectorizer .* only numbers"),
        *(
            (estimator, "is not fitted")
            for estimator in (
                CountVectorizer(),
                TfidfVectorizer(),
                TfidfTransformer(),
                DictVectorizer(),
                OneHotEncoder(),
                MaxAbsScaler(),
                StandardScaler(),
                Normalizer(),
                Pipeline([("nothing", None)]),
                ColumnTransformer([]),
            )
        ),
    ],
)
def test_what_cannot_be_matched_is_refused_by_name(estimator, message):
    with pytest.raises(ValueError, match=message):
        ct.features.from_sklearn(estimator)


class Stemming(CountVectorizer):
    pass


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (PowerTransformer(), "PowerTransformer cannot be converted, expected .*TfidfVectorizer"),
        (Stemming(), "Stemming cannot be converted"),
        (make_pipeline(FeatureHasher(), LogisticRegression()), r"LogisticReg.*ct\.pipeline"),
        ("model.pkl", "str cannot be converted"),
    ],
)
def test_other_estimators_are_refused_by_name(estimator, message):
    with pytest.raises(TypeError, match=message):
        ct.features.from_sklearn(estimator)


def test_a_featurizer_is_not_made_directly():
    with pytest.raises(TypeError, match="from_sklearn"):
        ct.features.Featurizer()
