"""Checks that need more memory or time than CI has.

python tests/reliability/at_scale.py entries   more than 2^31 entries; needs 16 GB
python tests/reliability/at_scale.py ctrl-c    how long each call can ignore Ctrl-C; needs 8 GB
"""

import contextlib
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ctensor as ct

ROWS, COLUMNS = 2**15 + 3, 2**16


def beyond_int32(dtype):
    """Every element is stored. Only three are not zero, so most values take no real memory."""
    values = np.zeros(ROWS * COLUMNS, dtype)
    values[[1, 2**31, -1]] = 1, 2, 3
    inner = np.tile(np.arange(COLUMNS, dtype=np.uint16), ROWS)
    return ct.SparseTensor.csr(values, inner, np.arange(ROWS + 1) * COLUMNS, (ROWS, COLUMNS))


def nonzeros(array):
    return {int(i): int(array.flat[i]) for i in np.flatnonzero(array)}


def check(what, found, expected):
    assert found == expected, f"{what} gives {found}, not {expected}"
    print(f"{what}: right")


def check_entries():
    x, last = np.arange(1, COLUMNS + 1, dtype="f4"), ROWS - 1
    product = {0: 2, 2**15: 2, last: 3 * COLUMNS}
    by_row, by_column = {0: 1, 2**15: 2, last: 3}, {0: 2, 1: 1, COLUMNS - 1: 3}
    places = {1: 1, 2**31: 2, ROWS * COLUMNS - 1: 3}

    A = beyond_int32("f4")
    check("nnz", A.nnz, 2**31 + 3 * COLUMNS)
    check("A @ x", nonzeros(A @ x), product)
    check("A @ X", nonzeros((A @ np.column_stack([x] * 4))[:, 3]), product)
    check("x @ A", nonzeros(np.ones(ROWS, "f4") @ A), by_column)
    check("sum of rows", nonzeros(A.sum(axis=1)), by_row)
    check("sum of columns", nonzeros(A.sum(axis=0)), by_column)
    check("an element", A[last, -1], 3)
    check("a row slice", nonzeros(A[-1:].toarray()), {COLUMNS - 1: 3})
    check("chosen rows", nonzeros(A[[2**15, 0]].toarray()), {0: 2, COLUMNS + 1: 1})
    check("a corner", nonzeros(A[2**15 :, :1].toarray()), {0: 2})
    del A

    A = beyond_int32("i1").copy()
    check("argmax", A.argmax(), ROWS * COLUMNS - 1)
    check("count_nonzero", A.count_nonzero(), 3)
    check("toarray", nonzeros(A.toarray()), places)
    check("optimize", nonzeros(A.optimize() @ x), product)
    with tempfile.TemporaryDirectory() as folder:
        ct.save(Path(folder, "a.npz"), A)
        del A
        check("save and load", nonzeros(ct.load(Path(folder, "a.npz"), mmap=True) @ x), product)


LONG_CALLS = """
    ct.random(A.shape, A.density); ct.SparseTensor(C.format, C.values, C.indices, C.shape)
    A @ X; X.T @ A; C @ X; plan @ X; A[:100] @ A; A.optimize(); plan.T; plan.to_sparse()
    A.asformat("csc"); A.asformat("coo"); C.asformat("csr"); A.asformat("block_sparse", (2, 1))
    A.toarray(); ct.sparse(dense); A.copy(); A.astype("f8"); A.reshape(-1, 1000); A == A.T
    A + A[::-1]; A * X[:, 0]; np.log1p(A); A > 0.5; A[ids]; A[:, ids]; A[:, 5:]; A[A > 0.9]
    A.sum(0); A.var(1); A.max(0); C.argmax(1); ct.normalize(A); ct.top_k(A, 500)
    ct.hstack([A, A]); ct.vstack([A, C]); A._repr_html_()
    ct.save("a.mtx", A[:4000]); ct.load("a.mtx"); ct.save("a.npz", A); ct.load("a.npz")
    ct.io.write_svmlight("a.svm", A[:4000], X[:4000, 0]); ct.io.read_svmlight("a.svm")
"""


def deafness(call, operands):
    """The processor time that `call` takes, and the longest that it leaves a signal waiting."""
    heard = [time.thread_time()]
    signal.signal(signal.SIGPROF, lambda *_: heard.append(time.thread_time()))
    signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
    result = eval(call, operands)
    signal.setitimer(signal.ITIMER_PROF, 0)
    heard.append(time.thread_time())
    del result
    return heard[-1] - heard[0], max(np.diff(heard))


def report_ctrl_c():
    ct.set_num_threads(1)
    rng, side = np.random.default_rng(0), 20_000
    A = ct.random((side, side), 0.25, seed=0)
    operands = {
        **{"ct": ct, "np": np, "A": A, "plan": A.optimize(), "dense": A.toarray()},
        **{"X": rng.random((side, 64), "f4"), "ids": rng.permutation(side)},
        "C": ct.SparseTensor.coo(A.values, rng.integers(0, side, (A.nnz, 2), "i4"), A.shape),
    }
    print(f"{A.nnz:,} entries, one thread; seconds in all, and without an ear for signals")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for call in sys.argv[2:] or re.split(r"\s*[;\n]\s*", LONG_CALLS.strip()):
            print("{:6.2f} {:6.2f} ".format(*deafness(call, operands)), call)


if __name__ == "__main__":
    {"entries": check_entries, "ctrl-c": report_ctrl_c}[sys.argv[1]]()
