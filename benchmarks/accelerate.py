"""Unchanged scipy and scikit-learn programs, with and without ct.accelerate().

    python benchmarks/accelerate.py CORPUS [--part programs|methods|small]

Targets, on two threads: the programs run 2 times as fast as a geometric mean, and none below 0.95.
A product with a 10 x 10 matrix is no slower than scipy's. A method is replaced only if it gains.
"""

import argparse
import math
import re
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg, lsqr
from sklearn.decomposition import NMF, PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

import ctensor as ct
import harness
import options

# Each program does a fixed number of steps, so that rounding cannot change the amount of work.


def labels(X, classes):
    return (X @ np.random.default_rng(0).standard_normal((X.shape[1], classes))).argmax(1)


def logistic(classes, X):
    X = normalize(X)
    y = labels(X, classes)
    return lambda: LogisticRegression(max_iter=10, tol=0).fit(X, y).coef_


def ridge(X):
    X = normalize(X)
    y = labels(X, 5).astype(X.dtype)
    return lambda: Ridge(max_iter=20, tol=0).fit(X, y).coef_


def nmf(X):
    model = NMF(16, init="random", max_iter=5, tol=0, random_state=0)
    return lambda: model.fit(X).reconstruction_err_


def pca(X):
    return lambda: PCA(10, random_state=0).fit(X).singular_values_


def cosine(dense_output, X):
    return lambda: cosine_similarity(X[:500], X, dense_output=dense_output)[:1].sum()


def conjugate_gradients(A):
    b = A @ np.ones(A.shape[0], A.dtype)
    return lambda: np.linalg.norm(cg(A, b, rtol=0, maxiter=50)[0])


def least_squares(A):
    b = np.random.default_rng(0).random(A.shape[0]).astype(A.dtype)
    return lambda: np.linalg.norm(lsqr(A, b, atol=0, btol=0, conlim=0, iter_lim=20)[0])


def pagerank(links):
    def run():
        out = links.sum(axis=1)
        share = np.divide(1, out, out=np.zeros_like(out), where=out > 0)
        rank = np.full(len(out), 1 / len(out), links.dtype)
        for _ in range(30):
            rank = 0.85 * ((rank * share) @ links)
            rank += (1 - rank.sum()) / len(rank)
        return rank

    return run


PROGRAMS = {
    "LogisticRegression": [
        ("imdb_bow", partial(logistic, 2)),
        ("20news_bow", partial(logistic, 20)),
    ],
    "Ridge": [("imdb_bow", ridge), ("20news_bow", ridge)],
    "NMF": [("20news_bow", nmf), ("pbmc4k_counts", nmf)],
    "PCA": [("20news_bow", pca), ("pbmc4k_counts", pca)],
    "cosine_similarity": [
        ("20news_bow", partial(cosine, True)),
        ("amazon_book", partial(cosine, False)),
    ],
    "cg": [("bcsstk38", conjugate_gradients), ("rail_79841", conjugate_gradients)],
    "lsqr": [("landmark", least_squares), ("lp_nug20", least_squares)],
    "PageRank": [("snap_ego_twitter", pagerank), ("snap_slashdot0902", pagerank)],
}

METHODS = {
    "S @ x": lambda S, given: S @ given["x"],
    "y @ S": lambda S, given: given["y"] @ S,
    "S @ X": lambda S, given: S @ given["X"],
    "Y @ S": lambda S, given: given["Y"] @ S,
    "S[:200] @ T": lambda S, given: S[:200] @ given["T"],
    "S[:1] @ T": lambda S, given: given["row"] @ given["T"],
    "S.tocsc()": lambda S, given: S.tocsc(),
    "S[ids]": lambda S, given: S[given["ids"]],
    "S[8 ids]": lambda S, given: S[given["ids"][:8]],
    "S.sum(1)": lambda S, given: S.sum(1),
    "S + S": lambda S, given: S + S,
    "S - U": lambda S, given: S - given["U"],
    "S * U": lambda S, given: S * given["U"],
}


def operands(S):
    rng, (rows, columns) = np.random.default_rng(0), S.shape
    shapes = {"x": columns, "y": rows, "X": (columns, 8), "Y": (8, rows)}
    dense = {name: (3 * rng.random(shape)).astype(S.dtype) for name, shape in shapes.items()}
    return {
        **dense,
        "T": S.T.tocsr(),
        "row": S[:1],
        "U": S[::-1],
        "ids": rng.integers(rows, size=rows // 2),
    }


def both_ways(call, rounds):
    """The best seconds without and with acceleration, taking turns. Switching is not timed."""
    best = {False: math.inf, True: math.inf}
    for turn in range(2 * rounds):
        enabled = turn % 4 in (1, 2)
        with ct.accelerate(enabled):
            best[enabled] = min(best[enabled], harness.race({0: call}, rounds=1)[0])
    return best[False], best[True]


def time_programs(given):
    warnings.simplefilter("ignore", ConvergenceWarning)
    rows = []
    for program, cases in PROGRAMS.items():
        for name, prepare in cases if re.search(given.operations, program) else ():
            _, matrix = next(harness.corpus(given.corpus, f"^{name}$"))
            run, answers = prepare(harness.with_precision(matrix, given.dtype)), []
            plain, ours = both_ways(lambda: answers.append(run()), given.rounds)  # noqa: B023
            spread = np.ptp(answers, axis=0).max() / np.abs(answers).max()
            rows.append([program, name, plain * 1e3, ours * 1e3, plain / ours, f"{spread:.0e}"])
    header = [
        "program",
        "matrix",
        "scipy ms",
        "accelerated ms",
        "times faster",
        "answers differ by",
    ]
    harness.print_table(header, rows)
    gains = [row[4] for row in rows]
    print(f"geometric mean {harness.geometric_mean(gains):.2f}, lowest {min(gains):.2f}\n")


def time_methods(matrices, given):
    methods = {name: f for name, f in METHODS.items() if re.search(given.operations, name)}
    rows = []
    for name, S in matrices:
        arguments = operands(S)
        pairs = (both_ways(partial(f, S, arguments), given.rounds) for f in methods.values())
        rows.append([name, *(plain / ours for plain, ours in pairs)])
    means = map(harness.geometric_mean, list(zip(*rows, strict=True))[1:])
    harness.print_table(["times faster", *methods], [*rows, ["geometric mean", *means]])


def small_matrices():
    for side, dtype in (10, "float64"), (10, "int64"), (100, "float64"), (300, "float64"):
        S = 9 * sp.random_array((side, side), density=0.3, format="csr", rng=0)
        yield f"{side} x {side} {dtype}", S.astype(dtype)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["programs", "methods", "small"])
    given = options.parse(parser)
    if given.part in (None, "programs"):
        time_programs(given)
    if given.part in (None, "methods"):
        time_methods(options.matrices(given), given)
    if given.part in (None, "small"):
        time_methods(small_matrices(), given)


if __name__ == "__main__":
    main()
