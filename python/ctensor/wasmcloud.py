"""The Tensor message of wasmCloud's mlinference interface, with its two wire encodings."""

import io
import math
import operator
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, Self

import numpy as np

from ctensor import _ctensor
from ctensor._extras import require

__all__ = ["Tensor", "ValueType"]

_COLUMN_MAJOR, _BIG_ENDIAN = 1, 2
_MAX_DATA_BYTES = 2**31 - 1
_FIELDS = ("dimensions", "valueTypes", "flags", "data")


class ValueType(IntEnum):
    """The type of an element. Each value is its code on the wire."""

    U8, U16, U32, U64, U128 = range(5)
    S8, S16, S32, S64, S128 = range(64, 69)
    F16, F32, F64, F128 = range(129, 133)

    @property
    def itemsize(self) -> int:
        """The bytes that one element takes."""
        return 1 << (self & 7)


# numpy's float128 is x87 extended precision on most machines, not the interface's binary128.
_DTYPES = {
    member: np.dtype(f"{member.name[0].lower().replace('s', 'i')}{member.itemsize}")
    for member in ValueType
    if member.itemsize <= 8
}
_VALUE_TYPES = {dtype: member for member, dtype in _DTYPES.items()}
_VARIANTS = {f"Value{member.name}": member for member in ValueType}


