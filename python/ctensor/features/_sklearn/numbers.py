"""Recipes of the transformers of numbers."""

from typing import Any

from ctensor.features._sklearn.common import (
    _REFUSE_NAN,
    _fitted,
    _input_columns,
    _norm_steps,
    _recipe,
    _refuse,
    _scale_columns,
)
from ctensor.features._sklearn.text import _tfidf_steps
from ctensor.features._stage import Recipe


def _numbers(estimator: Any, width: int | None, steps: list[Recipe]) -> Recipe:
    columns = _input_columns(estimator, width)
    return _recipe("numbers", columns["input_width"], steps=steps, **columns)


def _tfidf_transformer(transformer: Any, width: int | None) -> Recipe:
    if transformer.use_idf:
        width = len(_fitted(transformer, "idf_"))
    return _numbers(transformer, width, [_REFUSE_NAN, *_tfidf_steps(transformer)])


def _normalizer(normalizer: Any, width: int | None) -> Recipe:
    return _numbers(normalizer, width, [_REFUSE_NAN, *_norm_steps(normalizer)])


def _max_abs_scaler(scaler: Any, width: int | None) -> Recipe:
    steps = [{"name": "refuse_infinity"}, _scale_columns(1 / _fitted(scaler, "scale_"))]
    clip = [{"name": "clip"}] if getattr(scaler, "clip", False) else []
    return _numbers(scaler, width, steps + clip)


def _binarizer(binarizer: Any, width: int | None) -> Recipe:
    if binarizer.threshold < 0:
        raise _refuse(binarizer, "threshold", "every zero would become 1, and the matrix dense")
    step = {"name": "binarize", "number": float(binarizer.threshold)}
    return _numbers(binarizer, width, [_REFUSE_NAN, step])


def _function_transformer(transformer: Any, width: int | None) -> Recipe:
    """Fitting turns "passthrough" into one of these."""
    if transformer.func is not None:
        raise _refuse(transformer, "func", "a Python function cannot be saved or run in C")
    return _numbers(transformer, width, [])
