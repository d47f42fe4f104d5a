"""Running an ONNX model over batches, here or in the workers of a cluster."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._extras import require
from ctensor._files import FilePath, fingerprint
from ctensor._interop import is_sparse

_ROWS_AT_ONCE = 4096


class Output(NamedTuple):
    """One output of a model, with an item for each row."""

    name: str
    values: NDArray[Any]
    classes: list[Any] | None
    """What the columns stand for, if the model gave a dict for each row."""


def _output(name: str, result: Any, rows: int) -> Output:
    classes = None
    if isinstance(result, list) and result and isinstance(result[0], dict):
        classes = list(result[0])
        result = np.array([list(row.values()) for row in result], np.float32)
    if not isinstance(result, np.ndarray) or result.shape[:1] != (rows,):
        raise ValueError(f"the model's output '{name}' does not have one item for each input row")
    return Output(name, result, classes)


def one_thread() -> Any:
    """Return session options that give ONNX Runtime one thread.

    It is the callers that run side by side, and its results would otherwise depend on the number
    of threads, and so on the machine.
    """
    options = require("onnxruntime", "onnx").SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return options


def check_width(width: int | None, shape: Sequence[Any], what: str) -> None:
    """Refuse a matrix that has not a model's number of columns, where that is known."""
    if width not in (None, shape[1]):
        hint = "; is it transposed?" if shape[0] == width else ""
        raise ValueError(f"{what} has {shape[1]} columns, but the model takes {width}{hint}")


class Server:
    """An open model.

    The model takes one numeric matrix, unless it `takes_text`, one string for each row, or
    `takes_columns`, a dict with an array for each input.
    """

    def __init__(self, model: str | bytes, fill: float | None) -> None:
        from ctensor.onnx import InferenceSession  # not above: ct.dask works without that extra

        self.session = InferenceSession(model, one_thread(), fill=fill)
        self._fill = fill
        inputs = list(self.session._required.values())
        if not inputs or any(one.dtype is None or len(one.sides) not in (1, 2) for one in inputs):
            raise self._not_a_matrix()
        self._first = first = inputs[0]
        is_matrix = len(inputs) == 1 and first.takes_sparse and len(first.sides) == 2
        is_flat = first.is_column or len(first.sides) == 1
        self.takes_text = len(inputs) == 1 and not first.takes_sparse and is_flat
        self.takes_columns = not (is_matrix or self.takes_text)
        self.width = first.shape[1] if is_matrix and first.shape else None
        self.dtype = np.dtype(first.dtype if is_matrix else np.float32)
        self.names = [output.name for output in self.session.get_outputs()]
        self._obstacle = self.session._usual_route().obstacle

    def _not_a_matrix(self) -> ValueError:
        found = (f"{one.name}: {one.type} {one.shape}" for one in self.session.get_inputs())
        return ValueError(
            f"the model must have one input, a numeric matrix; it has {', '.join(found)}"
        )

    def check_divisible(self) -> None:
        """Refuse a model whose answers may change when its rows are run in several batches."""
        if self._obstacle:
            raise ValueError(
                f"the model must get all its rows in one batch, because of {self._obstacle}"
            )

    def check_width(self, shape: Sequence[Any], what: str) -> None:
        """Refuse a matrix that has not the model's number of columns."""
        if self.takes_text or self.takes_columns:
            raise self._not_a_matrix()
        check_width(self.width, shape, what)

    def run(self, X: Any, names: Sequence[str]) -> list[list[Output]]:
        """Return the outputs `names` for each run of the rows of `X`; at least one run."""
        if self.takes_text:
            X = np.asarray(X, object).reshape(-1, *[1] * self._first.is_column)
        elif self._fill and not (self.takes_columns or is_sparse(X)) and len(X):
            raise ValueError(
                f"fill={self._fill:g} cannot reach the model, since dense rows have no absent "
                "entries: leave it out, or store the rows in a sparse format"
            )
        feed = X if isinstance(X, Mapping) else {self._first.name: X}
        rows = next(iter(feed.values())).shape[0]
        if rows == 0:  # models differ on empty input, and a dict output would not name its keys
            (blank,) = self.run(self._blank_row(X), names)
            return [[one._replace(values=one.values[:0]) for one in blank]]
        # A model that was exported for one row takes more only from a sparse feed.
        step = 1 if self._first.sides[0] == 1 and not is_sparse(X) else _ROWS_AT_ONCE
        if rows > step and not self._obstacle:
            parts = ({n: v[i : i + step] for n, v in feed.items()} for i in range(0, rows, step))
            return [self._run_once(part, names) for part in parts]
        return [self._run_once(feed, names)]

    def _run_once(self, feed: Mapping[str, Any], names: Sequence[str]) -> list[Output]:
        results, rows = self.session.run(list(names), feed), next(iter(feed.values())).shape[0]
        return [_output(name, result, rows) for name, result in zip(names, results, strict=True)]

    def _blank_row(self, X: Any) -> Any:
        if self.takes_text:
            return [self._first.example]
        if self.takes_columns:
            return {name: self.session._inputs[name].blank_row(X[name]) for name in X}
        nothing = SparseTensor.csr(np.zeros(0, self.dtype), [], [0, 0], (1, X.shape[1]))
        return nothing if is_sparse(X) or self._fill or self.session._usual else nothing.toarray()


def version_of(path: FilePath) -> tuple[str, int, int, int]:
    """Identify a file's present contents without reading them."""
    return os.path.abspath(path), *fingerprint(path)


@dataclass(frozen=True)
class Model:
    """A model that can be sent to other processes, each of which opens it once."""

    source: str | bytes = field(repr=False)
    digest: str | None  # of a path's contents, with its weight files
    fill: str | None  # as text, since NaN does not equal itself

    @classmethod
    def of(cls, model: object, fill: float | None) -> "Model":
        """Take a path, the bytes of a model, or an `onnx.ModelProto`."""
        from ctensor.onnx._fill import check_fill
        from ctensor.onnx._loading import digest

        text = None if check_fill(fill) is None else str(check_fill(fill))
        if hasattr(model, "SerializeToString"):
            model = model.SerializeToString()
        if isinstance(model, bytes):
            return cls(model, None, text)
        if not isinstance(model, str | os.PathLike):
            raise TypeError(
                f"model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
            )
        path = os.path.abspath(model)
        return cls(path, digest(path), text)

    def open(self) -> Server:
        """Return this process's server."""
        with _opening.setdefault(os.getpid(), threading.Lock()):
            return _open(self)


# A lock for each process, since a forked child may inherit its parent's while that is held.
_opening: dict[int, threading.Lock] = {}


@lru_cache(maxsize=4)
def _open(model: Model) -> Server:
    from ctensor.onnx._loading import digest

    server = Server(model.source, None if model.fill is None else float(model.fill))
    if isinstance(model.source, str) and digest(model.source) != model.digest:
        raise OSError(f"{model.source} is no longer the model that this job began with")
    return server
