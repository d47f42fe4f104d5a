"""Recipes of the text vectorizers."""

from typing import Any

import numpy as np

from ctensor.features._sklearn.common import (
    _COUNTS,
    _REFUSE_NAN,
    Reader,
    _check_dtype,
    _fitted,
    _followed_by,
    _input_columns,
    _norm_steps,
    _recipe,
    _refuse,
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
    recipe = _recipe(
        "documents",
        width,
        vectorizer.dtype,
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
    return (
        {**recipe, "steps": [{"name": "ones"}, *recipe["steps"]]} if vectorizer.binary else recipe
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
        steps.append({"name": "scale_columns", "factors": transformer.idf_.astype(np.float64)})
    return steps + _norm_steps(transformer)


def _tfidf_vectorizer(vectorizer: Any, width: int | None) -> Recipe:
    # The inner transformer is what runs, even if the vectorizer's options were changed after fit.
    steps = _tfidf_steps(_fitted(vectorizer, "_tfidf"))
    return _followed_by(_count_vectorizer(vectorizer, width), steps)


def _tfidf_transformer(transformer: Any, width: int | None) -> Recipe:
    if transformer.use_idf:
        width = len(_fitted(transformer, "idf_"))
    columns = _input_columns(transformer, width)
    start = [{"name": "to_float", "float32": None}, {"name": "to_sparse"}, _REFUSE_NAN]
    steps = start + _tfidf_steps(transformer)
    return _recipe("numbers", columns["input_width"], steps=steps, **columns)


READERS: dict[str, Reader] = {
    "HashingVectorizer": _hashing_vectorizer,
    "CountVectorizer": _count_vectorizer,
    "TfidfVectorizer": _tfidf_vectorizer,
    "TfidfTransformer": _tfidf_transformer,
}
