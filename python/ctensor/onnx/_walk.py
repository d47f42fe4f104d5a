"""The forward pass: from the sparse inputs through the graph, with a rule for each operator."""

from collections.abc import Mapping

import numpy as np

from ctensor.onnx._graph import Graph, operator, reads, title
from ctensor.onnx._rewriter import Blocked, Rewriter, View, inputs_of
from ctensor.onnx._rules import RULES
from ctensor.onnx._shapes import Shapes, Type
from ctensor.onnx._signature import sparse_key
from ctensor.onnx._weights import add_product_stages
from onnx import NodeProto


def rewrite(
    graph: Graph, shapes: Shapes, fills: Mapping[str, float], *, portable: bool = False
) -> tuple[Rewriter, dict[str, str]]:
    """Serve as many of the inputs in `fills` as can be, and say why each other one must be dense.

    Every reader of an input is served or none is, so the pass starts again without the inputs
    that reach a node in the way.
    """
    reasons: dict[str, str] = {}
    while True:
        r = Rewriter(graph, shapes, portable=portable)
        for name, fill in fills.items():
            if name not in reasons:
                known = shapes[name]
                width = known.shape[1] if known.shape else None
                background = np.full(1, fill, known.dtype)
                r.views[name] = r.view_of(sparse_key(name), background, width, name)
        with np.errstate(all="ignore"):
            obstacle = _walk(r)
        if obstacle is None:
            add_product_stages(r)
            return r, reasons
        reasons |= dict.fromkeys(*obstacle)


def _walk(r: Rewriter) -> tuple[frozenset[str], str] | None:
    """Rewrite the graph, or return the inputs that have to be dense and why."""
    for node in r.graph.nodes:
        views = {name: r.views[name] for name in reads(node) if name in r.views}
        if not views:
            continue
        try:
            _apply_rule(r, node)
        except Blocked as reason:
            if not _densify_if_narrow(r, views):
                return inputs_of(list(views.values())), f"{title(node)} {reason}"
            r.note(node, f"{reason}, and is fed just the columns that reach it")
    for name in r.graph.outputs:
        if name in r.views and not _densify_if_narrow(r, {name: r.views[name]}):
            return r.views[name].inputs, f"the output {name!r} is as wide as the input"
    return None


def _apply_rule(r: Rewriter, node: NodeProto) -> None:
    """Replace `node`, or raise Blocked and leave it as it was."""
    r.origin, products, notes = title(node), len(r.products), len(r.notes)
    try:
        if operator(node) not in RULES:
            raise Blocked("has no sparse form")
        RULES[operator(node)](r, node)
        for name in node.output:
            if name in r.views:
                _check_type(r.views[name], r.shapes[name])
    except Blocked:
        del r.products[products:], r.notes[notes:]
        for name in filter(None, node.output):
            r.makers[name] = node
            r.views.pop(name, None)
            r.stages.pop(name, None)
        raise


def _check_type(view: View, inferred: Type) -> None:
    """Refuse a view that is not what ONNX infers, as after a broadcast that the rule ignores."""
    shape = (None, None) if inferred.shape is None else inferred.shape
    if len(shape) != 2 or (view.width is not None and shape[1] not in (None, view.width)):
        raise Blocked("changes the shape of the matrix")
    if inferred.dtype is not None and inferred.dtype != view.dtype:
        raise Blocked(f"gives {inferred.dtype} from {view.dtype}")


def _densify_if_narrow(r: Rewriter, views: dict[str, View]) -> bool:
    """Make views dense if they hold fewer columns than their inputs, as after a selection."""
    for view in views.values():
        widths = [r.views[name].width for name in view.inputs]
        if view.width is None or (None not in widths and view.width >= sum(filter(None, widths))):
            return False
    for name, view in views.items():
        r.densify(view, name)
    return True
