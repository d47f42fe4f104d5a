"""Recipes of pipelines and unions, and the way from any estimator to its reader."""

import math
from typing import Any

import numpy as np

from ctensor.features._sklearn import categories, numbers, text
from ctensor.features._sklearn.common import (
    Reader,
    _dense_unless,
    _fitted,
    _followed_by,
    _frame_library,
    _input_columns,
    _recipe,
    _refuse,
)
from ctensor.features._sklearn.numbers import _numbers, does_nothing
from ctensor.features._stage import Recipe


def describe(estimator: Any, width: int | None = None) -> Recipe:
    """Return the recipe of `estimator`, whose input is known to have `width` columns, if given."""
    if _is(estimator, "passthrough") and width is not None:
        return _numbers(estimator, width, [])
    if reader := _reader(estimator):
        return reader(estimator, width)
    supported = ", ".join(_READERS)
    hint = (
        ". ct.pipeline.from_sklearn exports a pipeline's other steps to ONNX, if they follow all "
        "of these and are outside any ColumnTransformer or FeatureUnion"
    )
    raise TypeError(
        f"{type(estimator).__name__} cannot be converted, expected one of scikit-learn's "
        + f"{supported} or feature selectors"
        + (hint if hasattr(estimator, "fit") else "")
    )


def is_known(estimator: Any) -> bool:
    """Whether there is a reader for its class, though that may refuse its options or its parts."""
    return _reader(estimator) is not None


def _reader(estimator: Any) -> Reader | None:
    kind = type(estimator)
    if kind.__module__.startswith("sklearn.feature_selection."):
        return numbers.selector
    return _READERS.get(kind.__name__) if kind.__module__.startswith("sklearn.") else None


def _is(step: Any, word: str) -> bool:
    return isinstance(step, str) and step == word


def _may_give_text(recipe: Recipe) -> bool:
    if any(step["name"] not in ("to_dense", "to_frame") for step in recipe["steps"]):
        return False
    if recipe["kind"] == "chain":
        return _may_give_text(recipe["first"]) and _may_give_text(recipe["second"])
    passes_on = recipe["kind"] in ("numbers", "selection", "imputer", "flatten")
    return passes_on or any(map(_may_give_text, recipe.get("parts", [])))


def _reads_only_numbers(recipe: Recipe) -> bool:
    if "features" in recipe:
        keys = (key for feature in recipe["features"] for key in feature["categories"])
        return all(isinstance(key, (int, float)) for key in keys)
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
    if not (_reads_only_numbers(second) or _may_give_text(first)):
        raise ValueError(f"{name} cannot be matched here: the step before it gives only numbers")
    return _recipe("chain", second["width"], first=first, second=second)


def _does_nothing(step: Any) -> bool:
    if _reader(step) is _READERS["FunctionTransformer"]:
        return does_nothing(step) and not (step.func is None and _as_frame(step))
    return step is None or _is(step, "passthrough")


def _as_frame(step: Any) -> list[Recipe]:
    """What `set_output` does to a step's result. It leaves alone one that has no names."""
    library = _frame_library(step) if hasattr(step, "get_feature_names_out") else None
    return [{"name": "to_frame", "library": library}] if library else []


def _pipeline(pipeline: Any, width: int | None) -> Recipe:
    steps = [step for _, step in pipeline.steps if not _does_nothing(step)]
    if not steps:
        return _numbers(pipeline, width, [])
    recipe = _followed_by(describe(steps[0], width), _as_frame(steps[0]))
    for step in steps[1:]:
        recipe = _followed_by(_chain(recipe, step), _as_frame(step))
    return recipe


def _stacked(kind: str, owner: Any, parts: dict[str, Recipe], **settings: object) -> Recipe:
    if not parts:
        raise ValueError(f"this {type(owner).__name__} drops everything, and gives no columns")
    for name, weight in (owner.transformer_weights or {}).items():
        if name in parts and weight is not None:
            if np.ndim(weight) != 0 or not math.isfinite(weight):
                raise _refuse(owner, "transformer_weights", "expected a finite number for each")
            # Unlike a Python number, numpy's float64 makes float32 values wide.
            wide = isinstance(weight, np.generic) and np.result_type(weight, "f4") == np.float64
            cast = [{"name": "cast", "dtype": "float64"}] if wide else []
            parts[name] = _followed_by(
                parts[name], [*cast, {"name": "scale", "number": float(weight)}]
            )
    width = sum(part["width"] for part in parts.values())
    return _recipe(kind, width, parts=list(parts.values()), frame=_frame_library(owner), **settings)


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
    recipe = _stacked("columns", transformer, parts, selections=selections, **columns)
    return _dense_unless(transformer.sparse_output_, recipe)


_READERS: dict[str, Reader] = {
    **text.READERS,
    **categories.READERS,
    **numbers.READERS,
    "Pipeline": _pipeline,
    "FeatureUnion": _feature_union,
    "ColumnTransformer": _column_transformer,
}
