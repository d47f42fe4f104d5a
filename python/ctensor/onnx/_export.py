"""Writing a model's sparse form as a graph of standard operators, for any language's runtime."""

from collections.abc import Iterable, Mapping
from typing import Any

import onnx.version_converter

import onnx
from ctensor._ctensor import SparseTensor
from ctensor.onnx import _padded, _verify
from ctensor.onnx._batches import Batching
from ctensor.onnx._fill import METADATA_KEY, Fills, check_fill
from ctensor.onnx._graph import Graph, in_order, is_trees, nodes_for, readers_of, reads
from ctensor.onnx._loading import Model
from ctensor.onnx._rewriter import Blocked, Rewriter
from ctensor.onnx._signature import Input, inputs_of, matrices_among, sparse_key
from ctensor.onnx._source import Source
from ctensor.onnx._stages import Densifier
from ctensor.onnx._walk import rewrite
from onnx import TensorProto, ValueInfoProto, helper


def export_padded(model: Model, *, fill: float | None = None) -> onnx.ModelProto:
    """Return a model of standard operators that takes `A.to_padded()` in place of a matrix A.

    Each matrix input X becomes X_ids and X_values. `model` and `fill` are as in `InferenceSession`.
    The result has been checked against `model` on probe rows. What cannot be exported raises
    ValueError, which names the operator.
    """
    source = Source(model)
    readers = readers_of(source.model.graph.node)
    inputs = inputs_of(source.original.get_inputs(), readers)
    readings = Fills(source.model, readers, inputs.values(), check_fill(fill))
    fills = readings.of(item.name for item in matrices_among(inputs.values()))
    try:
        if reason := source.obstacle or readings.refusal:
            raise Blocked(reason)
        exported, rows = _export(source.model, inputs, fills)
        _check(exported, source, inputs, fills, rows)
    except Blocked as reason:
        raise ValueError(f"cannot export {source.name}: {reason}") from None
    return exported


def _export(
    model: onnx.ModelProto, inputs: Mapping[str, Input], fills: Mapping[str, float]
) -> tuple[onnx.ModelProto, int | None]:
    """The new model, and the number of rows that the old one is fixed to, if any."""
    if not fills:
        raise Blocked("none of its inputs is a numeric matrix")
    graph = _graph_of(model)
    batching = Batching(graph, dict.fromkeys(fills, 2))
    r, blocked = rewrite(graph, batching.shapes, fills, portable=True)
    for name, reason in blocked.items():
        raise Blocked(f"{name!r} must be dense, because {reason}")
    _replace_stages(r, {sparse_key(name): _enter(r, inputs[name]) for name in fills})

    rows = batching.fixed if batching.obstacle else None
    declared = []
    for name, value in graph.inputs.items():
        if name in fills:
            declared += _padded_inputs(value, rows)
        else:
            declared.append(_with_rows(value, 0 if name in batching.inputs else None, rows))
    exported = graph.part(nodes_for(graph.outputs, r.makers), declared, graph.outputs, r.arrays)
    for output, value in zip(exported.graph.output, model.graph.output, strict=True):
        output.CopyFrom(_with_rows(value, batching.axes[value.name], rows))
    _copy_notes(model, exported)
    return exported, batching.fixed


def _graph_of(model: onnx.ModelProto) -> Graph:
    graph = Graph(model, ())
    if graph.opsets[""] >= _padded.OLDEST_OPSET:
        return graph
    try:
        return Graph(onnx.version_converter.convert_version(model, _padded.OLDEST_OPSET), ())
    except RuntimeError as error:
        raise Blocked(f"its operator set is too old to convert: {error}") from None


def _enter(r: Rewriter, item: Input) -> _padded.Padded:
    names = f"{item.name}_ids", f"{item.name}_values"
    if item.shape is None or item.shape[1] is None:
        raise Blocked(f"{item.name!r} does not declare its number of columns")
    for name in r.graph.names.intersection(names):
        raise Blocked(f"it already has a value called {name!r}")
    assert item.dtype is not None
    return _padded.enter(r, *names, item.shape[1], item.dtype)


def _replace_stages(r: Rewriter, matrices: dict[str, _padded.Padded]) -> None:
    """Give nodes to each stage that the outputs need."""

    def sources(name: str) -> Iterable[str]:
        if name in r.stages:
            return r.stages[name].sources
        return reads(r.makers[name]) if name in r.makers else ()

    readers = readers_of(r.makers.values())
    for name in filter(r.stages.__contains__, in_order(r.graph.outputs, sources)):
        stage = r.stages[name]
        if stage.function not in _padded.NODES_FOR:
            raise Blocked(f"{stage.origin} has no padded form")
        write = _padded.NODES_FOR[stage.function]
        if stage.function is Densifier.densify and any(map(is_trees, readers.get(name, ()))):
            write = _padded.densify_for_trees  # their rule makes a matrix for them alone
        operands = (matrices.get(source, source) for source in stage.sources)
        try:
            result = write(r, *stage.constants, *operands)
        except Blocked as reason:
            raise Blocked(f"{stage.origin} {reason}") from None
        if isinstance(result, str):
            r.add_node("Identity", result, outputs=[name])
        else:
            matrices[name] = result


def _padded_inputs(matrix: ValueInfoProto, rows: int | None) -> list[ValueInfoProto]:
    name, element = matrix.name, matrix.type.tensor_type.elem_type
    shape = rows or matrix.type.tensor_type.shape.dim[0].dim_param or None, f"{name}_entries"
    return [
        helper.make_tensor_value_info(f"{name}_ids", TensorProto.INT64, shape),
        helper.make_tensor_value_info(f"{name}_values", element, shape),
    ]


def _with_rows(value: ValueInfoProto, axis: int | None, rows: int | None) -> ValueInfoProto:
    """A model that was exported for one row takes any number, where its rows are independent."""
    copy = ValueInfoProto()
    copy.CopyFrom(value)
    sides = copy.type.tensor_type.shape.dim
    if not rows and axis is not None and axis < len(sides) and sides[axis].HasField("dim_value"):
        sides[axis].Clear()
    return copy


def _copy_notes(model: onnx.ModelProto, exported: onnx.ModelProto) -> None:
    exported.producer_name, exported.graph.name = "ctensor", model.graph.name or "padded"
    exported.domain, exported.model_version = model.domain, model.model_version
    exported.doc_string, exported.graph.doc_string = model.doc_string, model.graph.doc_string
    exported.metadata_props.extend(e for e in model.metadata_props if e.key != METADATA_KEY)


def _check(
    exported: onnx.ModelProto,
    source: Source,
    inputs: Mapping[str, Input],
    fills: Mapping[str, float],
    rows: int | None,
) -> None:
    try:
        run = source.start(exported)
    except MemoryError:
        raise
    except Exception as error:  # as for an operator that ONNX Runtime lacks in some type
        raise Blocked(f"ONNX Runtime cannot load the padded graph: {error}") from None

    def run_padded(feed: Mapping[str, Any]) -> list[Any]:
        padded = {name: v for name, v in feed.items() if not isinstance(v, SparseTensor)}
        for name in fills:
            padded[f"{name}_ids"], padded[f"{name}_values"] = feed[name].to_padded()
        return run([value.name for value in exported.graph.output], padded, _verify.quiet())

    probe = _verify.Probe(source, inputs, dict.fromkeys(fills, 2), fills, {}, rows)
    if failure := probe.find_difference(run_padded, if_untested="it refuses every probe row"):
        raise Blocked(failure)
