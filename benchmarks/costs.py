"""Jobs whose cost could outgrow their size: each is timed as it is, and at ten times the size.

python benchmarks/costs.py

Targets: ten times the entries take at most 20 times as long, and longer sides at most twice.
An operation on an unsorted product is as fast as in scipy.
"""

import operator
from functools import partial

import numpy as np
import scipy.sparse as sp

import ctensor as ct
from harness import machine, print_table, race


def stack_columns(scale):
    count, rows = 200 * scale, 20_000 * scale
    columns = [ct.SparseTensor.csc([1.0], [i], [0, 1], (rows, 1)) for i in range(count)]
    return partial(ct.hstack, [ct.random((rows, 5), 0.2, seed=0), *columns])


def stack_rows(scale):
    return partial(ct.vstack, list(ct.random((200 * scale, 20_000 * scale), 1e-4 / scale, seed=0)))


def pick_each_row(scale):
    A = ct.random((200 * scale, 10_000), 1e-2, format="coo", seed=0)
    return lambda: [A[i] for i in range(len(A))]


def refuse_product(scale):
    rows = 200_000 * scale  # one full column makes a product of 480 GB or more
    A = ct.hstack([ct.random((rows, 5000), 2e-4, seed=0), np.ones(rows, np.float32)])
    B = A.T.tocsr()

    def refused():
        try:
            A @ B
        except MemoryError:
            return
        raise AssertionError("the product was made")

    return refused


MORE_ENTRIES = {
    "hstack of one-entry columns onto CSR": stack_columns,
    "vstack of rows": stack_rows,
    "each row of sorted COO": pick_each_row,
    "refusing a vast product": refuse_product,
}

LONGER_SIDES = {
    "numpy.trace(A)": np.trace,
    "A * A[i:i + 1]": lambda A: A * A[:1],
    "A * A[:, j:j + 1]": lambda A: A * A[:, :1],
    "A.with_diagonal(0)": lambda A: A.with_diagonal(0),
    "numpy.diag(A[i])": lambda A: np.diag(A[0]),
    "numpy.linalg.norm(A)": np.linalg.norm,
    "hstack of COO and CSC": lambda A: ct.hstack([A, A[:, :1].tocsc()]),
    "A @ A": lambda A: A @ A,
}

UNSORTED = {
    "C * 2": (lambda C: C * 2,) * 2,
    "abs(C)": (abs,) * 2,
    "C > 0.5": (lambda C: C > 0.5,) * 2,
    "C * C": (lambda C: C * C,) * 2,
    "C.sum(axis=1)": (operator.methodcaller("sum", axis=1),) * 2,
    "C.reshape(-1, 1)": (operator.methodcaller("reshape", -1, 1),) * 2,
    "numpy.round(C)": (np.round, round),
}


def hypersparse(side):
    """1,000 entries, of which some lie in the first row and column."""
    places = np.random.default_rng(0).integers(0, 300, (1000, 2)) * (side // 300)
    return ct.SparseTensor.coo(np.ones(1000), places, (side, side))


def growth(name, small, large):
    best = race({"small": small, "large": large}, rounds=3)
    return [name, best["small"] * 1e3, best["large"] * 1e3, best["large"] / best["small"]]


def unsorted_rows():
    S = sp.random_array((4000, 4000), density=0.005, format="csr", rng=0)
    ours, theirs = ct.sparse(S) @ ct.sparse(S), S @ S
    for name, (mine, peer) in UNSORTED.items():
        # Some of scipy's methods sort in place, so each gets a copy; it pays for that only once.
        calls = {"ctensor": partial(mine, ours), "scipy": partial(peer, theirs.copy())}
        best = race(calls, rounds=3)
        yield [name, best["ctensor"] * 1e3, best["scipy"] / best["ctensor"]]


def main():
    print(machine(), end="\n\n")
    rows = [growth(name, job(1), job(10)) for name, job in MORE_ENTRIES.items()]
    print_table(["job", "ms", "10 times the entries, ms", "growth"], rows)
    sides = hypersparse(2**30), hypersparse(2**40)
    rows = [growth(name, *(partial(job, A) for A in sides)) for name, job in LONGER_SIDES.items()]
    print_table(["1,000 entries", "sides of 2^30, ms", "of 2^40, ms", "growth"], rows)
    print_table(["on C = A @ A, unsorted", "ms", "x scipy"], list(unsorted_rows()))


if __name__ == "__main__":
    main()
