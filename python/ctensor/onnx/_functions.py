"""The operators that work element by element, in numpy's terms."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from ctensor.onnx._graph import Array

Function = Callable[..., Array]

# The standard operators whose operands are all inputs.
STANDARD: dict[str, Function] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Div": np.divide,
    "Equal": np.equal,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Max": lambda *operands: reduce(np.maximum, operands),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": lambda base, power: np.power(base, power).astype(base.dtype),
    "Reciprocal": np.reciprocal,
    "Relu": lambda values: np.maximum(values, 0),
    "Round": np.rint,
    "Sigmoid": lambda values: 1 / (1 + np.exp(-values)),
    "Sign": np.sign,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Where": np.where,
}


def _impute(values: Array, missing: Array, imputed: Array) -> Array:
    return np.where(np.isnan(values) if np.isnan(missing) else values == missing, imputed, values)


# The others take their attributes as operands.
FUNCTIONS: dict[str, Function] = STANDARD | {
    "Binarizer": lambda values, threshold: (values > threshold).astype(values.dtype),
    "CastLike": lambda values, example: values.astype(example.dtype),
    "Clip": lambda values, low, high: np.minimum(np.maximum(values, low), high),
    "Imputer": _impute,
    "LeakyRelu": lambda values, alpha: np.where(values < 0, alpha * values, values),
}
