"""scipy's CSR and CSC types under accelerate(), against the same calls without it."""

import gc
import multiprocessing
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import _compressed, _sparsetools

import ctensor as ct
from ctensor import _ctensor

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::scipy.sparse.SparseEfficiencyWarning"
)
KINDS = pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array, sp.csr_matrix, sp.csc_matrix])
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", "g", "c8", "c16"]
SCIPYS_PRODUCT = _compressed._cs_matrix._matmul_vector

CALLS = """
    S @ x; x @ S; S @ X; X.T @ S; S @ X[:, :1]; S @ X[:, :0]; S @ X[::-1, ::2]; S @ x.tolist()
    S @ np.asfortranarray(X); S @ np.ma.array(x); S @ X.view(np.matrix); S.dot(x.astype("f2"))
    S @ x.astype(x.dtype.newbyteorder()); S @ T; S @ T.T; S @ T.tocoo(); T.todia() @ S; S * T
    S @ T[:, :0]; S.tobsr() @ x; S.tocsr(); S.tocsc(); S.T.tocsr(); S.tocoo(); S.toarray()
    S + T; S - T; S - S; S + T.T; S - T.tocoo(); S + T[1:]
    S[[3, -1, 3]]; S[:, [3, -1, 3]]; S[[]]; S[x != 0]; S[np.arange(9)]; S[:, np.arange(9)]
    S.sum(0); S.sum(1); S.sum(); S[:, :8].mean(1); S.sum(1, dtype="c16"); S.max(1); S.diagonal()
    S @ x[1:]; x[1:] @ S; X.T[None] @ S; X.T[:1] @ S; x[0, ...] @ S; x @ S.tocoo()
    x * S; X.T * S; S @ T[1:]; S[[9]]; S @ x.astype(object); S @ x.astype(str); S.tocsc(wrong=1)
"""


def is_on():
    return _compressed._cs_matrix._matmul_vector is not SCIPYS_PRODUCT


@pytest.fixture(autouse=True)
def _starts_and_ends_off():
    with ct.accelerate(False):
        yield


def numbers(rng, shape, dtype):
    """Whole numbers, so that sums are exact in any order. Those of 8 bits overflow."""
    values = rng.integers(-3, 12, shape) + 1j * rng.integers(2, size=shape)
    return (values if np.dtype(dtype).kind == "c" else values.real.astype(int)).astype(dtype)


def untidy(rng, kind, dtype, index="i4", side=9, entries=30):
    """With unsorted lines, duplicates, stored zeros and empty lines."""
    pointers = np.r_[0, np.sort(rng.integers(entries, size=side - 1)), entries]
    matrix = kind((side, side), dtype=dtype)
    matrix.data, matrix.indptr = numbers(rng, entries, dtype), pointers.astype(index)
    matrix.indices = rng.integers(side, size=entries).astype(index)
    return matrix


def outcome(call, operands, enabled):
    """All that a caller can tell of the result, but for the order within computed rows."""
    operands = pickle.loads(operands)  # scipy may sort them
    try:
        with ct.accelerate(enabled):
            result = eval(call, {"np": np, **operands})
    except Exception as error:
        return type(error), str(error)
    if getattr(result, "format", None) not in ("csr", "csc"):
        array = result.toarray() if sp.issparse(result) else np.asarray(result)
        return type(result), array.dtype, array.flags.writeable, array.strides, array
    given = [a for S in (operands["S"], operands["T"]) for a in (S.data, S.indices, S.indptr)]
    arrays = result.data, result.indices, result.indptr
    facts = [
        (a.dtype, a.shape, a.flags.writeable, any(np.shares_memory(a, b) for b in given))
        for a in arrays
    ]
    if isinstance(result, sp.spmatrix):  # whose index dtype may rest on memory never written
        facts = [facts[0], *(fact[1:] for fact in facts[1:])]
    return type(result), facts, result.toarray(), () if {*"@*+-"} & {*call.split()} else arrays


def assert_as_without(calls, **operands):
    operands = pickle.dumps(operands)
    for call in calls.strip().replace("\n", ";").split(";"):
        ours, theirs = (outcome(call.strip(), operands, enabled) for enabled in (True, False))
        np.testing.assert_equal(ours, theirs, err_msg=call)


