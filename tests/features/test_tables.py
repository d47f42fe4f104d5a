import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, MaxAbsScaler, Normalizer, OneHotEncoder, OrdinalEncoder

import ctensor as ct
from features.matching import assert_matches, assert_same


def people(rng, rows):
    def skewed(values):
        return [values[i] for i in rng.geometric(0.45, rows).clip(max=len(values)) - 1]

    return pd.DataFrame(
        {
            "city": skewed(["Oslo", "Lima", None, "Zürich", "Pune", "Agra"]),
            "mixed": pd.Series(skewed(["b", None, "a", float("nan"), "c"]), dtype=object),
            "floor": skewed([3, 1, 2, 2**40, -5]),
            "score": skewed([0.5, 0.1, 2.0, np.nan]),
            "member": skewed([True, False]),
            "grade": pd.Categorical(skewed(["x", "z", "y", None])),
            "count": pd.array(skewed([1, None, 2]), dtype="Int64"),
        }
    )


@pytest.mark.filterwarnings("ignore:.*unknown categories")
@pytest.mark.parametrize("handle_unknown", ["ignore", "infrequent_if_exist", "warn"])
@pytest.mark.parametrize("drop", [None, "first", "if_binary"])
@pytest.mark.parametrize(
    "grouping", [{}, {"min_frequency": 4}, {"max_categories": 2}, {"max_categories": 1}], ids=str
)
def test_one_hot(rng, handle_unknown, drop, grouping):
    encoder = OneHotEncoder(handle_unknown=handle_unknown, drop=drop, **grouping)
    assert_matches(encoder.fit(people(rng, 16)), people(rng, 100))


GAPS = {
    "None": pd.DataFrame({"x": ["b", None]}, dtype=object),
    "NaN": pd.DataFrame({"x": ["b", np.nan]}, dtype=object),
    "NA": pd.DataFrame({"x": pd.array(["b", None], dtype="string")}),
    "Arrow in pandas": pd.DataFrame({"x": pd.array(["b", None], dtype="string[pyarrow]")}),
    "categorical": pd.DataFrame({"x": pd.Categorical(["b", None])}),
    "Arrow": pa.table({"x": ["b", None]}),
    "dictionary": pa.table({"x": pa.array(["b", None]).dictionary_encode()}),
    "polars": pl.DataFrame({"x": ["b", None]}, {"x": pl.Categorical}),
    "bytes": pa.table({"x": [b"b", None]}),
    "JSON": [{"x": "b"}, {"x": None}],
    "masked": np.ma.array([["b"], ["a"]], mask=[[0], [1]]),
}


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize(
    "estimator",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OrdinalEncoder(),
        make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore")),
        make_pipeline(SimpleImputer(missing_values=None, strategy="constant"), OneHotEncoder()),
    ],
    ids=["one-hot", "ordinal", "imputed", "None imputed"],
)
def test_every_kind_of_gap_means_the_one_that_was_trained(estimator, gap):
    trained = pd.DataFrame({"x": ["a", "b", gap]}, dtype=object)
    if gap is not None and estimator.get_params().get("simpleimputer__missing_values", 0) is None:
        trained = trained.fillna("a")  # such an imputer refuses NaN
        estimator.fit(pd.concat([trained, GAPS["None"]]))
        expected = estimator.transform(GAPS["None"])
    else:
        expected = estimator.fit(trained).transform(trained[1:])
    featurizer = ct.features.from_sklearn(estimator)
    for table in GAPS.values():
        assert_same(featurizer.transform(table), expected)


@pytest.mark.parametrize("imputer", ["passthrough", SimpleImputer(strategy="constant")])
def test_none_and_nan_differ_where_both_were_trained(imputer):
    trained = pd.DataFrame({"x": ["a", None, np.nan]}, dtype=object)
    assert_matches(make_pipeline(imputer, OneHotEncoder()).fit(trained), trained)


def test_large_integers_beside_a_null_keep_their_digits():
    ids = [2**60, 2**60 + 1]
    encoder = OneHotEncoder(handle_unknown="ignore").fit(pd.DataFrame({"id": ids}))
    column = [ids[1], None]
    for table in (pa.table, pl.DataFrame, lambda data: pd.DataFrame(data, dtype="Int64")):
        X = ct.features.from_sklearn(encoder).transform(table({"id": column}))
        assert X.toarray().tolist() == [[0, 1], [0, 0]]


