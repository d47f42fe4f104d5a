import contextlib
import copy
import mmap
import pickle

import cbor2
import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctensor as ct
from ctensor.wasmcloud import Tensor, ValueType
from matrices import DTYPES

F32 = [ValueType.F32]
DATA = bytes.fromhex("0000803f 00000040")
CBOR = bytes.fromhex("84 82 01 02 81 82 18 82 f6 00 48") + DATA
MSGPACK = (
    b"\x84\xaadimensions\x92\x01\x02\xaavalueTypes\x91\xa8ValueF32\xa5flags\x00\xa4data\xc4\x08"
    + DATA
)
ENCODINGS = [(Tensor.to_cbor, Tensor.from_cbor), (Tensor.to_msgpack, Tensor.from_msgpack)]


def test_codes():
    assert [int(member) for member in ValueType] == [
        0,
        1,
        2,
        3,
        4,
        64,
        65,
        66,
        67,
        68,
        129,
        130,
        131,
        132,
    ]
    assert all(member.itemsize * 8 == int(member.name[1:]) for member in ValueType)


def test_default():
    message = Tensor()
    assert (message.dimensions, message.value_types, message.flags, message.data) == (
        [],
        F32,
        0,
        b"",
    )
    assert (
        repr(message)
        == "wasmcloud.Tensor(dimensions=[], value_types=[F32], flags=0, data=<0 bytes>)"
    )
    assert all(decode(encode(message)) == message for encode, decode in ENCODINGS)


def test_setters_change_one_flag_and_no_data():
    message = Tensor([1, 2], F32, 0x80, DATA)
    for layout, flags in [
        ("column_major", 0x81),
        ("big_endian", 0x83),
        ("row_major", 0x82),
        ("little_endian", 0x80),
    ]:
        assert not getattr(message, f"is_{layout}")()
        getattr(message, f"set_{layout}")()
        assert (getattr(message, f"is_{layout}")(), message.flags, message.data) == (
            True,
            flags,
            DATA,
        )


def test_equality_and_copies():
    data = bytearray(DATA)
    message = Tensor([1, 2], F32, 0, data)
    copies = [
        message.copy(),
        copy.copy(message),
        copy.deepcopy(message),
        pickle.loads(pickle.dumps(message)),
    ]
    assert copies == [message] * 4
    data[0] = 1
    assert message not in [
        *copies,
        Tensor([2, 1], F32, 0, data),
        Tensor([1, 2], F32, 1, data),
        None,
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (([], [], 0, b""), "data is empty"),
        (([], [], 0, DATA), "dimensions is empty"),
        (([0], [], 0, DATA), "value_types is empty"),
        (([0], F32 * 2, 0, DATA), "2 types"),
        (([0], F32, 0, DATA), "has a zero"),
        (([2, 3], F32 * 2, 0, bytes(96)), "96 bytes.*need 24"),
        (([2**31, 2**31, 4], F32, 0, DATA), "over 2"),
        (([1, 2], [ValueType.U8, ValueType.F32], 0, DATA), "mixes U8 and F32"),
    ],
)
def test_check_dims(fields, message):
    with pytest.raises(ValueError, match=message):
        Tensor(*fields).check_dims()


def test_check_dims_limits_the_data():
    assert Tensor([2, 3], F32 * 2, 0, bytes(24)).check_dims() is None
    with pytest.raises(ValueError, match="limit is 2147483647"):
        Tensor([2**29], F32, 0, mmap.mmap(-1, 2**31, prot=mmap.PROT_READ)).check_dims()


