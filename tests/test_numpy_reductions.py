"""Norms, allclose and the reductions that skip NaN, against numpy on the dense array."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import FORMATS, dense_matrix, in_format

NAMES = ["sum", "mean", "var", "std", "max", "min", "argmax", "argmin"]


def outcome(function, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return function(*args, **kwargs), bool(caught)
        except ValueError:
            return np.array(-1), "raised"


def assert_as_numpy(function, tensor, dense, **kwargs):
    (ours, our_end), (theirs, their_end) = (outcome(function, x, **kwargs) for x in (tensor, dense))
    assert (our_end, type(ours)) == (their_end, type(theirs)), kwargs
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, strict=True, err_msg=str(kwargs))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "bool"])
def test_reductions_that_skip_nan(rng, name, dtype):
    for format in FORMATS:
        dense = dense_matrix(rng, (4, 6), dtype)
        if dense.dtype.kind == "f":
            dense[rng.random(dense.shape) < 0.2] = dense[:, 1] = np.nan
        for axis in None, 0, -1:
            for keepdims in False, True:
                function, tensor = getattr(np, f"nan{name}"), in_format(dense, format)
                assert_as_numpy(function, tensor, dense, axis=axis, keepdims=keepdims)


def test_options_of_the_nan_reductions(rng):
    cube = (1e8 + rng.random((2, 3, 4))) * (1 + 1j)
    cube[0, 1, 2] = np.nan
    for options in {"axis": (0, 2), "ddof": 1}, {"axis": 0, "ddof": 1}:
        assert_as_numpy(np.nanstd, ct.sparse(cube), cube, **options)
    out = np.empty((2, 4), complex)
    assert np.nanmean(ct.sparse(cube), 1, out=out) is out
    np.testing.assert_allclose(out, np.nanmean(cube, 1))
    cancelling = ct.SparseTensor.coo([np.inf, -np.inf, 3], [0, 0, 1], (4,))
    assert (np.nansum(cancelling), np.nanmean(cancelling)) == (3, 1)


@pytest.mark.parametrize("dtype", ["float32", "complex128", "int8", "bool"])
@pytest.mark.parametrize("format", FORMATS)
def test_norms(rng, dtype, format):
    dense = dense_matrix(rng, (4, 6), dtype)
    tensor = in_format(dense, format)
    for axis, orders in [
        *((axis, (None, 0, 0.5, 1, 2, 3, np.inf, -np.inf, "fro")) for axis in (0, -1)),
        *((axis, (None, "fro", 1, -1, np.inf, -np.inf, 3)) for axis in (None, (1, 0))),
    ]:
        for ord in orders:
            for keepdims in False, True:
                options = {"ord": ord, "axis": axis, "keepdims": keepdims}
                assert_as_numpy(np.linalg.norm, tensor, dense, **options)
    assert_as_numpy(np.linalg.vector_norm, tensor, dense, ord=1)
    assert_as_numpy(np.linalg.matrix_norm, tensor, dense, ord=1)
    with pytest.raises(TypeError, match="svds"):
        np.linalg.norm(tensor, 2)


def test_a_norm_adds_duplicates_first_and_stays_sparse():
    vast = ct.SparseTensor.coo([5, -2, 4], [[1, 1], [1, 1], [7, 9]], (2**40, 2**40))
    assert np.linalg.norm(vast) == 5
    assert np.allclose(vast, vast * 1.000001)
    assert np.allclose(vast * 1e-9, 0)
    assert not np.allclose(vast, 3, atol=1)


def test_allclose_is_numpys(rng):
    pool, answers = [0, 0, 0, 1e-9, 1, 1 + 1e-6, 1.5, np.inf, np.nan], set()
    shapes = [(2, 2), (2, 2), (2, 1), (1, 2), (2,), (2, 1, 1)]
    for _ in range(400):
        values = rng.choice(pool, 2)
        a, b = (rng.choice(values, shapes[rng.integers(len(shapes))]) for _ in "ab")
        options = {"equal_nan": rng.random() < 0.5, "rtol": rng.choice([1e-5, 0.4])}
        answers.add(expected := np.allclose(a, b, **options))
        for pair in (ct.sparse(a), ct.sparse(b)), (ct.sparse(a), b), (a, ct.sparse(b)):
            assert np.allclose(*pair, **options) is expected, (a, b, options)
        assert np.allclose(ct.sparse(a), values[0]) == np.allclose(a, values[0])
        assert np.array_equal(ct.sparse(a), b, True) == np.array_equal(a, b, True)
    assert answers == {False, True}


def test_allclose_with_scipy_and_with_other_shapes():
    tensor = ct.sparse(np.eye(3))
    assert np.allclose(tensor, sp.eye_array(3))
    assert np.allclose(ct.sparse(np.zeros((0, 3))), [1, 2, 3])
    for other in np.eye(2), ct.sparse(np.eye(2)):
        with pytest.raises(ValueError, match="shape"):
            np.allclose(tensor, other)