def test_a_column_of_the_wrong_type_is_no_unknown_category():
    frame = pd.DataFrame({"zip": ["007", "010"], "floor": [1, 2]})
    featurizer = ct.features.from_sklearn(OneHotEncoder(handle_unknown="ignore").fit(frame))
    with pytest.raises(ValueError, match="row 1 of column 'zip' is 7, expected text"):
        featurizer.transform({"zip": ["new", 7], "floor": [1, 2]})
    with pytest.raises(ValueError, match="row 0 of column 'floor' is '1', expected a number"):
        featurizer.transform({"zip": "007", "floor": "1"})


@pytest.mark.parametrize("trained", [["2020-01-01", "x"], [20200101, 0]])
@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("ns")])
def test_a_date_is_no_unknown_category(trained, kind):
    encoder = OneHotEncoder(handle_unknown="ignore").fit(pd.DataFrame({"day": trained}))
    with pytest.raises(ValueError, match=r"row 0 of column 'day' is .* as in training"):
        ct.features.from_sklearn(encoder).transform(pa.table({"day": pa.array([0], kind)}))


SCALE_PRICE = make_column_transformer((MaxAbsScaler(), ["price"]), remainder="passthrough")


@pytest.mark.filterwarnings("ignore:pandas.DataFrame with sparse columns")
@pytest.mark.parametrize("first", [MaxAbsScaler(), SCALE_PRICE])
def test_a_partly_sparse_frame_stays_sparse_and_has_the_bits_of_a_dense_one(rng, first):
    frame = pd.DataFrame({"price": rng.random(3000, "f4"), "shop": np.arange(3000) % 300})
    frame = pd.get_dummies(frame, columns=["shop"], sparse=True, dtype="f4")
    fitted = make_pipeline(first, MaxAbsScaler(), Normalizer()).fit(frame)
    featurizer = ct.features.from_sklearn(fitted)
    tracemalloc.start()
    X = featurizer.transform(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(X, fitted.transform(frame))
    assert peak < frame.size * 2
    frame.loc[2999, "price"] = np.inf
    with pytest.raises(ValueError, match="row 2999 of column 'price' is inf"):
        featurizer.transform(frame)


def test_given_categories_and_drops():
    encoder = OneHotEncoder(categories=[["z", "a", "m"], [1, 2]], drop=["a", 2], dtype=np.uint8)
    rows = [["m", 1], ["a", 2], ["z", 1.0], ["z", True]]
    assert_matches(encoder.fit(rows), rows)


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", ">f8", "bool", "U3", "S3", "O"])
def test_arrays_of_categories(rng, dtype):
    table = np.asfortranarray(rng.integers(0, 4, (30, 3)).astype(dtype))
    assert_matches(OneHotEncoder(sparse_output=False).fit(table), table[::-2])


TABLES = {
    "reordered, with more": lambda frame: frame[frame.columns[::-1]].assign(other=0),
    "unnamed": lambda frame: frame.set_axis(range(3), axis=1),
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "polars": pl.from_pandas,
    "column of dicts": lambda frame: pa.array(frame.to_dict("records"), from_pandas=True),
    "dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_records(),
    "rows": lambda frame: frame.to_numpy().tolist(),
    "row iterator": lambda frame: frame.itertuples(index=False),
    "array": lambda frame: frame.to_numpy(),
}


@pytest.mark.parametrize("table", TABLES)
def test_kinds_of_table(rng, table):
    frame = people(rng, 40).fillna({"city": "none"})[["city", "floor", "score"]]
    encoder = OneHotEncoder().fit(frame)
    actual = ct.features.from_sklearn(encoder).transform(TABLES[table](frame))
    assert_same(actual, encoder.transform(frame))


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ([["a", 1], ["c", 1]], ValueError, r"row 1 of column 'x' .* category 'c', .* \['a', 'b'\]"),
        (
            {"x": ["a"], "y": [np.nan]},
            ValueError,
            "row 0 of column 'y' is the unknown category nan",
        ),
        ([[["a"], 1]], TypeError, "row 0 of column 'x' .* expected a category"),
        ([["a", 1], ["a"]], ValueError, r"inputs\[1\] is \['a'\], expected a row of 2 values"),
        ([{"x": "a", "y": 1}, {"x": "b"}], ValueError, r"inputs\[1\] .* with the key 'y'"),
        (["ab"], ValueError, r"inputs\[0\] is 'ab', expected a row"),
        ("ab", TypeError, "single string"),
        (np.zeros((1, 3)), ValueError, r"shape \(1, 3\), expected a table of 2 columns"),
        (pd.Series(["a", 1]), ValueError, r"shape \(2,\)"),
        ({"x": ["a"], "Y": [1]}, ValueError, "no column 'y': rename its column 'Y'"),
        ({"x": ["a"], "y": [1, 2]}, ValueError, "differ in length: {'x': 1, 'y': 2}"),
        (pd.DataFrame([["a", 1, 2]], columns=[*"xyy"]), ValueError, "several columns named 'y'"),
    ],
)
def test_bad_tables(inputs, error, message):
    encoder = OneHotEncoder().fit(pd.DataFrame({"x": ["a", "b"], "y": [1, 2]}))
    with pytest.raises(error, match=message):
        ct.features.from_sklearn(encoder).transform(inputs)


