"""The kinds of model that `predict` runs, behind one interface."""

import os
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

import ctensor as ct
from ctensor._extras import require
from ctensor._interop.arrow import RowError, is_lists_of_numbers, read_lists
from ctensor._serving import Model, Output, check_width, one_thread, version_of
from ctensor.io._formats import PIPELINE, find_format
from ctensor.io._tables import TableBatch, Wanted

Runs = list[list[Output]]  # the outputs for each run of a batch's rows

_TAKE_NAN = {"Imputer", "IsNaN", "TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"}
_COLUMN_TYPES = {"string": "text", "bool": "bool", "float": "float32", "double": "float64"}


class Scorer(ABC):
    """A model, with any features that come before it."""

    output_names: list[str]
    takes: str  # "documents", "records", "tables", or "columns" where a matrix will not do
    width: int | None = None  # of a matrix
    dtype: np.dtype[Any] = np.dtype("float64")  # to parse svmlight in
    named: dict[str, Wanted]  # the columns that it reads, if it knows their names
    names_by_position: dict[int, str]  # where those stand in a matrix

    def unnamed(self) -> tuple[Wanted, ...]:
        """The columns that it reads by position, if it knows no names."""
        if self.takes == "tables":
            return (Wanted("float64"),) * (self.width or 0)
        return (Wanted("text" if self.takes == "documents" else "records"),)

    def check_divisible(self) -> None:  # noqa: B027
        """Refuse a model whose answer for a row may depend on the other rows of its batch."""

    @abstractmethod
    def run(self, inputs: Any, names: list[str]) -> Runs:
        """Score a matrix, or a list of documents."""

    def run_table(self, batch: TableBatch, names: list[str], vectors: bool) -> Runs:
        """Score rows of a table, whose one input column may hold `vectors`."""
        try:
            return self._run_table(batch, self._vectors(batch) if vectors else None, names)
        except RowError as error:
            raise batch.error(error.args[0], batch.names[0], error.args[1]) from None
        except ct.features.CellError as error:
            known = [*self.named] or [*range(len(batch.inputs))]
            is_known = not vectors and error.column in known
            column = batch.names[known.index(error.column) if is_known else 0]
            raise batch.error(error.row, column, error.problem) from None

    @abstractmethod
    def _run_table(self, batch: TableBatch, matrix: Any, names: list[str]) -> Runs: ...

    def _vectors(self, batch: TableBatch) -> Any:
        column = batch.inputs[0]
        if not len(column):
            return np.zeros((0, self.width or 0))
        if not (is_lists_of_numbers(column) or ct._interop.is_sparse(column)):
            raise batch.error(0, batch.names[0], f"holds {column.type}, expected vectors")
        matrix = read_lists(column) if is_lists_of_numbers(column) else ct.sparse(column)
        check_width(self.width, matrix.shape, f"column {batch.names[0]!r} of {batch.path}")
        return matrix


class _Featurized(Scorer):
    def __init__(self, featurizer: Any) -> None:
        self._featurizer, self.takes = featurizer, featurizer.takes
        self.width = featurizer.n_inputs if self.takes == "tables" else None
        self._wanted = {
            column.position: Wanted(column.type, frozenset(column.categories))
            for column in featurizer.columns
        }
        self.names_by_position = {
            column.position: column.name for column in featurizer.columns if column.name is not None
        }
        self.named = {name: self._wanted[at] for at, name in self.names_by_position.items()}

    def unnamed(self) -> tuple[Wanted, ...]:
        if self.width is None:
            return super().unnamed()
        return tuple(self._wanted.get(at, Wanted("unused")) for at in range(self.width))

    def _rows(self, batch: TableBatch, matrix: Any) -> Any:
        if matrix is not None or self.takes != "tables":
            return batch.inputs[0] if matrix is None else matrix
        return dict(zip(self.named or range(len(batch.inputs)), batch.inputs, strict=True))


