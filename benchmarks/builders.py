"""eye_array, diags_array, kron, block_array and block_diag against scipy's.

    python benchmarks/builders.py

Target: at least scipy's speed. Both give CSR; the last column is scipy in its own default format.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

import ctensor as ct
from harness import machine, print_table, race


def random(side, per_row):
    return sp.random_array((side, side), density=per_row / side, format="csr", rng=0)


def cases(operand):
    """(function, case, arguments, options), with each sparse argument made by `operand`."""
    for n in 100, 10**6:
        yield "eye_array", f"{n:,}", [n], {}
        stencil = {"offsets": [-1, 0, 1], "shape": (n, n)}
        yield "diags_array", f"3 numbers, {n:,}", [[-1.0, 2.0, -1.0]], stencil
        yield "diags_array", f"a vector of {n:,}", [np.arange(1.0, n + 1)], {}
    for n in 10, 500:
        line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")
        yield "kron", f"tridiagonal, {n}", [operand(line)] * 2, {}
    yield "kron", "random x full 4 x 4", [operand(random(10**4, 8)), operand(random(4, 4))], {}
    for n in 100, 50_000:
        A = operand(random(n, 10))
        yield "block_array", f"2 x 2 of {n:,}", [[[A, A], [A, A]]], {}
        yield "block_array", f"with None, {n:,}", [[[A, A.T], [A, None]]], {}
        yield "block_diag", f"4 of {n:,}", [[A] * 4], {}
    yield "block_diag", "1,000 of 20", [[operand(random(20, 4))] * 1000], {}


def main():
    print(f"{machine()}; {ct.get_num_threads()} threads\n")
    rows = []
    for ours, theirs in zip(cases(ct.sparse), cases(sp.csr_array), strict=True):
        name, case, _, options = ours
        calls = {
            "ctensor": partial(getattr(ct, name), *ours[2], **options),
            "csr": partial(getattr(sp, name), *theirs[2], **options, format="csr"),
            "default": partial(getattr(sp, name), *theirs[2], **options),
        }
        assert calls["ctensor"]() == calls["csr"]()
        seconds = race(calls, rounds=3)
        gains = [seconds[peer] / seconds["ctensor"] for peer in ("csr", "default")]
        rows.append([name, case, seconds["ctensor"] * 1e3, *gains])
    print_table(["function", "case", "ms", "times scipy's CSR", "times its default"], rows)


if __name__ == "__main__":
    main()
