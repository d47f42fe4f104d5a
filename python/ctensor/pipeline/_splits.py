"""Giving exported trees their original splits.

The converters round float64 thresholds to float32, and forget some ways for NaN. Either sends a
few rows down the other branch, and no sample is sure to hold one of those.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import onnx
from ctensor.pipeline._boosters import library_of
from onnx import helper, numpy_helper

_Arrays = dict[str, Any]
_Split = tuple[int, int, float | None, bool]
"""A tree, a node, its threshold unless the exported one is right, and whether NaN goes left."""


def _is_histogram_boosting(estimator: Any) -> bool:
    return "._hist_gradient_boosting." in type(estimator).__module__


def _is_forest_or_tree(estimator: Any) -> bool:
    return type(estimator).__module__.startswith(("sklearn.tree.", "sklearn.ensemble._forest"))


def own_dtype(estimator: Any) -> type[np.floating[Any]] | None:
    """The dtype in which a model of trees compares values with its thresholds."""
    if library_of(estimator) == "lightgbm" or _is_histogram_boosting(estimator):
        return np.float64
    is_boosting = library_of(estimator) or type(estimator).__module__ == "sklearn.ensemble._gb"
    return np.float32 if is_boosting or _is_forest_or_tree(estimator) else None


def set_attribute(node: onnx.NodeProto, name: str, value: Any) -> None:
    """Replace an attribute, or for None remove it."""
    for position, attribute in enumerate(node.attribute):
        if attribute.name == name:
            del node.attribute[position]
            break
    if value is not None:
        node.attribute.append(helper.make_attribute(name, value))


def restore(node: onnx.NodeProto, estimator: Any) -> None:
    """Correct the TreeEnsemble node that was exported from `estimator`."""
    arrays = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    ids = zip(arrays["nodes_treeids"], arrays["nodes_nodeids"], strict=True)
    places = {key: at for at, key in enumerate(ids)}
    if library_of(estimator) == "lightgbm":
        splits = _of_lightgbm(estimator, arrays, places)
    elif _is_histogram_boosting(estimator):
        splits = _of_histogram_boosting(estimator)
    elif _is_forest_or_tree(estimator):
        splits = _of_forest(estimator)
    else:
        return
    thresholds = np.array(
        arrays.get("nodes_values") or numpy_helper.to_array(arrays["nodes_values_as_tensor"]), float
    )
    nan_goes_left = [0] * len(thresholds)
    for tree, number, threshold, left in splits:
        nan_goes_left[places[tree, number]] = int(left)
        if threshold is not None:
            thresholds[places[tree, number]] = threshold
    set_attribute(node, "nodes_missing_value_tracks_true", nan_goes_left)
    if own_dtype(estimator) is np.float64:
        set_attribute(node, "nodes_values", None)
        set_attribute(node, "nodes_values_as_tensor", numpy_helper.from_array(thresholds))


def _of_forest(estimator: Any) -> Iterator[_Split]:
    for number, tree in enumerate(getattr(estimator, "estimators_", [estimator])):
        for node in np.flatnonzero(tree.tree_.missing_go_to_left).tolist():
            yield number, node, None, True


def _of_histogram_boosting(estimator: Any) -> Iterator[_Split]:
    if estimator.is_categorical_ is not None:
        raise ValueError("skl2onnx reads its categorical features as numbers")
    trees = (tree for iteration in estimator._predictors for tree in iteration)
    for number, tree in enumerate(trees):
        for node in np.flatnonzero(tree.nodes["is_leaf"] == 0).tolist():
            split = tree.nodes[node]
            yield number, node, split["num_threshold"], split["missing_go_to_left"]


def _of_lightgbm(estimator: Any, arrays: _Arrays, places: dict[Any, int]) -> Iterator[_Split]:
    """Walk both trees at once. A split by a set of categories was exported as a chain."""
    for number, tree in enumerate(estimator.booster_.dump_model()["tree_info"]):
        pending, seen = [(0, tree["tree_structure"])], set()
        while pending:
            node, split = pending.pop()
            if "threshold" not in split or node in seen:
                continue
            seen.add(node)
            if split["decision_type"] != "==":
                threshold, reads_nan_as_zero = split["threshold"], split["missing_type"] == "None"
                left = threshold >= 0 if reads_nan_as_zero else split["default_left"]
                yield number, node, threshold, left
            for _ in str(split["threshold"]).split("||"):
                at = places[number, node]
                pending.append((arrays["nodes_truenodeids"][at], split["left_child"]))
                node = arrays["nodes_falsenodeids"][at]
            pending.append((node, split["right_child"]))
