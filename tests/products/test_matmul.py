import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import (
    DTYPES,
    FORMATS,
    INDEX_DTYPES,
    assert_product,
    awkward_forms,
    dense_matrix,
    in_format,
    values,
    with_index_dtype,
    with_row_lengths,
)

FLOATS = ["float32", "float64"]
KINDS = [*FORMATS, "plan"]
TALL_AND_WIDE = [(16, 1), (8, 1), (4, 1), (1, 4), (1, 8), (1, 16)]
SQUARE = [(side, side) for side in (1, 2, 3, 4, 5, 6, 8)]


def operand(dense, kind):
    return ct.sparse(dense).optimize() if kind == "plan" else in_format(dense, kind)


def product_dtype(a, b):
    result = np.result_type(a, b)
    return np.dtype(f"{result.kind}4") if result.kind in "iu" and result.itemsize < 4 else result


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_pair_of_dtypes(rng, isa, kind, dtype):
    dense = dense_matrix(rng, (24, 39), dtype, density=0.5)
    a = operand(dense, kind)
    for other in DTYPES:
        for shape in [(), (3,)]:
            x, left = values(rng, (39, *shape), other), values(rng, (*shape, 24), other)
            assert (a @ x).dtype == (left @ a).dtype == product_dtype(dtype, other)
            assert_product(a @ x, dense, x)
            assert_product(left @ a, left, dense)
            assert_product(a.T @ left.T, dense.T, left.T)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [*FLOATS, "complex64", "complex128"])
def test_every_width(rng, isa, kind, dtype):
    dense = dense_matrix(rng, (34, 45), dtype)
    a = operand(dense, kind)
    for width in [*range(36), 47, 63, 64, 65, 96, 127, 128, 129, 200, 512]:
        x = values(rng, (45, width), dtype)
        assert_product(a @ x, dense, x)
        assert_product(a @ np.asfortranarray(x), dense, x)


@pytest.mark.parametrize("dtype", [*FLOATS, "complex64", "complex128"])
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("longest", [1, 3, 9, 20, 70, 300, 3000])
def test_every_row_length(rng, isa, dtype, index, longest):
    lengths = rng.integers(0, longest + 1, min(1500, 30_000 // longest))
    lengths[rng.integers(0, len(lengths), 3)] = [1025, 2500, 0]
    matrix = with_row_lengths(rng, lengths, 700, dtype, index)
    a = ct.sparse(matrix)
    for shape in [(), (9,)]:
        x, left = values(rng, (700, *shape), dtype), values(rng, (len(lengths), *shape), dtype)
        assert_product(a @ x, matrix, x)
        assert_product(a.optimize() @ x, matrix, x)
        assert_product(a.T @ left, matrix.T, left)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("index", INDEX_DTYPES)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("density", [0.05, 0.9])
def test_every_index_width(rng, isa, format, index, dtype, density):
    dense = dense_matrix(rng, (50, 150), dtype, density)
    a = with_index_dtype(in_format(dense, format), index)
    for shape in [(150,), (150, 5), (150, 40)]:
        x = values(rng, shape, dtype)
        assert_product(a @ x, dense, x)


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "complex64"])
@pytest.mark.parametrize("block", [*TALL_AND_WIDE, *SQUARE, (2, 3), (12, 24)], ids=str)
def test_every_block_shape(rng, isa, dtype, block):
    dense = dense_matrix(rng, (240, 240), dtype, density=0.02)
    a = in_format(dense, "block_sparse", block)
    for shape in [(240,), (240, 3), (240, 33)]:
        x = values(rng, shape, np.result_type(dtype, np.float32))
        assert_product(a @ x, dense, x)
        assert_product(a.optimize() @ x, dense, x)


@pytest.mark.parametrize("kind", KINDS)
def test_stacks_of_matrices(rng, kind):
    dense = dense_matrix(rng, (4, 6))
    a = operand(dense, kind)
    right, left = values(rng, (2, 3, 6, 5), "f8"), values(rng, (2, 3, 5, 4), "f8")
    assert_product(a @ right, dense, right)
    assert_product(left @ a, left, dense)


