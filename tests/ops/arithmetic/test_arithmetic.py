import operator as op
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import DTYPES, FORMATS, awkward_forms, dense_matrix, in_format, values
from operands import assert_is, forms, scrambled

UFUNCS = sorted(
    {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature and f.nin <= 2},
    key=lambda f: f.__name__,
)


def outcome(function, *operands):
    with np.errstate(all="ignore"):
        try:
            return function(*operands)
        except (TypeError, ValueError, OverflowError) as error:
            return error


def assert_acts_like_numpy(function, *operands):
    """The result is numpy's, or a refusal if that is not zero where sparse operands are."""
    dense = [x.toarray() if isinstance(x, ct.SparseTensor) else x for x in operands]
    zeros = [d if d is x else np.zeros_like(d) for d, x in zip(dense, operands, strict=True)]
    actual, expected = outcome(function, *operands), outcome(function, *dense)
    at_zero = outcome(function, *zeros)
    if not isinstance(at_zero, Exception) and np.any(at_zero):
        assert isinstance(actual, TypeError)
        assert "toarray()" in str(actual)
    elif isinstance(expected, Exception):
        assert type(actual) is type(expected)
    elif isinstance(expected, tuple):
        for one, wanted in zip(actual, expected, strict=True):
            assert_is(one, wanted)
    else:
        assert_is(actual, expected, rtol=1e-6 if expected.dtype.kind == "c" else 0)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_every_ufunc(rng, ufunc):
    for dtype in ("?", "i2", "f4", "c16"):
        a, b = (scrambled(rng, dense_matrix(rng, (4, 6), dtype, 0.5), "csr") for _ in "ab")
        for operands in [(a,)] if ufunc.nin == 1 else [(a, b), (a, 2), (0, a), (a, -0.5), (3.0, a)]:
            assert_acts_like_numpy(ufunc, *operands)


@pytest.mark.parametrize(
    "function",
    [
        *(op.add, op.sub, op.mul, op.truediv, op.floordiv, op.mod, op.pow, op.and_, op.or_),
        *(op.xor, op.lshift, op.rshift, op.lt, op.le, op.gt, op.ge),
    ],
)
def test_binary_operators(rng, function):
    scalars = [0, 2, -3, 0.5, 1e300, 1e-300, 10**400, 1j, np.inf, np.nan, True, np.float32(2)]
    for dtype in ("?", "u1", "i8", "f2", "f4", "f8"):
        a, b = (ct.sparse(dense_matrix(rng, (4, 6), dtype, 0.5)) for _ in "ab")
        assert_acts_like_numpy(function, a, b)
        for scalar in [*scalars, np.array(2.0)]:
            assert_acts_like_numpy(function, a, scalar)
            assert_acts_like_numpy(function, scalar, a)


@pytest.mark.parametrize("dtype", DTYPES)
def test_unary_operators(rng, dtype):
    for tensor in forms(rng, dense_matrix(rng, (4, 6), dtype)):
        for function in (op.neg, op.pos, abs, op.invert):
            assert_acts_like_numpy(function, tensor)
        assert abs(tensor).format == tensor.format


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8", "c16"])
def test_long_rows_that_overlap_little_or_much(rng, dtype):
    densities = rng.choice([0, 0.02, 0.3, 0.9, 1], (2, 60, 1))
    x, y = (dense_matrix(rng, (60, 150), dtype, density) for density in densities)
    for function in (op.add, op.sub, op.mul):
        assert_is(function(ct.sparse(x), ct.sparse(y)), function(x, y), rtol=1e-15)


@pytest.mark.parametrize("shape", [(6, 8), (0, 3), (9,), (3, 4, 2)])
def test_every_pair_of_forms(rng, shape):
    x, y = (dense_matrix(rng, shape, density=0.5) for _ in "xy")
    for a in forms(rng, x):
        for b in forms(rng, y):
            assert_is(a - b, x - y)
            assert_is(a * b, x * y)
        for same in forms(rng, x):
            assert (a - same).nnz == 0
            assert a == same
            assert (a != same) is False
        np.testing.assert_array_equal(a.toarray(), x)


@pytest.mark.parametrize("left", DTYPES)
def test_every_pair_of_dtypes(rng, left):
    for right in DTYPES:
        a = scrambled(rng, dense_matrix(rng, (4, 6), left, 0.5), "csr")
        b = scrambled(rng, dense_matrix(rng, (4, 6), right, 0.5), "coo")
        for function in (op.add, op.mul):
            assert_acts_like_numpy(function, a, b)


