"""What a model says of its inputs, and fitting feeds to them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import onnxruntime

import onnx
from ctensor._ctensor import SparseTensor
from ctensor._interop import is_sparse, sparse
from ctensor._interop.columns import column_names, column_of, read_column, read_numbers
from ctensor.onnx._graph import NUMPY_TYPES, Array, attribute, downstream
from onnx import NodeProto, TensorProto, helper

_SPARSE_PREFIX = "ctensor/feed/"
# How exporters spell the categories None and NaN.
_GAPS = ("None", "nan")


def _is_fixed(side: Any) -> bool:
    return bool(side.HasField("dim_value") and side.dim_value >= 0)


def declared_shape(value: onnx.ValueInfoProto) -> tuple[int | None, ...] | None:
    """The sides of a tensor, None for each free one; None if not even the rank is declared."""
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(side.dim_value if _is_fixed(side) else None for side in tensor.shape.dim)


def declared_dtype(value: onnx.ValueInfoProto) -> np.dtype[Any] | None:
    """The dtype of a dense tensor; None for any other kind of value."""
    number = value.type.tensor_type.elem_type
    return helper.tensor_dtype_to_np_dtype(number) if number else None


def sparse_key(name: str) -> str:
    """What a sparse feed is called inside a route, where `name` stands for its dense equivalent."""
    return _SPARSE_PREFIX + name


def is_sparse_key(name: str) -> bool:
    """Whether `sparse_key` made this name."""
    return name.startswith(_SPARSE_PREFIX)


class Input:
    """One input of a model, as ONNX Runtime's `arg` describes it.

    An input of strings also has the `categories` that the graph compares them with.
    """

    def __init__(self, arg: Any, categories: Collection[str] = ()) -> None:
        self.name: str = arg.name
        self.type: str = arg.type
        self.sides: list[int | str | None] = arg.shape
        self.dtype: np.dtype[Any] | None = None
        if self.type in NUMPY_TYPES:
            element = self.type.removeprefix("tensor(").removesuffix(")").upper()
            self.dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(element))
        # ONNX Runtime checks a scalar no more than a tensor of unknown rank.
        self.shape = tuple(side if isinstance(side, int) else None for side in self.sides) or None
        self.takes_sparse = self.dtype is not None and self.dtype.kind in "biuf"
        self.is_column = self.shape is not None and self.shape[1:] == (1,)  # of a table
        self.example = min(categories, default="")
        self._gaps = [gap for gap in _GAPS if gap in categories]
        self._is_categorical = bool(categories)

    def fit(self, feed: Any, *, any_rows: bool) -> Any:
        """`feed` as a SparseTensor or ndarray of the right dtype and shape, CSR if a matrix.

        With `any_rows`, a model that was exported for one row at a time takes any number.
        Anything else is for ONNX Runtime to judge: sequences, maps and its own OrtValue.
        """
        if is_sparse(feed):
            return self._fit_sparse(sparse(feed))
        if self.dtype is None or isinstance(feed, onnxruntime.OrtValue):
            return feed
        array = self._strings(feed) if self.dtype.kind == "O" else self._numbers(feed)
        self._check_shape(array.shape, any_rows=any_rows)
        return array

    def blank_row(self, feed: Any) -> Any:
        """One row like those of `feed`, which the model is likely to accept."""
        shape = (1, *feed.shape[1:])
        if not isinstance(feed, SparseTensor):
            return np.full(shape, self.example if self.dtype == object else 0, self.dtype)
        nowhere = np.zeros((0, feed.ndim), np.int64)
        return SparseTensor.coo(np.zeros(0, feed.dtype), nowhere, shape).asformat(feed.format)

    def _numbers(self, feed: Any) -> Array:
        if type(feed) is np.ndarray or isinstance(feed, list | tuple):
            return self._cast(np.asarray(feed))
        what = f"input {self.name!r}"
        return _by_columns(feed, lambda column: self._cast(read_numbers(column, what)))

    def _strings(self, feed: Any) -> Array:
        """ONNX Runtime misreads numpy's own string types, and takes the str() of other objects."""
        if isinstance(feed, list | tuple):
            array = np.asarray(feed, object)
        else:
            array = _by_columns(feed, self._objects)
        if not set(map(type, array.flat)) <= {str}:
            array = np.array([*map(self._string, array.flat)], object).reshape(array.shape)
        return array

    @staticmethod
    def _objects(column: Any) -> Array:
        return read_column(column).astype(object, copy=False)

    def _string(self, item: Any) -> str:
        if isinstance(item, bytes):
            try:
                return item.decode()
            except UnicodeDecodeError:
                raise ValueError(f"input {self.name!r} takes UTF-8, not {item[:40]!r}") from None
        is_nan = isinstance(item, float | np.floating) and np.isnan(item)
        if not (is_nan or item is None or type(item).__name__ == "NAType"):
            return str(item)
        if not self._is_categorical:
            raise ValueError(f"input {self.name!r} takes text, but was fed a missing value: {item}")
        # Where only one kind of gap was a category in training, both mean it.
        return self._gaps[0] if len(self._gaps) == 1 else _GAPS[bool(is_nan)]

    def _fit_sparse(self, feed: SparseTensor) -> Any:
        if self.type.startswith("sparse_tensor"):
            return feed.to_ort_value()
        if not self.takes_sparse:
            raise TypeError(f"input {self.name!r} takes {self.type}, not a sparse tensor")
        self._check_shape(feed.shape, any_rows=True)
        if feed.dtype != self.dtype:
            # Duplicates add up in the feed's own dtype.
            feed = feed._canonical("csr" if feed.ndim == 2 else "coo")
            feed = feed._with_values(self._cast(feed.values))
        return feed.asformat("csr") if feed.ndim == 2 and feed.format != "csr" else feed

    def _cast(self, array: Array) -> Array:
        assert self.dtype is not None
        if array.dtype == self.dtype:  # ONNX Runtime misreads unaligned and swapped bytes
            return np.require(array, requirements="A")
        if array.dtype.kind not in "biuf":
            raise TypeError(f"input {self.name!r} takes {self.dtype}, but was fed {array.dtype}")
        with np.errstate(all="ignore"):
            cast = array.astype(self.dtype)
        lost = np.isinf(cast) & np.isfinite(array) if self.dtype.kind == "f" else cast != array
        if lost.any():
            raise ValueError(
                f"input {self.name!r} takes {self.dtype}, which cannot hold {array[lost][0]}"
            )
        return cast

    def _check_shape(self, shape: tuple[int, ...], *, any_rows: bool) -> None:
        expected = self.shape
        if expected is None:
            return
        if any_rows and len(expected) > 1 and expected[0] == 1:
            expected = (None, *expected[1:])
        if len(shape) == len(expected):
            if all(side in (None, size) for side, size in zip(expected, shape, strict=True)):
                return
            if len(shape) == 2 and expected[1] not in (None, shape[1]):
                raise ValueError(
                    f"input {self.name!r} takes {expected[1]} columns, but was fed {shape[1]}"
                )
        raise ValueError(
            f"input {self.name!r} takes shape {self.sides}, but was fed shape {list(shape)}"
        )


