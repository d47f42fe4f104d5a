import sysconfig
from collections import Counter, OrderedDict
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction import DictVectorizer, FeatureHasher

import ctensor as ct
from features.matching import PROSE, assert_matches, assert_same

RECORDS = [
    {"city": "Zürich", "age": 41, "height": 1.7, "member": True, "zero": 0},
    {},
    {"city": "Oslo", "age": -1, "n" * 70_000: np.float32(0.5), 7: "seven", "city=Oslo": 2},
    OrderedDict(city=np.str_("Lima"), age=np.int64(3), share=Fraction(1, 4), cost=Decimal("1.5")),
    MappingProxyType({"height": -1.0, "": ""}),
    *(Counter(text.split()) for text in PROSE[:5]),
]


@pytest.mark.parametrize("options", [{}, {"n_features": 5}, {"alternate_sign": False}], ids=str)
def test_hashed_dicts_pairs_and_strings(options):
    assert_matches(FeatureHasher(**options), [*RECORDS, {b"raw\xff": 2}])
    pairs = [[*record.items(), ["age", 2], ("age", 0.5)] for record in RECORDS]
    assert_matches(FeatureHasher(input_type="pair", **options), pairs)
    words = [text.split() for text in PROSE[:5]] + [(), {"set"}, np.array(["a", "b", "a"])]
    assert_matches(FeatureHasher(input_type="string", dtype=np.int32, **options), words)
    assert_matches(
        FeatureHasher(input_type="string", **options), np.array([["a", "b"], ["c", "c"]])
    )


@pytest.mark.parametrize(
    "options", [{}, {"separator": " → ", "sort": False}, {"sparse": False, "dtype": np.float32}]
)
def test_dict_vectorizer(options):
    more = [{"tags": ["a", "b", "a"], "age": None}, {"tags": np.array(["b"]), "\ud800": 1}]
    vectorizer = DictVectorizer(**options).fit(RECORDS[:7] + more)
    assert_matches(vectorizer, [*RECORDS, *more, {"tags": {"c", "a"}, 5: 1.0}])


def test_names_that_are_not_text():
    records = [{1: 2.0, ("pair", ("a", 2)): 3, None: 4, b"raw": 5, "1": 6, np.int64(9): 7, 0.5: 8}]
    assert_matches(DictVectorizer(sort=False).fit(records), [*records, {1.0: 9, 2: 1}])


def test_a_restricted_vocabulary():
    assert_matches(DictVectorizer().fit(RECORDS).restrict([5, 1, 9], indices=True), RECORDS)


@given(
    st.lists(
        st.dictionaries(
            st.text("ab=é", max_size=20), st.integers(-3, 3) | st.text("ab", max_size=2)
        ),
        min_size=1,
        max_size=5,
    )
)
def test_random_records(records):
    for fitted in FeatureHasher(11), DictVectorizer().fit([*records[1:], {"a": 1}]):
        assert_same(ct.features.from_sklearn(fitted).transform(records), fitted.transform(records))


@pytest.mark.parametrize("container", [iter, np.array, pd.Series, pa.array])
def test_containers(container):
    records = [{"city": "Oslo", "age": 3}, {"city": "Lima", "age": 4}]
    featurizer = ct.features.from_sklearn(vectorizer := DictVectorizer().fit(records))
    assert_same(featurizer.transform(container(records)), vectorizer.transform(records))


def test_a_null_in_a_struct_is_an_absent_key_to_a_hasher():
    records, hasher = [{"city": "Oslo", "age": 3}, {"age": 4}, {}], FeatureHasher(16)
    actual = ct.features.from_sklearn(hasher).transform(pa.array(records))
    assert_same(actual, hasher.transform(records))


def test_one_dict_is_one_record():
    assert_matches(DictVectorizer().fit(RECORDS), RECORDS[0])


class Failing:
    def __float__(self):
        raise ZeroDivisionError("mine")


@pytest.mark.parametrize(
    ("input_type", "record", "error", "message"),
    [
        ("dict", None, TypeError, r"inputs\[1\] is None, expected a dict"),
        ("dict", {"age": None}, TypeError, r"inputs\[1\] has None for 'age', expected a number"),
        ("dict", {3: 1}, TypeError, r"inputs\[1\] has the name 3, expected a str"),
        ("dict", {"age": 10**400}, OverflowError, "too large"),
        ("dict", {"age": Failing()}, ZeroDivisionError, "mine"),
        ("pair", [("a", 1, 2)], TypeError, r"inputs\[1\] holds \('a', 1, 2\), expected a \(name"),
        ("pair", ["ab"], TypeError, r"inputs\[1\] holds 'ab'"),
        ("pair", 5, TypeError, r"inputs\[1\] is 5, expected a list of pairs"),
        ("string", "word", TypeError, r"inputs\[1\] is 'word', expected a list of str"),
        ("string", [None], TypeError, r"inputs\[1\] has the name None"),
        (None, {"tags": [1]}, TypeError, r"inputs\[1\] has \[1\] for 'tags'"),
        (None, {"tags": {"a": "b"}}, TypeError, r"inputs\[1\] has {'a': 'b'} for 'tags'"),
        (None, {"when": object()}, TypeError, r"inputs\[1\] has <object.* for 'when'"),
    ],
)
def test_bad_records(input_type, record, error, message):
    fitted = FeatureHasher(input_type=input_type) if input_type else DictVectorizer().fit(RECORDS)
    with pytest.raises(error, match=message):
        ct.features.from_sklearn(fitted).transform([{}, record])


def test_a_value_that_empties_the_batch_does_no_harm():
    class Vandal:
        def __float__(self):
            records[0].clear()
            records.clear()
            return 2.0

    records = [{str(10**30): Vandal(), "b": 1}, {"c": 3}]
    matrix = ct.features.from_sklearn(FeatureHasher(alternate_sign=False)).transform(records)
    reads_a_copy = sysconfig.get_config_var("Py_GIL_DISABLED")
    assert matrix.values.tolist() == ([1, 2, 3] if reads_a_copy else [2, 3])
