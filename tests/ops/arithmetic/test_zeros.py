"""Arithmetic stores no zeros; those that the user stored survive everything else."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import csgraph

import ctensor as ct
from matrices import DTYPES, FORMATS, dense_matrix, in_format
from operands import assert_is, forms

KEEP = np.arange(6) % 2 == 0
ARITHMETIC = {
    "mask of columns": lambda a: a * KEEP,
    "mask of rows": lambda a: KEEP[:, None] * a,
    "times zero": lambda a: a * 0,
    "underflow": lambda a: a * 1e-300 * 1e-300,
    "over infinity": lambda a: a / np.where(KEEP, 1, np.inf),
    "floor division": lambda a: a // 1,
    "trunc": np.trunc,
    "maximum": lambda a: np.maximum(a, 0),
    "modf": lambda a: np.modf(a)[1],
    "difference": lambda a: a - abs(a),
    "comparison": lambda a: a > 0.5,
    "round": np.round,
    "clip": lambda a: np.clip(a, 0, 1),
    "nan_to_num": lambda a: np.nan_to_num(np.sqrt(a)),
    "imag": lambda a: a.imag,
    "real": lambda a: (a * 1j).real,
}


@pytest.mark.parametrize("name", ARITHMETIC)
@np.errstate(invalid="ignore")
def test_arithmetic_stores_no_zeros(rng, name):
    dense = dense_matrix(rng, (6, 6), density=0.5)
    for A in forms(rng, dense):
        result = ARITHMETIC[name](A)
        assert_is(result, ARITHMETIC[name](dense))
        entries = result.values.any(axis=(1, 2)) if result.block_shape else result.values
        assert entries.all()


def test_normalize_stores_no_zeros():
    assert ct.normalize(ct.sparse(np.array([[1e-300, 1e300]]))).values.tolist() == [1]


def test_masked_edges_are_gone_for_csgraph():
    ring = sp.csr_array(np.roll(np.eye(6), 1, axis=1))
    masked = ct.sparse(ring) * KEEP * KEEP[:, None]
    assert csgraph.connected_components(masked.to_scipy())[0] == 6


@pytest.mark.parametrize("format", FORMATS)
def test_stored_zeros_survive(format):
    A = ct.SparseTensor.coo([0.0, 2, 0], [[0, 0], [0, 1], [1, 1]], (2, 2)).asformat(format)
    kept = [A.asformat(other) for other in FORMATS]
    kept += [A.astype("i1"), A.copy(), A.T, A.tocoo(), A.reshape(-1), A[::-1], A[:, [1, 0]]]
    assert [B.nnz for B in kept] == [3] * len(kept)
    assert ct.hstack([A, A]).nnz == ct.vstack([A, A]).nnz == 6
    assert A.with_diagonal(5, k=1).nnz == 3


@pytest.mark.parametrize("dtype", DTYPES)
def test_drop_zeros(rng, dtype):
    for shape in [(6, 8), (9,), (2, 3, 4), (0, 2)]:
        dense = dense_matrix(rng, shape, dtype)
        for A in forms(rng, dense):
            result = A.drop_zeros()
            assert_is(result, dense)
            assert result.format == ("csr" if A.block_shape else A.format)
            in_order = dense.T if result.format == "csc" else dense
            np.testing.assert_array_equal(result.values, in_order[in_order != 0])
            assert not np.shares_memory(result.values, A.values)


def test_drop_zeros_drops_duplicates_that_cancel_and_keeps_nan():
    A = ct.SparseTensor.coo([1, np.nan, -1], [0, 1, 0], (2, 2))
    assert A.drop_zeros().indices["coo_indices"].tolist() == [[0, 1]]


@pytest.mark.parametrize("format", ["csr", "csc", "block_sparse"])
@pytest.mark.parametrize("name", ["sum", "mean", "var", "max", "count_nonzero", "any", "argmin"])
def test_reductions_notice_that_the_owner_dropped_entries(format, name):
    source = in_format(np.arange(1.0, 7).reshape(2, 3), format, (1, 1))
    S = source.to_scipy().copy()
    S.data[:2] = 0
    A = ct.sparse(S)
    S.eliminate_zeros()
    with pytest.raises(ValueError, match="overwritten"):
        getattr(A, name)()
