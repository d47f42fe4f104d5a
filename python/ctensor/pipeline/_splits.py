"""Giving exported trees their original splits.

The converters round float64 thresholds to float32, and forget some ways for NaN. Either sends a
few rows down the other branch, and no sample is sure to hold one of those. skl2onnx also takes a
split by categories for one by a threshold.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

import onnx
from ctensor.pipeline._boosters import library_of
from onnx import helper, numpy_helper

_Arrays = dict[str, Any]
_Split = tuple[int, int, float | list[int] | None, bool]
"""A tree, a node, its test, and whether NaN goes left.

The test is a threshold, the categories that go left, or None if the exported one is right.
"""

_NODE_LISTS = ("treeids", "nodeids", "featureids", "modes", "truenodeids", "falsenodeids")


def is_histogram_boosting(estimator: Any) -> bool:
    """Whether it is scikit-learn's HistGradientBoostingClassifier or Regressor."""
    return "._hist_gradient_boosting." in type(estimator).__module__


def _is_forest_or_tree(estimator: Any) -> bool:
    return type(estimator).__module__.startswith(("sklearn.tree.", "sklearn.ensemble._forest"))


def own_dtype(estimator: Any) -> type[np.floating[Any]] | None:
    """The dtype in which a model of trees compares values with its thresholds."""
    if library_of(estimator) == "lightgbm" or is_histogram_boosting(estimator):
        return np.float64
    is_boosting = library_of(estimator) or type(estimator).__module__ == "sklearn.ensemble._gb"
    return np.float32 if is_boosting or _is_forest_or_tree(estimator) else None


def splits_off_gaps(item: Any) -> bool:
    """Whether a scikit-learn tree, at any depth in `item`, has a threshold of infinity."""
    if hasattr(item, "tree_"):
        return bool(np.isinf(item.tree_.threshold).any())
    if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
        return any(map(splits_off_gaps, item))
    is_sklearn = type(item).__module__.startswith("sklearn.")
    return is_sklearn and splits_off_gaps(list(getattr(item, "__dict__", {}).values()))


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
    if library_of(estimator) == "xgboost":
        _restore_outputs(node, estimator, arrays)
        return
    if library_of(estimator) == "lightgbm":
        splits = _of_lightgbm(estimator, arrays, places)
    elif is_histogram_boosting(estimator):
        splits = _of_histogram_boosting(estimator)
    elif _is_forest_or_tree(estimator):
        splits = _of_forest(estimator)
    else:
        return
    nodes = {name: arrays[f"nodes_{name}"] for name in _NODE_LISTS}
    nodes["values"] = arrays.get("nodes_values") or (
        numpy_helper.to_array(arrays["nodes_values_as_tensor"]).tolist()
    )
    nodes["missing_value_tracks_true"] = [0] * len(places)
    sets = {}
    for tree, number, test, left in splits:
        nodes["missing_value_tracks_true"][at := places[tree, number]] = int(left)
        if isinstance(test, list):
            sets[at] = test
        elif test is not None:
            nodes["values"][at] = float(test)
    for name in ("hitrates", "hitrates_as_tensor", "values", "values_as_tensor"):
        set_attribute(node, f"nodes_{name}", None)
    nodes = _with_chains(nodes, sets) if sets else nodes
    if own_dtype(estimator) is np.float64:
        nodes["values_as_tensor"] = numpy_helper.from_array(np.array(nodes.pop("values"), float))
    for name, values in nodes.items():
        set_attribute(node, f"nodes_{name}", values)


def _with_chains(nodes: _Arrays, sets: dict[int, list[int]]) -> _Arrays:
    """Make the node at each position in `sets` a chain of tests, one for each of its categories."""
    rows, spare = [], max(nodes["nodeids"]) + 1
    for at, items in enumerate(zip(*nodes.values(), strict=True)):
        row = dict(zip(nodes, items, strict=True))
        if at not in sets:
            rows.append(row)
            continue
        categories = sets[at] or [-1]  # where only NaN goes left
        ids = [row["nodeids"], *range(spare, spare + len(categories) - 1), row["falsenodeids"]]
        spare += len(categories) - 1
        for category, (own, following) in zip(categories, pairwise(ids), strict=True):
            test = {"modes": b"BRANCH_EQ", "values": float(category)}
            rows.append({**row, **test, "nodeids": own, "falsenodeids": following})
    return {name: [row[name] for row in rows] for name in nodes}


def _restore_outputs(node: onnx.NodeProto, estimator: Any, arrays: _Arrays) -> None:
    """XGBoost's splits are exported right, but not what it does with their sums."""
    if estimator.objective == "multi:softmax":
        set_attribute(node, "post_transform", "SOFTMAX")
    if (targets := arrays.get("n_targets", 1)) > 1:
        set_attribute(node, "target_ids", [tree % targets for tree in arrays["target_treeids"]])


def _of_forest(estimator: Any) -> Iterator[_Split]:
    for number, tree in enumerate(getattr(estimator, "estimators_", [estimator])):
        for node in np.flatnonzero(tree.tree_.missing_go_to_left).tolist():
            yield number, node, None, True


def _of_histogram_boosting(estimator: Any) -> Iterator[_Split]:
    trees = (tree for iteration in estimator._predictors for tree in iteration)
    for number, tree in enumerate(trees):
        for node in np.flatnonzero(tree.nodes["is_leaf"] == 0).tolist():
            split = tree.nodes[node]
            test = split["num_threshold"]
            if split["is_categorical"]:
                words = tree.raw_left_cat_bitsets[split["bitset_idx"]].astype("<u4")
                test = np.flatnonzero(np.unpackbits(words.view("u1"), bitorder="little")).tolist()
            yield number, node, test, split["missing_go_to_left"]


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
