"""Recipes of pipelines and unions, and the way from any estimator to its reader."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctensor.features._sklearn.categories import _dict_vectorizer, _feature_hasher, _one_hot_encoder
from ctensor.features._sklearn.common import _fitted, _followed_by, _input_columns, _recipe, _refuse
from ctensor.features._sklearn.numbers import (
    _binarizer,
    _function_transformer,
    _max_abs_scaler,
    _normalizer,
    _numbers,
    _tfidf_transformer,
)
from ctensor.features._sklearn.text import _count_vectorizer, _hashing_vectorizer, _tfidf_vectorizer
from ctensor.features._stage import Recipe

_Reader = Callable[[Any, int | None], Recipe]


def describe(estimator: Any, width: int | None = None) -> Recipe:
    """Return the recipe of `estimator`, whose input is known to have `width` columns, if given."""
    if _is(estimator, "passthrough") and width is not None:
        return _numbers(estimator, width, [])
    if reader := _reader(estimator):
        return reader(estimator, width)
    supported = ", ".join(name for name in _READERS if name != "FunctionTransformer")
    hint = "; cut a pipeline before it, as in pipeline[:-1], and export the rest to ONNX"
    raise TypeError(
        f"{type(estimator).__name__} cannot be converted, expected one of scikit-learn's "
        + supported
        + (hint if hasattr(estimator, "fit") else "")
    )


def _reader(estimator: Any) -> _Reader | None:
    kind = type(estimator)
    return _READERS.get(kind.__name__) if kind.__module__.startswith("sklearn.") else None


def _is(step: Any, word: str) -> bool:
    return isinstance(step, str) and step == word


def _only_selects(recipe: Recipe) -> bool:
    """Whether the recipe passes columns on as they are, so that they need not be numbers."""
    if recipe["kind"] != "columns" or recipe["steps"]:
        return False
    return all(part["kind"] == "numbers" and not part["steps"] for part in recipe["parts"])


def _reads_only_numbers(recipe: Recipe) -> bool:
    if recipe["kind"] == "categories":
        categories = (key for feature in recipe["features"] for key in feature["categories"])
        return all(isinstance(key, (int, float)) for key in categories)
    inner = [recipe["first"]] if recipe["kind"] == "chain" else recipe.get("parts", [])
    return recipe["kind"] not in ("documents", "records") and all(map(_reads_only_numbers, inner))


def _chain(first: Recipe, estimator: Any) -> Recipe:
    second = describe(estimator, first["width"])
    name = type(estimator).__name__
    if second.get("input_width", first["width"]) != first["width"]:
        raise ValueError(
            f"{name} was fitted on {second['input_width']} columns, "
            f"but the step before it gives {first['width']}"
        )
    if second["kind"] == "numbers":
        return _followed_by(first, second["steps"])
    if _only_selects(first):
        selection = [column for columns in first["selections"] for column in columns]
        second = _by_position(second)
        return {**first, "width": second["width"], "parts": [second], "selections": [selection]}
    if not _reads_only_numbers(second):
        raise ValueError(f"{name} cannot be matched here: the step before it gives only numbers")
    return _recipe("chain", second["width"], first=first, second=second)


def _by_position(recipe: Recipe) -> Recipe:
    """`recipe` without its column names, which are those that the step before it made up."""
    if recipe["kind"] == "chain":
        return {**recipe, "first": _by_position(recipe["first"])}
    parts = {"parts": list(map(_by_position, recipe["parts"]))} if "parts" in recipe else {}
    return {**recipe, **parts, "input_names": None}


def _does_nothing(step: Any) -> bool:
    if _reader(step) is _function_transformer:
        return step.func is None
    return step is None or _is(step, "passthrough")


def _pipeline(pipeline: Any, width: int | None) -> Recipe:
    steps = [step for _, step in pipeline.steps if not _does_nothing(step)]
    recipe = describe(steps[0], width) if steps else _numbers(pipeline, width, [])
    for step in steps[1:]:
        recipe = _chain(recipe, step)
    return recipe


def _stacked(kind: str, owner: Any, parts: dict[str, Recipe], **settings: object) -> Recipe:
    if not parts:
        raise ValueError(f"this {type(owner).__name__} drops everything, and gives no columns")
    for name, weight in (owner.transformer_weights or {}).items():
        if name in parts and weight is not None:
            if np.ndim(weight) != 0 or not math.isfinite(weight):
                raise _refuse(owner, "transformer_weights", "expected a finite number for each")
            parts[name] = _followed_by(parts[name], [{"name": "scale", "number": float(weight)}])
    width = sum(part["width"] for part in parts.values())
    return _recipe(kind, width, parts=list(parts.values()), **settings)


def _feature_union(union: Any, width: int | None) -> Recipe:
    kept = [(name, part) for name, part in union.transformer_list if not _is(part, "drop")]
    return _stacked("union", union, {name: describe(part, width) for name, part in kept})


def _column_transformer(transformer: Any, width: int | None) -> Recipe:
    parts, selections = {}, []
    for name, part, columns in _fitted(transformer, "transformers_"):
        # The only record of what names, masks, slices and callables came to select.
        positions = [int(i) for i in transformer._transformer_to_input_indices[name]]
        if positions and not _is(part, "drop"):
            parts[name] = describe(part, len(positions))
            selections.append(positions[0] if np.isscalar(columns) else positions)
    columns = _input_columns(transformer, width)
    return _stacked("columns", transformer, parts, selections=selections, **columns)


_READERS: dict[str, _Reader] = {
    "HashingVectorizer": _hashing_vectorizer,
    "CountVectorizer": _count_vectorizer,
    "TfidfVectorizer": _tfidf_vectorizer,
    "TfidfTransformer": _tfidf_transformer,
    "FeatureHasher": _feature_hasher,
    "DictVectorizer": _dict_vectorizer,
    "OneHotEncoder": _one_hot_encoder,
    "Normalizer": _normalizer,
    "MaxAbsScaler": _max_abs_scaler,
    "Binarizer": _binarizer,
    "FunctionTransformer": _function_transformer,
    "Pipeline": _pipeline,
    "FeatureUnion": _feature_union,
    "ColumnTransformer": _column_transformer,
}
