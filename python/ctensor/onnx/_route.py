"""How a model is run when a given set of its inputs is fed sparse."""

import math
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import onnx
from ctensor.onnx import _stages, _verify
from ctensor.onnx._batches import Batching, Joined, length_of
from ctensor.onnx._graph import Graph, all_nodes, is_random
from ctensor.onnx._program import Outputs, Program, Values
from ctensor.onnx._pruned import add_plan_stages
from ctensor.onnx._rewriter import Malformed, Rewriter
from ctensor.onnx._shapes import Type
from ctensor.onnx._signature import Input, declared_dtype, sparse_key
from ctensor.onnx._source import CPU, Source
from ctensor.onnx._stages import CHUNK_BYTES, Densifier
from ctensor.onnx._walk import rewrite

# Rows that a stage refuses are found by halving. A chunk whose dense form is this small costs less
# to run dense than to halve again.
_SMALL_CHUNK_BYTES = 32 << 10
_IRREGULAR = "of a row with NaN or infinity, or an active adapter"


@dataclass(frozen=True)
class Request:
    """What a route is for."""

    source: Source
    inputs: Mapping[str, Input]  # those that are fed
    ranks: Mapping[str, int]  # of the sparse feeds
    fills: Mapping[str, float]
    overridden: Collection[str]  # the initializers that are fed
    max_dense_bytes: int


def find_route(request: Request) -> "Route":
    """The rewritten graph if it agrees with the original on probe rows, or else the original."""
    source, graph = request.source, None
    reason = source.obstacle
    try:
        if reason is None:
            graph = Graph(source.model, request.overridden)
            batching = Batching(graph, request.ranks)
            return _checked(request, graph, batching)
    except MemoryError:
        raise
    except Malformed as error:
        raise ValueError(f"{source.name} is damaged: {error}") from None
    except Exception as error:  # ONNX Runtime has accepted the model, so it can still be served
        reason = f"the graph could not be rewritten ({type(error).__name__}: {error})"
        warnings.warn(f"ctensor feeds {source.name} dense: {reason}", RuntimeWarning, stacklevel=2)
    shell = onnx.ModelProto(ir_version=source.model.ir_version)
    shell.graph.input.extend(v for v in source.model.graph.input if v.name in request.inputs)
    shell.graph.output.extend(source.model.graph.output)
    graph = Graph(shell, ())
    batching = Batching(graph, request.ranks)
    batching.obstacle = "what makes its input dense"
    return _dense_route(request, graph, batching, dict.fromkeys(request.ranks, reason))


def _dense_route(
    request: Request, graph: Graph, batching: Batching, reasons: Mapping[str, str]
) -> "Route":
    return Route(request, batching, Rewriter(graph, batching.shapes), reasons, None)


def _checked(request: Request, graph: Graph, batching: Batching) -> "Route":
    ranks = request.ranks
    reasons = {name: f"it has rank {rank}" for name, rank in ranks.items() if rank != 2}
    fills = {name: request.fills[name] for name in ranks if name not in reasons}
    r, blocked = rewrite(graph, batching.shapes, fills)
    reasons |= blocked
    if len(reasons) == len(ranks):
        return _dense_route(request, graph, batching, reasons)
    if request.source.original.get_providers() == CPU:
        add_plan_stages(r)
    dense = _dense_route(request, graph, batching, dict.fromkeys(ranks, _IRREGULAR))
    route = Route(request, batching, r, reasons, dense)
    if any(map(is_random, all_nodes(graph.nodes))):
        return route

    def run(feed: Values) -> list[Any]:
        values = {sparse_key(name) if name in ranks else name: v for name, v in feed.items()}
        return route.run(None, values, _verify.quiet(), limit=math.inf)

    probe = _verify.Probe(
        request.source, request.inputs, ranks, request.fills, r.least_widths, batching.fixed
    )
    if failure := probe.find_difference(run):
        return _dense_route(request, graph, batching, dict.fromkeys(ranks, failure))
    return route


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB" if size >= 2**20 else f"{size:,} bytes"