class _Pipeline(_Featurized):
    def __init__(self, path: str) -> None:
        self._pipeline = ct.pipeline.load(path, one_thread())
        super().__init__(self._pipeline.featurizer)
        self.output_names = list(self._pipeline.output_names)

    def run(self, inputs: Any, names: list[str]) -> Runs:
        classes = np.asarray(getattr(self._pipeline, "classes_", [])).tolist()
        outputs = []
        for name, values in self._pipeline.run(inputs, names).items():
            by_class = name == "probabilities" and values.shape[1:] == (len(classes),)
            outputs.append(Output(name, values, classes if by_class else None))
        return [outputs]

    def _run_table(self, batch: TableBatch, matrix: Any, names: list[str]) -> Runs:
        return self.run(self._rows(batch, matrix), names)


class _Graph:
    """An ONNX model, and what its operators say about missing values and categories."""

    def __init__(self, model: Model) -> None:
        self._path, self.server = model.source, model.open()

    @cached_property
    def _nodes(self) -> list[Any]:
        proto = require("onnx", "onnx").load(self._path, load_external_data=False)
        return list(proto.graph.node)

    def categories(self, input: str) -> frozenset[str]:
        """Return the strings that an input is compared with; none if it is split into words."""
        reached, known = {input}, set[bytes]()
        for node in self._nodes:
            if reached.isdisjoint(node.input):
                continue
            if node.op_type == "TfIdfVectorizer":
                return frozenset()
            reached.update(node.output)
            known.update(text for one in node.attribute for text in one.strings)
        return frozenset(text.decode(errors="replace") for text in known) or frozenset([" "])

    def run_table(self, feed: Any, numbers: Any, batch: TableBatch, names: list[str]) -> Runs:
        """Run `feed`, whose floats are the matrix `numbers`.

        Most operators make a label of NaN or infinity without complaint. So a row may hold NaN
        only if the model has an operator for it, and gives that row no NaN.
        """
        values = numbers if isinstance(numbers, np.ndarray) else numbers.values
        if values.dtype.kind != "f" or np.isfinite(values).all():
            return self.server.run(feed, names)
        entries = ct.sparse(numbers, "coo")
        rows, values = entries._coords()[0], entries.values
        takes_nan = any(node.op_type in _TAKE_NAN for node in self._nodes)
        _refuse_rows(batch, rows[np.isinf(values) if takes_nan else ~np.isfinite(values)])
        runs = self.server.run(feed, self.server.names)
        gave_nan = np.concatenate([*map(_rows_with_nan, runs)])
        _refuse_rows(batch, rows[np.isnan(values) & gave_nan[rows]])
        return [[run[self.server.names.index(name)] for name in names] for run in runs]


def _rows_with_nan(outputs: list[Output]) -> Any:
    marks = [one.values != one.values for one in outputs]
    return np.any([mark.reshape(len(mark), -1).any(axis=1) for mark in marks], axis=0)


def _refuse_rows(batch: TableBatch, rows: Any) -> None:
    """Blame the first of these rows, if any, on its likeliest cell."""
    if not len(rows):
        return
    row = int(rows.min())
    cells = [one[row] if isinstance(one, list) else one[row].as_py() for one in batch.inputs]
    suspects = [i for i, cell in enumerate(cells) if cell in (np.inf, -np.inf)]
    suspects += [i for i, cell in enumerate(cells) if cell is None or cell != cell]
    at = min(suspects, key=lambda i: str(batch.inputs[i].type) == "string", default=0)
    found = "missing" if cells[at] is None else f"{cells[at]!r:.60}"
    others = [batch.names[i] for i in suspects if i != at]
    also = f" (or the cause is in {others!s:.200})" if others else ""
    raise batch.error(row, batch.names[at], f"is {found}, but the model needs finite numbers{also}")


def _numbers(column: Any) -> Any:
    """Return a column of numbers, with NaN for a null."""
    return (column.cast("float64") if column.null_count else column).to_numpy(zero_copy_only=False)


class _FeaturesAndGraph(_Featurized):
    def __init__(self, model: Model, path: str) -> None:
        super().__init__(ct.features.load(path))
        self._graph, self._server = _Graph(model), model.open()
        self.output_names = self._server.names
        if self._server.takes_text or self._server.takes_columns:
            raise ValueError("--features needs a model that has one input, a numeric matrix")
        self._server.check_width((None, self._featurizer.n_features), path)

    def check_divisible(self) -> None:
        self._server.check_divisible()

    def run(self, inputs: Any, names: list[str]) -> Runs:
        return self._server.run(self._featurizer.transform(inputs), names)

    def _run_table(self, batch: TableBatch, matrix: Any, names: list[str]) -> Runs:
        X = self._featurizer.transform(self._rows(batch, matrix))
        return self._graph.run_table(X, X, batch, names)


