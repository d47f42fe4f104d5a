"""Pruned layers after the sparse part of a graph, which run as plans.

The feed itself is never packed: a plan repays its cost only over many products with one matrix.
"""

import numpy as np

from ctensor._interop import sparse
from ctensor.onnx import _stages
from ctensor.onnx._graph import Array, attribute, nodes_for, operator, readers_of, title
from ctensor.onnx._rewriter import Rewriter
from ctensor.onnx._rules._products import finish_gemm
from ctensor.onnx._shapes import Type
from onnx import NodeProto

# A smaller layer saves less than it costs to leave ONNX Runtime and return, about 10 us.
_FEWEST_WEIGHTS = 1 << 18
# With a little more than this share of non-zero weights, ONNX Runtime is as quick on a large batch.
_HIGHEST_DENSITY = 1 / 8


def add_plan_stages(r: Rewriter) -> None:
    """Give a stage to each remaining product whose constant weights are mostly zeros."""
    for node in r.graph.nodes:
        weights = _pruned_weights(r, node)
        if weights is None or not _has_its_own_input(r, node):
            continue
        product = r.add_stage(
            _stages.pruned_layer,
            node.input[0],
            constants=(sparse(weights, "csr").optimize(),),
            gives=Type(weights.dtype, (None, len(weights))),
        )
        finish_gemm(r, node, product, weights.dtype, weights.dtype)
        zeros = 1 - np.count_nonzero(weights) / weights.size
        text = f"{title(node)}: runs as a plan, since {zeros:.0%} of its weights are zero"
        r.notes.append((frozenset(r.graph.inputs), text))


def _pruned_weights(r: Rewriter, node: NodeProto) -> Array | None:
    """A row of weights for each output, if `node` is a layer that gains from a plan."""
    if operator(node) not in ("Gemm", "MatMul") or r.makers.get(node.output[0]) is not node:
        return None
    rows, given = (r.shapes[name] for name in node.input[:2])
    if len(rows.shape or ()) != 2 or attribute(node, "transA") or given.dtype != np.float32:
        return None
    weights = r.graph.constant(node.input[1])
    if weights is None or weights.ndim != 2 or weights.size < _FEWEST_WEIGHTS:
        return None
    if np.count_nonzero(weights != 0) > _HIGHEST_DENSITY * weights.size:
        return None
    return weights if attribute(node, "transB") else weights.T


def _has_its_own_input(r: Rewriter, node: NodeProto) -> bool:
    """The nodes before a stage run apart. Any that later nodes need too would run twice."""
    before = nodes_for(node.input[:1], r.makers)
    inside, made = set(map(id, [*before, node])), {name for n in before for name in n.output}
    readers = readers_of(r.makers.values())
    alone = all(id(reader) in inside for name in made for reader in readers.get(name, ()))
    return bool(before) and alone and made.isdisjoint([*r.graph.outputs, *node.input[2:]])
