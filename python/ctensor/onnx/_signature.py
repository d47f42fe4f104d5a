"""What a model says of its inputs and outputs, and fitting feeds to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime

import onnx
from ctensor._ctensor import SparseTensor
from ctensor._interop import is_sparse, sparse
from onnx import TensorProto, helper


@dataclass(frozen=True)
class NodeArg:
    """An input or output, described as by `onnxruntime.NodeArg`."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """A model's notes, as in `onnxruntime.ModelMetadata`."""

    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]

    @classmethod
    def of(cls, model: onnx.ModelProto) -> "ModelMetadata":
        """Read them off a model."""
        return cls(
            model.producer_name,
            model.domain,
            model.model_version,
            model.doc_string,
            model.graph.name,
            model.graph.doc_string,
            {entry.key: entry.value for entry in model.metadata_props},
        )


def _type_text(kind: onnx.TypeProto) -> str:
    def element(number: int) -> str:
        return str(TensorProto.DataType.Name(number)).lower()

    if kind.HasField("map_type"):
        return f"map({element(kind.map_type.key_type)},{_type_text(kind.map_type.value_type)})"
    if kind.HasField("sequence_type"):
        return f"seq({_type_text(kind.sequence_type.elem_type)})"
    if kind.HasField("optional_type"):
        return f"optional({_type_text(kind.optional_type.elem_type)})"
    if kind.HasField("sparse_tensor_type"):
        return f"sparse_tensor({element(kind.sparse_tensor_type.elem_type)})"
    return f"tensor({element(kind.tensor_type.elem_type)})"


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


def describe(value: onnx.ValueInfoProto) -> NodeArg:
    """`value` in ONNX Runtime's terms."""
    kind = (
        value.type.optional_type.elem_type if value.type.HasField("optional_type") else value.type
    )
    tensor = kind.sparse_tensor_type if kind.HasField("sparse_tensor_type") else kind.tensor_type
    shape = [
        side.dim_value if _is_fixed(side) else side.dim_param or None for side in tensor.shape.dim
    ]
    return NodeArg(value.name, _type_text(value.type), shape)


def sparse_key(name: str) -> str:
    """What a sparse feed is called inside a route, where `name` stands for its dense equivalent."""
    return f"ctensor/feed/{name}"


class Input:
    """One input of a model."""

    def __init__(self, value: onnx.ValueInfoProto) -> None:
        self.name = value.name
        self.arg = describe(value)
        self.dtype = declared_dtype(value)
        self.shape = declared_shape(value)
        self.takes_sparse = self.dtype is not None and self.dtype.kind in "biuf"

    def holds(self, value: float) -> bool:
        """Whether the input's dtype can stand for `value`."""
        with np.errstate(all="ignore"):
            held = np.array(value).astype(self.dtype)
        return bool(held.dtype.kind == "f" or held == value)

    def fit(self, feed: Any, *, any_rows: bool) -> Any:
        """`feed` as a SparseTensor or ndarray of the right dtype and shape, CSR if a matrix.

        With `any_rows`, a model that was exported for one row at a time takes any number.
        Anything else is for ONNX Runtime to judge: sequences, maps and its own OrtValue.
        """
        if is_sparse(feed):
            return self._fit_sparse(sparse(feed))
        if self.dtype is None or isinstance(feed, onnxruntime.OrtValue):
            return feed
        # ONNX Runtime misreads numpy's own string types, and arrays that are not native.
        array = np.asarray(feed, object) if self.dtype.kind == "O" else self._cast(np.asarray(feed))
        self._check_shape(array.shape, any_rows=any_rows)
        return array

    def _fit_sparse(self, feed: SparseTensor) -> Any:
        if self.arg.type.startswith("sparse_tensor"):
            return feed.to_ort_value()
        if not self.takes_sparse:
            raise TypeError(f"input {self.name!r} takes {self.arg.type}, not a sparse tensor")
        self._check_shape(feed.shape, any_rows=True)
        if feed.dtype != self.dtype:
            # Duplicates add up in the feed's own dtype.
            feed = feed._canonical("csr" if feed.ndim == 2 else "coo")
            feed = feed._with_values(self._cast(feed.values))
        return feed.asformat("csr") if feed.ndim == 2 and feed.format != "csr" else feed

    def _cast(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        assert self.dtype is not None
        if array.dtype == self.dtype:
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
            f"input {self.name!r} takes shape {self.arg.shape}, but was fed shape {list(shape)}"
        )
