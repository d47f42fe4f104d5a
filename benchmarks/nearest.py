"""Top-k and masked products against the libraries that specialise in them.

python benchmarks/nearest.py top-k DATA --threads 1 [--k 100]
python benchmarks/nearest.py one-query DATA
python benchmarks/nearest.py scale DATA
python benchmarks/nearest.py masked-dense DATA
python benchmarks/nearest.py masked-sparse DATA
python benchmarks/nearest.py refusal DATA

DATA holds bench/*.npz and tables/organisations.txt.gz. The whole product is in operations.py;
its target is 1.5x scipy on one thread and 2.5x on two.
"""

import argparse
import gzip
import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize

import ctensor as ct
import harness

TARGETS = {
    "top-k": "at k = 10, a geometric mean of 1.5x the faster peer, and none below 0.95x",
    "one-query": "none",
    "scale": "under 100 MB; time in step with the queries, and not with the size of a plan",
    "masked-dense": "1.5x torch",
    "masked-sparse": "3x scipy",
    "refusal": "a MemoryError in a time that grows with the operands, not with the result",
}
PRODUCTS = 100_000_000  # each search is cut to the queries that make about this many
GRAPHS = ["cora", "snap_slashdot0902", "snap_ego_twitter"]


def load(options, name):
    return next(harness.corpus(options.data / "bench", name))[1].astype(options.dtype)


def names(options):
    with gzip.open(
        options.data / "tables" / "organisations.txt.gz", "rt", encoding="utf-8"
    ) as file:
        trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3))
        return trigrams.fit_transform(file.read().splitlines())


def documents(options, name):
    return TfidfTransformer().fit_transform(load(options, name))


def short_queries(rows, rng):
    """Three words of each of the first documents."""
    words = [
        rng.choice(row, 3, replace=False)
        for row in np.split(rows.indices, rows.indptr[1:])[:10_000]
    ]
    pointers = np.arange(len(words) + 1, dtype=np.int32) * 3
    return sp.csr_matrix(
        (np.ones(pointers[-1]), np.sort(words).ravel(), pointers), (len(words), rows.shape[1])
    )


def searches(options):
    """Each workload's name, its queries, and the transpose of what they search, all as CSR."""
    collections = {
        "names": lambda: names(options),
        "news": lambda: documents(options, "20news_bow"),
        "reviews": lambda: documents(options, "imdb_bow"),
        "long reviews": lambda: load(options, "polarity_tfidf"),
        "short queries": lambda: documents(options, "imdb_bow"),
        "items": lambda: normalize(load(options, "amazon_book").T),
        "twitter": lambda: load(options, "snap_ego_twitter"),
        "slashdot": lambda: load(options, "snap_slashdot0902"),
    }
    for name, make in collections.items():
        if not re.search(options.only, name):
            continue
        rng = np.random.default_rng(0)
        rows = sp.csr_matrix(make(), dtype=options.dtype).sorted_indices()
        queries = (
            short_queries(rows, rng).astype(options.dtype) if name == "short queries" else rows
        )
        b = rows.T.tocsr()
        share = min(1, PRODUCTS / np.diff(b.indptr)[queries.indices].sum(dtype=np.int64))
        yield name, queries[rng.random(queries.shape[0]) < share], b


def peers(options):
    import sp_matmul_rs
    import sparse_dot_topn

    return {
        library.__name__: partial(
            library.sp_matmul_topn, top_n=options.k, n_threads=options.threads
        )
        for library in (sparse_dot_topn, sp_matmul_rs)
    }


def check_scores(ours, theirs, k):
    scores = [ct.sparse(found).to_padded(k, ranked=True)[1] for found in (ours, theirs)]
    np.testing.assert_allclose(*scores, rtol=1e-4)


def print_ratios(header, rows):
    """The last cell of a row is its ratio."""
    mean = harness.geometric_mean(row[-1] for row in rows)
    harness.print_table(header, [*rows, ["geometric mean", *[""] * (len(header) - 2), mean]])


def top_k(options):
    rows, theirs = [], peers(options)
    for name, a, b in searches(options):
        calls = {"ctensor": partial(ct.matmul_top_k, ct.sparse(a), ct.sparse(b), options.k)}
        calls |= {peer: partial(call, a, b) for peer, call in theirs.items()}
        check_scores(calls["ctensor"](), calls["sp_matmul_rs"](), options.k)
        seconds = harness.race(calls, rounds=options.rounds)
        ratio = min(seconds[peer] for peer in theirs) / seconds["ctensor"]
        rows.append([name, a.shape[0], *(1e3 * each for each in seconds.values()), ratio])
    print_ratios(["search", "queries", "ms", *theirs, "x faster peer"], rows)


def each(call, queries, *rest):
    return lambda: [call(query, *rest) for query in queries]


