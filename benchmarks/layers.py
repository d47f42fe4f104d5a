"""fully_connected beside numpy and LiteRT, and block-sparse SpMV beside scipy, on one thread.

python benchmarks/layers.py CORPUS

The target with AVX-512: one row through an unstructured layer is 3 times as fast as numpy's.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from threadpoolctl import threadpool_limits

import ctensor as ct
import harness

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from tflite_models import FULLY_CONNECTED, Model

SIDE, DENSITY = 1024, 0.1
RELU = 1
LAYER_BLOCKS = [(1, 1), (16, 1), (1, 4), (1, 16), (4, 4)]
MATRIX_BLOCKS = [(2, 2), (3, 3), (4, 4), (8, 8), (16, 1), (1, 4)]


def pruned(block, rng):
    kept = rng.random((SIDE // block[0], SIDE // block[1])) < DENSITY
    return (np.kron(kept, np.ones(block)) * rng.standard_normal((SIDE, SIDE))).astype(np.float32)


def on_device(dense, block):
    """The weights with uint16 indices, as a device stores them, unless there are too many."""
    weights = ct.sparse(dense, "csr")
    if block == (1, 1):
        arrays = weights.indices
        columns = arrays["inner_indices"].astype(np.uint16)
        return ct.SparseTensor.csr(weights.values, columns, arrays["outer_indices"], dense.shape)
    weights = weights.asformat("block_sparse", block)
    return ct.SparseTensor.from_sparsity(weights.values, weights.to_sparsity(), dense.shape)


def litert(dense, layout, bias, x):
    """Return the layer's call and its result. `layout` is empty for dense weights."""
    model = Model()
    model.graph.inputs = [model.tensor(x.shape)]
    inputs = [*model.graph.inputs, model.constant(dense, *layout), model.constant(bias)]
    output = model.apply(FULLY_CONNECTED, inputs, x.shape, fusedActivationFunction=RELU)
    interpreter = Interpreter(model_content=bytes(model), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(inputs[0], x)
    interpreter.invoke()
    return interpreter.invoke, interpreter.get_tensor(output)


def layer_row(block, batch, rng):
    dense = pruned(block, rng)
    x, bias = (rng.standard_normal(shape, np.float32) for shape in [(batch, SIDE), SIDE])
    weights, transposed = on_device(dense, block), np.ascontiguousarray(dense.T)
    calls = {
        "ours": partial(ct.fully_connected, x, weights, bias, "relu"),
        "plan": partial(ct.fully_connected, x, weights.optimize(), bias, "relu"),
        "numpy": lambda: np.maximum(x @ dense.T + bias, 0),
        "numpy, transposed": lambda: np.maximum(x @ transposed + bias, 0),
    }
    results = [call() for call in calls.values()]
    sparse_layouts = {(1, 1): ((0, 1), [1]), (1, 4): ((0, 1, 2), [1], [(1, 4)])}
    for name, layout in {"LiteRT dense": (), "LiteRT sparse": sparse_layouts.get(block)}.items():
        if layout is not None:  # LiteRT has no float kernel for the other blocks
            calls[name], result = litert(dense, layout, bias, x)
            results.append(result)
    for result in results:
        np.testing.assert_allclose(result, results[2], atol=1e-3)
    seconds = harness.race(calls, rounds=25)
    seconds["numpy"] = min(seconds["numpy"], seconds["numpy, transposed"])
    ratios = [
        seconds[name] / seconds["ours"] if name in seconds else "-"
        for name in ("numpy", "LiteRT dense", "LiteRT sparse")
    ]
    label = "{}x{}".format(*block)
    return [label, batch, 1e6 * seconds["ours"], *ratios, seconds["numpy"] / seconds["plan"]]


def block_speed_up(matrix, block):
    rows, columns = (side - side % step for side, step in zip(matrix.shape, block, strict=True))
    theirs = matrix[:rows, :columns].tobsr(block)
    ours, x = ct.sparse(theirs, copy=False), np.linspace(0, 1, columns, dtype=matrix.dtype)
    expected = theirs @ x
    np.testing.assert_allclose(ours @ x, expected, atol=1e-4 * abs(expected).max())
    seconds = harness.race({"ours": lambda: ours @ x, "scipy": lambda: theirs @ x})
    return seconds["scipy"] / seconds["ours"]


def block_rows(folder):
    """The corpus's matrices that have dense blocks or come from pruned layers."""
    matrices = [matrix for _, matrix in harness.corpus(folder, "bcsstk|^ex|blazepose|rn50")]
    for dtype in ("float32", "float64"):
        typed = [matrix.astype(dtype) for matrix in matrices]
        yield [
            dtype,
            *(
                harness.geometric_mean(block_speed_up(matrix, block) for matrix in typed)
                for block in MATRIX_BLOCKS
            ),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="holds the matrices, as scipy .npz files")
    folder = parser.parse_args().folder
    threadpool_limits(1)
    rng = np.random.default_rng(0)
    rows = [layer_row(block, batch, rng) for batch in (1, 32) for block in LAYER_BLOCKS]
    print(f"{harness.machine()}\n\nA {SIDE}x{SIDE} layer, {1 - DENSITY:.0%} zeros: times faster\n")
    peers = ["numpy", "LiteRT dense", "LiteRT sparse", "numpy, with a plan"]
    harness.print_table(["blocks", "batch", "µs", *peers], rows)
    print("Block-sparse SpMV: times faster than scipy's BSR\n")
    labels = ["{}x{}".format(*block) for block in MATRIX_BLOCKS]
    harness.print_table(["blocks", *labels], list(block_rows(folder)))


if __name__ == "__main__":
    main()
