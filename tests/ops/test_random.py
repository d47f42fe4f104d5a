import itertools
from collections import Counter

import numpy as np
import pytest

import ctensor as ct
from matrices import DTYPES, FORMATS


def assert_uniform(samples):
    """Kolmogorov's test on [0, 1], at the 0.1% level."""
    ranks = (np.arange(len(samples)) + 0.5) / len(samples)
    assert abs(np.sort(samples) - ranks).max() < 1.95 / len(samples) ** 0.5


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("density", [0, 0.001, 0.1, 0.5, 0.97, 1])
def test_the_count_is_exact(format, density):
    A = ct.random((70, 90), density, format=format, seed=1)
    assert (A.format, A.shape, A.dtype) == (format, (70, 90), np.float32)
    assert A.nnz == np.count_nonzero(A.toarray()) == round(density * 6300)


@pytest.mark.parametrize("shape", [(50,), (0, 3), (3, 0), (4, 5, 6), (2, 3, 1, 4, 5)])
def test_coo_takes_any_rank(shape):
    A = ct.random(shape, 0.7, format="coo", seed=2)
    assert A.shape == shape
    assert np.count_nonzero(A.toarray()) == round(0.7 * np.prod(shape))


def test_entries_are_sorted_and_distinct_for_every_seed():
    for seed in range(300):
        at = ct.random(200, 0.3, format="coo", seed=seed).indices["coo_indices"][:, 0]
        assert len(at) == 60
        assert np.all(np.diff(at) > 0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values_fill_their_range_and_none_is_zero(dtype):
    values = ct.random((200, 200), 1, dtype=dtype, seed=3).values
    assert values.dtype == dtype
    if dtype.kind in "fc":
        parts = values.view(values.real.dtype).astype(np.float64)
        assert 0 < parts.min() < parts.max() <= 1
        assert_uniform(parts)
    else:
        assert set(values.tolist()) == ({True} if dtype.kind == "b" else set(range(1, 101)))


@pytest.mark.parametrize("count", [1, 3, 6])
def test_every_choice_of_positions_is_equally_likely(count):
    draws = (ct.random(7, count / 7, format="coo", seed=seed) for seed in range(4000))
    seen = Counter(tuple(A.indices["coo_indices"][:, 0].tolist()) for A in draws)
    assert set(seen) == set(itertools.combinations(range(7), count))
    mean = 4000 / len(seen)
    assert all(abs(times - mean) < 4 * mean**0.5 for times in seen.values())


def test_a_huge_shape_costs_only_its_entries():
    A = ct.random((2**20, 2**21, 2**21), 5000 / 2**62, format="coo", seed=4)
    assert A.nnz == 5000
    for coordinates, side in zip(A.indices["coo_indices"].T, A.shape, strict=True):
        assert_uniform(coordinates / side)
    assert ct.random((2, 2**50), 2**-48, seed=4).nnz == 8


def test_a_seed_gives_the_same_tensor_on_every_machine():
    A = ct.random((1000, 1000), 3e-6, format="coo", dtype="int32", seed=2024)
    assert A.indices["coo_indices"].tolist() == [[149, 317], [306, 904], [564, 253]]
    assert A.values.tolist() == [63, 12, 100]


def test_positions_do_not_depend_on_format_dtype_or_threads():
    expected = ct.random((400, 500), 0.4, seed=5).toarray()
    ct.set_num_threads(3)
    for format in FORMATS:
        actual = ct.random((400, 500), 0.4, format=format, seed=5).toarray()
        np.testing.assert_array_equal(actual, expected)
    flags = ct.random((400, 500), 0.4, dtype=bool, seed=5).toarray()
    np.testing.assert_array_equal(flags, expected != 0)


def test_other_seeds():
    def draw(seed):
        return ct.random((30, 30), 0.2, seed=seed).toarray().tobytes()

    generator = np.random.default_rng(1)
    assert draw(generator) == draw(np.random.default_rng(1)) != draw(generator)
    assert draw(None) != draw(None)
    assert draw(np.uint8(7)) == draw(7) != draw(2**64 - 1)


def test_blocks_are_drawn_whole():
    A = ct.random((40, 60), 0.25, format="block_sparse", block_shape=(2, 3), seed=6)
    per_block = (A.toarray() != 0).reshape(20, 2, 20, 3).sum(axis=(1, 3))
    assert A.block_shape == (2, 3)
    assert Counter(per_block.flat) == {6: 100, 0: 300}


BLOCKS = {"format": "block_sparse"}


@pytest.mark.parametrize(
    ("shape", "density", "options", "error", "message"),
    [
        ((3, 3), 5, {}, ValueError, "density must be from 0 to 1, not 5"),
        ((3, 3), -0.1, {}, ValueError, "not -0.1"),
        ((3, 3), float("nan"), {}, ValueError, "not nan"),
        ((3, 3), "0.5", {}, TypeError, "density must be a number"),
        ((3, 3), 10**400, {}, OverflowError, "too large"),
        ((), 0.5, {"format": "coo"}, ValueError, "at least one axis"),
        ((3, -3), 0.5, {}, ValueError, "-3"),
        ((3, 3, 3), 0.5, {}, ValueError, r"\(3, 3, 3\); format='coo' takes any"),
        ((3, 3), 0.5, {"seed": -1}, ValueError, "seed must be from 0 to .*, not -1"),
        ((3, 3), 0.5, {"seed": 1.5}, TypeError, "seed must be an integer"),
        ((3, 3), 0.5, {"block_shape": (1, 1)}, ValueError, "goes with format='block_sparse'"),
        ((3, 3), 0.5, {**BLOCKS, "block_shape": (2, 1)}, ValueError, r"\(2, 1\)"),
        ((3, 3), 0.5, {**BLOCKS, "block_shape": (0, 1)}, ValueError, r"\(0, 1\)"),
        ((3, 3), 0.5, {**BLOCKS, "block_shape": (1,)}, ValueError, "two sides"),
        ((3, 3), 0.5, {**BLOCKS, "block_shape": "ab"}, TypeError, "shape"),
        ((2**40, 2**40), 1e-22, {"format": "coo"}, OverflowError, "overflows"),
        ((10**7, 10**7), 0.5, {}, MemoryError, "cannot allocate"),
    ],
)
def test_bad_arguments(shape, density, options, error, message):
    with pytest.raises(error, match=message):
        ct.random(shape, density, **options)
