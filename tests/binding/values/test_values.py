"""Python values and arrays on their way into a Tensor: shapes, dtypes and what fits."""

import array
import collections
import decimal
import enum
import fractions

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis.extra import numpy as hnp

import ctensor as ct

TEXT = np.dtypes.StringDType()
INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


class Colour(enum.IntEnum):
    RED = 3


def nested(depth, leaf=1):
    for _ in range(depth):
        leaf = [leaf]
    return leaf


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([True, False], "bool"),
        ([True, 2], "int64"),
        ([1, 2.5], "float32"),
        ([[1], [2.5]], "float32"),
        ([2**70, 0.5], "float32"),
        ([1, 2j], "complex64"),
        (["a", "é\0"], TEXT),
        ("text", TEXT),
        (7, "int64"),
        ([], "float32"),
        ([[], []], "float32"),
        ((range(2), collections.deque([4, 5])), "int64"),
        ([fractions.Fraction(1, 2), decimal.Decimal("1.5")], "float32"),
        ([Colour.RED], "int64"),
        (np.float64(0.1), "float64"),
        ([np.int8(1), np.int16(2)], "int16"),
        ([np.int8(1), 300], "int64"),
        ([np.int64(1), 2.5], "float32"),
        ([np.float16(1), 2], "float16"),
        ([np.uint64(2**64 - 1), 1], "uint64"),
        ([np.True_, np.complex128(1j)], "complex128"),
        ([np.str_("a")], TEXT),
        ([np.arange(2.0), [2, 3]], "float64"),
        ([ct.Tensor.int32([1, 2]), np.array([3, 4], ">i2")], "int32"),
        ([np.array(["a", "bc"]), ["d", "e"]], TEXT),
        (np.array([["a"], ["b"]], object), TEXT),
        (np.array([1, 2.5], object), "float32"),
        ([np.zeros((0, 3), "u1")], "uint8"),
        ([np.zeros(0, "U1")], TEXT),
    ],
)
def test_inference(data, dtype):
    tensor, expected = ct.Tensor(data), np.array(data, dtype)
    assert (tensor.dtype, tensor.shape) == (expected.dtype, expected.shape)
    assert tensor.tolist() == expected.tolist()


@given(
    hnp.arrays(
        hnp.integer_dtypes() | hnp.floating_dtypes() | hnp.complex_number_dtypes(),
        hnp.array_shapes(min_dims=0),
    )
)
def test_lists_round_trip(expected):
    tensor = ct.Tensor(expected.tolist(), dtype=expected.dtype)
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("alias", "dtype"),
    [("float", "f4"), ("double", "f8"), ("int", "i4"), (float, "f8"), (int, "i8"), ("bool", "?")],
)
def test_dtype_aliases(alias, dtype):
    assert ct.Tensor([0, 1], dtype=alias).dtype == dtype


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, 2], [3]], r"dimension 1: data\[1\] has length 1, but data\[0\] has length 2"),
        (
            [[[1], [2]], [[3], [4, 5]]],
            r"data\[1\]\[1\] has length 2, but data\[0\]\[0\] has length 1",
        ),
        ([1, [2]], r"data\[1\] has length 1, but data\[0\] is a single value"),
        ([[1], 2], r"data\[1\] is a single value, but data\[0\] has length 1"),
        ([[], [1]], r"data\[1\] has length 1, but data\[0\] has length 0"),
        ([np.ones((2, 2)), np.ones((2, 3))], r"data\[1\]\[0\] has length 3"),
        ([np.ones((2, 2)), np.ones(2)], r"data\[1\]\[0\] is a single value"),
        ([nested(31), np.ones((1,) * 40)], "dimension 32"),
    ],
)
@pytest.mark.parametrize("dtype", [None, "float"])
def test_ragged_nesting_is_located(data, message, dtype):
    with pytest.raises(ValueError, match=message):
        ct.Tensor(data, dtype=dtype)


def test_rank_is_limited():
    assert ct.Tensor(nested(32)).shape == (1,) * 32
    endless = []
    endless += [endless, endless]
    for data in (nested(33), endless, [np.ones((1,) * 32)], np.ones((1,) * 33)):
        with pytest.raises(ValueError, match="32"):
            ct.Tensor(data)


def test_repeated_sublists_cannot_exhaust_memory():
    with pytest.raises(MemoryError, match="shape"):
        ct.Tensor([[[[0] * 10_000] * 10_000] * 10_000] * 10_000)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("form", [list, lambda items: np.array(items, object)])
