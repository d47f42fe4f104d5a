"""Everyday operations against scipy: on small batches of wide rows, and on whole matrices.

python benchmarks/operations.py small CORPUS
python benchmarks/operations.py whole CORPUS --threads 2
python benchmarks/operations.py product CORPUS --threads 2

Targets, over scipy: 10 on small batches; on whole matrices a mean of 1.5, and 1 on every matrix;
1.5 for the product.
"""

import argparse
import operator
import re
from collections import defaultdict
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import norm
from sklearn.preprocessing import normalize

import ctensor as ct
import harness
from options import adopt, matrices, parse, print_speedups

WIDTH = 2**18
PRODUCTS_LIMIT = 10_000_000


def changed(matrix, method, *args):
    """A copy of `matrix` after one of scipy's methods that work in place."""
    result = matrix.copy()
    result.has_canonical_format = matrix.has_canonical_format
    getattr(result, method)(*args)
    return result


def operations(a, b, options):
    """Each operation's name, with a call on ctensor's tensors and scipy's best way to do it."""
    rng = np.random.default_rng(0)
    m, n = a.shape
    rows, columns = rng.integers(0, m, -(-m // 2)), rng.integers(0, n, min(n // 2, a.nnz // 2))
    mask, middle = rng.random(m) < 0.5, m // 2
    per_row, per_column = ((1 + rng.random(shape)).astype(a.dtype) for shape in [(m, 1), n])
    twin = a.copy()
    our_twin = adopt(twin, options)
    same = {
        "A[i]": lambda a, b: a[middle],
        "A[i, j]": lambda a, b: a[middle, 7],
        "A[a:b]": lambda a, b: a[m // 4 : middle + 1],
        "A[:, a:b]": lambda a, b: a[:, n // 4 : n // 2],
        "A[ids]": lambda a, b: a[rows],
        "A[:, ids]": lambda a, b: a[:, columns],
        "A[mask]": lambda a, b: a[mask],
        "A + B": operator.add,
        "A * B": operator.mul,
        "A * 2": lambda a, b: a * 2.0,
        "A * row": lambda a, b: a * per_column,
        "A * column": lambda a, b: a * per_row,
        "abs(A)": lambda a, b: abs(a),
        "sum()": lambda a, b: a.sum(),
        "sum(axis=0)": lambda a, b: a.sum(axis=0),
        "sum(axis=1)": lambda a, b: a.sum(axis=1),
        "mean(axis=1)": lambda a, b: a.mean(axis=1),
        "count_nonzero(axis=1)": lambda a, b: a.count_nonzero(axis=1),
        "diagonal()": lambda a, b: a.diagonal(),
        "trace()": lambda a, b: a.trace(),
        "reshape": lambda a, b: a.reshape((n, m)),
    }
    different = {
        "tanh(A)": (lambda a, b: np.tanh(a), lambda a, b: a.tanh()),
        "A == copy": (lambda a, b: a == our_twin, lambda a, b: (a != twin).nnz == 0),
        "drop_zeros()": (lambda a, b: a.drop_zeros(), lambda a, b: changed(a, "eliminate_zeros")),
        "with_diagonal(1)": (
            lambda a, b: a.with_diagonal(1),
            lambda a, b: changed(a, "setdiag", 1),
        ),
        "norm(axis=1)": (lambda a, b: np.linalg.norm(a, axis=1), lambda a, b: norm(a, axis=1)),
        "hstack": (lambda *parts: ct.hstack(parts), lambda *parts: sp.hstack(parts)),
        "vstack": (lambda *parts: ct.vstack(parts), lambda *parts: sp.vstack(parts)),
    }
    if a.dtype.kind != "c":
        same["A > 0.5"] = lambda a, b: a > 0.5
        same["max()"] = lambda a, b: a.max()
        same["max(axis=1)"] = lambda a, b: a.max(axis=1)
        same["argmax()"] = lambda a, b: a.argmax()
        different["normalize"] = (lambda a, b: ct.normalize(a), lambda a, b: normalize(a))
    if options.mode == "small":
        same["A @ B.T"] = lambda a, b: a @ b.T
    ours = adopt(a, options), adopt(b, options)
    for name, (mine, theirs) in ({k: (f, f) for k, f in same.items()} | different).items():
        if re.search(options.operations, name):
            yield name, partial(mine, *ours), partial(theirs, a, b)


def check(name, actual, expected):
    """Compare shapes, and the elements through a random projection, which needs no sort."""
    if isinstance(actual, ct.SparseTensor):
        assert actual.shape == expected.shape, name
        probe = np.random.default_rng(0).random(actual.shape[-1])
        actual, expected = actual.to_scipy() @ probe, expected @ probe
    elif sp.issparse(expected):
        expected = expected.toarray()
    scale = np.abs(expected).max(initial=0)
    assert np.allclose(actual, expected, rtol=1e-3, atol=1e-3 * scale), name


def compare(name, mine, theirs, **timing):
    check(name, mine(), theirs())
    seconds = harness.race({"ctensor": mine, "scipy": theirs}, **timing)
    return seconds["ctensor"], seconds["scipy"]


def hashed_documents(folder):
    """Word counts of real documents, with each word moved to a random one of 2^18 columns."""
    _, counts = next(harness.corpus(folder, "20news_bow"))
    places = np.random.default_rng(0).permutation(WIDTH).astype(np.int32)
    head = counts[:64].astype(np.float32)
    matrix = sp.csr_array((head.data, places[head.indices], head.indptr), (64, WIDTH))
    matrix.sum_duplicates()
    return matrix


def small(options):
    documents, table = hashed_documents(options.corpus), defaultdict(list)
    for count in (1, 8, 32):
        a, b = documents[:count], documents[32 : 32 + count]
        print(f"{count} rows: {a.nnz} entries")
        for name, mine, theirs in operations(a, b, options):
            ours, peer = compare(name, mine, theirs, rounds=20, batch_seconds=0.001)
            table[name] += [ours * 1e6, peer / ours]
    header = [
        "operation",
        "1 row, us",
        "x scipy",
        "8 rows, us",
        "x scipy",
        "32 rows, us",
        "x scipy",
    ]
    harness.print_table(header, [[name, *cells] for name, cells in table.items()])


def whole(options):
    speedups = defaultdict(dict)
    for matrix_name, a in matrices(options):
        b = a[np.roll(np.arange(a.shape[0]), 1)]  # as many entries, which overlap as neighbours do
        b.sum_duplicates()
        for name, mine, theirs in operations(a, b, options):
            ours, peer = compare(name, mine, theirs, rounds=options.rounds, batch_seconds=0.001)
            speedups[name][matrix_name] = peer / ours
    print_speedups("operation", speedups)


def product(options):
    """A @ A, or A @ A.T if A is not square, cut to the leading rows that make 10 million terms."""
    rows = []
    for name, a in matrices(options):
        b = a if a.shape[0] == a.shape[1] else a.T.tocsr()
        terms = np.cumsum(np.diff(b.indptr)[a.indices])
        entries = np.searchsorted(terms, PRODUCTS_LIMIT)
        a = a[: max(2, np.searchsorted(a.indptr, entries, side="right") - 1)]
        left, right = adopt(a, options), adopt(b, options)
        ours, peer = compare(
            name, lambda x=left, y=right: x @ y, lambda x=a, y=b: x @ y, rounds=options.rounds
        )
        rows.append([name, a.shape[0], ours * 1e3, peer / ours])
    rows.append(["geometric mean", "", "", harness.geometric_mean(row[3] for row in rows)])
    harness.print_table(["matrix", "rows", "ms", "x scipy"], rows)


def main():
    modes = {"small": small, "whole": whole, "product": product}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", choices=modes)
    options = parse(parser)
    modes[options.mode](options)


if __name__ == "__main__":
    main()