def _unsigned(value: Any, bits: int, what: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an integer, not {type(value).__name__}")
    if not 0 <= (number := operator.index(value)) < 1 << bits:
        raise ValueError(f"{what} must be from 0 to {(1 << bits) - 1}, not {number}")
    return number


def _items(value: Any, what: str) -> list[Any]:
    if isinstance(value, (str, bytes, dict, set)) or not isinstance(value, Iterable):
        raise TypeError(f"{what} must be a list, not {type(value).__name__}")
    return list(value)


def _as_bytes(data: Any, what: str) -> bytes | memoryview:
    if isinstance(data, bytes):
        return data
    try:
        return _ctensor.frombuffer(data, np.uint8, -1).raw_data
    except TypeError:
        raise TypeError(f"{what} must be bytes-like, not {type(data).__name__}") from None


class Tensor:
    """A message of dimensions, element types, layout flags and raw bytes.

    The fields are plain attributes. Each must fit its type on the wire; whether they agree with
    one another is for `check_dims` to say. `data` is shared, not copied.
    """

    __slots__ = ("data", "dimensions", "flags", "value_types")

    def __init__(
        self,
        dimensions: Iterable[int] = (),
        value_types: Iterable[ValueType | int] = (ValueType.F32,),
        flags: int = 0,
        data: Any = b"",
    ) -> None:
        self.dimensions = [
            _unsigned(side, 32, "each of dimensions") for side in _items(dimensions, "dimensions")
        ]
        self.value_types = [
            ValueType(_unsigned(code, 8, "each of value_types"))
            for code in _items(value_types, "value_types")
        ]
        self.flags = _unsigned(flags, 8, "flags")
        self.data = _as_bytes(data, "data")

    def shape(self) -> tuple[int, ...]:
        """Return the dimensions as a tuple."""
        return tuple(self.dimensions)

    def is_row_major(self) -> bool:
        """Whether the last index runs fastest."""
        return not self.is_column_major()

    def is_column_major(self) -> bool:
        """Whether the first index runs fastest."""
        return bool(self.flags & _COLUMN_MAJOR)

    def is_little_endian(self) -> bool:
        """Whether an element's lowest byte comes first."""
        return not self.is_big_endian()

    def is_big_endian(self) -> bool:
        """Whether an element's highest byte comes first."""
        return bool(self.flags & _BIG_ENDIAN)

    def set_row_major(self) -> None:
        """Declare the data row-major. The bytes stay as they are."""
        self.flags &= ~_COLUMN_MAJOR

    def set_column_major(self) -> None:
        """Declare the data column-major. The bytes stay as they are."""
        self.flags |= _COLUMN_MAJOR

    def set_little_endian(self) -> None:
        """Declare the data little-endian. The bytes stay as they are."""
        self.flags &= ~_BIG_ENDIAN

    def set_big_endian(self) -> None:
        """Declare the data big-endian. The bytes stay as they are."""
        self.flags |= _BIG_ENDIAN

    def check_dims(self) -> None:
        """Raise ValueError unless the interface accepts the message.

        It takes neither scalars nor empty tensors, nor 2 GiB of data or more.
        """
        message = self._checked()
        if len(message.data) > _MAX_DATA_BYTES:
            raise ValueError(f"data has {len(message.data)} bytes; the limit is {_MAX_DATA_BYTES}")
        if not message.data:
            raise ValueError("data is empty")
        if not message.dimensions:
            raise ValueError("dimensions is empty: a scalar travels with dimensions [1]")
        message._check_type_count()
        if 0 in message.dimensions:
            raise ValueError(f"dimensions {message.dimensions} has a zero")
        message._check_byte_count()

    def _checked(self) -> Self:
        """The message with each field checked anew, since any may have been assigned."""
        return type(self)(self.dimensions, self.value_types, self.flags, self.data)

    def _check_type_count(self) -> None:
        count, rank = len(self.value_types), len(self.dimensions)
        if count == 0:
            raise ValueError("value_types is empty")
        if count not in (1, rank):
            raise ValueError(
                f"value_types has {count} types; expected 1, or one for each of {rank} dimensions"
            )

    def _type_names(self) -> str:
        return " and ".join(member.name for member in sorted(set(self.value_types)))

    def _check_byte_count(self) -> None:
        sizes = {member.itemsize for member in self.value_types}
        if len(sizes) > 1:
            raise ValueError(f"value_types mixes {self._type_names()}, which differ in size")
        # Sides of 1 aside, 64 of them are already more than any buffer holds.
        sides = sorted(side for side in self.dimensions if side != 1)[:64]
        needed = math.prod(sides) * sizes.pop()
        if needed != len(self.data):
            raise ValueError(
                f"data has {len(self.data)} bytes, but dimensions {self.dimensions!s:.200} of "
                f"{self._type_names()} need {needed if needed < 2**64 else 'over 2**64'}"
            )

    def to_tensor(self) -> _ctensor.Tensor:
        """Return a ctensor.Tensor over the same bytes, in their order and endianness."""
        message = self._checked()
        message._check_type_count()
        if len(set(message.value_types)) > 1:
            raise TypeError(f"a Tensor has one dtype, but value_types has {message._type_names()}")
        if message.value_types[0] not in _DTYPES:
            raise TypeError(f"numpy has no type for {message._type_names()}: use the bytes in data")
        message._check_byte_count()
        return _ctensor.frombuffer(
            message.data,
            _DTYPES[message.value_types[0]],
            message.dimensions,
            order="F" if message.is_column_major() else "C",
            byteorder="big" if message.is_big_endian() else "little",
        )

    @classmethod
    def from_tensor(cls, tensor: Any) -> Self:
        """Describe a dense tensor or array, sharing its bytes if they are contiguous."""
        dense = _ctensor.Tensor(tensor)
        value_type = _VALUE_TYPES.get(
            dense.dtype if dense.dtype.isnative else dense.dtype.newbyteorder()
        )
        if value_type is None:
            raise TypeError(f"a wasmCloud tensor holds integers or floats, not {dense.dtype}")
        column_major = dense.is_column_major and not dense.is_row_major
        flags = _COLUMN_MAJOR * column_major | _BIG_ENDIAN * dense.is_big_endian
        return cls(dense.shape, [value_type], flags, dense.raw_data)

    def to_cbor(self) -> bytes:
        """Encode as the CBOR array that wasmCloud's generated code exchanges."""
        message = self._checked()
        types = [[int(member), None] for member in message.value_types]
        fields = [message.dimensions, types, message.flags, bytes(message.data)]
        return bytes(require("cbor2", "wasmcloud").dumps(fields))

    def to_msgpack(self) -> bytes:
        """Encode as a MessagePack map with named fields."""
        message = self._checked()
        types = [f"Value{member.name}" for member in message.value_types]
        fields = (message.dimensions, types, message.flags, message.data)
        return bytes(require("msgpack", "wasmcloud").packb(dict(zip(_FIELDS, fields, strict=True))))

    @classmethod
    def from_cbor(cls, encoded: Any) -> Self:
        """Decode CBOR, as an array or a map, with or without the message prefix 0x7f."""
        cbor2 = require("cbor2", "wasmcloud")

        def parse(body: bytes) -> Any:
            stream = io.BytesIO(body)
            fields = cbor2.load(stream)
            if stream.tell() != len(body):
                raise ValueError(f"{len(body) - stream.tell()} bytes follow its end")
            return fields

        return cls._decode(encoded, "CBOR", b"\x7f", parse, _type_from_cbor, {})

    @classmethod
    def from_msgpack(cls, encoded: Any) -> Self:
        """Decode MessagePack, with or without the message prefix 0xc1."""
        parse = require("msgpack", "wasmcloud").unpackb
        defaults = {"flags": 0, "data": b""}
        return cls._decode(encoded, "MessagePack", b"\xc1", parse, _type_from_msgpack, defaults)

    @classmethod
    def _decode(
        cls,
        encoded: Any,
        encoding: str,
        prefix: bytes,
        parse: Callable[[bytes], Any],
        read_type: Callable[[Any], Any],
        defaults: dict[str, Any],
    ) -> Self:
        body = bytes(_as_bytes(encoded, "encoded")).removeprefix(prefix)
        try:
            parsed = parse(body)
        except Exception as error:  # the two libraries' errors share no narrower base
            reason = str(error) or type(error).__name__
            raise ValueError(f"the message is cut short or is not {encoding}: {reason}") from error
        try:
            dimensions, types, flags, data = _fields_of(parsed, defaults)
            message = cls(dimensions, map(read_type, _items(types, "valueTypes")), flags, data)
            if message.data:  # the default message has dimensions that nothing fills
                message._check_type_count()
                message._check_byte_count()
        except (TypeError, ValueError) as error:
            raise ValueError(f"the {encoding} message is not a valid tensor: {error}") from None
        return message

    def copy(self) -> Self:
        """Return a message that shares nothing with this one."""
        data = self.data if isinstance(self.data, bytes) else bytearray(self._checked().data)
        return type(self)(self.dimensions, self.value_types, self.flags, data)

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        message = self._checked()
        return type(self), (
            message.dimensions,
            message.value_types,
            message.flags,
            bytes(message.data),
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor):
            return NotImplemented
        mine, theirs = self._checked(), other._checked()
        return all(getattr(mine, field) == getattr(theirs, field) for field in Tensor.__slots__)

    def __repr__(self) -> str:
        message = self._checked()
        types = ", ".join(member.name for member in message.value_types)
        return (
            f"wasmcloud.Tensor(dimensions={message.dimensions}, value_types=[{types}], "
            f"flags={message.flags}, data=<{len(message.data)} bytes>)"
        )


def _fields_of(parsed: Any, defaults: dict[str, Any]) -> list[Any]:
    if isinstance(parsed, dict):
        named = defaults | parsed
        if missing := [field for field in _FIELDS if field not in named]:
            raise ValueError(f"it lacks {' and '.join(missing)}")
        return [named[field] for field in _FIELDS]
    if isinstance(parsed, list) and len(parsed) == len(_FIELDS):
        return parsed
    found = f"{len(parsed)} items" if isinstance(parsed, list) else type(parsed).__name__
    raise ValueError(f"expected the four fields {', '.join(_FIELDS)}, not {found}")


def _type_from_cbor(item: Any) -> Any:
    if not isinstance(item, list) or len(item) != 2:
        raise ValueError("each of valueTypes must be a pair [code, null]")
    return item[0]


def _type_from_msgpack(item: Any) -> ValueType:
    variant = next(iter(item)) if isinstance(item, dict) and len(item) == 1 else item
    if not isinstance(variant, str) or variant not in _VARIANTS:
        raise ValueError(f"valueTypes holds {variant!r:.40}; expected a name such as 'ValueF32'")
    return _VARIANTS[variant]