def test_a_list_of_dicts_is_a_table():
    frame = pd.DataFrame({"x": ["a", "b"], "y": [1, 2]})
    encoder = OneHotEncoder().fit(frame)
    rows = [{"y": 1, "x": "a", "unused": None}, {"x": "b", "y": 2}]
    featurizer = ct.features.from_sklearn(encoder)
    assert_same(featurizer.transform(rows), encoder.transform(frame))
    assert_same(featurizer.transform(rows[0]), encoder.transform(frame[:1]))
    with pytest.raises(ValueError, match="training had no column names"):
        ct.features.from_sklearn(OneHotEncoder().fit(frame.to_numpy())).transform(rows[1])


@pytest.mark.parametrize("handle_unknown", ["ignore", "infrequent_if_exist", "warn"])
@pytest.mark.parametrize("drop", [None, "first"])
def test_unknown_categories_warn_when_scikit_learn_does(handle_unknown, drop):
    encoder = OneHotEncoder(handle_unknown=handle_unknown, drop=drop).fit([["a"], ["b"]])
    counts = []
    for transformer in (encoder, ct.features.from_sklearn(encoder)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            transformer.transform([["c"]])
        counts.append(len(caught))
    assert counts[0] == counts[1]


NUMERIC = [
    Normalizer("l1"),
    Normalizer("l2"),
    Normalizer("max"),
    MaxAbsScaler(),
    Binarizer(),
    Binarizer(threshold=0.1),
    TfidfTransformer(),
    TfidfTransformer(use_idf=False, norm="l1"),
]


@pytest.mark.parametrize("transformer", NUMERIC, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_numbers(rng, transformer, dtype):
    numbers = rng.choice([0, 0, 0, 0.1, -4, 2, 3.5], (20, 9)).astype(dtype)
    numbers[3], numbers[:, 2] = 0, 0
    transformer.fit(numbers[:5])
    for kind in (np.asarray, pd.DataFrame, sp.csr_array, sp.csc_matrix, np.ndarray.tolist):
        featurizer = assert_matches(transformer, kind(numbers))
    assert_same(featurizer.transform(ct.Tensor(numbers)), transformer.transform(numbers))
    expected = transformer.transform(sp.csr_array(numbers))
    assert_same(featurizer.transform(ct.sparse(numbers)), expected)


def test_clipping_and_nan_in_a_scaler():
    scaler = MaxAbsScaler(clip=True).fit([[1.0, -2.0]])
    for kind in (np.array, sp.csr_array):
        assert_matches(scaler, kind([[3.0, np.nan], [0.5, -9.0]]))


def test_duplicates_add_up_and_stored_zeros_are_absent():
    matrix = ct.SparseTensor.csr(np.array([1.0, 0.0, 99.5]), [2, 0, 2], [0, 3], (1, 3))
    tfidf = TfidfTransformer(sublinear_tf=True, use_idf=False, norm=None).fit(np.ones((1, 3)))
    actual = ct.features.from_sklearn(tfidf).transform(matrix)
    assert_same(actual, tfidf.transform([[0, 0, 100.5]]))
    assert matrix.values.tolist() == [1, 0, 99.5]


@pytest.mark.parametrize(
    ("transformer", "inputs", "error", "message"),
    [
        (Normalizer(), [[1, 2], [3, np.nan]], ValueError, "row 1 of column 1 is nan"),
        (Binarizer(), [[None, 2]], ValueError, "row 0 of column 0 is nan"),
        (MaxAbsScaler(), [[1, -np.inf]], ValueError, "row 0 of column 1 is -inf"),
        (Normalizer(), [[1, "x"]], TypeError, "row 0 of column 1 is 'x', expected a real"),
        (Normalizer(), {"a": [1], "b": np.array(["x"])}, TypeError, "column 1 is 'x'"),
        (Normalizer(), sp.csr_array([[1j, 0]]), TypeError, "real numbers, not complex128"),
        (Normalizer(), sp.csr_array((1, 3)), ValueError, "expected a table of 2 columns"),
    ],
)
def test_bad_numbers(transformer, inputs, error, message):
    with pytest.raises(error, match=message):
        ct.features.from_sklearn(transformer.fit([[1, 2]])).transform(inputs)
