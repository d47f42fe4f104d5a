import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import DTYPES, dense_matrix
from operands import assert_is, forms, scrambled


def best_by_sorting(product, k, threshold=None, excluded=False):
    counts = (product != 0) & ~np.asarray(excluded)
    if threshold is not None:
        counts &= product > threshold
    best = np.zeros_like(product)
    for row, scores in enumerate(product):
        # A stable sort of the reversed row, reversed, puts the first of equals first.
        columns = np.flatnonzero(counts[row])[::-1]
        columns = columns[np.argsort(scores[columns], kind="stable")][::-1][:k]
        best[row, columns] = scores[columns]
    return best


def whole_numbers(rng, shape, dtype, density):
    """Values whose sums are exact in any order, and often equal."""
    return (
        dense_matrix(rng, shape, "i1", density)
        if np.dtype(dtype).kind in "ifc"
        else dense_matrix(rng, shape, "u1", density)
    ).astype(dtype)


def words(rng, rows, dtype, lowest=1):
    """Documents over a vocabulary that runs from words in every row to words in a few."""
    present = rng.random((rows, 120)) < 1.5 / np.arange(1, 121) ** 1.2
    return (present * rng.integers(lowest, 9, present.shape)).astype(dtype)


def test_every_pair_of_forms(rng):
    x, y = whole_numbers(rng, (6, 8), "i8", 0.5), whole_numbers(rng, (8, 10), "i8", 0.5)
    for a in forms(rng, x):
        for b in [*forms(rng, y), ct.sparse(y).optimize(), sp.csc_array(y)]:
            assert_is(ct.matmul_top_k(a, b, 3), best_by_sorting(x @ y, 3))


@pytest.mark.parametrize("left", DTYPES)
def test_every_pair_of_dtypes(rng, left):
    for right in DTYPES:
        x, y = whole_numbers(rng, (5, 7), left, 0.5), whole_numbers(rng, (7, 90), right, 0.5)
        a, b = scrambled(rng, x, "csr"), scrambled(rng, y, "csc")
        for operand in (b, b.optimize()):
            assert_is(ct.matmul_top_k(a, operand, 4), best_by_sorting((a @ b).toarray(), 4))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize("lowest", [1, -8])
def test_searches_that_skip_work(rng, dtype, lowest):
    """Wide enough for several blocks, with common words that are only added where they matter."""
    documents = words(rng, 9001, dtype, lowest)
    queries = np.concatenate([documents[:40], -documents[40:45], documents[45:60]])
    queries[45:, :60] = 0  # rare words alone, whose columns are listed
    product, seen = queries @ documents.T, rng.random((60, 9001)) < 0.2
    a, b = ct.sparse(queries), ct.sparse(documents).T
    for k, threshold, excluded in [
        (1, None, False),
        (10, None, seen),
        (70, 60, False),
        (None, 99.5, seen),
        (5, -3, False),
    ]:
        expected = best_by_sorting(product, k, threshold, excluded)
        exclude = None if excluded is False else ct.sparse(excluded)
        for operand in (b, b.optimize()):
            found = ct.matmul_top_k(a, operand, k, threshold=threshold, exclude=exclude)
            np.testing.assert_array_equal(found.toarray(), expected, strict=True)
            assert found.nnz == np.count_nonzero(expected)


@pytest.mark.parametrize("scale", [1e-18, 1, 1e17])
def test_bounds_hold_for_rounded_sums_at_any_scale(rng, scale):
    documents = words(rng, 3000, "f4") * rng.random((3000, 120), "f4") * np.float32(scale)
    found = ct.matmul_top_k(ct.sparse(documents[:50]), ct.sparse(documents).T.optimize(), 10)
    product = documents[:50].astype("f8") @ documents.T.astype("f8")
    ids, scores = found.to_padded(ranked=True)
    np.testing.assert_allclose(scores, -np.sort(-product)[:, :10], rtol=1e-5)
    np.testing.assert_allclose(scores, np.take_along_axis(product, ids, 1), rtol=1e-5)


