"""The attributes of the three tree operators, read into one form."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ctensor import _ctensor
from ctensor.onnx._graph import Array, attribute, class_labels
from onnx import NodeProto

# In the order in which TreeEnsemble numbers them. Only the older operators have LEAF.
_TESTS = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
MODES = [*(f"BRANCH_{test}" for test in _TESTS), "LEAF"]
_AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]

# As `ct_tree_leaves` in csrc/onnx/tree_leaves.h.
Leaves = tuple[Array, Array, Array, int, int, int, int]


class Branches(NamedTuple):
    """As `ct_tree_branches` in csrc/onnx/tree_nodes.h. A link to leaf i is ~i."""

    roots: Array
    features: Array  # places in `Ensemble.columns`
    modes: Array
    thresholds: Array
    missing_is_true: Array
    if_true: Array
    if_false: Array
    members: Array


class Weights(NamedTuple):
    """Leaf `leaves[i]` gives `values[i]` to target `targets[i]`."""

    leaves: Array
    targets: Array
    values: Array


@dataclass(frozen=True)
class Ensemble:
    """A tree operator's node, whichever operator and library it comes from."""

    columns: Array  # those that are read, in order
    branches: Branches
    leaf_count: int
    weights: Weights
    target_count: int
    base: Array  # may be empty
    aggregate: int
    transform: str

    def open(self, absent: Array, leaves: Leaves) -> object:
        """The trees in C, which checks them."""
        absent = np.broadcast_to(absent, self.columns.shape).astype(np.float64)
        return _ctensor._open_trees(self.columns, absent, self.branches, leaves)

    def check_branches(self) -> None:
        """Raise ValueError for a cycle, or a link that leads nowhere."""
        zeros = np.zeros(self.leaf_count, np.int64)
        self.open(np.zeros(1), (zeros.astype(float), zeros, np.zeros(1), 1, 0, 0, 0))


def read(node: NodeProto) -> Ensemble:
    """Raises ValueError for attributes that do not fit together."""
    ensemble = _read_newer(node) if node.op_type == "TreeEnsemble" else _read_older(node)
    _check_range(ensemble.weights.targets, ensemble.target_count, "a leaf has a weight for target")
    _check_range(ensemble.columns, 2**63 - 1, "a branch reads column")
    return ensemble


def _check_range(items: Array, bound: int, what: str) -> None:
    if (outside := items[(items < 0) | (items >= bound)]).size:
        raise ValueError(f"{what} {outside[0]}, which does not exist")


def _list(node: NodeProto, name: str, count: int | None = None, dtype: Any = np.int64) -> Array:
    """An attribute that has `count` items, under its name or as a tensor."""
    found = attribute(node, f"{name}_as_tensor", attribute(node, name, ()))
    items = np.asarray(found).ravel()
    if items.size and not np.can_cast(items.dtype, dtype):
        raise ValueError(f"{name} is not a list of {np.dtype(dtype)}")
    if count is not None and len(items) != count:
        raise ValueError(f"{name} has {len(items):,} items, not {count:,}")
    return items.astype(dtype, copy=False)


def _missing_is_true(node: NodeProto, count: int) -> Array:
    """The list may stop early."""
    given = _list(node, "nodes_missing_value_tracks_true")[:count]
    return np.pad(given == 1, (0, count - len(given))).astype(np.int64)


def _choice(node: NodeProto, name: str, choices: list[str], default: str) -> int:
    """The place of an attribute that is one of `choices`, or in TreeEnsemble its number."""
    given = attribute(node, name, default)
    if not isinstance(given, str | int) or given not in [*choices, *range(len(choices))]:
        raise ValueError(f"{name} is {given!r}, not one of {', '.join(choices)}")
    return choices.index(given) if given in choices else int(given)


def _ensemble(node: NodeProto, branches: Branches, leaf_count: int, weights: Weights) -> Ensemble:
    """`branches` still have columns for their features."""
    columns, features = np.unique(branches.features, return_inverse=True)
    classifies = node.op_type == "TreeEnsembleClassifier"
    targets = class_labels(node).size if classifies else int(_list(node, "n_targets", 1)[0])
    return Ensemble(
        columns,
        branches._replace(features=features.astype(np.int64)),
        leaf_count,
        weights,
        targets,
        _list(node, "base_values", dtype=float),
        _choice(node, "aggregate_function", _AGGREGATES, "SUM"),
        _TRANSFORMS[_choice(node, "post_transform", _TRANSFORMS, "NONE")],
    )


