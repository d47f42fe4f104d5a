"""What it costs to make a tensor: wrapping an ndarray, a one-row CSR, and a batch of dicts.

python benchmarks/construction.py
"""

from functools import partial
from itertools import chain

import numpy as np
import scipy.sparse as sp

import ctensor as ct
from harness import machine, print_table, race

WIDTH = 2**18
ENTRIES_PER_ROW = 80
TIMING = {"rounds": 20, "batch_seconds": 0.005}


def wrapping(size):
    array = np.zeros(size, np.float32)
    assert np.shares_memory(ct.Tensor(array), array)
    calls = {"ctensor": ct.Tensor, "memoryview": memoryview, "view": np.ndarray.view}
    best = race({name: partial(call, array) for name, call in calls.items()}, **TIMING)
    peers = best["memoryview"] + best["view"]
    return [f"{size:,}", best["ctensor"] * 1e9, peers * 1e9, best["ctensor"] / peers]


def random_row(rng):
    columns = np.sort(rng.choice(WIDTH, ENTRIES_PER_ROW, replace=False)).astype(np.int32)
    return rng.random(ENTRIES_PER_ROW, np.float32), columns


def compare(name, target, ours, peers):
    """One row of the table: ours against the fastest of the ways to do it with scipy."""
    assert all(ours() == peer() for peer in peers.values())
    best = race({"ctensor": ours, **peers}, **TIMING)
    way = min(peers, key=best.get)
    return [name, best["ctensor"] * 1e6, best[way] * 1e6, way, best[way] / best["ctensor"], target]


def one_row(rng):
    arrays = (*random_row(rng), np.int32([0, ENTRIES_PER_ROW]))
    peers = {
        kind.__name__: partial(kind, arrays, (1, WIDTH)) for kind in (sp.csr_array, sp.csr_matrix)
    }
    return compare("one-row CSR", 10, partial(ct.SparseTensor.csr, *arrays, (1, WIDTH)), peers)


def by_lists(rows):
    columns, values, ends = [], [], [0]
    for row in rows:
        columns += row
        values += row.values()
        ends.append(len(columns))
    return sp.csr_array((np.float32(values), np.int32(columns), np.int32(ends)), (len(rows), WIDTH))


def by_fromiter(rows):
    ends = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    columns = np.fromiter(chain.from_iterable(rows), np.int32, ends[-1])
    values = np.fromiter(chain.from_iterable(map(dict.values, rows)), np.float32, ends[-1])
    return sp.csr_array((values, columns, ends), (len(rows), WIDTH))


def dicts(rng, entries):
    rows = [
        dict(zip(columns[:entries].tolist(), values[:entries].tolist(), strict=True))
        for values, columns in (random_row(rng) for _ in range(32))
    ]
    peers = {"lists": partial(by_lists, rows), "np.fromiter": partial(by_fromiter, rows)}
    return compare(f"32 dicts of {entries}", 5, partial(ct.from_rows, rows, WIDTH), peers)


def main():
    print(machine(), end="\n\n")
    header = ["elements", "ct.Tensor(a), ns", "memoryview(a) + a.view(), ns", "ratio (< 1.5)"]
    print_table(header, [wrapping(size) for size in (1, 10**4, 10**8)])
    rng = np.random.default_rng(0)
    header = ["input", "ctensor, us", "scipy, us", "scipy's best way", "x scipy", "target"]
    print_table(header, [one_row(rng), dicts(rng, 10), dicts(rng, ENTRIES_PER_ROW)])


if __name__ == "__main__":
    main()