class _BareGraph(Scorer):
    """A model that takes a matrix, text, or a column for each of its inputs."""

    def __init__(self, model: Model) -> None:
        self._graph, self._server = _Graph(model), model.open()
        server = self._server
        self.output_names, self.width, self.dtype = server.names, server.width, server.dtype
        self.takes = "documents" if server.takes_text else "tables"
        self.named, self.names_by_position = {}, {}
        self._inputs = server.session.get_inputs()
        if server.takes_columns:
            self.takes, self.width = "columns", None
        if len(self._inputs) > 1:
            if any(one.shape[1:] not in ([], [1]) for one in self._inputs):
                found = ", ".join(f"{one.name} {one.shape}" for one in self._inputs)
                raise ValueError(
                    f"the model must have one input, or a column in each; it has {found}"
                )
            self.named = {one.name: self._wanted(one) for one in self._inputs}

    def _wanted(self, value: Any) -> Wanted:
        name = value.type.removeprefix("tensor(").removesuffix(")")
        type = _COLUMN_TYPES.get(name, "int64" if "int" in name else "float32")
        return Wanted(type, self._graph.categories(value.name) if type == "text" else frozenset())

    def unnamed(self) -> tuple[Wanted, ...]:
        if self.takes == "tables":
            return super().unnamed()
        (value,) = self._inputs
        return (self._wanted(value),) * (value.shape[1] if self.takes == "columns" else 1)

    def check_divisible(self) -> None:
        self._server.check_divisible()

    def run(self, inputs: Any, names: list[str]) -> Runs:
        return self._server.run(inputs, names)

    def _column(self, batch: TableBatch, at: int, nullable: bool) -> Any:
        column = batch.inputs[at]
        if column.null_count and not nullable:
            row = column.is_null().to_pylist().index(True)
            raise batch.error(row, batch.names[at], "is missing, which the model cannot take")
        return _numbers(column)

    def _run_table(self, batch: TableBatch, matrix: Any, names: list[str]) -> Runs:
        if self.takes == "tables":
            matrix = np.column_stack([*map(_numbers, batch.inputs)]) if matrix is None else matrix
            return self._graph.run_table(matrix, matrix, batch, names)
        types = [wanted.type for wanted in self.named.values() or self.unnamed()]
        columns = [self._column(batch, at, "float" in type) for at, type in enumerate(types)]
        if self.takes == "documents":
            return self.run(columns[0].tolist(), names)
        floats = np.array([column for column in columns if column.dtype.kind == "f"]).T
        if self.named:
            pairs = zip(self._inputs, columns, strict=True)
            feed = {one.name: x.reshape(-1, *one.shape[1:]) for one, x in pairs}
        else:
            feed = {self._inputs[0].name: np.column_stack(columns)}
        return self._graph.run_table(feed, floats, batch, names)


@dataclass(frozen=True)
class Files:
    """The files of a scorer. It can be sent to other processes, each of which opens them once."""

    model: Model | tuple[Any, ...]  # or the version of a pipeline
    features: tuple[Any, ...] | None

    @classmethod
    def of(cls, model: str, features: str | None, fill: float | None) -> "Files":
        """Take the command's arguments."""
        if not _is_pipeline(model):
            return cls(Model.of(model, fill), version_of(features) if features else None)
        if features or fill is not None:
            raise ValueError(f"{model} has its own features and fill: drop --features and --fill")
        return cls(version_of(model), None)

    def open(self) -> Scorer:
        """Return this process's scorer."""
        with _opening:
            return _open(self)


def _is_pipeline(path: str) -> bool:
    """`Pipeline.save` takes any name, and writes a zip."""
    if (format := find_format(path)) or not os.path.isfile(path):
        return format is PIPELINE
    with open(path, "rb") as file:
        return file.read(4) == b"PK\3\4"


_opening = threading.Lock()


@lru_cache(maxsize=4)
def _open(files: Files) -> Scorer:
    if not isinstance(files.model, Model):
        return _Pipeline(files.model[0])
    if files.features:
        return _FeaturesAndGraph(files.model, files.features[0])
    return _BareGraph(files.model)