@KINDS
@pytest.mark.parametrize("dtype", DTYPES)
def test_results_and_errors_are_scipys(rng, kind, dtype):
    for other, index in (dtype, "i4"), (rng.permutation(DTYPES)[DTYPES.index(dtype)], "i8"):
        S, T = untidy(rng, kind, dtype, index), untidy(rng, kind, other)
        assert_as_without(CALLS, S=S, T=T, x=numbers(rng, 9, other), X=numbers(rng, (9, 3), other))


@KINDS
def test_large_matrices_with_nan_and_infinity(rng, kind):
    S, T = (untidy(rng, kind, "f8", side=400, entries=60_000) for _ in "ST")
    x, X = numbers(rng, 400, "f8"), numbers(rng, (400, 11), "f8")
    S.data[:2], T.data[-1], x[7], X[7, 0] = (np.nan, np.inf), np.inf, np.inf, np.nan
    calls = "S @ x; x @ S; S @ X; X.T @ S; S @ T; S.T.asformat(S.format); S[x > 0]; S.sum(1)"
    assert_as_without(calls + "; S - T; S - S", S=S, T=T, x=x, X=X)


@KINDS
def test_unusual_arrays(rng, kind):
    x, X = numbers(rng, 9, "f8"), numbers(rng, (9, 3), "f8")
    roomy, empty = untidy(rng, kind, "f8"), kind((9, 9))
    roomy.indptr = np.minimum(roomy.indptr, 25)
    roomy.indices[25:] = 0
    calls = "S @ x; X.T @ S; S @ T; S.tocsr(); S.tocsc(); S[[1, 2]]; S[:, [1]]; S[:0] @ x"
    for S in roomy, empty:
        assert_as_without(calls, S=S, T=roomy, x=x, X=X)
    assert_as_without("S.real @ x; S.imag[[1, 2]]", S=untidy(rng, kind, "c16"), T=empty, x=x)


def test_vectors(rng):
    calls = "S @ x; x @ S; S @ X; S @ T; T @ S; S @ S; S[[1, 2]]; S.sum(0); S.tocsc(); S + S"
    x, X = numbers(rng, 9, "f4"), numbers(rng, (9, 3), "f4")
    assert_as_without(calls, S=sp.csr_array(x), T=untidy(rng, sp.csr_array, "f4"), x=x, X=X)


@KINDS
def test_scipys_loops_are_not_run(rng, kind, monkeypatch):
    S, x = untidy(rng, kind, "f4"), np.ones(9)
    for module in _sparsetools, _compressed, sp._csr, sp._csc:
        for name in dir(module):
            if name.endswith(("_matvec", "_matvecs", "_matmat", "_tocsc", "_tocsr", "_row_index")):
                monkeypatch.delattr(module, name)
    dense = S.tocoo().toarray()
    with ct.accelerate():
        results = S @ x, x @ S, S @ dense, S @ S.T, S.tocsc().tocsr()[[2, 1]]
    expected = dense @ x, x @ dense, dense @ dense, dense @ dense.T, dense[[2, 1]]
    for result, right in zip(results, expected, strict=True):
        np.testing.assert_array_equal(
            result.tocoo().toarray() if sp.issparse(result) else result, right
        )


@KINDS
@pytest.mark.parametrize(
    "call", ["S @ x", "x @ S", "S @ T", "S - T", "S.T.asformat(S.format)", "S[[3, 1]]", "S.sum(1)"]
)
def test_a_failed_allocation_leaves_the_call_to_scipy(rng, kind, call):
    S, T, x = untidy(rng, kind, "f8"), untidy(rng, kind, "f8"), numbers(rng, 9, "f8")
    operands = pickle.dumps({"S": S, "T": T, "x": x})
    expected, live = outcome(call, operands, False), _ctensor._live_allocations()
    spared, failed = 0, True
    while failed:
        _ctensor._fail_allocation_after(spared)
        try:
            actual = outcome(call, operands, True)
        finally:
            spared, failed = spared + 1, _ctensor._fail_allocation_after(-1) < 0
        np.testing.assert_equal(actual, expected)
    del actual
    assert _ctensor._live_allocations() <= live


