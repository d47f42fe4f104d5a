import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.pipeline import make_pipeline
from sklearn.utils import murmurhash3_32

import ctensor as ct
from features.matching import AWKWARD, PROSE, assert_matches, assert_same

DOCUMENTS = PROSE[:12] + AWKWARD

ANALYSES = [
    {},
    {"lowercase": False},
    {"strip_accents": "unicode"},
    {"strip_accents": "ascii"},
    {"strip_accents": "unicode", "lowercase": False},
    {"ngram_range": (1, 2)},
    {"ngram_range": (2, 4), "stop_words": "english"},
    {"stop_words": ["cat", "crème", "y" * 16]},
    {"binary": True},
    {"analyzer": "char"},
    {"analyzer": "char", "ngram_range": (2, 4), "strip_accents": "unicode"},
    {"analyzer": "char_wb"},
    {"analyzer": "char_wb", "ngram_range": (2, 5)},
    {"analyzer": "char_wb", "ngram_range": (5, 7), "strip_accents": "ascii"},
    {"token_pattern": r"(?u)\b\w+\b", "ngram_range": (1, 2)},
    {"token_pattern": r"\w{2,}"},
    {"token_pattern": r"[^,;]+", "ngram_range": (1, 2), "strip_accents": "unicode"},
    {"token_pattern": r"(\w*)'s|cat", "ngram_range": (1, 3)},
    {"token_pattern": r"(?a)\b\w\w+\b", "stop_words": "english", "strip_accents": "ascii"},
]


@pytest.mark.parametrize("options", ANALYSES, ids=str)
@pytest.mark.parametrize("vectorizer", [HashingVectorizer, CountVectorizer])
def test_analyses(vectorizer, options):
    assert_matches(vectorizer(**options).fit(DOCUMENTS[6:]), DOCUMENTS)


@pytest.mark.parametrize("n_features", [1, 2, 7, 1000, 2**18, 2**23, 2**31 - 1])
@pytest.mark.parametrize(
    "options",
    [{"norm": None}, {"norm": "l1", "alternate_sign": False}, {"binary": True, "dtype": "float32"}],
    ids=str,
)
def test_hashing_widths_and_signs(n_features, options):
    assert_matches(HashingVectorizer(n_features=n_features, **options), [*DOCUMENTS, str(PROSE)])


@pytest.mark.parametrize("n_features", [1000, 2**18])
def test_the_hash_whose_magnitude_overflows(n_features):
    word = "imvauxgv"
    assert murmurhash3_32(word) == -(2**31)
    assert_matches(HashingVectorizer(n_features=n_features), [word])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sublinear_tf": True, "norm": "l1"},
        {"use_idf": False, "norm": None},
        {"smooth_idf": False, "binary": True, "dtype": np.float32},
        {"min_df": 2, "max_df": 0.5, "max_features": 100, "ngram_range": (1, 2)},
        {"vocabulary": ["the", "cat", "", "the cat", "x" * 15, "w" * 200], "ngram_range": (1, 2)},
    ],
    ids=str,
)
def test_tfidf(options):
    assert_matches(TfidfVectorizer(**options).fit(PROSE[5:] + AWKWARD), DOCUMENTS)


def test_hashing_then_tfidf():
    hashing = HashingVectorizer(n_features=2**12, alternate_sign=False, norm=None)
    pipeline = make_pipeline(hashing, TfidfTransformer(sublinear_tf=True))
    assert_matches(pipeline.fit(PROSE), DOCUMENTS)


def test_a_given_vocabulary_needs_no_fit():
    assert_matches(CountVectorizer(vocabulary={"hat": 1, "cat": 0}), AWKWARD)


def test_a_large_vocabulary_finds_each_term_and_no_other():
    terms = [f"{'long_' * (i % 5)}t{i}" for i in range(60_000)]
    featurizer = ct.features.from_sklearn(CountVectorizer(vocabulary=terms[::2]))
    found = featurizer.transform(terms).indices
    np.testing.assert_array_equal(found["inner_indices"], np.arange(30_000))
    np.testing.assert_array_equal(np.diff(found["outer_indices"]), [1, 0] * 30_000)


@pytest.mark.parametrize("strip_accents", [None, "unicode", "ascii"])
def test_every_code_point_is_folded_and_classed_as_by_python(strip_accents):
    codes = np.r_[:0xD800, 0xE000 : sys.maxunicode + 1].astype("<u4")
    documents = [part.tobytes().decode("utf-32-le") for part in np.array_split(codes, 4000)]
    for options in ({}, {"analyzer": "char_wb", "ngram_range": (300, 300)}):
        vectorizer = HashingVectorizer(strip_accents=strip_accents, norm=None, **options)
        assert_matches(vectorizer, documents)


def test_every_code_point_affects_a_final_sigma_as_in_python():
    characters = [c for c in map(chr, range(sys.maxunicode + 1)) if not "\ud800" <= c <= "\udfff"]
    documents = [
        f"Σ {before}".join(characters[start : start + 500])
        for start in range(0, len(characters), 500)
        for before in ("", "a")
    ]
    sigmas = CountVectorizer(analyzer="char", vocabulary=["ς"])
    counts = ct.features.from_sklearn(sigmas).transform(documents).toarray()[:, 0]
    assert counts.tolist() == [document.lower().count("ς") for document in documents]


