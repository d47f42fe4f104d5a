"""Cutting a pipeline where its features end."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ctensor._extras import require
from ctensor._interop.columns import column_names
from ctensor.features import Featurizer, from_sklearn
from ctensor.features._sklearn import describe, is_known
from ctensor.features._stage import Recipe
from ctensor.pipeline import _boosters
from ctensor.pipeline._graphs import Step
from ctensor.pipeline._splits import is_histogram_boosting

NEEDS_NUMBERS = (
    ". ct.features lacks this step, so it must take numbers: put the steps that read text or "
    "categories ahead of it in one Pipeline, not inside it"
)


def _flatten(name: str, estimator: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(estimator, require("sklearn.pipeline", "convert").Pipeline):
        for inner, step in estimator.steps:
            # imbalanced-learn's samplers act only in training.
            if not (step is None or isinstance(step, str) or hasattr(step, "fit_resample")):
                yield from _flatten(f"{name}__{inner}" if name else inner, step)
    elif type(estimator).__name__ == "FrozenEstimator":
        yield from _flatten(name, estimator.estimator)
    elif hasattr(estimator, "best_estimator_"):
        yield from _flatten(name, estimator.best_estimator_)
    elif is_histogram_boosting(estimator) and getattr(estimator, "_preprocessor", None):
        yield from ((name, part) for part in _encoder_and_trees(estimator))
    else:
        yield name, estimator


def _encoder_and_trees(boosting: Any) -> tuple[Any, Any]:
    """Histogram boosting numbers its categories with a ColumnTransformer, which is features."""
    encoder, trees = copy.deepcopy(boosting._preprocessor), copy.copy(boosting)
    encoder.named_transformers_["numerical"].set_params(func=None, feature_names_out="one-to-one")
    trees._preprocessor = None
    vars(trees).pop("feature_names_in_", None)
    return encoder, trees


def steps_of(fitted: Any, sample: Any) -> list[Step]:
    """Return the steps of nested pipelines in a line, with the sample run through them."""
    steps: list[Step] = []
    for name, estimator in _flatten("", fitted):
        # A step with copy=False would write into what it is given.
        given = steps[-1].estimator.transform(copy.deepcopy(steps[-1].given)) if steps else sample
        steps.append(Step(name, estimator, given))
    return steps


def _joined(steps: list[Step]) -> Any:
    named = [(str(i), step.estimator) for i, step in enumerate(steps)]
    return require("sklearn.pipeline", "convert").Pipeline(named)


def cut(steps: list[Step]) -> tuple[Featurizer, int]:
    """Return the featurizer of the first steps, and their number."""
    count = next((i for i, step in enumerate(steps) if not is_known(step.estimator)), len(steps))
    for i, step in enumerate(steps[:count]):
        try:
            describe(_joined(steps[: i + 1]), getattr(steps[0].given, "shape", (1,))[-1])
        except (TypeError, ValueError) as error:
            raise ValueError(f"{step} cannot be converted: {error}") from None
    if not count:
        return Featurizer._of({**_as_it_is(steps[0]), "input_names": _names(steps[0])}), 0
    featurizer = from_sklearn(_joined(steps[:count]))
    if count < len(steps) and _boosters.categories_of(*steps[count][1:]):
        first = dict(featurizer._recipe)
        chain = {"names_out": first.pop("names_out"), "second": _as_it_is(steps[count])}
        featurizer = Featurizer._of(_stage("chain", first["width"], first=first, **chain))
    return featurizer, count


def _names(step: Step) -> list[str] | None:
    trained = getattr(step.estimator, "feature_names_in_", None)
    trained = None if trained is None else list(map(str, trained))
    given = column_names(step.given)
    if not (given and all(isinstance(name, str) for name in given)):
        return None if trained is None or trained[0] in ("Column_0", "0") else trained
    # LightGBM changes spaces in its names, and takes columns in any order without a word.
    spelled = [name.replace(" ", "_") for name in given]
    if trained and trained[0] != "Column_0" and trained not in (given, spelled):
        raise ValueError(f"{step} was trained on the columns {trained}, but the sample has {given}")
    return given


def _stage(kind: str, width: int, **settings: object) -> Recipe:
    shape = {"width": width, "input_width": width, "input_names": None}
    return {"kind": kind, "single": False, "steps": [], **shape, **settings}


def _numbered(categories: list[Any]) -> Recipe:
    """Each category gives its position, and any other value NaN."""
    codes = np.arange(len(categories), dtype=np.int64)
    feature = {"categories": categories, "columns": codes, "unknown": len(categories)}
    settings = {"values": np.append(codes, math.nan), "dtype": "float64", "on_unknown": "ignore"}
    return _stage("lookup", 1, features=[feature], **settings)


def _as_it_is(step: Step) -> Recipe:
    """The recipe that hands a table of numbers, or a booster's categorical columns, to `step`."""
    if not hasattr(step.estimator, "n_features_in_"):
        raise ValueError(f"{step} cannot be converted: it has no n_features_in_{NEEDS_NUMBERS}")
    width = int(step.estimator.n_features_in_)
    if not (categorical := _boosters.categories_of(step.estimator, step.given)):
        return _stage("numbers", width)
    parts = [
        _numbered(categorical[i]) if i in categorical else _stage("numbers", 1)
        for i in range(width)
    ]
    return _stage("columns", width, parts=parts, selections=[[i] for i in range(width)])