@pytest.mark.parametrize(
    ("shape", "other"),
    [
        *(((4, 6), other) for other in [(6,), (1, 6), (4, 1), (4, 6), (1,), (2, 4, 6)]),
        *[((1, 6), (4, 6)), ((4, 1), (6,)), ((6,), (6,)), ((2, 3, 4), (3, 1)), ((0, 3), (3,))],
    ],
)
def test_broadcasting(rng, shape, other):
    dense, factors = dense_matrix(rng, shape, density=0.6), values(rng, other, "f8")
    for tensor in forms(rng, dense):
        assert_is(tensor * factors, dense * factors)
        assert_is(factors * tensor, dense * factors)
        assert_is(tensor / factors, dense / factors)
        assert_is(np.minimum(tensor, abs(factors)), np.minimum(dense, abs(factors)))
        sparse_factors = factors * (factors > 0)
        assert_is(tensor * ct.sparse(sparse_factors), dense * sparse_factors)
        assert_is(ct.sparse(sparse_factors) * tensor, dense * sparse_factors)
        assert_is(ct.sparse(sparse_factors) - tensor, sparse_factors - dense)
        np.testing.assert_array_equal(tensor.toarray(), dense)


@pytest.mark.parametrize("dtype", DTYPES)
def test_vectors_of_every_dtype_and_layout(rng, dtype):
    dense = dense_matrix(rng, (4, 6), "f4", 0.6)
    for shape in [(6,), (4, 1)]:
        for vector in awkward_forms(values(rng, shape, dtype)).values():
            assert_is(ct.sparse(dense) * vector, dense * vector)


def test_other_kinds_of_operand():
    dense = np.array([[1, 0], [2, 3]], np.float32)
    matrix = ct.sparse(dense)
    assert_is(matrix * [0.5, 2], dense * np.float32([0.5, 2]))
    assert_is(matrix * ct.Tensor([0.5, 2]), dense * np.float32([0.5, 2]))
    assert_is(ct.Tensor([0.5, 2]) * matrix, dense * np.float32([0.5, 2]))
    assert_is(matrix + sp.csr_array(dense), 2 * dense)
    assert_is(sum([matrix, matrix]), 2 * dense)
    assert_is(np.multiply(matrix, 2, dtype="f8"), 2 * dense.astype("f8"))
    for call in (lambda: matrix * "a", lambda: matrix + None, lambda: pow(matrix, 2, 3)):
        with pytest.raises(TypeError):
            call()


def test_scaling_by_an_array_touches_only_nonzero_entries(rng):
    dense = np.array([[1.0, 0], [0, 0], [0, 2]])
    for tensor in forms(rng, dense):
        with warnings.catch_warnings(action="error"):
            assert_is(tensor / dense.sum(axis=1, keepdims=True), np.sign(dense))
            assert_is(tensor * np.array([np.nan, np.inf]), [[np.nan, 0], [0, 0], [0, np.inf]])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "c16"])
def test_infinity_times_an_absent_element_is_nan(dtype):
    a, b = ct.sparse(np.array([[np.inf, 1]], dtype)), ct.sparse(np.array([[0, 2]], dtype))
    assert_acts_like_numpy(op.mul, a, b)
    assert_acts_like_numpy(op.mul, b, a)


def test_a_sparse_row_scales_a_tall_matrix_without_being_repeated():
    tall = ct.SparseTensor.coo([2, 3], [[5, 0], [2**40 - 1, 1]], (2**40, 3))
    product = ct.sparse(np.array([4, 0, 1])) * tall
    assert (product.nnz, product[5, 0]) == (1, 8)


def test_comparisons_store_only_what_is_true():
    assert (ct.sparse(np.array([[1.0, 2, 3]])) > 2).nnz == 1


def test_a_vast_square():
    side = 2**40
    a = ct.SparseTensor.coo([1.0, 2.0], [[side - 1, 2], [5, side - 1]], (side, side))
    total = a + a.T * 3
    assert (total.nnz, total[2, -1], total[5, -1], (a * a).sum()) == (4, 3, 2, 5)
    assert a == a.T.T


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a + 1, TypeError, r"\+. with .* dense; call toarray\(\)"),
        (np.exp, TypeError, r"exp. with .*toarray\(\)"),
        (np.log, TypeError, r"log. with .*toarray\(\)"),
        (lambda a: a / 0, TypeError, "toarray"),
        (lambda a: a / a, TypeError, "toarray"),
        (lambda a: a + np.ones(3), TypeError, "toarray"),
        (lambda a: np.ones(3) / a, TypeError, "toarray"),
        (lambda a: a * np.ones(2), ValueError, r"\(2, 3\) and \(2,\).*vector\[:, None\]"),
        (lambda a: a + a.T, ValueError, r"\(2, 3\) and \(3, 2\) do not broadcast together$"),
        (lambda a: np.abs(a, out=np.ones((2, 3))), TypeError, "takes no out="),
        (lambda a: np.multiply(a, 2, where=False), TypeError, "takes no where="),
        (lambda a: op.iadd(np.ones((2, 3)), a), TypeError, "toarray"),
        (np.add.reduce, TypeError, r"add\.reduce .*sum\(\)"),
        (lambda a: np.vecdot(a, a), TypeError, "NotImplemented"),
        (lambda a: a * np.longdouble(2), TypeError, "must be bool, an integer"),
        (lambda a: a == 0, TypeError, "no scalar"),
        (lambda a: a != 0, TypeError, r"numpy\.not_equal\(A, 0\)"),
        (lambda a: a == np.ones((2, 3)), TypeError, r"no dense array; use A\.equals"),
        (bool, ValueError, r"shape \(2, 3\) is ambiguous"),
        (hash, TypeError, "unhashable"),
    ],
)
def test_refusals(call, error, message):
    with warnings.catch_warnings(action="error"), pytest.raises(error, match=message):
        call(ct.sparse(np.eye(2, 3)))


