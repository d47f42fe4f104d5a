"""Forward and backward through A @ X, against torch's own CSR.

    python benchmarks/autograd.py CORPUS

Target, on two threads: 3 times torch. The last column gives torch a transpose made beforehand,
which takes an autograd function written by hand.
"""

import argparse
import time
import warnings
from functools import partial

import torch

import harness
import options

GRAPHS = "^(cora|snap_.*|mdual|rail_79841|20news_bow|dlmc_rn50_conv_80)$"


class WithTranspose(torch.autograd.Function):
    @staticmethod
    def forward(context, matrix, transpose, dense):
        context.transpose = transpose
        return matrix @ dense

    @staticmethod
    def backward(context, gradient):
        return None, None, context.transpose @ gradient


def step(product, dense, gradient):
    return torch.autograd.grad(product(dense), dense, gradient)[0]


def compare(A, width, rounds):
    theirs, transpose = A.to_torch(), A.T.tocsr().to_torch()
    dense = torch.rand(A.shape[1], width, dtype=theirs.dtype, requires_grad=True)
    gradient = torch.rand(A.shape[0], width, dtype=theirs.dtype)
    products = {
        "tensor": A.__matmul__,
        "plan": A.optimize().__matmul__,
        "torch": theirs.__matmul__,
        "by hand": partial(WithTranspose.apply, theirs, transpose),
    }
    steps = {name: partial(step, product, dense, gradient) for name, product in products.items()}
    expected = steps["torch"]()
    assert (steps["tensor"]() - expected).abs().max() <= 1e-3 * expected.abs().max()
    seconds = harness.race(steps, rounds=rounds, settle=lambda _: time.sleep(0.01))
    pairs = ("torch", "tensor"), ("torch", "plan"), ("by hand", "plan")
    return [seconds["torch"] * 1e3, *(seconds[peer] / seconds[ours] for peer, ours in pairs)]


def main():
    warnings.filterwarnings("ignore", "Sparse .* tensor support is in beta")
    given = options.parse(argparse.ArgumentParser(description=__doc__))
    given.matrices = given.matrices or GRAPHS
    torch.set_num_threads(given.threads)
    rows = [
        [name, width, *compare(options.adopt(matrix, given), width, given.rounds)]
        for name, matrix in options.matrices(given)
        for width in (16, 64)
    ]
    means = [harness.geometric_mean(row[column] for row in rows) for column in (3, 4, 5)]
    header = ["matrix", "columns", "torch ms", "tensor", "plan", "plan over torch by hand"]
    harness.print_table(header, [*rows, ["geometric mean", "", "", *means]])


if __name__ == "__main__":
    main()
