"""Floats are scaled by the core, which must give what numpy gives."""

import numpy as np
import pytest

import ctensor as ct

FUNCTIONS = [abs, lambda a: a * 0.1, lambda a: -3 * a, lambda a: a / 0.3, lambda a: a * (2**60 + 1)]


@pytest.mark.parametrize("function", [*FUNCTIONS, lambda a: a * np.float64(0.1)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("last", [1, 0, np.nan, np.inf, 1e-45])
def test_the_bits_are_numpys(rng, function, dtype, last):
    ct.set_num_threads(3)
    values = np.append(rng.standard_normal(600_001), last).astype(dtype)
    A = ct.SparseTensor.csr(values, np.arange(len(values)), [0, len(values)], (1, len(values)))
    expected = function(values)
    np.testing.assert_array_equal(function(A).values, expected[expected != 0], strict=True)


def test_overflow_and_underflow_are_reported():
    A = ct.sparse([1e30, 1e-30])
    for factor, fault in (1e10, "overflow"), (1e-10, "underflow"):
        with np.errstate(all="raise"), pytest.raises(FloatingPointError, match=fault):
            A * factor
