import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

import ctensor as ct
from ctensor.testing import assert_close, assert_equal
from ctensor.testing.strategies import sparse_tensors
from matrices import in_format

KINDS = {
    "csr": ct.sparse,
    "blocks": lambda dense: in_format(dense, "block_sparse", (1, 3)),
    "Tensor": ct.Tensor,
    "ndarray": np.asarray,
    "big-endian": lambda dense: dense.astype(">f8"),
    "list": np.ndarray.tolist,
    "csc_array": sp.csc_array,
    "lil_matrix": sp.lil_matrix,
}


def failure(check, *args, **kwargs):
    with pytest.raises(AssertionError) as caught:
        check(*args, **kwargs)
    return str(caught.value).splitlines()


@pytest.mark.parametrize("left", KINDS.values(), ids=KINDS)
def test_any_mix(left):
    dense = np.array([[0, 1.5, np.nan], [np.inf, 0, 0]])
    other = np.array([[7, 1.5, np.nan], [np.inf, 0, 0]])
    for right in KINDS.values():
        assert_equal(left(dense), right(dense))
        assert failure(assert_equal, left(dense), right(other)) == [
            "1 of 6 elements differ",
            "at      actual  expected  difference",
            "(0, 0)  0.0     7.0       7",
        ]


@given(sparse_tensors(elements=st.floats(width=16), dtype=st.sampled_from(["f2", "f4", "c16"])))
def test_any_values_equal_their_dense_form(A):
    assert_equal(A, A.toarray())


@given(st.data())
def test_the_verdict_and_count_are_numpys(data):
    A = data.draw(sparse_tensors())
    B = data.draw(sparse_tensors(A.shape))
    wrong = np.count_nonzero(A.toarray() != B.toarray())
    if wrong:
        assert failure(assert_equal, A, B)[0].startswith(f"{wrong} of ")
    else:
        assert_equal(A, B)


def test_the_worst_come_first():
    actual = np.arange(100.0).reshape(10, 10)
    expected = actual + np.diag([1, 9, 2, 8, 3, 7, 0, 0, 1e-9, np.nan])
    assert failure(assert_close, ct.sparse(actual), expected) == [
        "7 of 100 elements differ by more than rtol=1e-07, atol=1e-12",
        "at      actual  expected  difference",
        "(9, 9)  99.0    nan       nan",
        "(1, 1)  11.0    20.0      9",
        "(3, 3)  33.0    41.0      8",
        "(5, 5)  55.0    62.0      7",
        "(4, 4)  44.0    47.0      3",
        "... and 2 more",
    ]


def test_nothing_turns_dense():
    shape, far = (2**40, 2**40), 2**40 - 1
    A = ct.SparseTensor.coo([1.0, 2.0, 0.0, 4.0], [[far, 5], [3, far], [9, 9], [far, 5]], shape)
    assert_equal(A, sp.coo_array(([2.0, 5.0], ([3, far], [far, 5])), shape))
    lines = failure(assert_equal, A, ct.SparseTensor.coo([2.0], [[3, far]], shape))
    assert lines[2].split() == [f"({far},", "5)", "5.0", "0.0", "5"]


def test_the_arguments_are_left_as_they_were():
    unsorted = sp.csr_array(([2.0, 1.0, 4.0], [1, 0, 1], [0, 3]), (1, 2))
    assert_equal(unsorted, [[1, 6]])
    assert unsorted.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("other", [np.zeros((3, 2)), np.zeros(3), np.zeros((1, 3)), 0])
def test_shapes_never_broadcast(other):
    assert failure(assert_close, ct.sparse(np.zeros((2, 3))), other) == [
        f"shapes differ: actual is (2, 3), expected is {np.shape(other)}"
    ]


@pytest.mark.parametrize(
    ("dtype", "rtol"), [("f2", 2e-3), ("f4", 1e-5), ("c8", 1e-5), ("f8", 1e-7)]
)
def test_default_tolerances_follow_the_less_precise_side(dtype, rtol):
    coarse = ct.sparse(np.array([[1024]], dtype))
    assert_close(coarse, [[1024 * (1 + rtol / 2)]])
    assert_close([[1024 * (1 + rtol / 2)]], coarse)
    assert failure(assert_close, coarse, [[1024 * (1 + rtol * 2)]])


def test_given_tolerances():
    assert_close([100], [110], rtol=0.1)
    assert_close(ct.sparse(np.array([0.0, 1e-3])), [1e-3, 0], atol=1e-3)
    assert failure(assert_close, [110], [100], 0.095, 0)
    assert failure(assert_close, [10**9], [10**9 + 1])


@pytest.mark.parametrize(
    ("left", "right", "difference"),
    [
        (np.int64(2**62), np.int64(2**62 + 1), "1"),
        (np.uint64(2**64 - 1), np.int64(-1), "1.84e+19"),
        (np.uint8(1), np.uint8(2), "1"),
        (np.int8(-128), np.int8(127), "255"),
        (np.float16(-60000), np.float16(60000), "1.2e+05"),
        (True, False, "1"),
        (1j, 1, "1.41"),
        (np.inf, -np.inf, "inf"),
        (1e308, np.inf, "inf"),
        (np.nan, 0, "nan"),
    ],
)
def test_extreme_values(left, right, difference):
    assert failure(assert_close, left, right)[2].split()[-1] == difference


def test_strings():
    assert_equal(ct.Tensor(["a", ""]), np.array(["a", ""], object))
    assert failure(assert_close, ct.Tensor(["a", "b" * 99]), ["a", "c"])[2].endswith("b...  'c'")
    assert "only one holds strings" in failure(assert_equal, ["1"], ct.sparse(np.ones(1)))[0]


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((None, [1]), TypeError, "actual must be a tensor or an array, not NoneType"),
        (([1], [None]), TypeError, "expected must hold numbers or strings, not object"),
        (([1], [1], -1), ValueError, "rtol must be zero or more, not -1"),
        (([1], [1], 0, np.nan), ValueError, "atol must be zero or more, not nan"),
        (([1], [1], "1"), TypeError, "rtol must be a number or None, not str"),
    ],
)
def test_bad_arguments(args, error, message):
    with pytest.raises(error, match=message):
        assert_close(*args)


def test_values_that_print_alike_get_all_their_digits():
    with pytest.raises(AssertionError, match=r"0\.10000000149011612 +0\.1 "):
        assert_equal(ct.Tensor([0.1]), [0.1])


def test_a_mask_is_not_dropped():
    with pytest.raises(TypeError, match="actual is a masked array"):
        assert_equal(np.ma.masked_equal([1, 2], 2), [1, 2])


def test_other_libraries_dense_arrays():
    assert_equal(torch.tensor(1.0), 1)
    assert_equal(pd.Series(["a"]), ["a"])
