"""Seeded random tree ensembles, as each of the three operators writes them."""

import itertools

import numpy as np
import scipy.sparse as sp

import onnx

from .graphs import ml_model

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
TYPES = {np.float32: "float", np.float64: "double", np.int64: "int64"}


# ONNX Runtime takes only integers in sets, and cuts the fraction off what it looks for in some.
WHOLE_NUMBERS = [0, 1, 2, 3, -1, 40, 41, np.nan]


def numbers(dtype):
    """Few, so that values often lie on thresholds, or next to them."""
    some = np.array([0, 1, 2, 3, -1, 0.1, -0.1, 40], dtype)
    near = [np.nextafter(some[:2], dtype(way)) for way in (-np.inf, np.inf)]
    return np.concatenate([some, *near, np.array([-0.0, np.inf, -np.inf, np.nan], dtype)])


def tensor(values, dtype):
    return onnx.numpy_helper.from_array(np.array(values, dtype))


class Forest:
    """Random trees. A link is a branch's number, or ~ a leaf's."""

    def __init__(self, seed, trees=9, size=12, width=6, modes=MODES[:6], dtype=np.float32):
        self.rng, self.width, self.dtype = np.random.default_rng(seed), width, dtype
        self.numbers = np.array(WHOLE_NUMBERS, dtype) if "MEMBER" in modes else numbers(dtype)
        self.children, self.leaves = [], 0
        self.roots = [self.grow(self.rng.integers(1, size + 1)) for _ in range(trees)]
        count = len(self.children)
        self.modes = self.rng.choice(modes, count)
        self.columns = self.rng.integers(width, size=count)
        self.thresholds = self.rng.choice(self.numbers, count)
        self.missing = self.rng.integers(2, size=count)

    def grow(self, branches):
        if branches == 0:
            self.leaves += 1
            return ~(self.leaves - 1)
        number, left = len(self.children), self.rng.integers(branches)
        self.children.append(None)
        self.children[number] = self.grow(left), self.grow(branches - 1 - left)
        return number

    def links_from(self, link):
        below = map(self.links_from, self.children[link]) if link >= 0 else ()
        return [link, *itertools.chain(*below)]

    def older(self, prefix, weights_of):
        """The attributes for the older operators. `weights_of()` gives {target: weight}."""
        nodes, weights = [], []
        for tree, root in enumerate(self.roots):
            links = self.links_from(root)
            ids = dict(zip(links, [0, *self.rng.permutation(len(links) - 1) + 1], strict=True))
            for link in links:
                if link < 0:
                    nodes.append((tree, ids[link], "LEAF", 0, 0.0, 0, 0, 0))
                    weights += [(tree, ids[link], *item) for item in weights_of().items()]
                else:
                    test = f"BRANCH_{self.modes[link]}", self.columns[link], self.thresholds[link]
                    children = map(ids.get, self.children[link])
                    nodes.append((tree, ids[link], *test, self.missing[link], *children))
        names = "treeids nodeids modes featureids values missing_value_tracks_true"
        names = [f"nodes_{name}" for name in [*names.split(), "truenodeids", "falsenodeids"]]
        names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
        lists = map(np.array, [*zip(*nodes, strict=True), *zip(*weights, strict=True)])
        attributes = dict(zip(names, lists, strict=True))
        if self.dtype == np.float64:
            for name in "nodes_values", f"{prefix}_weights":
                attributes[f"{name}_as_tensor"] = tensor(attributes.pop(name), np.float64)
        return attributes

    def some_weights(self, targets, low=-1.0, high=1.0):
        chosen = self.rng.permutation(targets)[: self.rng.integers(1, targets + 1)]
        return {target: self.rng.uniform(low, high) for target in chosen}

    def serialize(self, operator, outputs="Y", **attributes):
        inputs = attributes.pop("inputs", f"{TYPES[self.dtype]}[N, {self.width}] X")
        return ml_model(operator, outputs, inputs, **attributes)

    def regressor(self, targets=1, weights=(-1, 1), **changes):
        attributes = self.older("target", lambda: self.some_weights(targets, *weights))
        return self.serialize("TreeEnsembleRegressor", **attributes | changes, n_targets=targets)

    def classifier(self, weights_of, **changes):
        attributes = self.older("class", weights_of) | changes
        return self.serialize("TreeEnsembleClassifier", "L, Y", **attributes)

    def newer(self, targets=2, weights=(-1, 1), **changes):
        members = []
        for _ in range(np.count_nonzero(self.modes == "MEMBER")):
            members += [*self.rng.choice(self.numbers[:-1], self.rng.integers(1, 6)), np.nan]
        attributes = {"membership_values": tensor(members, self.dtype)} if members else {}
        for side, links in zip(("true", "false"), np.transpose(self.children), strict=True):
            attributes[f"nodes_{side}nodeids"] = np.maximum(links, ~links)
            attributes[f"nodes_{side}leafs"] = (links < 0).astype(int)
        attributes |= {
            "tree_roots": np.array(self.roots),
            "nodes_featureids": self.columns,
            "nodes_modes": tensor([MODES.index(mode) for mode in self.modes], np.uint8),
            "nodes_splits": tensor(self.thresholds, self.dtype),
            "nodes_missing_value_tracks_true": self.missing,
            "leaf_targetids": self.rng.integers(targets, size=self.leaves),
            "leaf_weights": tensor(self.rng.uniform(*weights, self.leaves), self.dtype),
        }
        return self.serialize("TreeEnsemble", ml=5, n_targets=targets, **attributes | changes)

    def rows(self, count=60):
        """From empty to full, so that some go by the crowns and some are walked. Zeros are kept."""
        stored = self.rng.random((count, self.width)) < self.rng.random((count, 1)) ** 2
        values = self.rng.choice(self.numbers, np.count_nonzero(stored))
        return sp.csr_array((values, np.nonzero(stored)), stored.shape)


def filled(X, fill):
    dense, entries = np.full(X.shape, fill, X.dtype), X.tocoo()
    dense[entries.coords] = entries.data
    return dense
