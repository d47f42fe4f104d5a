"""A rewritten graph put in running order: the stages, then ONNX Runtime on what is left."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from ctensor import _ctensor
from ctensor.onnx._graph import class_labels, in_order, nodes_for, operator, reads
from ctensor.onnx._rewriter import Rewriter
from ctensor.onnx._signature import is_sparse_key
from ctensor.onnx._source import Run, Source
from ctensor.onnx._stages import Densifier, Stage
from onnx import NodeProto, ValueInfoProto, helper

Values = dict[str, Any]
Outputs = Sequence[str] | None  # None for all
_Finish = Callable[[Any], Any]


class _Part:
    """An ONNX Runtime session that computes `outputs` from the feeds and the stages' results."""

    def __init__(self, source: Source, r: Rewriter, outputs: Sequence[str]) -> None:
        nodes = nodes_for(outputs, r.makers)
        read = dict.fromkeys([*(name for node in nodes for name in reads(node)), *outputs])
        self.inputs = [name for name in read if name in r.stages or name in r.graph.inputs]
        declared = [_declare(r, name) for name in self.inputs]
        roots = [node.output[0] for node in nodes if operator(node) == "Sqrt"]
        fetched = dict.fromkeys([*outputs, *roots])
        run = source.start(r.graph.part(nodes, declared, fetched, r.arrays))
        self.run: Run = partial(_run_and_check, run, roots) if roots else run

    def compute(self, name: str, *operands: Any) -> Any:
        """Serve as a stage."""
        return self.run([name], dict(zip(self.inputs, operands, strict=True)), None)[0]


def _run_and_check(
    run: Run, roots: list[str], outputs: Sequence[str], feed: Values, run_options: Any
) -> list[Any]:
    """Refuse rows with NaN in a square root, which another order of summing may have caused.

    KMeans takes the root of a difference that is zero, give or take, for a row on a centre.
    """
    results = run([*outputs, *roots], feed, run_options)
    for _ in roots:
        _ctensor._require_finite(results.pop())
    return results


def _declare(r: Rewriter, name: str) -> ValueInfoProto:
    """The type of a stage's result or of a feed, for a graph that reads it."""
    if name in r.stage_types:
        gives = r.stage_types[name]
        assert gives.dtype is not None
        number = helper.np_dtype_to_tensor_dtype(gives.dtype)
        return helper.make_tensor_value_info(name, number, gives.shape)
    value = ValueInfoProto(name=name, type=r.graph.inputs[name].type)
    if r.shapes.row_axis(name) == 0 and value.type.tensor_type.shape.dim:
        value.type.tensor_type.shape.dim[0].Clear()
    return value


def _zipper(r: Rewriter, node: NodeProto | None) -> _Finish | None:
    """A stand-in for a final ZipMap, which takes ONNX Runtime longer than all the rest."""
    if node is None or operator(node) != "ZipMap":
        return None
    labels = class_labels(node).tolist()
    scores = r.shapes[node.input[0]]
    if scores.dtype != np.float32 or len(scores.shape or ()) != 2 or len(set(labels)) < len(labels):
        return None
    return partial(_ctensor._zip_rows, dict.fromkeys(sorted(labels)), tuple(labels))


def _changes_nothing(r: Rewriter, node: NodeProto) -> bool:
    """onnxmltools ends each classifier with a Cast to the same type, and a product with 1."""
    kind = operator(node)
    if kind not in ("Cast", "Mul"):
        return kind == "Identity"
    before = r.shapes[node.input[0]]
    if before.dtype is None or before != r.shapes[node.output[0]]:
        return False
    if kind == "Cast":
        return True
    factor = r.shapes.small_value(node.input[1])
    return factor is not None and factor.ravel().tolist() == [1]


def _past_identities(r: Rewriter, name: str) -> str:
    """Skip the nodes that change nothing, so that an output may need no ONNX Runtime at all."""
    while name in r.makers and _changes_nothing(r, r.makers[name]):
        name = r.makers[name].input[0]
    return name


