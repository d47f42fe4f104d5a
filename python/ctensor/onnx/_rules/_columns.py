"""Rules for operators that choose, join or move columns."""

import numpy as np

from ctensor.onnx import _stages
from ctensor.onnx._graph import Array, attribute
from ctensor.onnx._rewriter import Blocked, Rewriter, Rule, View, inputs_of, per_column
from ctensor.onnx._shapes import Type
from onnx import NodeProto


def _first_view(r: Rewriter, node: NodeProto) -> View:
    if node.input[0] not in r.views or any(name in r.views for name in node.input[1:]):
        raise Blocked("takes the matrix as an argument other than its first")
    return r.views[node.input[0]]


def _along_columns(axis: int) -> None:
    if axis not in (1, -1):
        raise Blocked("works along the rows")


def _choose(r: Rewriter, node: NodeProto, view: View, columns: Array) -> None:
    if columns.size == 0 or columns.min() < 0:
        raise Blocked("takes no columns, or ones that do not exist")
    result = r.select(view, columns)
    r.note(node, f"keeps {len(columns):,} columns")
    r.views[node.output[0]] = result


def _extractor(r: Rewriter, node: NodeProto) -> None:
    _choose(r, node, _first_view(r, node), r.constant(node.input[1], "indices").ravel())


def _gather(r: Rewriter, node: NodeProto) -> None:
    view, columns = _first_view(r, node), r.constant(node.input[1], "indices")
    _along_columns(attribute(node, "axis", 0))
    if (columns < 0).any():
        columns = np.where(columns < 0, columns + view.known_width(), columns)
    _choose(r, node, view, columns.ravel())
    if columns.ndim != 1:
        dense = r.densify(r.views.pop(node.output[0]))
        r.add_node("Reshape", dense, np.array([-1, *columns.shape]), outputs=node.output)


def _slice(r: Rewriter, node: NodeProto) -> None:
    view = _first_view(r, node)
    starts, ends, axes, steps = (
        r.constant(node.input[i], "bounds") if node.input[i:] and node.input[i]
        else attribute(node, name)
        for i, name in enumerate(["starts", "ends", "axes", "steps"], 1)
    )  # fmt: skip
    columns = np.arange(view.known_width())
    for i, bounds in enumerate(zip(starts, ends, strict=True)):
        step, axis = 1 if steps is None else steps[i], i if axes is None else axes[i]
        if (bounds[0], step) != (0, 1) or bounds[1] < np.iinfo(np.int32).max:
            _along_columns(axis)
            columns = columns[slice(*bounds, step)]
    _choose(r, node, view, columns)


def _split(r: Rewriter, node: NodeProto) -> None:
    view = _first_view(r, node)
    _along_columns(attribute(node, "axis", 0))
    start = 0
    for name in node.output:
        width = (r.shapes[name].shape or [None])[-1]
        if not width:
            raise Blocked("has parts that are empty or of unknown width")
        r.views[name] = r.select(view, np.arange(start, start + width))
        start += width
    r.note(node, f"splits the columns in {len(node.output)}")


def _concat(r: Rewriter, node: NodeProto) -> None:
    """Dense parts, such as a few numeric columns beside the text, are made sparse."""
    _along_columns(attribute(node, "axis"))
    dtype = next(r.views[name].dtype for name in node.input if name in r.views)
    parts = []
    for name in node.input:
        part = r.views.get(name)
        if part is None:
            width = (r.shapes[name].shape or [None])[-1]
            part = r.view_of(r.add_stage(_stages.from_dense, name), np.zeros(1, dtype), width)
        parts.append(part)
    widths = [part.known_width() for part in parts]

    def joined(rows: list[Array]) -> Array:
        return per_column(np.concatenate(list(map(np.broadcast_to, rows, widths))))

    stored = r.add_stage(_stages.side_by_side, *(part.stored for part in parts))
    stored = r.add_stage(_stages.canonical, stored)
    r.note(node, "joins sparse matrices")
    r.views[node.output[0]] = View(
        inputs_of(parts),
        sum(widths),
        joined([part.background for part in parts]),
        stored=stored,
        pattern=stored,
        linear=r.add_stage(_stages.side_by_side, *(part.linear for part in parts)),
        scale=joined([part.scale for part in parts]),
        shift=joined([part.shift for part in parts]),
    )


def transpose(r: Rewriter, view: View) -> View:
    """`view` with its axes swapped. Nothing runs if they are swapped back before anything reads."""
    if view.transpose:
        return view.transpose
    if len(view.background) > 1:
        raise Blocked("swaps the axes of a matrix whose zeros have been shifted")
    stored = r.add_stage(_stages.transposed, view.stored)
    return r.new_view(view, stored, view.background, width=None, pattern=stored, transpose=view)


def _transpose(r: Rewriter, node: NodeProto) -> None:
    view = r.views[node.input[0]]
    swaps = attribute(node, "perm", [1])[0] == 1
    r.views[node.output[0]] = transpose(r, view) if swaps else view


def _unchanged(r: Rewriter, node: NodeProto) -> None:
    """Identity, and the operators that amount to it on a matrix."""
    view = _first_view(r, node)
    before, after = r.shapes[node.input[0]].shape, r.shapes[node.output[0]].shape
    if node.op_type == "Flatten":
        same = attribute(node, "axis", 1) in (1, -1)
    elif node.op_type == "Reshape":
        same = after == before and None not in (after or [None])
    else:
        same = len(node.input) < 3 and len(node.output) == 1  # else a Dropout may be training
    if not same:
        raise Blocked("does not leave the matrix as it is")
    r.views[node.output[0]] = view


def _shape(r: Rewriter, node: NodeProto) -> None:
    sides = slice(attribute(node, "start"), attribute(node, "end"))
    r.add_stage(
        _stages.shape_of,
        r.views[node.input[0]].linear,
        constants=(sides,),
        gives=Type(np.dtype(np.int64), (len(range(2)[sides]),)),
        name=node.output[0],
    )


RULES: dict[str, Rule] = {
    "ArrayFeatureExtractor": _extractor,
    "Concat": _concat,
    "Gather": _gather,
    "Shape": _shape,
    "Slice": _slice,
    "Split": _split,
    "Transpose": _transpose,
    **dict.fromkeys(["Dropout", "Flatten", "Identity", "Reshape"], _unchanged),
}
