"""SpMV and SpMM beside scipy and MKL: per matrix and as geometric means, every result checked.

python benchmarks/products.py CORPUS

The targets are geometric means, in float32 and float64, on one thread and on two:

| Product                      | Peer           | AVX-512 | AVX2 | No matrix below  |
|------------------------------|----------------|---------|------|------------------|
| SpMV, plan, corpus           | the faster MKL | 2.3     | 1.9  | 1.0              |
| SpMV, plan, generated        | the faster MKL | 2.0     | 1.7  | 1.0              |
| SpMV, borrowed               | MKL plain      | 1.2     | 1.1  | 0.95 scipy       |
| SpMM, plan                   | MKL optimized  | 2.3     | 1.9  | 0.95 its own CSR |
| SpMV on integers, one thread | scipy          | 1.3     | 1.3  | 0.95             |

A peer that gains nothing from its second thread is a sign that the machine was not idle.
"""

import argparse
import itertools
import re
import time
from collections import defaultdict
from functools import partial

import numpy as np

import ctensor as ct
import generated
import harness
import peers

SUITES = ["spmv", "transposed", "spmm8", "spmm32", "spmm128"]
DTYPES = ["float32", "float64", "int32", "int64"]


def matrices(folder, only):
    """Yield (group, name, matrix). The large stencil counts with the corpus."""
    for name, matrix in harness.corpus(folder, only):
        yield "corpus", name, matrix
    if only is None or re.search(only, "stencil"):
        yield "corpus", "stencil", generated.stencil()
    for name, matrix in generated.matrices(only):
        yield "generated", name, matrix


def with_dtype(matrix, dtype):
    """Integer matrices get seeded values from 1 to 999."""
    if np.dtype(dtype).kind == "f":
        return harness.with_precision(matrix, dtype)
    values = np.random.default_rng(0).integers(1, 1000, matrix.nnz, dtype)
    return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)


def operand(shape, dtype):
    rng = np.random.default_rng(1)
    if dtype.kind == "i":
        return rng.integers(-9, 10, shape, dtype)
    x = rng.random(shape, np.finfo(dtype).dtype).astype(dtype, copy=False)
    x -= 0.5
    return x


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
    if matrix.dtype.kind == "i":
        return found | {"scipy": peers.scipy(matrix, x)}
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
    eps, tiny = (0, 0) if x.dtype.kind == "i" else (np.finfo(x.dtype).eps, np.finfo(x.dtype).tiny)
    for name, (_, result) in found.items():
        error = abs(result()[columns] - expected)
        if not np.all(error <= 64 * eps * scale + tiny):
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
        pairs = [("plan", rival), ("CSR", rival), ("CSR", "scipy"), ("plan", "CSR")]
    times = seconds | {best: min(rivals.values())}
    return {f"{we} / {they}": times[they] / times[we] for we, they in pairs if they in times}


def measure(suite, matrix, options, further_peers):
    """Yield (threads, seconds by entrant)."""
    operator = matrix.T if suite == "transposed" else matrix
    shape = (operator.shape[1], *([int(suite[4:])] if suite.startswith("spmm") else []))
    x = operand(shape, matrix.dtype)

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
    for (suite, group, dtype, threads), by_matrix in results.items():
        table = {name: ratios(suite, seconds) for name, (_, seconds) in by_matrix.items()}
        columns = list(next(iter(table.values())))
        if verbose:
            print(f"{suite}, {group}, {dtype}, {threads} thread(s): times faster\n")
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
            summary.append([suite, column, group, dtype, threads, mean, values[worst], worst])
    summary.sort(key=lambda row: (SUITES.index(row[0]), row[1:5]))
    header = ["product", "ratio", "matrices", "dtype", "threads", "geometric mean", "lowest", "on"]
    harness.print_table(header, summary)


def draw(results, path):
    """A dot for each matrix and dtype: the plan's SpMV over the best rival's, on one thread."""
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "ctensor", "font.size": 9}
    figure, axes = plt.subplots(figsize=(7, 6.2), layout="constrained")
    series = defaultdict(dict)
    for (suite, _, dtype, threads), by_matrix in results.items():
        if (suite, threads) == ("spmv", 1) and dtype.startswith("float"):
            series[dtype] |= {name: ratios(suite, times) for name, (_, times) in by_matrix.items()}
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
    option("--dtypes", choices=DTYPES, default=DTYPES[:2])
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
    for group, name, stored in matrices(options.folder, options.only):
        for dtype, suite in itertools.product(options.dtypes, options.suites):
            matrix = with_dtype(stored, dtype)
            for threads, seconds in measure(suite, matrix, options, further_peers):
                results[suite, group, dtype, threads][name] = matrix.nnz, seconds
    report(results, not options.summary)
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
