"""The dense numpy model of a tensor, the operands that go with it, and how results are judged."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

import ctensor as ct
from ctensor.testing.strategies import sparse_tensors
from matrices import DTYPES, FORMATS, INDEX_DTYPES, awkward_forms

ERRORS = (ValueError, TypeError, IndexError, OverflowError, MemoryError)

dtypes = st.sampled_from([np.dtype("f4"), np.dtype("f8"), *DTYPES])
seeds = st.integers(0, 255).map(np.random.default_rng)
forms = st.sampled_from(["plain", *awkward_forms(np.ones(1))])


def in_form(array, form):
    return array if form == "plain" or array.ndim == 0 else awkward_forms(array)[form]


def densify(A):
    """What the arrays of `A` say, worked out by numpy alone."""
    dense = np.zeros(A.shape, A.dtype)
    if A.format == "coo":
        np.add.at(dense, tuple(A.indices["coo_indices"].T), A.values)
        return dense
    outer, inner = A.indices["outer_indices"].astype(np.int64), A.indices["inner_indices"]
    lines = np.repeat(np.arange(len(outer) - 1), np.diff(outer))
    if A.format == "block_sparse":
        height, width = A.block_shape
        blocks = dense.reshape(A.shape[0] // height, height, A.shape[1] // width, width)
        np.add.at(blocks.swapaxes(1, 2), (lines, inner), A.values)
    else:
        np.add.at(dense.T if A.format == "csc" else dense, (lines, inner), A.values)
    return dense


def small_numbers(rng, shape, dtype):
    """Whole numbers, so that sums and products come out the same in any order."""
    low = 0 if dtype.kind in "bu" else -3
    numbers = rng.integers(low, 4, shape)
    return np.asarray(
        numbers + 1j * rng.integers(-1, 2, shape) if dtype.kind == "c" else numbers
    ).astype(dtype)


@st.composite
def arrays(draw, shape, dtype=dtypes):
    return in_form(small_numbers(draw(seeds), shape, draw(dtype)), draw(forms))


def block_shapes(shape):
    return st.tuples(*(st.sampled_from([n for n in (1, 2, 3, 4, 8) if s % n == 0]) for s in shape))


@st.composite
def bulky_tensors(draw, shape):
    """Too many entries to draw one by one: enough for vector loops, packing and threads."""
    rng, dtype = draw(seeds), draw(dtypes)
    format = draw(st.sampled_from(FORMATS)) if len(shape) == 2 else "coo"
    block = draw(block_shapes(shape)) if format == "block_sparse" else ()
    grid = tuple(np.floor_divide(shape, block or 1).tolist())
    count = int(math.prod(grid) * draw(st.sampled_from([0.6, 0.1, 0.01])))
    skew = draw(st.sampled_from([1, 2]))
    at = (rng.random((count, len(grid))) ** skew * grid).astype(np.int64)
    major = int(format == "csc")
    if draw(st.booleans()):
        order = grid[:: -1 if major else 1]
        keys = np.unique(np.ravel_multi_index(at.T[:: -1 if major else 1], order)) if count else []
        at = np.column_stack(np.unravel_index(keys, order)[:: -1 if major else 1]) if count else at
    elif format != "coo":
        at = at[np.argsort(at[:, major], kind="stable")]
    index = draw(st.sampled_from(INDEX_DTYPES[max(len(at), *shape) >= 2**16 :]))
    values = small_numbers(rng, (len(at), *block), dtype)
    if format == "coo":
        return ct.SparseTensor.coo(values, at.astype(index), shape)
    outer = np.searchsorted(at[:, major], np.arange(grid[major] + 1)).astype(index)
    indices = {"inner_indices": at[:, 1 - major].astype(index), "outer_indices": outer}
    return ct.SparseTensor(format, values, indices, shape)


def tensors_of(shape):
    return sparse_tensors(shape) if math.prod(shape) <= 100 else bulky_tensors(shape)


_sides = st.sampled_from([1, 3, 8, 15, 16, 17, 33, 64, 100])
_wide = st.tuples(st.integers(1, 3), st.sampled_from([600, 5000, 70_000]))
bulky_shapes = st.one_of(
    st.tuples(_sides, _sides),
    _wide,
    _wide.map(lambda s: s[::-1]),
    st.tuples(*[st.integers(3, 9)] * 3),
)


@st.composite
def any_tensors(draw):
    if draw(st.integers(0, 5)) == 5:
        return draw(bulky_tensors(draw(bulky_shapes)))
    A = draw(sparse_tensors())
    return A.copy() if draw(st.booleans()) else A  # owned indices take other paths than borrowed


class Case(NamedTuple):
    """One call with all its arguments but the tensor, and what numpy does in its place."""

    ours: Callable
    numpys: Callable | None = None  # if not the same function
    exact: bool = True  # or else within rounding


def assert_valid(A):
    """The constructor accepts the arrays of `A`, and finds them in order if `A` claims so."""
    rebuilt = ct.SparseTensor(A.format, A.values, A.indices, A.shape)
    assert rebuilt._is_canonical or not A._is_canonical


def assert_matches(actual, expected, *, exact=True):
    if isinstance(actual, ct.SparseTensor):
        assert_valid(actual)
        actual = densify(actual)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
    if exact or actual.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected)
    else:
        slack = max(8 * float(np.finfo(actual.dtype).eps), 1e-11)  # numpy rounds long sums too
        np.testing.assert_allclose(actual, expected, rtol=slack, atol=slack)


@np.errstate(all="ignore")
def check(case, A, dense):
    """Run `case`. It must give what numpy gives, or refuse what numpy refuses."""
    try:
        expected = (case.numpys or case.ours)(dense)
    except ERRORS:
        with pytest.raises(ERRORS):
            case.ours(A)
        return None
    actual = case.ours(A)
    assert_matches(actual, expected, exact=case.exact)
    return actual
