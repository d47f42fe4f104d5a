"""What holds for every operation: at any thread count, short of memory, and over bad indices."""

import contextlib
import threading

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from ctensor import _ctensor
from matrices import dense_matrix, with_row_lengths
from operands import borrowed, forms, rebuilt


def ids(side):
    return np.arange(side)[::-1] // 2 * 2


# Each is written so that it takes scipy arrays too, given these functions of theirs.
OPERATIONS = {
    "rows": lambda m, a: a[ids(a.shape[0])],
    "columns": lambda m, a: a[:, ids(a.shape[1])],
    "block": lambda m, a: a[1:, 2:-1],
    "steps": lambda m, a: a[::2, ::-3],
    "row": lambda m, a: a[1],
    "points": lambda m, a: a[ids(min(a.shape)), ids(min(a.shape))],
    "diagonal": lambda m, a: a.diagonal(),
    "reshape": lambda m, a: a.reshape((2, -1)),
    "add": lambda m, a: a + a[::-1],
    "multiply": lambda m, a: a * a[::-1],
    "same": lambda m, a: a * a,
    "scale rows": lambda m, a: a * np.arange(a.shape[0])[:, None],
    "scale columns": lambda m, a: a * np.arange(a.shape[1]),
    "compare": lambda m, a: a > 0.5,
    "hstack": lambda m, a: m.hstack([a, a]),
    "vstack": lambda m, a: m.vstack([a, a]),
    "product": lambda m, a: a @ a[:8].T,
    **{
        f"{name} {axis}": lambda m, a, name=name, axis=axis: getattr(a, name)(axis=axis)
        for name in ("sum", "max", "argmax", "count_nonzero")
        for axis in (None, 0, 1)
    },
}
OURS_ALONE = {
    "var": lambda m, a: a.astype("c8").var(axis=0),
    "normalize rows": lambda m, a: ct.normalize(a),
    "normalize columns": lambda m, a: ct.normalize(a, axis=0),
    "top_k": lambda m, a: ct.top_k(a, 3),
    "top_k of columns": lambda m, a: ct.top_k(a, 3, axis=0),
    "broadcast": lambda m, a: a * a[0],
    "mask": lambda m, a: a[a > 0],
    "vectors": lambda m, a: ct.vstack([a[0], a[1].astype("i1")]),
    "cube": lambda m, a: a.reshape(2, 2, -1)[[0, 1], :, [1, 0]].reshape(2, 1, 2).argmax(axis=0),
    "outer product": lambda m, a: a[:1].T @ a[:1],
}
EVERYTHING = OPERATIONS | OURS_ALONE


def arrays_of(result):
    if isinstance(result, ct.SparseTensor):
        return [rebuilt(result).values, *result.indices.values()]
    return [result]


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(1)
    lengths = rng.integers(0, 80, 4000)
    lengths[7] = 9000
    matrix = with_row_lengths(rng, lengths, 3000)
    matrix.sum_duplicates()
    return matrix


@pytest.mark.parametrize("name", EVERYTHING)
def test_large_results_match_scipy_and_keep_their_bits_on_threads(large, name):
    results = []
    for threads in (1, 3):
        ct.set_num_threads(threads)
        results.append(EVERYTHING[name](ct, ct.sparse(large)))
    for serial, parallel in zip(*map(arrays_of, results), strict=True):
        np.testing.assert_array_equal(serial, parallel, strict=True)
    if name in OPERATIONS:
        actual, expected = results[0], OPERATIONS[name](sp, large)
        if isinstance(actual, ct.SparseTensor):
            assert abs(actual.to_scipy() - expected).max() < 1e-11
        else:
            expected = expected.toarray() if sp.issparse(expected) else expected
            np.testing.assert_allclose(actual, expected, atol=1e-10)


@pytest.mark.parametrize("name", EVERYTHING)
def test_any_allocation_may_fail(rng, name):
    wide = np.zeros((4, 2000))
    wide[:, ::500] = 1e200
    for tensor in [*forms(rng, dense_matrix(rng, (4, 6), density=0.7)), ct.sparse(wide)]:
        live, count, failed = _ctensor._live_allocations(), 0, True
        while failed:
            _ctensor._fail_allocation_after(count)
            try:
                with contextlib.suppress(MemoryError), np.errstate(all="ignore"):
                    EVERYTHING[name](ct, tensor)
            finally:
                failed = _ctensor._fail_allocation_after(-1) < 0
            assert _ctensor._live_allocations() <= live
            count += 1


def run_over_bad_indices(call, tensor):
    """An exception or a number will do, but a result that owns its indices must be valid."""
    try:
        result = call(ct, tensor)
    except ValueError as error:
        assert "overwritten" in str(error) or "has changed" in str(error)  # noqa: PT017
        return
    if isinstance(result, ct.SparseTensor) and not np.shares_memory(result.values, tensor.values):
        rebuilt(result)


@pytest.mark.parametrize("name", EVERYTHING)
def test_indices_overwritten_after_construction(rng, name):
    for shape, density in [((6, 8), 0.7), ((4, 4000), 0.003)]:
        dense = dense_matrix(rng, shape, density=density)
        for format in ("csr", "csc", "coo"):
            for index in (np.int32, np.int64):
                for bad in (-1, 0, 3, 5000, np.iinfo(index).max, np.iinfo(index).min):
                    tensor, indices = borrowed(ct.sparse(dense, format), index)
                    array = list(indices.values())[rng.integers(len(indices))]
                    array.flat[rng.integers(0, array.size, 2)] = bad
                    run_over_bad_indices(EVERYTHING[name], tensor)


def test_indices_overwritten_during_calls(large):
    tensor, indices = borrowed(ct.sparse(large))
    stop = threading.Event()

    def overwrite():
        while not stop.wait(0.0002):
            for array in indices.values():
                saved = array[5::97].copy()
                array[5::97] = 2**31 - 1
                array[5::97] = saved

    writer = threading.Thread(target=overwrite)
    writer.start()
    try:
        for call in EVERYTHING.values():
            run_over_bad_indices(call, tensor)
    finally:
        stop.set()
        writer.join()
    assert tensor == large
