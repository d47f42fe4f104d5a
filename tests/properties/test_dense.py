"""Tensor against the ndarray that it holds."""

import copy
import operator
import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import ctensor as ct
from ctensor.testing.strategies import tensors
from properties.model import Case, check, dtypes

any_dense = tensors() | tensors(dtype="string")


def assert_same(actual, expected):
    assert isinstance(actual, ct.Tensor)
    assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist())


@given(any_dense)
def test_copies_and_views(t):
    array = t.numpy()
    for other in (t.copy(), copy.deepcopy(t), pickle.loads(pickle.dumps(t)), ct.Tensor(t)):
        assert_same(other, array)
        assert t.equals(other)
    assert_same(t.T, array.T)
    assert_same(t.reshape((1, t.size)), array.reshape(1, array.size))
    assert t.flat_data.tolist() == array.ravel().tolist()


@given(tensors())
def test_through_bytes_and_lists(t):
    order = "F" if t.is_column_major else "C"
    byteorder = "big" if t.is_big_endian else "little"
    data = t.numpy().tobytes(order)
    assert_same(ct.frombuffer(data, t.dtype.name, t.shape, order=order, byteorder=byteorder), t)
    assert_same(ct.Tensor(t.flat_data.tolist(), t.shape, t.dtype.name), t)


@given(any_dense, st.data())
def test_indexing(t, data):
    key = data.draw(basic_indices(t.shape, allow_newaxis=True))
    assert np.asarray(t[key]).tolist() == np.asarray(t.numpy()[key]).tolist()


@given(tensors(), st.data())
def test_arithmetic(t, data):
    other = data.draw(tensors(t.shape[data.draw(st.integers(0, t.ndim)) :], dtype=dtypes))
    functions = [operator.add, operator.sub, operator.mul, operator.truediv, operator.eq, np.hypot]
    function = data.draw(st.sampled_from(functions))
    check(Case(lambda t: function(t, other), lambda a: function(a, other.numpy())), t, t.numpy())
