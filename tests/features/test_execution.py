"""Threads, memory and Ctrl-C, and the extension's own checks on its settings."""

import itertools
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.preprocessing import Normalizer, OneHotEncoder

import ctensor as ct
from ctensor import _ctensor
from ctensor.features._alphabet import alphabet
from features.matching import AWKWARD, PROSE, assert_same

DOCUMENTS = AWKWARD + PROSE + [""] * 20
RECORDS = [dict(Counter(document.split())) for document in DOCUMENTS]
TABLE = np.random.default_rng(0).integers(0, 4, (3000, 12))

CASES = {
    "words": (TfidfVectorizer(ngram_range=(1, 2), stop_words="english"), DOCUMENTS),
    "characters": (HashingVectorizer(analyzer="char", strip_accents="unicode"), DOCUMENTS),
    "char_wb": (HashingVectorizer(analyzer="char_wb"), DOCUMENTS),
    "pattern": (CountVectorizer(token_pattern=r"\S+"), DOCUMENTS),
    "dicts": (DictVectorizer(), RECORDS),
    "hashed dicts": (FeatureHasher(), RECORDS),
    "categories": (OneHotEncoder(), TABLE),
    "numbers": (Normalizer(), TABLE),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    estimator, inputs = CASES[request.param]
    return estimator.fit(inputs), inputs


def contents(matrix):
    return [array.tobytes() for array in (matrix.values, *matrix.indices.values())]


def test_any_number_of_threads_gives_the_same_bits(case):
    fitted, inputs = case
    featurizer, results = ct.features.from_sklearn(fitted), []
    for threads in (1, 2, 7):
        ct.set_num_threads(threads)
        results.append(featurizer.transform(inputs))
    assert_same(results[0], fitted.transform(inputs))
    with ThreadPoolExecutor(32) as pool:
        results += pool.map(featurizer.transform, [inputs] * 32)
    assert all(contents(result) == contents(results[0]) for result in results)


def test_the_first_bad_row_is_reported_at_any_thread_count():
    numbers = TABLE.astype(float)
    numbers[[1700, 2900], 5] = np.nan
    ct.set_num_threads(4)
    with pytest.raises(ValueError, match="row 1700 of column 5 is nan"):
        ct.features.from_sklearn(Normalizer().fit(TABLE)).transform(ct.sparse(numbers))


def fail_each_allocation(call):
    """Returns how many allocations `call` makes, having checked that each may fail."""
    live = _ctensor._live_allocations()
    for count in itertools.count():
        _ctensor._fail_allocation_after(count)
        try:
            call()
            failed = False
        except MemoryError:
            failed = True
        finally:
            was_reached = _ctensor._fail_allocation_after(-1) < 0
        assert (failed, _ctensor._live_allocations()) == (was_reached, live)
        if not failed:
            return count


@pytest.mark.parametrize("threads", [1, 2])
def test_any_allocation_may_fail_in_transform(case, threads):
    fitted, inputs = case
    featurizer = ct.features.from_sklearn(fitted)
    ct.set_num_threads(threads)
    batch = inputs if isinstance(inputs, np.ndarray) else inputs[7:24]
    assert fail_each_allocation(lambda: featurizer.transform(batch)) > 5


def test_any_allocation_may_fail_in_load(tmp_path):
    ct.features.from_sklearn(CountVectorizer().fit(AWKWARD)).save(tmp_path / "file")
    assert fail_each_allocation(lambda: ct.features.load(tmp_path / "file")) > 5


def test_one_large_document():
    text = "Καλημέρα ΣΑΣ, hello World " * 50_000
    vectorizer = CountVectorizer(vocabulary=["σας", "hello world", "ε"], ngram_range=(1, 2))
    assert ct.features.from_sklearn(vectorizer).transform([text]).values.tolist() == [50_000] * 2
    vectorizer = CountVectorizer(analyzer="char").fit([text[:26]])
    assert_same(
        ct.features.from_sklearn(vectorizer).transform([text]),
        vectorizer.transform([text[:26]]) * 50_000,
    )


@pytest.mark.parametrize(
    ("vectorizer", "documents"),
    [
        (HashingVectorizer(n_features=8), [PROSE[0] * 200] * 100_000),
        (CountVectorizer(vocabulary=["absent"]), ["." * 500_000] * 500_000),
        (CountVectorizer(vocabulary=["a"], analyzer="char", ngram_range=(1, 5000)), ["b" * 10**5]),
    ],
    ids=["many documents", "no tokens", "one document"],
)
@pytest.mark.posix
def test_a_signal_stops_a_long_call(vectorizer, documents):
    """Each of these would run for most of a minute or more."""
    featurizer = ct.features.from_sklearn(vectorizer)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            featurizer.transform(documents)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert time.process_time() - start < 5


def test_the_extension_checks_what_could_lead_it_astray():
    output, hashing = (4, (), False, False), (None, False)
    with pytest.raises(ValueError, match="column 4, expected 0 to 3"):
        _ctensor._one_hot(np.array([4], np.int32), 1, output)
    with pytest.raises(ValueError, match="column 1, expected 2 to 3"):
        _ctensor._one_hot(np.array([1, 1], np.int32), 2, output)
    with pytest.raises(ValueError, match=r"shape \(1, 5\), expected 4 columns"):
        _ctensor._reweigh(ct.sparse(np.ones((1, 5))), output)
    with pytest.raises(OverflowError, match="2147483648 bytes is over the limit"):
        _ctensor._build_lexicon(np.empty(2**31, np.uint8), np.array([1]))
    analyzer = ("characters", 1, 1, None, True, alphabet(True, None, False)[0], b"")
    with pytest.raises(ValueError, match="outside the alphabet"):
        _ctensor._vectorize_documents(["É"], str, analyzer, hashing, output)
