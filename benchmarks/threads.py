"""Whether a second thread ever slows a product: at every size, and beside other libraries' pools.

python benchmarks/threads.py
"""

import argparse
import statistics
import time

import numpy as np
import onnx.parser
import onnxruntime

import ctensor as ct
import harness

ENTRIES = [1_000, 4_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000]
ROW_LENGTH = 20
SQUARE = np.ones((256, 256), np.float32)


def pause():
    """Python works for long enough that the pool goes to sleep."""
    deadline = time.perf_counter() + 3e-4
    while time.perf_counter() < deadline:
        pass


def onnxruntime_work():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        square (float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, x) }""")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"x": SQUARE})


# Each makes what runs between two products. The libraries' threads spin on after their calls.
BETWEEN = {
    "back to back": lambda: lambda: None,
    "after a pause": lambda: pause,
    "onnxruntime": onnxruntime_work,
    "OpenBLAS": lambda: lambda: SQUARE @ SQUARE,
}


def mean_seconds(product, between, duration):
    """The mean, since a thread that loses its core costs a few calls dearly and most nothing."""
    spent, calls, deadline = 0, 0, time.perf_counter() + duration
    while time.perf_counter() < deadline:
        between()
        start = time.perf_counter()
        product()
        spent += time.perf_counter() - start
        calls += 1
    return spent / calls


def speed_up(matrix, between, rounds):
    x = np.ones(matrix.shape[1], np.float32)
    y = matrix @ x

    def seconds(threads):
        ct.set_num_threads(threads)
        return mean_seconds(lambda: ct.spmv(matrix, x, out=y), between, 0.012)

    return statistics.median(seconds(1) / seconds(2) for _ in range(rounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=41)
    rounds = parser.parse_args().rounds
    print(f"{harness.machine()}\n\nSpMV on two threads: times faster than on one\n")
    matrices = [ct.random((n // ROW_LENGTH, 4000), ROW_LENGTH / 4000, seed=0) for n in ENTRIES]
    rows = []
    for name, make in BETWEEN.items():
        between = make()
        rows.append([name, *(speed_up(matrix, between, rounds) for matrix in matrices)])
    harness.print_table(["entries", *(f"{n:,}" for n in ENTRIES)], rows)


if __name__ == "__main__":
    main()