@pytest.mark.parametrize("analyzer", ["word", "char"])
def test_lone_surrogates(analyzer):
    documents = ["broken \ud83d emoji\udc00here", "\ud83d\ude00"]
    assert_matches(CountVectorizer(analyzer=analyzer).fit(documents), documents)


@settings(max_examples=150)
@given(
    st.lists(st.text(" \t\u2003aAb_1'.éΣİ\u0301中😀ﬁ", max_size=90), min_size=1, max_size=4),
    st.sampled_from(["word", "char", "char_wb"]),
    st.sampled_from([None, "unicode", "ascii"]),
    st.booleans(),
    st.lists(st.integers(1, 6), min_size=2, max_size=2).map(sorted).map(tuple),
)
def test_random_text(documents, analyzer, strip_accents, lowercase, ngram_range):
    vectorizer = HashingVectorizer(
        analyzer=analyzer, strip_accents=strip_accents, lowercase=lowercase, ngram_range=ngram_range
    )
    actual = ct.features.from_sklearn(vectorizer).transform(documents)
    assert_same(actual, vectorizer.transform(documents))


CONTAINERS = {
    "tuple": tuple,
    "generator": lambda documents: (document for document in documents),
    "bytes": lambda documents: [document.encode() for document in documents],
    "numpy str": np.array,
    "numpy object": lambda documents: np.array(documents, object),
    "numpy StringDType": lambda documents: np.array(documents, np.dtypes.StringDType()),
    "numpy scalars": lambda documents: list(np.array(documents)),
    "pandas": lambda documents: pd.Series(documents, index=range(len(documents), 0, -1)),
    "pandas object": lambda documents: pd.Series(documents, dtype=object),
    "pandas string": lambda documents: pd.Series(documents, dtype="string"),
    "pandas category": lambda documents: pd.Series(documents, dtype="category"),
    "arrow": pa.array,
    "arrow slice": lambda documents: pa.array(["skipped", *documents], pa.large_string())[1:],
    "arrow chunks": lambda documents: pa.chunked_array([documents[:2], documents[2:]]),
    "arrow dictionary": lambda documents: pa.array(documents).dictionary_encode(),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container):
    vectorizer, documents = HashingVectorizer(), AWKWARD[6:11]
    actual = ct.features.from_sklearn(vectorizer).transform(CONTAINERS[container](documents))
    assert_same(actual, vectorizer.transform(documents))


def test_documents_are_not_left_larger():
    document = "é" * 1000 + str(len(PROSE))
    before = sys.getsizeof(document)
    ct.features.from_sklearn(HashingVectorizer()).transform([document])
    assert sys.getsizeof(document) == before


def test_bytes_follow_the_vectorizers_encoding():
    assert_matches(HashingVectorizer(encoding="latin-1"), [b"cr\xe8me"])
    assert_matches(HashingVectorizer(decode_error="ignore"), [b"cr\xe8me"])
    with pytest.raises(ValueError, match=r"inputs\[1\] cannot be decoded: 'utf-8'"):
        ct.features.from_sklearn(HashingVectorizer()).transform(["", b"cr\xe8me"])


@pytest.fixture(params=[r"(?u)\b\w\w+\b", r"\S+"], ids=["scanner", "re"])
def featurizer(request):
    return ct.features.from_sklearn(HashingVectorizer(token_pattern=request.param))


@pytest.mark.parametrize(
    "documents",
    [
        ["a", "b", None],
        ["a", "b", float("nan")],
        ["a", "b", np.float32("nan")],
        pd.Series(["a", "b", None]),
        pd.Series(["a", "b", None], dtype="string"),
        pa.array(["a", "b", None]),
        np.ma.array(["a", "b", "c"], mask=[0, 0, 1]),
    ],
)
def test_a_missing_document_is_refused_with_its_position(featurizer, documents):
    with pytest.raises(ValueError, match=r"inputs\[2\] is .*missing documents"):
        featurizer.transform(documents)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ("one document", TypeError, "not the single string 'one document'"),
        (b"one document", TypeError, "single string"),
        (["a", 7], TypeError, r"inputs\[1\] is 7, expected a str"),
        ([["a"]], TypeError, r"inputs\[0\] is \['a'\]"),
        (None, TypeError, "list of documents, not NoneType"),
        ({"text": ["a"]}, TypeError, "not dict"),
        ({"a", "b"}, TypeError, "not set"),
        (np.array("a"), ValueError, r"shape \(\), expected one column"),
        (pd.DataFrame({"text": ["a", "b"]}), ValueError, r"shape \(2, 1\), expected one column"),
        (pa.table({"text": ["a", "b"]}), ValueError, r"shape \(2, 1\), expected one column"),
    ],
)
def test_what_is_not_a_list_of_documents(featurizer, inputs, error, message):
    with pytest.raises(error, match=message):
        featurizer.transform(inputs)


def test_empty_documents_give_empty_rows(featurizer):
    matrix = featurizer.transform(["", " ", ""])
    assert (matrix.shape, matrix.nnz) == ((3, 2**20), 0)


def test_sublinear_tf_of_signed_hashes_is_an_error_as_in_scikit_learn():
    tfidf = TfidfTransformer(sublinear_tf=True).fit(np.ones((1, 16)))
    featurizer = ct.features.from_sklearn(make_pipeline(HashingVectorizer(n_features=16), tfidf))
    with pytest.raises(ValueError, match=r"inputs\[1\] gives .* -0\.\d+, .* sublinear_tf"):
        featurizer.transform(["", PROSE[0]])