def test_sparse_vectors(rng):
    vector = dense_matrix(rng, (9,), density=0.6)
    v = ct.sparse(vector)
    for shape in [(9,), (9, 4), (2, 9, 4)]:
        x = values(rng, shape, "f8")
        assert_product(v @ x, vector, x)
    for shape in [(9,), (4, 9), (2, 4, 9)]:
        x = values(rng, shape, "f8")
        assert_product(x @ v, x, vector)
    assert isinstance(v @ vector, np.float64)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (0, 0), (4, 6)])
def test_nothing_stored_gives_zeros(isa, kind, shape):
    dense = np.zeros(shape, np.float32)
    for x in [np.ones(shape[1], np.float32), np.ones((shape[1], 3)), np.ones((shape[1], 0))]:
        np.testing.assert_array_equal(operand(dense, kind) @ x, dense @ x, strict=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(30,), (30, 1), (30, 16)])
def test_awkward_operands_give_the_same_bits(rng, kind, shape):
    a, x = operand(dense_matrix(rng, (20, 30), "f4"), kind), values(rng, shape, "f4")
    for name, form in awkward_forms(x).items():
        np.testing.assert_array_equal(a @ form, a @ x, err_msg=name, strict=True)
    np.testing.assert_array_equal(a @ np.broadcast_to(x[:1], shape), a @ np.repeat(x[:1], 30, 0))


@pytest.mark.parametrize("format", FORMATS)
def test_a_few_entries_convert_only_the_rows_they_read(rng, format):
    """The operand below would take 2 TB if it were converted whole."""
    columns, weights = 3 << 20, values(rng, 1 << 16, "f4")
    a = ct.SparseTensor.coo(np.array([2.0, 3.0]), [[1, 5], [1, columns - 1]], (2, columns))
    a = a.asformat(format, (2, 3) if format == "block_sparse" else None)
    result = a @ np.broadcast_to(weights, (columns, len(weights)))
    np.testing.assert_allclose(result, np.outer([0, 5], weights.astype("f8")), rtol=1e-15)


def test_small_integers_do_not_wrap():
    a = ct.sparse(np.array([[100, 101, 0], [126, 126, 126]], np.int8))
    assert (a @ np.array([1, 1, 2], np.int8)).tolist() == [201, 504]


def test_float16_sums_in_float32():
    a = ct.sparse(np.ones((1, 4096), np.float16))
    assert (a @ np.ones(4096, np.float16)).tolist() == [4096]


