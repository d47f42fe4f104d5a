"""Reading the weights of TensorFlow Lite (LiteRT) model files, sparse ones as they are stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor, fully_connected
from ctensor._files import naming_errors
from ctensor._interop import sparse
from ctensor.tflite._model import Graph, Operator, Source, read_graphs
from ctensor.tflite._quantization import Quantization, dequantized

__all__ = ["FullyConnected", "read_fully_connected", "read_tensors"]

_ACTIVATIONS = {0: None, 1: "relu", 2: "relu_n1_to_1", 3: "relu6", 4: "tanh"}
# The types of input, weights and output that LiteRT has an integer kernel for.
_INTEGER_KERNELS = {
    ("int8", "int8", "int8"),
    ("uint8", "uint8", "uint8"),
    ("uint8", "uint8", "int16"),
    ("int16", "int8", "int16"),
    ("int16", "int16", "int16"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class FullyConnected:
    """A layer that computes `activation(x @ weights.T + bias)` in float32.

    A quantised layer clamps `x` and the result to the ranges that their integers can hold.
    """

    weights: SparseTensor
    bias: Tensor | None = None
    activation: str | None = None
    keep_num_dims: bool = False
    input_range: tuple[float, float] | None = None
    output_range: tuple[float, float] | None = None

    def __call__(self, x: Any) -> Any:
        """Apply the layer. As in TFLite, an `x` of rank 3 or more is read as rows of inputs.

        Those rows keep the leading dimensions of `x` if `keep_num_dims` is set.
        """
        if getattr(x, "ndim", 0) > 2 and not self.keep_num_dims:
            x = x.reshape((-1, self.weights.shape[1]))
        x = _clamped(x, self.input_range)
        return _clamped(
            fully_connected(x, self.weights, self.bias, self.activation), self.output_range
        )


def _clamped(x: Any, limits: tuple[float, float] | None) -> Any:
    if limits is None:
        return x
    clamped = np.clip(np.asarray(x, np.float32), *limits)
    return Tensor(clamped) if isinstance(x, Tensor) else clamped


def read_tensors(path: Source, *, dequantize: bool = False) -> list[Tensor | SparseTensor]:
    """Return the constant tensors of a model, in file order, with their names.

    `path` may also be the model's bytes. Tensors keep their stored shape and dtype, and are
    read-only views of those bytes where the layout allows. With `dequantize`, those that have
    scales come as float32 real values instead.
    """
    return [
        graph.read(index, dequantize=dequantize)
        for graph in read_graphs(path)
        for index in range(len(graph.tensors))
        if graph.is_constant(index)
    ]


def read_fully_connected(path: Source) -> list[FullyConnected]:
    """Return the FULLY_CONNECTED operators whose weights are constant, in file order.

    `path` may also be the model's bytes. Weights and biases come as float32, dequantised.
    """
    layers = []
    for graph in read_graphs(path):
        for position, operator in enumerate(graph.operators):
            if operator.code == graph.schema.BuiltinOperator.FULLY_CONNECTED:
                with naming_errors(f"{graph.place}, operator {position}"):
                    layers.append(_read_layer(graph, operator))
    return [layer for layer in layers if layer is not None]


def _read_layer(graph: Graph, operator: Operator) -> FullyConnected | None:
    inputs, outputs = operator.inputs, operator.outputs
    if len(inputs) < 2 or not outputs or min(*inputs[:2], outputs[0]) < 0:
        raise ValueError(f"FULLY_CONNECTED needs an input and weights, but has inputs {inputs}")
    if graph.constant_behind(inputs[1]) is None:
        return None
    options = _read_options(graph.schema, operator.table)
    input_range, output_range = _range_of(graph, inputs[0]), _range_of(graph, outputs[0])
    types = tuple(str(graph.dtype(index)) for index in (*inputs[:2], outputs[0]))
    if (input_range or output_range) and types not in _INTEGER_KERNELS:
        raise ValueError(f"no kernel has input, weights and output of {', '.join(types)}")
    weights = _read_weights(graph, inputs[1], float_input=input_range is None)
    if weights.ndim != 2:
        raise ValueError(f"the weights have shape {weights.shape}; expected (outputs, inputs)")
    has_bias = len(inputs) > 2 and inputs[2] >= 0
    return FullyConnected(
        weights=sparse(weights),
        bias=_read_bias(graph, inputs, weights.shape[0]) if has_bias else None,
        input_range=input_range,
        output_range=output_range,
        **options,
    )


def _is_integer(graph: Graph, index: int) -> bool:
    dtype = graph.dtype(index)
    return dtype is not None and dtype.kind in "iu"


def _scales_of(graph: Graph, index: int) -> Quantization:
    quantization = graph.quantization(index)
    if not len(quantization.scales):
        raise ValueError(f"tensor {index} holds integers, but has no scale")
    return quantization


def _range_of(graph: Graph, index: int) -> tuple[float, float] | None:
    if not _is_integer(graph, index):
        return None
    return _scales_of(graph, index).range_of(np.dtype(graph.dtype(index)))


def _read_stored(graph: Graph, index: int) -> Any:
    if (origin := graph.constant_behind(index)) is None:
        raise ValueError(f"tensor {index} is not a dense constant")
    tensor = graph.read(origin, dequantize=False)
    if tensor.dtype.kind not in "fiu":
        raise ValueError(f"tensor {origin} holds {tensor.dtype}; expected floats or integers")
    return tensor


def _read_weights(graph: Graph, index: int, float_input: bool) -> Tensor | SparseTensor:
    """The weights as float32, as the kernel for this kind of input understands them."""
    stored = _read_stored(graph, index)
    if stored.dtype.kind == "f":
        return stored.astype("float32")  # type: ignore[no-any-return]
    quantization = _scales_of(graph, index)
    if _is_integer(graph, index):  # and so is not the output of DEQUANTIZE
        if float_input and stored.dtype == np.uint8:
            stored = stored.astype("int8")  # early converters gave signed bytes this type
        if float_input and quantization.zeros.any():
            raise ValueError(
                f"the input is float, so the {graph.dtype(index)} weights' zero point must be 0"
            )
        if len(quantization.scales) > 1:  # the kernel for a scale on each row ignores them
            quantization = quantization._replace(zeros=quantization.zeros[:0])
    return dequantized(stored, quantization)


def _read_bias(graph: Graph, inputs: list[int], outputs: int) -> Tensor:
    x, weights, index = inputs[:3]
    bias = _read_stored(graph, index)
    if not isinstance(bias, Tensor):
        raise ValueError(f"the bias, tensor {index}, is not a dense constant")
    if bias.size != outputs:
        raise ValueError(f"the bias has shape {bias.shape}, but the weights have {outputs} rows")
    bias = bias.reshape(outputs)
    if _is_integer(graph, index):  # it is added to the integer sums, whatever scale it declares
        scales = _scales_of(graph, x).scales[0] * _scales_of(graph, weights).scales
        bias = dequantized(bias, Quantization(scales, np.empty(0, np.int64), 0))
    elif bias.dtype.kind != "f":
        bias = dequantized(bias, _scales_of(graph, index))
    return Tensor(bias, dtype="float32", name=bias.name)


def _read_options(schema: Any, table: Any) -> dict[str, Any]:
    stored = table.BuiltinOptions()
    if stored is None or table.BuiltinOptionsType() != schema.BuiltinOptions.FullyConnectedOptions:
        return {}
    options = schema.FullyConnectedOptions()
    options.Init(stored.Bytes, stored.Pos)
    if options.WeightsFormat() != schema.FullyConnectedOptionsWeightsFormat.DEFAULT:
        raise ValueError(
            f"weights_format is {options.WeightsFormat()}; only 0, unshuffled, is read"
        )
    code = options.FusedActivationFunction()
    if code not in _ACTIVATIONS:
        raise ValueError(f"the activation is {code}; expected 0 (none) to 4 (tanh)")
    return {"activation": _ACTIVATIONS[code], "keep_num_dims": options.KeepNumDims()}
