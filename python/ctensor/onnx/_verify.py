"""Comparing answers with those of ONNX Runtime on dense rows.

Nothing here uses the graph's analysis, the rules or the stages, since it is they that are checked.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._interop import sparse
from ctensor.onnx._signature import Input
from ctensor.onnx._source import Source

Feed = dict[str, Any]

# A probe looks for mistakes, not for rounding: these are shares of an output's largest value.
_TOLERANCE, _FLOAT16_TOLERANCE = 1e-3, 2e-2
_PROBE_ENTRIES = 32  # in a row, as is typical of text
_TREE_COLUMNS = 4096  # how many of the trees' first branches the probe aims at
# A batch loses rows to stay near the first size. A row over the second size is not run.
_PROBE_BYTES, _LARGEST_PROBE_ROW = 16 << 20, 256 << 20
_UNKNOWN_WIDTH = 8


def quiet() -> Any:
    """Run options under which ONNX Runtime does not log a failure."""
    options = onnxruntime.RunOptions()
    options.log_severity_level = 4
    return options


def dense_copy(tensor: SparseTensor, dtype: Any, fill: float) -> NDArray[Any]:
    """What a sparse feed stands for."""
    dense: NDArray[Any] = tensor.toarray().astype(dtype, copy=False)
    if fill:
        absent = np.ones(dense.shape, bool)
        absent[tuple(tensor.asformat("coo").indices["coo_indices"].T)] = False
        dense[absent] = fill
    return dense


def _pairs(actual: Any, expected: Any) -> Iterator[tuple[NDArray[Any], NDArray[Any]] | None]:
    """The arrays inside two results, or None where their forms differ."""
    if isinstance(expected, dict):
        actual, expected = [actual], [expected]
    if not isinstance(expected, list):
        actual, expected = np.asarray(actual), np.asarray(expected)
        alike = (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        yield (actual, expected) if alike else None
    elif not isinstance(actual, list) or len(actual) != len(expected):
        yield None
    elif not expected or not isinstance(expected[0], dict):
        for pair in zip(actual, expected, strict=True):
            yield from _pairs(*pair)
    elif any(ours.keys() != theirs.keys() for ours, theirs in zip(actual, expected, strict=True)):
        yield None
    else:
        rows = zip(actual, expected, strict=True)
        values = np.array([(ours[key], theirs[key]) for ours, theirs in rows for key in theirs])
        yield values[..., 0], values[..., -1]


def _gap(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    gaps = np.abs(actual[differs].astype(np.float64) - expected[differs])
    return float(np.nan_to_num(gaps, nan=math.inf, posinf=math.inf).max(initial=0))


def difference(actual: Any, expected: Any) -> float:
    """The largest absolute difference; infinity if a label, a shape or a type differs."""
    gaps = (math.inf if pair is None else _gap(*pair) for pair in _pairs(actual, expected))
    return max(gaps, default=0.0)


def _is_close(actual: NDArray[Any], expected: NDArray[Any]) -> bool:
    if expected.dtype.kind != "f":
        return bool(np.array_equal(actual, expected))
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    tolerance = _FLOAT16_TOLERANCE if expected.dtype == np.float16 else _TOLERANCE
    return _gap(actual, expected) <= tolerance * scale


def verify(
    run: Callable[[Feed], list[Any]],
    source: Source,
    inputs: Mapping[str, Input],
    feed: Mapping[str, Any],
    fills: Mapping[str, float],
    max_dense_bytes: int,
    encoded_row_bytes: int,
) -> float:
    """The difference between `run` and the original, on blocks of rows that fit the limit.

    The graph itself makes `encoded_row_bytes` of each row dense, from text or categories.
    """
    tensors = {name: sparse(feed[name]) for name in fills}
    others = {n: _as_array(v, inputs[n]) for n, v in feed.items() if n not in tensors}
    feed = tensors | others

    def original(block: Mapping[str, Any]) -> Any:
        dense = {name: dense_copy(block[name], inputs[name].dtype, fills[name]) for name in fills}
        return source.original.run(None, {**block, **dense})

    rows = next((tensor.shape[0] for tensor in tensors.values() if tensor.ndim > 1), 0)
    if not tensors:
        rows = max((len(v) for v in others.values() if getattr(v, "ndim", 0)), default=0)
    if rows > 1 and any(inputs[name].sides[:1] == [1] for name in tensors):
        singly, actual = map(original, _blocks(feed, rows, 1)), run(feed)
        return difference(actual, list(map(_joined, zip(*singly, strict=True), actual)))
    sizes = (
        math.prod(t.shape[1:]) * np.dtype(inputs[n].dtype).itemsize for n, t in tensors.items()
    )
    step = max(1, max_dense_bytes // max(1, encoded_row_bytes + sum(sizes)))
    blocks = _blocks(feed, rows, step) if rows > step else [feed]
    return max(difference(run(block), original(block)) for block in blocks)


def _as_array(feed: Any, item: Input) -> Any:
    """Only text and other libraries' columns go through the session's reader."""
    if type(feed) is np.ndarray and item.takes_sparse:
        return np.array(feed, item.dtype)
    return item.fit(feed, any_rows=True)


def _blocks(feed: Feed, rows: int, step: int) -> Iterator[Feed]:
    arrays = {n: v for n, v in feed.items() if isinstance(v, SparseTensor | np.ndarray)}
    for start in range(0, rows, step):
        yield feed | {
            n: v[start : start + step] for n, v in arrays.items() if v.shape[:1] == (rows,)
        }


def _joined(parts: Sequence[Any], whole: Any) -> Any:
    """The results of single rows as one, along the axis on which `whole` is longer."""
    if isinstance(whole, list):
        return [item for part in parts for item in part]
    arrays = [np.atleast_1d(part) for part in parts]
    sides = zip(np.shape(whole), arrays[0].shape, strict=False)
    longer = [axis for axis, (ours, theirs) in enumerate(sides) if ours != theirs]
    return np.concatenate(arrays, longer[0]) if longer else parts[0]


@dataclass(frozen=True)
class Probe:
    """Seeded rows for the `inputs`, of which those in `ranks` are sparse."""

    source: Source
    inputs: Mapping[str, Input]
    ranks: Mapping[str, int]
    fills: Mapping[str, float]
    widths: Mapping[str, int]  # of the matrices that declare none
    fixed_rows: int | None

    def find_difference(
        self, run: Callable[[Feed], list[Any]], if_untested: str | None = None
    ) -> str | None:
        """Say how `run` differs from the original on the probe rows, if it does.

        Rounding may tip a tie or a threshold in one row, so values must differ in two batches.
        """
        differing: list[str] = []
        names = [arg.name for arg in self.source.original.get_outputs()]
        for feed in self._feeds():
            dense = {n: dense_copy(feed[n], feed[n].dtype, self.fills[n]) for n in self.ranks}
            try:
                expected = self.source.original.run(None, feed | dense, quiet())
            except MemoryError:
                raise
            except Exception:  # the model refuses made-up input, which proves nothing
                continue
            try:
                actual, if_untested = run(feed), None
            except MemoryError:
                raise
            except Exception as error:
                return f"the rewritten graph failed on probe rows ({error})"
            for name, ours, theirs in zip(names, actual, expected, strict=True):
                pairs = list(_pairs(ours, theirs))
                differing += [name] * any(p is not None and not _is_close(*p) for p in pairs)
                if any(pair is None for pair in pairs) or differing.count(name) > 1:
                    return f"the rewritten graph gave another {name!r} on probe rows"
        return if_untested

    def _shape(self, item: Input, rows: int) -> list[int]:
        sides = item.shape or (None,) * self.ranks.get(item.name, 0)
        width = self.widths.get(item.name, _UNKNOWN_WIDTH)
        return [side if side is not None else width if i else rows for i, side in enumerate(sides)]

    def _feeds(self) -> Iterator[Feed]:
        """Batches of three rows and of one, and then one with negative values and an empty row."""
        tensors = {item: item.dtype for item in self.inputs.values() if item.dtype is not None}
        size = sum(math.prod(self._shape(item, 1)) * t.itemsize for item, t in tensors.items())
        if size > _LARGEST_PROBE_ROW:
            return
        most_rows = 1 + _PROBE_BYTES // max(size, 1)
        if any(arg.shape[:1] == [1] for arg in self.source.original.get_outputs()):
            most_rows = 1  # exporters declare that by mistake, and ONNX Runtime would warn
        rng = np.random.default_rng(0)
        attributes = [found for node in self.source.model.graph.node for found in node.attribute]
        # Random columns of a wide matrix would meet no branch of a tree.
        lists = (a.ints[:_TREE_COLUMNS] for a in attributes if a.name == "nodes_featureids")
        favourites = np.unique(np.array(next(lists, ()), np.int64))
        has_categories = any(found.name == "membership_values" for found in attributes)
        for planned, signed in (3, False), (1, False), (2, True):
            feed, rows = {}, self.fixed_rows or min(planned, most_rows)
            for item, dtype in tensors.items():
                shape = self._shape(item, rows)
                value: Any
                if item.name in self.ranks:
                    value = _thin_rows(rng, shape, dtype, favourites, signed=signed)
                    value = sparse(value.round() if has_categories else value)
                elif dtype.kind == "f":
                    value = _numbers(rng, shape, dtype)
                else:  # integers may be indices, of which only 0 is sure to exist
                    value = np.full(shape, item.example if dtype.kind == "O" else 0, dtype)
                feed[item.name] = value
            yield feed


def _numbers(rng: np.random.Generator, shape: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.asarray(rng.uniform(0.25 if dtype.kind == "f" else 1, 3, shape), dtype)


def _thin_rows(
    rng: np.random.Generator,
    shape: list[int],
    dtype: np.dtype[Any],
    favourites: NDArray[Any],
    *,
    signed: bool,
) -> NDArray[Any]:
    dense = np.zeros(shape, dtype)
    rows = dense.reshape(math.prod(shape[:1]), math.prod(shape[1:]))
    count = min(_PROBE_ENTRIES, (2 * rows.shape[1] + 2) // 3)
    for row in rows[:-1] if signed and len(rows) > 1 else rows:
        aimed = favourites[(favourites < len(row)) & (rng.random(len(favourites)) < 0.3)]
        columns = np.union1d(rng.choice(len(row), count, replace=False), aimed)
        row[columns] = _numbers(rng, len(columns), dtype)
        if signed and dtype.kind in "if":
            row[columns[::2]] *= -1
    return dense
