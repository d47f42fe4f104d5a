"""Running a one-input ONNX model over batches, here or in the workers of a cluster."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._extras import require
from ctensor._files import FilePath, fingerprint

_ROWS_AT_ONCE = 4096
_DTYPES = {
    "tensor(double)": "float64",
    "tensor(float16)": "float16",
    "tensor(int32)": "int32",
    "tensor(int64)": "int64",
}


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


class Server:
    """An open model.

    ONNX Runtime gets one thread. It is the callers that run side by side, and its results would
    otherwise depend on the number of threads, and so on the machine.
    """

    def __init__(self, model: str | bytes, fill: float) -> None:
        from ctensor.onnx import InferenceSession  # not above: ct.dask works without that extra

        options = require("onnxruntime", "onnx").SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = InferenceSession(model, options, fill=fill)
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 2 or inputs[0].type == "tensor(string)":
            found = ", ".join(f"{one.name}: {one.type} {one.shape}" for one in inputs)
            raise ValueError(f"the model must have one input, a numeric matrix; it has {found}")
        self._input = inputs[0].name
        self.width = inputs[0].shape[1] if isinstance(inputs[0].shape[1], int) else None
        self.dtype = np.dtype(_DTYPES.get(inputs[0].type, "float32"))
        self.names = [output.name for output in self.session.get_outputs()]

    def check_width(self, shape: Sequence[Any], what: str) -> None:
        """Refuse a matrix that has not the model's number of columns."""
        if self.width not in (None, shape[1]):
            hint = "; is it transposed?" if shape[0] == self.width else ""
            raise ValueError(
                f"{what} has {shape[1]} columns, but the model takes {self.width}{hint}"
            )

    def run(self, X: Any, names: Sequence[str]) -> list[list[Output]]:
        """Return the outputs `names` for each run of the rows of `X`; at least one run."""
        rows = X.shape[0]
        if rows == 0:  # models differ on empty input, and a dict output would not name its keys
            blank = SparseTensor.csr(np.zeros(0, self.dtype), [], [0, 0], (1, X.shape[1]))
            return [[one._replace(values=one.values[:0]) for one in self.run(blank, names)[0]]]
        if rows > _ROWS_AT_ONCE:
            starts = range(0, rows, _ROWS_AT_ONCE)
            return [self.run(X[start : start + _ROWS_AT_ONCE], names)[0] for start in starts]
        results = self.session.run(list(names), {self._input: X})
        return [[_output(name, result, rows) for name, result in zip(names, results, strict=True)]]

    def outline(self, width: int, names: Sequence[str]) -> list[Output]:
        """Return the outputs for no rows, which show their dtypes and shapes."""
        return self.run(np.zeros((0, width)), names)[0]


def version_of(path: FilePath) -> tuple[str, int, int, int]:
    """Identify a file's present contents without reading them."""
    return os.path.abspath(path), *fingerprint(path)


@dataclass(frozen=True)
class Model:
    """A model that can be sent to other processes, each of which opens it once."""

    source: str | bytes = field(repr=False)
    version: object
    fill: str  # as text, since NaN does not equal itself

    @classmethod
    def of(cls, model: object, fill: float) -> "Model":
        """Take a path, the bytes of a model, or an `onnx.ModelProto`."""
        if hasattr(model, "SerializeToString"):
            model = model.SerializeToString()
        if isinstance(model, bytes):
            return cls(model, None, str(float(fill)))
        if not isinstance(model, str | os.PathLike):
            raise TypeError(
                f"model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
            )
        return cls(os.path.abspath(model), version_of(model), str(float(fill)))

    def open(self) -> Server:
        """Return this process's server."""
        with _opening:
            return _open(self)


_opening = threading.Lock()


@lru_cache(maxsize=4)
def _open(model: Model) -> Server:
    return Server(model.source, float(model.fill))
