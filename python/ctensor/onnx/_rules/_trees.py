"""The rule for tree ensembles, which read only a few columns."""

import numpy as np

from ctensor.onnx._graph import attribute
from ctensor.onnx._rewriter import Blocked, Rewriter, Rule
from onnx import NodeProto


def _trees(r: Rewriter, node: NodeProto) -> None:
    """The older operators list their leaves among the nodes, with a column that means nothing."""
    columns = attribute(node, "nodes_featureids")
    branches = np.ones(len(columns), bool)
    if node.op_type != "TreeEnsemble":
        branches = np.array([mode != "LEAF" for mode in attribute(node, "nodes_modes")])
    used = np.unique(columns[branches]) if branches.any() else np.zeros(1, np.int64)
    if used[0] < 0:
        raise Blocked(f"reads column {used[0]}")
    dense = r.densify(r.select(r.views[node.input[0]], used))
    r.replace_node(node, dense, nodes_featureids=np.searchsorted(used, columns) * branches)
    r.note(node, f"is fed only the {len(used):,} columns that it reads")


RULES: dict[str, Rule] = dict.fromkeys(
    ["TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"], _trees
)
