"""Steps: what is done to each row of a stage's matrix, without changing its width.

A step is a dict with a `name` and the `number` or `factors` that it needs. scikit-learn has one way
for dense matrices and another for sparse ones, which round differently, and so there are two here:
numpy's calls in scikit-learn's order, and csrc/features/steps.c.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor.features._errors import CellError, located
from ctensor.features._inputs import (
    NEVER,
    UNTIL_UFUNC,
    Frame,
    Table,
    as_numbers,
    as_sparse,
    is_narrow,
    is_sparse_column,
)

Step = dict[str, Any]
Final = type[np.floating[Any]] | None
"""The dtype of a featurizer's result, or None for a stage whose result feeds another."""

_Array = NDArray[Any]
_CELLS_AT_ONCE = 1 << 16  # of a partly sparse frame, so that its dense copy stays in cache


# ---- On dense matrices ----


def as_floats(X: _Array) -> _Array:
    """Return floats as they are, and other numbers as float64."""
    return X if X.dtype.kind == "f" else X.astype(np.float64)


def refuse(X: _Array, bad: _Array, expected: str) -> None:
    """Raise for the first cell of `X` that is `bad`."""
    if bad.any():
        row, column = map(int, np.argwhere(bad)[0])
        raise CellError(row, column, f"is {X.item(row, column)!r}, expected {expected}")


def _refuse_nan(X: _Array, step: Step) -> _Array:
    refuse(X, ~np.isfinite(X), "a finite number")
    return X


def _refuse_infinity(X: _Array, step: Step) -> _Array:
    refuse(X, np.isinf(X), "a finite number")
    return X


def _by_column(operation: np.ufunc, X: _Array, step: Step) -> _Array:
    """As `X -= factors` does. With `rounded`, the factors first get the dtype of `X`."""
    X = as_floats(X)
    factors = step["factors"].astype(X.dtype, copy=False) if "rounded" in step else step["factors"]
    result: _Array = operation(X, factors, out=np.empty_like(X))
    return result


def _clip(X: _Array, step: Step) -> _Array:
    clipped: _Array = np.clip(X, *np.array(step.get("range", (-1, 1)), X.dtype))
    return clipped


def _binarize(X: _Array, step: Step) -> _Array:
    threshold = np.float64(step["number"]) if "wide" in step else step["number"]
    above: _Array = as_floats(X) > threshold
    return above.astype(X.dtype)


def _normalize(X: _Array, step: Step) -> _Array:
    X = as_floats(X)
    if step["name"] == "l2":
        norms = np.sqrt(np.einsum("ij,ij->i", X, X))
    else:
        norms = (np.sum if step["name"] == "l1" else np.max)(np.abs(X), axis=1)
    norms[norms < 10 * np.finfo(X.dtype).eps] = 1
    normalized: _Array = X / norms[:, None]
    return normalized


_DENSE: dict[str, Callable[[_Array, Step], _Array]] = {
    "refuse_nan": _refuse_nan,
    "refuse_infinity": _refuse_infinity,
    "to_float": lambda X, step: as_floats(X),
    "add": partial(_by_column, np.add),
    "subtract": partial(_by_column, np.subtract),
    "multiply": partial(_by_column, np.multiply),
    "divide": partial(_by_column, np.divide),
    "scale": lambda X, step: X * step["number"],
    "clip": _clip,
    "binarize": _binarize,
    "drop_zeros": lambda X, step: X,
    "l1": _normalize,
    "l2": _normalize,
    "max": _normalize,
}
_ONLY_STORAGE = ("to_dense", "to_frame", "drop_zeros")
_ONLY_DENSE = {"add", "subtract", "multiply"}


# ---- On any table ----


def _to_dense(table: Table, step: Step) -> Table:
    return table.toarray() if isinstance(table, SparseTensor) else table


def _to_frame(table: Table, step: Step) -> Table:
    """As `set_output` does. That matters only to the dtype in which later steps compute."""
    if isinstance(table, np.ndarray) and table.ndim == 2 and step["library"] == "polars":
        table = Frame.of(list(table.T), len(table)) if is_narrow(table.dtype, "f") else table
    return table.moved_to(step["library"]) if isinstance(table, Frame) else table


def _apply_ufunc(table: Table, step: Step) -> Table:
    function = getattr(np, step["function"])
    if not isinstance(function, np.ufunc) or (function.nin, function.nout) != (1, 1):
        raise ValueError(f"numpy.{step['function']} is no ufunc of one argument")
    numbers = as_numbers(table)
    if isinstance(table, Frame) and not table.is_polars():
        return _apply_to_each_column(function, table)
    if isinstance(numbers, SparseTensor):
        with np.errstate(all="ignore"):
            keeps_zero = function(np.zeros((), numbers.dtype)) == 0
        numbers = numbers._canonical("csr")
        return (
            numbers._with_values(function(numbers.values))
            if keeps_zero
            else function(numbers.toarray())
        )
    result: _Array = function(numbers)
    return result


