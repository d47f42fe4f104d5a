"""Seeded random graphs over the operators that have rules, with some that have none."""

from typing import NamedTuple

import numpy as np

from .graphs import model

TYPES = {"float": np.float32, "double": np.float64}


class Matrix(NamedTuple):
    name: str
    width: int
    exact: bool = True  # whether numpy and ONNX Runtime agree on its last bit


class RandomGraph:
    """A few steps from the matrix X, and then one or two outputs."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.type = self.pick("float", "float", "double")
        self.width = self.pick(1, 2, 5, 12, 40)
        self.lines, self.constants = [], {}
        self.matrices = [Matrix("X", self.width)]
        steps = [self.affine, self.affine, self.smooth, self.jump, self.columns, self.rows]
        for _ in range(rng.integers(5)):
            self.matrices.append(self.pick(*steps, self.join)(self.recent()))
        ends = [self.product, self.product, self.total, self.machine, self.other]
        outputs = [self.pick(*ends)(self.recent()) for _ in range(self.pick(1, 1, 2))]
        self.text = "\n".join(self.lines)
        inputs = f"{self.type}[N, {self.width}] X"
        self.model = model(self.text, inputs, ", ".join(outputs), **self.constants)

    def feed(self, count, specials=()):
        """Rows with an empty and a full one among them, and each of `specials` somewhere."""
        dense = self.numbers(count, self.width) * (self.rng.random((count, self.width)) < 0.4) + 0
        dense[1:2], dense[2:3] = 0, self.numbers(self.width)
        for special in specials:
            dense.flat[self.rng.integers(dense.size)] = special
        return dense

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def recent(self):
        return self.pick(*self.matrices[-2:], self.matrices[-1])

    def numbers(self, *shape):
        signs = self.rng.choice([-1, 1, 1], shape)
        return np.asarray(signs * self.rng.uniform(0.3, 2, shape), TYPES[self.type])

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(value)
        return name

    def node(self, operator, *inputs, outputs=1):
        names = ", ".join(f"v{len(self.lines)}_{i}" for i in range(outputs))
        self.lines.append(f"{names} = {operator}({', '.join(inputs)})")
        return names

    def operand(self, matrix):
        """A constant of any shape that broadcasts, and the width of the result."""
        width = self.pick(1, 3) if matrix.width == 1 else matrix.width
        value = self.numbers(*self.pick((), (1,), (1, 1), (width,), (1, width)))
        if self.rng.random() < 0.25:
            value[...] = value.flat[0]
        return self.constant(value), max(matrix.width, value.size)

    def floats(self, count):
        return str(self.numbers(count).tolist())

    def affine(self, matrix):
        kind = self.pick("Add", "Sub", "Mul", "Div", "Max", "Min", "Scaler")
        if kind == "Scaler" and self.type == "float":
            count = self.pick(1, matrix.width)
            scaler = (
                f"ai.onnx.ml.Scaler<offset = {self.floats(count)}, scale = {self.floats(count)}>"
            )
            return matrix._replace(name=self.node(scaler, matrix.name))
        constant, width = self.operand(matrix)
        operands = [matrix.name, constant][:: 1 if kind == "Div" else self.pick(1, -1)]
        return Matrix(self.node(kind.replace("Scaler", "Sub"), *operands), width, matrix.exact)

    def smooth(self, matrix):
        kind = self.pick("Abs", "Neg", "Relu", "Identity", "Flatten", "Tanh", "Sigmoid", "Sqrt")
        kind = "Abs" if kind == "Sqrt" and not matrix.exact else kind
        exact = matrix.exact and kind not in ("Tanh", "Sigmoid")
        return Matrix(self.node(kind, matrix.name), matrix.width, exact)

    def jump(self, matrix):
        if not matrix.exact:
            return self.smooth(matrix)
        kind = self.pick("Sign", "Floor", "Reciprocal", "Greater", "IsNaN")
        if kind not in ("Greater", "IsNaN"):
            return matrix._replace(name=self.node(kind, matrix.name))
        constant, width = self.operand(matrix)
        test = self.node(kind, matrix.name, *[constant] * (kind == "Greater"))
        return Matrix(self.node("Where", test, constant, matrix.name), width)

    def columns(self, matrix):
        chosen = self.rng.integers(-matrix.width, matrix.width, self.pick(1, 2, matrix.width))
        name = self.node("Gather<axis = 1>", matrix.name, self.constant(chosen))
        return Matrix(name, len(chosen), matrix.exact)

    def rows(self, matrix):
        if not matrix.exact:
            return self.smooth(matrix)
        if self.type == "float" and self.rng.random() < 0.5:
            norm = self.pick("L1", "L2", "MAX")
            return matrix._replace(
                name=self.node(f'ai.onnx.ml.Normalizer<norm = "{norm}">', matrix.name)
            )
        factor = self.node(self.pick("ReduceL1", "ReduceL2"), matrix.name, self.constant([1]))
        width = self.pick(1, 3) if matrix.width == 1 else matrix.width
        if self.rng.random() < 0.5:
            factor = self.node("Expand", factor, self.constant([1, width]))
        else:
            width = matrix.width
        return Matrix(self.node(self.pick("Mul", "Div"), matrix.name, factor), width, False)

    def join(self, matrix):
        other = self.pick(*self.matrices)
        exact = matrix.exact and other.exact
        if other.width == matrix.width and self.rng.random() < 0.5:
            name = self.node(self.pick("Add", "Mul", "Max"), matrix.name, other.name)
            return Matrix(name, matrix.width, exact)
        name = self.node("Concat<axis = 1>", matrix.name, other.name)
        return Matrix(name, matrix.width + other.width, exact)

    def product(self, matrix):
        weights = self.numbers(matrix.width, self.pick(1, 3))
        weights[1:][self.rng.random(matrix.width - 1) < 0.3] = 0
        if self.rng.random() < 0.5:
            return self.node("MatMul", matrix.name, self.constant(weights))
        bias = self.constant(self.numbers(weights.shape[1]))
        return self.node(
            "Gemm<alpha = 0.5, transB = 1>", matrix.name, self.constant(weights.T), bias
        )

    def total(self, matrix):
        kind = self.pick("ReduceL1", "ReduceL2", "ReduceSumSquare")
        return self.node(f"{kind}<keepdims = {self.pick(0, 1)}>", matrix.name, self.constant([-1]))

    def machine(self, matrix):
        if self.type == "double":
            return self.product(matrix)
        weights = self.floats(3 * matrix.width)
        if self.rng.random() < 0.5:
            settings = f"coefficients = {weights}, intercepts = {self.floats(3)}"
            operator = f"ai.onnx.ml.LinearClassifier<{settings}, classlabels_ints = [4, 5, 6]>"
            return self.node(operator, matrix.name, outputs=2)
        settings = f"""kernel_type = "{self.pick("RBF", "POLY", "LINEAR")}", n_supports = 3,
            kernel_params = [0.02, 0.5, 2.0], support_vectors = {weights}, rho = [1.0],
            coefficients = {self.floats(3)}"""
        return self.node(f"ai.onnx.ml.SVMRegressor<{settings}>", matrix.name)

    def other(self, matrix):
        return self.node(
            self.pick("Identity", "Erf" if self.type == "float" else "Sin"), matrix.name
        )