def test_equals():
    dense = np.array([[1, 0], [0, 2**53 + 1]])
    matrix = ct.sparse(dense)
    for same in (dense, dense.tolist(), sp.coo_array(dense), matrix.astype("u8")):
        assert matrix.equals(same) is True
    nudged = ct.sparse((dense - [[0, 0], [0, 1]]).astype("u8"))
    for other in (nudged, matrix[:1], matrix.reshape(4), dense[::-1], None, "text", 1, np.array(1)):
        assert matrix.equals(other) is False
    assert matrix == sp.csr_array(dense)
    assert matrix != nudged
    assert (matrix == None) is False  # noqa: E711
    nan = ct.sparse(np.array([np.nan]))
    assert not nan.equals(nan)


def test_truth_of_one_element():
    assert ct.sparse(np.array([[2.0]]))
    assert not ct.SparseTensor.coo([1, -1], [[0], [0]], (1,))


def test_many_duplicates_of_true():
    cell = ct.SparseTensor.coo(np.ones(256, bool), np.zeros((256, 2), int), (1, 2))
    assert cell[0, 0] is np.True_
    assert cell.sum() == cell.count_nonzero() == (cell * 1).sum() == (cell @ cell.T).sum() == 1
    assert ct.hstack([cell, [[7]]]).toarray().tolist() == [[1, 0, 7]]


def test_ndarray_on_the_left_of_a_product(rng):
    dense, left = dense_matrix(rng, (4, 6)), rng.random((3, 4))
    np.testing.assert_allclose(left @ ct.sparse(dense), left @ dense)


def test_other_libraries_plain_arrays_are_dense_operands():
    dense = np.array([[3.0, 0, 4], [0, 2, 0]])
    a = ct.sparse(dense)
    assert (a * pd.Series([1, 2, 3])).equals(dense * [1, 2, 3])
    assert a.equals(pd.DataFrame(dense))
    assert not a.equals(np.str_("a"))


def test_numpy_compares_by_value():
    a = ct.sparse([[3.0, 0], [0, 2]])
    assert np.array_equal(a, a.asformat("coo"))
    assert np.array_equal([[3, 0], [0, 2]], a)
    assert not np.array_equal(a, 2 * a)
    assert np.count_nonzero(a, axis=0).tolist() == [1, 1]
    with pytest.raises(TypeError, match="equals"):
        np.array_equiv(a, a)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", ["c8", "f8"])
def test_real_and_imaginary_parts(rng, format, dtype):
    dense = dense_matrix(rng, (4, 6), dtype)
    a = in_format(dense, format)
    np.testing.assert_array_equal(np.real(a).toarray(), dense.real, strict=True)
    np.testing.assert_array_equal(a.imag.toarray(), dense.imag, strict=True)
    assert not np.shares_memory(a.real.values, a.values)


@pytest.mark.parametrize("number", [0.1, 1e300, 0.1j, 3])
@pytest.mark.parametrize("dtype", ["i8", "f8", "c16"])
def test_a_list_beside_doubles_is_not_rounded_to_float32(dtype, number):
    dense = np.ones((1, 1), dtype)
    matrix = ct.sparse(dense)
    assert_is(matrix * [number], dense * [number])
    np.testing.assert_array_equal(matrix @ [number], dense @ [number], strict=True)
    assert (matrix * number).equals([[number]])
    assert (ct.sparse([[1.0]]) * [0.1]).dtype == np.float32


def test_a_comparison_that_keeps_few_entries(rng):
    dense = rng.random((300, 200)) * (rng.random((300, 200)) < 0.3)
    dense[[0, 150, 150], [5, 0, 199]] = 2
    for limit in (1, 3):
        np.testing.assert_array_equal((ct.sparse(dense, "csr") > limit).toarray(), dense > limit)


@pytest.mark.parametrize("repeats", [False, True])
def test_operands_with_the_same_unsorted_entries(repeats):
    columns = [2, 0, 2 if repeats else 1]
    A = ct.SparseTensor.csr([1.0, 2, 3], columns, [0, 3], (1, 3))
    B = A._with_values(np.float32([5, -2, 7]))
    for function in (op.add, op.mul, np.maximum):
        assert_is(function(A, B), function(A.toarray(), B.toarray()))
