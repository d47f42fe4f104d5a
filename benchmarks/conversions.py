"""Format conversions against scipy over a corpus: their speed, and the memory they need.

python benchmarks/conversions.py CORPUS --threads 2

Targets: a mean of 1.5 over scipy, 1 on every matrix, and no more scratch than the result's size.
"""

import argparse
import re
from collections import defaultdict
from functools import partial

import numpy as np
import scipy.sparse as sp

import ctensor as ct
import harness
from options import adopt, matrices, parse, print_speedups

BLOCK = (2, 2)
MOST_DENSE_ELEMENTS = 2**25
LEAST_MEASURABLE_BYTES = 2**22  # resident memory moves in steps too coarse for smaller results

# scipy at its best: it shares what it can, and is told which inputs are sorted.
PEERS = {
    "csr": lambda matrix: matrix.tocsr() if sp.issparse(matrix) else sp.csr_array(matrix),
    "csc": lambda matrix: matrix.tocsc(),
    "coo": lambda matrix: matrix.tocoo(copy=False),
    "coo, unsorted": lambda matrix: matrix.tocoo(copy=False),
    "coo, both sorted": lambda matrix: matrix.tocsr().tocoo(copy=False),
    "block_sparse": lambda matrix: matrix.tobsr(BLOCK, copy=False),
    "dense": lambda matrix: matrix.toarray(),
}


def convert(source, target):
    if target == "dense":
        return source.toarray()
    if target == "coo, unsorted":
        return source.tocoo(copy=False)
    format = target.partition(",")[0]
    return ct.sparse(source).asformat(format, BLOCK if format == "block_sparse" else None)


def cases(csr):
    """Each source's name, its scipy form, and the formats to convert it to."""
    csr = csr[: csr.shape[0] // BLOCK[0] * BLOCK[0], : csr.shape[1] // BLOCK[1] * BLOCK[1]]
    csr.sum_duplicates()
    coo, order = csr.tocoo(), np.random.default_rng(0).permutation(csr.nnz)
    shuffled = sp.coo_array((coo.data[order], (coo.row[order], coo.col[order])), csr.shape)
    blocks = csr.tobsr(BLOCK)
    blocks.sum_duplicates()
    yield "csr", csr, ["csc", "coo", "block_sparse"]
    # asformat("coo") sorts by rows, which tocoo() does in neither library.
    yield "csc", csr.tocsc(), ["csr", "coo, unsorted", "coo, both sorted", "coo"]
    yield "coo", coo, ["csr", "csc"]
    yield "shuffled coo", shuffled, ["csr"]
    yield "block_sparse", blocks, ["csr"]
    if csr.shape[0] * csr.shape[1] <= MOST_DENSE_ELEMENTS:
        yield "csr", csr, ["dense"]
        yield "dense", csr.toarray(), ["csr"]


def measure(source, target, options):
    """The speed over scipy's, and the scratch as a share of the result, if that is measurable."""
    tensor = adopt(source, options) if sp.issparse(source) else source
    ours, peer = partial(convert, tensor, target), partial(PEERS[target], source)
    assert ct.sparse(ours()) == ct.sparse(peer())
    best = harness.race({"ctensor": ours, "scipy": peer}, rounds=options.rounds)
    size = ours().nbytes
    peak = harness.peak_extra_bytes(ours) if size >= LEAST_MEASURABLE_BYTES else 0
    return best["scipy"] / best["ctensor"], max(0.0, peak / size - 1)


def main():
    options = parse(argparse.ArgumentParser(description=__doc__.splitlines()[0]))
    speedups, scratch = defaultdict(dict), []
    for matrix, csr in matrices(options):
        for form, source, targets in cases(csr):
            for target in targets:
                if re.search(options.operations, name := f"{form} to {target}"):
                    speedups[name][matrix], share = measure(source, target, options)
                    scratch.append(share)
    print_speedups("conversion", speedups)
    print(f"most scratch memory: {max(scratch):.2f} of the result")


if __name__ == "__main__":
    main()
