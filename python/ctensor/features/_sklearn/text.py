"""Recipes of the text vectorizers."""

from typing import Any

from ctensor.features._sklearn.common import (
    _COUNTS,
    _check_dtype,
    _fitted,
    _followed_by,
    _norm_steps,
    _recipe,
    _refuse,
    _scale_columns,
)
from ctensor.features._stage import Recipe, pack_terms


def _documents(vectorizer: Any, width: int, vocabulary: Recipe | None) -> Recipe:
    for option in ("preprocessor", "tokenizer", "analyzer", "strip_accents"):
        if callable(getattr(vectorizer, option)):
            raise _refuse(vectorizer, option, "a Python function cannot be saved or run in C")
    if vectorizer.input != "content":
        raise _refuse(vectorizer, "input", "read the files, and pass their contents")
    if vectorizer.analyzer not in ("word", "char", "char_wb"):
        raise _refuse(vectorizer, "analyzer", "expected 'word', 'char' or 'char_wb'")
    words = vectorizer.analyzer == "word"
    if words and not isinstance(vectorizer.token_pattern, str):
        raise _refuse(vectorizer, "token_pattern", "expected a str")
    min_n, max_n = map(int, vectorizer.ngram_range)
    if not 1 <= min_n <= max_n < 2**31:
        raise _refuse(vectorizer, "ngram_range", "expected 1 <= min_n <= max_n < 2^31")
    stop_words = vectorizer.get_stop_words() if words else None
    return _recipe(
        "documents",
        width,
        vectorizer.dtype,
        steps=[{"name": "ones"}] if vectorizer.binary else [],
        encoding=vectorizer.encoding,
        decode_error=vectorizer.decode_error,
        lowercase=bool(vectorizer.lowercase),
        strip_accents=vectorizer.strip_accents or None,
        analyzer=vectorizer.analyzer,
        token_pattern=vectorizer.token_pattern if words else None,
        stop_words=pack_terms(sorted(stop_words, key=str)) if stop_words else None,
        ngram_range=[min_n, max_n],
        vocabulary=vocabulary,
        alternate_sign=bool(getattr(vectorizer, "alternate_sign", False)),
    )


def _hashing_vectorizer(vectorizer: Any, width: int | None) -> Recipe:
    if not vectorizer.binary:
        _check_dtype(vectorizer, _COUNTS)
    recipe = _documents(vectorizer, vectorizer.n_features, None)
    return _followed_by(recipe, _norm_steps(vectorizer))


def _count_vectorizer(vectorizer: Any, width: int | None) -> Recipe:
    if not vectorizer.binary:
        _check_dtype(vectorizer, _COUNTS)
    if vectorizer.vocabulary is None:
        _fitted(vectorizer, "vocabulary_")
    terms = vectorizer.get_feature_names_out()
    return _documents(vectorizer, len(terms), pack_terms(terms))


def _tfidf_steps(transformer: Any) -> list[Recipe]:
    steps: list[Recipe] = [{"name": "sublinear"}] if transformer.sublinear_tf else []
    if hasattr(transformer, "idf_"):
        steps.append(_scale_columns(transformer.idf_))
    return steps + _norm_steps(transformer)


def _tfidf_vectorizer(vectorizer: Any, width: int | None) -> Recipe:
    # The inner transformer is what runs, even if the vectorizer's options were changed after fit.
    steps = _tfidf_steps(_fitted(vectorizer, "_tfidf"))
    return _followed_by(_count_vectorizer(vectorizer, width), steps)