def one_query(options):
    rows, theirs = [], peers(options)
    for name, a, b in searches(options):
        queries = [a[[i]] for i in np.flatnonzero(np.diff(a.indptr))[:: a.shape[0] // 30]]
        ours, matrix = [ct.sparse(query) for query in queries], ct.sparse(b)
        calls = {
            "matrix": each(ct.matmul_top_k, ours, matrix, options.k),
            "plan": each(ct.matmul_top_k, ours, matrix.optimize(), options.k),
            **{peer: each(call, queries, b) for peer, call in theirs.items()},
        }
        seconds = harness.race(calls, rounds=options.rounds)
        ratio = min(seconds[peer] for peer in theirs) / seconds["plan"]
        rows.append([name, *(1e6 * each / len(queries) for each in seconds.values()), ratio])
    print_ratios(["search", "matrix, us", "plan, us", *theirs, "plan x faster peer"], rows)


def scale(options):
    everything = ct.sparse(names(options).astype(options.dtype))
    rows = []
    for queries in (everything[::10], everything):
        call = partial(ct.matmul_top_k, queries, everything.T, options.k)
        megabytes = harness.peak_extra_bytes(call) / 1e6
        seconds = harness.race({"ctensor": call}, rounds=options.rounds)["ctensor"]
        rows.append([queries.shape[0], seconds * 1e3, megabytes])
    harness.print_table(["names", "ms", "MB"], rows)

    calls = {}  # one query, against the names and against ten times as many that it does not touch
    for copies in (1, 10):
        more = ct.sparse(sp.block_diag([everything.to_scipy()] * copies, "csr"))
        queries = [more[i : i + 1] for i in range(0, everything.shape[0], 300)]
        calls[more.shape[0]] = each(ct.matmul_top_k, queries, more.T.optimize(), options.k)
    seconds = harness.race(calls, rounds=options.rounds + 1)
    rows = [[count, 1e6 * total / len(queries)] for count, total in seconds.items()]
    harness.print_table(["names in the plan", "us a query"], rows)


def masked_dense(options):
    import torch

    warnings.filterwarnings("ignore", "Sparse")
    torch.set_num_threads(options.threads)
    rows, rng = [], np.random.default_rng(0)
    for name in filter(partial(re.search, options.only), [*GRAPHS[:2], "amazon_book"]):
        mask = load(options, name)
        arrays = map(torch.from_numpy, (mask.indptr, mask.indices, mask.data))
        their_mask = torch.sparse_csr_tensor(*arrays, mask.shape)
        for depth in (16, 32, 64, 128):
            # Each row of both factors is contiguous, which suits torch best too.
            x, y = (torch.tensor(rng.random((side, depth), options.dtype)) for side in mask.shape)
            calls = {
                "ctensor": partial(ct.matmul_masked, x.numpy(), y.numpy().T, ct.sparse(mask)),
                "torch": partial(torch.sparse.sampled_addmm, their_mask, x, y.T, beta=0),
            }
            np.testing.assert_allclose(calls["ctensor"]().values, calls["torch"]().values(), 1e-4)
            ours, theirs = harness.race(calls, rounds=options.rounds).values()
            rows.append([name, depth, ours * 1e3, theirs / ours])
    print_ratios(["mask", "columns", "ms", "x torch"], rows)


def masked_sparse(options):
    import graphblas as gb

    gb.ss.config["nthreads"] = options.threads
    rows = []
    for name in filter(partial(re.search, options.only), GRAPHS):
        graph = load(options, name)
        lower = sp.csr_array(sp.tril(graph + graph.T, -1) != 0, dtype=options.dtype)
        ours, theirs = ct.sparse(lower), gb.io.from_scipy_sparse(lower)
        calls = {
            "ctensor": partial(ct.matmul_masked, ours, ours, ours),
            "scipy": lambda lower=lower: (lower @ lower) * lower,
            "GraphBLAS": lambda m=theirs: m.mxm(m, gb.semiring.plus_times).new(mask=m.S).wait(),
        }
        assert calls["ctensor"]() == ct.sparse(calls["scipy"]())
        seconds, by_scipy, by_graphblas = harness.race(calls, rounds=options.rounds).values()
        rows.append([name, seconds * 1e3, by_graphblas / seconds, by_scipy / seconds])
    print_ratios(["graph", "ms", "x GraphBLAS", "x scipy"], rows)


def refuse(a):
    try:
        a @ a.T
    except MemoryError:
        return
    raise SystemExit("the product fitted")


def refusal(options):
    rows = []
    for count in (200_000, 2_000_000):
        a = ct.hstack([ct.random((count, 5000), 1e-3, seed=0), np.ones(count, np.float32)])
        seconds = harness.race({"ctensor": partial(refuse, a)}, rounds=options.rounds)["ctensor"]
        rows.append([count, count**2 * 8 / 1e9, seconds * 1e3])
    harness.print_table(["rows", "GB of the product", "ms to refuse"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", choices=TARGETS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--threads", type=int, default=ct.get_num_threads())
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--k", type=int, default=10)
    parser.add_argument("--only", default="", help="pattern that workloads must match")
    options = parser.parse_args()
    ct.set_num_threads(options.threads)
    print(f"{harness.machine()}; {options.threads} threads. Target: {TARGETS[options.mode]}\n")
    modes = [top_k, one_query, scale, masked_dense, masked_sparse, refusal]
    dict(zip(TARGETS, modes, strict=True))[options.mode](options)


if __name__ == "__main__":
    main()