@pytest.mark.usefixtures("isa")
def test_nan_and_infinity_reach_only_where_they_do_in_the_product(rng):
    documents, queries = words(rng, 500, "f4", -8), words(rng, 30, "f4", -8)
    for values, count in [(documents, 12), (queries, 12)]:
        places = rng.integers(len(values), size=count), rng.integers(8, size=count)
        values[places] = np.resize([np.nan, np.inf, -np.inf], count)
    a, b = ct.sparse(queries), ct.sparse(documents).T
    product = (sp.csr_array(queries) @ sp.csr_array(documents).T).toarray()
    for operand in (b, b.optimize()):
        for k, threshold in [(3, None), (20, None), (None, None), (20, 0), (None, -np.inf)]:
            found = ct.matmul_top_k(a, operand, k, threshold=threshold)
            assert_is(found, best_by_sorting(product, k, threshold))


def test_one_query_at_a_time_against_a_wide_matrix(rng):
    """Such a query gets a window of sums that is narrower than the product."""
    b = sp.random_array((50, 200_000), density=0.003, rng=rng, format="csr")
    b.data = rng.integers(-4, 9, b.nnz).astype("f8")
    plan = ct.sparse(b).optimize()
    for query in whole_numbers(rng, (8, 50), "f8", 0.1):
        seen = rng.random(200_000) < 0.3
        found = ct.matmul_top_k(ct.sparse(query), plan, 7, exclude=ct.sparse(seen))
        assert_is(found, best_by_sorting(query[None] @ b, 7, None, seen[None])[0])


@pytest.mark.parametrize("seed", range(40))
def test_random_searches_and_masks_agree_with_the_whole_product(seed):
    rng = np.random.default_rng(seed)
    m, n, p = (int(rng.choice(sides)) for sides in ([1, 9, 70], [1, 12, 40], [3, 300, 5000]))
    dtype, (left, right) = (
        rng.choice(["f4", "f8", "i2", "i8", "c8"]),
        rng.choice(["csr", "csc", "coo"], 2),
    )
    x = whole_numbers(rng, (m, n), dtype, rng.random())
    y = whole_numbers(rng, (n, p), dtype, 1) * (rng.random((n, p)) < rng.random((n, 1)) ** 6)
    a, b = scrambled(rng, x, left), scrambled(rng, y, right)
    product, places = a @ b, rng.random((m, p)) < rng.random() ** 4
    np.testing.assert_array_equal(product.toarray(), x.astype(product.dtype) @ y)
    k, mask = int(rng.choice([1, 10, 400])), ct.sparse(places)
    for operand in (b, b.optimize()):
        assert ct.matmul_top_k(a, operand, k) == ct.top_k(product, k)
        assert ct.matmul_top_k(a, operand, k, exclude=mask) == ct.top_k(product * ~places, k)
        assert ct.matmul_masked(a, operand, mask) == product * places


def test_the_same_bits_on_any_threads(rng):
    documents = ct.normalize(ct.sparse(words(rng, 2000, "f4")))
    results = []
    for threads in (1, 2, 5):
        ct.set_num_threads(threads)
        results.append(ct.matmul_top_k(documents, documents.T, None, threshold=0.9))
    assert results[0].nnz > 10_000
    assert all(result.equals(results[0]) for result in results)


