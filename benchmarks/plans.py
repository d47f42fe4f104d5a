"""What a plan costs and gives: packing, bandwidth, growth, call overhead, and two whole solvers.

python benchmarks/plans.py CORPUS

The targets: optimize() costs at most 30 of scipy's SpMVs, and a plan at most 1.1 times CSR's bytes.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import matmul

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg
from threadpoolctl import threadpool_limits

import ctensor as ct
import harness
from generated import stencil
from products import matrices

DTYPES = ["float32", "float64"]


def packing(folder, _threads):
    print("optimize() on one thread: its time in scipy SpMVs, and its bytes over the CSR's\n")
    found = {dtype: ([], []) for dtype in DTYPES}
    for *_, stored in matrices(folder, None):
        for dtype, (costs, sizes) in found.items():
            matrix = harness.with_precision(stored, dtype)
            a, x = ct.sparse(matrix), np.ones(matrix.shape[1], matrix.dtype)
            calls = {"ours": a.optimize, "scipy": partial(matmul, matrix, x)}
            seconds = harness.race(calls, rounds=2)
            costs.append(seconds["ours"] / seconds["scipy"])
            sizes.append(a.optimize().nbytes / a.nbytes)
    rows = [
        [dtype, *(summary(values) for values in both for summary in (harness.geometric_mean, max))]
        for dtype, both in found.items()
    ]
    harness.print_table(["dtype", "mean cost", "highest", "mean bytes", "highest"], rows)


def bandwidth(_folder, most_threads):
    """The bytes that must move are the plan's, x's and y's, once each."""
    print("The stencil's plan beside the fastest plain read of as many bytes\n")
    rows = []
    for dtype in DTYPES:
        plan = ct.sparse(stencil().astype(dtype)).optimize()
        x, y = np.ones((2, plan.shape[0]), dtype)
        size = plan.nbytes + x.nbytes + y.nbytes
        for threads in sorted({1, most_threads}):
            ct.set_num_threads(threads)
            parts = np.array_split(np.ones(size // 4, np.float32), threads)
            with ThreadPoolExecutor(threads) as pool:

                def stream(read, parts=parts, pool=pool):
                    list(pool.map(read, parts))

                calls = {
                    "plan": partial(ct.spmv, plan, x, out=y),
                    "max": partial(stream, np.max),
                    "dot": partial(stream, lambda part: np.dot(part, part)),
                }
                seconds = harness.race(calls, rounds=25)
            ours, read = seconds.pop("plan"), min(seconds.values())
            rows.append([dtype, threads, size / ours / 1e9, size / read / 1e9, read / ours])
    harness.print_table(["dtype", "threads", "plan, GB/s", "read, GB/s", "share"], rows)


def costs_at(side):
    a = ct.sparse(stencil(side).astype(np.float32))
    plan, x = a.optimize(), np.ones(a.shape[1], np.float32)
    calls = {
        "A @ x": partial(matmul, a, x),
        "A.T @ x": partial(matmul, a.T, x),
        "plan @ x": partial(matmul, plan, x),
        "optimize()": a.optimize,
    }
    memory = {
        "plan's bytes": plan.nbytes,
        "peak of optimize()": harness.peak_extra_bytes(a.optimize),
    }
    return {"entries": a.nnz, **harness.race(calls, rounds=3), **memory}


def growth(_folder, _threads):
    print("A stencil ten times the size, both out of the cache: ratios on one thread\n")
    small, large = costs_at(76), costs_at(163)
    harness.print_table(list(small), [[large[name] / small[name] for name in small]])


def overhead(_folder, _threads):
    print("A @ x on a 10x10 matrix\n")
    rows = []
    for dtype in DTYPES:
        matrix = sp.random_array((10, 10), density=0.3, format="csr", dtype=dtype, rng=0)
        a, x = ct.sparse(matrix), np.ones(10, dtype)
        seconds = harness.race(
            {"ours": lambda a=a, x=x: a @ x, "scipy": partial(matmul, matrix, x)}
        )
        rows.append([dtype, 1e9 * seconds["ours"], seconds["scipy"] / seconds["ours"]])
    harness.print_table(["dtype", "ns", "times faster than scipy"], rows)


def solve(operator):
    solution, failed = cg(operator, np.ones(operator.shape[0]), rtol=1e-8)
    assert not failed
    return solution


def page_rank(links, damping=0.85, steps=100):
    """`links` has a row of each page's inbound links."""
    n = links.shape[0]
    share = damping / np.maximum(np.ones(n, np.float32) @ links, 1)
    rank = np.full(n, 1 / n, np.float32)
    for _ in range(steps):
        rank = links @ (rank * share)
        rank += (1 - rank.sum()) / n
    return rank


def workloads(folder, most_threads):
    print("Whole workloads, optimize() included: times faster than on scipy's matrix\n")
    coupling = abs(stencil(48))
    coupling += coupling.T
    system = sp.csr_array(sp.diags_array(coupling.sum(axis=1) + 0.01) - coupling)
    system += sp.diags_array(np.linspace(0, 0.1, system.shape[0]))
    _, graph = next(harness.corpus(folder, "ego_twitter"))
    jobs = {"cg": (solve, system), "PageRank": (page_rank, graph.T.tocsr().astype(np.float32))}
    counts, rows = sorted({1, most_threads}), []
    for name, (work, matrix) in jobs.items():

        def ours(threads, work=work, matrix=matrix):
            ct.set_num_threads(threads)
            return work(ct.sparse(matrix).optimize())

        np.testing.assert_allclose(ours(1), work(matrix), rtol=1e-3)
        calls = {"scipy": partial(work, matrix), **{n: partial(ours, n) for n in counts}}
        seconds = harness.race(calls, rounds=3, settle=lambda _: time.sleep(0.01))
        rows.append([name, matrix.nnz, *(seconds["scipy"] / seconds[n] for n in counts)])
    harness.print_table(["workload", "entries", *(f"{n} thread(s)" for n in counts)], rows)


def main():
    parts = {part.__name__: part for part in (packing, bandwidth, growth, overhead, workloads)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="holds the matrices, as scipy .npz files")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print(harness.machine(), end="\n\n")
    most_threads = ct.get_num_threads()
    threadpool_limits(1, "blas")
    for name in options.parts:
        ct.set_num_threads(1)
        parts[name](options.folder, most_threads)


if __name__ == "__main__":
    main()
