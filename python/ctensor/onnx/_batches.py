"""Whether a batch may be cut into chunks of rows, and putting their results together."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor
from ctensor.onnx._graph import ENCODERS, Graph, attribute, title
from ctensor.onnx._shapes import Shapes
from ctensor.onnx._signature import declared_shape


def _batched_inputs(graph: Graph, sparse: Collection[str]) -> tuple[list[str], set[int | None]]:
    """The inputs that have an item for each row of the batch, and their declared row counts."""
    shapes = {name: declared_shape(value) for name, value in graph.inputs.items()}
    sides = {name: shape[0] for name, shape in shapes.items() if shape}
    leaders = sparse or [name for name in sides if sides[name] is None] or sides
    counts = {sides.get(name) for name in leaders}
    return [n for n in shapes if n in sparse or (n in sides and sides[n] in counts)], counts


class Batching:
    """How a graph treats its rows, when the inputs in `ranks` are sparse and have those ranks."""

    def __init__(self, graph: Graph, ranks: Mapping[str, int]) -> None:
        self.inputs, counts = _batched_inputs(graph, ranks)
        self.fixed = counts.pop() if len(counts) == 1 else None  # the declared number of rows
        self.shapes = shapes = Shapes(graph, self.inputs)
        has_rows = min(ranks.values(), default=2) > 1 and bool(self.inputs)
        self.obstacle = shapes.obstacle  # why a batch must run whole
        if not has_rows or any(len(shapes[name].shape or ()) != k for name, k in ranks.items()):
            self.obstacle = "an input that is not a declared batch of rows"
        elif self.fixed not in (None, 1) or any(counts):
            self.obstacle = "a fixed batch size"
        self.takes_one_row = self.fixed == 1 and has_rows
        self.axes = {name: shapes.row_axis(name) for name in graph.outputs}
        if self.fixed and self.obstacle:
            self.shapes = Shapes(graph, self.inputs, self.fixed)
            self.axes = dict.fromkeys(graph.outputs, 0)
        # For each node that makes wide, dense rows from categories or text: their width.
        self.encoders = [
            (title(node), self._width_after(node))
            for node in graph.nodes
            if node.op_type in ENCODERS
        ]

    def _width_after(self, encoder: Any) -> int:
        if encoder.op_type == "TfIdfVectorizer":
            return int(attribute(encoder, "ngram_indexes").max()) + 1
        if shape := self.shapes[encoder.output[0]].shape:
            return int(np.prod([side for side in shape[1:] if side]))
        names = "cats_strings", "cats_int64s", "string_vocabulary", "int64_vocabulary"
        return sum(len(attribute(encoder, name, ())) for name in names)


def length_of(feed: Any) -> int | None:
    """The number of rows in a feed that can be cut."""
    return feed.shape[0] if isinstance(feed, SparseTensor | np.ndarray) and feed.shape else None


class Joined:
    """One output of a batch of `rows`, filled in order so that only one chunk is extra.

    Rows lie along `axis`; with None, the output is the same for any rows.
    """

    def __init__(self, name: str, axis: int | None, rows: int, *, singly: bool) -> None:
        self._name, self._axis, self._rows, self._singly = name, axis, rows, singly
        self.result: Any = None

    def put(self, part: Any, start: int, stop: int) -> None:
        """Take the result for rows `start` to `stop`. An empty batch passes that of a blank row."""
        axis, count = self._axis, max(stop - start, 1)
        if axis is None:
            self.result = part
        elif isinstance(part, list):
            self._check(self._singly or len(part) == count)
            self.result = self.result or []
            self.result.extend(part if self._rows else [])
        else:
            part = np.atleast_1d(part) if self._singly else part
            self._check(part.ndim > axis and (self._singly or part.shape[axis] == count))
            each = part.shape[axis] // count
            shape = (*part.shape[:axis], self._rows * each, *part.shape[axis + 1 :])
            if self.result is None:
                self.result = np.empty(shape, part.dtype)
            self._check(self.result.shape == shape)
            if self._rows:
                self.result[(slice(None),) * axis + (slice(start * each, stop * each),)] = part

    def _check(self, fits: bool) -> None:
        if not fits:
            raise ValueError(
                f"the output {self._name!r} has another shape for each chunk of rows, so the "
                "chunks cannot be joined: feed fewer rows at a time"
            )
