"""Reading the weights of TensorFlow Lite (LiteRT) model files, sparse ones as they are stored."""

from dataclasses import dataclass
from typing import Any

from ctensor._ctensor import SparseTensor, Tensor, fully_connected
from ctensor._interop import sparse
from ctensor.tflite._model import Graph, Source, explained, read_graphs

__all__ = ["FullyConnected", "read_fully_connected", "read_tensors"]

_ACTIVATIONS = {0: None, 1: "relu", 2: "relu_n1_to_1", 3: "relu6", 4: "tanh"}


@dataclass(frozen=True, eq=False, kw_only=True)
class FullyConnected:
    """A layer that computes `activation(x @ weights.T + bias)` in float32."""

    weights: SparseTensor
    bias: Tensor | None = None
    activation: str | None = None
    keep_num_dims: bool = False

    def __call__(self, x: Any) -> Any:
        """Apply the layer. As in TFLite, an `x` of rank 3 or more is read as rows of inputs.

        Those rows keep the leading dimensions of `x` if `keep_num_dims` is set.
        """
        if getattr(x, "ndim", 0) > 2 and not self.keep_num_dims:
            x = x.reshape((-1, self.weights.shape[1]))
        return fully_connected(x, self.weights, self.bias, self.activation)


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
                with explained(f"{graph.place}, operator {position}"):
                    layers.append(_read_layer(graph, operator.table, operator.inputs))
    return [layer for layer in layers if layer is not None]


def _read_layer(graph: Graph, table: Any, inputs: list[int]) -> FullyConnected | None:
    if len(inputs) < 2 or inputs[1] < 0:
        raise ValueError(f"FULLY_CONNECTED needs an input and weights, but has inputs {inputs}")
    weights = _read_operand(graph, inputs[1])
    if weights is None:
        return None
    if weights.ndim != 2:
        raise ValueError(f"the weights have shape {weights.shape}; expected (outputs, inputs)")
    bias = None
    if len(inputs) > 2 and inputs[2] >= 0:
        bias = _read_bias(graph, inputs[2], weights.shape[0])
    return FullyConnected(weights=sparse(weights), bias=bias, **_read_options(graph.schema, table))


def _read_operand(graph: Graph, index: int) -> Tensor | SparseTensor | None:
    """The float32 value of a tensor, or None if it is computed when the model runs."""
    origin = graph.constant_behind(index)
    if origin is None:
        return None
    tensor = graph.read(origin, dequantize=True)
    if tensor.dtype.kind not in "fiu":
        raise ValueError(f"tensor {origin} holds {tensor.dtype}; expected floats or integers")
    return tensor if tensor.dtype == "float32" else tensor.astype("float32")


def _read_bias(graph: Graph, index: int, outputs: int) -> Tensor:
    bias = _read_operand(graph, index)
    if not isinstance(bias, Tensor):
        raise ValueError(f"the bias, tensor {index}, is not a dense constant")
    if bias.size != outputs:
        raise ValueError(f"the bias has shape {bias.shape}, but the weights have {outputs} rows")
    return bias.reshape(outputs)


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