def test_integer_limits(dtype, form):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert ct.Tensor(form([low, high]), dtype=dtype).tolist() == [low, high]
    for outside in (low - 1, high + 1):
        with pytest.raises(OverflowError, match=rf"data\[1\] is {outside}.*{np.dtype(dtype)}"):
            ct.Tensor(form([0, outside]), dtype=dtype)


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (1.5, "int", ValueError),
        (float("nan"), "int", ValueError),
        (float("inf"), "int64", OverflowError),
        (2.0**63, "int64", OverflowError),
        (2**63, "int64", OverflowError),
        (-1, "uint64", OverflowError),
        (2, "bool", OverflowError),
        (1e39, "float", OverflowError),
        (1e39j, "complex64", OverflowError),
        (65520, "float16", OverflowError),
        (1j, "double", ValueError),
    ],
)
def test_misfits_raise_from_lists_scalars_and_arrays(value, dtype, error):
    rows = [[0] * 300, [0] * 299 + [value]]
    typed = np.array(rows, np.array(value).dtype)
    for data in (rows, typed, np.asfortranarray(typed), list(typed), [list(r) for r in typed]):
        with pytest.raises(error, match=r"data\[1\]\[299\] is .* does not fit"):
            ct.Tensor(data, dtype=dtype)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2.0, "i1"),
        (-(2.0**63), "i8"),
        (1, "?"),
        (65504, "f2"),
        (-np.inf, "f2"),
        (3 + 0j, "u1"),
        (2**64 - 1, "u8"),
    ],
)
def test_values_that_fit(value, dtype):
    for data in ([value], np.array([value]), [np.array(value)[()]]):
        tensor = ct.Tensor(data, dtype=dtype)
        assert (tensor.dtype, tensor.tolist()) == (dtype, [value])


@pytest.mark.parametrize(
    ("data", "dtype"),
    [(2**63, None), (1e39, None), (10**400, "double"), (10**5000, "int")],
    ids=range(4),
)
def test_huge_numbers(data, dtype):
    with pytest.raises(OverflowError, match="out of range"):
        ct.Tensor(data, dtype=dtype)


@pytest.mark.parametrize(
    ("data", "dtype", "message"),
    [
        ([1, None], None, r"data\[1\] must be a number.*NoneType"),
        ([1, "2"], None, r"data\[1\] must be a number, not str"),
        (["1", 2], None, r"data\[1\] must be a str, not int"),
        ([["a"], np.ones(1)], None, r"data\[1\] must be text"),
        (["1"], "int", r"data\[0\] must be a number"),
        ([b"ab"], None, "not bytes"),
        ({0: 1}, None, "not dict"),
        ([np.datetime64("2020")], None, "datetime64"),
        ([np.timedelta64(1, "s")], "int", "timedelta64"),
        (np.array(["1"]), "int", "holds text"),
        (np.ones(1), "string", "holds numbers"),
        (np.zeros(1, "M8[s]"), None, "datetime64"),
        ([1], object, "dtype object"),
        ([1], "no such type", "no such type"),
        (np.ma.masked_array([1], [True]), None, "filled"),
        (sp.csr_array((2, 2)), None, "toarray"),
        (ct.sparse([[1]]), None, "toarray"),
    ],
)
def test_wrong_types(data, dtype, message):
    with pytest.raises(TypeError, match=message):
        ct.Tensor(data, dtype=dtype)


def test_text_is_never_cut():
    assert ct.Tensor(["ab", "c"], dtype=str).dtype == "U2"
    assert ct.Tensor(np.array(["ab"]), dtype="string").dtype == TEXT
    assert ct.Tensor(np.array(["ab"]), dtype=str, copy=False).dtype == "U2"
    for data in (["a", "abc"], np.array(["a", "abc"]), ct.Tensor(["a", "abc"])):
        with pytest.raises(ValueError, match=r"data\[1\] is 'abc'"):
            ct.Tensor(data, dtype="U2")


@pytest.mark.parametrize("change", [list.clear, lambda rows: rows[1].append(0)])
def test_lists_that_change_during_conversion(change):
    class Meddler:
        def __float__(self):
            change(rows)
            return 1.0

    rows = [[Meddler()], [2.0]]
    with pytest.raises((ValueError, IndexError)):
        ct.Tensor(rows)


def test_an_error_in_a_conversion_comes_through():
    with pytest.raises(ValueError, match="signaling"):
        ct.Tensor([decimal.Decimal("sNaN")])


class Interface:
    def __init__(self, source):
        self.source, self.__array_interface__ = source, source.__array_interface__


@pytest.mark.parametrize(
    "wrap", [np.asarray, memoryview, ct.Tensor, Interface, lambda a: a.view(np.recarray)]
)
def test_copy_argument(wrap):
    source = np.arange(6.0).reshape(2, 3).T
    assert np.shares_memory(ct.Tensor(wrap(source)), source)
    assert np.shares_memory(ct.Tensor(wrap(source), dtype="double", copy=False), source)
    copied = ct.Tensor(wrap(source), copy=True)
    assert copied.equals(source)
    assert not np.shares_memory(copied, source)
    with pytest.raises(ValueError, match="data needs a copy"):
        ct.Tensor(wrap(source), dtype="float", copy=False)
    with pytest.raises(ValueError, match="data needs a copy"):
        ct.Tensor(wrap(source), (6,), copy=False)


def test_python_values_cannot_be_shared():
    with pytest.raises(ValueError, match="data needs a copy"):
        ct.Tensor([1], copy=False)


def test_buffers_keep_their_item_type():
    assert ct.Tensor(b"\x01\x02").tolist() == [1, 2]
    assert ct.Tensor(array.array("h", [1, -2])).dtype == "int16"


@pytest.mark.parametrize(
    "kind", [list, tuple, collections.deque, lambda items: np.array(items, object)]
)
def test_python_floats_beside_float64_keep_their_digits(kind):
    digits = [1700000001.5, 0.1]
    assert ct.sparse(np.eye(2)).matvec(kind(digits)).tolist() == digits


def test_a_tuple_that_is_compared_is_data():
    assert ct.sparse(np.array([3, 4], "i1")).equals((3, 4))
