"""The rule for tree ensembles.

C finds each row's scores and label, and leaves only the rarer post-transforms to nodes. A node of a
form that C does not cover stays with ONNX Runtime, and is fed only the columns that it reads.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from operator import itemgetter

import numpy as np

from ctensor import _ctensor
from ctensor.onnx import _stages
from ctensor.onnx._graph import Array, attribute, class_labels, title
from ctensor.onnx._rewriter import Malformed, Rewriter, Rule, View, pick
from ctensor.onnx._rules._elementwise import cast
from ctensor.onnx._rules._ensembles import Branches, Ensemble, read
from ctensor.onnx._rules._products import transform_scores
from ctensor.onnx._shapes import Type
from onnx import NodeProto, TensorProto

# Each leaf gets a row of weights as long as any leaf's. They may outnumber the model's this much.
_MOST_PADDING = 64
# Exporters share no branch, or copy a few. Far more paths than branches would exhaust memory.
_MOST_COPIES = 256
# As `ct_trees_transform`. A call of ONNX Runtime just for these would double the time of one row.
_TRANSFORMS_IN_C = {"SOFTMAX": 1, "LOGISTIC": 2}


class _Outcome(IntEnum):
    """As `ct_trees_outcome` in csrc/onnx/tree_leaves.h."""

    VALUES = 0
    CLASSES = 1
    MARGIN = 2
    PROBABILITY = 3


class _NotCovered(Exception):
    """ONNX Runtime has to run the node. The message ends a sentence about it."""


@contextmanager
def _blaming(node: NodeProto) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:  # an attribute may be of any type
        raise Malformed(f"{title(node)} is malformed: {error}") from None


def check(node: NodeProto) -> None:
    """Refuse a node on which ONNX Runtime might hang or crash."""
    with _blaming(node):
        e = read(node)
        e.check_branches()
        if node.op_type == "TreeEnsemble":
            _check_sharing(e.branches)


def _check_sharing(b: Branches) -> None:
    """ONNX Runtime copies a branch for each path to it, and the paths can double at each level."""
    level, budget = b.roots, _MOST_COPIES * (len(b.roots) + len(b.modes))
    while len(level := level[level >= 0]):
        if (budget := budget - len(level)) < 0:
            raise ValueError("its branches share so many children that they form no trees")
        level = np.concatenate([b.if_true[level], b.if_false[level]])


def _outcome(node: NodeProto, e: Ensemble) -> _Outcome:
    """Two classes are covered as exporters write them: with one score, under class 0."""
    classifies = node.op_type == "TreeEnsembleClassifier"
    if classifies and e.target_count < 3:
        if e.target_count < 2 or e.weights.targets.any() or len(e.base) > 1:
            raise _NotCovered("has fewer than three classes, in an unusual form")
        signed = (e.weights.values < 0).any()
        if e.transform not in (("NONE", "LOGISTIC") if signed else ("NONE",)):
            raise _NotCovered(f"applies {e.transform} to two classes with such weights")
        return _Outcome.MARGIN if signed else _Outcome.PROBABILITY
    if len(e.base) not in (0, e.target_count):
        raise _NotCovered("has base values for only some of its scores")
    return _Outcome.CLASSES if classifies else _Outcome.VALUES


def _transform(node: NodeProto, e: Ensemble) -> str:
    """The post-transform that ONNX Runtime applies, which is not always the standard's."""
    if e.target_count == 1 and e.transform != "PROBIT":
        return "NONE"
    swapped = {"SOFTMAX": "LOGISTIC", "LOGISTIC": "SOFTMAX"}
    return swapped.get(e.transform, e.transform) if node.op_type == "TreeEnsemble" else e.transform


def _weight_table(e: Ensemble, target_count: int) -> tuple[Array, Array]:
    """A row of weights for each leaf, with NaN for none, and the target that each row starts at.

    With a single target, ONNX Runtime counts a leaf that has no weight as zero.
    """
    leaves, targets, values = e.weights
    if not np.isfinite(values).all() or not np.isfinite(e.base).all():
        raise _NotCovered("has weights that are not finite")
    first = np.full(e.leaf_count, target_count)
    np.minimum.at(first, leaves, targets)
    span = int((targets - first[leaves]).max(initial=0)) + 1
    if e.leaf_count * span > _MOST_PADDING * (len(values) + e.leaf_count):
        raise _NotCovered("has leaves whose few weights are for targets far apart")
    first = np.minimum(first, target_count - span)
    table = np.full((e.leaf_count, span), np.nan)
    table[leaves, targets - first[leaves]] = values
    if np.count_nonzero(~np.isnan(table)) < len(values):
        raise _NotCovered("has a leaf with two weights for one target")
    return np.nan_to_num(table) if e.target_count == 1 else table, first