def test_duplicates_of_true_count_once():
    a = ct.SparseTensor.csr(np.ones(256, bool), np.zeros(256, np.int32), [0, 256], (1, 1))
    assert (a @ np.array([True])).tolist() == [True]
    assert (a @ np.array([1.5])).tolist() == [1.5]


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "plan"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("density", [0.03, 0.6])
@pytest.mark.parametrize("pattern_only", [False, True])
def test_nan_and_inf_reach_only_their_own_rows(rng, isa, kind, dtype, density, pattern_only):
    dense = abs(dense_matrix(rng, (77, 120), dtype, density))
    dense = np.sign(dense) if pattern_only else dense
    a = operand(dense, kind)
    for column in [0, 1, 60, 119]:
        for poison in [np.nan, np.inf]:
            for shape in [(120,), (120, 3), (120, 24)]:
                x = np.ones(shape, dtype)
                x[column] = poison
                result, touched = a @ x, dense[:, column] != 0
                np.testing.assert_array_equal(result[touched], poison)
                assert np.isfinite(result[~touched]).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_inf_values_reach_only_their_own_rows(rng, isa, dtype):
    dense = dense_matrix(rng, (40, 200), dtype, 0.02) + np.eye(40, 200, dtype=dtype)
    dense[20:] = 1.5
    dense[[7, 30], 0] = np.inf, np.nan
    for a in [ct.sparse(dense), ct.sparse(dense[:20]), ct.sparse(dense).optimize()]:
        result = a @ np.ones(200, dtype)
        assert np.flatnonzero(~np.isfinite(result)).tolist() == [7, 30][: len(result) // 20]


@pytest.mark.parametrize("stored", ["float32", "float64", "int16"])
@pytest.mark.parametrize("width", [1, 12])
@pytest.mark.parametrize("longest", [6, 150])
def test_bits_do_not_depend_on_the_thread_count(rng, isa, stored, width, longest):
    lengths = rng.integers(0, longest, 200_000 // longest)
    lengths[[5, -1]] = 300_000, 140_000
    matrix = with_row_lengths(rng, lengths, 3000, stored)
    a = ct.sparse(matrix)
    dtype = np.result_type(stored, np.float32)
    x, left = values(rng, (3000, width), dtype), values(rng, (len(lengths), width), dtype)
    coo, plan = ct.sparse(matrix.tocoo()), a.optimize()
    results = []
    for threads in [1, 2, 3, 7]:
        ct.set_num_threads(threads)
        results.append([a @ x, coo @ x, plan @ x, a.optimize() @ x, a.T @ left])
    for result in results[0][:4]:
        assert_product(result, matrix, x)
    assert_product(results[0][4], matrix.T, left)
    for others in results[1:]:
        assert [y.tobytes() for y in others] == [y.tobytes() for y in results[0]]


def test_lists_and_scipy_operands():
    a = ct.sparse(np.array([[1, 0], [2, 3]], np.float32))
    np.testing.assert_array_equal(a @ [1.0, 2.0], np.float32([1, 8]), strict=True)
    assert ([1.0, 2.0] @ a).tolist() == [5, 6]
    assert (a @ sp.eye_array(2)).toarray().tolist() == [[1, 0], [2, 3]]


def test_a_tensor_operand_gives_a_tensor():
    a, x = ct.sparse(np.array([[1.0, 0], [2, 3]])), ct.Tensor([1.0, 2.0])
    for result, expected in [(a @ x, [1, 8]), (x @ a, [5, 6]), (x @ a.optimize(), [5, 6])]:
        assert isinstance(result, ct.Tensor)
        assert result.tolist() == expected


def test_sparse_operands_of_either_rank(rng):
    dense, vector = dense_matrix(rng, (5, 5), "i4", 0.6), np.int32([1, 0, 2, 0, -1])
    a, v = ct.sparse(dense), ct.sparse(vector)
    np.testing.assert_array_equal((a @ v).toarray(), dense @ vector, strict=True)
    np.testing.assert_array_equal((v @ a).toarray(), vector @ dense, strict=True)
    np.testing.assert_array_equal((a.optimize() @ a.optimize()).toarray(), dense @ dense)
    assert v @ v == 6
    assert v @ ct.sparse(np.int32([0, 1, 0, 0, 0])) == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a @ np.ones(4), ValueError, r"\(2, 3\) and \(4,\).* 3 and 4"),
        (lambda a: np.ones((5, 3)) @ a, ValueError, r"\(5, 3\) and \(2, 3\)"),
        (lambda a: a @ a, ValueError, r"\(2, 3\) and \(2, 3\)"),
        (lambda a: a @ 2.0, ValueError, "1 axis or more"),
        (lambda a: a @ np.array(["a", "b", "c"]), TypeError, "dense operand"),
        (lambda a: a @ None, TypeError, "unsupported operand"),
        (lambda a: ct.sparse(np.ones((2, 2, 2))) @ np.ones(2), ValueError, "1 or 2 axes"),
    ],
)
def test_bad_operands(call, error, message):
    with pytest.raises(error, match=message):
        call(ct.sparse(np.ones((2, 3))))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "block_sparse", "plan"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_widened_product_is_exact_or_refused(form, dtype, shape):
    top, limit = np.iinfo(dtype).max, np.iinfo("uint32" if dtype[0] == "u" else "int32").max

    def product(terms):
        a = ct.sparse(np.full((2, terms), top, dtype))
        block = (1, 1) if form == "block_sparse" else None
        a = a.optimize() if form == "plan" else a.asformat(form, block)
        return a @ np.full((terms, *shape), top, dtype)

    fitting = limit // top**2
    np.testing.assert_array_equal(product(fitting), np.full((2, *shape), fitting * top**2))
    with pytest.raises(OverflowError, match="int64"):
        product(fitting + 1)


def test_scaling_a_widened_product_is_exact_or_refused():
    a, x = ct.sparse(np.array([[200, 100]], np.uint8)), np.array([2, 1], np.uint8)
    assert ct.spmv(a, x, out=np.array([700], np.uint32), alpha=-1, beta=1).tolist() == [200]
    for alpha in (-1, 2**30, 2**32 + 1):
        with pytest.raises(OverflowError):
            ct.spmv(a, x, alpha=alpha)
