import numpy as np
import pytest
from hypothesis import given

import ctensor as ct
from ctensor.testing.strategies import sparse_tensors, tensors


def test_sparse():
    A = ct.SparseTensor.csr([1.5, 1 / 3, -3e-9], [0, 11, 1], [0, 2, 2, 3], (3, 12), name="w")
    assert repr(A).splitlines() == [
        "<SparseTensor 'w' (3, 12) float32, csr, 3 stored>",
        "  (0, 0)   1.5",
        "  (0, 11)  0.333333",
        "  (2, 1)   -3e-09",
    ]


def test_only_the_first_entries_are_listed():
    A = ct.random((100, 100), 0.5, format="block_sparse", block_shape=(2, 5), seed=0)
    lines = str(A).splitlines()
    assert lines[0] == "<SparseTensor (100, 100) float32, block_sparse 2x5, 5,000 stored>"
    assert lines[9:] == ["  ... and 4,992 more"]


@given(sparse_tensors(canonical=True))
def test_each_listed_entry_is_the_element_at_its_position(A):
    dense = A.toarray()
    lines = [line for line in repr(A).splitlines()[1:] if "..." not in line]
    assert len(lines) == min(A.nnz, 8)
    for line in lines:
        at, value = line.rsplit(maxsplit=1)
        assert dense[eval(at)] == eval(value)


def test_wide_coordinates_and_integers_keep_every_digit():
    A = ct.SparseTensor.coo([2**62 + 1], [[2**40 - 1, 5]], (2**40, 2**40))
    assert repr(A).endswith(f"({2**40 - 1}, 5)  {2**62 + 1}")


def test_a_name_stays_on_one_short_line():
    A = ct.SparseTensor.coo([1], [0], (1,), name="a\n\x1b" + "b" * 500)
    heading = repr(A).splitlines()[0]
    assert heading.startswith(r"<SparseTensor 'a\n\x1bbb")
    assert heading.endswith("...' (1,) int64, coo, 1 stored>")


def test_dense():
    t = ct.Tensor([[1, 2], [3, 4]], name="x")
    assert repr(t) == "<Tensor 'x' (2, 2) int64, row-major>\n[[1, 2],\n [3, 4]]"
    assert repr(ct.Tensor(["a", "b" * 99])).endswith(f"string, row-major>\n['a', '{'b' * 56}...]")


@pytest.mark.parametrize(
    ("array", "layout"),
    [
        (np.ones((2, 3)).T, "column-major"),
        (np.ones((4, 4))[::2, ::2], "strided"),
        (np.ones(3, ">f8"), "row-major, big-endian"),
    ],
)
def test_dense_layouts(array, layout):
    assert f"float64, {layout}>" in repr(ct.Tensor(array))


@given(tensors() | tensors(dtype="string"))
def test_every_dense_tensor_has_a_repr(t):
    assert repr(t).startswith(f"<Tensor {t.shape} ")
