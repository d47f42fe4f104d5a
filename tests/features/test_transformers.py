"""Imputers, scalers, encoders and selectors, alone and nested, to the last bit."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn import feature_selection as select
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, make_pipeline

import ctensor as ct
from features.matching import PROSE, assert_matches, assert_same

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::RuntimeWarning", "ignore::FutureWarning"
)

ON_ANY = [
    pre.StandardScaler(with_mean=False),
    pre.RobustScaler(with_centering=False),
    pre.MaxAbsScaler(),
    pre.Normalizer(),
    pre.Normalizer("l1"),
    pre.Binarizer(threshold=0.1),
    pre.Binarizer(threshold=np.float64(0.1)),
    pre.FunctionTransformer(np.log1p),
    TfidfTransformer(),
    SimpleImputer(),
    SimpleImputer(missing_values=0.5, strategy="most_frequent", add_indicator=True),
    select.SelectKBest(k=3),
    select.VarianceThreshold(),
]
ON_DENSE = [
    pre.StandardScaler(),
    pre.RobustScaler(),
    pre.MinMaxScaler(),
    pre.MinMaxScaler((-0.1, 0.7), clip=True),
    pre.FunctionTransformer(np.cos, validate=True),
    pre.KBinsDiscretizer(3, strategy="uniform"),
    pre.KBinsDiscretizer(4, encode="ordinal", quantile_method="averaged_inverted_cdf"),
    pre.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform", dtype=np.float32),
    select.SelectFromModel(LogisticRegression()),
    select.RFE(LogisticRegression(), step=3),
]


def numbers(rng, dtype, rows=60):
    X = rng.lognormal(0, 2, (rows, 12))
    return np.where(rng.random(X.shape) < 0.5, X, rng.choice([0, 0, 0.1, 0.5], X.shape)).astype(
        dtype
    )


def labels(rows=60):
    return np.arange(rows) % 2


@pytest.mark.parametrize("transformer", ON_ANY + ON_DENSE, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_each_transformer(rng, transformer, dtype):
    X = numbers(rng, dtype)
    kinds = [np.asarray, pd.DataFrame, lambda X: pd.DataFrame(dict(enumerate(X.T)))]
    for kind in [*kinds, pl.DataFrame] + [sp.csr_array] * (transformer in ON_ANY):
        assert_matches(clone(transformer).fit(kind(X[:40]), labels(40)), kind(X))


def random_tree(rng, depth):
    """Any transformer, or a composition of several."""
    kind = rng.integers(4) if depth else 0
    if kind == 0:
        return clone(rng.choice(ON_ANY + ON_DENSE[:-2]))
    parts = [random_tree(rng, depth - 1) for _ in range(2)]
    weights = {"a": rng.choice([None, 0.3, np.float64(0.7)])}
    if kind == 1:
        return make_pipeline(*parts)
    if kind == 2:
        return FeatureUnion([("a", parts[0]), ("b", parts[1])], transformer_weights=weights)
    return ColumnTransformer(
        [("a", parts[0], [0, 1, 2]), ("b", parts[1], slice(1, None))],
        sparse_threshold=rng.choice([0, 1]),
        transformer_weights=weights,
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_compositions(seed):
    rng, checked = np.random.default_rng(seed), 0
    while checked < 15:
        tree = make_pipeline(random_tree(rng, 2), random_tree(rng, 1))
        X = pd.DataFrame({f"c{i}": column for i, column in enumerate(numbers(rng, "f4").T)})
        X = X.astype({"c5": rng.choice(["f4", "f4", "f8", "i2", "bool"])})
        try:
            tree.fit(X, labels()).transform(X)
        except (TypeError, ValueError):  # centring a sparse matrix, for one
            continue
        assert_matches(tree, X)
        checked += 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_text_and_records_round_as_scikit_learn_does(rng, dtype):
    documents = [*PROSE, "many " * 5000 + "few few"]
    tfidf = TfidfVectorizer(dtype=dtype, sublinear_tf=True)
    assert_matches(make_pipeline(tfidf, pre.MaxAbsScaler()).fit(documents), documents)
    records = [dict(zip("abcdef", row.tolist(), strict=False)) for row in numbers(rng, float)]
    for source in (DictVectorizer(), DictVectorizer(sparse=False), FeatureHasher(4)):
        steps = source.set_params(dtype=dtype), pre.MaxAbsScaler(), pre.Normalizer()
        assert_matches(make_pipeline(*steps).fit(records), records)


def test_narrow_one_hot_columns_leave_float32_as_it_is(rng):
    X = pd.DataFrame({"x": rng.random(50, "f4"), "y": rng.integers(0, 3, 50)})
    columns = make_column_transformer(
        (pre.OneHotEncoder(dtype=np.uint8), ["y"]), remainder="passthrough"
    )
    assert_matches(make_pipeline(columns, pre.StandardScaler()).fit(X), X)


def test_truncated_svd_in_a_branch():
    frame = pd.DataFrame({"text": PROSE, "length": [len(text) for text in PROSE]})
    branch = make_pipeline(TfidfVectorizer(), TruncatedSVD(3), pre.Normalizer())
    fitted = make_column_transformer((branch, "text"), remainder="passthrough").fit(frame)
    X = ct.features.from_sklearn(fitted).transform(frame)
    np.testing.assert_allclose(X.toarray(), fitted.transform(frame), atol=1e-6)


def customers(rng, rows=80):
    def some(values):
        return [values[i] for i in rng.geometric(0.4, rows).clip(max=len(values)) - 1]

    return pd.DataFrame(
        {
            "plan": pd.Series(some(["basic", np.nan, "team", "007", "rare"]), dtype=object),
            "note": pd.Series(some(["late fee", np.nan, "no fee at all"]), dtype=object),
            "floor": some([3, 1, 2, -1, 9, 10]),
            "age": some([30.5, np.nan, 41.0, 18.25]),
            "empty": np.nan,
            "member": some([True, False]),
        }
    )


def imputed(after, **options):
    return make_pipeline(SimpleImputer(**options), after)


def two_passes():
    first = make_column_transformer(
        (SimpleImputer(strategy="most_frequent"), ["plan"]), (SimpleImputer(), ["age"])
    )
    return make_pipeline(
        first, make_column_transformer((pre.OneHotEncoder(), [0]), (pre.RobustScaler(), [1]))
    )


UNKNOWN = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
BRANCHES = {
    "median": (imputed(pre.StandardScaler(), strategy="median"), ["age", "empty", "floor"]),
    "kept empty": (SimpleImputer(keep_empty_features=True, add_indicator=True), ["empty", "age"]),
    "marker": (SimpleImputer(missing_values=-1, strategy="most_frequent"), ["floor"]),
    "text marker": (
        imputed(pre.OrdinalEncoder(), missing_values=pd.NA, strategy="most_frequent"),
        ["plan"],
    ),
    "mixed": (
        imputed(pre.OneHotEncoder(), strategy="most_frequent", add_indicator=True),
        ["plan", "floor", "member"],
    ),
    "indicator": (MissingIndicator(), ["plan", "floor", "age"]),
    "all indicators": (MissingIndicator(features="all", sparse=True), ["floor", "age"]),
    "ordinal": (pre.OrdinalEncoder(**UNKNOWN), ["plan", "floor", "age"]),
    "rare ordinal": (
        pre.OrdinalEncoder(max_categories=2, encoded_missing_value=-2, dtype=np.int8, **UNKNOWN),
        ["plan", "floor"],
    ),
    "target": (pre.TargetEncoder(cv=2), ["plan", "floor"]),
    "filled text": (
        make_pipeline(
            SimpleImputer(strategy="constant", fill_value=""),
            pre.FunctionTransformer(np.ravel),
            CountVectorizer(),
        ),
        ["note"],
    ),
    "two passes": (two_passes(), ["plan", "age"]),
}


@pytest.mark.parametrize("name", BRANCHES)
@pytest.mark.parametrize("classes", [2, 3])
def test_branches_on_any_table(rng, name, classes):
    frame = customers(rng)
    fitted = make_column_transformer(BRANCHES[name]).fit(frame, np.arange(80) % classes)
    if name in ("ordinal", "rare ordinal", "target"):
        frame.loc[::7, ["plan", "floor"]] = "new", 99
    featurizer, arrow = assert_matches(fitted, frame), pa.Table.from_pandas(frame)
    for table in (arrow, pl.from_arrow(arrow), arrow.to_pylist(), frame.convert_dtypes()):
        assert_same(featurizer.transform(table), fitted.transform(frame))
    assert_same(featurizer.transform(arrow.to_pylist()[0]), fitted.transform(frame[:1]))


def test_frames_between_steps_keep_each_columns_dtype(rng):
    X = pd.DataFrame({"a": rng.random(50, "f4"), "b": rng.random(50)})
    first = make_column_transformer((pre.MinMaxScaler(), ["a"]), remainder="passthrough")
    second = make_column_transformer((pre.StandardScaler(), [0]))
    assert_matches(make_pipeline(first, second).set_output(transform="pandas").fit(X), X)


@pytest.mark.parametrize(("dtype", "library"), [("Float32", "pandas"), ("float32", "polars")])
def test_a_scaler_widens_the_frames_that_scikit_learn_widens(rng, dtype, library):
    X = pd.DataFrame({"a": rng.normal(3, 9, 60)}).astype(dtype)
    first = ColumnTransformer([("a", pre.Binarizer(), ["a"]), ("b", "passthrough", ["a"])])
    X = pl.from_pandas(X) if library == "polars" else X
    fitted = make_pipeline(first.set_output(transform=library), pre.StandardScaler()).fit(X)
    assert_matches(fitted, X)


def narrow_tables(rng):
    X = pd.DataFrame(rng.normal(3, 9, (40, 2)), columns=["a", "b"]).astype("f4")
    counts = rng.integers(0, 99, 40)
    return {
        "array": X.to_numpy(),
        "float32": X,
        "nullable": X.astype("Float32"),
        "arrow": X.astype("float32[pyarrow]"),
        "beside float64": X.astype({"b": "f8"}),
        "beside int16": X.assign(b=counts.astype("i2")),
        "beside nullable": X.assign(b=pd.array(counts, "Int16")),
        "beside bool": X.assign(b=counts > 50),
        "beside sparse": X.assign(b=pd.arrays.SparseArray(X.b.clip(0), fill_value=0.0)),
        "beside sparse bool": X.assign(b=pd.arrays.SparseArray(counts > 50)),
        "polars": pl.from_pandas(X),
        "polars beside float64": pl.from_pandas(X.astype({"b": "f8"})),
    }


ARCSINH = pre.FunctionTransformer(np.arcsinh, feature_names_out="one-to-one")
FIRST_STEPS = {
    "identity": pre.FunctionTransformer(),
    "ufunc": ARCSINH,
    "binarizer": pre.Binarizer(threshold=0.3),
    "imputer": SimpleImputer(strategy="constant"),
    "selector": select.VarianceThreshold(),
    "dropping selector": select.VarianceThreshold(30),
    "one passed on": make_column_transformer((ARCSINH, [0]), ("passthrough", [0])),
    "two passed on": make_column_transformer((pre.MaxAbsScaler(), [0]), ("passthrough", [1, 0])),
}


@pytest.mark.parametrize("first", FIRST_STEPS)
@pytest.mark.parametrize("library", ["default", "pandas", "polars"])
def test_each_step_computes_in_scikit_learns_dtype(rng, first, library):
    tables = narrow_tables(rng)
    if library == "polars":  # which cannot hold them
        del tables["beside sparse"], tables["beside sparse bool"]
    for X in tables.values():
        for second in (pre.StandardScaler(with_mean=False), pre.Normalizer("max")):
            steps = make_pipeline(clone(FIRST_STEPS[first]), second)
            assert_matches(steps.set_output(transform=library).fit(X), X)


def test_columns_and_names(rng):
    frame = customers(rng).assign(tags=[{"a": 1}] * 80, text="some words")
    fitted = make_column_transformer(
        (imputed(pre.OneHotEncoder(), strategy="constant"), ["plan"]),
        (MissingIndicator(), ["note", "age"]),
        (pre.OrdinalEncoder(), ["floor", "member"]),
        (SimpleImputer(), ["age"]),
        (DictVectorizer(), "tags"),
        (CountVectorizer(), "text"),
    ).fit(frame)
    featurizer = pickle.loads(pickle.dumps(ct.features.from_sklearn(fitted)))
    assert (featurizer.takes, featurizer.n_inputs) == ("tables", 8)
    assert {column.name: column.type for column in featurizer.columns} == {
        "plan": "text",
        "note": "text",
        "floor": "int64",
        "age": "float64",
        "member": "bool",
        "tags": "records",
        "text": "text",
    }
    assert "007" in featurizer.columns[0].categories
    assert featurizer.get_feature_names_out().tolist() == fitted.get_feature_names_out().tolist()


def test_names_of_terms_and_of_hashes():
    fitted = CountVectorizer().fit(["crème brûlée", "à la carte"])
    names = ct.features.from_sklearn(fitted).get_feature_names_out()
    assert names.tolist() == fitted.get_feature_names_out().tolist()
    with pytest.raises(AttributeError, match="no names"):
        ct.features.from_sklearn(FeatureHasher()).get_feature_names_out()


@pytest.mark.parametrize(
    ("branch", "value", "problem"),
    [
        (imputed(pre.StandardScaler()), "old", "is 'old', expected a real number"),
        (imputed(pre.StandardScaler()), np.inf, "is inf, expected a finite number"),
        (make_pipeline(pre.MinMaxScaler(), pre.Normalizer()), None, "is nan"),
        (make_pipeline(select.VarianceThreshold(), pre.KBinsDiscretizer(2)), None, "is nan"),
        (TruncatedSVD(1), None, "is nan"),
        (SimpleImputer(missing_values=-1), None, "is nan"),
        (MissingIndicator(), None, "is None, expected a value, since training had no gap"),
        ("passthrough", [1], r"is \[1\], expected a real number"),
    ],
)
def test_a_bad_cell_is_named_at_any_depth(branch, value, problem):
    frame = pd.DataFrame({"id": 1, "same": 2.0, "age": np.arange(5.0)})
    inner = make_column_transformer((branch, ["same", "age"]), (pre.OneHotEncoder(), ["same"]))
    fitted = make_pipeline(make_column_transformer((inner, ["age", "same"])), pre.MaxAbsScaler())
    rows = frame.to_dict("records")
    rows[3]["age"] = value
    with pytest.raises(ct.features.CellError, match=f"row 3 of column 'age' {problem}") as caught:
        ct.features.from_sklearn(fitted.fit(frame)).transform(rows)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.row, error.column) == (3, "age")


def test_arrow_maps_lists_and_vectors():
    records = [{"a": 1.0, "b": 2.0}, {}, {"c": 3.0}]
    maps = pa.array(records, pa.map_(pa.string(), pa.float64()))
    for fitted in (DictVectorizer().fit(records), FeatureHasher(8)):
        for column in (maps, maps.to_pandas()):
            assert_same(
                ct.features.from_sklearn(fitted).transform(column), fitted.transform(records)
            )
    tokens, hasher = [["a", "b"], []], FeatureHasher(8, input_type="string")
    for column in (pa.chunked_array([tokens]), pl.Series(tokens)):
        assert_same(ct.features.from_sklearn(hasher).transform(column), hasher.transform(tokens))
    rows = [[1.0, 2.0], [0.0, 5.0]]
    scaler = pre.StandardScaler().fit(rows)
    vectors = [{"type": 1, "size": None, "indices": None, "values": rows[0]}]
    vectors.append({"type": 0, "size": 2, "indices": [1], "values": [5.0]})
    featurizer = ct.features.from_sklearn(scaler)
    for column in (pa.array(rows), pa.array(vectors), pl.Series(rows), pd.Series(rows)):
        assert_same(featurizer.transform(column), scaler.transform(rows))
    with pytest.raises(ct.features.CellError, match=r"inputs\[1\] is null"):
        featurizer.transform(pa.array([rows[0], None]))