def _apply_to_each_column(function: np.ufunc, frame: Frame) -> Frame:
    """As pandas does, in the column's own dtype. Polars makes one array first."""
    plain = frame.with_widening([NEVER] * frame.shape[1])
    columns = [
        function(column if is_sparse_column(column) else as_numbers(plain[:, [i]])[:, 0])
        for i, column in enumerate(frame.columns())
    ]
    widening = (NEVER if when == UNTIL_UFUNC else when for when in frame.widening())
    return Frame.of(columns, frame.shape[0]).with_widening(widening)


_ANY: dict[str, Callable[[Table, Step], Table]] = {
    "to_dense": _to_dense,
    "to_frame": _to_frame,
    "cast": lambda table, step: as_numbers(table).astype(step["dtype"]),
    "ufunc": _apply_ufunc,
}


# ---- On sparse matrices ----


def _for_extension(step: Step, single: bool) -> tuple[str, float, object]:
    name, number, operand = step["name"], step.get("number", 0.0), step.get("factors")
    if name == "divide":
        name, operand = "scale_columns", (1 / step["factors"]).astype(np.float64)
    if single and "wide" not in step:  # as numpy rounds a Python number beside float32
        with np.errstate(over="ignore"):
            number = float(np.float32(number))
    return name, number, np.log if name == "sublinear" else operand


class Steps:
    """The steps of a stage that gives `width` columns."""

    def __init__(self, steps: list[Step], width: int, final: Final) -> None:
        self._steps, self._width, self._final = list(steps), width, final
        if final:  # it is about to be made sparse floats
            while self._steps and self._steps[-1]["name"] in (*_ONLY_STORAGE, "cast"):
                self._steps.pop()
            if any(step["name"] in _ONLY_STORAGE for step in steps[len(self._steps) :]):
                self._steps.append({"name": "drop_zeros"})
        self._runs: dict[tuple[int, bool], tuple[tuple[object, ...], int]] = {}
        self.count = len(self._steps)
        self.keep_values = all(step["name"] in _ONLY_STORAGE for step in steps)

    def fused(self, start: int, single: bool) -> tuple[tuple[object, ...], int]:
        """The extension's settings for the steps from `start` that it can do, and their end."""
        if (start, single) not in self._runs:
            stop = start
            while stop < self.count and self._steps[stop]["name"] not in {*_ANY, *_ONLY_DENSE}:
                stop += 1
            steps = tuple(
                _for_extension(step, single)
                for step in self._steps[start:stop]
                if step["name"] not in ("to_float", "to_sparse")
            )
            precise = (
                self._final is np.float64 if self._final and stop == self.count else not single
            )
            self._runs[start, single] = (self._width, steps, single, precise), stop
        return self._runs[start, single]

    def apply(self, table: Table, at: int = 0) -> Table:
        """Do the steps from `at` on. An error's column is one of `table`."""
        while at < self.count:
            step = self._steps[at]
            if (name := step["name"]) in _ANY:
                table, at = _ANY[name](table, step), at + 1
                continue
            numbers = scaled_numbers(table, step) if name == "to_float" else as_numbers(table)
            if isinstance(numbers, SparseTensor) and is_partly_sparse(table):
                return self.apply_as_dense(numbers, at)
            if isinstance(numbers, SparseTensor) and name in _ONLY_DENSE:
                numbers = numbers.toarray()
            if isinstance(numbers, np.ndarray) and name in _DENSE:
                table, at = _DENSE[name](numbers, step), at + 1
                continue
            table, at = self._reweigh(numbers, at)
            if at == self.count:
                return table
        return self._reweigh(table, at)[0] if self._final else table

    def _reweigh(self, table: Table, at: int) -> tuple[SparseTensor, int]:
        matrix = as_sparse(table)
        output, stop = self.fused(at, matrix.dtype == np.float32)
        try:
            return _ctensor._reweigh(matrix, output), stop
        except ValueError as error:
            raise located(error) from None

    def apply_as_dense(self, matrix: SparseTensor, at: int = 0) -> SparseTensor:
        """scikit-learn makes a partly sparse frame dense. This gives its bits in little memory."""
        step, chunks = max(1, _CELLS_AT_ONCE // self._width), []
        for start in range(0, max(1, matrix.shape[0]), step):
            rows = np.asfortranarray(matrix[start : start + step].toarray())
            try:
                chunks.append(as_sparse(self.apply(rows, at)))
            except CellError as error:
                raise CellError(error.row + start, error.column, error.problem) from None
        return _ctensor.vstack(chunks)


def is_partly_sparse(table: Table) -> bool:
    """Whether it is a frame with both sparse and dense columns."""
    return isinstance(table, Frame) and len(set(map(is_sparse_column, table.columns()))) > 1


def scaled_numbers(table: Table, settings: Step) -> _Array | SparseTensor:
    """`as_numbers` for an estimator that asks for floats, and was perhaps fitted on `float32`."""
    numbers = as_numbers(table)
    narrow = is_narrow(numbers.dtype, "f")
    if narrow and isinstance(table, Frame) and table.scaled_widely(settings["float32"]):
        return numbers.astype(np.float64)
    return numbers