class Program:
    """Runs one chunk of rows. With `whole`, ONNX Runtime runs the model as it stands."""

    def __init__(self, source: Source, r: Rewriter, *, whole: bool) -> None:
        # For each output of the model: the value that it is made from, and how.
        self._recipes: dict[str, tuple[str, _Finish | None]] = {}
        for output in r.graph.outputs:
            name, finish = output if whole else _past_identities(r, output), None
            if not whole and (finish := _zipper(r, r.makers.get(name))):
                name = _past_identities(r, r.makers[name].input[0])
            elif not whole and name in r.stages:
                finish = np.ndarray.copy  # the buffer may be reused, or be another output too
            elif (name, None) in self._recipes.values():
                finish = copy.deepcopy
            self._recipes[output] = name, finish
        wanted = list(dict.fromkeys(name for name, _ in self._recipes.values()))
        self._tail_outputs = [name for name in wanted if whole or name not in r.stages]
        self._everything = self._fetches(r.graph.outputs)
        self._alone = {output: self._fetches([output]) for output in r.graph.outputs}
        self._tail_inputs: list[str] = []
        if whole:
            self._tail_inputs, self._run_tail = list(r.graph.inputs), source.run
        elif self._tail_outputs:
            tail = _Part(source, r, self._tail_outputs)
            self._tail_inputs, self._run_tail = tail.inputs, tail.run

        needed = [*self._tail_inputs, *(name for name in wanted if name in r.stages)]
        stages = _schedule(source, r, needed)
        self._steps = [(name, *_compile(stage)) for name, stage in stages.items()]
        self._buffers = [
            (name, stage.sources[0], stage.constants[0])
            for name, stage in stages.items()
            if stage.function is Densifier.densify
        ]
        self.dense_types = [
            (r.stage_types[name], stage.function is Densifier.densify)
            for name, stage in stages.items()
            if name in r.stage_types
        ]

    def run(self, outputs: Outputs, values: Values, run_options: Any) -> list[Any]:
        """Compute `outputs` from the feeds in `values`, which is used as scratch.

        This is most of what a one-row call costs outside ONNX Runtime, hence the plain loops.
        """
        if run_options is not None and run_options.terminate:  # ONNX Runtime may never be called
            raise Fail("the run was stopped, because run_options.terminate is set")
        for name, function, fetch in self._steps:
            values[name] = function(fetch(values))
        if outputs is None:
            fetched, changes = self._everything
        else:
            fetched, changes = self._fetches(outputs) if outputs[1:] else self._alone[outputs[0]]
        results: list[Any] = []
        if fetched:
            feed = {}
            for name in self._tail_inputs:
                if name in values:  # an optional input may be absent
                    feed[name] = values[name]
            results = self._run_tail(fetched, feed, run_options)
        for position, stage, finish in changes:
            if stage:
                results.insert(position, values[stage])
            results[position] = finish(results[position])
        for name, matrix, densifier in self._buffers:
            densifier.take_back(values[name], values[matrix])
        return results

    def _fetches(self, outputs: Iterable[str]) -> tuple[list[str], list[tuple[int, str, _Finish]]]:
        """What to fetch from ONNX Runtime, and what to add to or change in its answer."""
        recipes = [self._recipes[output] for output in outputs]
        changes = [
            (position, "" if name in self._tail_outputs else name, finish)
            for position, (name, finish) in enumerate(recipes)
            if finish
        ]
        return [name for name, _ in recipes if name in self._tail_outputs], changes


def _compile(stage: Stage) -> tuple[Callable[[Any], Any], Callable[[Values], Any]]:
    """A function of one argument, and how to fetch that from the values."""
    function = partial(stage.function, *stage.constants)
    if len(stage.sources) == 1:
        return function, itemgetter(*stage.sources)
    return lambda operands: function(*operands), lambda values: map(values.get, stage.sources)


def _schedule(source: Source, r: Rewriter, needed: Iterable[str]) -> dict[str, Stage]:
    """The stages behind `needed`, in order. What a stage reads from nodes gets a session."""
    stages = dict(r.stages)

    def sources(name: str) -> tuple[str, ...]:
        if name not in stages and name not in r.graph.inputs and not is_sparse_key(name):
            part = _Part(source, r, [name])
            stages[name] = Stage(part.compute, (name,), tuple(part.inputs))
        return stages[name].sources if name in stages else ()

    return {name: stages[name] for name in in_order(needed, sources) if name in stages}
