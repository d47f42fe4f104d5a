"""scipy's solvers take a SparseTensor or a plan as it is."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import linalg

import ctensor as ct
from matrices import FORMATS, dense_matrix, in_format, values


@pytest.fixture(params=[*FORMATS, "plan"])
def operator(request):
    if request.param == "plan":
        return lambda dense: ct.sparse(dense).optimize()
    return lambda dense: in_format(dense, request.param)


@pytest.fixture(params=["float32", "float64", "complex128"])
def dtype(request):
    return np.dtype(request.param)


def positive_definite(rng, dtype):
    half = dense_matrix(rng, (60, 60), dtype, 0.1)
    return half @ half.conj().T + np.eye(60, dtype=dtype)


def tolerance(dtype):
    return np.finfo(dtype).eps ** 0.75


def assert_near(actual, expected, dtype):
    assert np.linalg.norm(actual - expected) < 100 * tolerance(dtype) * np.linalg.norm(expected)


def test_cg(rng, operator, dtype):
    dense, b = positive_definite(rng, dtype), values(rng, 60, dtype)
    jacobi = operator(np.diag(1 / dense.diagonal()))
    x, failed = linalg.cg(operator(dense), b, M=jacobi, rtol=tolerance(dtype))
    assert (failed, x.dtype) == (0, dtype)
    assert_near(x, np.linalg.solve(dense, b), dtype)


def test_gmres(rng, operator, dtype):
    dense = dense_matrix(rng, (60, 60), dtype, 0.1) + 8 * np.eye(60, dtype=dtype)
    b = values(rng, 60, dtype)
    x, failed = linalg.gmres(operator(dense), b, rtol=tolerance(dtype))
    assert failed == 0
    assert_near(x, np.linalg.solve(dense, b), dtype)


def test_eigsh(rng, operator, dtype):
    dense = positive_definite(rng, dtype)
    found, vectors = linalg.eigsh(operator(dense), k=3, v0=np.ones(60, dtype))
    assert_near(np.sort(found), np.linalg.eigvalsh(dense)[-3:], dtype)
    assert_near(dense @ vectors, vectors * found, dtype)


@pytest.mark.parametrize("shape", [(80, 30), (30, 90)])
def test_svds(rng, operator, dtype, shape):
    dense = dense_matrix(rng, shape, dtype)
    u, s, vh = linalg.svds(operator(dense), k=3, rng=rng)
    assert_near(np.sort(s)[::-1], np.linalg.svd(dense, compute_uv=False)[:3], dtype)
    assert_near(dense @ vh.conj().T, u * s, dtype)


def test_lsqr(rng, operator, dtype):
    dense, b = dense_matrix(rng, (80, 30), dtype), values(rng, 80, dtype)
    x = linalg.lsqr(operator(dense), b, atol=tolerance(dtype), btol=tolerance(dtype))[0]
    assert_near(x, np.linalg.lstsq(dense, b)[0], dtype)


def test_an_integer_matrix(operator):
    laplacian = sp.diags_array([-1, 2, -1], offsets=[-1, 0, 1], shape=(30, 30), dtype=np.int32)
    x, failed = linalg.cg(operator(laplacian.toarray()), np.ones(30), rtol=1e-12)
    assert failed == 0
    np.testing.assert_allclose(laplacian @ x, 1)