def test_a_stored_zero_excludes_its_place():
    ones = ct.sparse(np.ones((1, 3)))
    exclude = ct.SparseTensor.coo([0, 1, -1], [[0, 0], [0, 1], [0, 1]], (1, 3))
    assert ct.matmul_top_k(ones[:, :1], ones, 1, exclude=exclude).toarray().tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("values", "threshold"),
    [
        *(
            (np.int64([2**62, 2**62 + 1, 2**62 + 2, -(2**63)]), t)
            for t in (2**62 + 1, -(2**63), -(2**63) - 1, 2**63, 10**30)
        ),
        *((np.uint64([2**64 - 1, 2**64 - 2, 1]), t) for t in (2**64 - 2, np.uint64(2**64 - 2), -1)),
        *((np.int32([-3, -2, 2, 3]), t) for t in (2.5, -2.5, 2, np.inf, -np.inf, 2**40)),
        *((np.array([0.1, 0.3, 0.5], dtype), 0.3) for dtype in ("f2", "f4", "f8")),
        *((np.array([True, False]), t) for t in (0, 0.5, 1)),
    ],
)
def test_a_threshold_compares_as_numpy_does(values, threshold):
    one, row = ct.sparse(np.ones((1, 1), values.dtype)), ct.sparse(values[None])
    found = ct.matmul_top_k(one, row, None, threshold=threshold)
    assert found.values.tolist() == values[values > threshold].tolist()


def test_small_integers_are_exact_or_refused():
    counts = ct.sparse(np.array([[60_000, 1]] * 3, np.uint16))
    assert ct.matmul_top_k(counts.T[1:], counts, 1).values.tolist() == [180_000]
    with pytest.raises(OverflowError, match="10800000000"):
        ct.matmul_top_k(counts.T, counts, 1)


def test_vast_shapes():
    side = 2**40
    a = ct.SparseTensor.coo([1.0, 1.0], [[side - 1, 5], [side - 1, side - 3]], (side, side))
    b = ct.SparseTensor.coo([2.0] * 3, [[5, side - 2], [side - 3, 9], [side - 3, 7]], (side, side))
    exclude = ct.SparseTensor.coo([1, 1], [[side - 1, 7], [3, 9]], (side, side))
    found = ct.matmul_top_k(a, b, 1, exclude=exclude)
    assert found == ct.SparseTensor.coo([2.0], [[side - 1, 9]], (side, side))


@pytest.mark.parametrize(("m", "n", "p"), [(0, 3, 4), (3, 0, 4), (3, 4, 0), (3, 4, 5)])
@pytest.mark.parametrize("k", [0, 2, 10**30, None])
def test_empty_operands_and_any_k(m, n, p, k):
    x, y = np.ones((m, n)), np.ones((n, p))
    for b in (ct.sparse(y), ct.sparse(y).optimize()):
        assert_is(ct.matmul_top_k(ct.sparse(x), b, k), best_by_sorting(x @ y, k))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda a: ct.matmul_top_k(a, a, 1), ValueError, r"\(2, 3\).*\(2, 3\).*pass B.T"),
        (lambda a: ct.matmul_top_k(a, a[0], 1), ValueError, "B must be a matrix"),
        (lambda a: ct.matmul_top_k(a.reshape((1, 2, 3)), a.T, 1), ValueError, "A must be a matrix"),
        (lambda a: ct.matmul_top_k(a, np.ones((3, 2)), 1), TypeError, "B must be sparse"),
        (lambda a: ct.matmul_top_k(a, a.T, -1), ValueError, "k must be at least 0, not -1"),
        (lambda a: ct.matmul_top_k(a, a.T, 1.5), TypeError, "k must be an integer or None"),
        (lambda a: ct.matmul_top_k(a, a.T, np.arange(2)), TypeError, "k must be an integer"),
        (lambda a: ct.matmul_top_k(a, a.T, 1, threshold=np.ones(2)), TypeError, "threshold must"),
        (lambda a: ct.matmul_top_k(a, a.T, 1, threshold=np.nan), ValueError, "threshold.*NaN"),
        (lambda a: ct.matmul_top_k(a, a.T, 1, threshold="1"), TypeError, "threshold must be"),
        (lambda a: ct.matmul_top_k(a * 1j, a.T, 1, threshold=0), TypeError, "threshold needs"),
        (lambda a: ct.matmul_top_k(a, a.T, 1, exclude=a), ValueError, r"exclude.*shape \(2, 2\)"),
        (lambda a: ct.matmul_top_k(a, a.T, 1, exclude=[0]), TypeError, "exclude must be sparse"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(ct.sparse(np.ones((2, 3))))
