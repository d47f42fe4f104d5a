"""Steps that keep a matrix's shape, and models that chain them."""

import re

import numpy as np

from .graphs import WIDTH, model, normal

W, ROW = normal(WIDTH, 3), normal(WIDTH, seed=2)
CONSTANTS = {
    "W": W,
    "row": ROW,
    "positive": np.abs(ROW)[None] + 0.5,
    "zero": 0.0,
    "one": 1.0,
    "two": [2.0],
    "axis": [1],
    "order": np.random.default_rng(0).permutation(WIDTH),
    "repeats": np.arange(WIDTH) // 2,
    "negatives": -1 - np.arange(WIDTH),
    "last": [-1],
    "least": [-(2**62)],
}
FLOATS = str(ROW.tolist())

# Each turns the matrix A into a matrix B of the same shape.
STEPS = [
    *(f"B = {kind}(A, row)" for kind in ("Add", "Sub", "Mul", "Max", "Min")),
    *(f"B = {kind}(two, A)" for kind in ("Add", "Sub", "Mul")),
    *(
        f"B = {kind}(A)"
        for kind in ("Abs", "Neg", "Relu", "Tanh", "Sigmoid", "Identity", "Flatten")
    ),
    "B = Div(A, positive)",
    "B = Dropout(A)",
    "B = LeakyRelu<alpha = 0.25>(A)",
    "T = Abs(row) U = Neg(row) B = BatchNormalization<epsilon = 0.5>(A, row, U, row, T)",
    "B = Clip(A, zero, one)",
    "B = Clip(A, , one)",
    "T = Tanh(A) B = Mul(A, T)",
    "T = Tanh(A) B = Exp(T)",
    "T = Tanh(A) B = Pow(T, two)",
    "T = Abs(A) U = Add(T, one) B = Log(U)",
    "T = Abs(A) U = Add(T, one) B = Div(row, U)",
    "T = Greater(A, row) B = Where(T, A, one)",
    "T = Less(A, one) B = Cast<to = 1>(T)",
    "T = Cast<to = 11>(A) B = Cast<to = 1>(T)",
    f"B = ai.onnx.ml.Scaler<offset = {FLOATS}, scale = {FLOATS}>(A)",
    "B = ai.onnx.ml.Scaler<offset = [0.5], scale = [2.0]>(A)",
    "B = ai.onnx.ml.Binarizer<threshold = -0.25>(A)",
    f"B = ai.onnx.ml.Imputer<imputed_value_floats = {FLOATS}, replaced_value_float = 0.0>(A)",
    "B = ai.onnx.ml.ArrayFeatureExtractor(A, order)",
    "B = Gather<axis = 1>(A, repeats)",
    "B = Gather<axis = -1>(A, negatives)",
    "B = Slice(A, last, least, axis, last)",
    "T, U = Split<axis = 1, num_outputs = 2>(A) V = Mul(U, two) B = Concat<axis = 1>(V, T)",
]
# These need absent entries to be zeros still.
STEPS_ON_ZEROS = [
    *(f'B = ai.onnx.ml.Normalizer<norm = "{norm}">(A)' for norm in ("L1", "L2", "MAX")),
    *(f"B = {kind}(A)" for kind in ("Sign", "Floor", "Ceil", "Round")),
    "T = Transpose(A) B = Transpose(T)",
    "T = ReduceL1(A, axis) B = Mul(T, A)",
    "T = ReduceL2(A, axis) B = Div(A, T)",
    "T = Cast<to = 11>(A) V = ReduceL1(T, axis) U = Div(T, V) B = Cast<to = 1>(U)",
    "T = ReduceL2(A, axis) U = Div(A, T) V = IsNaN(U) B = Where(V, one, U)",
    "T = ReduceL2(A, axis) U = Div(A, T) B = Concat<axis = 1>(U)",
    "T = Shape(A) B = Reshape(A, T)",
]


def chain(steps, end="Y = MatMul(B, W)", **settings):
    text = "B0 = Identity(X)"
    for i, step in enumerate([*steps, end.replace("(B", "(A")]):
        for name, new in {"A": f"B{i}", "B": f"B{i + 1}", **{n: f"{n}{i}" for n in "TUV"}}.items():
            step = re.sub(rf"\b{name}\b", new, step)
        text += " " + step
    return model(text, **CONSTANTS, **settings)