def _by_columns(feed: Any, read: Callable[[Any], Array]) -> Array:
    """`read` of an array, or of each column of a table."""
    if (names := column_names(feed)) is None:
        return read(feed)
    return np.column_stack([read(column_of(feed, *column)) for column in enumerate(names)])


def inputs_of(args: Iterable[Any], readers: Mapping[str, list[NodeProto]]) -> dict[str, Input]:
    """The inputs that ONNX Runtime's `args` describe, by name."""
    return {
        arg.name: Input(arg, _categories(arg.name, readers) if "string" in arg.type else ())
        for arg in args
    }


def _categories(name: str, readers: Mapping[str, list[NodeProto]]) -> set[str]:
    """The strings that the first encoders after an input know."""
    kinds = "OneHotEncoder", "LabelEncoder", "CategoryMapper"
    nodes = downstream(name, readers, lambda node: node.op_type not in kinds)
    lists = (attribute(n, "cats_strings") or attribute(n, "keys_strings") for n in nodes)
    return {category for found in lists for category in found or ()}


def matrices_among(inputs: Collection[Input]) -> list[Input]:
    """The inputs that are likely to be fed sparse."""
    return [
        item
        for item in inputs
        if item.takes_sparse and len(item.shape or (None, None)) == 2
        if not item.is_column or len(inputs) == 1
    ]
