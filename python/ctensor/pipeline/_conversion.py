"""From a fitted pipeline to a Pipeline that has been seen to give the same answers."""

import copy
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor
from ctensor._interop import sparse
from ctensor.features import CellError, Featurizer
from ctensor.features._stage import Recipe
from ctensor.pipeline import _boosters
from ctensor.pipeline._comparison import Answers, difference
from ctensor.pipeline._cutting import NEEDS_NUMBERS, cut, steps_of
from ctensor.pipeline._graphs import Step, export, is_sgd_of_several
from ctensor.pipeline._pipeline import Output, Pipeline
from ctensor.pipeline._records import with_nullable_fields
from ctensor.pipeline._splits import own_dtype

_METHODS = ("predict", "predict_proba", "decision_function", "transform")
_NAMES = {
    "predict_proba": "probabilities",
    "decision_function": "scores",
    "transform": "transformed",
}
# Votes often tie exactly, and scikit-learn then takes the first class. Summed in float32, the
# shares of some hundred voters differ by up to this much.
_TIED_VOTES = 5e-6
_VOTERS = ("sklearn.ensemble._forest", "sklearn.ensemble._bagging", "sklearn.tree.")
_ROWS_WITH_GAPS = 256


class _Differs(ValueError):
    """The conversion worked, but its answers are not the original's."""


def convert(fitted: Any, sample: Any) -> Pipeline:
    """See `ct.pipeline.from_sklearn`."""
    if not hasattr(fitted, "fit") or isinstance(fitted, type):
        raise TypeError(
            "fitted must be a fitted estimator with scikit-learn's interface, such as a Pipeline, "
            f"an XGBClassifier or an LGBMRegressor, not {type(fitted).__name__}"
        )
    sample = list(sample) if isinstance(sample, Iterator) else sample
    sample = sample.to_scipy() if isinstance(sample, SparseTensor) else sample
    if isinstance(sample, (str, bytes, dict)) or not hasattr(sample, "__len__"):
        raise TypeError(
            f"sample must be some rows of the training input, not {type(sample).__name__}"
        )
    if not (sample.shape[0] if hasattr(sample, "shape") else len(sample)):
        raise ValueError("sample has no rows, expected some to check the conversion on")
    with warnings.catch_warnings(action="ignore"):
        return _convert(steps_of(fitted, sample), _answers(fitted, sample, _METHODS))


def _answers(estimator: Any, given: Any, methods: tuple[str, ...]) -> Answers:
    offered = (method for method in methods if hasattr(estimator, method))
    return {method: getattr(estimator, method)(copy.deepcopy(given)) for method in offered}


def _dtypes(rest: list[Step]) -> list[Any]:
    """The dtypes to try for the features. Trees must see the very values that they did."""
    if rest and is_sgd_of_several(last := rest[-1].estimator) and hasattr(last, "predict_proba"):
        return [np.float64]  # it divides by a sum of probabilities that float32 may round to zero
    trees = own_dtype(rest[-1].estimator) if rest else np.float32
    if trees is None:
        return [np.float32, np.float64]
    return [trees] if len(rest) <= 1 else [np.float64]


def _convert(steps: list[Step], expected: Answers) -> Pipeline:
    if not expected:
        raise ValueError(f"{steps[-1]} has none of the methods {', '.join(_METHODS)}")
    featurizer, count = cut(steps)
    first, *others = _dtypes(steps[count:])
    try:
        return _Attempt(steps, count, featurizer, first, expected).pipeline()
    except _Differs as error:
        failure = error
    for dtype in others:
        with suppress(ValueError):
            return _Attempt(steps, count, featurizer, dtype, expected).pipeline()
    raise ValueError(str(_first_to_differ(steps, first) or failure))


def _first_to_differ(steps: list[Step], dtype: Any) -> ValueError | None:
    for stop in range(1, len(steps)):
        expected = {"transform": steps[stop].given}
        with suppress(TypeError, ValueError):  # text, say, is no result to compare
            featurizer, count = cut(steps[:stop])
            try:
                _Attempt(steps[:stop], count, featurizer, dtype, expected).pipeline()
            except _Differs as error:
                return error
    return None