@pytest.mark.parametrize("dtype", [dtype.str[1:] for dtype in DTYPES if dtype.kind in "iuf"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("order", "CF")
def test_tensors_share_their_bytes(dtype, byteorder, order):
    array = np.arange(6).reshape(2, 3).astype(byteorder + dtype, order)
    message = Tensor.from_tensor(ct.Tensor(array))
    assert (message.shape(), message.data) == ((2, 3), array.tobytes(order))
    assert message.flags == (order == "F") + 2 * (array.dtype.byteorder == ">")
    assert np.shares_memory(message.to_tensor(), array)
    for encode, decode in ENCODINGS:
        np.testing.assert_array_equal(
            decode(encode(message)).to_tensor().numpy(), array, strict=True
        )


def test_scalars_empty_and_strided_tensors():
    for data in (1.5, [[]], np.arange(6)[::-2]):
        assert Tensor.from_cbor(Tensor.from_tensor(data).to_cbor()).to_tensor().equals(data)


@pytest.mark.parametrize("types", [["U128"], ["S128"], ["F128"], ["F32", "S32"]])
def test_types_that_numpy_lacks(types):
    members = [ValueType[name] for name in types]
    message = Tensor([1, 1], members, 0, bytes(members[0].itemsize))
    assert all(decode(encode(message)) == message for encode, decode in ENCODINGS)
    with pytest.raises(TypeError, match=types[0]):
        message.to_tensor()


@pytest.mark.parametrize("data", [[True], ["a"], [1j]])
def test_types_that_wasmcloud_lacks(data):
    with pytest.raises(TypeError, match="integers or floats"):
        Tensor.from_tensor(data)


def test_wire_forms():
    message = Tensor.from_tensor([[1.0, 2.0]])
    assert (message.to_cbor(), message.to_msgpack()) == (CBOR, MSGPACK)
    named = {"dimensions": [1, 2], "flags": 0, "data": DATA, "extra": 1}
    for encoded in (
        b"\x7f" + CBOR,
        memoryview(CBOR),
        cbor2.dumps(named | {"valueTypes": [[130, None]]}),
    ):
        assert Tensor.from_cbor(encoded) == message
    for encoded in (b"\xc1" + MSGPACK, msgpack.packb(named | {"valueTypes": [{"ValueF32": None}]})):
        assert Tensor.from_msgpack(encoded) == message
    assert Tensor.from_msgpack(
        msgpack.packb({"dimensions": [2], "valueTypes": ["ValueF32"]})
    ) == Tensor([2])


@pytest.mark.parametrize(
    ("encoded", "decode"), [(CBOR, Tensor.from_cbor), (MSGPACK, Tensor.from_msgpack)]
)
def test_cut_or_overlong_messages(encoded, decode):
    for damaged in [encoded[:length] for length in range(len(encoded))] + [encoded + b"\0"]:
        with pytest.raises(ValueError, match="cut short or is not"):
            decode(damaged)


@pytest.mark.parametrize(
    ("decode", "encoded", "message"),
    [
        (Tensor.from_cbor, b"\x5b" + (10**12).to_bytes(8), "cut short"),
        (Tensor.from_cbor, b"\x9b" + (10**12).to_bytes(8), "cut short"),
        (Tensor.from_msgpack, b"\xdd\xff\xff\xff\xff", "cut short"),
        (Tensor.from_cbor, b"\x81" * 100_000, "not CBOR"),
        (Tensor.from_msgpack, b"\x91" * 100_000, "not MessagePack"),
        (Tensor.from_cbor, cbor2.dumps([1, 2]), "four fields.*2 items"),
        (
            Tensor.from_cbor,
            cbor2.dumps({"dimensions": [], "valueTypes": []}),
            "lacks flags and data",
        ),
        (Tensor.from_cbor, cbor2.dumps([[3], [[130, None]], 0, DATA]), "8 bytes.*need 12"),
        (Tensor.from_cbor, cbor2.dumps([[2], [130], 0, DATA]), "pair"),
        (Tensor.from_cbor, cbor2.dumps([[2], [[128, None]], 0, DATA]), "128"),
        (Tensor.from_cbor, cbor2.dumps([[-2], [[130, None]], 0, DATA]), "dimensions.*-2"),
        (Tensor.from_cbor, cbor2.dumps([[2.0], [[130, None]], 0, DATA]), "dimensions.*float"),
        (Tensor.from_cbor, cbor2.dumps([2, [[130, None]], 0, DATA]), "dimensions must be a list"),
        (Tensor.from_cbor, cbor2.dumps([[2], [[130, None]], 256, DATA]), "flags.*256"),
        (Tensor.from_cbor, cbor2.dumps([[2], [[130, None]], 0, 10**12]), "data must be bytes"),
        (Tensor.from_msgpack, msgpack.packb([[2], ["F32"], 0, DATA]), "'F32'"),
    ],
    ids=range(16),
)
def test_bad_messages(decode, encoded, message):
    with pytest.raises(ValueError, match=message):
        decode(encoded)


@given(st.integers(0, len(MSGPACK)), st.binary(min_size=1, max_size=3))
def test_damage_gives_a_value_error_or_a_consistent_message(position, noise):
    for encoded, (encode, decode) in zip((CBOR, MSGPACK), ENCODINGS, strict=True):
        with contextlib.suppress(ValueError):
            message = decode(encoded[:position] + noise + encoded[position + len(noise) :])
            assert decode(encode(message)) == message


def test_assigned_fields_are_checked():
    message = Tensor()
    message.dimensions.append(2**32)
    with pytest.raises(ValueError, match="4294967296"):
        message.to_cbor()
