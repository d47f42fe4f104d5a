"""What an absent entry of a sparse feed means to a model: zero, or a missing value.

XGBoost takes an absent entry as missing, so a booster that was trained on a sparse matrix needs
NaN there, and one that was trained on a dense array needs zero. The file does not say which, but
its thresholds often show it. docs/onnx.md states the rule.
"""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

import onnx
from ctensor.onnx._graph import (
    ENCODERS,
    Array,
    all_nodes,
    attribute,
    downstream,
    is_trees,
    operator,
    title,
)
from ctensor.onnx._rules._ensembles import MODES, read
from ctensor.onnx._signature import Input
from onnx import NodeProto

METADATA_KEY = "ctensor.fill"
_ADVICE = "export the trees by themselves, or use ct.pipeline.from_sklearn"
_Readers = Mapping[str, list[NodeProto]]

# In the order of MODES.
_COMPARISONS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)
_LESS = MODES.index("BRANCH_LT")  # of the common exporters, only XGBoost's writes it

# These keep both a zero and a NaN what and where it is.
_CARRIERS = frozenset(
    """Abs ArrayFeatureExtractor Cast Concat Div Dropout FeatureVectorizer Flatten Gather Identity
    Mul Neg Reshape Slice Split Sqrt Squeeze Transpose Unsqueeze""".split()  # noqa: SIM905
)
# After these a matrix is dense, and a single NaN has spread over its whole row.
_SUMS = ("Gemm", "MatMul", "com.microsoft.FusedGemm", "Linear", "SVM", "Reduce")
_NORMS = ("Normalizer", "LpNormalization")


def check_fill(fill: object) -> float | None:
    """The argument `fill`, as a float or None."""
    if fill is not None and not isinstance(fill, float | numbers.Real):
        raise TypeError(f"fill must be a number, not {type(fill).__name__}")
    return None if fill is None else float(fill)


class Reading(NamedTuple):
    """What stands in for an input's absent entries, and why. None refuses a sparse feed."""

    fill: float | None
    why: str


class Fills:
    """The readings of a model's inputs. With a `refusal`, the model must not be run at all."""

    def __init__(
        self, model: onnx.ModelProto, readers: _Readers, inputs: Iterable[Input], fill: float | None
    ) -> None:
        self._readers = readers
        self._has_xgboost = any(map(_is_xgboost, all_nodes(model.graph.node)))
        self._chosen = (
            _recorded(model) if fill is None else Reading(fill, f"fill={fill:g} is given")
        )
        matrices = [item for item in inputs if item.takes_sparse]
        self._readings = {item.name: self._read(item) for item in matrices}
        self.refusal = self._check_encoders(model)
        self._readers = {}  # a single node would keep the whole model in memory
        if fill and not matrices and not self.refusal:
            self.refusal = f"fill={fill:g} cannot reach the model: no input takes sparse numbers"
        if fill and self.refusal:
            raise ValueError(self.refusal)

    def can_read(self, name: str) -> bool:
        """Whether the input `name` takes a sparse feed."""
        return name in self._readings and self._readings[name].fill is not None

    def of(self, names: Iterable[str]) -> dict[str, float]:
        """The fill of each of these inputs, or ValueError."""
        fills = {}
        for name in names:
            fill, why = self._readings[name]
            if fill is None:
                raise ValueError(f"input {name!r} {why}")
            fills[name] = fill
        return fills

    def explain(self, name: str) -> str:
        """A sentence on the input `name`."""
        fill, why = self._readings[name]
        if fill is None:
            return f"a sparse feed is refused, since it {why}"
        meaning = "missing (NaN)" if math.isnan(fill) else f"{fill:g}" if fill else "zero"
        return f"Absent entries are read as {meaning}, because {why}."

    def _read(self, item: Input) -> Reading:
        fill, why = reading = self._chosen or self._infer(item.name)
        if fill is not None and not _holds(item, fill):
            return Reading(None, f"takes {item.dtype}, not fill={fill:g}, as {why}")
        if fill is not None and math.isnan(fill) and (spreader := self._spreader(item.name)):
            return Reading(None, f"cannot take fill=nan to its trees past {spreader}: {_ADVICE}")
        return reading

    def _infer(self, name: str) -> Reading:
        fill, why = reading = _judge(self._trees_after(name))
        if fill is None:
            return Reading(
                None,
                f"feeds an XGBoost model, and {why}. Pass fill=np.nan if it was trained on a "
                "sparse matrix, or fill=0 if on a dense one",
            )
        if fill and (other := next(iter(self._other_readers(name)), None)):
            return Reading(
                None,
                f"feeds an XGBoost model that takes absent entries as missing, but {title(other)} "
                f"needs zeros: {_ADVICE}. fill=0 or fill=np.nan forces one reading on both",
            )
        return reading

    def _trees_after(self, name: str) -> list[NodeProto]:
        """XGBoost's trees that `name` reaches while it could still be a sparse matrix."""
        nodes = downstream(name, self._readers, _keeps_sparse) if self._has_xgboost else []
        return list(filter(_is_xgboost, all_nodes(nodes)))

    def _other_readers(self, name: str) -> list[NodeProto]:
        """The first nodes after `name` that neither pass a NaN on nor are XGBoost's trees."""
        nodes = downstream(name, self._readers, _carries)
        return [n for n in nodes if not (_carries(n) or _is_xgboost(n) or n.op_type == "Shape")]

    def _spreader(self, name: str) -> str | None:
        """A node that would leave the trees after it nothing but NaN."""
        for node in downstream(name, self._readers, _passes_nan):
            if operator(node).startswith(_SUMS + _NORMS) and self._leads_to_trees(node):
                return title(node)
        return None

    def _leads_to_trees(self, node: NodeProto) -> bool:
        later = downstream(node.output[0], self._readers, _passes_nan)
        return any(map(is_trees, all_nodes(later)))

    def _check_encoders(self, model: onnx.ModelProto) -> str | None:
        """The zeros that the graph itself makes stood for absent entries in training too."""
        for node in model.graph.node:
            if node.op_type not in ENCODERS:
                continue
            fill, why = self._chosen or _judge(self._trees_after(node.output[0]))
            if self._chosen and fill and self._leads_to_trees(node):
                return f"fill={fill:g} cannot reach the zeros that {title(node)} makes: {_ADVICE}"
            if not self._chosen and fill != 0:
                return (
                    f"{title(node)} gives zeros to an XGBoost model that may need missing values "
                    f"there, since {why}. If it was trained on a dense matrix, pass fill=0. "
                    f"Otherwise {_ADVICE}"
                )
        return None