class _Attempt:
    """A conversion whose features, from the first `count` steps, are of `dtype`."""

    def __init__(
        self, steps: list[Step], count: int, featurizer: Featurizer, dtype: Any, expected: Answers
    ) -> None:
        self._steps, self._rest, self._dtype, self._expected = steps, steps[count:], dtype, expected
        self._last, self._sample = steps[-1], steps[0].given
        missing = _boosters.missing_values(*self._rest[0][1:]) if self._rest else []
        self._fill = math.nan if 0 in missing else 0.0
        self._featurizer = self._fit_features(featurizer, missing)
        classes = getattr(self._last.estimator, "classes_", None)
        is_classifier = "predict" in expected and isinstance(classes, np.ndarray)
        self._classes: Any = classes if is_classifier else None

    def _fit_features(self, featurizer: Featurizer, missing: list[float]) -> Featurizer:
        steps = [{"name": "mark_missing", "number": value} for value in missing if value]
        if 0 in missing and _boosters.takes_stored_zero_for_missing(self._rest[0].estimator):
            steps.append({"name": "drop_zeros"})
        recipe = with_nullable_fields(featurizer, self._sample)
        recipe = {**recipe, "double": self._dtype is np.float64}
        recipe["steps"] = recipe["steps"] + steps
        if featurizer.takes == "tables":
            recipe["sampled"] = featurizer._schema.of_sample(self._sample)
        return Featurizer._of(recipe)

    def pipeline(self) -> Pipeline:
        """Return the Pipeline, or raise _Differs."""
        recipe: Recipe = {"models": [], "outputs": {}, "absent": {}, "classes": None}
        recipe |= {"takes_nan": True, "notes": []}
        if self._classes is not None:
            recipe["classes"] = {"values": self._classes.tolist(), "dtype": self._classes.dtype.str}
        pipeline = Pipeline.__new__(Pipeline)._follow(self._featurizer, recipe, None)
        X = self._features()
        for position, method in enumerate(self._expected):
            exported = len(recipe["models"])
            try:
                output = self._checked(pipeline, method, X)
            except ValueError as error:
                if position == 0 or method == "predict_proba":
                    raise
                recipe["absent"][method] = str(error)
                del recipe["models"][exported:]
            else:
                recipe["outputs"][method], pipeline._outputs[method] = output._asdict(), output
        recipe["takes_nan"] = not self._rest or self._agrees_on_nan(pipeline, X)
        recipe["notes"] = self._notes(X.shape[0], recipe["takes_nan"])
        return pipeline

    def _features(self) -> SparseTensor:
        try:
            return self._featurizer.transform(self._sample)
        except CellError as error:
            step = self._rest[0] if self._rest else self._last
            hint = NEEDS_NUMBERS if step is self._steps[0] and self._rest else ""
            raise ValueError(f"{step} cannot be converted: in the sample, {error}{hint}") from None

    def _name(self, method: str) -> str:
        if method != "predict":
            return _NAMES[method]
        whole = np.asarray(self._expected[method]).dtype.kind != "f"
        return "label" if whole or self._classes is not None else "prediction"

    def _output(self, models: list[Any], method: str) -> Output:
        """Say where the method's result is, and export the model that gives it if there is none."""
        name, expected, estimator = self._name(method), self._expected[method], self._last.estimator
        if not self._rest:
            return Output(name, None, "sparse" if hasattr(expected, "tocsr") else "dense", [], "")
        raw = method == "decision_function" and "predict_proba" in self._expected
        names = [self._name(one) for one in self._expected][:2]
        if raw or not models:
            names = [names[0], name] if raw else names
            model = export(self._rest, self._dtype, names, self._fill, raw)
            models.append(np.frombuffer(model.SerializeToString(), np.uint8))
        expected = expected if hasattr(expected, "tocsr") else np.asarray(expected)
        dtype = np.dtype(self._dtype) if expected.dtype.kind == "f" else expected.dtype
        if name == "label" and self._classes is not None:
            dtype = self._classes.dtype
        output = Output(name, len(models) - 1 if raw else 0, name, expected.shape[1:], dtype.str)
        if method == "decision_function" and expected.ndim == 1:
            # Of two classes, it is the second's score. A kernel machine's graph has that first.
            return output._replace(column=0 if hasattr(estimator, "support_") else -1)
        if name == "label" and "predict_proba" in self._expected:
            if type(estimator).__module__.startswith(_VOTERS):
                return output._replace(source="probabilities", tie=_TIED_VOTES)
            if own_dtype(estimator):
                return output._replace(source="probabilities", tie=0.0)
        return output

    def _checked(self, pipeline: Pipeline, method: str, X: SparseTensor) -> Output:
        if isinstance(self._expected[method], list):
            raise ValueError(f"{self._last} cannot be converted: its {method} gives several arrays")
        output = self._output(pipeline._recipe["models"], method)
        if found := self._difference(pipeline, output, method, X, self._expected):
            raise _Differs(f"{self._last} cannot be matched: on the sample, its {method} {found}")
        return output

    def _difference(
        self, pipeline: Pipeline, output: Output, method: str, X: SparseTensor, expected: Answers
    ) -> str | None:
        try:
            actual = pipeline._shaped(output, pipeline._run(output.model, [output.source], X)[0])
        except Exception as error:  # ONNX Runtime's have no common base
            return f"fails in ONNX: {error}"
        return difference(actual, expected, method, output.name)

    def _agrees_on_nan(self, pipeline: Pipeline, X: SparseTensor) -> bool:
        """Whether the original takes NaN, and the export treats it alike.

        The sample may have no gaps, so some are made in its features.
        """
        rows, rng = X[np.arange(_ROWS_WITH_GAPS) % X.shape[0]], np.random.default_rng(0)
        given: Any = self._rest[0].given
        if hasattr(given, "tocsr"):
            given = rows.to_scipy()
            given.data[rng.random(given.nnz) < 0.3] = np.nan
        else:
            given = rows.toarray()
            given[rng.random(given.shape) < 0.3] = np.nan
        X = sparse(given)
        try:
            for step in self._rest[:-1]:
                given = step.estimator.transform(given)
            expected = _answers(self._last.estimator, given, tuple(pipeline._outputs))
        except (TypeError, ValueError):
            return False
        return not any(
            self._difference(pipeline, output, method, X, expected)
            for method, output in pipeline._outputs.items()
        )

    def _notes(self, rows: int, takes_nan: bool) -> list[str]:
        def listed(steps: list[Step]) -> str:
            return ", ".join(type(step.estimator).__name__ for step in steps)

        first = listed(self._steps[: len(self._steps) - len(self._rest)]) or "the input as it is"
        width, dtype = self._featurizer.n_features, np.dtype(self._dtype)
        notes = [f"features: {first}; {width:,} columns of {dtype}"]
        if self._rest:
            notes.append(f"model: {listed(self._rest)}; matched the original on {rows:,} rows")
            absent = "missing" if math.isnan(self._fill) else "zero"
            notes.append(
                f"  an absent entry is {absent}; NaN is {'missing' if takes_nan else 'refused'}"
            )
        return notes
