"""What a notebook pays: the HTML repr against one SpMV, and `import ctensor` against numpy's.

python benchmarks/notebook.py
"""

import statistics
import subprocess
import sys

import numpy as np
import scipy.sparse as sp

import ctensor as ct
from harness import machine, print_table, race

ENTRIES = 5_000_000

TIME_IMPORTS = """
from time import perf_counter
start = perf_counter()
import numpy
middle = perf_counter()
import ctensor
print(middle - start, perf_counter() - middle)
"""


def matrices():
    def uniform(shape, **options):
        return ct.random(shape, ENTRIES / (shape[0] * shape[1]), seed=0, **options)

    square = uniform((20_000, 20_000))
    yield "20,000 x 20,000, CSR", square
    yield "the same, CSC", square.asformat("csc")
    yield "the same, COO", square.asformat("coo")
    yield (
        "the same size, 4 x 4 blocks",
        uniform(square.shape, format="block_sparse", block_shape=(4, 4)),
    )
    yield "1,024 x 2^18, CSR", uniform((1024, 2**18))
    side = ENTRIES // 5
    band = sp.diags_array([1] * 5, offsets=range(-2, 3), shape=(side, side), dtype=np.float32)
    yield "5 diagonals, scipy's CSR arrays", ct.sparse(band.tocsr())


def repr_row(name, A):
    x = np.ones(A.shape[1], A.dtype)
    html = A._repr_html_()
    assert "<img" in html
    assert A._bin(1000, 1000).sum() == A.nnz
    best = race({"repr": A._repr_html_, "spmv": lambda: A @ x}, rounds=7, batch_seconds=0.01)
    ratio, kilobytes = best["repr"] / best["spmv"], len(html.encode()) / 1000
    return [name, best["repr"] * 1e3, best["spmv"] * 1e3, ratio, kilobytes]


def import_row(runs=15):
    def run():
        return list(
            map(float, subprocess.check_output([sys.executable, "-c", TIME_IMPORTS]).split())
        )

    numpy, ctensor = map(statistics.median, zip(*(run() for _ in range(runs)), strict=True))
    return [numpy * 1e3, ctensor * 1e3, 100 * ctensor / numpy]


def main():
    print(machine(), end="\n\n")
    header = ["5 million float32 entries", "HTML ms", "SpMV ms", "SpMVs (< 10)", "kB (< 50)"]
    print_table(header, [repr_row(name, A) for name, A in matrices()])
    print_table(["import numpy, ms", "then ctensor, ms", "added % (< 20)"], [import_row()])


if __name__ == "__main__":
    main()
