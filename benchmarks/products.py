"""SpMV and SpMM beside scipy and MKL: per matrix and as geometric means, every result checked.

python benchmarks/products.py ../shared/data/bench
"""

import argparse
import itertools
import re
import time
from collections import defaultdict
from functools import partial

import numpy as np
import scipy.sparse as sp

import ctensor as ct
import harness
import peers

SUITES = ["spmv", "transposed", "spmm8", "spmm32", "spmm128"]
STENCIL_SIDE = 112


def stencil(side):
    """A 27-point stencil on a cube, with coefficients that vary, so that all must be stored."""
    line = sp.diags_array([1, 1, 1], offsets=[-1, 0, 1], shape=(side, side), dtype=np.int8)
    matrix = sp.kron(sp.kron(line, line, "csr"), line, "csr")
    values = np.random.default_rng(0).standard_normal(matrix.nnz)
    indices = (array.astype(np.int32) for array in (matrix.indices, matrix.indptr))
    return sp.csr_array((values, *indices), matrix.shape)


def matrices(folder, only):
    yield from harness.corpus(folder, only)
    if only is None or re.search(only, "stencil"):
        yield "stencil", stencil(STENCIL_SIDE)


def ours(a, x):
    """Into a buffer made beforehand, as MKL's is."""
    y, product = a @ x, ct.spmv if x.ndim == 1 else ct.spmm
    return lambda: product(a, x, out=y), lambda: y


def entrants(suite, matrix, x, further_peers):
    a = ct.sparse(matrix, copy=False)
    if suite == "transposed":
        transposed = a.T  # both sides allocate their result here
        return {"scipy": peers.scipy(matrix.T, x), "CSR": (lambda: transposed @ x,) * 2}
    found = {"CSR": ours(a, x), "plan": ours(a.optimize(), x)}
    if suite in ("spmv", "spmm32") or not peers.has_mkl():
        found["scipy"] = peers.scipy(matrix, x)
    if peers.has_mkl():
        found["MKL optimized"] = peers.mkl(matrix, x, optimize=True)
    if peers.has_mkl() and suite == "spmv":
        found["MKL plain"] = peers.mkl(matrix, x, optimize=False)
    if suite == "spmv":
        found |= {name: peer(matrix, x) for name, peer in further_peers.items()}
    return found