def _recorded(model: onnx.ModelProto) -> Reading | None:
    for entry in model.metadata_props:
        if entry.key == METADATA_KEY:
            try:
                return Reading(float(entry.value), f"the model's metadata has {METADATA_KEY!r}")
            except ValueError:
                raise ValueError(
                    f"the model's metadata {METADATA_KEY!r} must be a number or 'nan', not "
                    f"{entry.value!r}; fill= overrides it"
                ) from None
    return None


def _holds(item: Input, fill: float) -> bool:
    with np.errstate(all="ignore"):
        held = np.array(fill).astype(item.dtype)
    return bool(np.isinf(held) == math.isinf(fill) if held.dtype.kind == "f" else held == fill)


def _centres(node: NodeProto) -> bool:
    return node.op_type == "Scaler" and bool(np.any(attribute(node, "offset", 0)))


def _carries(node: NodeProto) -> bool:
    return operator(node) in _CARRIERS or (node.op_type == "Scaler" and not _centres(node))


def _keeps_sparse(node: NodeProto) -> bool:
    return not (operator(node).startswith((*_SUMS, "Shape")) or _centres(node) or is_trees(node))


def _passes_nan(node: NodeProto) -> bool:
    return operator(node) not in ("Imputer", "IsNaN", "Shape", "Where") and not is_trees(node)


def _is_xgboost(node: NodeProto) -> bool:
    if not is_trees(node):
        return False
    if node.op_type == "TreeEnsemble":
        return _LESS in attribute(node, "nodes_modes", ())
    modes = (found.strings for found in node.attribute if found.name == "nodes_modes")
    return MODES[_LESS].encode() in next(modes, ())


def _branches(node: NodeProto) -> tuple[Array, Array, Array]:
    """Of each branch: the threshold, and whether zero and NaN take the true side."""
    branches = read(node).branches
    modes, thresholds, missing = branches.modes, branches.thresholds, branches.missing_is_true != 0
    zero = ~missing  # a set of categories is not looked into, and counts as telling them apart
    for code, compare in enumerate(_COMPARISONS):
        zero[modes == code] = compare(0, thresholds[modes == code])
    return thresholds, zero, missing


def _marks() -> Array:
    """The thresholds that part present from absent, just past a largest value of 1 to 32.

    XGBoost's hist method steps past it by the value plus 1e-5, and its exact method by the value
    plus 1e-6, which may also be a step down from the smallest value to just under zero.
    """
    values = np.arange(1, 33, dtype=np.float32)
    steps = [values + np.float32(margin) for margin in (1e-5, 1e-6)]
    marks = np.concatenate([values + steps[0], values + steps[1], values[:1] - steps[1][:1]])
    fractional: Array = marks[marks != np.rint(marks)]
    return fractional


def _judge(trees: list[NodeProto]) -> Reading:
    if not trees:
        return Reading(0, "they reach no XGBoost model")
    thresholds, zero, missing = map(np.concatenate, zip(*map(_branches, trees), strict=True))
    if (zero == missing).all():
        return Reading(0, "every branch of the XGBoost model sends zero and NaN the same way")
    marked = np.isin(thresholds.astype(np.float32), _marks()).any()
    splits_zero = np.isin(thresholds, [1, 0.5, -0.5]).any()
    if marked and not splits_zero:
        return Reading(math.nan, "the XGBoost model's thresholds show training on a sparse matrix")
    if splits_zero and not marked and missing.all() == missing.any():
        return Reading(0, "the XGBoost model's thresholds show training on a dense matrix")
    return Reading(None, "the file does not show whether an absent entry is zero or missing")