def test_a_subclass_keeps_its_own_methods():
    class Doubling(sp.csr_array):
        def _matmul_vector(self, other):
            return 2 * super()._matmul_vector(other)

    S = Doubling(np.eye(2))
    with ct.accelerate():
        assert (S @ np.ones(2)).tolist() == [2, 2]
        assert type(S @ S) is type(S + S) is type(S[[0]]) is Doubling


def test_turning_it_off_leaves_scipy_as_it_was():
    before = [dict(vars(kind)) for kind in sp.csr_array.__mro__]
    with ct.accelerate():
        assert is_on()
    assert [vars(kind) for kind in sp.csr_array.__mro__] == before


@KINDS
def test_every_change_in_place_is_seen(rng, kind):
    changes = """S.data *= 2; S.data = S.data + 1; S.indices[:] = S.indices[::-1]; S.indptr[1] = 0
        S.sum_duplicates(); S[0, 0] = 5; S.setdiag(0); S.eliminate_zeros(); S *= 3
        S.resize(7, 12)"""
    S = untidy(rng, kind, "f8")
    with ct.accelerate():
        for change in changes.replace("\n", ";").split(";"):
            exec(change.strip(), {"S": S})
            x, y = np.arange(S.shape[1]), np.arange(S.shape[0])
            np.testing.assert_array_equal(S @ x, S.toarray() @ x)
            np.testing.assert_array_equal(y @ S, y @ S.toarray())


@KINDS
def test_nothing_is_kept(rng, kind):
    S = untidy(rng, kind, "f8")
    before = pickle.dumps(S)
    with ct.accelerate():
        results = [S @ np.ones(9), S @ S, S.T.asformat(S.format), S[[1, 2]], S[:, [1]], S.sum(1)]
        assert pickle.dumps(S) == before
        assert b"ctensor" not in pickle.dumps([results, S.toarray, kind.toarray])
        assert not weakref.getweakrefs(S.data)  # which would stop numpy from resizing it
        watched = [*map(weakref.ref, (S, S.data, S.indices, S.indptr))]
        del S
        gc.collect()
        assert not any(alive() is not None for alive in watched)


@KINDS
@pytest.mark.parametrize("dtype", ["f8", "?", "i1", "g"])
@pytest.mark.parametrize(
    "damage",
    [
        "S.indices[4] = 10**9",
        "S.indices[4] = -1",
        "S.indices[4] = 9",
        "S.indptr[2] = 10**9",
        "S.indptr[-1] = 10**9",
        "S.indptr[0] = -(10**9)",
        "S.indptr = S.indptr[:3]",
        "S.data = S.data[:3]",
    ],
)
def test_a_bad_index_raises(kind, dtype, damage):
    calls = """S @ x; S @ T.toarray(); S @ T; T @ S; S + T; T - S; S + T.toarray(); S.toarray()
        S.tocsc().tocsr(); S.tocoo(); S.tobsr(); S.sort_indices(); S.sum_duplicates(); S.diagonal()
        S.eliminate_zeros(); S[np.arange(9)][:, np.arange(9)]; x @ S; S.nonzero()
        (sp.hstack if S.format == "csr" else sp.vstack)([S, T])"""
    T = kind(np.ones((9, 9), dtype))
    with ct.accelerate():
        for call in calls.replace("\n", ";").split(";"):
            names = {"np": np, "sp": sp, "S": T.copy(), "T": T, "x": np.ones(9, dtype)}
            exec(damage, names)
            with pytest.raises(ValueError, match=r"damaged|index pointer|same size"):
                eval(call.strip(), names)


