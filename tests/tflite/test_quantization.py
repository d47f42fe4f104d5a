"""Quantised layers, against the kernels of the LiteRT interpreter."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import ctensor as ct
from tflite_models import DEQUANTIZE, FULLY_CONNECTED, Model, quantization

WEIGHTS = np.random.default_rng(1).integers(-127, 127, (4, 16)).astype("int8")
INPUT_STEP, OUTPUT_STEP = 0.01, 0.02


def scaled(dtype, scale, zero):
    zeros = {"int8": zero, "uint8": 128 + zero, "int16": 0}
    return quantization([scale], [zeros[dtype]]) if dtype in zeros else None


def layer(types, scales, zero, activation=0, bias_scale=None):
    model, (given, stored, made) = Model(), types.split()
    model.graph.inputs = [model.tensor((3, 16), given, quantization=scaled(given, INPUT_STEP, 5))]
    steps = quantization(scales, [zero] * len(scales))
    weights = model.constant(WEIGHTS.view(stored), quantization=steps)
    bias = np.array([2000, -3000, 500, 9000], "int64" if given == "int16" else "int32")
    bias = (bias / 10_000).astype("float32") if given == "float32" else bias
    inputs = [0, weights, model.constant(bias, quantization=bias_scale)]
    output = model.apply(FULLY_CONNECTED, inputs, (3, 4), made, fusedActivationFunction=activation)
    model.graph.tensors[output].quantization = scaled(made, OUTPUT_STEP, -100)
    return model


def interpret(model, x):
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=bytes(model), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    (given,), (made,) = interpreter.get_input_details(), interpreter.get_output_details()
    if given["dtype"] != np.float32:
        (scale, zero), limits = given["quantization"], np.iinfo(given["dtype"])
        x = np.clip(np.round(x / scale) + zero, limits.min, limits.max).astype(given["dtype"])
    interpreter.set_tensor(given["index"], x)
    interpreter.invoke()
    y, (scale, zero) = interpreter.get_tensor(made["index"]), made["quantization"]
    return y if y.dtype == np.float32 else (y.astype("float32") - zero) * scale


def check(model, rng):
    x = (rng.integers(-160, 160, (3, 16)) * INPUT_STEP).astype("float32")  # past the range of int8
    (read,) = ct.tflite.read_fully_connected(bytes(model))
    np.testing.assert_allclose(read(x), interpret(model, x), atol=2 * OUTPUT_STEP)


@pytest.mark.parametrize("activation", [0, 2])
@pytest.mark.parametrize("zero", [0, 9])
@pytest.mark.parametrize(
    ("types", "channels"),
    [
        *((types, 1) for types in ("float32 uint8 float32", "uint8 uint8 uint8")),
        ("uint8 uint8 int16", 1),
        *(
            (types, channels)
            for types in ("float32 int8 float32", "int8 int8 int8", "int16 int8 int16")
            for channels in (1, 4)
        ),
    ],
)
def test_every_kernel(rng, types, channels, zero, activation):
    model = layer(types, [0.004, 0.005, 0.006, 0.007][:channels], zero, activation)
    if types.startswith("float32") and zero:
        with pytest.raises(RuntimeError, match="zero-point"):
            interpret(model, np.zeros((3, 16), "float32"))
        with pytest.raises(ValueError, match="zero point must be 0"):
            ct.tflite.read_fully_connected(bytes(model))
    else:
        check(model, rng)


def test_the_scale_that_a_bias_declares_is_not_used(rng):
    check(layer("int8 int8 int8", [0.004], 0, bias_scale=quantization([1e-4], [500])), rng)


def test_bytes_behind_dequantize_are_unsigned(rng):
    model = Model()
    model.graph.inputs = [model.tensor((3, 16))]
    stored = model.constant(WEIGHTS.view("uint8"), quantization=quantization([0.004], [100]))
    model.apply(FULLY_CONNECTED, [0, model.apply(DEQUANTIZE, [stored], (4, 16)), -1], (3, 4))
    check(model, rng)


@pytest.mark.parametrize("types", ["int8 uint8 int8", "int8 int8 int16", "float32 int8 int8"])
def test_types_that_no_kernel_has(types):
    with pytest.raises(ValueError, match="operator 0: no kernel has .*" + types.replace(" ", ", ")):
        ct.tflite.read_fully_connected(bytes(layer(types, [0.004], 0)))