def _read_newer(node: NodeProto) -> Ensemble:
    modes, targets = _list(node, "nodes_modes"), _list(node, "leaf_targetids")
    count, leaf_count = len(modes), len(targets)

    def links(side: str) -> Array:
        ids = _list(node, f"nodes_{side}nodeids", count)
        _check_range(ids, count + leaf_count, "a branch leads to node")
        return np.where(_list(node, f"nodes_{side}leafs", count), ~ids, ids)

    roots = _list(node, "tree_roots")
    _check_range(roots, count, "a tree starts at node")
    branches = Branches(
        roots,
        _list(node, "nodes_featureids", count),
        modes,
        _list(node, "nodes_splits", count, float),
        _missing_is_true(node, count),
        links("true"),
        links("false"),
        _list(node, "membership_values", dtype=float),
    )
    values = _list(node, "leaf_weights", leaf_count, float)
    return _ensemble(node, branches, leaf_count, Weights(np.arange(leaf_count), targets, values))


class _NodeIndex:
    """Finds the nodes of the older operators, which go by a tree's id and an id within it."""

    def __init__(self, trees: Array, ids: Array) -> None:
        self._trees, self._ids = trees, ids
        keys = self._keys(trees, ids)
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]
        if (again := self._order[1:][self._sorted[1:] == self._sorted[:-1]]).size:
            raise ValueError(f"tree {trees[again[0]]} has two nodes {ids[again[0]]}")

    @staticmethod
    def _keys(trees: Array, ids: Array) -> Array:
        keys: Array = (trees << 32) + ids
        return keys

    def find(self, trees: Array, ids: Array, what: str) -> Array:
        """Where each of these nodes stands in the lists."""
        places = self._order.take(self._sorted.searchsorted(self._keys(trees, ids)), mode="clip")
        lost = (self._trees[places] != trees) | (self._ids[places] != ids)
        if lost.any():
            raise ValueError(
                f"{what} node {ids[lost][0]} of tree {trees[lost][0]}, which is missing"
            )
        return places


def _older_modes(node: NodeProto) -> Array:
    numbers = {name: number for number, name in enumerate(MODES)}
    try:
        return np.array([numbers[name] for name in attribute(node, "nodes_modes", ())], np.int64)
    except KeyError as error:
        raise ValueError(f"a node has the unknown mode {error}") from None


def _older_weights(node: NodeProto, index: _NodeIndex, links: Array) -> Weights:
    """Weights on branches, which some exporters write, count for nothing."""
    prefix = "class" if node.op_type == "TreeEnsembleClassifier" else "target"
    targets = _list(node, f"{prefix}_ids")
    trees, ids = (_list(node, f"{prefix}_{name}", len(targets)) for name in ("treeids", "nodeids"))
    values = _list(node, f"{prefix}_weights", len(targets), float)
    leaves = ~links[index.find(trees, ids, "a weight belongs to")]
    return Weights(*(items[leaves >= 0] for items in (leaves, targets, values)))


def _read_older(node: NodeProto) -> Ensemble:
    """Leaves are listed among the nodes, and each tree starts with its root."""
    modes = _older_modes(node)
    count, is_branch = len(modes), modes != MODES.index("LEAF")
    if count == 0:
        raise ValueError("it has no tree")
    trees = _list(node, "nodes_treeids", count)
    index = _NodeIndex(trees, _list(node, "nodes_nodeids", count))
    links = np.where(is_branch, np.cumsum(is_branch) - 1, -np.cumsum(~is_branch))

    def children(side: str) -> Array:
        ids = _list(node, f"nodes_{side}nodeids", count)[is_branch]
        found: Array = links[index.find(trees[is_branch], ids, "a branch leads to")]
        return found

    starts = np.flatnonzero(np.diff(trees, prepend=~trees[0]))
    branches = Branches(
        links[starts],
        _list(node, "nodes_featureids", count)[is_branch],
        modes[is_branch],
        _list(node, "nodes_values", count, float)[is_branch],
        _missing_is_true(node, count)[is_branch],
        children("true"),
        children("false"),
        np.zeros(0),
    )
    if len(np.unique(trees[starts])) < len(starts):
        raise ValueError("the nodes of a tree are not listed together")
    if np.isin(branches.roots, [branches.if_true, branches.if_false]).any():
        raise ValueError(
            "a branch leads to its tree's first node: a cycle, or the root comes later"
        )
    leaf_count = count - len(branches.modes)
    return _ensemble(node, branches, leaf_count, _older_weights(node, index, links))
