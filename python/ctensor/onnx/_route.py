"""How a model is run when a given set of its inputs is fed sparse."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

import onnx
from ctensor._ctensor import SparseTensor
from ctensor.onnx import _stages
from ctensor.onnx._graph import Graph
from ctensor.onnx._program import Outputs, Program, Values
from ctensor.onnx._rewriter import Rewriter
from ctensor.onnx._shapes import Shapes, Type
from ctensor.onnx._signature import declared_dtype, declared_shape, sparse_key
from ctensor.onnx._source import Source
from ctensor.onnx._stages import CHUNK_BYTES, Densifier
from ctensor.onnx._walk import rewrite


def _batched_inputs(graph: Graph, ranks: Mapping[str, int]) -> tuple[list[str], set[int | None]]:
    """The inputs that have a row for each sparse row, and their declared numbers of rows."""
    shapes = {name: declared_shape(value) for name, value in graph.inputs.items()}
    sides = {name: shape[0] for name, shape in shapes.items() if shape}
    counts = {sides.get(name) for name in ranks}
    return [n for n in shapes if n in ranks or (n in sides and sides[n] in counts)], counts


def _blank_row(feed: Any) -> Any:
    shape = (1, *feed.shape[1:])
    if not isinstance(feed, SparseTensor):
        return np.full(shape, "" if feed.dtype == object else 0, feed.dtype)
    nothing = SparseTensor.coo(np.zeros(0, feed.dtype), np.zeros((0, feed.ndim), np.int64), shape)
    return nothing.asformat(feed.format)


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB" if size >= 2**20 else f"{size:,} bytes"


class Route:
    """Serves feeds in which the inputs in `ranks` are sparse, with those ranks.

    A `plain` route rewrites nothing, and is what the others are checked against.
    """

    def __init__(
        self,
        source: Source,
        model: onnx.ModelProto,
        ranks: Mapping[str, int],
        overridden: Collection[str],
        fill: float,
        max_dense_bytes: int,
        *,
        plain: bool = False,
    ) -> None:
        self._ranks, self._fill, self._limit = dict(ranks), fill, max_dense_bytes
        self._plain = plain
        try:
            self._build(source, Graph(model, overridden), None)
        except MemoryError:
            raise
        except Exception as error:
            # A damaged graph can fail in any way. ONNX Runtime now either refuses it with the
            # real cause, or runs it as it stands.
            shell = onnx.ModelProto(ir_version=model.ir_version)
            shell.graph.input.extend(model.graph.input)
            shell.graph.output.extend(model.graph.output)
            cause = f"the graph could not be rewritten ({type(error).__name__}: {error})"
            self._build(source, Graph(shell, overridden), cause)

    def _build(self, source: Source, graph: Graph, failure: str | None) -> None:
        batched, counts = _batched_inputs(graph, self._ranks)
        fixed, matrix_like = (
            counts.pop() if len(counts) == 1 else None,
            min(self._ranks.values()) > 1,
        )
        shapes = Shapes(graph, batched)
        self._obstacle = "that failure" if failure else shapes.obstacle
        if not matrix_like or any(len(shapes[n].shape or ()) != k for n, k in self._ranks.items()):
            self._obstacle = "an input that is not a declared batch of rows"
        elif fixed not in (None, 1) or any(counts):
            self._obstacle = "a fixed batch size"
        self._axes = {name: shapes.row_axis(name) for name in graph.outputs}
        if fixed and self._obstacle:
            shapes, self._axes = Shapes(graph, batched, fixed), dict.fromkeys(graph.outputs, 0)

        reasons = {n: f"it has rank {rank}" for n, rank in self._ranks.items() if rank != 2}
        if failure or self._plain:
            reasons = dict.fromkeys(self._ranks, failure or "ONNX Runtime is the reference")
        matrices = [name for name in self._ranks if name not in reasons]
        r, blocked = rewrite(graph, shapes, matrices, self._fill)
        self._reasons, self._notes = reasons | blocked, r.notes
        for name in self._reasons:
            self._feed_dense(r, name)
        whole = len(self._reasons) == len(self._ranks)
        self.program = Program(source, r, whole=whole)
        self._singly = fixed == 1 and matrix_like and (whole or self._obstacle is not None)
        self._batched = [sparse_key(name) if name in self._ranks else name for name in batched]
        self._outputs = graph.outputs
        self._lead = sparse_key(next(iter(self._ranks)))
        # Any batch up to this size can go straight to the program.
        self.easy_rows = 0 if self._reasons else self._chunk_rows(*self._row_bytes({}))

    def _feed_dense(self, r: Rewriter, name: str) -> None:
        matrix = r.add_stage(_stages.flattened, sparse_key(name))
        background = np.full(1, self._fill, declared_dtype(r.graph.inputs[name]))
        dense = r.add_stage(Densifier(background), matrix)
        gives = Type(background.dtype, (None,) * self._ranks[name])
        r.add_stage(_stages.shaped_like, dense, sparse_key(name), gives=gives, name=name)

    def explain(self, name: str) -> Iterator[str]:
        """Lines on how the sparse input `name` is served."""
        if name in self._reasons:
            yield f"made dense, because {self._reasons[name]}"
        else:
            yield "served sparse"
            notes = [text for inputs, text in self._notes if name in inputs]
            for text in dict.fromkeys(notes):
                yield f"  {text}" + (f" ({n} times)" if (n := notes.count(text)) > 1 else "")
        if self._singly:
            yield "  Rows run one at a time, as the model was exported."
        elif self._obstacle is None:
            yield "  Rows are independent, so a large batch runs in chunks."
        else:
            yield f"  A batch cannot run in chunks, because of {self._obstacle}."

    def run(self, outputs: Outputs, values: Values, run_options: Any) -> list[Any]:
        """Compute `outputs` from feeds that have been fitted to their inputs."""
        shape = values[self._lead].shape
        rows = shape[0] if shape else 1
        if 0 < rows <= self.easy_rows:
            return self.program.run(outputs, values, run_options)

        aligned = all(_length(values.get(name)) == rows for name in self._batched)
        if self._singly and not aligned:
            counts = sorted({_length(values.get(name)) or 0 for name in self._batched})
            raise ValueError(f"the feeds must have the same number of rows, not {counts}")
        obstacle = self._obstacle if aligned else "feeds with different numbers of rows"
        divisible = self._singly or obstacle is None
        dense, other = self._row_bytes(values)
        step = self._chunk_rows(dense, other) if divisible else rows
        if dense * max(step, divisible) > self._limit:
            raise MemoryError(
                self._why_too_large(dense * max(step, 1), None if divisible else obstacle)
            )
        if not divisible or 0 < rows <= step:
            return self.program.run(outputs, values, run_options)
        return self._run_in_chunks(outputs, values, run_options, rows, step)

    def _row_bytes(self, values: Values) -> tuple[int, int]:
        """For one row: the size of the inputs that are made dense, and of the products."""
        sizes = [0, 0]
        for gives, is_buffer in self.program.dense_types:
            assert gives.dtype is not None
            sizes[not is_buffer] += gives.dtype.itemsize * ((gives.shape or (0,))[-1] or 0)
        for name in self._reasons:
            feed = values[sparse_key(name)]
            sizes[0] += feed.dtype.itemsize * math.prod(feed.shape[1:])
        return sizes[0], sizes[1]

    def _chunk_rows(self, dense: int, other: int) -> int:
        """0 if not even one row fits."""
        # Products are copied a few times on their way, where a buffer is only read.
        comfortable = 1 if self._singly else max(1, CHUNK_BYTES // max(1, dense + 2 * other))
        return min(comfortable, self._limit // dense) if dense else comfortable

    def _why_too_large(self, size: int, obstacle: str | None) -> str:
        causes = [f"{name!r} must be dense because {why}" for name, why in self._reasons.items()]
        causes = causes or ["the columns that the model reads must be dense"]
        if obstacle:
            causes.append(f"the rows cannot run in chunks because of {obstacle}")
        return (
            f"{'this batch' if obstacle else 'even one row'} needs {_megabytes(size)} of dense "
            f"input, and max_dense_bytes allows {_megabytes(self._limit)}: {'; '.join(causes)}"
        )

    def _run_in_chunks(
        self, outputs: Outputs, values: Values, run_options: Any, rows: int, step: int
    ) -> list[Any]:
        """ONNX Runtime refuses an empty batch in many graphs, so that borrows one blank row."""
        outputs = outputs or self._outputs
        results: list[Any] = [None] * len(outputs)
        for start in range(0, max(rows, 1), step):
            stop = min(start + step, rows)
            chunk = values | {
                name: values[name][start:stop] if rows else _blank_row(values[name])
                for name in self._batched
            }
            parts = self.program.run(outputs, chunk, run_options)
            for i, (output, part) in enumerate(zip(outputs, parts, strict=True)):
                results[i] = _join(results[i], part, self._axes[output], start, stop, rows)
        return results


def _length(feed: Any) -> int | None:
    return feed.shape[0] if isinstance(feed, SparseTensor | np.ndarray) and feed.shape else None


def _join(whole: Any, part: Any, axis: int | None, start: int, stop: int, rows: int) -> Any:
    """Put the result for rows `start` to `stop` in its place, so that only one chunk is extra."""
    if axis is None:
        return part
    if isinstance(part, list):
        whole = whole or []
        whole.extend(part if rows else [])
        return whole
    part = np.atleast_1d(part)
    each = part.shape[axis] // max(stop - start, 1)  # above 1 only where rows run one at a time
    if whole is None:
        whole = np.empty((*part.shape[:axis], rows * each, *part.shape[axis + 1 :]), part.dtype)
    if rows:
        whole[(slice(None),) * axis + (slice(start * each, stop * each),)] = part
    return whole