@KINDS
@pytest.mark.parametrize(
    "damage",
    [
        "S.indptr[2] = 10**9",
        "S.indptr[1] = -(10**9)",
        "S.indptr[1:3] = 10**9, 10**9 + 5",
        "S.indptr = S.indptr[:2]",
        "S.indices = S.indices[:3]",
    ],
)
def test_a_bad_line_raises_where_only_some_are_read(kind, damage):
    calls = """S[1, 1]; S[1:2]; S[:, 1:3]; S[1:3, 1:3]; S[1::3, 1::3]; S[[1, 4], [1, 4]]
        S[[5] * 9, [5] * 9]; S[1, 1] = 2; S[1, :] = T[:1]; S.setdiag(3)"""
    if "indptr[:2]" not in damage:  # these take the count of lines from indptr
        calls += "; S.has_sorted_indices; S.has_canonical_format"
    T = kind(np.ones((9, 9)))
    with ct.accelerate():
        for call in calls.replace("\n", ";").split(";"):
            names = {"S": kind((T.data.copy(), T.indices.copy(), T.indptr.copy())), "T": T}
            exec(damage, names)
            with pytest.raises(ValueError, match=r"damaged|broadcast|negative dimensions"):
                exec(call.strip(), names)


def test_blocks_nest():
    with ct.accelerate():
        with ct.accelerate():
            ct.accelerate(False)
            assert not is_on()
        with ct.accelerate(False):
            assert not is_on()
        assert is_on()
    assert not is_on()
    with pytest.raises(KeyError), ct.accelerate():
        raise KeyError
    assert not is_on()


def test_plain_calls_last_and_do_not_pile_up():
    for _ in range(100):
        ct.accelerate()
    with ct.accelerate():
        pass
    assert is_on()
    assert len(ct._accelerate._switch.requests) < 5
    ct.accelerate(False)
    assert not is_on()
    with pytest.raises(TypeError, match="True or False"):
        ct.accelerate("off")


def test_blocks_of_two_threads_may_overlap():
    entered, left = threading.Event(), threading.Event()

    def outlast():
        with ct.accelerate():
            entered.set()
            left.wait()
            return is_on()

    with ThreadPoolExecutor(1) as pool:
        with ct.accelerate():
            still_on = pool.submit(outlast)
            entered.wait()
        left.set()
    assert still_on.result()
    assert not is_on()


def switch_and_multiply(seed):
    S = untidy(np.random.default_rng(seed), sp.csr_array, "f8", side=300, entries=50_000)
    x, expected = np.ones(300), S.toarray().sum(1)
    for turn in range(30):
        with ct.accelerate(turn % 3 > 0):
            np.testing.assert_array_equal(S @ x, expected)


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_fork():
    context = multiprocessing.get_context("fork")
    with ThreadPoolExecutor(3) as pool:
        running = pool.map(switch_and_multiply, range(6))
        child = context.Process(target=ct.accelerate)
        child.start()
        list(running)
    child.join(120)
    assert child.exitcode == 0
    assert not is_on()


@pytest.mark.parametrize("name", ["_matmul_vector", "_minor_reduce"])
def test_a_scipy_that_lacks_a_private_name_is_refused(monkeypatch, name):
    monkeypatch.delattr(_compressed._cs_matrix, name)
    before = dict(vars(_compressed._cs_matrix))
    with pytest.raises(ImportError, match=rf"scipy 1\.\d+.*{name}"):
        ct.accelerate()
    assert vars(_compressed._cs_matrix) == before


SCIPYS_TESTS = """
import sys, pytest
from scipy.sparse._compressed import _cs_matrix
before = dict(vars(_cs_matrix))
import ctensor
assert vars(_cs_matrix) == before
ctensor.accelerate()
sys.exit(pytest.main(sys.argv[1:]))
"""


def test_scipys_own_tests_pass(tmp_path):
    folder = Path(sp.__file__).parent / "tests"
    classes = [f"{f}{v}" for f in ("CSR", "CSC") for v in ("", "Matrix", "NonCanonical")]
    files = ["csr", "csc", "array_api", "arithmetic1d", "common1d", "indexing1d"]
    targets = [f"{folder / 'test_base.py'}::Test{name}" for name in classes]
    targets += [str(folder / f"test_{name}.py") for name in files]
    options = ["-q", "-p", "no:cacheprovider", "--disable-plugin-autoload", "--rootdir", folder]
    command = [sys.executable, "-c", SCIPYS_TESTS, *options, *targets]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-5000:] + run.stderr
    assert int(run.stdout.rpartition(" passed")[0].split()[-1]) > 800
