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
    else:
        yield name, estimator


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
    if count:
        return from_sklearn(_joined(steps[:count])), count
    return Featurizer.__new__(Featurizer)._follow(_as_it_is(steps[0])), 0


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


def _as_it_is(step: Step) -> Recipe:
    """The recipe that hands a table of numbers, or a booster's categorical columns, to `step`."""
    if not hasattr(step.estimator, "n_features_in_"):
        raise ValueError(
            f"{step} cannot be converted: ct.features lacks it, and it takes no numbers"
        )
    width = int(step.estimator.n_features_in_)

    def stage(kind: str, width: int, **settings: object) -> Recipe:
        shape = {"width": width, "input_width": width, "input_names": None}
        return {"kind": kind, "single": False, "steps": [], **shape, **settings}

    def numbered(categories: list[Any]) -> Recipe:
        codes = np.arange(len(categories) + 1)
        feature = {"categories": categories, "columns": codes[:-1], "unknown": len(categories)}
        values = np.append(codes[:-1], math.nan)
        settings = {"values": values, "dtype": "float64", "on_unknown": "ignore"}
        return stage("lookup", 1, features=[feature], **settings)

    if not (categorical := _boosters.categories_of(step.estimator, step.given)):
        return stage("numbers", width, input_names=_names(step))
    parts = [
        numbered(categorical[i]) if i in categorical else stage("numbers", 1) for i in range(width)
    ]
    selections = [[i] for i in range(width)]
    return stage("columns", width, input_names=_names(step), parts=parts, selections=selections)