def _open(node: NodeProto, e: Ensemble, view: View, transform: int) -> object:
    outcome = _outcome(node, e)
    count = 1 if outcome > _Outcome.CLASSES else e.target_count
    table, first = _weight_table(e, count)
    weights = table.ravel().astype(view.dtype)
    base = (e.base if len(e.base) else np.full(count, np.nan)).astype(view.dtype)
    leaves = weights, first, base, table.shape[1], e.aggregate, outcome, transform
    return e.open(pick(view.background, e.columns), leaves)


def _in_any_order(r: Rewriter, view: View) -> str:
    """The stored values, without the sorting that the trees have no need of."""
    stage = r.stages.get(view.stored)
    return stage.sources[0] if stage and stage.function is _stages.canonical else view.stored


def _label(labels: Array, results: tuple[Array, Array]) -> Array:
    return labels.take(results[1])


def _evaluate(r: Rewriter, node: NodeProto, e: Ensemble, view: View) -> None:
    """Only TreeEnsemble gives float64, and the nodes of a post-transform only float32."""
    view = cast(r, view, np.float64 if view.dtype == np.float64 else np.float32)
    transform = _transform(node, e)
    trees = _open(node, e, view, _TRANSFORMS_IN_C.get(transform, 0))
    results = r.add_stage(_ctensor._run_trees, _in_any_order(r, view), constants=(trees,))
    if node.op_type == "TreeEnsembleClassifier":
        labels = class_labels(node)
        gives = Type(labels.dtype, (None,))
        r.add_stage(_label, results, constants=(labels,), gives=gives, name=node.output[0])

    transform = "NONE" if transform in _TRANSFORMS_IN_C else transform
    wide = node.op_type == "TreeEnsemble" and view.dtype == np.float64
    dtype = np.dtype(np.float64 if wide and transform == "NONE" else np.float32)
    fetch = itemgetter(0) if dtype == view.dtype else lambda pair: pair[0].astype(dtype)
    scores = r.add_stage(fetch, results, gives=Type(dtype, (None, e.target_count)))
    transformed = r.fresh_name()
    transform_scores(r, transform, scores, e.target_count, transformed)
    if wide and dtype != np.float64:
        transformed = r.add_node("Cast", transformed, to=TensorProto.DOUBLE)
    r.add_node("Identity", transformed, outputs=node.output[-1:])


def _feed_columns(r: Rewriter, node: NodeProto, e: Ensemble, view: View) -> None:
    """Keep the node. The older operators give their leaves a column too, which means nothing."""
    used = e.columns if len(e.columns) else np.zeros(1, np.int64)
    places = np.searchsorted(used, attribute(node, "nodes_featureids")).clip(max=len(used) - 1)
    r.replace_node(node, r.densify(r.select(view, used)), nodes_featureids=places)


def _trees(r: Rewriter, node: NodeProto) -> None:
    view = r.views[node.input[0]]
    with _blaming(node):
        e = read(node)
        needed = int(e.columns.max(initial=0)) + 1
        width = len(view.background) if len(view.background) > 1 else view.width
        if width is not None and width < needed:
            raise ValueError(f"a branch reads column {needed - 1:,}, of {width:,}")
        view = r.with_width(view, needed, exact=False)
        columns = f"the {len(e.columns):,} columns that it reads"
        try:
            if r.portable:
                raise _NotCovered("stays in the graph")
            _evaluate(r, node, e, view)
            r.note(node, f"runs {len(e.branches.roots):,} trees on the stored values of {columns}")
        except _NotCovered as reason:
            _feed_columns(r, node, e, view)
            r.note(node, f"{reason}, and is fed only {columns}")


RULES: dict[str, Rule] = dict.fromkeys(
    ["TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"], _trees
)
