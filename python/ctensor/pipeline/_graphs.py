"""The ONNX graph of the steps that follow the features."""

import copy
import math
import warnings
from typing import Any, NamedTuple

import numpy as np

import onnx
from ctensor._extras import require
from ctensor.onnx._graph import reads
from ctensor.pipeline import _boosters
from ctensor.pipeline._pipeline import INPUT
from ctensor.pipeline._splits import own_dtype, restore, set_attribute, splits_off_gaps
from onnx import compose, helper, numpy_helper

# Every supported ONNX Runtime has these, and ai.onnx.ml 3 is the first with float64 thresholds.
_OPSETS = {"": 18, "ai.onnx.ml": 3}
_IR_VERSION = 9
_MOST_QUANTILES = 100  # each doubling makes the converter several times slower


class Step(NamedTuple):
    """A step of the original, with what it was `given` of the sample."""

    name: str
    estimator: Any
    given: Any

    def __str__(self) -> str:
        kind = type(self.estimator).__name__
        return f"step {self.name!r} ({kind})" if self.name else kind


def _check_for_skl2onnx(estimator: Any, dtype: Any) -> None:
    """Refuse what it would never finish, or get wrong in ways that a sample may not show."""
    for inner in estimator.get_params().values():
        if _boosters.library_of(inner):
            raise ValueError(f"the {type(inner).__name__} in it must be a step of its own")
        if own_dtype(inner) is np.float64:
            raise ValueError(f"the thresholds of the {type(inner).__name__} in it would be rounded")
    if dtype is np.float64 and splits_off_gaps(estimator):  # skl2onnx would never return
        raise ValueError("the trees in it were trained on gaps")
    if getattr(estimator, "n_quantiles_", 0) > _MOST_QUANTILES:
        raise ValueError(f"skl2onnx stalls on many quantiles: set n_quantiles={_MOST_QUANTILES}")
    if "isotonic" in (v for k, v in estimator.get_params().items() if k.endswith("method")):
        raise ValueError("skl2onnx does not interpolate method='isotonic': use 'sigmoid'")


def _from_skl2onnx(estimator: Any, width: int, dtype: Any, raw_scores: bool) -> onnx.ModelProto:
    _check_for_skl2onnx(estimator, dtype)
    if getattr(estimator, "flatten_transform", False):  # a vote's; the converter refuses it
        estimator = copy.copy(estimator).set_params(flatten_transform=False)
    options = {"raw_scores": True} if raw_scores else {}
    is_classifier = require("sklearn.base", "convert").is_classifier(estimator)
    if is_classifier and type(estimator).__name__ != "LinearSVC":  # which never has a ZipMap
        options["zipmap"] = False
    model: onnx.ModelProto = require("skl2onnx", "convert").to_onnx(
        estimator,
        np.zeros((1, width), dtype),
        options={id(estimator): options} if options else None,
        target_opset=_OPSETS,
    )
    if is_sgd_of_several(estimator):
        _label_by_scores(model.graph)
    return model


def is_sgd_of_several(estimator: Any) -> bool:
    """Whether it is an SGDClassifier of more than two classes."""
    return type(estimator).__name__ == "SGDClassifier" and len(estimator.classes_) > 2


def _label_by_scores(graph: onnx.GraphProto) -> None:
    """skl2onnx takes the likeliest class, but several probabilities may have saturated."""
    scores = next(node for node in graph.node if node.op_type == "Add").output[0]
    next(node for node in graph.node if node.op_type == "ArgMax").input[0] = scores


def _export_step(step: Step, dtype: Any, raw_scores: bool) -> onnx.ModelProto:
    estimator, width = step.estimator, step.given.shape[1]
    is_booster = _boosters.library_of(estimator)
    if is_booster:
        model = _boosters.export(estimator, width)
    else:
        model = _from_skl2onnx(estimator, width, dtype, raw_scores)
    for node in model.graph.node:
        if node.op_type.startswith("TreeEnsemble"):
            restore(node, estimator)
            if is_booster and raw_scores:
                set_attribute(node, "post_transform", "NONE")
    return model


class _Graph:
    """Nodes in a line. `value` names the matrix at its end."""

    def __init__(self, width: int, dtype: Any) -> None:
        self._input = helper.make_tensor_value_info(INPUT, _code(dtype), [None, width])
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._opsets = dict(_OPSETS)
        self._value, self._dtype = INPUT, dtype

    def _add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        name = f"{operator}_{len(self._nodes)}"
        names = [one if isinstance(one, str) else f"{name}_{i}" for i, one in enumerate(inputs)]
        for given, constant in zip(inputs, names, strict=True):
            if not isinstance(given, str):
                self._constants.append(
                    numpy_helper.from_array(np.array(given, self._dtype), constant)
                )
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def cast(self, dtype: Any) -> None:
        if dtype != self._dtype:
            self._value, self._dtype = self._add("Cast", self._value, to=_code(dtype)), dtype

    def mark_missing(self, value: float) -> None:
        found = self._add("Equal", self._value, value)
        self._value = self._add("Where", found, math.nan, self._value)

    def append(self, model: onnx.ModelProto) -> None:
        for i, node in enumerate(model.graph.node):
            node.name = node.name or f"{node.op_type}_{i}"
        graph = compose.add_prefix_graph(model.graph, f"s{len(self._nodes)}_")
        for node in graph.node:
            node.input[:] = [self._value if n == graph.input[0].name else n for n in node.input]
        self._nodes += graph.node
        self._constants += graph.initializer
        self._outputs = list(graph.output)
        self._opsets = {**{one.domain: one.version for one in model.opset_import}, **self._opsets}
        self._value = graph.output[-1].name

    def finish(self, names: list[str], fill: float) -> onnx.ModelProto:
        """Return the model, whose outputs are given `names`."""
        renamed = dict(zip((output.name for output in self._outputs), names, strict=False))
        for node in self._nodes:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
        # The converters declare shapes and types that their nodes do not always give.
        outputs = list(map(helper.make_empty_tensor_value_info, renamed.values()))
        read = {name for node in self._nodes for name in reads(node)}
        constants = [one for one in self._constants if one.name in read]  # or ONNX Runtime warns
        graph = helper.make_graph(self._nodes, "pipeline", [self._input], outputs, constants)
        opsets = [helper.make_opsetid(*pair) for pair in self._opsets.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="ctensor"
        )
        helper.set_model_props(model, {"ctensor.fill": f"{fill:g}"})
        return model


def _code(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def export(
    steps: list[Step], dtype: Any, names: list[str], fill: float, raw_scores: bool = False
) -> onnx.ModelProto:
    """Return the model of `steps` for features of `dtype`, in which an absent entry is `fill`."""
    graph = _Graph(steps[0].given.shape[1], dtype)
    for position, step in enumerate(steps):
        own = np.float32 if own_dtype(step.estimator) is np.float32 else dtype
        graph.cast(own)
        if position:  # the featurizer does this for the first step
            for value in _boosters.missing_values(step.estimator, step.given):
                graph.mark_missing(value)
        try:
            with warnings.catch_warnings(action="ignore"):
                graph.append(_export_step(step, own, raw_scores and step is steps[-1]))
        except ImportError:
            raise
        except Exception as error:  # the converters raise many kinds
            cause = str(error).strip().partition("\n")[0][:300] or type(error).__name__
            raise ValueError(f"{step} cannot be exported to ONNX: {cause}") from error
    return graph.finish(names, fill)