def check(found, matrix, x):
    """Holds every entrant to scipy's result in double precision, on a few columns of x."""
    columns = np.s_[:] if x.ndim == 1 else np.s_[:, [0, x.shape[1] // 2, -1]]
    wide = x[columns].astype(np.result_type(x, np.float64))
    expected, scale = matrix @ wide, abs(matrix) @ abs(wide)
    for name, (_, result) in found.items():
        error = abs(result()[columns] - expected)
        if not np.all(error <= 64 * np.finfo(x.dtype).eps * scale + np.finfo(x.dtype).tiny):
            raise SystemExit(f"{name} is off by {error.max()}")


def ratios(suite, seconds):
    """How many times faster ctensor is. Without MKL, the fastest peer that ran stands in."""
    theirs = {name: value for name, value in seconds.items() if name not in ("CSR", "plan")}
    rivals = {name: value for name, value in theirs.items() if "MKL" in name} or theirs
    best = "best MKL" if "MKL optimized" in rivals else "best peer"
    if suite == "transposed":
        pairs = [("CSR", "scipy")]
    elif suite == "spmv":
        pairs = [("plan", best), ("CSR", "MKL plain"), ("CSR", "scipy"), ("plan", "scipy")]
        pairs += [("plan", "graphblas"), ("plan", "torch")]
    else:
        rival = "MKL optimized" if "MKL optimized" in rivals else best
        pairs = [("plan", rival), ("CSR", rival), ("CSR", "scipy")]
    theirs[best] = min(rivals.values())
    return {f"{we} / {they}": theirs[they] / seconds[we] for we, they in pairs if they in theirs}


def measure(suite, matrix, options, further_peers):
    """Yield (threads, seconds by entrant)."""
    operator = matrix.T if suite == "transposed" else matrix
    shape = (operator.shape[1], *([int(suite[4:])] if suite.startswith("spmm") else []))
    real = np.finfo(matrix.dtype).dtype
    x = np.random.default_rng(1).random(shape, real).astype(matrix.dtype, copy=False)
    x -= 0.5

    def settle(name):
        if threads > 1 and name != "scipy":
            time.sleep(0.03 if name in further_peers else 0.002)

    for threads in options.threads:
        ct.set_num_threads(threads)
        peers.set_threads(threads)
        found = entrants(suite, matrix, x, further_peers)
        calls = {name: call for name, (call, _) in found.items()}
        rounds = options.rounds if matrix.nnz * x[0].size < 2e8 else 2
        yield threads, harness.race(calls, rounds=rounds, settle=settle)
        check(found, operator, x)
        del found, calls


def report(results, verbose):
    summary = []
    for (suite, dtype, threads), by_matrix in sorted(
        results.items(), key=lambda item: SUITES.index(item[0][0])
    ):
        table = {name: ratios(suite, seconds) for name, (_, seconds) in by_matrix.items()}
        columns = list(next(iter(table.values())))
        if verbose:
            print(f"{suite}, {dtype}, {threads} thread(s): times faster\n")
            rows = [
                [
                    name,
                    1e9 * seconds["CSR"] / nnz,
                    1e9 * seconds.get("plan", seconds["CSR"]) / nnz,
                    *table[name].values(),
                ]
                for name, (nnz, seconds) in by_matrix.items()
            ]
            harness.print_table(["matrix", "CSR ns/entry", "plan ns/entry", *columns], rows)
        for column in columns:
            values = {name: row[column] for name, row in table.items()}
            worst = min(values, key=values.get)
            mean = harness.geometric_mean(values.values())
            summary.append([suite, column, dtype, threads, mean, values[worst], worst])
    summary.sort(key=lambda row: (SUITES.index(row[0]), row[1]))
    header = ["product", "ratio", "dtype", "threads", "geometric mean", "lowest", "on"]
    harness.print_table(header, summary)


def draw(results, path):
    """A dot for each matrix and dtype: the plan's SpMV over the best rival's, on one thread."""
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "ctensor", "font.size": 9}
    figure, axes = plt.subplots(figsize=(7, 5.2), layout="constrained")
    series = {
        dtype: {name: ratios("spmv", seconds) for name, (_, seconds) in by_matrix.items()}
        for (suite, dtype, threads), by_matrix in results.items()
        if (suite, threads) == ("spmv", 1)
    }
    first = next(iter(series.values()))
    column = next(iter(next(iter(first.values()))))
    names = sorted(first, key=lambda name: first[name][column])
    for (dtype, table), marker in zip(series.items(), "oD", strict=False):
        values = [table[name][column] for name in names]
        label = f"{dtype}: geometric mean {harness.geometric_mean(values):.2f}"
        axes.plot(values, names, marker, markersize=5, label=label)
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.75, 1, 1.5, 2, 3, 4], [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_title(f"SpMV speed, {column}, one thread\n{harness.machine()}")
    axes.grid(color="0.9")
    axes.legend(loc="lower right")
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.endswith("svg") else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    option = partial(parser.add_argument, nargs="+")
    parser.add_argument("folder", help="holds the matrices, as scipy .npz files")
    option("--suites", choices=SUITES, default=SUITES)
    option("--dtypes", choices=["float32", "float64"], default=["float32", "float64"])
    option("--threads", type=int, default=sorted({1, ct.get_num_threads()}))
    parser.add_argument("--only", help="a regular expression that picks matrices by name")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--further-peers", action="store_true", help="add GraphBLAS and torch")
    parser.add_argument("--summary", action="store_true", help="print the means alone")
    parser.add_argument("--chart", help="draw the SpMV ratios into this image file")
    options = parser.parse_args()

    further_peers = peers.others() if options.further_peers or not peers.has_mkl() else {}
    for name in further_peers:
        __import__(name)
    print(harness.machine(), end="\n\n", flush=True)
    results = defaultdict(dict)
    for name, stored in matrices(options.folder, options.only):
        for dtype, suite in itertools.product(options.dtypes, options.suites):
            matrix = harness.with_precision(stored, dtype)
            for threads, seconds in measure(suite, matrix, options, further_peers):
                results[suite, dtype, threads][name] = matrix.nnz, seconds
    report(results, not options.summary)
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
