"""Each operation by itself, against numpy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctensor.testing.strategies import sparse_tensors
from properties.model import any_tensors, assert_matches, check, densify
from properties.operations import OPERATIONS

TAKE_NAN = [name for name, operation in OPERATIONS.items() if operation.takes_nan]

not_finite = sparse_tensors(
    dtype=st.sampled_from(["f4", "f8", "f2"]),
    elements=st.sampled_from([1, np.nan, np.inf, -np.inf, -0.0, -2]),
)


def check_operation(name, tensors, data):
    operation = OPERATIONS[name]
    A = data.draw(tensors.filter(operation.applies_to))
    with np.errstate(invalid="ignore"):
        dense = densify(A)
        check(operation(data.draw, A), A, dense)
        assert_matches(A, dense)


@pytest.mark.parametrize("name", OPERATIONS)
@settings(max_examples=30)
@given(st.data())
def test_on_any_tensor(name, data):
    check_operation(name, any_tensors(), data)


@pytest.mark.parametrize("name", TAKE_NAN)
@settings(max_examples=12)
@given(st.data())
def test_with_nan_and_infinity(name, data):
    check_operation(name, not_finite, data)