class Route:
    """Runs batches through the graph in `r`. The inputs in `reasons` are made dense.

    Rows that a stage refuses take the `dense` route. A route that has none is itself dense.
    """

    def __init__(
        self,
        request: Request,
        batching: Batching,
        r: Rewriter,
        reasons: Mapping[str, str],
        dense: "Route | None",
    ) -> None:
        # Neither `batching` nor `r` is kept, since they hold the whole model.
        self._axes, self._encoders = batching.axes, batching.encoders
        self._reasons, self._notes = reasons, r.notes
        self.encoded_row_bytes = sum(4 * width for _, width in self._encoders)
        self._limit, self._outputs, self.dense = request.max_dense_bytes, r.graph.outputs, dense
        for name in reasons:
            _feed_dense(r, name, request.ranks[name], request.fills[name])
        self.program = Program(request.source, r, whole=dense is None)
        self._singly = batching.takes_one_row and (dense is None or batching.obstacle is not None)
        self.obstacle = None if self._singly else batching.obstacle
        self._batched = {
            sparse_key(name) if name in request.ranks else name: request.inputs[name]
            for name in batching.inputs
        }
        self._lead = next(map(sparse_key, request.ranks), None) or next(iter(self._batched), "")
        # Any batch up to this size can go straight to the program.
        self.easy_rows = 0 if reasons else self._chunk_rows(*self._row_bytes({}), self._limit)

    def explain(self, name: str) -> Iterator[str]:
        """Lines on how the sparse input `name` is served."""
        if name in self._reasons:
            yield f"made dense, because {self._reasons[name]}"
            return
        yield "served sparse"
        notes = [text for inputs, text in self._notes if name in inputs]
        for text in dict.fromkeys(notes):
            yield text + (f" ({n} times)" if (n := notes.count(text)) > 1 else "")

    def explain_encoders(self) -> Iterator[str]:
        """Lines on the dense matrices that the graph makes by itself."""
        for name, width in self._encoders:
            yield f"{name} makes {width:,} dense columns inside ONNX Runtime."

    def explain_rows(self) -> str:
        """A line on how a large batch is run."""
        if self._singly:
            return "Rows run one at a time, as the model was exported."
        if self.obstacle is None:
            return "Rows are independent, so a large batch runs in chunks."
        return f"A batch cannot run in chunks, because of {self.obstacle}."

    def run(
        self, outputs: Outputs, values: Values, run_options: Any, limit: float | None = None
    ) -> list[Any]:
        """Compute `outputs` from feeds that have been fitted to their inputs."""
        limit = self._limit if limit is None else limit
        rows = length_of(values.get(self._lead))
        rows = 1 if rows is None else rows
        aligned = all(length_of(values.get(name)) == rows for name in self._batched)
        if self._singly and not aligned and rows != 1:
            counts = sorted({length_of(values.get(name)) or 0 for name in self._batched})
            raise ValueError(f"the feeds must have the same number of rows, not {counts}")
        obstacle = self.obstacle if aligned else "feeds with different numbers of rows"
        dense, other = self._row_bytes(values)
        step = rows if obstacle else self._chunk_rows(dense, other, limit)
        if dense * max(step, not obstacle) > limit:
            raise MemoryError(self._why_too_large(dense * max(step, 1), obstacle))
        if obstacle or 0 < rows <= step:
            try:
                return self.program.run(outputs, dict(values), run_options)
            except ArithmeticError:
                if self.dense is None:
                    raise
                if obstacle or self.dense._is_small(values, rows):
                    return self.dense.run(outputs, values, run_options, limit)
                step = (rows + 1) // 2
        return self._run_in_chunks(outputs, values, run_options, limit, rows, step)

    def _is_small(self, values: Values, rows: int) -> bool:
        return rows == 1 or rows * self._row_bytes(values)[0] <= _SMALL_CHUNK_BYTES

    def _row_bytes(self, values: Values) -> tuple[int, int]:
        """For one row: the size of the inputs that are made dense, and of the products."""
        sizes = [self.encoded_row_bytes, 0]
        for gives, is_buffer in self.program.dense_types:
            assert gives.dtype is not None
            sizes[not is_buffer] += gives.dtype.itemsize * ((gives.shape or (0,))[-1] or 0)
        for name in self._reasons:
            feed = values[sparse_key(name)]
            sizes[0] += feed.dtype.itemsize * math.prod(feed.shape[1:])
        return sizes[0], sizes[1]

    def _chunk_rows(self, dense: int, other: int, limit: float) -> int:
        """0 if not even one row fits."""
        # Products are copied a few times on their way, where a buffer is only read.
        comfortable = 1 if self._singly else max(1, CHUNK_BYTES // max(1, dense + 2 * other))
        return int(min(comfortable, limit / dense)) if dense else comfortable

    def _why_too_large(self, size: int, obstacle: str | None) -> str:
        causes = [f"{name!r} must be dense because {why}" for name, why in self._reasons.items()]
        causes += [f"{name} makes dense rows" for name, _ in self._encoders]
        causes = causes or ["the columns that the model reads must be dense"]
        if obstacle:
            causes.append(f"the rows cannot run in chunks because of {obstacle}")
        return (
            f"{'this batch' if obstacle else 'even one row'} needs {_megabytes(size)} of dense "
            f"input, and max_dense_bytes allows {_megabytes(self._limit)}: {'; '.join(causes)}"
        )

    def _run_in_chunks(
        self, outputs: Outputs, values: Values, run_options: Any, limit: float, rows: int, step: int
    ) -> list[Any]:
        """ONNX Runtime refuses an empty batch in many graphs, so that borrows one blank row."""
        outputs = outputs or self._outputs
        results = [Joined(name, self._axes[name], rows, singly=self._singly) for name in outputs]
        for start in range(0, max(rows, 1), step):
            stop = min(start + step, rows)
            chunk = values | {
                name: values[name][start:stop] if rows else item.blank_row(values[name])
                for name, item in self._batched.items()
            }
            parts = self.run(outputs, chunk, run_options, limit)
            for joined, part in zip(results, parts, strict=True):
                joined.put(part, start, stop)
        return [joined.result for joined in results]


def _feed_dense(r: Rewriter, name: str, rank: int, fill: float) -> None:
    matrix = r.add_stage(_stages.flattened, sparse_key(name))
    background = np.full(1, fill, declared_dtype(r.graph.inputs[name]))
    dense = r.add_stage(Densifier.densify, matrix, constants=(Densifier(background),))
    gives = Type(background.dtype, (None,) * rank)
    r.add_stage(_stages.shaped_like, dense, sparse_key(name), gives=gives, name=name)
