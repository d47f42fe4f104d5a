"""The Pipeline, and its recipe, which is what gets saved:

features  the bytes of a feature file
models    the bytes of the ONNX models that take the features; the first is the main one
outputs   by method, the arguments of an `Output`
absent    by method, why one that the original has is missing
classes   the labels, as `values` and `dtype`, or None
takes_nan whether the models treat NaN as the original does
notes     the lines with which `explain` starts
"""

import io
from collections.abc import Callable, Sequence
from functools import update_wrapper
from types import MethodType
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._files import FilePath, naming_errors, replacing
from ctensor.features import CellError, Featurizer
from ctensor.features._archive import Format
from ctensor.features._stage import Recipe
from ctensor.onnx import InferenceSession

FORMAT = Format("pipeline", "pipeline", 1)
INPUT = "X"
_SHOWN = 50  # columns or classes, by `explain`


class Output(NamedTuple):
    """Where a method's result comes from: an output of a model, or for `model` None the features.

    `column` picks one column of it. With `tie`, it holds probabilities and the result is the first
    class within that much of the likeliest. `shape` is that of one row's result.
    """

    name: str
    model: int | None
    source: str
    shape: Sequence[int]
    dtype: str
    column: int | None = None
    tie: float | None = None


class _IfOffered:
    """A method that a Pipeline has only if the original had it, so that `hasattr` tells."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method
        update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, pipeline: "Pipeline | None", owner: type) -> Callable[..., Any]:
        if pipeline is None:
            return self._method
        if (name := self._method.__name__) not in pipeline._outputs:
            why = pipeline._recipe["absent"].get(name, "the original has none")
            raise AttributeError(f"this Pipeline has no {name}: {why}")
        return MethodType(self._method, pipeline)


class Pipeline:
    """Gives a fitted pipeline's answers for raw rows.

    `from_sklearn` and `load` make one. It never changes, so threads can share it, and it pickles.
    Its methods take whatever `Featurizer.transform` does, and have one result for each row.
    """

    def __init__(self) -> None:
        raise TypeError("a Pipeline comes from ct.pipeline.from_sklearn or ct.pipeline.load")

    @property
    def featurizer(self) -> Featurizer:
        """What turns rows into the session's input."""
        return self._featurizer

    @property
    def session(self) -> InferenceSession | None:
        """What runs the steps after the features, on its input "X". None if there are none."""
        return self._session(0) if self._recipe["models"] else None

    @property
    def classes_(self) -> NDArray[Any]:
        """A classifier's labels, in the order of the columns of `predict_proba`."""
        if self._classes is None:
            raise AttributeError("this Pipeline has no classes_: it is not a classifier")
        return self._classes.copy()

    @property
    def output_names(self) -> list[str]:
        """What `run` gives by default: the prediction, and its probabilities or else its scores."""
        return [output.name for output in self._outputs.values()][:2]

    @_IfOffered
    def predict(self, rows: Any) -> Any:
        """Return each row's label, or its predicted value."""
        return self._answer("predict", rows)

    @_IfOffered
    def predict_proba(self, rows: Any) -> Any:
        """Return each row's probability of each class."""
        return self._answer("predict_proba", rows)

    @_IfOffered
    def decision_function(self, rows: Any) -> Any:
        """Return each row's raw scores."""
        return self._answer("decision_function", rows)

    @_IfOffered
    def transform(self, rows: Any) -> Any:
        """Return the last step's result: a SparseTensor if the original gives a sparse one."""
        return self._answer("transform", rows)

    def run(self, rows: Any, names: Sequence[str] | None = None) -> dict[str, NDArray[Any]]:
        """Return several outputs from one pass, as arrays.

        The names are "label" or "prediction", "probabilities", "scores" and "transformed".
        """
        known = {output.name: output for output in self._outputs.values()}
        for name in (names := self.output_names if names is None else list(names)):
            if name not in known:
                raise ValueError(f"the pipeline has no output {name!r}, only {list(known)}")
        X, wanted = self._features(rows), [known[name] for name in names]
        found: dict[tuple[int | None, str], Any] = {}
        for model in {output.model for output in wanted}:
            sources = list({output.source: None for output in wanted if output.model == model})
            results = self._run(model, sources, X)
            found.update(((model, name), one) for name, one in zip(sources, results, strict=True))
        results = [self._shaped(output, found[output.model, output.source]) for output in wanted]
        dense = (one.toarray() if isinstance(one, SparseTensor) else one for one in results)
        return dict(zip(names, dense, strict=True))

    def explain(self) -> str:
        """Say what the pipeline takes and gives, and how each step is run."""
        featurizer = self._featurizer
        lines = [f"takes {featurizer.takes}"]
        columns = featurizer.columns
        for column in columns[:_SHOWN]:
            lines.append(f"  {column.name or f'column {column.position}'}: {column.type}")
        if len(columns) > _SHOWN:
            lines.append(f"  and {len(columns) - _SHOWN:,} more columns")
        lines += self._recipe["notes"]
        if session := self.session:
            lines += [f"  {line}" for line in session.explain().splitlines()]
        lines.append(f"gives {', '.join(output.name for output in self._outputs.values())}")
        if self._classes is not None:
            lines.append(f"  classes: {_listed(self._classes.tolist())}")
        lines += [f"  no {method}: {why}" for method, why in self._recipe["absent"].items()]
        return "\n".join(lines)

    def save(self, path: FilePath) -> None:
        """Write one file that `load` opens, in this release or any later one.

        If that fails, an earlier file at `path` is left as it was.
        """
        with replacing(path) as file:
            file.write(self.__getstate__())

    def __repr__(self) -> str:
        return f"<Pipeline: {self._featurizer.takes} to {' and '.join(self.output_names)}>"

    def __getstate__(self) -> bytes:
        features = np.frombuffer(self._featurizer.__getstate__(), np.uint8)
        return FORMAT.pack({**self._recipe, "features": features})

    def __setstate__(self, state: bytes) -> None:
        open_file(self, io.BytesIO(state), "the pickled Pipeline", None)

    def _follow(self, featurizer: Featurizer, recipe: Recipe, options: Any) -> "Pipeline":
        self._featurizer, self._recipe, self._options = featurizer, recipe, options
        self._outputs = {method: Output(**output) for method, output in recipe["outputs"].items()}
        self._sessions: dict[int, InferenceSession] = {}
        classes = recipe["classes"]
        self._classes = None if classes is None else np.array(classes["values"], classes["dtype"])
        self._checks_values = featurizer.takes != "documents"
        return self

    def _session(self, model: int) -> InferenceSession:
        if model not in self._sessions:
            opened = InferenceSession(self._recipe["models"][model].tobytes(), self._options)
            self._sessions.setdefault(model, opened)
        return self._sessions[model]

    def _answer(self, method: str, rows: Any) -> Any:
        output = self._outputs[method]
        return self._shaped(
            output, self._run(output.model, [output.source], self._features(rows))[0]
        )

    def _features(self, rows: Any) -> SparseTensor:
        X = self._featurizer.transform(rows)
        if self._checks_values and not np.isfinite(X.values).all():
            self._refuse_values(X)
        return X

    def _refuse_values(self, X: SparseTensor) -> None:
        values, indices = X.values, X.indices
        bad = np.isinf(values) if self._recipe["takes_nan"] else ~np.isfinite(values)
        if self._recipe["models"] and bad.any():
            at = int(bad.argmax())
            row = int(indices["outer_indices"].searchsorted(at, "right")) - 1
            problem = (
                "is missing or gives NaN, expected a value: this model cannot take gaps"
                if np.isnan(values[at])
                else f"is infinite or too large for {X.dtype}, expected a finite number"
            )
            error = CellError(row, int(indices["inner_indices"][at]), problem)
            raise self._featurizer._named(self._featurizer._stage.traced(error))

    def _run(self, model: int | None, sources: list[str], X: SparseTensor) -> list[Any]:
        if model is None:
            return [X]
        if not X.shape[0]:  # models differ on empty input
            return [None] * len(sources)
        return self._session(model).run(sources, {INPUT: X})

    def _shaped(self, output: Output, result: Any) -> Any:
        if output.model is None:
            return result if output.source == "sparse" else result.toarray()
        if result is None:
            return np.empty((0, *output.shape), output.dtype)
        if output.tie is not None:
            assert self._classes is not None
            if output.tie:
                result = result >= result.max(axis=1, keepdims=True) - output.tie
            return self._classes[result.argmax(axis=1)]
        if output.column is not None:
            result = result[:, output.column]
        return result.reshape(len(result), *output.shape).astype(output.dtype, copy=False)


def _listed(classes: list[Any]) -> str:
    return str(classes[:_SHOWN]) + f" and {len(classes) - _SHOWN:,} more" * (len(classes) > _SHOWN)


def open_file(pipeline: Pipeline, file: BinaryIO, name: str, options: Any) -> Pipeline:
    """Make a blank `pipeline` the one in the open file called `name`."""
    recipe = FORMAT.unpack(file, name)
    with FORMAT.blaming(name):
        features = io.BytesIO(recipe.pop("features").tobytes())
        pipeline._follow(Featurizer.__new__(Featurizer)._open(features, name), recipe, options)
        pipeline.run([])
    with naming_errors(name):  # it may be ONNX Runtime that is too old, or the options that are bad
        if recipe["models"]:
            pipeline._session(0)
    return pipeline
